//! Drawing the picker: the list, what the counter under the cursor is, and what Enter would send.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{Picker, Row};
use crate::model::{Class, Counter, Listing, Phase, Selection, SeriesId, units};
use crate::store::{Stats, Target, TargetData};
use crate::ui::Theme;
use crate::ui::choice::{Choice, PickKey, PickState};
use crate::ui::data::Data;
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::fit;
use crate::ui::panes::plot::{reading, sparkline};

/// A rule, two lines about the counter, and the line about Enter.
const DETAILS: usize = 4;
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
        let units = Some(
            1 + widest(&|counter| counter.info.units.as_deref().map_or(0, str::width)).min(11),
        )
        .filter(|units| name + units + 12 <= room);
        let units = units.unwrap_or(0);
        Self {
            id,
            name,
            units,
            spark: (room - name - units).saturating_sub(1),
        }
    }
}

fn style_of(state: PickState, theme: Theme) -> Style {
    match state {
        PickState::Offered => theme.dim(),
        PickState::Picked | PickState::Unpicked | PickState::Sent => theme.pending(),
        PickState::Confirmed | PickState::Receiving | PickState::Charted => theme.good(),
        PickState::Dropped => theme.bad(),
    }
}

/// The period that was granted, and beside it the one asked for if that differs.
fn period_note(choice: &Choice, target: &Target) -> String {
    let sampling = |selection: &Option<Selection>| {
        selection
            .as_ref()
            .filter(|selection| selection.is_sampling())
            .map(|s| s.period)
    };
    match (sampling(&target.asked), sampling(&target.granted)) {
        (Some(asked), _) if !target.answered => {
            format!("asked {}, no answer yet", units::period(asked))
        }
        (Some(asked), Some(granted)) if asked != granted => {
            format!(
                "period {} (asked {})",
                units::short_period(granted),
                units::short_period(asked)
            )
        }
        (_, Some(granted)) => format!("period {}", units::short_period(granted)),
        _ if target.abilities.select && target.phase != Phase::Closed => {
            format!("period {}, not sampling", units::period(choice.period))
        }
        _ => String::new(),
    }
}

fn why_empty(target: &Target, filter: &str) -> &'static str {
    match (target.phase, target.listing) {
        _ if !filter.is_empty() => "No counter matches the filter. Esc clears it.",
        (Phase::Closed, _) => "This target has gone, and named no counters.",
        (Phase::Connected, _) => "Waiting for the target to introduce itself.",
        (Phase::WaitingForAck, _) => {
            "The acknowledgement is held back. :ack sends it, and the counters follow."
        }
        (_, Listing::Overdue) => {
            "No counter directory came. Press i to pick counters by id, or r to ask again."
        }
        (_, Listing::Awaited) if target.abilities.select_by_id => {
            "Waiting for the counter directory. Meanwhile, i picks counters by id."
        }
        (_, Listing::Awaited) => "Waiting for the list of counters.",
        (_, Listing::Complete) => "The target has defined no counters so far.",
    }
}

impl Picker {
    pub(crate) fn draw(
        &mut self,
        canvas: &mut Canvas<'_>,
        choice: &Choice,
        target: &Target,
        data: &Data,
    ) {
        let theme = canvas.theme;
        let filter = if self.filter.is_empty() {
            String::new()
        } else {
            format!("/{}", self.filter)
        };
        let mut period = period_note(choice, target);
        if period.width() + filter.width() + 20 > canvas.width() {
            period = period.replace("period ", "");
        }
        let mut inside = canvas.framed(
            "Counters",
            [Span::styled(filter, theme.accent()), Span::raw(period)],
        );
        if self.rows.is_empty() {
            let has_status = !target.status.is_empty() && self.filter.is_empty();
            return inside.explain(if has_status {
                &target.status
            } else {
                why_empty(target, &self.filter)
            });
        }
        let height = inside.height();
        self.list_height = if height > DETAILS + 2 {
            height - DETAILS
        } else {
            height
        };
        if self.cursor.index > 0
            && matches!(self.rows.get(self.cursor.index - 1), Some(Row::Category(_)))
        {
            self.cursor.show_previous();
        }
        self.draw_list(&mut inside.rows(0..self.list_height), choice, target, data);
        self.draw_details(
            &mut inside.rows(self.list_height..height),
            choice,
            target,
            data,
        );
    }

