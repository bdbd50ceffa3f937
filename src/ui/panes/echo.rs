//! The hex echo: both directions as they pass, each packet with its meaning.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::note;
use super::hex::Grid;
use super::{Canvas, packets};
use crate::model::PacketNo;
use crate::ui::app::ActionResult;
use crate::ui::data::{Data, Detail};
use crate::ui::keymap::PaneAction;
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme, clipboard};

const INDENT: &str = "   ";

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step: |app, way| app.capture.echo.step(way, &app.data.rows()),
    click: |app, _, y| app.capture.echo.click(y),
    act,
    copy: |app| clipboard::copy_packet(app, current(app)),
    back: App::clear_filter,
    ..Handlers::drawing(draw)
};

/// How packets are dumped in a pane of some size.
struct Shape {
    grid: Grid,
    /// One long packet must not push everything else out; Traffic has all of it.
    most_lines: usize,
}

impl Shape {
    fn within(area: Rect) -> Self {
        let width = usize::from(area.width).saturating_sub(INDENT.len());
        let height = usize::from(area.height);
        Self {
            grid: Grid::within(width, 0, 32),
            most_lines: (height / 8).clamp(3, 16).min(height.saturating_sub(1)),
        }
    }

    fn hex_lines(&self, detail: &Detail) -> usize {
        detail
            .bytes
            .len()
            .div_ceil(self.grid.per_line)
            .min(self.most_lines)
    }
}

fn current(app: &App) -> Option<PacketNo> {
    app.capture.echo.current(&app.data.rows())
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    match action {
        PaneAction::Filter => app.ask_for_filter(),
        PaneAction::OpenPacket => app.open_line(current(app), None)?,
        _ => {}
    }
    Ok(())
}

fn prepare(app: &mut App, area: Rect) {
    let shape = Shape::within(area);
    let lines_of = |number| match app.data.packet(number) {
        Some(detail) => 1 + shape.hex_lines(&detail),
        None => 1,
    };
    app.capture
        .echo
        .scroll(&app.data.rows(), area.height.into(), lines_of);
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let App { data, theme, .. } = app;
    let cursor = &app.capture.echo;
    let legend = note(
        canvas.width() >= 100,
        "underlined bold bytes have changed",
        theme.dim(),
    );
    let notes = packets::notes(cursor, data, *theme)
        .into_iter()
        .chain([legend]);
    let mut inside = canvas.framed(Pane::Echo.title(), notes);
    if cursor.shown.is_empty() {
        return inside.explain(packets::why_empty(data));
    }

    let shape = Shape::within(inside.area);
    let selected = if cursor.at.is_some() {
        current(app)
    } else {
        None
    };
    let mut lines = Vec::new();
    for &number in &cursor.shown {
        let Some(detail) = data.packet(number) else {
            lines.push((packets::evicted(number, *theme), false));
            continue;
        };

        let count = shape.hex_lines(&detail);
        let heading = heading(&detail, count * shape.grid.per_line, data, *theme);
        lines.push((heading, Some(number) == selected));
        for mut line in shape
            .grid
            .lines(&detail, 0..count, *theme, |_| Style::new())
        {
            line.spans.insert(0, INDENT.into());
            lines.push((line, false));
        }
    }

    for (row, (line, is_current)) in lines.into_iter().skip(cursor.skip).enumerate() {
        inside.item(row, line, is_current);
    }
}

/// The line over a dump that has room for `room` bytes.
fn heading(detail: &Detail, room: usize, data: &Data, theme: Theme) -> Line<'static> {
    let mut start = format!("#{} {} ", detail.number, data.seconds(detail.at)).replace("  ", " ");
    if data.snapshot.targets > 1 {
        start += &format!("[{}] ", detail.target);
    }
    let len = detail.bytes.len();

    Line::from(vec![
        Span::styled(start, theme.dim()),
        packets::arrow(detail, theme),
        Span::styled(format!(" {} ", detail.kind().name), theme.strong()),
        Span::raw(" "),
        packets::summary(detail, theme),
        note(
            room < len,
            format!("  ({room} of {len} bytes)"),
            theme.dim(),
        ),
    ])
}
