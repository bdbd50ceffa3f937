//! The counter picker: the list, what the counter under the cursor is, and what Enter would send.

mod details;
mod list;
mod rows;

use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use self::details::Enter;
use self::rows::Row;
use super::canvas::note;
use super::{Canvas, waiting};
use crate::model::{CounterId, Listing, Namesakes, Phase, Refusal, Selection, units};
use crate::store::Target;
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::choice::{Choice, PickKey};
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::prompt::Question;
use crate::ui::table::{Handlers, Pane};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    back,
    ..Handlers::drawing(draw)
};

#[derive(Debug, Default)]
pub(crate) struct Picker {
    filter: String,
    rows: Vec<Row>,
    /// What `rows` was made from: the counters' edition, and the picked ids.
    made_from: Option<(u64, Vec<CounterId>)>,
    /// The filter has changed, so the cursor belongs on the best match.
    is_refiltered: bool,
    cursor: Cursor,
    list_height: usize,
    enter: Enter,
    /// As of the same edition as `rows`.
    pub(super) names: Namesakes,
    /// How many rows there are without a filter.
    unfiltered_rows: usize,
}

impl Picker {
    /// The height that shows every counter. A filter does not change it, so the screen keeps still.
    pub(crate) fn height(&self) -> u16 {
        /// Arm NN's own counters, with their category.
        const USUAL_ROWS: usize = 6;
        (self.unfiltered_rows.clamp(USUAL_ROWS, 999) + details::HEIGHT + 2) as u16
    }
}

fn step(app: &mut App, way: Move) {
    if let Some((view, ..)) = app.view_mut() {
        view.picker.step(way);
    }
}

fn click(app: &mut App, x: usize, y: usize) {
    if let Some((view, target, _)) = app.view_mut()
        && view.picker.click(x, y)
    {
        view.choice.toggle(&view.picker.keys_at_cursor(target));
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (view, target, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    match action {
        PaneAction::Pick => view.choice.toggle(&view.picker.keys_at_cursor(target)),
        PaneAction::PickAll => view.choice.toggle(&view.picker.listed_keys(target)),
        PaneAction::PickById if target.abilities.select_by_id => {
            app.ask(Question::Ids, String::new())
        }
        PaneAction::PickById => return Err(data.lacks("counters beyond its list").into()),
        PaneAction::Filter => {
            let filter = view.picker.filter.clone();
            app.ask(Question::CounterFilter, filter);
        }
        PaneAction::EditEvent => {
            let key = match view.picker.current(target) {
                Some((key @ PickKey::Id(_), Some(counter))) if counter.info.takes_event => key,
                _ => return Err("only a driver's slot counter takes an event number".into()),
            };
            let event = view.choice.event(key).map(|event| format!("{event:#x}"));
            app.ask(Question::Event(key), event.unwrap_or_default());
        }
        _ => {}
    }
    Ok(())
}

fn back(app: &mut App) -> bool {
    let Some((view, ..)) = app.view_mut() else {
        return false;
    };
    let was_filtered = !view.picker.filter.is_empty();
    view.picker.set_filter("");
    was_filtered
}

fn prepare(app: &mut App, area: Rect) {
    let Some((view, target, data)) = app.view_mut() else {
        return;
    };
    let picker = &mut view.picker;
    if picker.rows.is_empty() {
        return;
    }

    let height = usize::from(area.height);
    picker.list_height = if height > details::HEIGHT + 2 {
        height - details::HEIGHT
    } else {
        height
    };
    if let Some(above) = picker.cursor.index.checked_sub(1)
        && let Some(Row::Category(_)) = picker.rows.get(above)
    {
        picker.cursor.show_previous();
    }
    picker
        .cursor
        .scroll_to_cursor(picker.rows.len(), picker.list_height);

    picker.enter = Enter::of(&view.choice, target, data);
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let picker = &view.picker;

    let filter = note(
        !picker.filter.is_empty(),
        format!("/{}", picker.filter),
        canvas.theme.accent(),
    );
    let mut period = period_note(&view.choice, target);
    if period.width() + filter.width() + 20 > canvas.width() {
        period = period.replace("period ", "");
    }
    let mut inside = canvas.framed(Pane::Picker.title(), [filter, Span::raw(period)]);

    if !picker.rows.is_empty() {
        list::draw(
            &mut inside.rows(0..picker.list_height),
            view,
            target,
            &app.data,
        );
        details::draw(
            &mut inside.rows(picker.list_height..usize::MAX),
            view,
            target,
        );
    } else if !target.status.is_empty() && picker.filter.is_empty() {
        inside.explain(&details::status(target));
    } else {
        inside.explain(why_empty(target, &picker.filter));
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
    // gatord can capture with no counters.
    if let Some(granted) = &target.granted
        && target.answered
        && granted.has_period()
        && granted.picks.is_empty()
    {
        return format!(
            "period {}, no counters",
            units::short_period(granted.period)
        );
    }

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
