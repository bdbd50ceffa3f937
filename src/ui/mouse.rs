//! The wheel and clicks.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Position, Rect};

use super::app::{ActionResult, App, Overlay};
use super::draw::inside;
use super::keymap::Move;
use super::table::Pane;

pub(super) const WHEEL_STEPS: usize = 3;

impl App {
    pub(super) fn point(&mut self, mouse: MouseEvent) -> ActionResult {
        if matches!(self.overlay, Overlay::Prompt(_)) {
            return Ok(());
        }

        let position = Position::new(mouse.column, mouse.row);
        match mouse.kind {
            MouseEventKind::ScrollUp => self.turn_wheel(position, Move::Up)?,
            MouseEventKind::ScrollDown => self.turn_wheel(position, Move::Down)?,
            MouseEventKind::Down(MouseButton::Left) => self.click(position),
            MouseEventKind::Up(MouseButton::Left) => self.release(position),
            _ => {}
        }
        Ok(())
    }

    fn pane_at(&self, position: Position) -> Option<(Pane, Rect)> {
        self.areas.iter().copied().find(|(pane, area)| {
            area.contains(position) && (pane.handlers().takes_focus || *pane == self.pane())
        })
    }

    fn turn_wheel(&mut self, position: Position, way: Move) -> ActionResult {
        if let Overlay::Help(cursor) = &mut self.overlay {
            for _ in 0..WHEEL_STEPS {
                cursor.step(way, usize::MAX);
            }
            return Ok(());
        }

        let Some((pane, _)) = self.pane_at(position) else {
            return Ok(());
        };
        if let Some(wheel) = pane.handlers().wheel {
            return wheel(self, way);
        }
        for _ in 0..WHEEL_STEPS {
            self.step(pane, way);
        }
        Ok(())
    }

    /// A drag may end anywhere, so it goes to the pane where it began.
    fn release(&mut self, position: Position) {
        if let Some(&(pane, area)) = self.areas.iter().find(|(pane, _)| *pane == self.pane()) {
            let x = position.x.saturating_sub(inside(area).x);
            (pane.handlers().release)(self, x.into());
        }
    }

    fn click(&mut self, position: Position) {
        self.is_opening = false;
        if matches!(self.overlay, Overlay::Help(_)) {
            self.overlay = Overlay::None;
        } else if let Some((pane, area)) = self.pane_at(position) {
            self.go_to(self.screen, pane);

            let area = inside(area);
            if area.contains(position) {
                let x = usize::from(position.x - area.x);
                let y = usize::from(position.y - area.y);
                (pane.handlers().click)(self, x, y);
            }
        } else if let Some(&(screen, _)) = self.tabs.iter().find(|(_, tab)| tab.contains(position))
        {
            self.go_to(screen, self.focus[screen as usize]);
        }
    }
}
