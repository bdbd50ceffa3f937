//! The lines under the picker's list: the counter under the cursor, and what Enter would do.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::list::style_of;
use super::rows::Row;
use crate::model::{Class, Counter, Phase, Quantity, Selection, units};
use crate::store::{Stats, Target};
use crate::ui::Theme;
use crate::ui::choice::{Choice, PickKey};
use crate::ui::data::Data;
use crate::ui::panes::{Canvas, plot};
use crate::ui::table::View;

/// A rule, two lines about the counter, and the line about Enter.
pub(super) const HEIGHT: usize = 4;

/// What Enter would do.
#[derive(Debug, Default)]
pub(super) enum Enter {
    /// The target takes no selection, so picking only charts.
    #[default]
    Nothing,
    NeedsPick,
    Stops,
    Sends(Vec<u8>),
    Refused(String),
}

impl Enter {
    pub(super) fn of(choice: &Choice, target: &Target, data: &Data) -> Self {
        if !target.abilities.select || target.phase == Phase::Closed {
            return Self::Nothing;
        }

        let selection = choice.selection();
        let is_sampling = target.granted.as_ref().is_some_and(Selection::is_sampling);
        if !selection.is_sampling() && !is_sampling {
            return Self::NeedsPick;
        }

        match data.preview(&selection) {
            Ok(bytes) if bytes.is_empty() => Self::Stops,
            Ok(bytes) => Self::Sends(bytes),
            Err(refusal) => Self::Refused(refusal.to_string()),
        }
    }

    fn line(&self, choice: &Choice, theme: Theme) -> Line<'_> {
        let dim = |text| Line::styled(text, theme.dim());
        match self {
            Self::Nothing if choice.is_empty() => dim("Screen 2 charts all, until some are picked"),
            Self::Nothing => dim("Screen 2 charts the picked ones"),
            Self::NeedsPick => dim("Space picks a counter, then Enter sends"),
            Self::Stops => dim("Enter stops sampling"),
            Self::Sends(bytes) => {
                let hex = units::hex_bytes(&bytes[..bytes.len().min(128)]);
                Line::from(vec![
                    Span::styled("Enter sends ", theme.dim()),
                    Span::styled(hex, theme.pending()),
                ])
            }
            Self::Refused(why) => Line::styled(why, theme.bad()),
        }
    }
}

/// The target's status, with the keys that may help.
pub(super) fn status(target: &Target) -> String {
    let mut status = target.status.clone();
    if target.can_retry {
        status += " To try again, press r, or Enter to send the selection.";
    }
    status
}

pub(super) fn draw(canvas: &mut Canvas<'_>, view: &View, target: &Target) {
    let theme = canvas.theme;
    let View { picker, choice, .. } = view;
    let selection = choice.selection();
    let is_unsent = selection.is_sampling() && target.asked.as_ref() != Some(&selection);

    let mut rule = Line::styled("─", theme.dim());
    if is_unsent && let Some(cost) = target.abilities.cost_of(selection.period) {
        canvas
            .rows(1..HEIGHT - 1)
            .wrapped(Span::styled(cost, theme.pending()));
    } else if !target.status.is_empty() {
        canvas
            .rows(1..HEIGHT)
            .wrapped(Span::styled(status(target), theme.pending()));
    } else if let Some((key, counter)) = picker.current(target) {
        let stats = match picker.rows.get(picker.cursor.index) {
            Some(Row::Counter(series)) => target.stats.get(series.index()),
            _ => None,
        };
        if matches!(key, PickKey::Id(_)) && target.phase != Phase::Closed {
            let state = choice.state(target, key, stats);
            let style = Style::new().not_dim().patch(style_of(state, theme));
            rule.push_span(Span::styled(format!(" {} ", state.words()), style));
        }
        if let (Some(counter), Some(stats)) = (counter, stats) {
            let label = format!(" {} ", picker.names.label(counter));
            rule.extend(["─".into(), Span::styled(label, Style::new().not_dim())]);
            canvas.line(1, facts(counter, stats, target));
            canvas.line(2, Span::styled(&counter.info.description, theme.dim()));
        }
    } else {
        let count = picker.keys_at_cursor(target).len();
        canvas.line(1, format!("Space picks all {count} of this category"));
    }

    rule.push_span("─".repeat(canvas.width().saturating_sub(rule.width())));
    canvas.line(0, rule);
    if target.status.is_empty() {
        canvas.line(3, picker.enter.line(choice, theme));
    }
}

/// A counter's total or level, and what the target says of it.
fn facts(counter: &Counter, stats: &Stats, target: &Target) -> String {
    let info = &counter.info;
    let quantity = Quantity::of(info);
    let value = match info.class {
        _ if stats.count == 0 => info.units.clone().unwrap_or_default(),
        Class::Delta => format!("total {}", quantity.full(stats.sum)),
        _ => quantity.full(stats.last.1.into()),
    };

    let mut facts = Vec::new();
    if !value.is_empty() {
        facts.push(value);
    }
    facts.extend(plot::across_cores(counter, target));
    if info.estimate {
        facts.push("an estimate".into());
    }
    facts.push(info.class.name().into());
    if info.takes_event {
        facts.push("e sets its event".into());
    }
    if let Some(set) = &info.set {
        facts.push(format!("{} at once in {}", set.slots, set.name));
    }
    if info.multiplier != 1.0 {
        facts.push(format!("×{}", units::exact(1, info.multiplier)));
    }
    if let Some(device) = &info.device {
        facts.push(format!("on {device}"));
    }
    if stats.count > 0 {
        facts.push(units::count(stats.count, "sample"));
    }
    facts.extend(info.symbol.clone());
    facts.join(" · ")
}
