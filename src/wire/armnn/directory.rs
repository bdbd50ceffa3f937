//! The counter directory (0/2): devices, counter sets, categories and their counters.

use super::swtrace;
use crate::model::{Class, Interpolation};
use crate::wire::reader::Pointer;
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError};

/// A counter directory (0/2). Its text is borrowed from the packet, and is not yet safe to print.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directory<'a> {
    /// `size` is the number of cores.
    pub devices: Vec<Group<'a>>,
    /// `size` is the number of counters that can be on together.
    pub sets: Vec<Group<'a>>,
    /// Every counter, under its heading.
    pub categories: Vec<Category<'a>>,
    /// Invalid fields of counter records. Those counters are still listed, with a fallback for the field.
    pub(crate) bad_fields: Vec<BadField>,
}

/// A field of a counter's record that holds no usable value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("counter {uid}: {error}, so {instead}")]
pub(crate) struct BadField {
    pub(crate) uid: u16,
    pub(crate) error: WireError,
    /// Describes the fallback that the [`Record`] uses for the field.
    pub(crate) instead: &'static str,
}

/// A device or a counter set: their records are alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group<'a> {
    pub(crate) uid: u16,
    /// A device's cores, or how many counters of a set can be on together.
    pub size: u16,
    /// What it is called, for people.
    pub name: &'a [u8],
}

/// Counters under one heading.
#[derive(Clone, Debug, PartialEq)]
pub struct Category<'a> {
    /// The heading.
    pub name: &'a [u8],
    /// In the order of the packet.
    pub counters: Vec<Record<'a>>,
}

/// A counter. A per-core counter is one record that covers `uid..=max_uid`.
#[derive(Clone, Debug, PartialEq)]
pub struct Record<'a> {
    /// The number by which it, or its first core, is selected.
    pub uid: u16,
    /// The uid of its last core; equal to `uid` if it has only one.
    pub max_uid: u16,
    /// 0 for none.
    pub(crate) device: u16,
    /// 0 for none.
    pub(crate) set: u16,
    pub(crate) class: Class,
    pub(crate) interpolation: Interpolation,
    pub(crate) multiplier: f64,
    /// What it is called, for people.
    pub name: &'a [u8],
    /// What it counts.
    pub description: &'a [u8],
    /// The units of a value once it is multiplied.
    pub units: Option<&'a [u8]>,
}

/// Reads a directory's body. Every offset is checked before it is followed.
pub fn read<'a, S: Sink>(r: &mut Reader<'a, S>) -> Result<Directory<'a>> {
    let body = r.position();
    let mut walk = Walk {
        allowance: r.peek().len().saturating_mul(Walk::SHARING),
        bad_fields: Vec::new(),
    };
    let mut table = |count, offset| Ok((r.halves(count, "reserved")?.0, r.pointer(offset)?));
    let devices = table("device count", "device table offset")?;
    let sets = table("counter set count", "counter set table offset")?;
    let categories = table("category count", "category table offset")?;
    Ok(Directory {
        devices: walk.table(r, body, devices, "device", |walk, r| walk.group(r, "cores"))?,
        sets: walk.table(r, body, sets, "counter set", |walk, r| {
            walk.group(r, "count")
        })?,
        categories: walk.table(r, body, categories, "category", Walk::category)?,
        bad_fields: walk.bad_fields,
    })
}

/// The state of reading one directory. Records can share bytes through their offsets, so a small packet could expand to
/// a huge directory. `allowance` bounds the bytes that are read in all.
struct Walk {
    allowance: usize,
    bad_fields: Vec<BadField>,
}

impl Walk {
    /// How many times its own size a directory may expand to, for encoders that share strings.
    const SHARING: usize = 4;
    /// What following any pointer costs, about the size of the smallest record.
    const STEP: usize = 8;

    fn spend(&mut self, bytes: usize, pointer: Pointer) -> Result<()> {
        let overlap = Problem::Invalid("leads to bytes that too many other records share");
        self.allowance = self
            .allowance
            .checked_sub(bytes)
            .ok_or(pointer.error(overlap))?;
        Ok(())
    }

