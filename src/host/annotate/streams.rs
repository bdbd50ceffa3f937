//! Annotate streams into counters and marks, whether they come on sockets or inside APC frames.

use rustc_hash::FxHashMap;

use super::marks::Marks;
use super::strays::{Stray, Strays};
use crate::host::Facts;
use crate::host::keys::{Keys, Lane};
use crate::host::roster::Roster;
use crate::model::text::clean;
use crate::model::{CounterInfo, Fact, FindingKind, Interpolation, PacketNo};
use crate::wire::annotate::{self, Definition, Greeting, Message};
use crate::wire::{ByteOrder, Framing, Packet, Reader, Run};

const MAX_PROCESSES: usize = 1024;

/// What the streams share with the rest of their target.
pub struct Context<'a, 'f> {
    pub roster: &'a mut Roster,
    /// The console's keys, for streams that say they use them.
    pub global_keys: &'a mut Keys,
    /// Added to each time, to bring it onto the target's time base.
    pub shift_ns: i64,
    pub facts: &'a mut Facts<'f>,
}

#[derive(Default)]
pub struct Streams {
    greetings: FxHashMap<i64, Greeting>,
    processes: FxHashMap<u32, Process>,
}

#[derive(Default)]
struct Process {
    keys: Keys,
    marks: Marks,
    open_streams: usize,
    strays: Strays,
}

impl Streams {
    pub fn greeting(&self, source: i64) -> Option<Greeting> {
        self.greetings.get(&source).copied()
    }

    pub fn weight(&self) -> usize {
        self.processes.values().map(|process| process.marks.weight()).sum()
    }

    /// Reads a run that came on a socket. Returns the keys that it defined, with their names.
    pub fn observe(&mut self, source: i64, run: &Run<'_>, context: Context<'_, '_>) -> Vec<(i64, String)> {
        self.read(source, run.framing, run.packets().map(|(number, packet)| (Some(number), packet)), context)
    }

    /// Reads packets of one framing, each with the number that findings should be linked to.
    #[inline(always)]
    pub fn read<'p>(
        &mut self,
        source: i64,
        framing: Framing,
        mut packets: impl Iterator<Item = (Option<PacketNo>, Packet<'p>)>,
        context: Context<'_, '_>,
    ) -> Vec<(i64, String)> {
        let Context { roster, global_keys, shift_ns, facts } = context;
        let mut defined = Vec::new();
        if let Some((number, packet)) =
            (framing == Framing::AnnotateGreeting).then(|| packets.next()).flatten()
        {
            facts.packet = number;
            self.greet(source, packet, facts);
        }
        let Some(who) = self.greeting(source).filter(|_| framing == Framing::Annotate) else {
            return defined;
        };
        let Some(process) = self.processes.get_mut(&who.pid) else { return defined };
        let keys = if who.global_keys { global_keys } else { &mut process.keys };
        for (number, packet) in packets {
            facts.packet = number;
            match annotate::read(&mut Reader::quiet(packet.bytes, ByteOrder::Little)) {
                Ok(Message::Value { time, core, key, value }) => {
                    let lane = Lane { core: core as u32, thread: 0 };
                    let time = time.plus(shift_ns);
                    match keys.series(key, lane) {
                        Some(series) => facts.sample(series, time, value),
                        None => process.strays.take(
                            Stray { key, lane, time, value },
                            who.global_keys,
                            keys,
                            roster,
                            facts,
                        ),
                    }
                }
                Ok(Message::Definition(definition)) => {
                    let info = describe(&definition);
                    let (is_news, name) = (keys.info(definition.key) != Some(&info), info.name.clone());
                    if is_news && keys.define(definition.key, info, roster, facts).is_some() {
                        process.strays.defined(definition.key, keys, roster, facts);
                        defined.push((definition.key, name));
                        facts.tell(Fact::Keep);
                    }
                }
                Ok(other) => process.marks.read(other, who.tid, shift_ns, facts),
                Err(error) => facts.malformed(packet, error),
            }
        }
        defined
    }

    fn greet(&mut self, source: i64, packet: Packet<'_>, facts: &mut Facts<'_>) {
        let greeting = match annotate::greeting(&mut Reader::quiet(packet.bytes, ByteOrder::Little)) {
            Ok(greeting) => greeting,
            Err(error) => return facts.malformed(packet, error),
        };
        if self.processes.len() >= MAX_PROCESSES && !self.processes.contains_key(&greeting.pid) {
            let message =
                format_args!("a capture may have {MAX_PROCESSES} annotated programs; more are ignored");
            return facts.find(FindingKind::Limit, message);
        }
        self.processes.entry(greeting.pid).or_default().open_streams += 1;
        self.greetings.insert(source, greeting);
        facts.tell(Fact::Keep);
    }

    pub fn close(&mut self, source: i64, roster: &mut Roster, facts: &mut Facts<'_>) {
        let greeting = self.greetings.remove(&source);
        let Some(process) = greeting.and_then(|greeting| self.processes.get_mut(&greeting.pid)) else {
            return;
        };
        process.open_streams -= 1;
        if process.open_streams == 0 {
            process.strays.give_up(&mut process.keys, roster, facts);
        }
    }

    pub fn close_all(&mut self, roster: &mut Roster, facts: &mut Facts<'_>) {
        let mut sources = Vec::from_iter(self.greetings.keys().copied());
        sources.sort_unstable();
        sources.into_iter().for_each(|source| self.close(source, roster, facts));
    }
}

fn describe(definition: &Definition<'_>) -> CounterInfo {
    let name = format!("{}: {}", clean(definition.title), clean(definition.name));
    CounterInfo {
        description: clean(definition.description),
        units: Some(clean(definition.units)).filter(|units| !units.is_empty()),
        class: definition.class,
        interpolation: Interpolation::Step,
        multiplier: (definition.modifier.max(1) as f64).recip(),
        per_core: definition.per_cpu,
        selectable: false,
        ..CounterInfo::named("Annotations", name)
    }
}