    fn draw_list(
        &mut self,
        canvas: &mut Canvas<'_>,
        choice: &Choice,
        target: &Target,
        data: &Data,
    ) {
        let (theme, shown) = (
            canvas.theme,
            self.cursor.window(self.rows.len(), canvas.height()),
        );
        canvas.scrollbar(&shown, self.rows.len());
        let rows = &self.rows[shown.clone()];
        // A short list keeps its columns still while it scrolls.
        let measured = if self.rows.len() <= 256 {
            &self.rows
        } else {
            rows
        };
        let columns = Columns::within(
            canvas.width(),
            &measured
                .iter()
                .filter_map(|row| Self::entry(row, target)?.1)
                .collect::<Vec<_>>(),
        );
        let recent = |target_data: &TargetData, series: SeriesId| {
            target_data.histories[series.index()]
                .recent(columns.spark, target.stats[series.index()].last.0)
        };
        let sparks = data.inspect(|target_data| {
            Some(
                rows.iter()
                    .map(|row| {
                        if let Row::Counter(series) = row {
                            recent(target_data, *series)
                        } else {
                            Vec::new()
                        }
                    })
                    .collect::<Vec<_>>(),
            )
        });
        for (nth, row) in rows.iter().enumerate() {
            let line = match row {
                Row::Category(name) => {
                    let width = 4 + columns.id + 1 + columns.name;
                    let headings = if nth == 0 {
                        format!(" {:>TOTAL$} {:>NOW$}", "total", "latest")
                    } else {
                        String::new()
                    };
                    let name = fit(name, if nth == 0 { width } else { canvas.width() });
                    Line::from(vec![
                        Span::styled(name, theme.strong()),
                        Span::styled(headings, theme.dim()),
                    ])
                }
                Row::Unlisted(id) => {
                    let state = choice.state(target, PickKey::Id(*id), None);
                    let words = format!(" {:>width$} {}", id.0, state.words(), width = columns.id);
                    Line::from(vec![
                        Span::styled(state.mark(), style_of(state, theme)),
                        words.into(),
                    ])
                }
                Row::Counter(series) => {
                    let spark = sparks.as_ref().map_or(&[][..], |sparks| &sparks[nth]);
                    counter_line(*series, columns, spark, choice, target, theme)
                }
            };
            // A reversed sparkline would read upside down, so the cursor's bar stops before it.
            let has_spark = sparks
                .as_ref()
                .is_some_and(|sparks| !sparks[nth].is_empty());
            let bar = canvas
                .width()
                .saturating_sub(if has_spark { columns.spark + 1 } else { 0 });
            canvas.line(nth, line);
            if shown.start + nth == self.cursor.index {
                canvas.highlight(nth, bar);
            }
        }
    }

    fn draw_details(&self, canvas: &mut Canvas<'_>, choice: &Choice, target: &Target, data: &Data) {
        let theme = canvas.theme;
        let stats = match self.rows.get(self.cursor.index) {
            Some(Row::Counter(series)) => target.stats.get(series.index()),
            _ => None,
        };
        let mut rule = Line::styled("─", theme.dim());
        let selection = choice.selection();
        let is_unsent = selection.is_sampling() && target.asked.as_ref() != Some(&selection);
        let cost = if is_unsent {
            target.abilities.cost_of(selection.period)
        } else {
            None
        };
        match self.current(target) {
            _ if cost.is_some() => canvas
                .rows(1..DETAILS - 1)
                .wrapped(Span::styled(cost.unwrap_or_default(), theme.pending())),
            _ if !target.status.is_empty() => canvas
                .rows(1..DETAILS)
                .wrapped(Span::styled(&target.status, theme.pending())),
            Some((key, counter)) => {
                let state = choice.state(target, key, stats);
                if matches!(key, PickKey::Id(_)) && target.phase != Phase::Closed {
                    rule.push_span(Span::styled(
                        format!(" {} ", state.words()),
                        Style::new().not_dim().patch(style_of(state, theme)),
                    ));
                }
                if let Some((counter, stats)) = counter.zip(stats) {
                    rule.extend([
                        "─".into(),
                        Span::styled(format!(" {} ", counter.label()), Style::new().not_dim()),
                    ]);
                    canvas.line(1, facts(counter, stats));
                    canvas.line(2, Span::styled(&counter.info.description, theme.dim()));
                }
            }
            None => canvas.line(
                1,
                format!(
                    "Space picks all {} of this category",
                    self.keys_at_cursor(target).len()
                ),
            ),
        }
        rule.push_span("─".repeat(canvas.width().saturating_sub(rule.width())));
        canvas.line(0, rule);
        if target.status.is_empty() {
            canvas.line(3, enter_line(choice, target, data, theme));
        }
    }
}

