//! Drawing the picker's list.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::rows::{Picker, PickerRow};
use crate::model::{Class, Counter, Quantity, SeriesId};
use crate::store::{Column, History, Stats, Target, TargetData, Window};
use crate::ui::choice::{PickKey, PickState};
use crate::ui::pane::TargetContext;
use crate::ui::theme::{ACCENT, BAD, DIM, GOOD, PENDING, STRONG};
use crate::ui::widgets::canvas::{Canvas, fit};
use crate::ui::widgets::plot::{reading, sparkline};

/// The longest unit that the list shows. A longer one appears only in the details under it.
const LONGEST_WORD: usize = 11;
/// The names' column keeps at least the width of `Inferences run`, Arm NN's most used counter.
const SHORTEST_NAME: usize = 14;
/// The width of a mark such as `[x]`, with the space after it.
pub(super) const MARK_WIDTH: usize = 4;
/// The columns of a list up to this long are measured over all its rows, so they keep still while it scrolls.
const SHORT_LIST: usize = 256;

/// The widths of the list's columns.
#[derive(Clone, Copy)]
struct Columns {
    id: usize,
    name: usize,
    total: usize,
    latest: usize,
    /// Whether the column of latest values has room for a unit that is a word, such as `inferences`.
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
        let id = widest(&|counter| listed_id(counter).map_or(0, |id| id.len())).max(2);
        let symbol = widest(&|counter| Quantity::of(&counter.info).has_symbol().into());
        let total = 6 + symbol;
        let latest = 8 + symbol;
        let room = width.saturating_sub(MARK_WIDTH + id + 1 + total + 1 + latest + 1);
        // A slot counter's name may be followed by its event, as in `=0x123`.
        let with_event =
            |counter: &Counter| counter.label().width() + 6 * usize::from(counter.info.takes_event);
        let longest = widest(&with_event).max(SHORTEST_NAME);
        // Cut a long name a little to keep six cells of sparkline. A very long name takes the sparkline's place.
        let name = if longest > room + 2 {
            room
        } else {
            longest
                .min(room.saturating_sub(6).max(SHORTEST_NAME))
                .min(room)
        };
        let units =
            1 + widest(&|counter| Quantity::of(&counter.info).word().width()).min(LONGEST_WORD);
        // Units are shown only if they leave twelve cells of sparkline.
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

/// The ids of the process's own counters are long and on no wire, so their names take the ids' column.
fn listed_id(counter: &Counter) -> Option<String> {
    (!counter.id.is_of_process()).then(|| counter.id.to_string())
}

pub(super) fn style_of(state: PickState) -> Style {
    match state {
        PickState::Offered => DIM,
        PickState::Picked | PickState::Unpicked | PickState::Sent => PENDING,
        PickState::Confirmed | PickState::Receiving | PickState::Charted => GOOD,
        PickState::Dropped => BAD,
    }
}

pub(super) fn draw(picker: &Picker, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let TargetContext { target, choice, .. } = *cx;
    let shown = picker.cursor.shown();
    canvas.scrollbar(&picker.cursor);

    let rows = &picker.rows[shown.clone()];
    let is_short = picker.rows.len() <= SHORT_LIST;
    let measured = if is_short { &picker.rows } else { rows };
    let counter_of = |row| Picker::entry(row, target)?.1;
    let counters = Vec::from_iter(measured.iter().filter_map(counter_of));
    let columns = Columns::within(canvas.width(), &counters);

    let sparks = cx.data.with_target(|stored| {
        let values = |row| recent_values(row, columns.spark, target, stored);
        Some(Vec::from_iter(rows.iter().map(values)))
    });
    let sparks = sparks.unwrap_or(vec![Vec::new(); rows.len()]);
    for (nth, (row, spark)) in rows.iter().zip(sparks).enumerate() {
        let line = match row {
            PickerRow::Category(name) if nth == 0 => {
                let name = fit(name, MARK_WIDTH + columns.id + 1 + columns.name);
                let headings = columns.values("total", "latest");
                Line::from(vec![
                    Span::styled(name, STRONG),
                    Span::styled(headings, DIM),
                ])
            }
            PickerRow::Category(name) => Span::styled(fit(name, canvas.width()), STRONG).into(),
            PickerRow::Unlisted(id) => {
                let state = choice.state(target, PickKey::Id(*id), None);
                let words = format!(" {:>width$} {}", id.0, state.words(), width = columns.id);
                Line::from(vec![
                    Span::styled(state.mark(), style_of(state)),
                    words.into(),
                ])
            }
            PickerRow::Counter(series) => counter_line(*series, columns, &spark, cx),
        };
        canvas.line(nth, line);

        if shown.start + nth == picker.cursor.index {
            // A sparkline in reverse video would look upside down, so the highlight stops before it.
            let spared = if spark.is_empty() {
                0
            } else {
                columns.spark + 1
            };
            canvas.highlight(nth, canvas.width().saturating_sub(spared));
        }
    }
}

/// The values of a row's sparkline.
fn recent_values(
    row: &PickerRow,
    count: usize,
    target: &Target,
    stored: &TargetData,
) -> Vec<Option<f64>> {
    let PickerRow::Counter(series) = row else {
        return Vec::new();
    };
    let history = &stored.histories[series.index()];
    let stats = &target.stats[series.index()];
    smoothed(history, stats, count).unwrap_or_else(|| history.recent(count, stats.last.0))
}

/// A moving average of the last ten seconds, for a counter of rare events, whose raw samples are mostly zero.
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
    let peak = |column: &Option<Column>| column.map(|column| column.max);
    Some(plot.columns.iter().map(peak).collect())
}

fn counter_line(
    series: SeriesId,
    columns: Columns,
    spark: &[Option<f64>],
    cx: &TargetContext<'_>,
) -> Line<'static> {
    let TargetContext { target, choice, .. } = *cx;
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
    // A counter that has no values yet lends their columns to its name.
    let mut width = columns.name;
    if stats.count == 0 {
        width += columns.total + columns.latest + 2;
    }
    let id = match listed_id(counter) {
        Some(id) => format!(" {id:>0$} ", columns.id),
        None => {
            width += columns.id + 1;
            " ".into()
        }
    };
    let name = fit(&info.name, width.saturating_sub(suffix.len()));
    let name = format!("{}{suffix}", name.trim_end());

    let is_current = state == PickState::Receiving || matches!(key, PickKey::Series(_));
    let (value_style, spark_style) = if is_current {
        (Style::new(), ACCENT)
    } else {
        (DIM, DIM)
    };
    let mut quantity = Quantity::of(info);
    if !columns.has_words || quantity.word().width() > LONGEST_WORD {
        quantity = quantity.without_word();
    }

    let mut line = Line::from(vec![
        Span::styled(state.mark(), style_of(state)),
        Span::styled(id, DIM),
        Span::raw(fit(&name, width)),
    ]);
    if stats.count > 0 {
        let mut total = String::new();
        if info.class == Class::Delta {
            let estimate = if info.estimate { "≈" } else { "" };
            total = estimate.to_owned() + &quantity.without_word().rounded(stats.sum as f64);
        }
        let latest = stats
            .shown()
            .map(|value| reading(value, quantity, info.class))
            .unwrap_or_default();
        line.push_span(Span::styled(columns.values(&total, &latest), value_style));
    }

    if columns.spark > 0 {
        let spark = format!(" {}", sparkline(spark, info));
        line.push_span(Span::styled(spark, spark_style));
    }
    line
}
