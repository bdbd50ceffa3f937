//! Drawing the picker's list.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Picker;
use super::rows::Row;
use crate::model::{Class, Counter, SeriesId, units};
use crate::store::Target;
use crate::ui::Theme;
use crate::ui::choice::{Choice, PickKey, PickState};
use crate::ui::data::Data;
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::fit;
use crate::ui::panes::plot::{reading, sparkline};
use crate::ui::table::View;

const TOTAL: usize = 6;
const NOW: usize = 8;

/// The widths of the columns that depend on the pane's.
#[derive(Clone, Copy)]
struct Columns {
    id: usize,
    name: usize,
    units: usize,
    spark: usize,
}

impl Columns {
    fn within(width: usize, shown: &[&Counter]) -> Self {
        let widest = |text: &dyn Fn(&Counter) -> usize| {
            shown.iter().map(|counter| text(counter)).max().unwrap_or(0)
        };
        let id = widest(&|counter| counter.id.to_string().len()).max(2);
        let room = width.saturating_sub(4 + id + 1 + TOTAL + 1 + NOW + 1);
        let longest = widest(&|counter| {
            counter.label().width() + if counter.info.takes_event { 6 } else { 0 }
        })
        .max(14);
        // A long name gives up a little to keep a sparkline, and a very long one takes its place.
        let name = if longest > room + 2 {
            room
        } else {
            longest.min(room.saturating_sub(6))
        };
        let units =
            1 + widest(&|counter| counter.info.units.as_deref().map_or(0, str::width)).min(11);
        let units = if name + units + 12 <= room { units } else { 0 };
        Self {
            id,
            name,
            units,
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
                let headings = format!(" {:>TOTAL$} {:>NOW$}", "total", "latest");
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
                let until = target.stats[series.index()].last.0;
                *values = target_data.histories[series.index()].recent(count, until);
            }
        }
    });
    values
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
    let width = columns.name + if stats.count == 0 { TOTAL + NOW + 2 } else { 0 };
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
    let unit = format!(" {}", info.units.as_deref().unwrap_or_default());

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
                units::scaled_amount(stats.sum as f64, info.multiplier)
            );
        }
        let latest = stats
            .shown()
            .map(|value| reading(value, info))
            .unwrap_or_default();
        line.push_span(Span::styled(
            format!(" {total:>TOTAL$} {latest:>NOW$}"),
            value_style,
        ));
    }
    line.push_span(Span::styled(fit(&unit, columns.units), theme.dim()));
    if columns.spark > 0 {
        line.push_span(Span::styled(
            format!(" {}", sparkline(spark, info)),
            spark_style,
        ));
    }
    line
}
