//! The state needed to decode one capture's frames (protocol revision, perf events, counter names), and the dissector that uses it.

use super::applications::{Carried, Dissectors, Shifted};
use super::frame::read_frame_with;
use super::{
    Attribute, FrameType, Numbers, PerfSample, PerfTables, Revision, Sideband, Summary, Visitor,
    live, read_frame, xml,
};
use crate::append;
use crate::model::text::clean;
use crate::model::{Direction, Mapping, Task, Timestamp, units};
use crate::wire::dissect::Mentions;
use crate::wire::{
    ByteOrder, CounterNames, Coverage, Dissector, Framing, Packet, Reader, Result, Sink, Value,
    describe,
};

#[derive(Clone, Debug, smart_default::SmartDefault)]
pub(crate) struct Dialect {
    /// Absent until a greeting, captured.xml or the shape of the summary tells.
    pub(crate) revision: Option<Revision>,
    /// Absent if the capture was made with the kernel module.
    #[default(Some(PerfTables::default()))]
    pub(crate) perf: Option<PerfTables>,
    pub(crate) counters: CounterNames,
    pub(crate) applications: Dissectors,
}

impl Dialect {
    /// Guesses the revision from the layout of a summary frame, for a data file without its XML.
    pub(crate) fn revision_shown_by(frame: &[u8]) -> Option<Revision> {
        let reads_cleanly = |revision: &Revision| {
            let r = &mut Reader::quiet(frame, ByteOrder::Little);
            read_frame(r, *revision, None, &mut ()).is_ok()
        };
        match frame.split_first() {
            Some((&code, [0, ..])) if FrameType(code) == FrameType::SUMMARY => {
                Some(Revision::OLDEST)
            }
            Some((&code, [1, ..])) if FrameType(code) == FrameType::SUMMARY => {
                [Revision::WRITTEN, Revision::NEWEST]
                    .into_iter()
                    .find(reads_cleanly)
            }
            _ => None,
        }
    }

    /// Reads a packet. If it is not a frame, its type and body are returned instead.
    /// `numbers` enables the fast path, which reports no fields. Pass it only with the `()` sink.
    #[inline]
    pub(crate) fn read<'a, S: Sink>(
        &self,
        packet: Packet<'a>,
        sink: S,
        numbers: Option<&mut Numbers>,
        visitor: &mut impl Visitor,
    ) -> Result<Option<(u8, &'a [u8])>> {
        let r = &mut Reader::new(packet.bytes, ByteOrder::Little, sink);
        match packet.framing {
            Framing::GatorGreeting => {
                return Ok(Some((0, r.rest_text("greeting")?.trim_ascii_end())));
            }
            Framing::ApcFile => _ = r.u32("length")?,
            _ => {
                let name = |code| match (packet.direction, code) {
                    (Direction::In, live::FRAME) => "frame",
                    _ => packet.kind().name,
                };
                let code = r.envelope("length", name)?;
                if (packet.direction, code) != (Direction::In, live::FRAME) {
                    let body = if r.is_empty() {
                        &[]
                    } else {
                        r.rest_text("body")?
                    };
                    return Ok(Some((code, body)));
                }
            }
        }
        let revision = self.revision.unwrap_or(Revision::NEWEST);
        read_frame_with(r, revision, self.perf.as_ref(), numbers, visitor).map(|()| None)
    }
}

impl Dissector for Dialect {
    fn dissect(&self, packet: Packet<'_>, sink: &mut dyn Sink) -> Result<()> {
        let mut carried = Carried::default();
        self.read(packet, sink as &mut dyn Sink, None, &mut carried)?;
        let Some((source, len)) = carried.0 else {
            return Ok(());
        };

        let offset = packet.bytes.len() - len;
        let Some((inner, dissector)) = self.applications.packet(source, &packet.bytes[offset..])
        else {
            return Ok(());
        };
        sink.field(
            "Arm NN packet",
            offset..packet.bytes.len(),
            Value::Text(inner.kind().name.as_bytes()),
        );
        dissector
            .dissect(inner, &mut Shifted { sink, offset })
            .map_err(|mut error| {
                error.offset += offset;
                error
            })
    }

    fn summarise(&self, packet: Packet<'_>, out: &mut String) -> Result<Coverage> {
        let mut digest = Digest {
            names: &self.counters,
            applications: &self.applications,
            out,
            perf: PerfCounts::default(),
        };
        let body = self.read(packet, (), None, &mut digest)?;
        digest.say_counts();
        match body {
            Some((_, body)) => {
                out.push_str(&xml::outline(body).unwrap_or_else(|| clean(body)));
                return Ok(Coverage::All);
            }
            None if out.is_empty() => out.push_str(&units::count(packet.bytes.len(), "byte")),
            None => out.truncate(out.trim_end_matches(", ").len()),
        }
        Ok(Coverage::Part)
    }

    fn mentions(&self, packet: Packet<'_>, is_wanted: &mut dyn FnMut(i64) -> bool) -> bool {
        Mentions::any(is_wanted, |sink| self.read(packet, sink, None, &mut ()))
    }

    fn counter_name(&self, number: i64) -> Option<&str> {
        self.counters.get(number)
    }

