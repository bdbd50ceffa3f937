//! Which stretch of time the charts show, and the cursor in it.

use crate::model::Timestamp;
use crate::query::Way;
use crate::store::Window;

/// Until the user zooms, a live chart shows at most the last minute.
const LIVE_SPAN_NS: i64 = 60_000_000_000;
/// Zooming stops at a window of one microsecond.
const SHORTEST_SPAN_NS: i64 = 1000;

/// The methods take `whole`, which is all the time that has anything to chart.
#[derive(Debug, Default)]
pub(super) struct Viewport {
    /// The width of the window in nanoseconds; `None` until the user zooms.
    span: Option<i64>,
    /// The end of the window; `None` while it follows the newest data.
    end: Option<Timestamp>,
    pub(super) cursor: Option<Timestamp>,
    pub(super) is_live: bool,
}

impl Viewport {
    pub(super) fn window(&self, whole: Window) -> Window {
        let usual = if self.is_live { LIVE_SPAN_NS } else { i64::MAX };
        let span = self.span.unwrap_or(usual);
        let span = span.min(whole.nanos()).max(SHORTEST_SPAN_NS);
        let end = self.end.unwrap_or(whole.end);
        let end = end.min(whole.end).max(whole.start.plus(span));
        Window {
            start: end.plus(-span),
            end,
        }
    }

    pub(super) fn is_following(&self) -> bool {
        self.end.is_none()
    }

    pub(super) fn follow(&mut self) {
        self.end = None;
        self.cursor = None;
    }

    pub(super) fn fit_all(&mut self) {
        self.span = Some(i64::MAX);
        self.end = None;
    }

    /// Stops following. The new window is as wide as `window`, and ends at `end`.
    pub(super) fn hold(&mut self, window: Window, end: Timestamp) {
        self.span = Some(window.nanos());
        self.end = Some(end);
    }

    /// Puts a stretch of time in the middle third, and the cursor on it.
    pub(super) fn centre(&mut self, start: Timestamp, nanos: u64) {
        let nanos = nanos.min(i64::MAX as u64 / 3) as i64;
        self.span = Some(3 * nanos);
        self.end = Some(start.plus(2 * nanos));
        self.cursor = Some(start.plus(nanos / 2));
    }

    /// Halves or doubles the window, around the cursor or else the middle. A live chart that follows keeps following.
    pub(super) fn zoom(&mut self, way: Way, whole: Window) {
        let window = self.window(whole);
        let old = window.nanos();
        let new = match way {
            Way::Forth => old / 2,
            Way::Back => old.saturating_mul(2),
        };
        let new = new.max(SHORTEST_SPAN_NS);
        self.span = Some(new);

        let pivot = match self.cursor {
            Some(cursor) => cursor,
            None if self.is_live && self.is_following() => return,
            None => window.start.plus(old / 2),
        };
        let after_pivot = window.end.since(pivot) as f64 * new as f64 / old as f64;
        self.end = Some(pivot.plus(after_pivot as i64));
    }

    /// Moves by a quarter of the span, and takes the cursor along.
    pub(super) fn pan(&mut self, way: Way, whole: Window) {
        let window = self.window(whole);
        self.hold(window, window.end.plus(signed(window.nanos() / 4, way)));

        let moved = self.window(whole).end.since(window.end);
        self.cursor = self.cursor.map(|cursor| cursor.plus(moved));
    }

    /// Moves the cursor by one of `cells`. At an edge, it pushes the window along.
    pub(super) fn step_cursor(&mut self, way: Way, cells: usize, whole: Window) {
        let window = self.window(whole);
        let span = window.nanos();
        let step = (span / cells.max(1) as i64).max(1);
        let cursor = match self.cursor {
            Some(cursor) => cursor.plus(signed(step, way)),
            None => window.start.plus(span / 2),
        };
        let cursor = cursor.clamp(whole.start, whole.end);

        self.hold(window, window.end.clamp(cursor, cursor.plus(span)));
        self.cursor = Some(cursor);
    }
}

fn signed(nanos: i64, way: Way) -> i64 {
    match way {
        Way::Forth => nanos,
        Way::Back => -nanos,
    }
}
