//! Exports the counters of any source as an `.apc` folder, the layout in which gatord saves a capture.
//!
//! A gator capture is copied instead, where it can be: see `session`.

mod frames;
mod session;

use std::fs::File;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

pub(super) use self::session::{SessionCopy, Verdict};

use self::frames::{Entry, Frames};
use super::sink::Sink;
use crate::capture::{DATA_FILE, Draft};
use crate::engine::{Record, Tap};
use crate::model::{
    Class, CounterInfo, Fact, Observation, PacketNo, Protocol, Sample, SeriesId, TargetId,
    Timestamp,
};
use crate::query::tables::counters::estimate_suffix;
use crate::store::{Target, TargetData};
use crate::wire::apc::xml::{Captured, Choice, Rate, write};
use crate::wire::apc::{Note, Revision};

/// The first counter key. Lower numbers have special meanings in a block counter frame, such as a time or a core.
const FIRST_KEY: i32 = 4;

pub(super) struct Folder {
    frames: Frames,
    /// events.xml, captured.xml and session.xml.
    documents: [File; 3],
    targets: FxHashMap<TargetId, Keyed>,
    next_key: i32,
    /// The key of our own counter whose values are [`Note`]s. `None` until the first note is written.
    note_key: Option<i32>,
    finished: Vec<Finished>,
    cores: u32,
}

/// The counter keys and the clock offset of a target that has had a value written.
struct Keyed {
    /// Each series' key; 0 until it is first written.
    keys: Vec<i32>,
    /// The offset that is added to each of the target's timestamps.
    shift_ns: i64,
}

struct Finished {
    id: TargetId,
    name: String,
    /// Each counter that was written, with its key.
    counters: Vec<(i32, CounterInfo)>,
}

impl Folder {
    pub(crate) fn new(draft: &Draft) -> io::Result<Self> {
        Ok(Self {
            frames: Frames::new(Sink::new(draft.open(DATA_FILE)?)),
            documents: [
                draft.open("events.xml")?,
                draft.open("captured.xml")?,
                draft.open("session.xml")?,
            ],
            targets: FxHashMap::default(),
            next_key: FIRST_KEY,
            note_key: None,
            finished: Vec::new(),
            cores: 1,
        })
    }

    /// Takes a target's keys out of the map; the caller puts them back. A new target starts at `time`.
    fn take_keys(&mut self, target: &Target, time: Timestamp) -> Keyed {
        let mut keyed = self.targets.remove(&target.id).unwrap_or_else(|| {
            // A gator capture's times count from its start already, and stay as they are.
            let start = if target.protocol == Protocol::Apc {
                time.min(Timestamp(0))
            } else {
                time
            };
            Keyed {
                keys: Vec::new(),
                shift_ns: self.frames.admit(start),
            }
        });
        keyed.keys.resize(target.counters.len(), 0);
        keyed
    }

    fn new_key(&mut self) -> i32 {
        self.next_key += 2;
        self.next_key - 2
    }

    #[inline]
    fn entry_of(&mut self, target: &Target, keyed: &mut Keyed, sample: Sample) -> Entry {
        let core = target.counters[sample.series.index()].core.unwrap_or(0);
        let key = &mut keyed.keys[sample.series.index()];
        if *key == 0 {
            *key = self.new_key();
            self.cores = self.cores.max(core.saturating_add(1));
        }
        Entry {
            time: sample.time.plus(keyed.shift_ns),
            core,
            key: *key,
            value: sample.raw,
        }
    }

    fn write_note(&mut self, target: &Target, series: SeriesId, time: Timestamp, note: Note) {
        let mut keyed = self.take_keys(target, time);
        let raw = 0;
        let about = self.entry_of(target, &mut keyed, Sample { series, time, raw });
        self.targets.insert(target.id, keyed);

        let key = self.note_key.unwrap_or_else(|| self.new_key());
        self.note_key = Some(key);
        self.frames.push(Entry {
            key,
            value: note.pack(about.key),
            ..about
        });
    }

    fn documents(&self) -> [String; 3] {
        let is_single = self.finished.len() == 1;
        let mut infos = Vec::new();
        for Finished { id, name, counters } in &self.finished {
            for (key, info) in counters {
                let mut info = info.clone();
                if !is_single {
                    info.category = format!("{name} [{id}] {}", info.category).into();
                }
                info.name += estimate_suffix(&info);
                info.symbol = Some(format!("gatorscope_{key}_value"));
                infos.push((i64::from(*key), info));
            }
        }
        if let Some(key) = self.note_key {
            let notes = CounterInfo {
                description: "Not a measurement: tells gatorscope which times each rate is over."
                    .into(),
                class: Class::Absolute,
                symbol: Some(Note::SYMBOL.into()),
                ..CounterInfo::named("gatorscope", "gatorscope: Notes")
            };
            infos.push((key.into(), notes));
        }

        let choice = |info: &CounterInfo| Choice {
            symbol: info.symbol.clone().unwrap_or_default(),
            ..Choice::default()
        };
        let captured = Captured {
            revision: Some(Revision::WRITTEN),
            perf: true,
            target: match self.finished.first() {
                Some(only) if is_single => only.name.clone(),
                _ => "gatorscope".into(),
            },
            cores: Some(self.cores),
            hertz: Rate::Low.hertz(),
            counters: infos
                .iter()
                .map(|(key, info)| (*key, choice(info)))
                .collect(),
            ..Captured::default()
        };
        [
            write::events(infos.iter().map(|(_, info)| (info, None))),
            write::captured(&captured),
            write::session(Rate::Low.period(), false),
        ]
    }
}

impl Tap for Folder {
    fn record(&mut self, record: &Record<'_>) {
        if !self.frames.started.is_known() {
            self.frames.started = record.at().unwrap_or_default();
        }
    }

    fn wants_samples(&self) -> bool {
        true
    }

    fn samples(&mut self, target: &Target, samples: &[Sample]) {
        let Some(first) = samples.first() else { return };
        let mut keyed = self.take_keys(target, first.time);
        for sample in samples {
            let entry = self.entry_of(target, &mut keyed, *sample);
            self.frames.push(entry);
        }
        self.targets.insert(target.id, keyed);
    }

    fn fact(&mut self, data: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        let target = &data.target;
        match *fact {
            // A restart before the first value needs no note, since readers never take a rate from a first value.
            Fact::Restart(series) if target.stats[series.index()].count > 0 => {
                let (time, _) = target.stats[series.index()].last;
                self.write_note(target, series, time, Note::Restart);
            }
            Fact::Observed(series, Observation::Began(time, spread)) => {
                self.write_note(target, series, time, Note::Began(spread));
            }
            Fact::Observed(series, Observation::Ended(time)) => {
                self.write_note(target, series, time, Note::Ended)
            }
            _ => {}
        }
    }

    fn retire(&mut self, TargetData { target, .. }: &TargetData) {
        if let Some(Keyed { keys, .. }) = self.targets.remove(&target.id) {
            let sampled = keys
                .into_iter()
                .zip(target.counters.iter())
                .filter(|(key, _)| *key != 0);
            let counters = sampled
                .map(|(key, counter)| (key, (*counter.info).clone()))
                .collect();
            self.finished.push(Finished {
                id: target.id,
                name: target.name().into(),
                counters,
            });
        }
    }

    fn is_done(&self) -> bool {
        self.frames.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.frames.finish()?;
        for (xml, file) in self.documents().iter().zip(&mut self.documents) {
            file.write_all(xml.as_bytes())?;
        }
        Ok(())
    }
}
