//! Values as pictures: sparklines, charts and their time axis.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Canvas;
use crate::model::{Class, Counter, CounterInfo, Quantity, Timestamp};
use crate::query::cores;
use crate::store::{Column, Target, Window};

/// The width of a chart's labels, with the axis.
pub(crate) const GUTTER: usize = 8;

/// A charted value, which for a delta is a rate.
pub(crate) fn reading(value: f64, quantity: Quantity<'_>, class: Class) -> String {
    if class == Class::Delta {
        quantity.per_second(value)
    } else {
        quantity.rounded(value)
    }
}

/// The total of a per-core delta over all cores, in words. Absent unless several have values.
pub(crate) fn across_cores(counter: &Counter, target: &Target) -> Option<String> {
    counter.core?;
    let sums = cores::across_cores(target);
    let all = sums
        .iter()
        .find(|all| all.counter.id == counter.id && all.counter.info.name == counter.info.name)?;
    let total = Quantity::of(&counter.info).without_word().full(all.sum);
    Some(format!("all {} cores {total}", all.cores))
}

pub(crate) fn sparkline(values: &[Option<f64>], info: &CounterInfo) -> String {
    let scaled = || {
        values
            .iter()
            .map(|value| value.map(|value| value * info.multiplier.signum()))
    };
    let floor = if info.class == Class::Absolute {
        f64::INFINITY
    } else {
        0.0
    };
    let (low, high) = scaled()
        .flatten()
        .fold((floor, f64::NEG_INFINITY), |(low, high), value| {
            (low.min(value), high.max(value))
        });
    let level = |value: f64| {
        if high > low {
            ((value - low) / (high - low) * 7.0).ceil() as usize
        } else if value == 0.0 {
            0
        } else {
            3
        }
    };
    scaled()
        .map(|value| {
            value.map_or(' ', |value| {
                ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][level(value).min(7)]
            })
        })
        .collect()
}

/// How many columns of data a chart of this width has: two dots to a cell.
pub(crate) fn columns(width: usize) -> usize {
    2 * width.saturating_sub(GUTTER)
}

/// A place in a chart, in Braille dots from its bottom left.
type Dot = (usize, usize);

pub(crate) struct Chart<'a> {
    pub(crate) columns: &'a [Option<Column>],
    /// Otherwise the scale starts at the lowest value.
    pub(crate) from_zero: bool,
    pub(crate) label: &'a dyn Fn(f64) -> String,
    pub(crate) style: Style,
    /// A column to point at.
    pub(crate) cursor: Option<usize>,
}

impl Chart<'_> {
    /// A line through each column's mean, over a faint band from its minimum to its maximum.
    pub(crate) fn draw(&self, canvas: &mut Canvas<'_>) {
        let (low, high) = self.scale();
        self.draw_labels(canvas, low, high);

        let area = Rect {
            x: canvas.area.x + GUTTER as u16,
            width: (self.columns.len() / 2) as u16,
            ..canvas.area
        };
        let area = area.intersection(canvas.area);
        if area.is_empty() {
            return;
        }

        let top = (4 * canvas.height() - 1) as f64;
        let row_of =
            |value: f64| ((value - low) / (high - low) * top).round().clamp(0.0, top) as usize;
        let (band, line) = self.dots(row_of);
        paint(canvas.buffer, area, &band, self.style.dim());
        paint(canvas.buffer, area, &line, self.style.not_dim());

        if let Some(column) = self.cursor {
            draw_cursor(canvas, area, area.x + (column / 2) as u16);
        }
    }

    /// The values at the bottom and at the top, which always differ.
    fn scale(&self) -> (f64, f64) {
        let (mut low, mut high) = if self.from_zero {
            (0.0, 0.0)
        } else {
            (f64::INFINITY, f64::NEG_INFINITY)
        };
        for column in self.columns.iter().flatten() {
            low = column.min.min(low);
            high = column.max.max(high);
        }

        if low < high {
            (low, high)
        } else if low.is_finite() && low != 0.0 {
            (low.min(0.0) * 2.0, low.max(0.0) * 2.0)
        } else {
            (0.0, 1.0)
        }
    }

    fn draw_labels(&self, canvas: &mut Canvas<'_>, low: f64, high: f64) {
        let height = canvas.height();
        let has_middle = height >= 7 && height % 2 == 1;
        let tick = |value| format!("{}┤", (self.label)(value));

        for row in 0..height {
            let label = if row == 0 {
                tick(high)
            } else if row == height - 1 {
                tick(low)
            } else if has_middle && row == height / 2 {
                tick(low.midpoint(high))
            } else {
                "│".into()
            };
            canvas.line(
                row,
                Span::styled(format!("{label:>GUTTER$}"), canvas.theme.dim()),
            );
        }
    }

    /// The dots of the band, and of the line.
    fn dots(&self, row_of: impl Fn(f64) -> usize) -> (Vec<Dot>, Vec<Dot>) {
        let mean_at = |x: usize| Some(row_of(self.columns.get(x)?.as_ref()?.mean));
        let mut band = Vec::new();
        let mut line = Vec::new();

        for (x, column) in self.columns.iter().enumerate() {
            let Some(column) = column else {
                continue;
            };
            let mean = row_of(column.mean);
            let before = x.checked_sub(1).and_then(mean_at).unwrap_or(mean);
            let after = mean_at(x + 1).unwrap_or(mean);

            // Reach towards the column before, so that the line is unbroken.
            for y in mean.min(before + 1)..=mean.max(before.saturating_sub(1)) {
                line.push((x, y));
            }

            // A column that only holds a step between its neighbours is all in the line.
            let bottom = row_of(column.min);
            let peak = row_of(column.max);
            if bottom < before.min(after).min(mean) || peak > before.max(after).max(mean) {
                for y in bottom..=peak {
                    if y == bottom || y == peak || (x + y).is_multiple_of(2) {
                        band.push((x, y));
                    }
                }
            }
        }
        (band, line)
    }
}

