//! Dissecting packets for display: a one-line summary, and a tree of fields with their byte ranges.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{FieldRole, Framing, Packet, Result, Sink, Value, WireError, armnn::Version};
use crate::append;
use crate::model::{text, units};

/// The most fields listed for one packet. Arm NN's largest packets have under a thousand.
const MAX_FIELDS: usize = 50_000;

/// Reads one target's packets, with what its earlier packets declared: versions, names, sizes.
pub trait Dissector: Send + Sync {
    /// Reports each field to `sink`. Fields before an error are still reported.
    fn dissect(&self, packet: Packet<'_>, sink: &mut dyn Sink) -> Result<()>;

    /// Appends the packet's meaning, and says whether that tells all of it.
    fn summarise(&self, packet: Packet<'_>, out: &mut String) -> Result<Coverage>;

    /// Whether any field of the packet names a counter that `is_wanted` accepts.
    fn mentions(&self, packet: Packet<'_>, is_wanted: &mut dyn FnMut(i64) -> bool) -> bool;

    fn counter_name(&self, number: i64) -> Option<&str>;

    /// Whether packets of the same kind as this one can carry a packet of another protocol, as gator's frames carry Arm NN's.
    fn can_carry(&self, _packet: Packet<'_>) -> bool {
        false
    }

    /// The name of the kind of packet that this one carries.
    fn carried_kind(&self, _packet: Packet<'_>) -> Option<&'static str> {
        None
    }

    fn guid_label(&self, _guid: u64) -> Option<&str> {
        None
    }

    /// A summary that lists first the values that differ from the packet `before`. Absent unless both are counter
    /// captures.
    fn summarise_change(&self, _packet: Packet<'_>, _before: Packet<'_>) -> Option<String> {
        None
    }

    /// Extra text for the field tree that depends on more than one field, such as the names of guids.
    fn captions(&self, _packet: Packet<'_>) -> Captions {
        Captions::default()
    }
}

/// Descriptive text for the guids and the field groups of one packet.
#[derive(Debug, Default)]
pub struct Captions {
    /// What each guid stands for.
    pub(crate) guids: FxHashMap<u64, String>,
    /// A sentence to show for a group instead of the list of its fields, by the group's offset.
    pub(crate) sentences: FxHashMap<usize, String>,
}

impl Captions {
    /// No tree lists more groups than this.
    pub(crate) const MOST: usize = MAX_FIELDS / 3;
}

/// The sink behind [`Dissector::mentions`]. It is a concrete type, so the compiler removes the code for all other
/// fields.
pub(super) struct Mentions<'a> {
    is_wanted: &'a mut dyn FnMut(i64) -> bool,
    found: &'a mut bool,
}

impl Mentions<'_> {
    /// Runs `read`, and returns whether it met a wanted counter. In a malformed packet, the fields before the error
    /// still count.
    #[inline]
    pub(crate) fn any<T>(
        is_wanted: &mut dyn FnMut(i64) -> bool,
        read: impl FnOnce(Mentions<'_>) -> Result<T>,
    ) -> bool {
        let mut found = false;
        _ = read(Mentions {
            is_wanted,
            found: &mut found,
        });
        found
    }
}

impl Sink for Mentions<'_> {
    #[inline]
    fn field(&mut self, _: &'static str, _: Range<usize>, value: Value<'_>) {
        if let Value::Counter(number) = value {
            *self.found = *self.found || (self.is_wanted)(number);
        }
    }
}

/// How much of a packet its one-line summary covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// The field tree would add nothing.
    All,
    /// The field tree has more.
    Part,
    /// The packet cannot be read, and the line says why.
    Malformed,
}

/// Replaces `out` with one line that says what `packet` means, or why it cannot be read.
pub fn describe(dissector: &dyn Dissector, packet: Packet<'_>, out: &mut String) -> Coverage {
    out.clear();
    if packet.framing == Framing::Raw {
        out.push_str(&units::count(packet.bytes.len(), "byte"));
        return Coverage::All;
    }
    dissector.summarise(packet, out).unwrap_or_else(|error| {
        out.clear();
        append!(out, "malformed: {error}");
        Coverage::Malformed
    })
}

/// The names of counters, by the numbers that the wire gives them.
#[derive(Clone, Debug, Default)]
pub(crate) struct CounterNames {
    /// Each counter's name, and whether another counter has had the same name.
    names: FxHashMap<i64, (Arc<str>, bool)>,
    /// The first counter that had each name.
    numbers: FxHashMap<Arc<str>, i64>,
}

impl CounterNames {
    /// A line lists no more values once it is this long. Arm NN's largest capture fits.
    const LINE: usize = 64 << 10;

