//! Listening in on the engine: how recordings, plain output and exports get their data.

use std::io;

use super::{Record, Targets};
use crate::model::{Fact, PacketNo, Sample};
use crate::store::{Entry, Target, TargetData};
use crate::wire::{Dissector, Run};

/// Called on the ingest path. A tap on a live capture must hand its output to a queue, never wait.
pub trait Tap: Send {
    /// A record, with its packets whole.
    fn record(&mut self, _record: &Record<'_>) {}

    /// A run of packets, after the facts in it have been applied to `target`.
    fn packets(&mut self, _target: &Target, _run: &Run<'_>, _dissector: &dyn Dissector) {}

    /// Whether the tap needs [`samples`](Self::samples). A flood is much cheaper if no tap does.
    fn wants_samples(&self) -> bool {
        false
    }

    /// Counter values, in the order in which they came.
    fn samples(&mut self, _target: &Target, _samples: &[Sample]) {}

    /// A fact, after it has been applied to `target_data`.
    fn fact(&mut self, _target_data: &TargetData, _packet: Option<PacketNo>, _fact: &Fact<'_>) {}

    /// A line of the log.
    fn entry(&mut self, _target: Option<&Target>, _entry: &Entry) {}

    /// The engine is done with a record.
    fn flush(&mut self) {}

    /// A target's final state, once for each: when it is dropped to save memory, or at the end.
    fn retire(&mut self, _target_data: &TargetData) {}

    /// Whether the tap has failed or needs no more records. A replay then stops.
    fn is_done(&self) -> bool {
        false
    }

    /// Called after the last record. Returns the first error that the tap met.
    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

/// The taps of one engine.
#[derive(Default)]
pub(super) struct Taps(Vec<Box<dyn Tap>>);

impl Taps {
    pub(super) fn push(&mut self, tap: Box<dyn Tap>) {
        self.0.push(tap);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn is_any_done(&self) -> bool {
        self.0.iter().any(|tap| tap.is_done())
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Box<dyn Tap>> {
        self.0.iter_mut()
    }

    pub(super) fn record(&mut self, record: &Record<'_>) {
        for tap in &mut self.0 {
            tap.record(record);
        }
    }

    pub(super) fn flush(&mut self) {
        for tap in &mut self.0 {
            tap.flush();
        }
    }

    /// Every tap finishes, even after one has failed.
    pub(super) fn finish(&mut self, targets: &Targets) -> io::Result<()> {
        let mut result = Ok(());
        // A launched program that never connected must not take the first place from an application that did.
        let mut targets = Vec::from_iter(targets.iter());
        targets.sort_by_key(|data| !data.target.has_connected());
        for mut tap in self.0.drain(..) {
            for data in &targets {
                tap.retire(data);
            }
            result = result.and(tap.finish());
        }
        result
    }
}
