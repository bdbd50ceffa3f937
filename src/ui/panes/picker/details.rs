//! The lines under the picker's list: the counter under the cursor, and what sending the selection would do.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::list::style_of;
use super::rows::{Picker, PickerRow};
use crate::model::{Class, Counter, CounterId, Phase, Quantity, units};
use crate::store::Stats;
use crate::ui::choice::PickKey;
use crate::ui::pane::TargetContext;
use crate::ui::theme::{BAD, DIM, PENDING};
use crate::ui::widgets::canvas::Canvas;
use crate::ui::widgets::plot;

/// A rule, two lines about the counter, and the line about sending.
pub(super) const HEIGHT: usize = 4;

/// How many bytes of a selection are turned into hex, which is more than a line can show.
const PREVIEW_BYTES: usize = 128;

/// What sending the selection would do.
fn preview(cx: &TargetContext<'_>) -> Line<'static> {
    let TargetContext { target, choice, .. } = cx;
    let dim = |text| Line::styled(cx.keys.say(text), DIM);
    // A target that takes no selection sends everything, so picking only decides what is charted.
    if !target.abilities.select || target.phase == Phase::Closed {
        return dim(if choice.is_empty() {
            "Screen <charts-screen> charts all, until some are picked"
        } else {
            "Screen <charts-screen> charts the picked ones"
        });
    }

    let selection = choice.selection();
    let running = target
        .granted
        .as_ref()
        .filter(|granted| granted.is_sampling());
    let is_unchanged = running.map_or(!selection.is_sampling(), |running| *running == selection);
    if is_unchanged && selection.ids().all(CounterId::is_of_process) {
        return dim("<pick> picks a counter, then <send> sends");
    }
    match cx.data.preview(&selection) {
        Ok(bytes) if bytes.is_empty() => dim(match target.phase {
            _ if !selection.is_sampling() => "<send> stops sampling",
            Phase::Disconnected => "Arm NN has gone; <send> sets the rest",
            _ => "<send> samples the picked ones",
        }),
        Ok(bytes) => {
            let hex = units::hex_bytes(&bytes[..bytes.len().min(PREVIEW_BYTES)]);
            Span::styled(cx.keys.say("<send> sends "), DIM) + Span::styled(hex, PENDING)
        }
        Err(refusal) => Line::styled(refusal.to_string(), BAD),
    }
}

/// The target's status, with the keys that may help.
pub(super) fn status(cx: &TargetContext<'_>) -> String {
    let mut status = cx.target.status.clone();
    if cx.target.can_retry {
        let advice = " To try again, press <request-counters>, or <send> to send the selection.";
        status += &cx.keys.say(advice);
    }
    status
}

pub(super) fn draw(picker: &Picker, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let TargetContext { target, choice, .. } = *cx;
    let selection = choice.selection();
    let is_unsent = selection.is_sampling() && target.asked.as_ref() != Some(&selection);

    let mut rule = Line::styled("─", DIM);
    if is_unsent && let Some(cost) = target.abilities.cost_of(selection.period) {
        canvas
            .rows(1..HEIGHT - 1)
            .wrapped(Span::styled(cost, PENDING));
    } else if !target.status.is_empty() {
        canvas
            .rows(1..HEIGHT)
            .wrapped(Span::styled(status(cx), PENDING));
    } else if let Some((key, counter)) = picker.current(target) {
        let stats = match picker.rows.get(picker.cursor.index) {
            Some(PickerRow::Counter(series)) => target.stats.get(series.index()),
            _ => None,
        };
        if matches!(key, PickKey::Id(_)) && target.phase != Phase::Closed {
            let state = choice.state(target, key, stats);
            let style = Style::new().not_dim().patch(style_of(state));
            rule.push_span(Span::styled(format!(" {} ", state.words()), style));
        }
        if let (Some(counter), Some(stats)) = (counter, stats) {
            let label = format!(" {} ", cx.data.names.label(counter));
            rule.extend(["─".into(), Span::styled(label, Style::new().not_dim())]);
            canvas.line(1, facts(counter, stats, cx));
            canvas.line(2, Span::styled(&counter.info.description, DIM));
        }
    } else {
        let count = picker.keys_at_cursor(target).len();
        let hint = format!("<pick> picks all {count} of this category");
        canvas.line(1, cx.keys.say(&hint));
    }

    rule.push_span("─".repeat(canvas.width().saturating_sub(rule.width())));
    canvas.line(0, rule);
    if target.status.is_empty() {
        canvas.line(3, preview(cx));
    }
}

/// A counter's total or level, and what the target says of it.
fn facts(counter: &Counter, stats: &Stats, cx: &TargetContext<'_>) -> String {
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
    if info.lacks_last_period && stats.count > 0 && cx.target.phase.has_hung_up() {
        facts.push("without the last period".into());
    }
    facts.extend(plot::across_cores(counter, cx.target));
    if info.estimate {
        facts.push("an estimate".into());
    }
    facts.push(info.class.name().into());
    if info.takes_event {
        facts.push(cx.keys.say("<edit-event> sets its event"));
    }
    if let Some(set) = &info.set {
        facts.push(format!("{} at once in {}", set.slots, set.name));
    }
    if counter.id.is_of_process() {
        facts.push(format!("id {}", counter.id));
    } else if info.multiplier != 1.0 {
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
