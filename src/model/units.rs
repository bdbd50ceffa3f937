//! Times, sizes and amounts as people write and read them.

use std::fmt::Display;
use std::time::Duration;

const TIME_UNITS: [(f64, &str); 4] = [(1e9, "s"), (1e6, "ms"), (1e3, "us"), (1.0, "ns")];

fn time_unit(nanos: f64) -> (f64, &'static str) {
    TIME_UNITS
        .into_iter()
        .find(|(size, _)| nanos.abs() >= *size)
        .unwrap_or((1.0, "ns"))
}

/// A period, exactly and in a form that [`parse_time`] reads back: `10ms`, `1.5s`.
pub(crate) fn period(period: Duration) -> String {
    if period.is_zero() {
        return "0".into();
    }
    let nanos = period.as_nanos() as f64;
    let (size, unit) = time_unit(nanos);
    format!("{}{unit}", nanos / size)
}

/// A period rounded to three significant figures, so that one such as 1/101 s fits in a narrow column.
pub(crate) fn short_period(period: Duration) -> String {
    let nanos = period.as_nanos() as u64;
    let step = 10_u64.pow(nanos.max(1).ilog10().saturating_sub(2));
    self::period(Duration::from_nanos(
        nanos.saturating_add(step / 2) / step * step,
    ))
}

/// A measured time, to three figures: `20.4 ms`.
pub(crate) fn time(nanos: f64) -> String {
    let (size, unit) = time_unit(nanos * 1.0005);
    let scaled = nanos / size;
    let decimals = if unit == "ns" { 0 } else { decimals(scaled) };
    format!("{scaled:.decimals$} {unit}")
}

fn decimals(value: f64) -> usize {
    match value.abs() {
        99.95.. => 0,
        9.995.. => 1,
        _ => 2,
    }
}

/// An amount in at most about six characters: `19.8`, `12345`, `1.23M`.
pub(crate) fn amount(value: f64) -> String {
    let size = value.abs();
    if size >= 1e18 || (size > 0.0 && size < 0.001) {
        return format!("{value:.1e}");
    }
    if size >= 1e5 {
        let (number, prefix) = prefixed(value);
        return format!("{number}{prefix}");
    }
    match value.fract() == 0.0 {
        true => format!("{:.0}", value + 0.0),
        false if size < 0.1 => format!("{value:.3}"),
        false => format!("{value:.*}", decimals(value)),
    }
}

/// A count to three figures, for a column in which sizes are compared: `82.9k`, `590k`.
pub(crate) fn rough(count: u64) -> String {
    if count < 1000 {
        return count.to_string();
    }
    let (number, prefix) = prefixed(count as f64);
    format!("{number}{prefix}")
}

/// Splits a value of 1000 or more into three significant figures and an SI prefix.
pub(super) fn prefixed(value: f64) -> (String, char) {
    let steps = [(1e15, 'P'), (1e12, 'T'), (1e9, 'G'), (1e6, 'M')];
    let step = steps
        .into_iter()
        .find(|(step, _)| value.abs() >= step * 0.9995);
    let (step, prefix) = step.unwrap_or((1e3, 'k'));
    (
        format!("{:.*}", decimals(value / step), value / step),
        prefix,
    )
}

/// [`amount`] of `raw` × `multiplier`, even where that is beyond what an `f64` holds.
pub(crate) fn scaled_amount(raw: f64, multiplier: f64) -> String {
    match extreme_product(raw, multiplier, 1) {
        Some((mantissa, exponent)) => format!("{mantissa}e{exponent}"),
        None => amount(raw * multiplier),
    }
}

/// `raw` × `multiplier` with every digit, for totals and exports. A very large or very small result is written in
/// scientific notation, to 15 figures.
pub(crate) fn exact(raw: i128, multiplier: f64) -> String {
    let is_whole = multiplier.fract() == 0.0 && multiplier.abs() < 1e18;
    if is_whole && let Some(product) = raw.checked_mul(multiplier as i128) {
        return itoa::Buffer::new().format(product).into();
    }
    match extreme_product(raw as f64, multiplier, 14) {
        Some((mantissa, exponent)) => {
            format!(
                "{}e{exponent}",
                mantissa.trim_end_matches('0').trim_end_matches('.')
            )
        }
        None => (scale(raw as f64, multiplier) + 0.0).to_string(),
    }
}

/// A very large or very small product, as a mantissa with so many decimals and a power of ten.
fn extreme_product(raw: f64, multiplier: f64, decimals: usize) -> Option<(String, i32)> {
    if raw == 0.0 || multiplier == 0.0 || (1e-9..1e18).contains(&(raw * multiplier).abs()) {
        return None;
    }
    // Add the exponents separately from multiplying the mantissas, so that the product cannot overflow.
    let split = |text: String| {
        let (mantissa, exponent) = text.split_once('e')?;
        Some((mantissa.to_owned(), exponent.parse::<i32>().ok()?))
    };
    let (factor, power) = split(format!("{multiplier:e}"))?;
    let (mantissa, exponent) = split(format!("{:.decimals$e}", raw * factor.parse::<f64>().ok()?))?;
    Some((mantissa, exponent + power))
}

