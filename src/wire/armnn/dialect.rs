//! Dissecting one connection's packets, with the versions, counter names and labels that it has declared.

use std::sync::Arc;

use parking_lot::RwLock;
use rustc_hash::{FxHashMap, FxHashSet};

use super::metadata::{self, Introduction};
use super::story::Story;
use super::timeline::{self, Guid, ThreadIdSize};
use super::word::Labels;
use super::{Entities, HEADER_LEN, Header, Layout, Version, captions, counters, directory, header};
use crate::append;
use crate::model::{Timestamp, text, units};
use crate::wire::dissect::{CounterNames, Mentions, push_seconds};
use crate::wire::{Captions, Coverage, Dissector, Packet, Reader, Result, Sink};

#[derive(Clone, Debug, Default)]
pub(crate) struct Dialect {
    /// The metadata's packet-version table.
    table: Vec<(Header, Version)>,
    /// The same versions by layout, for a quick lookup on each packet.
    versions: [Option<Version>; Layout::ALL.len()],
    pub(crate) thread_id: ThreadIdSize,
    pub(crate) counters: CounterNames,
    /// The uids of the counters that are levels, and not amounts since the last sample.
    pub(crate) levels: FxHashSet<u16>,
    pub(crate) labels: Labels,
    /// Shared between clones of the dialect. It grows with each inference, and that must not force a copy of the other
    /// fields.
    pub(crate) entities: Arc<RwLock<Entities>>,
}

impl Dialect {
    pub(crate) fn declare(&mut self, table: &[(Header, Version)]) {
        /// A limit on the version table's rows. Arm NN sends 13.
        const MOST_ROWS: usize = 256;
        self.table = table[..table.len().min(MOST_ROWS)].to_vec();
        for (header, version) in table {
            if let Some(layout) = Layout::of(*header) {
                self.versions[layout as usize] = Some(*version);
            }
        }
    }

    pub(crate) fn table(&self) -> &[(Header, Version)] {
        &self.table
    }

    /// The version that the table gives any packet, known to us or not.
    pub(crate) fn declared(&self, header: Header) -> Option<Version> {
        let row = || {
            self.table
                .iter()
                .find(|(listed, _)| *listed == header)
                .map(|(_, version)| *version)
        };
        Layout::of(header).map_or_else(row, |layout| self.version(layout))
    }

    #[inline]
    pub(crate) fn version(&self, layout: Layout) -> Option<Version> {
        self.versions[layout as usize]
    }

    /// The decoder for a packet. One that the table leaves out is read as version 1.
    #[inline]
    pub(crate) fn layout(&self, header: Header) -> Option<Layout> {
        // Metadata carries its own version, and the acknowledgement is sent whatever the table says.
        Layout::of(header).filter(|layout| {
            matches!(layout, Layout::Metadata | Layout::Ack)
                || self.version(*layout).is_none_or(|v| v.major() == 1)
        })
    }

    fn tell_story<S: Sink>(&self, r: &mut Reader<'_, S>, out: &mut String) -> Result<()> {
        let entities = self.entities.read();
        let mut story = Story::new(&self.labels, &entities);
        while !r.is_empty() {
            story.add(&timeline::message(r, self.thread_id)?);
        }
        story.tell(out);
        Ok(())
    }

