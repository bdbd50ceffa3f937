//! The wheel and clicks.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::{Margin, Position};

use super::app::{ActionResult, App, Overlay};
use super::keymap::{Action, Move, Pane, Way};

const WHEEL_STEPS: usize = 3;

impl App {
    pub(super) fn point(&mut self, mouse: MouseEvent) -> ActionResult {
        let position = Position::new(mouse.column, mouse.row);
        let under = self
            .areas
            .iter()
            .find(|(_, area)| area.outer(Margin::new(1, 1)).contains(position))
            .copied();
        let wheel = match mouse.kind {
            MouseEventKind::ScrollUp => Some((Move::Up, Way::Forth)),
            MouseEventKind::ScrollDown => Some((Move::Down, Way::Back)),
            MouseEventKind::Down(MouseButton::Left) => None,
            _ => return Ok(()),
        };
        match (&mut self.overlay, wheel, under) {
            (Overlay::Help(cursor), Some((way, _)), _) => {
                (0..WHEEL_STEPS).for_each(|_| cursor.step(way, usize::MAX))
            }
            (Overlay::Help(_), None, _) => self.overlay = Overlay::None,
            (Overlay::Prompt(_), ..) => {}
            (_, Some((_, zoom)), Some((Pane::Charts, _))) => self.update(Action::Zoom(zoom))?,
            (_, Some((way, _)), Some((pane, _))) => {
                (0..WHEEL_STEPS).for_each(|_| self.step(pane, way))
            }
            (_, None, Some((pane, area))) => {
                self.go_to(self.screen, pane);
                if area.contains(position) {
                    self.click(
                        pane,
                        usize::from(position.x - area.x),
                        usize::from(position.y - area.y),
                    );
                }
            }
            (_, None, None) => {
                let tab = self
                    .tabs
                    .iter()
                    .find(|(_, area)| area.contains(position))
                    .map(|(screen, _)| *screen);
                tab.map_or(Ok(()), |screen| self.update(Action::Screen(screen)))?;
            }
            (_, Some(_), None) => {}
        }
        Ok(())
    }

    fn click(&mut self, pane: Pane, x: usize, y: usize) {
        match pane {
            Pane::Echo => self.echo.click(y),
            // Its first line is the column headings.
            Pane::Packets => y
                .checked_sub(1)
                .into_iter()
                .for_each(|line| self.packets.click(line)),
            Pane::Fields => self.inspect(|inspector, detail| inspector.click_field(y, detail)),
            Pane::Bytes => self.inspect(|inspector, detail| inspector.click_byte(x, y, detail)),
            Pane::Log => self.log.click(y),
            Pane::Findings => self.findings.click(y, self.data.scene.findings),
            _ => {
                let Some((view, data)) = self.view() else {
                    return;
                };
                match (pane, data.target()) {
                    (Pane::Picker, Some(target)) if view.picker.click(x, y) => {
                        view.choice.toggle(&view.picker.keys_at_cursor(target))
                    }
                    (Pane::Charts, _) => view.charts.click(x),
                    (Pane::Layers | Pane::Waterfall, _) => view.layers.click(pane, y),
                    _ => {}
                }
            }
        }
    }
}