/// The raw values that are lowest and highest once multiplied: a negative multiplier swaps them.
pub(crate) fn extremes<T>(raw_min: T, raw_max: T, multiplier: f64) -> (T, T) {
    if multiplier < 0.0 {
        (raw_max, raw_min)
    } else {
        (raw_min, raw_max)
    }
}

/// `raw` × `multiplier`. Dividing by 100 gives 0.57 where multiplying by 0.01 gives 0.5700000000000001.
pub(crate) fn scale(raw: f64, multiplier: f64) -> f64 {
    let divisor = multiplier.recip().round();
    if divisor.abs() > 1.0 && divisor.recip() == multiplier {
        raw / divisor
    } else {
        raw * multiplier
    }
}

/// A share of 1, as `82.1%`.
pub(crate) fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// A relative change of +1000% or more as a factor, such as `11`. Absent for a smaller change.
pub(crate) fn multiple(share: f64) -> Option<String> {
    (share >= 10.0).then(|| amount((share + 1.0).round()))
}

/// A change as a share, or as a multiple if it is large.
pub(crate) fn change(share: f64) -> String {
    match multiple(share) {
        Some(times) => format!("x{times}"),
        None => signed_percent(share),
    }
}

/// `+25.0%`.
pub(crate) fn signed_percent(share: f64) -> String {
    format!("{:+.1}%", (1000.0 * share).round() / 10.0 + 0.0)
}

pub(crate) fn bytes(count: u64) -> String {
    bytesize::ByteSize(count).display().si().to_string()
}

/// `1 packet`, `2 packets`.
pub(crate) fn count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    match noun.strip_suffix("ty") {
        _ if count == 1 => format!("1 {noun}"),
        Some(stem) => format!("{count} {stem}ties"),
        None if noun.ends_with("ss") => format!("{count} {noun}es"),
        None => format!("{count} {noun}s"),
    }
}

/// The first few of `all` names, between commas, and how many more there are.
pub(crate) fn first_of<T: Display>(
    names: impl IntoIterator<Item = T>,
    most: usize,
    all: usize,
) -> String {
    let names = Vec::from_iter(names.into_iter().take(most).map(|name| name.to_string()));
    match all.saturating_sub(most) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// Items between spaces; past the first 32, only how many there are.
pub(crate) fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let mut words: Vec<_> = items
        .by_ref()
        .take(32)
        .map(|item| item.to_string())
        .collect();
    if let more @ 1.. = items.count() {
        words.push(format!("and {more} more"));
    }
    words.join(" ")
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a time such as 10ms, 1.5s or 500us (a bare number is microseconds)")]
pub(crate) struct BadTime;

/// Reads a time with a unit; a bare number is microseconds, as on the wire.
pub(crate) fn parse_time(text: &str) -> Result<Duration, BadTime> {
    let text = text.trim();
    match text.parse() {
        Ok(micros) => Ok(Duration::from_micros(micros)),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).map_err(|_| BadTime),
    }
}

/// Reads a decimal or `0x` number.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Bytes as spaced hex, which [`parse_hex`] reads back.
pub(crate) fn hex_bytes(bytes: &[u8]) -> String {
    bytes
        .iter()
        .map(|byte| hex::encode([*byte]))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Reads bytes written in hex, with or without spaces, colons or `0x`.
pub(crate) fn parse_hex(text: &str) -> Option<Vec<u8>> {
    let words = text.split([' ', '\t', ':']);
    hex::decode(
        words
            .map(|word| word.trim_start_matches("0x"))
            .collect::<String>(),
    )
    .ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_read_back_as_written() {
        for text in ["10ms", "1.5s", "500us", "9.90099ms", "0"] {
            assert_eq!(period(parse_time(text).unwrap()), text);
        }
        assert_eq!(parse_time("2500"), Ok(Duration::from_micros(2500)));
        assert_eq!(parse_time("10MS"), parse_time("10000µs"));
        assert_eq!(parse_time("-1"), Err(BadTime));
    }

    #[test]
    fn amounts_keep_three_figures() {
        let shown = [0.0, 19.84, 12345.0, 123_456.0, 999_999.0, -2.5e9, 0.0421].map(amount);
        assert_eq!(
            shown,
            ["0", "19.8", "12345", "123k", "1.00M", "-2.50G", "0.042"]
        );
        assert_eq!(
            [999.0, 999_900.0, 20_362_502.0].map(time),
            ["999 ns", "1.00 ms", "20.4 ms"]
        );
    }

    #[test]
    fn exact_values_keep_every_digit() {
        assert_eq!(exact(i128::from(i64::MAX), 64.0), "590295810358705651648");
        assert_eq!(exact(57, 0.01), "0.57");
    }

    #[test]
    fn extreme_multipliers_give_short_numbers() {
        let shown = [
            (u32::MAX, 1e308),
            (5, -1e-300),
            (3, 1e30),
            (0, -1e-300),
            (1, 1e-9),
        ];
        assert_eq!(
            shown.map(|(raw, multiplier)| exact(raw.into(), multiplier)),
            ["4.294967295e317", "-5e-300", "3e30", "0", "0.000000001"]
        );
        assert_eq!(
            shown.map(|(raw, multiplier)| scaled_amount(raw.into(), multiplier)),
            ["4.3e317", "-5.0e-300", "3.0e30", "0", "1.0e-9"]
        );
    }
}
