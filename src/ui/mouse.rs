//! The wheel and clicks.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::action::{Action, Move};
use super::app::{App, Overlay};
use super::pane::{Input, Outcome};
use super::screen::Pane;
use super::widgets::canvas::inside;
use crate::query::Way;

/// How many rows a notch of the wheel scrolls.
const WHEEL_STEPS: usize = 3;

impl App {
    pub(super) fn point(&mut self, mouse: MouseEvent) -> Outcome {
        let position = Position::new(mouse.column, mouse.row);
        match mouse.kind {
            MouseEventKind::ScrollUp => self.turn_wheel(position, Move::Up, Way::Forth),
            MouseEventKind::ScrollDown => self.turn_wheel(position, Move::Down, Way::Back),
            MouseEventKind::Down(MouseButton::Left) => self.click(position),
            MouseEventKind::Up(MouseButton::Left) => self.release(position),
            _ => Ok(()),
        }
    }

    /// The wheel zooms a chart, and scrolls anything else.
    fn turn_wheel(&mut self, position: Position, way: Move, zoom: Way) -> Outcome {
        let pane = hit(&self.cx.areas, position).map(|(pane, _)| pane);
        for _ in 0..WHEEL_STEPS {
            match (&mut self.overlay, pane) {
                (Overlay::Help(cursor), _) => cursor.step(way, usize::MAX),
                (_, Some(chart @ (Pane::Charts | Pane::Latency))) => {
                    return self.deliver(chart, Input::Key(Action::Zoom(zoom)));
                }
                (_, Some(pane)) => self.deliver(pane, Input::Move(way))?,
                (_, None) => {}
            }
        }
        Ok(())
    }

    /// A drag may end anywhere, so the release goes to the pane where the drag began, which has the focus.
    fn release(&mut self, position: Position) -> Outcome {
        let focus = self.cx.focus;
        let Some((_, area)) = self.cx.areas.iter().find(|(pane, _)| *pane == focus) else {
            return Ok(());
        };
        let x = position.x.saturating_sub(inside(*area).x).into();
        self.deliver(focus, Input::Release { x })
    }

    fn click(&mut self, position: Position) -> Outcome {
        self.is_opening = false;
        if matches!(self.overlay, Overlay::Help(_)) {
            self.overlay = Overlay::None;
        } else if let Some((pane, area)) = hit(&self.cx.areas, position) {
            self.go_to(pane);

            let area = inside(area);
            if area.contains(position) {
                let x = usize::from(position.x - area.x);
                let y = usize::from(position.y - area.y);
                self.deliver(pane, Input::Click { x, y })?;
            }
        } else if let Some((screen, _)) = hit(&self.tabs, position) {
            self.show(screen);
        }
        Ok(())
    }
}

/// The pane or the tab under the mouse.
fn hit<T: Copy>(areas: &[(T, Rect)], at: Position) -> Option<(T, Rect)> {
    areas.iter().copied().find(|(_, area)| area.contains(at))
}
