//! The counter picker: the list of counters, details of the one under the cursor, and the selection that would be sent.

mod details;
mod list;
mod rows;

use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use self::rows::PickerRow;
use crate::model::{Listing, Phase, Selection, units};
use crate::store::Target;
use crate::ui::action::Action;
use crate::ui::choice::{Choice, PickKey};
use crate::ui::pane::{Input, Outcome, Reply, Request, TargetContext};
use crate::ui::prompt::Question;
use crate::ui::screen::Pane;
use crate::ui::widgets::canvas::{Canvas, filter_note};

pub(crate) use self::rows::Picker;

/// How many lines show every counter. A filter does not change this, so the layout keeps still.
pub(crate) fn line_count(picker: &Picker) -> usize {
    /// Room for Arm NN's five built-in counters and their category, even before they are listed.
    const USUAL_ROWS: usize = 6;
    picker.unfiltered_rows.max(USUAL_ROWS) + details::HEIGHT
}

pub(crate) fn handle(picker: &mut Picker, cx: &TargetContext<'_>, input: Input) -> Reply {
    let target = cx.target;
    match input {
        Input::Move(way) => picker.step(way),
        Input::Click { x, y } if y < picker.list_height.min(picker.rows.len()) => {
            picker.cursor.click(y, 0);
            if x < list::MARK_WIDTH {
                return Request::Toggle(picker.keys_at_cursor(target)).reply();
            }
        }
        Input::Filter(text) => picker.set_filter(&text),
        Input::Key(Action::Back) if !picker.filter.is_empty() => picker.set_filter(""),
        Input::Key(action) => return Ok(vec![request(picker, cx, action)?]),
        _ => {}
    }
    Ok(vec![])
}

fn request(picker: &Picker, cx: &TargetContext<'_>, action: Action) -> Outcome<Request> {
    let target = cx.target;
    Ok(match action {
        Action::Pick => Request::Toggle(picker.keys_at_cursor(target)),
        Action::PickAll => Request::Toggle(picker.listed_keys(target)),
        Action::PickById if target.abilities.select_by_id => {
            Request::Ask(Question::Ids, String::new())
        }
        Action::PickById => return Err(cx.data.lacks("counters beyond its list").into()),
        Action::Filter => Request::filter(Pane::Picker, &picker.filter),
        Action::EditEvent => {
            let key = match picker.current(target) {
                Some((key @ PickKey::Id(_), Some(counter))) if counter.info.takes_event => key,
                _ => return Err("only a driver's slot counter takes an event number".into()),
            };
            let event = cx.choice.event(key).map(|event| format!("{event:#x}"));
            Request::Ask(Question::Event(key), event.unwrap_or_default())
        }
        _ => Request::PassOn,
    })
}

pub(crate) fn prepare(picker: &mut Picker, cx: &TargetContext<'_>, area: Rect) {
    if picker.rows.is_empty() {
        return;
    }

    let height = usize::from(area.height);
    picker.list_height = if height > details::HEIGHT + 2 {
        height - details::height(picker, cx, height)
    } else {
        height
    };
    if let Some(above) = picker.cursor.index.checked_sub(1)
        && let Some(PickerRow::Category(_)) = picker.rows.get(above)
    {
        picker.cursor.show_previous();
    }
    picker
        .cursor
        .scroll_to_cursor(picker.rows.len(), picker.list_height);
}

pub(crate) fn draw(picker: &Picker, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let target = cx.target;
    let filter = filter_note(&picker.filter);
    let mut period = period_note(cx.choice, target);
    // The pane's title, its corners and the spaces around the notes take 20 cells.
    if period.width() + filter.width() + 20 > canvas.width() {
        period = period.replace("period ", "");
    }
    let mut inside = canvas.framed(Pane::Picker.title(), [filter, Span::raw(period)]);

    if !picker.rows.is_empty() {
        list::draw(picker, cx, &mut inside.rows(0..picker.list_height));
        details::draw(picker, cx, &mut inside.rows(picker.list_height..usize::MAX));
    } else if !target.status.is_empty() && picker.filter.is_empty() {
        inside.paragraph(&details::status(cx));
    } else {
        inside.explain(why_empty(target, &picker.filter));
    }
}

/// The period that was granted, and beside it the one asked for if that differs.
fn period_note(choice: &Choice, target: &Target) -> String {
    let sampling = |selection: &Option<Selection>| {
        let selection = selection.as_ref()?;
        selection.is_sampling().then_some(selection.period)
    };
    // gatord can capture with no counters.
    if let Some(granted) = &target.granted
        && target.answered
        && granted.has_period()
        && granted.picks.is_empty()
    {
        let period = units::short_period(granted.period);
        return format!("period {period}, no counters");
    }

    match (sampling(&target.asked), sampling(&target.granted)) {
        (Some(asked), _) if !target.answered => {
            format!("asked {}, no answer yet", units::period(asked))
        }
        (Some(asked), Some(granted)) if asked != granted => {
            let [granted, asked] = [granted, asked].map(units::short_period);
            format!("period {granted} (asked {asked})")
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
        _ if !filter.is_empty() => "No counter matches the filter. <back> clears it.",
        (Phase::Closed, _) => "This target has gone, and named no counters.",
        (Phase::Connected, _) => "Waiting for the target's first packet.",
        (Phase::WaitingForAck, _) => {
            "The acknowledgement is held back. Type <command>ack to send it. The target then lists its counters."
        }
        (_, Listing::Overdue) => {
            "No counter directory came. Press <pick-by-id> to pick counters by id, or <request-counters> to ask again."
        }
        (_, Listing::Awaited) if target.abilities.select_by_id => {
            "Waiting for the counter directory. Meanwhile, <pick-by-id> picks counters by id."
        }
        (_, Listing::Awaited) => "Waiting for the list of counters.",
        (_, Listing::Complete) => "The target has defined no counters so far.",
    }
}