/// Puts `dots` over `area` in Braille, and leaves the other cells as they are.
fn paint(buffer: &mut Buffer, area: Rect, dots: &[Dot], style: Style) {
    /// By column, and by row from the bottom.
    const BITS: [[u8; 4]; 2] = [[0x40, 0x04, 0x02, 0x01], [0x80, 0x20, 0x10, 0x08]];
    let width = usize::from(area.width);
    let height = usize::from(area.height);
    let mut cells = vec![0_u8; width * height];
    for &(x, y) in dots {
        if x / 2 < width && y / 4 < height {
            cells[(height - 1 - y / 4) * width + x / 2] |= BITS[x % 2][y % 4];
        }
    }

    for (position, bits) in area.positions().zip(cells) {
        if bits != 0
            && let Some(glyph) = char::from_u32(u32::from('⠀') + u32::from(bits))
        {
            buffer[position].set_char(glyph).set_style(style);
        }
    }
}

fn draw_cursor(canvas: &mut Canvas<'_>, area: Rect, x: u16) {
    for position in area.positions().filter(|position| position.x == x) {
        let cell = &mut canvas.buffer[position];
        if cell.symbol() == " " {
            cell.set_char('┊').set_style(canvas.theme.dim());
        } else {
            cell.set_style(Style::new().reversed());
        }
    }
}

/// A moment in seconds from `origin`, with the digits that tell apart moments `resolution` ns apart.
pub(crate) fn moment(time: Timestamp, origin: Timestamp, resolution: i64) -> String {
    let decimals = 9_usize.saturating_sub(resolution.max(1).ilog10() as usize);
    format!("{:.decimals$}s", time.since(origin) as f64 / 1e9)
}

/// Labels at round times, under a chart of this width.
pub(crate) fn time_axis(window: Window, origin: Timestamp, width: usize) -> Line<'static> {
    let cells = columns(width) / 2;
    let least = window.nanos() / (cells / 14).max(2) as i64;
    let mut steps =
        (0..19).flat_map(|power| [1, 2, 5].map(|digit| 10_i64.pow(power).saturating_mul(digit)));
    let step = steps.find(|step| *step >= least).unwrap_or(i64::MAX);
    let first = window
        .start
        .since(origin)
        .saturating_add(step - 1)
        .div_euclid(step);
    let times = (first..)
        .map(|nth| origin.plus(nth.saturating_mul(step)))
        .take(cells)
        .take_while(|time| *time <= window.end);
    let mut text = " ".repeat(GUTTER);
    for time in times {
        let at = GUTTER + window.column_of(time, cells);
        let label = moment(time, origin, step);
        if at + 1 + label.len() <= width
            && let Some(gap) = at.checked_sub(text.chars().count())
        {
            text = format!("{text}{}╰{label}", " ".repeat(gap));
        }
    }
    Line::raw(text)
}
