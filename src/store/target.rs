//! What is known of one target, small enough to copy for each frame.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::Stats;
use crate::model::{
    Abilities, Arrival, Cause, Connection, Counter, CounterId, Direction, Fact, FindingKind,
    Identity, Invocation, Kind, Listing, NetworkId, PacketNo, Phase, ProgramExit, Protocol, Report,
    Selection, SeriesId, TargetId, Timestamp, Tracing, Usage, units,
};
use crate::wire::{Packet, Run};

/// Past these limits, further kinds of packet, or further findings of one kind, are counted together in one row.
const MAX_KINDS: usize = 320;
const MAX_FINDINGS_OF_A_KIND: usize = 32;

/// A peer's identity, state, counters and totals. `counters` and `stats` always have the same length.
///
/// A target may have several sources. Its protocol, connection, identity, phase and packet counts are those of
/// its main source: Arm NN if it has that, and our sampler only if it has no other. Its counters, selections and findings are of all together.
#[derive(Clone, Debug)]
pub struct Target {
    /// Never used again in this run.
    pub id: TargetId,
    pub(crate) protocol: Protocol,
    /// The main source's first connection.
    pub(crate) connection: Connection,
    pub(crate) identity: Option<Identity>,
    /// How far its handshake has come.
    pub phase: Phase,
    pub(crate) status: String,
    /// The status is a failure that asking again may cure.
    pub(crate) can_retry: bool,
    pub(crate) abilities: Abilities,
    /// Whether it has said which counters it has.
    pub listing: Listing,
    /// Whether it was last told to send its timeline.
    pub timeline: bool,
    /// How many packets it has sent.
    pub packets_in: u64,
    pub(crate) packets_out: u64,
    pub(crate) bytes: u64,
    pub(crate) kinds: Vec<KindRow>,
    pub(crate) other_sources: Vec<OtherSource>,
    /// Indexed by series. It is in an `Arc`, so that copying the target for a frame does not copy it.
    pub counters: Arc<Vec<Counter>>,
    /// By series.
    pub stats: Vec<Stats>,
    /// Goes up whenever `counters` changes.
    pub(crate) edition: u64,
    pub(crate) asked: Option<Selection>,
    /// What it last said that it samples.
    pub granted: Option<Selection>,
    /// Whether `granted` came after `asked`.
    pub answered: bool,
    /// Goes up whenever a selection is asked or granted.
    pub(crate) selections: u64,
    /// How many arrived whole.
    pub inferences: u64,
    /// Until this time the target may be sleeping out a sampling period, and cannot exit.
    pub(crate) asleep_until: Arrival,
    /// What our own sampler has told of the program. All are absent for a target that has no sampler.
    pub(crate) invocation: Option<Arc<Invocation>>,
    pub(crate) usage: Option<Usage>,
    pub(crate) exit: Option<ProgramExit>,
    /// Which perf records our sampler is taking now, or took last.
    pub(crate) tracing: Tracing,
    /// In order of first occurrence.
    pub findings: Vec<Finding>,
}

/// The traffic of a source other than the main one and our sampler. Scripts rely on these field names.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct OtherSource {
    protocol: Protocol,
    address: String,
    packets_in: u64,
    packets_out: u64,
    bytes: u64,
}

/// A row of the packet table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct KindRow {
    pub(crate) kind: Kind,
    /// Absent if the target's own table does not list it.
    pub(crate) version: Option<String>,
    /// Whether the target's table lists this kind, with a version whose layout we know.
    pub(crate) is_supported: bool,
    pub(crate) count_in: u64,
    pub(crate) count_out: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    cause: Cause,
    /// The network whose numbers it is about, if it is about one.
    pub(crate) network: Option<NetworkId>,
    /// The packet at which it first happened.
    pub packet: Option<PacketNo>,
    pub message: String,
    pub count: u64,
}

impl Target {
    pub(crate) fn new(id: TargetId, protocol: Protocol, connection: Connection) -> Self {
        Self {
            id,
            protocol,
            connection,
            identity: None,
            phase: Phase::default(),
            status: String::new(),
            can_retry: false,
            abilities: Abilities::default(),
            listing: Listing::default(),
            timeline: false,
            packets_in: 0,
            packets_out: 0,
            bytes: 0,
            kinds: Vec::new(),
            other_sources: Vec::new(),
            counters: Arc::default(),
            stats: Vec::new(),
            edition: 0,
            asked: None,
            granted: None,
            answered: true,
            selections: 0,
            inferences: 0,
            asleep_until: Arrival::UNKNOWN,
            invocation: None,
            usage: None,
            exit: None,
            tracing: Tracing::default(),
            findings: Vec::new(),
        }
    }

