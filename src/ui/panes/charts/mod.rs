//! The picked counters over time, one under another, with zoom, pan and a cursor.

mod draw;
mod lanes;
mod marks;
pub(crate) mod spans;
mod state;
mod thread_lanes;
pub(crate) mod threads;
mod title;
mod viewport;

use crate::query::Way;
use crate::ui::action::{Action, Move};
use crate::ui::pane::{Input, Reply, Request, TargetContext};

pub(crate) use self::draw::draw;
pub(crate) use self::state::{Charts, prepare};

const RANGE_CHOSEN: &str = "spans, layers (<layers-screen>) and functions (<functions-screen>) now count only this range; <show-all> drops it";
const NO_SPAN: &str =
    "put the cursor on a span with <left> and <right>, or choose one with <next-pane>";

pub(crate) fn handle(charts: &mut Charts, cx: &TargetContext<'_>, input: Input) -> Reply {
    let Some(whole) = cx.data.snapshot.window else {
        return Request::PassOn.reply();
    };
    let cells = match &charts.prepared {
        Some(prepared) => prepared.columns / 2,
        None if charts.threads.len() > 0 => charts.threads.cells,
        None => return Request::PassOn.reply(),
    };
    let viewport = &mut charts.viewport;
    let window = viewport.window(whole);

    match input {
        Input::Move(Move::Home) => {
            viewport.hold(window, whole.start);
            viewport.cursor = None;
        }
        Input::Move(Move::End) => viewport.follow(),
        Input::Move(Move::Left) => viewport.step_cursor(Way::Back, cells, whole),
        Input::Move(Move::Right) => viewport.step_cursor(Way::Forth, cells, whole),
        Input::Move(way) => charts.list.step(way, charts.list.len()),
        Input::Click { x, y } => charts.click(x, y),
        Input::Key(Action::Zoom(way)) => viewport.zoom(way, whole),
        Input::Key(Action::Pan(way)) => viewport.pan(way, whole),
        Input::Key(Action::Back) if viewport.cursor.is_some() => viewport.cursor = None,
        Input::Key(Action::FitAll) => {
            viewport.fit_all();
            return Request::ChooseRange(None).reply();
        }
        Input::Key(Action::Mark) => {
            viewport.hold(window, window.end);
            return Ok(vec![
                Request::ChooseRange(Some(window)),
                Request::Say(RANGE_CHOSEN),
            ]);
        }
        Input::Key(Action::Functions) => {
            let span = charts.selected_span().ok_or(cx.keys.say(NO_SPAN))?;
            return spans::show_functions(&span.name);
        }
        _ => return Request::PassOn.reply(),
    }
    Ok(vec![])
}