    pub(crate) fn insert(&mut self, number: i64, name: &str) {
        if self.get(number) == Some(name) {
            return;
        }
        if let Some((old, _)) = self.names.get(&number)
            && self.numbers.get(old) == Some(&number)
        {
            self.numbers.remove(old);
        }

        let name = Arc::<str>::from(name);
        let first = *self.numbers.entry(Arc::clone(&name)).or_insert(number);
        if let Some((_, is_shared)) = self.names.get_mut(&first) {
            *is_shared = true;
        }
        self.names.insert(number, (name, first != number));
    }

    pub(crate) fn get(&self, number: i64) -> Option<&str> {
        self.names.get(&number).map(|(name, _)| name.as_ref())
    }

    /// Appends `name=value, `. It avoids `format!` for speed, because `--echo` spends most of its time here.
    pub(super) fn push_value(&self, out: &mut String, number: i64, value: i64) {
        if out.len() < Self::LINE {
            let mut digits = itoa::Buffer::new();
            match self.names.get(&number) {
                Some((name, false)) => out.push_str(name),
                Some((name, true)) => out.extend([name, " #", digits.format(number)]),
                None => out.push_str(digits.format(number)),
            }
            out.push('=');
            out.push_str(digits.format(value));
            out.push_str(", ");
        }
    }
}

/// Appends a moment on the target's clock, as seconds with every digit.
pub(crate) fn push_seconds(out: &mut String, nanos: i64) {
    let mut digits = itoa::Buffer::new();
    if nanos < 0 {
        out.push('-');
    }
    out.push_str(digits.format(nanos.unsigned_abs() / 1_000_000_000));
    out.push('.');
    out.push_str(&digits.format(nanos.unsigned_abs() % 1_000_000_000 + 1_000_000_000)[1..]);
}

#[derive(Clone, Debug, PartialEq, Eq, Default)]
pub struct Field {
    pub(crate) name: &'static str,
    /// The value as text. For a group, a one-line list of its fields.
    pub value: String,
    pub range: Range<usize>,
    pub(crate) depth: usize,
    pub is_group: bool,
    pub(crate) role: FieldRole,
}

/// Every field of one packet, each group before its members.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldTree {
    /// In the order in which they were read.
    pub fields: Vec<Field>,
    /// How many fields did not fit.
    pub(crate) omitted: usize,
    /// What stopped the reading, after the fields that are listed.
    pub error: Option<WireError>,
}

impl FieldTree {
    /// Dissects one packet. It allocates for each field, so it is for packets that are looked at.
    pub fn of(dissector: &dyn Dissector, packet: Packet<'_>) -> Self {
        let mut builder = Builder {
            dissector,
            captions: dissector.captions(packet),
            tree: Self::default(),
            open: Vec::new(),
        };
        if packet.framing == Framing::Raw {
            builder.field(
                "raw bytes",
                0..packet.bytes.len(),
                Value::Bytes(packet.bytes.len()),
            );
        } else {
            builder.tree.error = dissector.dissect(packet, &mut builder).err();
        }
        builder.tree
    }

    /// The narrowest field that holds the byte at `offset`.
    pub(crate) fn field_at(&self, offset: usize) -> Option<usize> {
        let holders = self.fields.iter().enumerate();
        let holders = holders.filter(|(_, field)| !field.is_group && field.range.contains(&offset));
        holders
            .min_by_key(|(_, field)| field.range.len())
            .map(|(index, _)| index)
    }
}

