//! Where a host puts what it learns.

use std::fmt;

use crate::model::{Arrival, Fact, FindingKind, PacketNo, Report, Sample, SeriesId, Timestamp};
use crate::wire::{Packet, WireError};

/// Takes facts in the order in which they were learned.
pub trait Ledger {
    fn samples(&mut self, samples: &[Sample]);
    fn fact(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>);
}

/// Batches samples on their way to a [`Ledger`], so that the per-sample path makes no calls.
pub struct Facts<'a> {
    ledger: &'a mut dyn Ledger,
    batch: &'a mut Vec<Sample>,
    /// The packet being read, which findings are linked to.
    pub packet: Option<PacketNo>,
    pub now: Arrival,
}

impl<'a> Facts<'a> {
    /// Many rows even of 600 counters, and small enough to stay in the second-level cache.
    const BATCH: usize = 8192;

    /// `batch` is scratch space, to be reused from call to call.
    pub fn new(ledger: &'a mut dyn Ledger, batch: &'a mut Vec<Sample>, now: Arrival) -> Self {
        Self { ledger, batch, packet: None, now }
    }

    #[inline(always)]
    pub(super) fn sample(&mut self, series: SeriesId, time: Timestamp, raw: i64) {
        self.samples([Sample { series, time, raw }]);
    }

    #[inline(always)]
    pub(super) fn samples(&mut self, samples: impl IntoIterator<Item = Sample>) {
        self.batch.extend(samples);
        if self.batch.len() >= Self::BATCH {
            self.flush();
        }
    }

    pub fn tell(&mut self, fact: Fact<'_>) {
        self.flush();
        self.ledger.fact(self.packet, &fact);
    }

    #[cold]
    pub fn find(&mut self, kind: FindingKind, message: fmt::Arguments<'_>) {
        self.find_at(self.packet, kind, 0, message);
    }

    /// Findings of one kind are repeats of each other only if their `subject` is the same too.
    #[cold]
    pub fn find_at(
        &mut self,
        packet: Option<PacketNo>,
        kind: FindingKind,
        subject: u32,
        message: fmt::Arguments<'_>,
    ) {
        self.tell(Fact::Finding(Report { kind, subject, packet, message }));
    }

    #[cold]
    pub(super) fn malformed(&mut self, packet: Packet<'_>, error: WireError) {
        let (name, subject) = (packet.kind().name, packet.framing.tag(packet.bytes));
        self.find_at(self.packet, FindingKind::Malformed, subject, format_args!("{name}: {error}"));
    }

    #[inline(never)]
    fn flush(&mut self) {
        if !self.batch.is_empty() {
            self.ledger.samples(self.batch);
            self.batch.clear();
        }
    }
}

impl Drop for Facts<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}
