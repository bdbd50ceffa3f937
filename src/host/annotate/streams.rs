//! Reading annotate streams into counters and marks, whether they come on sockets or inside APC frames.

use rustc_hash::FxHashMap;

use super::early_values::EarlyValues;
use super::marks::Marks;
use crate::host::Facts;
use crate::host::keys::{Keys, Scope};
use crate::host::series_table::SeriesTable;
use crate::model::text::clean;
use crate::model::{CounterInfo, Fact, FindingKind, Interpolation, PacketNo, Sample};
use crate::wire::annotate::{self, Definition, Greeting, Message};
use crate::wire::{ByteOrder, Framing, Packet, Reader};

const MAX_PROCESSES: usize = 1024;
/// How many values may wait for their definitions, shared between the processes.
const MOST_EARLY_VALUES: usize = 1 << 16;

/// What the streams share with the rest of their target.
pub(crate) struct Context<'a, 'f> {
    pub(crate) series_table: &'a mut SeriesTable,
    /// The console's keys, for streams that say they use them.
    pub(crate) global_keys: &'a mut Keys,
    /// Added to each time, to bring it onto the target's time base.
    pub(crate) shift_ns: i64,
    pub(crate) facts: &'a mut Facts<'f>,
}

#[derive(Default)]
pub(crate) struct Streams {
    greetings: FxHashMap<i64, Greeting>,
    processes: FxHashMap<u32, Process>,
}

#[derive(Default)]
struct Process {
    keys: Keys,
    marks: Marks,
    open_streams: usize,
    early_values: EarlyValues,
}

impl Streams {
    pub(crate) fn greeting(&self, source: i64) -> Option<Greeting> {
        self.greetings.get(&source).copied()
    }

    pub(crate) fn weight(&self) -> usize {
        self.processes
            .values()
            .map(|process| process.marks.weight() + process.early_values.weight())
            .sum()
    }

    /// Reads whole packets, and returns the keys that they define, with their names. `first` is the number of the
    /// first packet. It is absent for packets inside an APC frame, which have no numbers of their own.
    pub(crate) fn read(
        &mut self,
        source: i64,
        framing: Framing,
        bytes: &[u8],
        first: Option<PacketNo>,
        context: Context<'_, '_>,
    ) -> Vec<(i64, String)> {
        let Context {
            series_table,
            global_keys,
            shift_ns,
            facts,
        } = context;
        let mut defined = Vec::new();
        let packet = |bytes| Packet::inbound(framing, bytes);

        if framing == Framing::AnnotateGreeting {
            facts.packet = first.or(facts.packet);
            self.greet(source, packet(bytes), facts);
        }
        if framing != Framing::Annotate {
            return defined;
        }

        let Some(who) = self.greeting(source) else {
            return defined;
        };
        // Global keys are never defined by the stream, so their values are not held back.
        let room = if who.global_keys {
            0
        } else {
            MOST_EARLY_VALUES / self.processes.len().max(1)
        };
        let Some(process) = self.processes.get_mut(&who.pid) else {
            return defined;
        };
        let keys = if who.global_keys {
            global_keys
        } else {
            &mut process.keys
        };
        let mut packets = bytes;
        let mut nth = 0;
        while let Some((values, other)) = take_known_values(&mut packets, keys, shift_ns, facts) {
            facts.packet = first.map(|first| first.plus(nth + values)).or(facts.packet);
            nth += values + 1;
            match annotate::read(&mut Reader::quiet(other, ByteOrder::Little)) {
                Ok(Message::Value(mut reading)) => {
                    reading.time = reading.time.plus(shift_ns);
                    process
                        .early_values
                        .take(reading, room, keys, series_table, facts);
                }
                Ok(Message::Definition(definition)) => {
                    let info = describe(&definition);
                    let is_changed = keys.info(definition.key) != Some(&info);
                    let name = info.name.clone();
                    if is_changed
                        && keys
                            .define(definition.key, info, series_table, facts)
                            .is_some()
                    {
                        process.early_values.release(
                            Some(definition.key),
                            keys,
                            series_table,
                            facts,
                        );
                        defined.push((definition.key, name));
                        facts.tell(Fact::Pin);
                    }
                }
                Ok(message) => process.marks.read(message, who.tid, shift_ns, facts),
                Err(error) => facts.malformed(packet(other), error),
            }
        }
        defined
    }

    fn greet(&mut self, source: i64, packet: Packet<'_>, facts: &mut Facts<'_>) {
        let greeting = match annotate::greeting(&mut packet.reader(())) {
            Ok(greeting) => greeting,
            Err(error) => return facts.malformed(packet, error),
        };
        if self.processes.len() >= MAX_PROCESSES {
            self.processes.retain(|_, process| process.open_streams > 0);
        }
        if self.processes.len() >= MAX_PROCESSES && !self.processes.contains_key(&greeting.pid) {
            let message = format_args!(
                "a capture may have {MAX_PROCESSES} annotated programs at once; more are ignored"
            );
            return facts.report(FindingKind::Limit, "annotated programs", message);
        }
        self.processes.entry(greeting.pid).or_default().open_streams += 1;
        self.greetings.insert(source, greeting);
        facts.tell(Fact::Pin);
    }

    pub(crate) fn close(
        &mut self,
        source: i64,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        let greeting = self.greetings.remove(&source);
        let Some(process) = greeting.and_then(|greeting| self.processes.get_mut(&greeting.pid))
        else {
            return;
        };
        process.open_streams -= 1;
        process
            .marks
            .give_up(greeting.map(|greeting| greeting.tid), facts);
        if process.open_streams == 0 {
            process
                .early_values
                .release(None, &mut process.keys, series_table, facts);
            process.marks.give_up(None, facts);
        }
    }

    /// Packets are missing, and with them perhaps the ends of the spans that are open.
    pub(crate) fn interrupt(&mut self, facts: &mut Facts<'_>) {
        for process in self.processes.values_mut() {
            process.marks.give_up(None, facts);
        }
    }

    pub(crate) fn close_all(&mut self, series_table: &mut SeriesTable, facts: &mut Facts<'_>) {
        let mut sources = Vec::from_iter(self.greetings.keys().copied());
        sources.sort_unstable();
        for source in sources {
            self.close(source, series_table, facts);
        }
    }
}

/// Takes values of known series by the fast path, until the batch is full or another kind of packet comes. Returns how
/// many it took, and the next packet.
fn take_known_values<'p>(
    packets: &mut &'p [u8],
    keys: &Keys,
    shift_ns: i64,
    facts: &mut Facts<'_>,
) -> Option<(u64, &'p [u8])> {
    let mut taken = 0;
    facts.fill_samples(|room| {
        taken = fill(room, packets, keys, shift_ns);
        taken
    });

    let other = Framing::Annotate.packets(packets).next()?;
    *packets = &packets[other.len()..];
    Some((taken as u64, other))
}

/// Fills `room` with samples, and returns how many. It is not inlined, so that its loop has the registers to itself.
#[inline(never)]
fn fill(room: &mut [Sample], packets: &mut &[u8], keys: &Keys, shift_ns: i64) -> usize {
    let mut slots = room.iter_mut();
    annotate::take_values(packets, shift_ns, |reading| {
        if let Some(series) = keys.series(reading.key, Scope::of_core(reading.core))
            && let Some(slot) = slots.next()
        {
            *slot = Sample {
                series,
                time: reading.time,
                raw: reading.value,
            };
            return true;
        }
        false
    });
    let left = slots.len();
    room.len() - left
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
