//! Plain mode: events as lines, as they happen, and a summary of each target at the end.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;

use super::lines::{PacketLines, Style};
use super::report::target::{directory, properties, versions};
use super::report::{data, results};
use crate::capture::{Priority, WriteQueue};
use crate::engine::{Record, Tap};
use crate::model::{PacketNo, TargetId, Timestamp};
use crate::store::{Entry, Target, TargetData, Topic};
use crate::wire::{Dissector, Framing, Run};

/// Echo lines are queued in pieces of about this size, so that the queue's lock is not taken for each.
const PIECE: usize = 48 << 10;

pub(crate) struct Plain {
    queue: WriteQueue,
    style: Style,
    echo: bool,
    lines: PacketLines,
    /// Events wait here until the echo has shown the packets that caused them.
    events: VecDeque<(Option<PacketNo>, Priority, Vec<u8>)>,
    /// Echo lines that have not been queued yet.
    bulk: Vec<u8>,
    summaries: Vec<u8>,
    dropped: Arc<AtomicU64>,
    /// How many of the dropped lines a notice in the output has counted.
    reported: u64,
}

/// A JSON line: what all events have, then what this one has.
#[derive(Serialize)]
struct Event<'a, T> {
    event: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target: Option<TargetId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    packet: Option<PacketNo>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<&'a str>,
    #[serde(flatten)]
    details: T,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Details<'a> {
    None {},
    Finding {
        kind: &'a str,
    },
    Mark {
        time_ns: Timestamp,
        duration_ns: Option<u64>,
    },
    Metadata(data::Introduction<'a>),
    Directory {
        counters: Vec<data::CounterRow<'a>>,
    },
    Selection(data::Selections),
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
        echo: bool,
        dropped: Arc<AtomicU64>,
    ) -> Self {
        Self {
            queue,
            style,
            echo,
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
            Style::Json => {
                json_line(&serde_json::json!({ "event": "dropped", "lines": unreported }))
            }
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
            (Topic::Finding(kind), _) => Details::Finding { kind: kind.name() },
            (Topic::Mark(time_ns, duration_ns), _) => Details::Mark {
                time_ns,
                duration_ns,
            },
            (Topic::Identified, Some(target)) => Details::Metadata(data::Introduction::of(target)),
            (Topic::Listed, Some(target)) => Details::Directory {
                counters: data::counter_rows(target, false),
            },
            (Topic::Selection, Some(target)) => Details::Selection(data::Selections::of(target)),
            _ => Details::None {},
        };
        let event = entry.topic.name();
        let time = self.lines.clock.seconds(entry.at);
        json_line(&Event {
            event,
            time,
            target: entry.target,
            packet: entry.packet,
            message: Some(&entry.text),
            details,
        })
    }

    fn text_event(&mut self, target: Option<&Target>, entry: &Entry) -> Vec<u8> {
        let prefix = self.lines.clock.prefix(entry.at, entry.target);
        let line = format!("{prefix} {:<9}  {}\n", entry.topic.name(), entry.sentence());
        let indent = prefix.len() + 2;
        let details = match (entry.topic, target) {
            (Topic::Identified, Some(target)) => {
                properties(target).text(indent) + &versions(target).text(indent)
            }
            (Topic::Listed, Some(target)) => directory(target).text(indent),
            _ => String::new(),
        };
        (line + &details).into_bytes()
    }
}

impl Tap for Plain {
    fn record(&mut self, record: &Record<'_>) {
        self.lines.clock.saw(record.at());
    }

    fn packets(&mut self, target: &Target, run: &Run<'_>, dissector: &dyn Dissector) {
        if !self.echo || run.framing == Framing::Process {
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

    // A summary can be slow, as it may read symbol files. That stalls no socket: only a gator capture has
    // call stacks, and it is never retired while it is live.
    fn retire(&mut self, target_data: &TargetData) {
        self.summaries.extend(match self.style {
            Style::Text => format!("\n{}", results(target_data, usize::MAX).text()).into_bytes(),
            Style::Json => {
                let details = data::Connection::of(target_data, usize::MAX);
                json_line(&Event {
                    event: "summary",
                    time: None,
                    target: None,
                    packet: None,
                    message: None,
                    details,
                })
            }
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