    fn can_carry(&self, packet: Packet<'_>) -> bool {
        packet.kind().name == FrameType::EXTERNAL.name()
    }

    fn carried_kind(&self, packet: Packet<'_>) -> Option<&'static str> {
        let mut carried = Carried::default();
        self.read(packet, (), None, &mut carried).ok()?;
        let (source, len) = carried.0?;
        let bytes = &packet.bytes[packet.bytes.len() - len..];
        Some(self.applications.packet(source, bytes)?.0.kind().name)
    }

    fn guid_label(&self, guid: u64) -> Option<&str> {
        // Only labels have text, and a label's guid is made from its text, so any application's will do.
        self.applications
            .0
            .values()
            .find_map(|(_, dissector)| dissector.guid_label(guid))
    }
}

/// Writes the one-line summary of a frame for the packet list.
struct Digest<'a> {
    names: &'a CounterNames,
    applications: &'a Dissectors,
    out: &'a mut String,
    perf: PerfCounts,
}

/// Records that the summary only counts, since a frame can hold thousands.
#[derive(Clone, Copy, Default)]
struct PerfCounts {
    stacks: u64,
    values: u64,
    switches: u64,
    mappings: u64,
}

impl Digest<'_> {
    fn say_counts(&mut self) {
        let counts = [
            (self.perf.stacks, "stack sample"),
            (self.perf.values, "counter value"),
            (self.perf.switches, "switch record"),
            (self.perf.mappings, "mapping"),
        ];
        let mut words = String::new();
        for (count, noun) in counts {
            if count > 0 {
                append!(words, "{}, ", units::count(count, noun));
            }
        }
        self.out.insert_str(0, &words);
    }

    /// A counter's name where that is known.
    fn counter(&self, key: i64) -> String {
        self.names
            .get(key)
            .map_or_else(|| format!("key {key}"), Into::into)
    }

    fn say(&mut self, part: std::fmt::Arguments<'_>) {
        /// The summary stops at about this length, since a frame can hold a megabyte of messages.
        const ENOUGH: usize = 400;
        if self.out.len() < ENOUGH {
            append!(self.out, "{part}, ");
        }
    }
}

impl Visitor for Digest<'_> {
    fn summary(&mut self, summary: &Summary<'_>) {
        self.say(format_args!(
            "uptime {}",
            units::time(summary.uptime_ns as f64)
        ));
    }

    fn core_name(&mut self, core: i64, _: i64, name: &[u8]) {
        self.say(format_args!("core {core} is {}", clean(name)));
    }

    fn value(&mut self, _: Timestamp, _: i64, _: i64, key: i64, value: i64) {
        self.names.push_value(self.out, key, value);
    }

    fn external(&mut self, source: i64, bytes: Option<&[u8]>) {
        if let Some((packet, dissector)) =
            bytes.and_then(|bytes| self.applications.packet(source, bytes))
        {
            let mut meaning = String::new();
            describe(dissector.as_ref(), packet, &mut meaning);
            return self.say(format_args!(
                "Arm NN source {source}, {}: {meaning}",
                packet.kind().name
            ));
        }
        match bytes {
            Some(bytes) => self.say(format_args!("{} bytes from source {source}", bytes.len())),
            None => self.say(format_args!("source {source} closed")),
        }
    }

    fn attribute(&mut self, key: i64, attribute: Attribute) {
        match self.names.get(key) {
            None if attribute.sampled.is_some() => {
                self.say(format_args!("opened the stack sampler"))
            }
            _ => self.say(format_args!("opened {}", self.counter(key))),
        }
    }

    fn perf_id(&mut self, id: u64, key: i64) {
        self.say(format_args!("id {id} is {}", self.counter(key)));
    }

    fn perf_stack(&mut self, _: &PerfSample, _: Task, _: &[u64]) {
        self.perf.stacks += 1;
    }

    fn perf_sideband(&mut self, _: &PerfSample, task: Task, record: Sideband<'_>) {
        match record {
            Sideband::SwitchedIn | Sideband::SwitchedOut(_) => self.perf.switches += 1,
            Sideband::Mapped(_) => self.perf.mappings += 1,
            Sideband::Counted(..) => self.perf.values += 1,
            Sideband::Named(name) | Sideband::Executed(name) => self.thread_name(task, name),
            Sideband::Forked(_) => self.say(format_args!("thread {} starts", task.thread)),
        }
    }

    fn mapped(&mut self, _: Task, _: &Mapping) {
        self.perf.mappings += 1;
    }

    fn thread_name(&mut self, task: Task, name: &[u8]) {
        self.say(format_args!("thread {} is {}", task.thread, clean(name)));
    }

    fn kernel_symbols(&mut self, text: &[u8]) {
        let lines = memchr::memchr_iter(b'\n', text).count();
        self.say(format_args!("{}", units::count(lines, "kernel symbol")));
    }

    fn perf_lost(&mut self, records: u64) {
        self.say(format_args!("{} lost", units::count(records, "record")));
    }

    fn perf_total(&mut self, _: &PerfSample, _: i64, _: u64, _: u64) {
        self.perf.values += 1;
    }

    fn perf_period(&mut self, _: &PerfSample, _: i64, _: u64) {
        self.perf.values += 1;
    }
}
