//! The packet list, and how a packet is worded wherever it is listed.

use std::rc::Rc;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::model::{Direction, PacketNo, units};
use crate::query::IndexState;
use crate::ui::action::Action;
use crate::ui::cursor::PacketCursor;
use crate::ui::data::{Data, Detail};
use crate::ui::pane::{Context, Input, Reply, Request};
use crate::ui::prompt::Question;
use crate::ui::screen::Pane;
use crate::ui::theme::{ACCENT, BAD, DIM, PENDING};
use crate::ui::widgets::canvas::{Canvas, fit, follow_note, widest};

/// The width of the column of packet kinds, which fits `deactivate timeline`.
const KIND_WIDTH: usize = 19;

/// The echo and the inspector pass on to this whatever they do not handle themselves.
pub(crate) fn handle(cursor: &mut PacketCursor, cx: &Context, input: Input) -> Reply {
    let filter = cx.data.filter.as_ref().map(|index| &index.filter.text);
    match input {
        Input::Move(way) => cursor.step(way, &cx.data),
        // The first line is the column headings.
        Input::Click { y: y @ 1.., .. } => cursor.click(y - 1),
        Input::Key(Action::Filter) => {
            let text = filter.cloned().unwrap_or_default();
            return Request::Ask(Question::PacketFilter, text).reply();
        }
        Input::Key(Action::Back) if filter.is_some() => return Request::ClearPacketFilter.reply(),
        Input::Key(Action::Open) => return Request::Focus(Pane::Fields).reply(),
        Input::Key(Action::Copy) => return Request::CopyPacket(cursor.current(&cx.data)).reply(),
        _ => return Request::PassOn.reply(),
    }
    Ok(vec![])
}

pub(crate) fn prepare(cursor: &mut PacketCursor, cx: &Context, area: Rect) {
    cursor.scroll(&cx.data, area.height.saturating_sub(1).into(), |_| 1);
}

/// Notes for a title: whether the list follows the newest packet, its filter, and how much traffic there is.
pub(super) fn notes(cursor: &PacketCursor, cx: &Context) -> [Span<'static>; 3] {
    let Context { data, keys, .. } = cx;
    let extent = &data.snapshot.extent;
    let place = match cursor.at {
        _ if !data.is_live => Span::default(),
        _ if data.frozen.is_some() => Span::styled("frozen", PENDING),
        Some(at) if at < extent.first && extent.first > PacketNo::FIRST => {
            Span::styled(keys.say("at the oldest kept, <end> follows"), PENDING)
        }
        at => follow_note(at.is_none(), keys),
    };
    let filter = data.filter.as_ref().map(|index| {
        // An ellipsis says that the count is partial. In a live capture the newest packets always are, so ignore those.
        let is_partial = index
            .unindexed(extent)
            .last()
            .is_some_and(|oldest| oldest.start <= extent.first || oldest.end < extent.end);
        let more = if is_partial { "…" } else { "" };
        format!("{}: {}{more} match", index.filter.text, index.count())
    });
    let (mut packets, mut bytes) = (extent.end.0 - 1, data.snapshot.bytes);
    if cursor.hides_sampler(data) {
        packets -= data.snapshot.sampler_totals.0;
        bytes -= data.snapshot.sampler_totals.1;
    }
    let amount = format!(
        "{} · {}",
        units::count(packets, "packet"),
        units::bytes(bytes)
    );
    [
        place,
        Span::styled(filter.unwrap_or_default(), ACCENT),
        Span::styled(amount, DIM),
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
        Some(_) => "No packet matches the filter. <back> clears it.",
        None => "Waiting for the first packet.",
    }
}

pub(super) fn arrow(detail: &Detail) -> Span<'static> {
    match detail.direction {
        Direction::In => Span::styled("←", ACCENT),
        Direction::Out => Span::styled("→", PENDING.bold()),
    }
}

pub(super) fn summary(detail: &Detail) -> Span<'static> {
    Span::styled(
        detail.summary().to_owned(),
        if detail.is_malformed() {
            BAD
        } else {
            Style::new()
        },
    )
}

pub(super) fn evicted(number: PacketNo) -> Line<'static> {
    Line::styled(format!("#{number} has been evicted"), DIM)
}

pub(crate) fn draw(cursor: &PacketCursor, cx: &Context, canvas: &mut Canvas<'_>) {
    let data = &cx.data;
    let mut inside = canvas.framed(Pane::Packets.title(), notes(cursor, cx));
    if cursor.shown.is_empty() {
        return inside.explain(why_empty(data));
    }

    let details = Vec::from_iter(cursor.shown.iter().map(|number| data.packet(*number)));
    let columns = Columns::of(&details, data);
    inside.line(0, Line::styled(columns.headings(), DIM));

    let current = cursor.current(data);
    for (row, (&number, detail)) in cursor.shown.iter().zip(&details).enumerate() {
        let line = match detail {
            Some(detail) => columns.line(detail, data),
            None => evicted(number),
        };
        inside.item(row + 1, line, Some(number) == current);
    }
}

/// The widths of the columns. A column that would be empty, or the same in every row, has width 0 and is left out.
struct Columns {
    number: usize,
    time: usize,
    target: usize,
    len: usize,
}

impl Columns {
    fn of(details: &[Option<Rc<Detail>>], data: &Data) -> Self {
        let shown = || details.iter().flatten();
        Self {
            number: widest(shown().map(|detail| detail.number.to_string())).max(3),
            time: widest(shown().map(|detail| data.seconds(detail.at))),
            target: if data.snapshot.targets > 1 { 6 } else { 0 },
            len: widest(shown().map(|detail| detail.bytes.len().to_string())).max(5),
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

    fn line(&self, detail: &Detail, data: &Data) -> Line<'static> {
        let start = self.start(
            &detail.number.to_string(),
            &data.seconds(detail.at),
            &detail.target.to_string(),
        );
        let kind = format!(" {}", fit(detail.kind().name, KIND_WIDTH));
        let kind_style = match detail.direction {
            Direction::In => Style::new(),
            Direction::Out => PENDING,
        };
        let len = format!(" {:>len$} ", detail.bytes.len(), len = self.len);

        Line::from(vec![
            Span::styled(start, DIM),
            arrow(detail),
            Span::styled(kind, kind_style),
            Span::styled(len, DIM),
            summary(detail),
        ])
    }
}
