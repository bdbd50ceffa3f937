//! Plain mode: events as lines, as they happen, and a summary of each target at the end.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use serde_json::{Value, json};

use super::lines::{PacketLines, Style};
use super::report::json::{Connection, counter_rows, introduction, selections};
use super::report::target::{directory, properties, versions};
use super::report::{self, Detail, ReferenceNote};
use crate::capture::{Priority, WriteQueue};
use crate::engine::{Record, Tap};
use crate::model::PacketNo;
use crate::store::{Entry, Target, TargetData, Topic};
use crate::wire::{Dissector, Framing, Run};

/// Echo lines are queued in pieces of about this size, so that the queue's lock is not taken for each.
const PIECE: usize = 48 << 10;

/// Which packets are printed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Echo {
    Nothing,
    /// All but those of our own sampler.
    Wire,
    All,
}

pub(crate) struct Plain {
    queue: WriteQueue,
    style: Style,
    echo: Echo,
    detail: Detail,
    reference_note: ReferenceNote,
    lines: PacketLines,
    /// Events wait here until the echo has shown the packets that caused them.
    events: VecDeque<(Option<PacketNo>, Priority, Vec<u8>)>,
    /// Echo lines that have not been queued yet.
    bulk: Vec<u8>,
    summaries: Vec<u8>,
    dropped: Arc<AtomicU64>,
    /// How many of the dropped lines the output has already reported in a notice.
    reported: u64,
}

/// A JSON line: the fields that all events have, and then those of this event.
#[derive(Serialize)]
struct Event<T> {
    #[serde(flatten)]
    common: Value,
    #[serde(flatten)]
    details: T,
}

fn json_line(event: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(event).expect("events have only string keys");
    line.push(b'\n');
    line
}

impl Plain {
    /// `dropped` counts the lines that the queue had no room for.
    pub(crate) fn new(
        queue: WriteQueue,
        style: Style,
        echo: Echo,
        detail: Detail,
        dropped: Arc<AtomicU64>,
    ) -> Self {
        Self {
            queue,
            style,
            echo,
            detail,
            reference_note: ReferenceNote::default(),
            lines: PacketLines::new(style),
            events: VecDeque::new(),
            bulk: Vec::new(),
            summaries: Vec::new(),
            dropped,
            reported: 0,
        }
    }

    /// Queues whole lines, after a notice of any that were dropped before them.
    fn offer(&mut self, bytes: &[u8], priority: Priority) {
        if bytes.is_empty() {
            return;
        }
        let unreported = self.dropped.load(Ordering::Relaxed) - self.reported;
        let notice = match self.style {
            _ if unreported == 0 => Vec::new(),
            Style::Text => {
                format!("({unreported} lines dropped here: the output is too slow)\n").into_bytes()
            }
            Style::Json => json_line(&json!({ "event": "dropped", "lines": unreported })),
        };
        let is_taken = match unreported {
            0 => self.queue.offer(bytes, priority),
            _ => self.queue.offer(&[&notice, bytes].concat(), priority),
        };

        if is_taken {
            self.reported += unreported;
        } else {
            let lines = memchr::memchr_iter(b'\n', bytes).count();
            self.dropped.fetch_add(lines as u64, Ordering::Relaxed);
        }
    }

    fn offer_bulk(&mut self) {
        let mut bulk = std::mem::take(&mut self.bulk);
        self.offer(&bulk, Priority::Bulk);
        bulk.clear();
        bulk.shrink_to(4 * PIECE);
        self.bulk = bulk;
    }

    /// Queues the events that came before packet `number`.
    fn release(&mut self, number: PacketNo) {
        while let Some((_, priority, line)) = self
            .events
            .pop_front_if(|(packet, ..)| *packet < Some(number))
        {
            self.offer_bulk();
            self.offer(&line, priority);
        }
    }

    fn json_event(&mut self, target: Option<&Target>, entry: &Entry) -> Vec<u8> {
        let details = match (entry.topic, target) {
            (Topic::Finding(kind), _) => json!({ "kind": kind.name() }),
            (Topic::Mark(time, nanos), _) => json!({ "time_ns": time, "duration_ns": nanos }),
            (Topic::Identified, Some(target)) => introduction(target),
            (Topic::Listed, Some(target)) => json!({ "counters": counter_rows(target, false) }),
            (Topic::Selection, Some(target)) => selections(target),
            _ => json!({}),
        };
        let mut common = json!({
            "event": entry.topic.name(),
            "time": self.lines.clock.seconds(entry.at),
            "target": entry.target,
            "packet": entry.packet,
            "message": entry.text,
        });
        if let Value::Object(fields) = &mut common {
            fields.retain(|_, value| !value.is_null());
        }
        json_line(&Event { common, details })
    }

    fn text_event(&mut self, target: Option<&Target>, entry: &Entry) -> Vec<u8> {
        let prefix = self.lines.clock.prefix(entry.at, entry.target);
        let line = format!("{prefix} {:<9}  {}", entry.topic.name(), entry.sentence());
        let indent = prefix.len() + 2;
        let details = match (entry.topic, target, self.detail.is_full) {
            (Topic::Identified, Some(target), true) => {
                let tables = [properties(target), versions(target)];
                format!("\n{}", tables.map(|table| table.text(indent)).concat())
            }
            (Topic::Listed, Some(target), true) => format!("\n{}", directory(target).text(indent)),
            (Topic::Listed, ..) => " (--full lists them)\n".into(),
            _ => "\n".into(),
        };
        (line + &details).into_bytes()
    }
}

impl Tap for Plain {
    fn record(&mut self, record: &Record<'_>) {
        self.lines.clock.saw(record.at());
    }

    fn packets(&mut self, target: &Target, run: &Run<'_>, dissector: &dyn Dissector) {
        if self.echo == Echo::Nothing || self.echo == Echo::Wire && run.framing == Framing::Process
        {
            return;
        }
        self.lines.start(target.id, run);
        for (number, packet) in run.packets() {
            if !self.events.is_empty() {
                self.release(number);
            }
            self.lines.write(&mut self.bulk, number, packet, dissector);
            if self.bulk.len() >= PIECE {
                self.offer_bulk();
            }
        }
    }

    fn entry(&mut self, target: Option<&Target>, entry: &Entry) {
        let line = match self.style {
            Style::Text => self.text_event(target, entry),
            Style::Json => self.json_event(target, entry),
        };
        let priority = if matches!(entry.topic, Topic::Mark(..)) {
            Priority::Bulk
        } else {
            Priority::Event
        };
        self.events.push_back((entry.packet, priority, line));
    }

    fn flush(&mut self) {
        self.release(PacketNo(u64::MAX));
        self.offer_bulk();
        let summaries = std::mem::take(&mut self.summaries);
        self.offer(&summaries, Priority::Event);
    }

    // A summary can be slow, as it may read symbol files. That stalls no socket: only a gator capture's
    // stacks need those, and it is never retired while it is live.
    fn retire(&mut self, target_data: &TargetData) {
        self.summaries.extend(match self.style {
            Style::Text => {
                let document = report::document(target_data, self.detail, &mut self.reference_note);
                format!("\n{}", document.text()).into_bytes()
            }
            Style::Json => json_line(&Event {
                common: json!({ "event": "summary" }),
                details: Connection::of(target_data, self.detail.most_rows()),
            }),
        });
    }

    fn is_done(&self) -> bool {
        self.queue.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        let summaries = std::mem::take(&mut self.summaries);
        self.flush();
        self.offer(&summaries, Priority::Closing);
        Ok(())
    }
}
