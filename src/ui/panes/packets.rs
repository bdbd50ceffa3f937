//! The packet list, and how a packet is worded wherever it is listed.

use std::rc::Rc;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Canvas;
use super::canvas::fit;
use crate::model::{Direction, PacketNo, units};
use crate::query::IndexState;
use crate::query::Way;
use crate::ui::app::ActionResult;
use crate::ui::cursor::PacketCursor;
use crate::ui::data::{Data, Detail};
use crate::ui::keymap::PaneAction;
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme, clipboard};
use ratatui::layout::Rect;

const KIND_WIDTH: usize = 19;

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step: |app, way| app.capture.packets.step(way, &app.data.rows()),
    click,
    act,
    copy,
    back: App::clear_filter,
    ..Handlers::drawing(draw)
};

fn prepare(app: &mut App, area: Rect) {
    let height = usize::from(area.height).saturating_sub(1);
    app.capture.packets.scroll(&app.data.rows(), height, |_| 1);
}

fn click(app: &mut App, _: usize, y: usize) {
    // The first line is the column headings.
    if let Some(line) = y.checked_sub(1) {
        app.capture.packets.click(line);
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    match action {
        PaneAction::Filter => app.ask_for_filter(),
        PaneAction::OpenPacket => app.move_focus(Way::Forth),
        _ => {}
    }
    Ok(())
}

pub(super) fn copy(app: &mut App) -> ActionResult {
    let number = app.capture.packets.current(&app.data.rows());
    clipboard::copy_packet(app, number)
}

/// For a title: whether the list is following, its filter, and how much there is.
pub(super) fn notes(cursor: &PacketCursor, data: &Data, theme: Theme) -> [Span<'static>; 3] {
    let extent = &data.snapshot.extent;
    let place = match cursor.at {
        _ if !data.is_live => Span::default(),
        _ if data.frozen.is_some() => Span::styled("frozen", theme.pending()),
        None => Span::styled("following", theme.good()),
        Some(at) if at < extent.first && extent.first > PacketNo::FIRST => {
            Span::styled("at the oldest kept, G follows", theme.pending())
        }
        Some(_) => Span::styled("G follows", theme.pending()),
    };
    let filter = data.filter.as_ref().map(|index| {
        // While following, the newest few are always still to do; that is not worth a mark.
        let is_partial = index
            .unindexed(extent)
            .last()
            .is_some_and(|oldest| oldest.start <= extent.first || oldest.end < extent.end);
        format!(
            "{}: {}{} match",
            index.filter.text,
            index.count(),
            if is_partial { "…" } else { "" }
        )
    });
    let amount = format!(
        "{} · {}",
        units::count(extent.end.0 - 1, "packet"),
        units::bytes(data.snapshot.bytes)
    );
    [
        place,
        Span::styled(filter.unwrap_or_default(), theme.accent()),
        Span::styled(amount, theme.dim()),
    ]
}

pub(super) fn why_empty(data: &Data) -> &'static str {
    match &data.filter {
        Some(filter)
            if filter.state == IndexState::Running
                || !filter.unindexed(&data.snapshot.extent).is_empty() && data.frozen.is_none() =>
        {
            "No packet matches so far."
        }
        Some(_) => "No packet matches the filter. Esc clears it.",
        None => "Waiting for the first packet.",
    }
}

pub(super) fn arrow(detail: &Detail, theme: Theme) -> Span<'static> {
    match detail.direction {
        Direction::In => Span::styled("←", theme.accent()),
        Direction::Out => Span::styled("→", theme.pending().bold()),
    }
}

pub(super) fn summary(detail: &Detail, theme: Theme) -> Span<'static> {
    Span::styled(
        detail.summary().to_owned(),
        if detail.is_malformed() {
            theme.bad()
        } else {
            Style::new()
        },
    )
}

pub(super) fn evicted(number: PacketNo, theme: Theme) -> Line<'static> {
    Line::styled(format!("#{number} has been evicted"), theme.dim())
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let App { data, theme, .. } = app;
    let cursor = &app.capture.packets;
    let mut inside = canvas.framed(Pane::Packets.title(), notes(cursor, data, *theme));
    if cursor.shown.is_empty() {
        return inside.explain(why_empty(data));
    }

    let details: Vec<_> = cursor
        .shown
        .iter()
        .map(|number| data.packet(*number))
        .collect();
    let columns = Columns::of(&details, data);
    inside.line(0, Line::styled(columns.headings(), theme.dim()));

    let current = cursor.current(&data.rows());
    for (row, (&number, detail)) in cursor.shown.iter().zip(&details).enumerate() {
        let line = match detail {
            Some(detail) => columns.line(detail, data, *theme),
            None => evicted(number, *theme),
        };
        inside.item(row + 1, line, Some(number) == current);
    }
}

/// The widths of the columns. One that would be empty, or the same in every row, has none.
struct Columns {
    number: usize,
    time: usize,
    target: usize,
    len: usize,
}

impl Columns {
    fn of(details: &[Option<Rc<Detail>>], data: &Data) -> Self {
        let widest = |text: &dyn Fn(&Detail) -> String| {
            details
                .iter()
                .flatten()
                .map(|detail| text(detail).len())
                .max()
                .unwrap_or(0)
        };
        Self {
            number: widest(&|detail| detail.number.to_string()).max(3),
            time: widest(&|detail| data.seconds(detail.at)),
            target: if data.snapshot.targets > 1 { 6 } else { 0 },
            len: widest(&|detail| detail.bytes.len().to_string()).max(5),
        }
    }

    /// The columns before the arrow.
    fn start(&self, number: &str, time: &str, target: &str) -> String {
        let mut start = String::new();
        for (text, width) in [
            (number, self.number),
            (time, self.time),
            (target, self.target),
        ] {
            if width > 0 {
                start += &format!("{text:>width$} ");
            }
        }
        start
    }

    fn headings(&self) -> String {
        let start = self.start("#", "time", "target");
        let kind = fit("kind", KIND_WIDTH);
        format!("{start}  {kind} {:>len$} meaning", "bytes", len = self.len)
    }

    fn line(&self, detail: &Detail, data: &Data, theme: Theme) -> Line<'static> {
        let start = self.start(
            &detail.number.to_string(),
            &data.seconds(detail.at),
            &detail.target.to_string(),
        );
        let kind = format!(" {}", fit(detail.kind().name, KIND_WIDTH));
        let kind_style = match detail.direction {
            Direction::In => Style::new(),
            Direction::Out => theme.pending(),
        };
        let len = format!(" {:>len$} ", detail.bytes.len(), len = self.len);

        Line::from(vec![
            Span::styled(start, theme.dim()),
            arrow(detail, theme),
            Span::styled(kind, kind_style),
            Span::styled(len, theme.dim()),
            summary(detail, theme),
        ])
    }
}
