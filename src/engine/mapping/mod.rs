//! Makes one target of several sources. `translation.rs` maps their ids and times, and `state.rs` merges their state.
//!
//! A gator capture carries whole Arm NN applications inside its frames. Each is mapped as one more source.

mod state;
mod translation;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use self::translation::{Conversion, Ids};
use super::selections::{CounterBlock, Share};
use crate::host::FactSink;
use crate::model::{Fact, Inference, Listing, PacketNo, Sample, SampleTable};
use crate::store::ClockReadings;

/// Each host limits its own networks and layers. These limit what all carried applications add up to.
const MAX_NETWORKS: u32 = 4096;
const MAX_LAYERS: u32 = 1 << 18;

/// How one target's sources map to it.
#[derive(Default)]
pub(super) struct Mapping {
    /// In the order of `Peer::sources`.
    pub(super) sources: Vec<SourceMap>,
    /// The index of the source whose identity and handshake are the target's.
    pub(super) main: usize,
    /// The index of the source whose clock is the target's.
    timekeeper: Option<usize>,
    /// A source has answered a selection, and the target's answer waits for another source's.
    is_grant_held: bool,
    /// How many of each the target has, which is also the next id.
    series: u32,
    networks: u32,
    layers: u32,
    carried_inferences: u64,
    /// How many carried applications have had each name.
    names: FxHashMap<String, u32>,
    /// Buffers for translated copies, kept to save allocations.
    inference: Inference,
    samples: Vec<Sample>,
}

/// The mapping of one source that has connections of its own.
#[derive(Default)]
pub(super) struct SourceMap {
    own: Ids,
    pub(super) share: Share,
    /// The applications inside its frames, by the number that it gives them.
    carried: BTreeMap<i64, Carried>,
}

struct Carried {
    ids: Ids,
    /// Added to the names of its networks and findings, to tell them from another application's.
    name: String,
}

/// Takes one source's facts, and passes them on to `sink` in the target's terms.
pub(super) struct Mapper<'a, S> {
    mapping: &'a mut Mapping,
    source: usize,
    /// The carried application that the facts are now about, if any.
    carried: Option<i64>,
    readings: &'a ClockReadings,
    conversion: Conversion,
    /// Whether no id or time needs translating.
    is_identity: bool,
    sink: S,
}

impl<'a, S: FactSink> Mapper<'a, S> {
    pub(super) fn new(
        mapping: &'a mut Mapping,
        source: usize,
        readings: &'a ClockReadings,
        sink: S,
    ) -> Self {
        let mut mapper = Self {
            mapping,
            source,
            carried: None,
            readings,
            conversion: Conversion::default(),
            is_identity: false,
            sink,
        };
        mapper.refresh();
        mapper
    }

    fn carried(&self) -> Option<&Carried> {
        self.mapping.sources[self.source]
            .carried
            .get(&self.carried?)
    }
}

impl<S: FactSink> FactSink for Mapper<'_, S> {
    fn samples(&mut self, samples: &[Sample]) {
        if self.is_identity {
            return self.sink.samples(samples);
        }
        self.translate_samples(samples);
    }

    fn table(&mut self, table: &mut SampleTable) {
        if self.is_identity || self.translate_table(table).is_some() {
            self.sink.table(table);
        }
    }

    fn fact(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        match *fact {
            Fact::Carried(carried) => {
                self.carried = carried;
                if let Some(number) = carried {
                    let all = &mut self.mapping.sources[self.source].carried;
                    all.entry(number).or_insert_with(|| Carried {
                        ids: Ids::default(),
                        name: format!("source {number}"),
                    });
                }
                self.refresh();
            }
            Fact::Clock(time_base) => self.set_clock(packet, time_base),
            Fact::Counter(..) | Fact::Network(..) | Fact::Layer(..) => self.define(packet, fact),
            Fact::Declared(_)
            | Fact::Identified(_)
            | Fact::Phase(_)
            | Fact::Status(_)
            | Fact::CanRetry(_)
            | Fact::Listed(_)
            | Fact::Asked(_)
            | Fact::Granted(_) => match self.carried {
                Some(number) => self.follow_carried(number, fact),
                None => self.merge_state(packet, fact),
            },
            _ if self.is_identity => self.sink.fact(packet, fact),
            _ => _ = self.translate(packet, fact),
        }
    }
}

impl Mapping {
    /// Adds a source whose counter ids go into `block`, and which has yet to list them if `listing` says so.
    pub(super) fn add_source(&mut self, block: CounterBlock, listing: Listing) {
        self.sources.push(SourceMap {
            share: Share {
                block,
                listing,
                ..Share::default()
            },
            ..SourceMap::default()
        });
    }

    /// The sources' indices: the main one, and then the others as they came.
    pub(super) fn main_first(&self) -> impl Iterator<Item = usize> + use<> {
        let main = self.main;
        let others = (0..self.sources.len()).filter(move |index| *index != main);
        std::iter::once(main).chain(others)
    }

    /// Roughly the bytes that it holds.
    pub(super) fn weight(&self) -> usize {
        (self.series + self.layers) as usize * size_of::<Option<u32>>()
            + self.samples.capacity() * size_of::<Sample>()
    }
}
