//! A counter's values with their units, as a person would write them.

use super::{CounterInfo, units};

/// What a counter's units are, as far as that changes how they are written.
#[derive(Clone, Copy)]
enum Unit<'a> {
    /// A unit of time, with its length in nanoseconds.
    Time(f64),
    /// A symbol that takes a prefix, such as `B`.
    Prefixed(&'static str),
    Percent,
    /// A word such as `inferences`, or nothing.
    Word(&'a str),
}

/// Writes the values of one counter. Each is given raw, before the multiplier.
#[derive(Clone, Copy)]
pub(crate) struct Quantity<'a> {
    unit: Unit<'a>,
    multiplier: f64,
}

impl<'a> Quantity<'a> {
    pub(crate) fn of(info: &'a CounterInfo) -> Self {
        Self::new(info.units.as_deref().unwrap_or_default(), info.multiplier)
    }

    pub(crate) fn new(unit: &'a str, multiplier: f64) -> Self {
        let unit = match unit {
            "s" | "seconds" => Unit::Time(1e9),
            "ms" | "milliseconds" => Unit::Time(1e6),
            "us" | "µs" | "microseconds" => Unit::Time(1e3),
            "ns" | "nanoseconds" => Unit::Time(1.0),
            "B" | "bytes" => Unit::Prefixed("B"),
            "Hz" => Unit::Prefixed("Hz"),
            "%" | "percent" => Unit::Percent,
            word => Unit::Word(word),
        };
        Self { unit, multiplier }
    }

    /// Whether the unit is a symbol such as `ms` or `B`, which is always printed with the number.
    pub(crate) fn has_symbol(self) -> bool {
        !matches!(self.unit, Unit::Word(_))
    }

    /// The unit if it is a word such as `inferences`, and otherwise an empty string.
    pub(crate) fn word(self) -> &'a str {
        match self.unit {
            Unit::Word(word) => word,
            _ => "",
        }
    }

    /// For a narrow column: a symbol stays, and a word is left out.
    pub(crate) fn without_word(self) -> Self {
        if self.has_symbol() {
            self
        } else {
            Self {
                unit: Unit::Word(""),
                ..self
            }
        }
    }

    /// Drops the multiplier's sign, for values to which that sign has already been applied.
    pub(crate) fn unsigned(self) -> Self {
        Self {
            multiplier: self.multiplier.abs(),
            ..self
        }
    }

    /// To three figures: `23.3 GB`, `940 ms`, `12.5%`, `1 network`.
    pub(crate) fn rounded(self, raw: f64) -> String {
        let value = units::scale(raw, self.multiplier);
        let amount = || units::scaled_amount(raw, self.multiplier);
        match self.unit {
            Unit::Time(_) if raw == 0.0 => "0 s".into(),
            Unit::Time(nanos) if (1.0..1e18).contains(&(value * nanos).abs()) => {
                units::time(value * nanos)
            }
            Unit::Time(nanos) => {
                format!("{} ns", units::scaled_amount(raw * nanos, self.multiplier))
            }
            Unit::Prefixed(symbol) if (999.5..1e18).contains(&value.abs()) => {
                let (number, prefix) = units::prefixed(value);
                format!("{number} {prefix}{symbol}")
            }
            Unit::Prefixed(symbol) => format!("{} {symbol}", amount()),
            Unit::Percent => amount() + "%",
            Unit::Word(word) => with_word(amount(), word),
        }
    }

    /// Whether the values are times, so that their rate is a share of the time that passed.
    pub(crate) fn is_time(self) -> bool {
        matches!(self.unit, Unit::Time(_))
    }

    /// A rate, such as `8 inferences/s`. A time a second is a percentage, as CPU use is usually given: `23.3%`.
    pub(crate) fn per_second(self, raw: f64) -> String {
        let Unit::Time(nanos) = self.unit else {
            return self.rounded(raw) + "/s";
        };
        let raw_percent = raw * nanos / 1e7;
        match units::scale(raw_percent, self.multiplier) {
            percent if (0.0..0.001).contains(&percent) && raw != 0.0 => "<0.001%".into(),
            _ => units::scaled_amount(raw_percent, self.multiplier) + "%",
        }
    }

    /// As [`rounded`](Self::rounded), but a whole count keeps every digit: `23,341,256,704 cycles`.
    pub(crate) fn full(self, raw: i128) -> String {
        let exact = units::exact(raw, self.multiplier);
        match (self.unit, exact.parse::<i128>()) {
            (Unit::Word(word), Ok(whole)) => with_word(grouped(whole), word),
            _ => self.rounded(raw as f64),
        }
    }
}

/// Adds thousands separators to a number of a million or more.
fn grouped(whole: i128) -> String {
    let mut text = whole.to_string();
    let sign = usize::from(whole < 0);
    if whole.unsigned_abs() >= 1_000_000 {
        for place in (sign + 1..=text.len() - 3).rev().step_by(3) {
            text.insert(place, ',');
        }
    }
    text
}

fn with_word(number: String, word: &str) -> String {
    match word {
        "" => number,
        _ if number == "1" => format!("1 {}", singular(word)),
        _ => format!("{number} {word}"),
    }
}

/// The singular of a plain English plural. Anything else, such as `fps` or `GB/s`, is returned unchanged.
fn singular(word: &str) -> String {
    let is_plain = word.len() > 4 && word.bytes().all(|byte| byte.is_ascii_lowercase());
    let endings = [
        ("ies", "y"),
        ("sses", "ss"),
        ("tches", "tch"),
        ("shes", "sh"),
        ("ss", "ss"),
        ("us", "us"),
        ("s", ""),
    ];
    for (plural, one) in endings {
        if is_plain && let Some(stem) = word.strip_suffix(plural) {
            return format!("{stem}{one}");
        }
    }
    word.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_a_person_would_write_them() {
        for (raw, multiplier, unit, text) in [
            (23_341_256_704, 1.0, "B", "23.3 GB"),
            (12, 1024.0, "bytes", "12.3 kB"),
            (939_543_840, 1e-9, "s", "940 ms"),
            (939_543_840, 1e-9, "", "0.94"),
            (1026, 0.01, "percent", "10.3%"),
            (1, 1.0, "networks", "1 network"),
            (1, 1.0, "switches", "1 switch"),
            (1, 1.0, "fps", "1 fps"),
            (44_128, 1.0, "inferences", "44128 inferences"),
            (-233_412_567, 1.0, "cycles", "-233,412,567 cycles"),
            (5, 1e308, "B", "5.0e308 B"),
        ] {
            assert_eq!(Quantity::new(unit, multiplier).full(raw), text);
        }
    }

    #[test]
    fn a_time_a_second_is_a_percentage() {
        for (raw, multiplier, unit, text) in [
            (233e6, 1e-9, "s", "23.3%"),
            (1.85e9, 1e-9, "s", "185%"),
            (500.0, 1.0, "ms", "50%"),
            (0.0, 1e-9, "s", "0%"),
            (40.0, 1e-9, "s", "<0.001%"),
            (8.0, 1.0, "inferences", "8 inferences/s"),
        ] {
            assert_eq!(Quantity::new(unit, multiplier).per_second(raw), text);
        }
    }
}
