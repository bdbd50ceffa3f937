//! A frame in two steps: `prepare` changes the state, and `draw` only reads it.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect, Size};
use ratatui::text::{Line, Text};

use super::app::{App, Overlay};
use super::screen::Screen;
use super::theme::{ACCENT, STRONG};
use super::widgets::canvas::{Canvas, inside};
use super::{footer, header, help, layout};

/// Below this size, the screen has room only for the pane that has the focus.
const SMALLEST_SPLIT: Size = Size::new(60, 14);

/// The header, the body and the footer.
fn bands(area: Rect) -> [Rect; 3] {
    Layout::vertical([Length(1), Fill(1), Length(1)]).areas(area)
}

impl App {
    /// Readies a frame of this size: takes the newest data, places the panes, and scrolls them.
    pub fn prepare(&mut self, area: Rect) {
        let [top, body, _] = bands(area);
        self.refresh();
        self.cx.body = body;
        self.panes.refresh(&self.cx);
        self.tabs = header::compose(self, top).tabs;

        let is_cramped = body.width < SMALLEST_SPLIT.width || body.height < SMALLEST_SPLIT.height;
        self.cx.areas = if self.is_waiting() {
            Vec::new()
        } else if self.is_maximised || is_cramped {
            vec![(self.cx.focus, body)]
        } else {
            layout::place(&self.panes, &self.cx)
        };
        // The layout leaves out a pane that has nothing to show, and a hidden pane must not keep the focus.
        if let [(only, _)] = self.cx.areas[..] {
            self.go_to(only);
        }
        for &(pane, area) in &self.cx.areas {
            self.panes.prepare(pane, &self.cx, inside(area));
        }

        if let Overlay::Help(cursor) = self.overlay {
            self.overlay = Overlay::Help(help::scrolled(self, cursor));
        }
    }

    /// Draws what [`prepare`](Self::prepare) has just readied.
    pub fn draw(&self, frame: &mut Frame<'_>) {
        let [top, body, bottom] = bands(frame.area());
        let mut canvas = Canvas::new(frame.buffer_mut(), &self.cx.keys);
        header::draw(self, &mut canvas.part(top));

        if self.is_waiting() {
            self.draw_waiting(&mut canvas.part(body));
        }
        for &(pane, area) in &self.cx.areas {
            canvas.has_focus = pane == self.cx.focus;
            self.panes.draw(pane, &self.cx, &mut canvas.part(area));
        }
        if let Overlay::Help(cursor) = &self.overlay {
            canvas.has_focus = true;
            help::draw(self, &mut canvas, cursor);
        }

        let caret = footer::draw(self, &mut canvas.part(bottom));
        self.theme.finish(canvas.buffer);
        if let Some(caret) = caret {
            frame.set_cursor_position(caret);
        }
    }

    fn is_waiting(&self) -> bool {
        self.screen() == Screen::Console && self.cx.data.target().is_none()
    }

    /// What the Console screen shows until there is a target.
    fn draw_waiting(&self, canvas: &mut Canvas<'_>) {
        let lines = self.source.waiting.iter().enumerate();
        let text = Text::from_iter(lines.map(|(nth, line)| match nth {
            0 => Line::styled(line, STRONG),
            _ if line.starts_with(' ') => Line::styled(line, ACCENT),
            _ => Line::raw(self.cx.keys.say(line)),
        }));
        let mut inside = canvas.framed("Waiting", []);
        if text.width() <= inside.width() {
            let (width, height) = (text.width() as u16, text.height() as u16);
            inside.area = inside.area.centered(Length(width), Length(height));
        }
        inside.wrapped(text);
    }
}