    pub(crate) fn add_other_source(&mut self, protocol: Protocol, connection: &Connection) {
        if protocol == Protocol::Process {
            return;
        }
        self.other_sources.push(OtherSource {
            protocol,
            address: connection.address.clone(),
            packets_in: 0,
            packets_out: 0,
            bytes: 0,
        });
    }

    /// Makes a source that has just connected the main one. The former main source becomes one of the others.
    pub(crate) fn replace_main_source(&mut self, protocol: Protocol, connection: Connection) {
        let former = OtherSource {
            protocol: std::mem::replace(&mut self.protocol, protocol),
            address: std::mem::replace(&mut self.connection, connection).address,
            packets_in: std::mem::take(&mut self.packets_in),
            packets_out: std::mem::take(&mut self.packets_out),
            bytes: std::mem::take(&mut self.bytes),
        };
        if former.protocol != Protocol::Process {
            self.other_sources.insert(0, former);
        }
        self.kinds.clear();
        self.identity = None;
        self.phase = Phase::Connected;
    }

    /// False if all that we know of it comes from our own sampler, because it has never connected to us.
    pub(crate) fn has_connected(&self) -> bool {
        self.protocol != Protocol::Process
    }

    /// Its process name or, until it has given one, its address.
    pub(crate) fn name(&self) -> &str {
        let process = self
            .identity
            .as_ref()
            .map(|identity| identity.process.as_str());
        process
            .filter(|process| !process.is_empty())
            .unwrap_or(&self.connection.address)
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.identity.as_ref()?.pid
    }

    /// The name with the pid, if there is one.
    pub(crate) fn title(&self) -> String {
        self.pid().map_or_else(
            || self.name().into(),
            |pid| format!("{} (pid {pid})", self.name()),
        )
    }

    /// Every series, in order of id.
    pub fn series(&self) -> impl Iterator<Item = (SeriesId, &Counter, &Stats)> {
        (0..)
            .zip(self.counters.iter().zip(&self.stats))
            .map(|(id, (counter, stats))| (SeriesId(id), counter, stats))
    }

    /// The series in display order: by category, then by id and core. Categories are ordered by their lowest
    /// selectable id, and those with nothing to select come last.
    pub(crate) fn in_order(&self) -> impl Iterator<Item = (SeriesId, &Counter, &Stats)> {
        let mut first_ids: FxHashMap<&str, (bool, CounterId)> = FxHashMap::default();
        for counter in self.counters.iter() {
            let rank = (!counter.info.selectable, counter.id);
            first_ids
                .entry(&counter.info.category)
                .and_modify(|first| *first = rank.min(*first))
                .or_insert(rank);
        }
        let mut all: Vec<_> = self.series().collect();
        all.sort_by_cached_key(|&(_, c, _)| {
            (first_ids[&*c.info.category], &c.info.category, c.id, c.core)
        });
        all.into_iter()
    }

    /// Every field of its introduction, then what the kernel says of its connection, then its other sources.
    pub(crate) fn properties(&self) -> impl Iterator<Item = (String, String)> {
        let stated = self
            .identity
            .iter()
            .flat_map(|identity| identity.properties.iter().cloned());
        // The stated names are also the JSON's, so the plainer ones are only for people.
        let stated = stated.map(|(name, value)| {
            let name = match name.as_str() {
                "stream" => "protocol".into(),
                "max data" => "max packet".into(),
                _ => name,
            };
            (
                name,
                if value.is_empty() {
                    "unknown".into()
                } else {
                    value
                },
            )
        });
        let origin = match self.connection.credentials {
            Some(peer) => {
                let mut origin = vec![("user", peer.uid.to_string())];
                // The pids differ for a forwarder, and for an application in another pid namespace.
                if self.pid() != Some(peer.pid as u32) {
                    origin.insert(0, ("from pid", peer.pid.to_string()));
                }
                origin
            }
            None => vec![("from", self.connection.address.clone())],
        };
        let origin = origin.into_iter().map(|(name, value)| (name.into(), value));
        let others = self.other_sources.iter().map(|other| {
            let packets = units::count(other.packets_in, "packet");
            (other.protocol.name().into(), packets)
        });
        let host = self.connection.forwarded_to.clone();
        let host = host.map(|host| ("host".into(), host));
        stated.chain(origin).chain(host).chain(others)
    }

