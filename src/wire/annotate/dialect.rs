//! Dissection of the annotate stream, and of the driver setup that can precede it.

use std::time::Duration;

use super::Message;
use crate::append;
use crate::model::text::clean;
use crate::model::units;
use crate::wire::dissect::Mentions;
use crate::wire::{
    ByteOrder, CounterNames, Coverage, Dissector, Framing, Packet, Reader, Result, Sink,
    push_seconds, setup,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Dialect {
    pub(crate) counters: CounterNames,
}

fn read(packet: Packet<'_>, sink: impl Sink) -> Result<()> {
    let r = &mut Reader::new(packet.bytes, ByteOrder::Little, sink);
    match packet.framing {
        Framing::SetupGreeting => r.rest_text("greeting").map(drop),
        Framing::Setup => setup::read(r).map(drop),
        Framing::AnnotateGreeting => super::greeting(r).map(drop),
        _ => super::read(r).map(drop),
    }
}

impl Dissector for Dialect {
    fn dissect(&self, packet: Packet<'_>, sink: &mut dyn Sink) -> Result<()> {
        read(packet, sink)
    }

    fn summarise(&self, packet: Packet<'_>, out: &mut String) -> Result<Coverage> {
        let r = &mut Reader::quiet(packet.bytes, ByteOrder::Little);
        Ok(match packet.framing {
            Framing::SetupGreeting => {
                out.push_str(&clean(packet.bytes.trim_ascii_end()));
                Coverage::All
            }
            Framing::Setup => summarise_setup(&setup::read(r)?, out),
            Framing::AnnotateGreeting => {
                let g = super::greeting(r)?;
                let keys = if g.global_keys { "our" } else { "its own" };
                append!(
                    out,
                    "version {}, pid {}, tid {}, {keys} keys",
                    g.version,
                    g.pid,
                    g.tid
                );
                Coverage::All
            }
            _ => self.summarise_message(super::read(r)?, out),
        })
    }

    fn mentions(&self, packet: Packet<'_>, is_wanted: &mut dyn FnMut(i64) -> bool) -> bool {
        Mentions::any(is_wanted, |sink| read(packet, sink))
    }

    fn counter_name(&self, number: i64) -> Option<&str> {
        self.counters.get(number)
    }
}

impl Dialect {
    fn summarise_message(&self, message: Message<'_>, out: &mut String) -> Coverage {
        match message {
            Message::Value(reading) => {
                self.counters.push_value(out, reading.key, reading.value);
                if reading.core != 0 {
                    append!(out, "core {}, ", reading.core);
                }
                out.push_str("at ");
                push_seconds(out, reading.time.0);
                return Coverage::All;
            }
            Message::Definition(d) => {
                append!(
                    out,
                    "key {}, {}: {}, {}",
                    d.key,
                    clean(d.title),
                    clean(d.name),
                    d.class.name()
                );
            }
            Message::Text { text, .. }
            | Message::Marker { text, .. }
            | Message::Image { caption: text, .. }
            | Message::ChannelName { name: text, .. }
            | Message::GroupName(text)
            | Message::ViewName { name: text, .. }
            | Message::Track { name: text, .. } => append!(out, "\"{}\"", clean(text)),
            Message::Job(job) => append!(out, "job {}, \"{}\"", job.job, clean(job.text)),
            Message::JobDependencies { job } | Message::JobStop { job, .. } => {
                append!(out, "job {job}")
            }
            Message::Unknown => out.push_str("skipped by its length"),
        }
        Coverage::Part
    }
}

fn summarise_setup(message: &setup::Message<'_>, out: &mut String) -> Coverage {
    match message {
        setup::Message::Ack | setup::Message::RequestCounters => {}
        setup::Message::Error(text) => append!(out, "\"{}\"", clean(text)),
        setup::Message::Unknown(_, body) => out.push_str(&units::count(body.len(), "byte")),
        setup::Message::Start {
            period_ns,
            flush_ns,
        } => {
            let period = units::period(Duration::from_nanos(period_ns.unsigned_abs().into()));
            let sign = if *period_ns < 0 { "-" } else { "" };
            append!(
                out,
                "every {sign}{period}, flush every {}",
                units::time((*flush_ns).into())
            );
        }
        setup::Message::Counters(offers) => {
            out.push_str(&units::count(offers.len(), "counter"));
            return Coverage::Part;
        }
        setup::Message::Enable(counters) => {
            out.push_str(&units::list(
                counters.iter().map(|counter| clean(counter.name)),
            ));
            return Coverage::Part;
        }
    }
    Coverage::All
}
