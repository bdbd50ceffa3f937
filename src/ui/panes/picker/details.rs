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

/// In a low pane: a rule that holds the counter's description, and the line about sending.
const LOW_HEIGHT: usize = 2;
/// A pane is low if full details would leave the list fewer lines than this. Arm NN's counters, and the process's
/// CPU time, waiting, memory and page faults, take that many with their two headings.
const LEAST_LIST: usize = 11;

/// How many bytes of a selection are turned into hex, which is more than a line can show.
const PREVIEW_BYTES: usize = 128;

/// How many lines the details take in a pane of this height.
pub(super) fn height(picker: &Picker, cx: &TargetContext<'_>, pane_height: usize) -> usize {
    let has_process = cx.target.counters.iter().any(|it| it.id.is_of_process());
    let is_low = has_process && pane_height < HEIGHT + LEAST_LIST.min(picker.unfiltered_rows);
    let has_notice = cost(cx).is_some() || !cx.target.status.is_empty();
    if is_low && !has_notice {
        LOW_HEIGHT
    } else {
        HEIGHT
    }
}

/// A warning about the period, while a selection with that period is still unsent.
fn cost(cx: &TargetContext<'_>) -> Option<String> {
    let TargetContext { target, choice, .. } = *cx;
    let selection = choice.selection();
    let is_unsent = selection.is_sampling() && target.asked.as_ref() != Some(&selection);
    target
        .abilities
        .cost_of(selection.period)
        .filter(|_| is_unsent)
}

/// What sending the selection would do.
fn preview(cx: &TargetContext<'_>) -> Line<'static> {
    let TargetContext { target, choice, .. } = cx;
    let dim = |text| Line::styled(cx.keys.say(text), DIM);
    // A target that takes no selection sends everything, so picking only decides what is charted.
    if !target.abilities.select || target.phase == Phase::Closed {
        return dim(if choice.is_empty() {
            "Press <charts-screen> to chart all, or pick some first"
        } else {
            "Press <charts-screen> to chart the picked counters"
        });
    }

    let selection = choice.selection();
    let running = target
        .granted
        .as_ref()
        .filter(|granted| granted.is_sampling());
    let is_unchanged = running.map_or(!selection.is_sampling(), |running| *running == selection);
    if is_unchanged && selection.ids().all(CounterId::is_of_process) {
        return dim("<pick> picks a counter, and <send> starts it");
    }
    match cx.data.preview(&selection) {
        Ok(bytes) if bytes.is_empty() => dim(match target.phase {
            _ if !selection.is_sampling() => "<send> stops sampling",
            Phase::Disconnected => "Arm NN has gone; <send> starts the others",
            _ => "<send> samples the picked ones",
        }),
        Ok(bytes) => {
            let hex = units::hex_bytes(&bytes[..bytes.len().min(PREVIEW_BYTES)]);
            // A timeline soon pushes the sent packet out of the hex echo, so it stays in view here.
            let (label, style) = match target.asked.as_ref() == Some(&selection) {
                true => ("Packet sent: ", Style::new()),
                false => ("<send> sends this packet: ", PENDING),
            };
            Span::styled(cx.keys.say(label), DIM) + Span::styled(hex, style)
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
    let is_low = canvas.height() == LOW_HEIGHT;

    let mut rule = Line::styled("─", DIM);
    if let Some(cost) = cost(cx) {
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
        let state = choice.state(target, key, stats);
        // In a low pane the description needs the room, and the empty box says enough.
        let is_plain = is_low && !choice.has(key) && stats.is_none_or(|it| it.count == 0);
        if matches!(key, PickKey::Id(_)) && target.phase != Phase::Closed && !is_plain {
            let style = Style::new().not_dim().patch(style_of(state));
            rule.push_span(Span::styled(format!(" {} ", state.words()), style));
        }
        if let (Some(counter), Some(stats), true) = (counter, stats, is_low) {
            let dash = if is_plain { "" } else { "─" };
            rule.push_span(format!("{dash} {} ", in_one_line(counter, stats, cx)));
        } else if let (Some(counter), Some(stats)) = (counter, stats) {
            let label = format!(" {} ", cx.data.names.label(counter));
            rule.extend(["─".into(), Span::styled(label, Style::new().not_dim())]);
            canvas.line(1, facts(counter, stats, cx));
            canvas.line(2, Span::styled(&counter.info.description, DIM));
        }
    } else {
        let count = picker.keys_at_cursor(target).len();
        let hint = format!("<pick> picks all {count} of this category");
        match is_low {
            true => rule.push_span(format!(" {} ", cx.keys.say(&hint))),
            false => canvas.line(1, cx.keys.say(&hint)),
        }
    }

    rule.push_span("─".repeat(canvas.width().saturating_sub(rule.width())));
    canvas.line(0, rule);
    if target.status.is_empty() {
        canvas.line(if is_low { LOW_HEIGHT } else { HEIGHT } - 1, preview(cx));
    }
}

/// A counter's description, or its facts where those qualify its total or say how to use it.
fn in_one_line(counter: &Counter, stats: &Stats, cx: &TargetContext<'_>) -> String {
    let info = &counter.info;
    let is_qualified = stats.count > 0 && (info.lacks_last_period || info.estimate);
    match is_qualified || info.takes_event || info.description.is_empty() {
        true => facts(counter, stats, cx),
        false => info.description.clone(),
    }
}

/// A counter's total or level, and what the target says of it.
fn facts(counter: &Counter, stats: &Stats, cx: &TargetContext<'_>) -> String {
    let info = &counter.info;
    let quantity = Quantity::of(info);
    let value = match info.class {
        _ if stats.count == 0 => info.units.clone().unwrap_or_default(),
        Class::Delta if info.lacks_last_period && cx.target.phase.has_hung_up() => {
            format!("total at least {}", quantity.full(stats.sum))
        }
        Class::Delta => format!("total {}", quantity.full(stats.sum)),
        _ => quantity.full(stats.last.1.into()),
    };

    let mut facts = Vec::new();
    if !value.is_empty() {
        facts.push(value);
    }
    facts.extend(plot::across_cores(counter, cx.target));
    if info.estimate {
        facts.push("an estimate".into());
    }
    if info.takes_event {
        facts.push(cx.keys.say("<edit-event> sets its event"));
    }
    if let Some(set) = &info.set {
        facts.push(format!("{} at once in {}", set.slots, set.name));
    }
    if info.multiplier != 1.0 && !counter.id.is_of_process() {
        facts.push(format!("×{}", units::exact(1, info.multiplier)));
    }
    if let Some(device) = &info.device {
        facts.push(format!("on {device}"));
    }
    if stats.count > 0 {
        facts.push(units::count(stats.count, "sample"));
    }
    facts.push(match info.class {
        Class::Delta => "each sample adds to the total".into(),
        Class::Absolute => "each sample is a level".into(),
        Class::Activity => "each sample is a state".into(),
    });
    facts.extend(info.symbol.clone());
    facts.join(" · ")
}
