//! The log: what happened, in words.

use std::collections::VecDeque;
use std::ops::Range;

use crate::model::{Arrival, FindingKind, PacketNo, TargetId, Timestamp};
use crate::wire::push_seconds;

const MAX_ENTRIES: usize = 10_000;
const MAX_TEXT: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Topic {
    Connected,
    #[strum(serialize = "metadata")]
    Identified,
    #[strum(serialize = "directory")]
    Listed,
    Closed,
    Selection,
    Finding(FindingKind),
    /// A program's marker, text or job, with when it began on the program's clock and how long it lasted.
    Mark(Timestamp, Option<u64>),
    /// A line from the program that we started.
    Output,
    Note,
    /// Something that the user asked for did not happen.
    Warning,
}

impl Topic {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub(crate) at: Arrival,
    pub(crate) target: Option<TargetId>,
    pub(crate) packet: Option<PacketNo>,
    pub(crate) topic: Topic,
    pub(crate) text: String,
}

#[derive(Debug, Default)]
pub(crate) struct Journal {
    entries: VecDeque<Entry>,
    evicted: u64,
    text: usize,
}

impl Journal {
    pub(crate) fn push(&mut self, entry: Entry) {
        self.text += entry.text.len();
        self.entries.push_back(entry);
        while self.entries.len() > MAX_ENTRIES || self.text > MAX_TEXT {
            self.text -= self.entries.pop_front().map_or(0, |old| old.text.len());
            self.evicted += 1;
        }
    }

    /// The numbers of the entries that are still kept. An entry's number never changes.
    pub(crate) fn range(&self) -> Range<u64> {
        self.evicted..self.evicted + self.entries.len() as u64
    }

    pub(crate) fn entries(&self, range: Range<u64>) -> impl DoubleEndedIterator<Item = &Entry> {
        let index =
            |number: u64| (number.saturating_sub(self.evicted) as usize).min(self.entries.len());
        self.entries
            .range(index(range.start)..index(range.end.max(range.start)))
    }
}

impl Entry {
    /// The text, with a finding's kind and packet, or a mark's own time.
    pub(crate) fn sentence(&self) -> String {
        match (self.topic, self.packet) {
            (Topic::Finding(kind), Some(packet)) => {
                format!("{}: {} (#{packet})", kind.name(), self.text)
            }
            (Topic::Finding(kind), None) => format!("{}: {}", kind.name(), self.text),
            (Topic::Mark(time, _), _) => {
                let mut sentence = format!("{} at ", self.text);
                push_seconds(&mut sentence, time.0);
                sentence + " s"
            }
            _ => self.text.clone(),
        }
    }
}