    fn table<'a, S: Sink, T>(
        &mut self,
        r: &mut Reader<'a, S>,
        base: usize,
        (count, table): (u16, Pointer),
        name: &'static str,
        record: impl Fn(&mut Self, &mut Reader<'a, S>) -> Result<T>,
    ) -> Result<Vec<T>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        r.follow(base, table, |r| {
            let start = r.position();
            let entry = |_| {
                let pointer = r.pointer("record offset")?;
                self.spend(Self::STEP, pointer)?;
                r.follow(start, pointer, |r| r.group(name, |r| record(self, r)))
            };
            (0..count).map(entry).collect()
        })
    }

    fn text<'a, S: Sink>(
        &mut self,
        r: &mut Reader<'a, S>,
        record: usize,
        pointer: Pointer,
        name: &'static str,
    ) -> Result<&'a [u8]> {
        let text = r.follow(record, pointer, |r| swtrace(r, name))?;
        self.spend(text.len() + Self::STEP, pointer)?;
        Ok(text)
    }

    fn group<'a, S: Sink>(
        &mut self,
        r: &mut Reader<'a, S>,
        size: &'static str,
    ) -> Result<Group<'a>> {
        let record = r.position();
        let (uid, size) = r.halves("uid", size)?;
        let name = r.pointer("name offset")?;
        Ok(Group {
            uid,
            size,
            name: self.text(r, record, name, "name")?,
        })
    }

    fn category<'a, S: Sink>(&mut self, r: &mut Reader<'a, S>) -> Result<Category<'a>> {
        let record = r.position();
        let table = (
            r.halves("counter count", "reserved")?.0,
            r.pointer("counter table offset")?,
        );
        let name = r.pointer("name offset")?;
        Ok(Category {
            name: self.text(r, record, name, "name")?,
            counters: self.table(r, record, table, "counter", Self::counter)?,
        })
    }

    fn counter<'a, S: Sink>(&mut self, r: &mut Reader<'a, S>) -> Result<Record<'a>> {
        let record = r.position();
        let (mut max_uid, uid) = r.halves("max uid", "uid")?;
        let mut bad = |at, field, problem, instead| {
            self.bad_fields.push(BadField {
                uid,
                error: WireError::new(record + at, field, problem),
                instead,
            });
        };
        if max_uid < uid {
            bad(
                0,
                "max uid",
                Problem::OutOfRange(max_uid.into()),
                "it is taken to have one core",
            );
            max_uid = uid;
        }

        let (device, set) = r.halves("device", "counter set")?;
        let (class, interpolation) = r.halves("class", "interpolation")?;
        if class > 1 {
            bad(
                8,
                "class",
                Problem::Unknown(class.into()),
                "its values are shown as levels",
            );
        }
        if interpolation > 1 {
            bad(
                8,
                "interpolation",
                Problem::Unknown(interpolation.into()),
                "it is charted in steps",
            );
        }
        let class = if class == 0 {
            Class::Delta
        } else {
            Class::Absolute
        };
        let interpolation = if interpolation == 0 {
            Interpolation::Linear
        } else {
            Interpolation::Step
        };

        let mut multiplier =
            f64::from_bits(r.u64_as("multiplier", |bits| Value::Float(f64::from_bits(bits)))?);
        if !multiplier.is_normal() {
            bad(
                12,
                "multiplier",
                Problem::Invalid("is zero or not a number"),
                "its values are shown raw",
            );
            multiplier = 1.0;
        }

        let name = r.pointer("name offset")?;
        let description = r.pointer("description offset")?;
        let units = r.pointer("units offset")?;
        Ok(Record {
            uid,
            max_uid,
            device,
            set,
            class,
            interpolation,
            multiplier,
            name: self.text(r, record, name, "name")?,
            description: self.text(r, record, description, "description")?,
            units: match units.offset {
                0 => None,
                _ => Some(self.text(r, record, units, "units")?),
            },
        })
    }
}