fn counter_line(
    series: SeriesId,
    columns: Columns,
    spark: &[Option<f64>],
    choice: &Choice,
    target: &Target,
    theme: Theme,
) -> Line<'static> {
    let (counter, stats) = (
        &target.counters[series.index()],
        &target.stats[series.index()],
    );
    let (info, key) = (&counter.info, PickKey::of(target, series, counter));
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
    let estimate = if info.estimate { "≈" } else { "" };
    let total = (info.class == Class::Delta && stats.count > 0).then(|| {
        format!(
            "{estimate}{}",
            units::scaled_amount(stats.sum as f64, info.multiplier)
        )
    });
    let is_current = state == PickState::Receiving || matches!(key, PickKey::Series(_));
    let values = format!(
        " {:>TOTAL$} {:>NOW$}",
        total.unwrap_or_default(),
        stats
            .shown()
            .map(|value| reading(value, info))
            .unwrap_or_default()
    );
    Line::from(vec![
        Span::styled(state.mark(), style_of(state, theme)),
        Span::styled(
            format!(" {:>width$} ", counter.id.0, width = columns.id),
            theme.dim(),
        ),
        Span::raw(fit(&name, width)),
        Span::styled(
            if stats.count == 0 {
                String::new()
            } else {
                values
            },
            if is_current {
                Style::new()
            } else {
                theme.dim()
            },
        ),
        Span::styled(
            fit(
                &format!(" {}", info.units.as_deref().unwrap_or_default()),
                columns.units,
            ),
            theme.dim(),
        ),
        Span::styled(
            if columns.spark == 0 {
                String::new()
            } else {
                format!(" {}", sparkline(spark, info))
            },
            if is_current {
                theme.accent()
            } else {
                theme.dim()
            },
        ),
    ])
}

/// A counter's exact total or level, and what the target says of it.
fn facts(counter: &Counter, stats: &Stats) -> String {
    let info = &counter.info;
    let unit = info.units.clone().unwrap_or_default();
    let value = match info.class {
        _ if stats.count == 0 => unit,
        Class::Delta => format!("total {} {unit}", units::exact(stats.sum, info.multiplier)),
        _ => format!(
            "{} {unit}",
            units::exact(stats.last.1.into(), info.multiplier)
        ),
    };
    let facts = [
        Some(value.trim_end().to_owned()).filter(|value| !value.is_empty()),
        info.estimate.then(|| "an estimate".into()),
        Some(info.class.name().into()),
        info.takes_event.then(|| "e sets its event".into()),
        info.set
            .as_ref()
            .map(|set| format!("{} at once in {}", set.slots, set.name)),
        (info.multiplier != 1.0).then(|| format!("×{}", units::exact(1, info.multiplier))),
        info.device.as_ref().map(|device| format!("on {device}")),
        (stats.count > 0).then(|| units::count(stats.count, "sample")),
        info.symbol.clone(),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
}

fn enter_line(choice: &Choice, target: &Target, data: &Data, theme: Theme) -> Line<'static> {
    let selection = choice.selection();
    if !target.abilities.select || target.phase == Phase::Closed {
        let which = if choice.is_empty() {
            "all, until some are picked"
        } else {
            "the picked ones"
        };
        return Line::styled(format!("Screen 2 charts {which}"), theme.dim());
    }
    if !selection.is_sampling() && !target.granted.as_ref().is_some_and(Selection::is_sampling) {
        return Line::styled("Space picks a counter, then Enter sends", theme.dim());
    }
    match data.drive(|engine, id| engine.preview(id, &selection)) {
        Ok(bytes) if bytes.is_empty() => Line::styled("Enter stops sampling", theme.dim()),
        Ok(bytes) => Line::from(vec![
            Span::styled("Enter sends ", theme.dim()),
            Span::styled(
                units::hex_bytes(&bytes[..bytes.len().min(128)]),
                theme.pending(),
            ),
        ]),
        Err(refusal) => Line::styled(refusal.to_string(), theme.bad()),
    }
}
