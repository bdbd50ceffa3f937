//! The packet list, and how a packet is worded wherever it is listed.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Canvas;
use super::canvas::fit;
use crate::model::{Direction, PacketNo, units};
use crate::ui::Theme;
use crate::ui::cursor::PacketCursor;
use crate::ui::data::{Data, Detail};

const KIND_WIDTH: usize = 19;

/// For a title: whether the list is following, its filter, and how much there is.
pub(super) fn notes(cursor: &PacketCursor, data: &Data, theme: Theme) -> [Span<'static>; 3] {
    let extent = &data.scene.extent;
    let place = match cursor.at {
        _ if !data.is_live => Span::default(),
        _ if data.frozen.is_some() => Span::styled("frozen", theme.pending()),
        None => Span::styled("following", theme.good()),
        Some(at) if at < extent.first && extent.first > PacketNo::FIRST => {
            Span::styled("at the oldest kept, G follows", theme.pending())
        }
        Some(_) => Span::styled("G follows", theme.pending()),
    };
    let filter = data.filter.as_ref().map(|filter| {
        // While following, the newest few are always still to do; that is not worth a mark.
        let is_partial = filter
            .unindexed(extent)
            .last()
            .is_some_and(|oldest| oldest.start <= extent.first || oldest.end < extent.end);
        format!(
            "{}: {}{} match",
            filter.query.text,
            filter.count(),
            if is_partial { "…" } else { "" }
        )
    });
    let amount = format!(
        "{} · {}",
        units::count(extent.end.0 - 1, "packet"),
        units::bytes(data.scene.bytes)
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
            if filter.is_indexing
                || !filter.unindexed(&data.scene.extent).is_empty() && data.frozen.is_none() =>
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

pub(crate) fn draw(canvas: &mut Canvas<'_>, cursor: &mut PacketCursor, data: &Data) {
    let theme = canvas.theme;
    let mut inside = canvas.framed("Packets", notes(cursor, data, theme));
    let rows = data.rows();
    let (numbers, _) = cursor.window(&rows, inside.height().saturating_sub(1), |_| 1);
    if numbers.is_empty() {
        return inside.explain(why_empty(data));
    }
    let details: Vec<_> = numbers.iter().map(|number| data.packet(*number)).collect();
    let widest = |text: &dyn Fn(&Detail) -> String| {
        details
            .iter()
            .flatten()
            .map(|detail| text(detail).len())
            .max()
            .unwrap_or(0)
    };
    let (number, len) = (
        widest(&|d| d.number.to_string()).max(3),
        widest(&|d| d.bytes.len().to_string()).max(5),
    );
    // A column that would be empty, or the same in every row, is left out.
    let optional = |text: String, width: usize| {
        if width > 0 {
            format!("{text:>width$} ")
        } else {
            String::new()
        }
    };
    let (time, target) = (
        widest(&|d| data.seconds(d.at)),
        if data.scene.position.1 > 1 { 6 } else { 0 },
    );
    let start =
        |a: String, b, c| format!("{a:>number$} {}{}", optional(b, time), optional(c, target));
    let headings = format!(
        "{}  {} {:>len$} meaning",
        start("#".into(), "time".into(), "target".into()),
        fit("kind", KIND_WIDTH),
        "bytes"
    );
    inside.line(0, Line::styled(headings, theme.dim()));
    let current = cursor.current(&rows);
    for (row, (number, detail)) in numbers.into_iter().zip(&details).enumerate() {
        let line = detail.as_ref().map_or_else(
            || evicted(number, theme),
            |detail| {
                Line::from(vec![
                    Span::styled(
                        start(
                            number.to_string(),
                            data.seconds(detail.at),
                            detail.target.to_string(),
                        ),
                        theme.dim(),
                    ),
                    arrow(detail, theme),
                    Span::styled(
                        format!(" {}", fit(detail.kind().name, KIND_WIDTH)),
                        if detail.direction == Direction::Out {
                            theme.pending()
                        } else {
                            Style::new()
                        },
                    ),
                    Span::styled(format!(" {:>len$} ", detail.bytes.len()), theme.dim()),
                    summary(detail, theme),
                ])
            },
        );
        inside.item(row + 1, line, Some(number) == current);
    }
}
