//! Where a host puts what it learns.

use std::fmt;
use std::hash::Hash;

use crate::model::{
    Arrival, Fact, FindingKind, NetworkId, PacketNo, Report, Sample, SampleTable, SeriesId,
    Timestamp,
};
use crate::wire::{Packet, WireError};

/// Takes facts in the order in which they were learned.
pub(crate) trait FactSink {
    fn samples(&mut self, samples: &[Sample]);
    fn table(&mut self, table: &mut SampleTable);
    fn fact(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>);
}

/// Batches samples on their way to a [`FactSink`], so that the per-sample path makes no calls.
pub(crate) struct Facts<'a> {
    sink: &'a mut dyn FactSink,
    batch: &'a mut [Sample],
    len: usize,
    /// Arm NN's repeated captures. The table outlives this value, so that it can fill over several runs. Only one of
    /// `table` and `batch` holds samples at a time, which keeps them in order.
    table: &'a mut SampleTable,
    /// The packet being read, which findings are linked to.
    pub(crate) packet: Option<PacketNo>,
    pub(crate) now: Arrival,
}

/// Scratch space for [`Facts`], to be reused from call to call.
pub(crate) struct Batch {
    samples: Box<[Sample]>,
    table: SampleTable,
}

impl Batch {
    /// Enough for many captures even of 600 counters, and small enough to stay in the second-level cache.
    const LEN: usize = 16384;

    /// Whether rows are waiting for [`Facts::flush_table`].
    pub(crate) fn has_rows(&self) -> bool {
        !self.table.is_empty()
    }
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            samples: vec![Sample::default(); Self::LEN].into(),
            table: SampleTable::default(),
        }
    }
}

impl<'a> Facts<'a> {
    pub(crate) fn new(sink: &'a mut dyn FactSink, batch: &'a mut Batch, now: Arrival) -> Self {
        Self {
            sink,
            batch: &mut batch.samples,
            table: &mut batch.table,
            len: 0,
            packet: None,
            now,
        }
    }

    #[inline]
    pub(super) fn sample(&mut self, series: SeriesId, time: Timestamp, raw: i64) {
        if self.len == self.batch.len() {
            self.flush();
        }
        self.batch[self.len] = Sample { series, time, raw };
        self.len += 1;
    }

    /// For fast paths: `fill` writes samples straight into the free part of the batch, and returns how many.
    #[inline]
    pub(super) fn fill_samples(&mut self, fill: impl FnOnce(&mut [Sample]) -> usize) {
        self.len += fill(&mut self.batch[self.len..]);
    }

    /// A table with these columns and room for a row. The caller must [flush it](Self::flush_table) before it adds a
    /// single sample, or asks for other columns.
    #[inline]
    pub(super) fn table(&mut self, series: &[SeriesId]) -> &mut SampleTable {
        self.flush();
        if self.table.room() == 0 {
            self.flush_table();
        }
        if self.table.is_empty() {
            self.table.start(series);
        }
        self.table
    }

    #[inline]
    pub(crate) fn flush_table(&mut self) {
        if !self.table.is_empty() {
            self.sink.table(self.table);
            self.table.clear();
        }
    }

    pub(crate) fn tell(&mut self, fact: Fact<'_>) {
        self.flush_table();
        self.flush();
        self.sink.fact(self.packet, &fact);
    }

    /// Reports a finding in the packet being read. See `Cause::of` for `cause`.
    #[cold]
    pub(crate) fn report(
        &mut self,
        kind: FindingKind,
        cause: impl Hash,
        message: fmt::Arguments<'_>,
    ) {
        self.report_at(self.packet, kind, cause, message);
    }

    #[cold]
    pub(crate) fn report_at(
        &mut self,
        packet: Option<PacketNo>,
        kind: FindingKind,
        cause: impl Hash,
        message: fmt::Arguments<'_>,
    ) {
        self.tell(Fact::Finding(Report::new(kind, cause, packet, message)));
    }

    /// As [`report_at`](Self::report_at), for a message that sums up all occurrences so far.
    #[cold]
    pub(crate) fn report_total(
        &mut self,
        packet: Option<PacketNo>,
        kind: FindingKind,
        cause: impl Hash,
        message: fmt::Arguments<'_>,
    ) {
        self.tell(Fact::Finding(Report {
            is_running_total: true,
            ..Report::new(kind, cause, packet, message)
        }));
    }

    /// Reports a finding about one network's numbers, with a message that sums up all occurrences so far.
    #[cold]
    pub(crate) fn report_on_network(
        &mut self,
        network: NetworkId,
        kind: FindingKind,
        message: fmt::Arguments<'_>,
    ) {
        let report = Report::new(kind, network, self.packet, message);
        self.tell(Fact::Finding(Report {
            network: Some(network),
            is_running_total: true,
            ..report
        }));
    }

    #[cold]
    pub(super) fn malformed(&mut self, packet: Packet<'_>, error: WireError) {
        let name = packet.kind().name;
        let tag = packet.framing.tag(packet.bytes);
        self.report(FindingKind::Malformed, tag, format_args!("{name}: {error}"));
    }

    #[inline(never)]
    fn flush(&mut self) {
        if self.len > 0 {
            self.sink
                .samples(&self.batch[..std::mem::take(&mut self.len)]);
        }
    }
}

impl Drop for Facts<'_> {
    fn drop(&mut self) {
        self.flush();
    }
}
