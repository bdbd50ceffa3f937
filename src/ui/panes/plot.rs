//! Values as pictures: sparklines, charts and their time axis.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::symbols::Marker;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{self, Points};

use super::Canvas;
use crate::model::{Class, CounterInfo, Timestamp, units};
use crate::store::{Column, Window};

/// The width of a chart's labels, with the axis.
pub(crate) const GUTTER: usize = 8;

/// A charted value in a few characters, with the multiplier applied.
pub(crate) fn reading(value: f64, info: &CounterInfo) -> String {
    units::scaled_amount(value, info.multiplier)
        + if info.class == Class::Delta { "/s" } else { "" }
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
        let theme = canvas.theme;
        let height = canvas.height();
        let start = if self.from_zero {
            (0.0, 0.0)
        } else {
            (f64::INFINITY, f64::NEG_INFINITY)
        };
        let (low, high) = match self
            .columns
            .iter()
            .flatten()
            .fold(start, |(low, high), column| {
                (column.min.min(low), column.max.max(high))
            }) {
            (low, high) if low < high => (low, high),
            (level, _) if level.is_finite() && level != 0.0 => {
                (level.min(0.0) * 2.0, level.max(0.0) * 2.0)
            }
            _ => (0.0, 1.0),
        };
        for row in 0..height {
            let value = [
                (0, high),
                (height - 1, low),
                (
                    if height >= 7 && height % 2 == 1 {
                        height / 2
                    } else {
                        0
                    },
                    low.midpoint(high),
                ),
            ];
            let label = value
                .into_iter()
                .find(|(at, _)| *at == row)
                .map(|(_, value)| (self.label)(value));
            let tick = if label.is_some() { '┤' } else { '│' };
            canvas.line(
                row,
                Span::styled(
                    format!(
                        "{:>width$}{tick}",
                        label.unwrap_or_default(),
                        width = GUTTER - 1
                    ),
                    theme.dim(),
                ),
            );
        }
        let area = Rect {
            x: canvas.area.x + GUTTER as u16,
            width: (self.columns.len() / 2) as u16,
            ..canvas.area
        }
        .intersection(canvas.area);
        if area.is_empty() {
            return;
        }
        let top = (4 * height - 1) as f64;
        let dot =
            |value: f64| ((value - low) / (high - low) * top).round().clamp(0.0, top) as usize;
        let mut band = Vec::new();
        let mut line = Vec::new();
        let mut before = None;
        for (x, column) in self.columns.iter().enumerate() {
            let mean = column.map(|column| dot(column.mean));
            if let Some((column, mean)) = column.zip(mean) {
                // Reach towards the column before, so that the line is unbroken.
                let from: usize = before.unwrap_or(mean);
                line.extend(
                    (mean.min(from + 1)..=mean.max(from.saturating_sub(1)))
                        .map(|y| (x as f64, y as f64)),
                );
                let bottom = dot(column.min);
                let peak = dot(column.max);
                let is_drawn = |y: &usize| [bottom, peak].contains(y) || (x + y).is_multiple_of(2);
                // A column that only holds a step between its neighbours is all in the line.
                let next = self
                    .columns
                    .get(x + 1)
                    .copied()
                    .flatten()
                    .map_or(mean, |next| dot(next.mean));
                if bottom < from.min(next).min(mean) || peak > from.max(next).max(mean) {
                    band.extend(
                        (bottom..=peak)
                            .filter(is_drawn)
                            .map(|y| (x as f64, y as f64)),
                    );
                }
            }
            before = mean;
        }
        for (dots, style) in [(band, self.style.dim()), (line, self.style.not_dim())] {
            let mut layer = Buffer::empty(area);
            let bounds = [0.0, (self.columns.len() - 1) as f64];
            let picture = canvas::Canvas::default()
                .marker(Marker::Braille)
                .x_bounds(bounds)
                .y_bounds([0.0, top]);
            picture
                .paint(|context| context.draw(&Points::new(&dots, Color::Reset)))
                .render(area, &mut layer);
            for position in area
                .positions()
                .filter(|position| layer[*position].symbol() != " ")
            {
                canvas.buffer[position]
                    .set_symbol(layer[position].symbol())
                    .set_style(style);
            }
        }
        let x = self.cursor.map(|column| area.x + (column / 2) as u16);
        for position in area.positions().filter(|position| Some(position.x) == x) {
            match &mut canvas.buffer[position] {
                cell if cell.symbol() == " " => cell.set_char('┊').set_style(theme.dim()),
                cell => cell.set_style(Style::new().reversed()),
            };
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