    pub(super) fn weight(&self) -> usize {
        let findings: usize = self
            .findings
            .iter()
            .map(|finding| finding.message.len())
            .sum();
        let picks: usize = self
            .asked
            .iter()
            .chain(&self.granted)
            .map(|s| size_of_val(s.picks.as_slice()))
            .sum();
        size_of::<Self>()
            + self.stats.len() * (size_of::<Stats>() + size_of::<Counter>())
            + size_of_val(self.kinds.as_slice())
            + findings
            + picks
    }

    pub(super) fn apply(&mut self, fact: &Fact<'_>) {
        match *fact {
            Fact::Declared(table) => {
                let counted = std::mem::take(&mut self.kinds);
                for declared in table {
                    let row = self.kind_row(declared.kind);
                    row.version = Some(declared.version.clone());
                    row.is_supported = declared.is_supported;
                }
                for old in counted {
                    let row = self.kind_row(old.kind);
                    row.count_in = old.count_in;
                    row.count_out = old.count_out;
                }
            }
            Fact::Identified(identity) => self.identity = Some(identity.clone()),
            Fact::Phase(phase) => self.phase = phase,
            Fact::Status(status) => status.clone_into(&mut self.status),
            Fact::CanRetry(can_retry) => self.can_retry = can_retry,
            Fact::Counter(series, counter) => {
                let counters = Arc::make_mut(&mut self.counters);
                match counters.get_mut(series.index()) {
                    Some(old) => *old = counter.clone(),
                    None => counters.push(counter.clone()),
                }
                self.stats.resize_with(counters.len(), Stats::default);
                self.edition += 1;
            }
            Fact::Listed(listing) => self.listing = listing,
            Fact::Asked(selection) => {
                self.asked = Some(selection.clone());
                self.answered = false;
                self.selections += 1;
            }
            Fact::Granted(selection) => {
                self.granted = Some(selection.clone());
                self.answered = true;
                self.selections += 1;
                for stats in &mut self.stats {
                    stats.count_at_grant = stats.count;
                }
            }
            Fact::Restart(series) => self.stats[series.index()].restart(),
            Fact::AsleepUntil(time) => self.asleep_until = time,
            Fact::Invoked(invocation) => self.invocation = Some(Arc::new(invocation.clone())),
            Fact::Used(usage) => self.usage = Some(*usage),
            Fact::Exited(exit) => self.exit = Some(exit.clone()),
            Fact::Tracing(_, tracing) => self.tracing = tracing,
            Fact::Timeline(on) => self.timeline = on,
            Fact::Inference(inference) => {
                self.inferences = self
                    .inferences
                    .saturating_add(inference.whole.is_some().into())
            }
            // The average inference, which follows, counts as one more.
            Fact::Averaged(_, averages) => {
                self.inferences = self
                    .inferences
                    .saturating_add(averages.runs.map_or(0, |runs| runs - 1));
            }
            Fact::Clock(_)
            | Fact::Carried(_)
            | Fact::Mark(_)
            | Fact::Span(_)
            | Fact::SamplesStacks(_)
            | Fact::Machine(_)
            | Fact::Activity(..)
            | Fact::Place(..)
            | Fact::LostRecords(_)
            | Fact::KernelSymbols(_)
            | Fact::Network(..)
            | Fact::Layer(..)
            | Fact::Backend(..)
            | Fact::LayerKind(..)
            | Fact::Edge(..)
            | Fact::Operator(..)
            | Fact::Kernel(..)
            | Fact::Prepared(..)
            | Fact::UnseenInferences
            | Fact::Finding(_)
            | Fact::Warning(_)
            | Fact::Observed(..)
            | Fact::Pin => {}
        }
    }

    pub(crate) fn has_finding(&self, kind: FindingKind) -> bool {
        self.findings.iter().any(|finding| finding.kind == kind)
    }

