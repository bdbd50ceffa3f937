//! The hex echo: both directions as they pass, each packet with its meaning. Our sampler's show only on request.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::packets;
use crate::model::Phase;
use crate::ui::action::Action;
use crate::ui::cursor::PacketCursor;
use crate::ui::data::{Data, Detail};
use crate::ui::pane::{Context, Input, Reply, Request};
use crate::ui::screen::Pane;
use crate::ui::theme::{DIM, STRONG};
use crate::ui::widgets::canvas::{Canvas, note};
use crate::ui::widgets::hex::HexLayout;

const INDENT: &str = "   ";

/// How packets are dumped in a pane of some size.
struct DumpSize {
    grid: HexLayout,
    /// The most lines for one packet, so that a long one cannot push out the rest. The Traffic screen shows it whole.
    most_lines: usize,
}

impl DumpSize {
    fn within(area: Rect) -> Self {
        let width = usize::from(area.width).saturating_sub(INDENT.len());
        let height = usize::from(area.height);
        Self {
            grid: HexLayout::within(width, 0, 32),
            most_lines: (height / 8).clamp(3, 16).min(height.saturating_sub(1)),
        }
    }

    fn hex_lines(&self, detail: &Detail) -> usize {
        let lines = detail.bytes.len().div_ceil(self.grid.per_line);
        lines.min(self.most_lines)
    }
}

pub(crate) fn handle(cursor: &mut PacketCursor, cx: &Context, input: Input) -> Reply {
    match input {
        Input::Click { y, .. } => cursor.click(y),
        Input::Key(Action::Open) => {
            return Request::OpenPacket(cursor.current(&cx.data), None).reply();
        }
        Input::Key(Action::SamplerPackets) => cursor.is_wire_only = !cursor.is_wire_only,
        _ => return packets::handle(cursor, cx, input),
    }
    Ok(vec![])
}

pub(crate) fn prepare(cursor: &mut PacketCursor, cx: &Context, area: Rect) {
    let size = DumpSize::within(area);
    let lines_of = |number| match cx.data.packet(number) {
        Some(detail) => 1 + size.hex_lines(&detail),
        None => 1,
    };
    cursor.scroll(&cx.data, area.height.into(), lines_of);
}

pub(crate) fn draw(cursor: &PacketCursor, cx: &Context, canvas: &mut Canvas<'_>) {
    let data = &cx.data;
    let is_wide = canvas.width() >= 100;
    let legend = note(is_wide, "underlined bold bytes have changed", DIM);
    // Packets are numbered together with the sampler's, so the numbers here have gaps.
    let hidden = cx
        .keys
        .say("press <toggle-sampler-packets> for process data");
    let hidden = note(cursor.hides_sampler(data), hidden, DIM);
    let notes = packets::notes(cursor, cx)
        .into_iter()
        .chain([hidden, legend]);
    let mut inside = canvas.framed(Pane::Echo.title(), notes);
    if cursor.shown.is_empty() {
        return inside.explain(why_empty(cursor, data));
    }

    let size = DumpSize::within(inside.area);
    let selected = cursor.at.and(cursor.current(data));
    let mut lines = Vec::new();
    for &number in &cursor.shown {
        let Some(detail) = data.packet(number) else {
            lines.push((packets::evicted(number), false));
            continue;
        };

        let count = size.hex_lines(&detail);
        let heading = heading(&detail, count * size.grid.per_line, data);
        lines.push((heading, Some(number) == selected));
        for mut line in size.grid.lines(&detail, 0..count, |_| Style::new()) {
            line.spans.insert(0, INDENT.into());
            lines.push((line, false));
        }
    }

    for (row, (line, is_current)) in lines.into_iter().skip(cursor.skip).enumerate() {
        inside.item(row, line, is_current);
    }
}

fn why_empty(cursor: &PacketCursor, data: &Data) -> &'static str {
    match data.target() {
        Some(target) if cursor.hides_sampler(data) && !target.has_connected() => {
            if data.is_live && target.phase != Phase::Closed {
                "This program has not connected yet. An Arm NN application connects when it creates its runtime. \
                 Screen <charts-screen> charts its counters, and screen <log-screen> has the log."
            } else {
                "This program never connected, so there are no bytes to show. Screen <charts-screen> charts its \
                 counters, and screen <log-screen> has the log."
            }
        }
        _ => packets::why_empty(data),
    }
}

/// The line above a packet's dump, which shows at most `room` bytes.
fn heading(detail: &Detail, room: usize, data: &Data) -> Line<'static> {
    let mut start = format!("#{} {} ", detail.number, data.seconds(detail.at)).replace("  ", " ");
    if data.snapshot.targets > 1 {
        start += &format!("[{}] ", detail.target);
    }
    let len = detail.bytes.len();

    Line::from(vec![
        Span::styled(start, DIM),
        packets::arrow(detail),
        Span::styled(format!(" {} ", detail.kind().name), STRONG),
        Span::raw(" "),
        packets::summary(detail),
        note(room < len, format!("  ({room} of {len} bytes)"), DIM),
    ])
}
