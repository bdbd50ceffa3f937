//! Values as pictures: sparklines, charts and their time axis.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::Canvas;
use crate::model::{Class, Counter, CounterInfo, Quantity, Timestamp, units};
use crate::query::cores;
use crate::store::{Column, Target, Window};
use crate::ui::theme::{self, DIM};

/// The width of a chart's labels, with the axis.
pub(crate) const GUTTER: usize = 8;

/// The eight heights of a bar within one cell.
pub(crate) const LEVELS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The time axis leaves about this many cells for each label.
const CELLS_PER_LABEL: usize = 14;

/// A charted value as text. A delta counter is charted as a rate.
pub(crate) fn reading(value: f64, quantity: Quantity<'_>, class: Class) -> String {
    if class == Class::Delta {
        quantity.per_second(value)
    } else {
        quantity.rounded(value)
    }
}

/// The total of a per-core delta counter over all cores, in words. `None` unless several cores have values.
pub(crate) fn across_cores(counter: &Counter, target: &Target) -> Option<String> {
    counter.core?;
    let sums = cores::across_cores(target);
    let all = sums
        .iter()
        .find(|all| all.counter.id == counter.id && all.counter.info.name == counter.info.name)?;
    let total = Quantity::of(&counter.info).without_word().full(all.sum);
    Some(format!("all {} cores {total}", all.cores))
}

/// One glyph for each value, scaled to the values' own range. A constant other than zero is drawn at half height.
pub(crate) fn sparkline(values: &[Option<f64>], info: &CounterInfo) -> String {
    let sign = info.multiplier.signum();
    let signed = values.iter().flatten().map(|value| value * sign);
    let high = signed.clone().fold(f64::NEG_INFINITY, f64::max);
    let mut low = signed.fold(f64::INFINITY, f64::min);
    if info.class != Class::Absolute {
        low = low.min(0.0);
    }

    let level = |value: f64| {
        if high > low {
            ((value - low) / (high - low) * 7.0).ceil() as usize
        } else if value == 0.0 {
            0
        } else {
            3
        }
    };
    let glyph = |value| LEVELS[level(value * sign).min(7)];
    String::from_iter(values.iter().map(|value| value.map_or(' ', glyph)))
}

/// How many columns of data a chart of this width has. A Braille glyph is two dots wide, so there are two for each
/// cell.
pub(crate) fn columns(width: usize) -> usize {
    2 * width.saturating_sub(GUTTER)
}

/// A place in a chart, in Braille dots from its bottom left.
type Dot = (usize, usize);

pub(crate) struct Chart<'a> {
    pub(crate) columns: &'a [Option<Column>],
    /// Whether the scale includes zero. Otherwise it starts at the lowest value.
    pub(crate) from_zero: bool,
    pub(crate) label: &'a dyn Fn(f64) -> String,
    pub(crate) style: Style,
    /// The column of data that the cursor is on.
    pub(crate) cursor: Option<usize>,
}

impl<'a> Chart<'a> {
    /// A chart of durations in nanoseconds.
    pub(crate) fn of_times(columns: &'a [Option<Column>], cursor: Option<usize>) -> Self {
        Self {
            columns,
            from_zero: true,
            label: &|nanos| {
                if nanos == 0.0 {
                    "0".into()
                } else {
                    units::time(nanos)
                }
            },
            style: theme::series(1),
            cursor,
        }
    }

    /// A line through each column's mean, over a faint band from its minimum to its maximum.
    pub(crate) fn draw(&self, canvas: &mut Canvas<'_>) {
        let (low, high) = self.scale();
        self.draw_labels(canvas, low, high);

        let area = canvas.columns(GUTTER..GUTTER + self.columns.len() / 2).area;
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
        let middle = low.midpoint(high);
        let [bottom, mut centre, mut top] = [low, middle, high].map(self.label);
        // A large level that barely moves would have one label at both ends. The top then says how far it is above the bottom.
        if top == bottom {
            [centre, top] = [middle, high]
                .map(|value| format!("+{}", (self.label)(value - low)).replace(' ', ""));
        }
        let has_middle = height >= 7 && height % 2 == 1 && centre != top && centre != bottom;

        for row in 0..height {
            let label = if row == 0 {
                format!("{top}┤")
            } else if row == height - 1 {
                format!("{bottom}┤")
            } else if has_middle && row == height / 2 {
                format!("{centre}┤")
            } else {
                "│".into()
            };
            canvas.line(row, Span::styled(format!("{label:>GUTTER$}"), DIM));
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

            // Draw the band only where it reaches beyond the line, which already covers a step between neighbours.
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
    /// The bit of each dot in a Braille glyph, by column, and then by row from the bottom.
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
            cell.set_char('┊').set_style(DIM);
        } else {
            cell.set_style(Style::new().reversed());
        }
    }
}

/// A time in seconds from `origin`, with enough decimals to tell apart times that are `resolution` ns apart.
pub(crate) fn moment(time: Timestamp, origin: Timestamp, resolution: i64) -> String {
    let decimals = 9_usize.saturating_sub(resolution.max(1).ilog10() as usize);
    format!("{:.decimals$}s", time.since(origin) as f64 / 1e9)
}

/// Labels at round times, under a chart of this width.
pub(crate) fn time_axis(window: Window, origin: Timestamp, width: usize) -> Line<'static> {
    let cells = columns(width) / 2;
    let least = window.nanos() / (cells / CELLS_PER_LABEL).max(2) as i64;
    let mut steps =
        (0..19).flat_map(|power| [1, 2, 5].map(|digit| 10_i64.pow(power).saturating_mul(digit)));
    let step = steps.find(|step| *step >= least).unwrap_or(i64::MAX);
    let start = window.start.since(origin);
    let first = start.saturating_add(step - 1).div_euclid(step);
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
    Line::styled(text, DIM)
}
