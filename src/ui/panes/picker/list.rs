//! Drawing the picker's list.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Picker;
use super::rows::Row;
use crate::model::{Class, Counter, Quantity, SeriesId};
use crate::store::{History, Stats, Target, Window};
use crate::ui::Theme;
use crate::ui::choice::{Choice, PickKey, PickState};
use crate::ui::data::Data;
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::fit;
use crate::ui::panes::plot::{reading, sparkline};
use crate::ui::table::View;

/// Longer units are left to the lines under the list.
const LONGEST_WORD: usize = 11;
/// That of `Inferences run`.
const SHORTEST_NAME: usize = 14;

/// The widths of the columns that depend on the pane's.
#[derive(Clone, Copy)]
struct Columns {
    id: usize,
    name: usize,
    total: usize,
    latest: usize,
    /// Whether `latest` has room for units that are words.
    has_words: bool,
    spark: usize,
}

impl Columns {
    fn values(self, total: &str, latest: &str) -> String {
        format!(" {total:>0$} {latest:>1$}", self.total, self.latest)
    }

    fn within(width: usize, shown: &[&Counter]) -> Self {
        let widest = |text: &dyn Fn(&Counter) -> usize| {
            shown.iter().map(|counter| text(counter)).max().unwrap_or(0)
        };
        let id = widest(&|counter| counter.id.to_string().len()).max(2);
        let symbol = widest(&|counter| Quantity::of(&counter.info).has_symbol().into());
        let total = 6 + symbol;
        let latest = 8 + symbol;
        let room = width.saturating_sub(4 + id + 1 + total + 1 + latest + 1);
        let longest = widest(&|counter| {
            counter.label().width() + if counter.info.takes_event { 6 } else { 0 }
        })
        .max(SHORTEST_NAME);
        // A long name gives up a little to keep a sparkline, and a very long one takes its place.
        let name = if longest > room + 2 {
            room
        } else {
            longest
                .min(room.saturating_sub(6).max(SHORTEST_NAME))
                .min(room)
        };
        let units =
            1 + widest(&|counter| Quantity::of(&counter.info).word().width()).min(LONGEST_WORD);
        let units = if name + units + 12 <= room { units } else { 0 };
        Self {
            id,
            name,
            total,
            latest: latest + units,
            has_words: units > 0,
            spark: (room - name - units).saturating_sub(1),
        }
    }
}

pub(super) fn style_of(state: PickState, theme: Theme) -> Style {
    match state {
        PickState::Offered => theme.dim(),
        PickState::Picked | PickState::Unpicked | PickState::Sent => theme.pending(),
        PickState::Confirmed | PickState::Receiving | PickState::Charted => theme.good(),
        PickState::Dropped => theme.bad(),
    }
}

pub(super) fn draw(canvas: &mut Canvas<'_>, view: &View, target: &Target, data: &Data) {
    let theme = canvas.theme;
    let View { picker, choice, .. } = view;
    let shown = picker.cursor.shown();
    canvas.scrollbar(&shown, picker.rows.len());

    // A short list keeps its columns still while it scrolls.
    let rows = &picker.rows[shown.clone()];
    let measured = if picker.rows.len() <= 256 {
        &picker.rows
    } else {
        rows
    };
    let counters: Vec<_> = measured
        .iter()
        .filter_map(|row| Picker::entry(row, target)?.1)
        .collect();
    let columns = Columns::within(canvas.width(), &counters);

    let sparks = recent_values(rows, columns.spark, target, data);
    for (nth, (row, spark)) in rows.iter().zip(sparks).enumerate() {
        let line = match row {
            Row::Category(name) if nth == 0 => {
                let name = fit(name, 4 + columns.id + 1 + columns.name);
                let headings = columns.values("total", "latest");
                Line::from(vec![
                    Span::styled(name, theme.strong()),
                    Span::styled(headings, theme.dim()),
                ])
            }
            Row::Category(name) => Span::styled(fit(name, canvas.width()), theme.strong()).into(),
            Row::Unlisted(id) => {
                let state = choice.state(target, PickKey::Id(*id), None);
                let words = format!(" {:>width$} {}", id.0, state.words(), width = columns.id);
                Line::from(vec![
                    Span::styled(state.mark(), style_of(state, theme)),
                    words.into(),
                ])
            }
            Row::Counter(series) => counter_line(*series, columns, &spark, choice, target, theme),
        };
        canvas.line(nth, line);

        if shown.start + nth == picker.cursor.index {
            // A reversed sparkline would read upside down, so the cursor's bar stops before it.
            let spared = if spark.is_empty() {
                0
            } else {
                columns.spark + 1
            };
            canvas.highlight(nth, canvas.width().saturating_sub(spared));
        }
    }
}

