//! Listening in on the engine: how recordings, plain output and exports get their data.

use std::io;

use super::Record;
use crate::model::{Fact, PacketNo, Sample};
use crate::store::{Entry, Target, TargetData};
use crate::wire::{Dissector, Run};

/// Called on the ingest path. A tap on a live capture must hand its output to a queue, never wait.
pub trait Tap: Send {
    fn record(&mut self, _record: &Record<'_>) {}

    /// A run, after everything that it taught has been taken in.
    fn packets(&mut self, _target: &Target, _run: &Run<'_>, _dissector: &dyn Dissector) {}

    fn samples(&mut self, _target: &Target, _samples: &[Sample]) {}

    /// A fact, after it has been applied to `target_data`.
    fn fact(&mut self, _target_data: &TargetData, _packet: Option<PacketNo>, _fact: &Fact<'_>) {}

    fn entry(&mut self, _target: Option<&Target>, _entry: &Entry) {}

    /// The engine is done with a record.
    fn flush(&mut self) {}

    /// A target's final state, once for each: when it is dropped to save memory, or at the end.
    fn retire(&mut self, _target_data: &TargetData) {}

    /// It has failed, or has all it wants.
    fn is_done(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>) -> io::Result<()>;
}