    /// The time and the bytes of our sampler's latest reading of resident memory.
    pub(super) fn resident_memory(&self) -> Option<(Timestamp, i64)> {
        self.invocation.as_ref()?;
        let (_, _, stats) = self.series().find(|(_, Counter { info, .. }, _)| {
            info.name == "Resident memory" && &*info.category == "Process"
        })?;
        (stats.count > 0).then_some(stats.last)
    }

    /// The findings that qualify a network's numbers, and must be shown beside them.
    pub(crate) fn caveats(&self, network: NetworkId) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(move |finding| match finding.network {
                Some(about) => about == network,
                None => finding.kind.loses_data(),
            })
    }

    /// Counts a finding, and returns it unless it is a repeat.
    pub(crate) fn add_finding(&mut self, report: &Report<'_>) -> Option<&Finding> {
        let Report {
            kind,
            mut cause,
            mut network,
            packet,
            message,
            is_running_total,
        } = *report;
        let (mut alike, mut repeated) = (0, None);
        for (index, old) in self
            .findings
            .iter()
            .enumerate()
            .filter(|(_, old)| old.kind == kind)
        {
            alike += 1;
            if old.cause == cause || alike > MAX_FINDINGS_OF_A_KIND {
                repeated = Some(index);
                break;
            }
        }

        if let Some(index) = repeated {
            let old = &mut self.findings[index];
            old.count += 1;
            if is_running_total && old.cause == cause {
                old.message = message.to_string();
            }
            return None;
        }

        let message = if alike < MAX_FINDINGS_OF_A_KIND {
            message.to_string()
        } else {
            cause = Cause::of("the rest");
            network = None;
            format!(
                "past {MAX_FINDINGS_OF_A_KIND} findings of this kind, the rest are only counted. The first: {message}"
            )
        };
        self.findings.push(Finding {
            kind,
            cause,
            network,
            packet,
            message,
            count: 1,
        });
        self.findings.last()
    }

    /// Counts a run of packets from the source of this `protocol`. `is_uniform` says that all are of one kind.
    pub(crate) fn count(&mut self, protocol: Protocol, run: &Run<'_>, is_uniform: bool) {
        let Run {
            framing, direction, ..
        } = *run;
        if protocol != self.protocol {
            let mut others = self.other_sources.iter_mut();
            if let Some(other) = others.find(|other| other.protocol == protocol) {
                other.bytes += run.bytes.len() as u64;
                *pick(direction, &mut other.packets_in, &mut other.packets_out) +=
                    u64::from(run.count);
            }
            return;
        }

        self.bytes += run.bytes.len() as u64;
        *pick(direction, &mut self.packets_in, &mut self.packets_out) += u64::from(run.count);
        // Packets come in streaks of one kind, which is then looked up only once.
        let mut streak = None;
        let count = if is_uniform { run.count.into() } else { 1 };
        for bytes in framing
            .packets(run.bytes)
            .take(if is_uniform { 1 } else { usize::MAX })
        {
            let tag = framing.tag(bytes);
            let index = match streak {
                Some((last, index)) if last == tag => index,
                _ => self.kind_index(
                    Packet {
                        framing,
                        direction,
                        bytes,
                    }
                    .kind(),
                ),
            };
            let row = &mut self.kinds[index];
            *pick(direction, &mut row.count_in, &mut row.count_out) += count;
            streak = Some((tag, index));
        }
    }

    fn kind_row(&mut self, kind: Kind) -> &mut KindRow {
        let index = self.kind_index(kind);
        &mut self.kinds[index]
    }

    fn kind_index(&mut self, kind: Kind) -> usize {
        let find = |rows: &[KindRow], kind| rows.iter().position(|row| row.kind == kind);
        let is_full = self.kinds.len() >= MAX_KINDS && find(&self.kinds, kind).is_none();
        let kind = if is_full {
            Kind::unnumbered("other packets")
        } else {
            kind
        };
        find(&self.kinds, kind).unwrap_or_else(|| {
            self.kinds.push(KindRow {
                kind,
                version: None,
                is_supported: false,
                count_in: 0,
                count_out: 0,
            });
            self.kinds.len() - 1
        })
    }
}

fn pick<T>(direction: Direction, inward: T, outward: T) -> T {
    if direction == Direction::In {
        inward
    } else {
        outward
    }
}