/// For each row, the values of its sparkline.
fn recent_values(
    rows: &[Row],
    count: usize,
    target: &Target,
    data: &Data,
) -> Vec<Vec<Option<f64>>> {
    let mut values = vec![Vec::new(); rows.len()];
    data.read_engine(|engine| {
        let Some(target_data) = engine.targets.get(target.id) else {
            return;
        };
        for (row, values) in rows.iter().zip(&mut values) {
            if let Row::Counter(series) = row {
                let history = &target_data.histories[series.index()];
                let stats = &target.stats[series.index()];
                *values = smoothed(history, stats, count)
                    .unwrap_or_else(|| history.recent(count, stats.last.0));
            }
        }
    });
    values
}

/// The last few seconds of a count whose samples are mostly empty.
fn smoothed(history: &History, stats: &Stats, count: usize) -> Option<Vec<Option<f64>>> {
    const SPAN_NS: i64 = 10_000_000_000;
    if !history.is_rate() || !(1..i128::from(stats.count)).contains(&stats.sum) {
        return None;
    }

    let end = stats.last.0;
    let window = Window {
        start: end.plus(-SPAN_NS).max(stats.first.0),
        end,
    };
    let mut plot = history.plot(window, count);
    plot.smooth(window, stats)?;
    Some(
        plot.columns
            .iter()
            .map(|column| column.map(|column| column.max))
            .collect(),
    )
}

fn counter_line(
    series: SeriesId,
    columns: Columns,
    spark: &[Option<f64>],
    choice: &Choice,
    target: &Target,
    theme: Theme,
) -> Line<'static> {
    let counter = &target.counters[series.index()];
    let stats = &target.stats[series.index()];
    let info = &counter.info;
    let key = PickKey::of(target, series, counter);
    let state = choice.state(target, key, Some(stats));
    let suffix = match counter.core {
        _ if info.takes_event && choice.has(key) => {
            format!("={:#x}", choice.event(key).unwrap_or(0))
        }
        Some(core) => format!(" [{core}]"),
        None => String::new(),
    };
    // Without values, the name can have their room.
    let width = columns.name
        + if stats.count == 0 {
            columns.total + columns.latest + 2
        } else {
            0
        };
    let name = fit(&info.name, width.saturating_sub(suffix.len()))
        .trim_end()
        .to_owned()
        + &suffix;

    let is_current = state == PickState::Receiving || matches!(key, PickKey::Series(_));
    let (value_style, spark_style) = if is_current {
        (Style::new(), theme.accent())
    } else {
        (theme.dim(), theme.dim())
    };
    let id = format!(" {:>width$} ", counter.id.0, width = columns.id);
    let mut quantity = Quantity::of(info);
    if !columns.has_words || quantity.word().width() > LONGEST_WORD {
        quantity = quantity.without_word();
    }

    let mut line = Line::from(vec![
        Span::styled(state.mark(), style_of(state, theme)),
        Span::styled(id, theme.dim()),
        Span::raw(fit(&name, width)),
    ]);
    if stats.count > 0 {
        let mut total = String::new();
        if info.class == Class::Delta {
            let estimate = if info.estimate { "≈" } else { "" };
            total = format!(
                "{estimate}{}",
                quantity.without_word().rounded(stats.sum as f64)
            );
        }
        let latest = stats
            .shown()
            .map(|value| reading(value, quantity, info.class))
            .unwrap_or_default();
        line.push_span(Span::styled(columns.values(&total, &latest), value_style));
    }

    if columns.spark > 0 {
        line.push_span(Span::styled(
            format!(" {}", sparkline(spark, info)),
            spark_style,
        ));
    }
    line
}