struct Builder<'d> {
    dissector: &'d dyn Dissector,
    captions: Captions,
    tree: FieldTree,
    /// The groups being filled; `None` for one that did not fit.
    open: Vec<Option<usize>>,
}

impl Builder<'_> {
    /// The longest digest of a group.
    const DIGEST: usize = 200;

    fn has_room(&mut self) -> bool {
        let room = self.tree.fields.len() < MAX_FIELDS;
        self.tree.omitted += usize::from(!room);
        room
    }

    fn show(&self, value: Value<'_>) -> String {
        let labelled = |number: String, label: Option<&str>| match label {
            Some(label) => format!("{number} ({label})"),
            None => number,
        };
        match value {
            Value::Unsigned(number) => number.to_string(),
            Value::Signed(number) => number.to_string(),
            Value::Hex(number) => format!("{number:#x}"),
            Value::Float(number) => format!("{number:?}"),
            Value::Named(number, name) => labelled(number.to_string(), Some(name)),
            Value::Word(word) => word.into(),
            Value::Bits(number, ..) => number.to_string(),
            Value::Version(word) => Version(word).to_string(),
            Value::Micros(micros) => units::period(Duration::from_micros(micros)),
            Value::Nanos(nanos) => format!("{nanos} ns"),
            Value::Time(nanos) => {
                let mut seconds = String::new();
                push_seconds(&mut seconds, nanos);
                seconds + " s"
            }
            Value::Counter(number) => {
                labelled(number.to_string(), self.dissector.counter_name(number))
            }
            Value::Guid(guid) => {
                let caption = self.captions.guids.get(&guid).map(String::as_str);
                labelled(
                    format!("{guid:#x}"),
                    caption.or_else(|| self.dissector.guid_label(guid)),
                )
            }
            Value::Text(bytes) => format!("\"{}\"", text::clean(bytes)),
            Value::Bytes(len) => units::count(len, "byte"),
        }
    }

    /// Extends the innermost open group's byte range to cover a member, and adds the member to the group's one-line
    /// summary.
    fn adopt(&mut self, range: &Range<usize>, digest: Option<(&str, &str)>) {
        let Some(Some(group)) = self.open.last() else {
            return;
        };
        let group = &mut self.tree.fields[*group];
        if group.range.is_empty() {
            group.range = range.clone();
        } else if !range.is_empty() {
            group.range = group.range.start.min(range.start)..group.range.end.max(range.end);
        }
        if let Some((name, value)) = digest
            && group.value.len() < Self::DIGEST
        {
            let separator = if group.value.is_empty() { "" } else { ", " };
            append!(group.value, "{separator}{name} {value}");
        }
    }
}

impl Sink for Builder<'_> {
    fn field(&mut self, name: &'static str, range: Range<usize>, value: Value<'_>) {
        if !self.has_room() {
            return;
        }
        let mut shown = self.show(value);
        // Leave offsets, lengths and padding out of the group's summary, where they would crowd out the useful fields.
        let is_layout_only = ["offset", "reserved", "padding", " length"]
            .iter()
            .any(|end| name.ends_with(end));
        self.adopt(&range, (!is_layout_only).then_some((name, &shown)));
        if let Value::Bits(_, high, low) = value {
            append!(shown, "  [bits {high}..{low}]");
        }
        let depth = self.open.len();
        self.tree.fields.push(Field {
            name,
            value: shown,
            range,
            depth,
            ..Field::default()
        });
    }

    fn open(&mut self, name: &'static str, role: FieldRole) {
        let index = self.has_room().then_some(self.tree.fields.len());
        let depth = self.open.len();
        let group = Field {
            name,
            depth,
            is_group: true,
            role,
            ..Field::default()
        };
        self.tree.fields.extend(index.map(|_| group));
        self.open.push(index);
    }

    fn close(&mut self) {
        if let Some(Some(group)) = self.open.pop() {
            let group = &mut self.tree.fields[group];
            let range = group.range.clone();
            if let Some(sentence) = self.captions.sentences.remove(&range.start) {
                group.value = sentence;
            }
            self.adopt(&range, None);
        }
    }
}