    /// A reader at the packet's body, if the packet has this layout.
    fn body<'a>(&self, packet: Packet<'a>, layout: Layout) -> Option<Reader<'a, ()>> {
        let mut r = packet.reader(());
        (self.layout(header(&mut r).ok()?)? == layout).then_some(r)
    }

    /// The time and the values of a periodic capture; absent for any other packet, or a malformed one.
    fn capture(&self, packet: Packet<'_>) -> Option<(Timestamp, Vec<(u16, u32)>)> {
        let r = &mut self.body(packet, Layout::PeriodicCapture)?;
        let (time, _) = counters::capture_head(r, false).ok()?;
        let values = std::iter::from_fn(|| counters::capture_value(r).transpose());
        Some((time, values.collect::<Result<_>>().ok()?))
    }

    /// Reads any packet and, given `out`, says what it means.
    fn read<S: Sink>(
        &self,
        r: &mut Reader<'_, S>,
        mut out: Option<&mut String>,
    ) -> Result<Coverage> {
        macro_rules! say {
            ($($format:tt)*) => {
                if let Some(out) = out.as_mut() {
                    append!(out, $($format)*);
                }
            };
        }

        let header = header(r)?;
        let Some(layout) = self.layout(header) else {
            let body = r.rest("body");
            say!(
                "{}, {}",
                header.kind().code(),
                units::count(body.len(), "byte")
            );
            if let Some(version) = Layout::of(header).and_then(|layout| self.version(layout)) {
                say!(" of unknown version {version}");
            }
            return Ok(Coverage::All);
        };

        match layout {
            Layout::Metadata if r.is_empty() && r.position() == HEADER_LEN => {}
            Layout::Metadata => {
                match metadata::read(r)? {
                    Introduction::Known(m) => say!(
                        "{}, pid {}, {}",
                        text::clean(m.process_name),
                        m.pid,
                        text::clean(m.software_version)
                    ),
                    Introduction::UnknownVersion(version) => say!("unknown version {version}"),
                }
                return Ok(Coverage::Part);
            }
            Layout::Directory => {
                let directory = directory::read(r)?;
                let records = directory
                    .categories
                    .iter()
                    .flat_map(|category| &category.counters);
                let counters: u64 = records.map(|c| u64::from(c.max_uid - c.uid) + 1).sum();
                let categories = directory.categories.iter().map(|c| text::clean(c.name));
                say!(
                    "{} in {}",
                    units::count(counters, "counter"),
                    units::list(categories)
                );
                return Ok(Coverage::Part);
            }
            Layout::Ack
            | Layout::RequestDirectory
            | Layout::ActivateTimeline
            | Layout::DeactivateTimeline => r.finish()?,
            Layout::PeriodicSelection => {
                let selection = counters::periodic_selection(r)?;
                say!("{selection}");
            }
            Layout::JobSelection => match counters::job_selection(r)? {
                Some((object, uids)) => say!("job {object:#x}, counters {}", units::list(uids)),
                None => say!("stop"),
            },
            Layout::PeriodicCapture | Layout::PreJobCapture | Layout::PostJobCapture => {
                let (time, job) = counters::capture_head(r, layout != Layout::PeriodicCapture)?;
                if let Some(job) = job {
                    say!("job {job:#x}, ");
                }
                while let Some((uid, value)) = counters::capture_value(r)? {
                    if let Some(out) = out.as_mut() {
                        self.counters.push_value(out, uid.into(), value.into());
                    }
                }
                if let Some(out) = out {
                    out.push_str("at ");
                    push_seconds(out, time.0);
                }
            }
            Layout::TimelineDirectory => {
                let directory = timeline::directory(r)?;
                let messages = units::count(directory.declarations.len(), "message kind");
                say!("stream version {}, {messages}", directory.stream_version);
                return Ok(Coverage::Part);
            }
            Layout::TimelineMessages => {
                match out {
                    Some(out) => self.tell_story(r, out)?,
                    None => {
                        while !r.is_empty() {
                            timeline::message(r, self.thread_id)?;
                        }
                    }
                }
                return Ok(Coverage::Part);
            }
        }
        Ok(Coverage::All)
    }
}

impl Dissector for Dialect {
    fn dissect(&self, packet: Packet<'_>, sink: &mut dyn Sink) -> Result<()> {
        self.read(&mut packet.reader(sink), None).map(drop)
    }

    fn summarise(&self, packet: Packet<'_>, out: &mut String) -> Result<Coverage> {
        self.read(&mut packet.reader(()), Some(out))
    }

    fn mentions(&self, packet: Packet<'_>, is_wanted: &mut dyn FnMut(i64) -> bool) -> bool {
        Mentions::any(is_wanted, |sink| self.read(&mut packet.reader(sink), None))
    }

    fn summarise_change(&self, packet: Packet<'_>, before: Packet<'_>) -> Option<String> {
        let (time, values) = self.capture(packet)?;
        let (_, before) = self.capture(before)?;
        let before: FxHashMap<_, _> = before.into_iter().collect();
        // A repeated delta still means that the counter advanced, so a delta is unchanged only if it is 0.
        let (mut same, changed): (Vec<_>, Vec<_>) = values.into_iter().partition(|(uid, value)| {
            before.get(uid) == Some(value) && (*value == 0 || self.levels.contains(uid))
        });
        same.sort_by_key(|(_, value)| *value == 0);

        let mut out = String::new();
        for (nth, (uid, value)) in changed.iter().chain(&same).enumerate() {
            if nth == changed.len() {
                out.push_str("unchanged: ");
            }
            self.counters
                .push_value(&mut out, (*uid).into(), (*value).into());
        }
        out.push_str("at ");
        push_seconds(&mut out, time.0);
        Some(out)
    }

    fn captions(&self, packet: Packet<'_>) -> Captions {
        let Some(mut r) = self.body(packet, Layout::TimelineMessages) else {
            return Captions::default();
        };
        let next = || {
            Some((
                r.position(),
                timeline::message(&mut r, self.thread_id).ok()?,
            ))
        };
        let messages: Vec<_> = std::iter::from_fn(next).take(Captions::MOST).collect();
        captions::of(&self.labels, &self.entities.read(), &messages)
    }

    fn counter_name(&self, number: i64) -> Option<&str> {
        self.counters.get(number)
    }

    fn guid_label(&self, guid: u64) -> Option<&str> {
        self.labels.get(&Guid(guid)).map(AsRef::as_ref)
    }
}
