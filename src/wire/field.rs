//! The values that packet decoders report for each field, and the `Sink` trait that receives them.

use std::ops::Range;

/// A field's value, with enough type to show it well.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    Unsigned(u64),
    Signed(i64),
    Hex(u64),
    Float(f64),
    /// A number with a meaning.
    Named(i64, &'static str),
    /// A meaning whose number would say nothing.
    Word(&'static str),
    /// Some bits of a word: the value, then the highest and lowest bit.
    Bits(u32, u8, u8),
    Version(u32),
    Micros(u64),
    Nanos(i64),
    /// A moment on the target's clock.
    Time(i64),
    /// The number by which the wire names a counter.
    Counter(i64),
    Guid(u64),
    Text(&'a [u8]),
    Bytes(usize),
}

/// What a group of fields is for, which decides how it is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FieldRole {
    /// Nothing special.
    #[default]
    Plain,
    /// The packet's header.
    Header,
    /// One of many counter samples, for which the group's one-line summary is enough.
    Sample,
}

/// Receives each field as a packet is decoded. The `()` sink ignores them, and compiles to nothing.
pub trait Sink {
    fn field(&mut self, name: &'static str, range: Range<usize>, value: Value<'_>);
    /// Fields up to the matching `close` belong together.
    fn open(&mut self, _name: &'static str, _role: FieldRole) {}
    fn close(&mut self) {}
    /// False if the fields go nowhere, so that a layout may pass over what only a person would want.
    fn is_shown(&self) -> bool {
        true
    }
}

impl Sink for () {
    #[inline]
    fn field(&mut self, _: &'static str, _: Range<usize>, _: Value<'_>) {}

    #[inline]
    fn is_shown(&self) -> bool {
        false
    }
}

impl Sink for &mut dyn Sink {
    fn field(&mut self, name: &'static str, range: Range<usize>, value: Value<'_>) {
        (**self).field(name, range, value);
    }

    fn open(&mut self, name: &'static str, role: FieldRole) {
        (**self).open(name, role);
    }

    fn close(&mut self) {
        (**self).close();
    }
}
