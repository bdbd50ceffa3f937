//! A frame in two steps: `prepare` changes the state, and `draw` only reads it.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect, Size};

use super::app::{App, Overlay};
use super::panes::{Canvas, charts, footer, functions, header, help, layers, waiting};
use super::table::Screen;

/// Below this, the screen has room only for the pane that has the focus.
const SMALLEST_SPLIT: Size = Size::new(60, 14);

/// The header, the body and the footer.
pub(super) fn bands(area: Rect) -> [Rect; 3] {
    Layout::vertical([Length(1), Fill(1), Length(1)]).areas(area)
}

/// The part of a pane within its border.
pub(super) fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(1, 1))
}

impl App {
    /// Readies a frame of this size: takes the newest data, places the panes, and scrolls them.
    pub fn prepare(&mut self, area: Rect) {
        self.refresh();
        self.wanted = None;
        match self.screen {
            Screen::Layers => layers::refresh(self),
            Screen::Functions => functions::refresh(self),
            Screen::Charts => charts::spans::refresh(self),
            _ => {}
        }

        let [top, body, _] = bands(area);
        self.body = body;
        self.tabs = header::tabs(self, top);

        let is_cramped = body.width < SMALLEST_SPLIT.width || body.height < SMALLEST_SPLIT.height;
        self.areas = if self.is_waiting() {
            Vec::new()
        } else if self.is_maximised || is_cramped {
            vec![(self.pane(), body)]
        } else {
            self.screen.layout(self, body)
        };
        for (pane, area) in self.areas.clone() {
            (pane.handlers().prepare)(self, inside(area));
        }

        let focused = self.pane();
        if let Overlay::Help(cursor) = &mut self.overlay {
            help::prepare(cursor, help::lines(focused, self.theme).len(), body);
        }
    }

    /// Draws what [`prepare`](Self::prepare) has just readied.
    pub fn draw(&self, frame: &mut Frame<'_>) {
        let [top, body, bottom] = bands(frame.area());
        let buffer = frame.buffer_mut();
        header::draw(self, top, buffer);

        let mut canvas = Canvas {
            buffer,
            area: body,
            theme: self.theme,
            has_focus: false,
        };
        if self.is_waiting() {
            waiting::draw(&mut canvas, &self.source);
        }
        for &(pane, area) in &self.areas {
            canvas.area = area;
            canvas.has_focus = pane == self.pane();
            (pane.handlers().draw)(self, &mut canvas);
        }
        if let Overlay::Help(cursor) = &self.overlay {
            canvas.area = body;
            canvas.has_focus = true;
            help::draw(&mut canvas, help::lines(self.pane(), self.theme), cursor);
        }

        let caret = footer::draw(self, bottom, buffer);
        self.theme.finish(buffer);
        if let Some(caret) = caret {
            frame.set_cursor_position(caret);
        }
    }

    fn is_waiting(&self) -> bool {
        self.screen == Screen::Console && self.data.target().is_none()
    }
}
