//! Writing every packet of the pipe, in either byte order.

use super::directory::{Category, Directory, Group, Record};
use super::metadata::{FIXED_LEN, Metadata};
use super::timeline::{self, Declaration, Message, ThreadIdSize};
use super::{HEADER_LEN, Header, Layout, PIPE_MAGIC};
use crate::model::{Class, Interpolation, Timestamp};
use crate::wire::ByteOrder;

/// Appends packets to a buffer.
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    order: ByteOrder,
    /// The packets written so far, back to back.
    pub bytes: Vec<u8>,
}

const fn declare(id: u32, words: [&'static str; 4]) -> Declaration<'static> {
    let [name, display_name, argument_types, argument_names] = words;
    Declaration {
        id,
        name: name.as_bytes(),
        display_name: display_name.as_bytes(),
        argument_types: argument_types.as_bytes(),
        argument_names: argument_names.as_bytes(),
    }
}

/// The five messages, as Arm NN declares them.
pub(crate) const DECLARATIONS: [Declaration<'static>; 5] = [
    declare(0, ["declareLabel", "declare label", "ps", "guid,value"]),
    declare(1, ["declareEntity", "declare entity", "p", "guid"]),
    declare(
        2,
        [
            "declareEventClass",
            "declare event class",
            "pp",
            "guid,nameGuid",
        ],
    ),
    declare(
        3,
        [
            "declareRelationship",
            "declare relationship",
            "Ipppp",
            "relationshipType,relationshipGuid,headGuid,tailGuid,attributeGuid",
        ],
    ),
    declare(
        4,
        [
            "declareEvent",
            "declare event",
            "@tp",
            "timestamp,threadId,eventGuid",
        ],
    ),
];

impl Encoder {
    /// An empty encoder that writes numbers in this order.
    pub fn new(order: ByteOrder) -> Self {
        Self {
            order,
            bytes: Vec::new(),
        }
    }

    /// Hands over what has been written, and starts afresh.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.bytes)
    }

    /// Appends any packet. The body is copied as it is, whatever the byte order.
    pub fn raw(&mut self, header: Header, body: &[u8]) -> &mut Self {
        self.packet(header, |e| e.bytes.extend_from_slice(body))
    }

    /// A packet without a body, such as the acknowledgement.
    pub fn bare(&mut self, layout: Layout) -> &mut Self {
        self.raw(layout.header(), &[])
    }

    /// Appends stream metadata (0/0).
    pub fn metadata(&mut self, metadata: &Metadata<'_>) -> &mut Self {
        self.packet(Layout::Metadata.header(), |e| {
            for word in [
                PIPE_MAGIC,
                metadata.version.0,
                metadata.max_data_length,
                metadata.pid,
            ] {
                e.u32(word);
            }
            let pool = [
                metadata.software_info,
                metadata.hardware_version,
                metadata.software_version,
                metadata.process_name,
            ];
            let mut offset = FIXED_LEN;
            for text in pool {
                e.u32(offset as u32);
                offset += text.len() + 1;
            }
            e.u32(offset as u32);
            e.u32(0);
            for text in pool {
                e.bytes.extend(text.iter().chain(&[0]));
            }
            e.halves(metadata.packet_versions.len() as u16, 0);
            for (header, version) in &metadata.packet_versions {
                e.u32(header.word());
                e.u32(version.0);
            }
        })
    }

    /// Appends a counter directory (0/2).
    pub fn directory(&mut self, directory: &Directory<'_>) -> &mut Self {
        self.packet(Layout::Directory.header(), |e| {
            let body = e.bytes.len();
            let counts = [
                directory.devices.len(),
                directory.sets.len(),
                directory.categories.len(),
            ];
            let slots = counts.map(|count| {
                e.halves(count as u16, 0);
                (e.reserve(1), count)
            });
            let [devices, sets, categories] = slots.map(|(slot, count)| {
                e.point_here(slot, body);
                e.reserve(count)
            });
            e.records(devices, &directory.devices, Self::group);
            e.records(sets, &directory.sets, Self::group);
            e.records(categories, &directory.categories, Self::category);
        })
    }

    /// Appends a periodic selection (0/4), or its echo.
    pub fn periodic_selection(&mut self, micros: u32, uids: &[u16]) -> &mut Self {
        self.packet(Layout::PeriodicSelection.header(), |e| {
            e.u32(micros);
            for uid in uids {
                e.u16(*uid);
            }
        })
    }

    /// Appends a per-job selection (0/5).
    pub fn job_selection(&mut self, object: u64, uids: &[u16]) -> &mut Self {
        self.packet(Layout::JobSelection.header(), |e| {
            e.u64(object);
            for uid in uids {
                e.u16(*uid);
            }
        })
    }

    /// A periodic capture, or with `job` the per-job capture of that layout and object.
    pub fn capture(
        &mut self,
        time: Timestamp,
        job: Option<(Layout, u64)>,
        values: impl IntoIterator<Item = (u16, u32)>,
    ) -> &mut Self {
        self.packet(
            job.map_or(Layout::PeriodicCapture, |(layout, _)| layout)
                .header(),
            |e| {
                e.u64(time.0 as u64);
                if let Some((_, object)) = job {
                    e.u64(object);
                }
                for (uid, value) in values {
                    e.u16(uid);
                    e.u32(value);
                }
            },
        )
    }

    /// Appends a timeline directory (1/0).
    pub fn timeline_directory(&mut self, directory: &timeline::Directory<'_>) -> &mut Self {
        self.packet(Layout::TimelineDirectory.header(), |e| {
            e.bytes
                .extend([directory.stream_version, 8, directory.thread_id as u8]);
            e.u32(directory.declarations.len() as u32);
            for d in &directory.declarations {
                e.u32(d.id);
                for text in [d.name, d.display_name, d.argument_types, d.argument_names] {
                    e.swtrace(text);
                }
            }
        })
    }

    /// As many packets of at most `limit` bytes as the messages need.
    pub fn timeline_messages(
        &mut self,
        messages: &[Message<'_>],
        thread_id: ThreadIdSize,
        limit: usize,
    ) -> &mut Self {
        let mut messages = messages.iter().peekable();
        while let Some(first) = messages.next() {
            let end = self.bytes.len() + limit;
            self.packet(Layout::TimelineMessages.header(), |e| {
                e.message(first, thread_id);
                while let Some(message) = messages.peek() {
                    let before = e.bytes.len();
                    e.message(message, thread_id);
                    if e.bytes.len() > end {
                        return e.bytes.truncate(before);
                    }
                    messages.next();
                }
            });
        }
        self
    }

    fn message(&mut self, message: &Message<'_>, thread_id: ThreadIdSize) {
        self.u32(message.id());
        match *message {
            Message::Label { guid, text } => {
                self.u64(guid.0);
                self.swtrace(text);
            }
            Message::Entity(guid) => self.u64(guid.0),
            Message::EventClass { guid, name } => {
                self.u64(guid.0);
                self.u64(name.0);
            }
            Message::Relationship(r) => {
                self.u32(r.link as u32);
                for guid in [r.guid, r.head, r.tail, r.attribute] {
                    self.u64(guid.0);
                }
            }
            Message::Event { time, thread, guid } => {
                self.u64(time.0 as u64);
                match thread_id {
                    ThreadIdSize::Four => self.u32(thread as u32),
                    ThreadIdSize::Eight => self.u64(thread),
                }
                self.u64(guid.0);
            }
        }
    }

    fn group(&mut self, group: &Group<'_>) {
        self.halves(group.uid, group.size);
        self.u32(8);
        self.swtrace(group.name);
    }

    fn category(&mut self, category: &Category<'_>) {
        let record = self.bytes.len();
        self.halves(category.counters.len() as u16, 0);
        self.u32(12);
        let name = self.reserve(1);
        let table = self.reserve(category.counters.len());
        self.point_here(name, record);
        self.swtrace(category.name);
        self.records(table, &category.counters, Self::counter);
    }

    fn counter(&mut self, counter: &Record<'_>) {
        let record = self.bytes.len();
        self.halves(counter.max_uid, counter.uid);
        self.halves(counter.device, counter.set);
        self.halves(
            (counter.class != Class::Delta).into(),
            (counter.interpolation == Interpolation::Step).into(),
        );
        self.u64(counter.multiplier.to_bits());
        let slots = self.reserve(3);
        let texts = [counter.name, counter.description]
            .into_iter()
            .chain(counter.units);
        for (index, text) in texts.enumerate() {
            self.point_here(slots + 4 * index, record);
            self.swtrace(text);
        }
    }

    fn records<T>(&mut self, table: usize, records: &[T], write: fn(&mut Self, &T)) {
        for (index, record) in records.iter().enumerate() {
            self.point_here(table + 4 * index, table);
            write(self, record);
        }
    }

    fn packet(&mut self, header: Header, body: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.bytes.len();
        self.u32(header.word());
        let length = self.reserve(1);
        body(self);
        self.point_here(length, start + HEADER_LEN);
        self
    }

    /// Leaves room for words that are not known yet, and returns where.
    fn reserve(&mut self, words: usize) -> usize {
        let start = self.bytes.len();
        self.bytes.resize(start + 4 * words, 0);
        start
    }

    /// Fills a reserved word with the distance from `base` to the end.
    fn point_here(&mut self, slot: usize, base: usize) {
        let word = self
            .order
            .arrange(((self.bytes.len() - base) as u32).to_le_bytes());
        self.bytes[slot..slot + 4].copy_from_slice(&word);
    }

    fn swtrace(&mut self, text: &[u8]) {
        self.u32(text.len() as u32 + 1);
        self.bytes.extend_from_slice(text);
        self.bytes.extend_from_slice(&[0; 4][text.len() % 4..]);
    }

    fn halves(&mut self, high: u16, low: u16) {
        self.u32(u32::from(high) << 16 | u32::from(low));
    }

    fn u16(&mut self, value: u16) {
        self.bytes.extend(self.order.arrange(value.to_le_bytes()));
    }

    fn u32(&mut self, value: u32) {
        self.bytes.extend(self.order.arrange(value.to_le_bytes()));
    }

    fn u64(&mut self, value: u64) {
        self.bytes.extend(self.order.arrange(value.to_le_bytes()));
    }
}
