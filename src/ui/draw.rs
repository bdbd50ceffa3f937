//! Where each pane goes.
//!
//! ```text
//!  header
//! ╭ Target ────╮╭ Counters ────────╮   Charts:  one pane
//! ╰────────────╯│                  │   Layers:  table, over latency and waterfall
//! ╭ Versions ──╮│                  │   Traffic: packets, over fields and bytes
//! ╰────────────╯╰──────────────────╯   Log:     findings, over the log
//! ╭ Hex echo ──────────────────────╮
//! ╰────────────────────────────────╯
//!  footer
//! ```

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Margin, Rect};

use super::app::{App, Overlay};
use super::keymap::{Pane, Screen};
use super::panes::{
    Canvas, echo, findings, footer, header, help, packets, target, versions, waiting,
};

/// Below this, the screen has room only for the pane that has the focus.
const SMALLEST_SPLIT: (u16, u16) = (60, 14);
/// From here on, sixteen bytes a line fit beside the field tree.
const WIDE: u16 = 130;

impl App {
    pub fn draw(&mut self, frame: &mut Frame<'_>) {
        self.refresh();
        let [top, body, bottom] =
            Layout::vertical([Length(1), Fill(1), Length(1)]).areas(frame.area());
        let buffer = frame.buffer_mut();
        self.tabs = header::draw(self, top, buffer);
        let is_cramped = body.width < SMALLEST_SPLIT.0 || body.height < SMALLEST_SPLIT.1;
        let (panes, latency) = match self.screen {
            Screen::Console if self.data.target().is_none() => {
                waiting::draw(
                    &mut Canvas {
                        buffer,
                        area: body,
                        theme: self.theme,
                        has_focus: false,
                    },
                    &self.source,
                );
                (Vec::new(), None)
            }
            _ if self.is_maximised || is_cramped => (vec![(self.pane(), body)], None),
            _ => self.arrange(body),
        };
        for (pane, area) in &panes {
            self.draw_pane(
                *pane,
                &mut Canvas {
                    buffer,
                    area: *area,
                    theme: self.theme,
                    has_focus: *pane == self.pane(),
                },
            );
        }
        let theme = self.theme;
        if let Some((area, (view, data))) = latency.zip(self.view()) {
            view.layers.draw_latency(
                &mut Canvas {
                    buffer,
                    area,
                    theme,
                    has_focus: false,
                },
                data,
            );
        }
        self.areas = panes
            .into_iter()
            .map(|(pane, area)| (pane, area.inner(Margin::new(1, 1))))
            .collect();
        let pane = self.pane();
        if let Overlay::Help(cursor) = &mut self.overlay {
            help::draw(
                &mut Canvas {
                    buffer,
                    area: body,
                    theme,
                    has_focus: true,
                },
                pane,
                cursor,
            );
        }
        let caret = footer::draw(self, bottom, buffer);
        theme.finish(buffer);
        caret
            .into_iter()
            .for_each(|caret| frame.set_cursor_position(caret));
    }

    /// The panes' areas, and the latency chart's, which never has the focus.
    fn arrange(&mut self, body: Rect) -> (Vec<(Pane, Rect)>, Option<Rect>) {
        let panes = match self.screen {
            Screen::Console => {
                let [top, echo] =
                    Layout::vertical([Fill(1), Length((body.height * 2 / 5 - 1).max(5))])
                        .areas(body);
                let [left, picker] =
                    Layout::horizontal([Length((body.width * 2 / 5 + 2).min(50)), Fill(1)])
                        .areas(top);
                let wanted = self
                    .data
                    .target()
                    .map_or(0, |shown| target::height(shown, left.width));
                let [target, versions] =
                    Layout::vertical([Length(wanted.min(top.height * 3 / 5)), Fill(1)]).areas(left);
                vec![
                    (Pane::Target, target),
                    (Pane::Versions, versions),
                    (Pane::Picker, picker),
                    (Pane::Echo, echo),
                ]
            }
            Screen::Charts => vec![(Pane::Charts, body)],
            Screen::Layers => {
                let Some(rows) = self.view().and_then(|(view, data)| {
                    view.layers
                        .line_count(body.width.saturating_sub(2).into(), data)
                }) else {
                    return (vec![(Pane::Layers, body)], None);
                };
                let [table, below] = Layout::vertical([
                    Length((rows.min(999) as u16 + 3).min(body.height / 2)),
                    Fill(1),
                ])
                .areas(body);
                let [latency, waterfall] =
                    Layout::horizontal([Percentage(40), Fill(1)]).areas(below);
                return (
                    vec![(Pane::Layers, table), (Pane::Waterfall, waterfall)],
                    Some(latency),
                );
            }
            Screen::Traffic => {
                let [list, below] = Layout::vertical([Percentage(40), Fill(1)]).areas(body);
                let split = if body.width >= WIDE {
                    Layout::horizontal([Fill(1), Length(76)])
                } else {
                    Layout::vertical([Fill(3), Fill(2)])
                };
                let [fields, bytes] = split.areas(below);
                vec![
                    (Pane::Packets, list),
                    (Pane::Fields, fields),
                    (Pane::Bytes, bytes),
                ]
            }
            Screen::Log => {
                let [findings, log] = Layout::vertical([
                    Length(findings::height(&self.data).min(body.height / 2)),
                    Fill(1),
                ])
                .areas(body);
                vec![(Pane::Findings, findings), (Pane::Log, log)]
            }
        };
        (panes, None)
    }

    fn draw_pane(&mut self, pane: Pane, canvas: &mut Canvas<'_>) {
        let selected = |app: &Self| {
            app.packets
                .current(&app.data.rows())
                .and_then(|number| app.data.packet(number))
        };
        match pane {
            Pane::Echo => echo::draw(canvas, &mut self.echo, &self.data),
            Pane::Packets => packets::draw(canvas, &mut self.packets, &self.data),
            Pane::Fields => self
                .inspector
                .draw_fields(canvas, selected(self).as_deref()),
            Pane::Bytes => self.inspector.draw_bytes(canvas, selected(self).as_deref()),
            Pane::Log => self.log.draw(canvas, &self.data),
            Pane::Findings => findings::draw(canvas, &mut self.findings, &self.data),
            _ => {
                let Some((view, (data, shown))) = self
                    .view()
                    .and_then(|(view, data)| Some((view, (data, data.target()?))))
                else {
                    return canvas
                        .framed(self.screen.name(), [])
                        .explain("Waiting for a target. Screen 1 says how to connect one.");
                };
                match pane {
                    Pane::Picker => view.picker.draw(canvas, &view.choice, shown, data),
                    Pane::Target => target::draw(canvas, &mut view.properties, shown, data),
                    Pane::Versions => versions::draw(canvas, &mut view.versions, shown),
                    Pane::Charts => view.charts.draw(canvas, &view.choice, shown, data),
                    Pane::Layers => view.layers.draw_table(canvas, shown, data),
                    _ => view.layers.draw_waterfall(canvas, data),
                }
            }
        }
    }
}
