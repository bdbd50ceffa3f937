//! Dissecting the sampler's packets: a one-line summary of each, and its fields.

use super::{Note, PlaceReader, Type, read_activities, read_type, read_values};
use crate::append;
use crate::model::text::clean;
use crate::model::{Activity, CounterId, units};
use crate::wire::dissect::{CounterNames, Mentions};
use crate::wire::{ByteOrder, Coverage, Dissector, Packet, Reader, Result, Sink};

#[derive(Clone, Default)]
pub(crate) struct Dialect {
    pub(crate) counters: CounterNames,
}

impl Dialect {
    fn read(&self, packet: Packet<'_>, sink: impl Sink, out: &mut String) -> Result<()> {
        let r = &mut Reader::new(packet.bytes, ByteOrder::Little, sink);
        match read_type(r)? {
            Type::Note => summarise(&Note::read(r)?, out),
            Type::Values => read_values(r, |_, id, value| {
                let comma = if out.is_empty() { "" } else { ", " };
                append!(
                    out,
                    "{comma}{}={value}",
                    self.counters.get(id).unwrap_or("?")
                );
            })?,
            Type::Threads | Type::Activity => {
                let (mut stacks, mut runs, mut changes) = (0, 0, 0);
                read_activities(r, |_, _, activity| match activity {
                    Activity::Sampled(..) => stacks += 1,
                    Activity::Ran(..) => runs += 1,
                    _ => changes += 1,
                })?;
                let counts = [
                    (stacks, "stack"),
                    (runs, "turn"),
                    (changes, "thread change"),
                ];
                let present = counts.into_iter().filter(|(count, _)| *count > 0_usize);
                *out += &Vec::from_iter(present.map(|(count, noun)| units::count(count, noun)))
                    .join(", ");
            }
            Type::Places => {
                let mut places = 0_usize;
                PlaceReader::default().read(r, |_, _| places += 1)?;
                append!(
                    out,
                    "the names of {} in code",
                    units::count(places, "place")
                );
            }
        }
        Ok(())
    }
}

fn summarise(note: &Note, out: &mut String) {
    let on = |is_on: bool| if is_on { "on" } else { "off" };
    let text = match note {
        Note::Invocation(invocation) => format!("the command is {}", invocation.command.join(" ")),
        Note::Counters(offers) => format!("offers {}", units::count(offers.len(), "counter")),
        Note::Select {
            period_us,
            counters,
        } => {
            format!(
                "{} every {period_us} us",
                units::count(counters.len(), "counter")
            )
        }
        Note::Trace { switches, stacks } => format!(
            "asks for switches {}, stacks {}",
            switches.map_or("unchanged", on),
            stacks.map_or("unchanged", on)
        ),
        Note::Tracing { tracing, .. } => format!(
            "switches {}, stacks {}",
            on(tracing.switches),
            on(tracing.stacks)
        ),
        Note::Usage(usage) => format!("has used {} of CPU time", units::time(usage.cpu_ns as f64)),
        Note::Exit(exit) => format!("the program ended with status {}", exit.status),
        Note::Lost { records, of, .. } => format!("lost {records} records of {of}"),
        Note::Refused(text) | Note::Limit(text) => text.clone(),
    };
    *out += &clean(text.as_bytes());
}

impl Dissector for Dialect {
    fn dissect(&self, packet: Packet<'_>, sink: &mut dyn Sink) -> Result<()> {
        self.read(packet, sink, &mut String::new())
    }

    fn summarise(&self, packet: Packet<'_>, out: &mut String) -> Result<Coverage> {
        self.read(packet, (), out).map(|()| Coverage::Part)
    }

    fn mentions(&self, packet: Packet<'_>, is_wanted: &mut dyn FnMut(i64) -> bool) -> bool {
        // Users know these counters by the target's ids, among which the small numbers are Arm NN's.
        let is_wanted = &mut |own: i64| is_wanted(own.saturating_add(CounterId::OF_PROCESS.start));
        Mentions::any(is_wanted, |sink| {
            self.read(packet, sink, &mut String::new())
        })
    }

    fn counter_name(&self, number: i64) -> Option<&str> {
        self.counters.get(number % CounterId::OF_PROCESS.start)
    }
}
