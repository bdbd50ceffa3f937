//! A host's facts on their way into the store, the log and the taps.

use super::Tap;
use crate::host::FactSink;
use crate::model::{Arrival, Fact, Listing, PacketNo, Sample, units};
use crate::store::{Columns, Depths, Entry, Journal, TargetData, Topic};

pub(super) struct StoreWriter<'a> {
    pub(crate) target_data: &'a mut TargetData,
    /// Absent if no history is kept.
    pub(crate) journal: Option<&'a mut Journal>,
    pub(crate) taps: &'a mut [Box<dyn Tap>],
    pub(crate) depths: Depths,
    pub(crate) columns: &'a mut Columns,
    pub(crate) now: Arrival,
    /// The packets that must outlive eviction, in order.
    pub(crate) pinned: Vec<PacketNo>,
}

impl StoreWriter<'_> {
    /// What the log should say of a fact that has not been applied yet.
    fn remark(
        &mut self,
        packet: Option<PacketNo>,
        fact: &Fact<'_>,
    ) -> Option<(Topic, Option<PacketNo>, String)> {
        let target = &mut self.target_data.target;
        let (topic, text) = match fact {
            Fact::Finding(report) => {
                let finding = target.add_finding(report)?;
                return Some((
                    Topic::Finding(finding.kind),
                    finding.packet,
                    finding.message.clone(),
                ));
            }
            Fact::Identified(identity)
                if target
                    .identity
                    .as_ref()
                    .is_none_or(|old| old.process != identity.process) =>
            {
                (
                    Topic::Identified,
                    identity.pid.map_or(identity.process.clone(), |pid| {
                        format!("{}, pid {pid}", identity.process)
                    }),
                )
            }
            Fact::Listed(Listing::Complete) if !target.counters.is_empty() => (
                Topic::Listed,
                units::count(target.counters.len(), "counter"),
            ),
            Fact::Granted(granted) if !granted.is_sampling() => {
                (Topic::Selection, "sampling is off".into())
            }
            Fact::Granted(granted) => (Topic::Selection, format!("granted {granted}")),
            Fact::Timeline(on) if *on != target.timeline => (
                Topic::Note,
                format!("timeline {}", if *on { "on" } else { "off" }),
            ),
            Fact::Status(status) if !status.is_empty() && *status != target.status => {
                (Topic::Note, (*status).into())
            }
            Fact::Warning(text) => (Topic::Warning, (*text).into()),
            Fact::Mark(mark) => {
                let took = mark
                    .nanos
                    .map(|nanos| format!(" ({})", units::time(nanos as f64)));
                (
                    Topic::Mark,
                    format!("{}: {}{}", mark.track, mark.text, took.unwrap_or_default()),
                )
            }
            _ => return None,
        };
        Some((topic, packet, text))
    }
}

impl FactSink for StoreWriter<'_> {
    fn samples(&mut self, samples: &[Sample]) {
        self.target_data
            .add_samples(samples, self.depths, self.columns);
        self.taps
            .iter_mut()
            .for_each(|tap| tap.samples(&self.target_data.target, samples));
    }

    fn fact(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        if let Fact::Pin = fact {
            let is_new = self.journal.is_some() && self.pinned.last() != packet.as_ref();
            return self.pinned.extend(packet.filter(|_| is_new));
        }
        let remark = self.remark(packet, fact);
        self.target_data.apply(fact, self.depths);
        self.taps
            .iter_mut()
            .for_each(|tap| tap.fact(self.target_data, packet, fact));
        if let Some((topic, packet, text)) = remark {
            let entry = Entry {
                at: self.now,
                target: Some(self.target_data.target.id),
                packet,
                topic,
                text,
            };
            self.taps
                .iter_mut()
                .for_each(|tap| tap.entry(Some(&self.target_data.target), &entry));
            self.journal
                .iter_mut()
                .for_each(|journal| journal.push(entry.clone()));
        }
    }
}
