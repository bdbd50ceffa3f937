//! Any source's counters as an `.apc` folder, written through the frame ring.

use std::fs::File;
use std::io::{self, Write};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::sink::Sink;
use crate::capture::{DATA_FILE, Draft};
use crate::engine::{Record, Tap};
use crate::model::{Arrival, CounterInfo, Sample, TargetId, Timestamp};
use crate::store::{Subject, Target};
use crate::wire::apc::ring::{Config, Consumer, Destination, Producer, ring};
use crate::wire::apc::xml::{Captured, Choice, Rate, write};
use crate::wire::apc::{Block, FrameType, Revision, Summary};

const RING: usize = 256 << 10;
const FIRST_KEY: i32 = 4;

pub(super) struct Folder {
    data: Sink,
    /// events.xml, captured.xml and session.xml.
    documents: [File; 3],
    counters: (Producer, Consumer),
    block: Block,
    started: Arrival,
    /// The first sample's time, which the folder's times count from.
    origin: Option<Timestamp>,
    /// Each series' key; 0 until it has a sample.
    keys: FxHashMap<TargetId, Vec<i32>>,
    next_key: i32,
    finished: Vec<Finished>,
    cores: u32,
}

struct Finished {
    id: TargetId,
    name: String,
    /// Each with its key.
    counters: Vec<(i32, CounterInfo)>,
}

fn local_ring(frame: FrameType) -> (Producer, Consumer) {
    let config = Config {
        size: RING,
        frame,
        core: 0,
        revision: Revision::WRITTEN,
        destination: Destination::Local,
        live_rate: Duration::ZERO,
    };
    ring(config).expect("the size is a power of two")
}

impl Folder {
    pub fn new(draft: &Draft) -> io::Result<Self> {
        Ok(Self {
            data: Sink::new(draft.open(DATA_FILE)?),
            documents: [draft.open("events.xml")?, draft.open("captured.xml")?, draft.open("session.xml")?],
            counters: local_ring(FrameType::BLOCK_COUNTER),
            block: Block::default(),
            started: Arrival::UNKNOWN,
            origin: None,
            keys: FxHashMap::default(),
            next_key: FIRST_KEY,
            finished: Vec::new(),
            cores: 1,
        })
    }

    /// The origin, with the summary written if this is its first use.
    fn origin(&mut self, first: Timestamp) -> Timestamp {
        *self.origin.get_or_insert_with(|| {
            let attributes = vec![(&b"uname"[..], &b"exported by gatorscope"[..]), (b"nosync", b"")];
            let summary = Summary {
                wall_ns: self.started.0 as i64,
                uptime_ns: first.0,
                origin_ns: first.0,
                monotonic_ns: None,
                attributes,
            };
            let (mut producer, mut consumer) = local_ring(FrameType::SUMMARY);
            producer.push(self.block.clear().summary(&summary));
            producer.finish();
            consumer.drain(&mut self.data.bytes);
            first
        })
    }

    /// Makes room by writing out what the ring holds, so nothing is ever dropped.
    fn drain(&mut self) {
        self.counters.0.commit(Timestamp(0));
        self.counters.1.drain(&mut self.data.bytes);
        self.data.relieve();
    }

    fn documents(&self) -> [String; 3] {
        let is_single = self.finished.len() == 1;
        let symbol = |key| format!("gatorscope_{key}_value");
        let infos = self.finished.iter().flat_map(|Finished { id, name, counters }| {
            counters.iter().map(move |(key, info)| {
                let category = if is_single {
                    info.category.clone()
                } else {
                    format!("{name} [{id}] {}", info.category).into()
                };
                let estimate = if info.estimate { " (estimate)" } else { "" };
                let name = format!("{}{estimate}", info.name);
                (i64::from(*key), CounterInfo { name, category, symbol: Some(symbol(key)), ..info.clone() })
            })
        });
        let infos: Vec<_> = infos.collect();
        let captured = Captured {
            revision: Some(Revision::WRITTEN),
            perf: true,
            target: self
                .finished
                .first()
                .filter(|_| is_single)
                .map_or("gatorscope".into(), |only| only.name.clone()),
            cores: Some(self.cores),
            hertz: Rate::Low.hertz(),
            counters: infos
                .iter()
                .map(|(key, info)| {
                    (*key, Choice { symbol: info.symbol.clone().unwrap_or_default(), ..Choice::default() })
                })
                .collect(),
            constants: Vec::new(),
        };
        [
            write::events(infos.iter().map(|(_, info)| (info, None))),
            write::captured(&captured),
            write::session(Rate::Low.period()),
        ]
    }
}

impl Tap for Folder {
    fn record(&mut self, record: &Record<'_>) {
        if !self.started.is_known() {
            self.started = record.at().unwrap_or_default();
        }
    }

    fn samples(&mut self, target: &Target, samples: &[Sample]) {
        let mut keys = self.keys.remove(&target.id).unwrap_or_default();
        keys.resize(target.counters.len(), 0);
        for moment in samples.chunk_by(|a, b| a.time == b.time) {
            let origin = self.origin(moment[0].time);
            self.block.clear().time(Timestamp(moment[0].time.since(origin)));
            let mut current_core = 0;
            for sample in moment {
                let (key, core) = (
                    &mut keys[sample.series.index()],
                    target.counters[sample.series.index()].core.unwrap_or(0),
                );
                if *key == 0 {
                    *key = self.next_key;
                    (self.next_key, self.cores) = (self.next_key + 2, self.cores.max(core.saturating_add(1)));
                }
                if std::mem::replace(&mut current_core, core) != core {
                    self.block.core(core);
                }
                self.block.value(*key, sample.raw);
            }
            if !self.counters.0.has_room(&self.block) {
                self.drain();
            }
            self.counters.0.push(&self.block);
            if self.counters.0.check(Timestamp(0)) {
                self.drain();
            }
        }
        self.keys.insert(target.id, keys);
    }

    fn retire(&mut self, Subject { target, .. }: &Subject) {
        if let Some(keys) = self.keys.remove(&target.id) {
            let sampled = keys.into_iter().zip(target.counters.iter()).filter(|(key, _)| *key != 0);
            let counters = sampled.map(|(key, counter)| (key, (*counter.info).clone())).collect();
            self.finished.push(Finished { id: target.id, name: target.name().into(), counters });
        }
    }

    fn is_done(&self) -> bool {
        self.data.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.origin(Timestamp(0));
        self.drain();
        if self.counters.0.dropped() > 0 {
            return Err(io::Error::other("a block of samples is larger than the frame ring"));
        }
        self.data.finish()?;
        self.documents()
            .iter()
            .zip(&mut self.documents)
            .try_for_each(|(xml, file)| file.write_all(xml.as_bytes()))
    }
}
