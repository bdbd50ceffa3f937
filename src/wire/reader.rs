//! The bounds-checked cursor through which every packet layout is read.
//!
//! A layout is a function that reads a packet's fields in order. With `()` as its sink it only decodes; with another
//! sink it also reports each field, for the inspector.

use super::{ByteOrder, FieldRole, Problem, Result, Sink, Value, WireError, packed};

/// A position in a packet. Each read names its field and reports it to the sink.
pub struct Reader<'a, S> {
    packet: &'a [u8],
    /// The unread part of the current region, which ends at `end`.
    rest: &'a [u8],
    end: usize,
    order: ByteOrder,
    sink: S,
}

/// For each width, defines a reader such as `u32`, and one such as `u32_as` that also says how to show the value.
macro_rules! fixed_width {
    ($($plain:ident $shown:ident: $int:ty),*) => {$(
        #[inline]
        #[allow(dead_code, reason = "not every width is read in both forms")]
        pub(crate) fn $plain(&mut self, name: &'static str) -> Result<$int> {
            self.$shown(name, |value| Value::Unsigned(value.into()))
        }

        #[inline]
        pub(crate) fn $shown(
            &mut self,
            name: &'static str,
            show: impl FnOnce($int) -> Value<'static>,
        ) -> Result<$int> {
            let start = self.position();
            let Some((bytes, rest)) = self.rest.split_first_chunk() else {
                return Err(self.short(name, size_of::<$int>()));
            };
            let value = match self.order {
                ByteOrder::Little => <$int>::from_le_bytes(*bytes),
                ByteOrder::Big => <$int>::from_be_bytes(*bytes),
            };
            self.rest = rest;
            self.report(name, start, show(value));
            Ok(value)
        }
    )*};
}

impl<'a> Reader<'a, ()> {
    /// A reader that only decodes.
    #[inline]
    pub fn quiet(packet: &'a [u8], order: ByteOrder) -> Self {
        Self::new(packet, order, ())
    }

    /// Fast path for a long loop: runs `read` on a copy of the reader that can stay in registers, compiled once for
    /// each byte order. It saves 8% of decoding a timeline, which a flood needs to stay near the floor.
    #[inline(always)]
    pub(crate) fn with_constant_order<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let copy = |order| Self { order, ..*self };
        let (mut little, mut big) = (copy(ByteOrder::Little), copy(ByteOrder::Big));
        let outcome;
        (outcome, self.rest) = match self.order {
            ByteOrder::Little => (read(&mut little), little.rest),
            ByteOrder::Big => (read(&mut big), big.rest),
        };
        outcome
    }
}

impl<'a, S: Sink> Reader<'a, S> {
    #[inline]
    pub(crate) fn new(packet: &'a [u8], order: ByteOrder, sink: S) -> Self {
        Self {
            packet,
            rest: packet,
            end: packet.len(),
            order,
            sink,
        }
    }

    fixed_width!(u8 u8_as: u8, u16 u16_as: u16, u32 u32_as: u32, u64 u64_as: u64);

    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    /// What has not been read yet.
    #[inline]
    pub fn peek(&self) -> &'a [u8] {
        self.rest
    }

    /// Whether the packet, or the part being read, is used up.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn order(&self) -> ByteOrder {
        self.order
    }

    #[inline]
    fn short(&self, field: &'static str, need: usize) -> WireError {
        WireError::new(
            self.position(),
            field,
            Problem::Short {
                need,
                left: self.rest.len(),
            },
        )
    }

    /// Reports what was read since `start` as a field.
    #[inline]
    pub(crate) fn report(&mut self, name: &'static str, start: usize, value: Value<'_>) {
        self.sink.field(name, start..self.position(), value);
    }

    /// For a layout that cannot give its reads to [`group`](Self::group) as a closure.
    #[inline]
    pub(crate) fn sink(&mut self) -> &mut S {
        &mut self.sink
    }

    /// Groups the fields that `read` reports under one name.
    #[inline(always)]
    pub(crate) fn group<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.group_as(FieldRole::Plain, name, read)
    }

    /// As [`group`](Self::group), for a group with a role, such as the header.
    /// It is always inlined, as part of the fast path for timeline messages.
    #[inline(always)]
    pub(crate) fn group_as<T>(
        &mut self,
        role: FieldRole,
        name: &'static str,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.sink.open(name, role);
        let result = read(self);
        self.sink.close();
        result
    }

    /// A word made of bit fields, each given as a name and its highest and lowest bit.
    #[inline]
    pub(crate) fn bits<const N: usize>(
        &mut self,
        name: &'static str,
        parts: [(&'static str, u8, u8); N],
    ) -> Result<[u32; N]> {
        let start = self.position();
        let word = self
            .order
            .word_at(self.rest, 0)
            .ok_or_else(|| self.short(name, 4))?;
        self.rest = &self.rest[4..];
        let mut values = [0; N];
        for (value, (part, high, low)) in values.iter_mut().zip(parts) {
            *value = word >> low & u32::MAX >> (31 - (high - low));
            let (first, last) = match self.order {
                ByteOrder::Little => (low / 8, high / 8),
                ByteOrder::Big => (3 - high / 8, 3 - low / 8),
            };
            let range = start + usize::from(first)..start + usize::from(last) + 1;
            self.sink.field(part, range, Value::Bits(*value, high, low));
        }
        Ok(values)
    }

    /// A word that holds two 16-bit numbers.
    pub(crate) fn halves(&mut self, high: &'static str, low: &'static str) -> Result<(u16, u16)> {
        let [high, low] = self.bits(high, [(high, 31, 16), (low, 15, 0)])?;
        Ok((high as u16, low as u16))
    }

    /// The type byte and size word that gator's streams put before each message.
    #[inline]
    pub(crate) fn envelope(
        &mut self,
        size: &'static str,
        name: impl Fn(u8) -> &'static str,
    ) -> Result<u8> {
        self.group_as(FieldRole::Header, "header", |r| {
            let code = r.u8_as("type", |code| Value::Named(code.into(), name(code)))?;
            r.u32(size).map(|_| code)
        })
    }

    #[inline]
    pub(crate) fn packed(&mut self, name: &'static str) -> Result<i64> {
        self.packed_as(name, Value::Signed)
    }

    #[inline]
    pub(crate) fn packed_as(
        &mut self,
        name: &'static str,
        show: impl FnOnce(i64) -> Value<'static>,
    ) -> Result<i64> {
        let start = self.position();
        let (value, len) = packed::decode_within(self.packet, start..self.end)
            .map_err(|why| WireError::new(start, name, why))?;
        self.rest = &self.rest[len..];
        self.report(name, start, show(value));
        Ok(value)
    }

    /// As [`packed_as`](Self::packed_as), for a number that must fit in a narrower type.
    #[inline]
    pub(crate) fn packed_into<T: TryFrom<i64>>(
        &mut self,
        name: &'static str,
        show: impl FnOnce(i64) -> Value<'static>,
    ) -> Result<T> {
        let start = self.position();
        let wide = self.packed_as(name, show)?;
        T::try_from(wide).map_err(|_| WireError::new(start, name, Problem::OutOfRange(wide)))
    }

    /// Passes over `count` packed integers, as one field.
    #[inline]
    pub(crate) fn skip_packed(&mut self, name: &'static str, count: usize) -> Result<()> {
        if count > 0 {
            let len = packed::span(self.rest, count).unwrap_or(self.rest.len() + 1);
            self.bytes(name, len)?;
        }
        Ok(())
    }

    /// A packed count of items. Each item takes at least a byte, so a count above the bytes that are left is an error.
    pub(crate) fn packed_count(&mut self, name: &'static str) -> Result<usize> {
        let start = self.position();
        let count = self.packed(name)?;
        let fits = usize::try_from(count)
            .ok()
            .filter(|count| *count <= self.rest.len());
        fits.ok_or(WireError::new(start, name, Problem::OutOfRange(count)))
    }

    /// A packed length, then that much text.
    pub(crate) fn counted_text(&mut self, name: &'static str) -> Result<&'a [u8]> {
        let len = self.packed_count("string length")?;
        self.text(name, len)
    }

    /// Takes `len` bytes without reporting them as a field. `name` is for the error.
    #[inline]
    pub(crate) fn take(&mut self, name: &'static str, len: usize) -> Result<&'a [u8]> {
        let (bytes, rest) = self
            .rest
            .split_at_checked(len)
            .ok_or_else(|| self.short(name, len))?;
        self.rest = rest;
        Ok(bytes)
    }

    #[inline]
    pub(crate) fn bytes(&mut self, name: &'static str, len: usize) -> Result<&'a [u8]> {
        let start = self.position();
        let bytes = self.take(name, len)?;
        self.report(name, start, Value::Bytes(len));
        Ok(bytes)
    }

    pub(crate) fn text(&mut self, name: &'static str, len: usize) -> Result<&'a [u8]> {
        let start = self.position();
        let text = self.take(name, len)?;
        self.report(name, start, Value::Text(text));
        Ok(text)
    }

    /// Whatever is left, as opaque bytes.
    #[inline]
    pub(crate) fn rest(&mut self, name: &'static str) -> &'a [u8] {
        let start = self.position();
        let bytes = std::mem::take(&mut self.rest);
        if !bytes.is_empty() {
            self.report(name, start, Value::Bytes(bytes.len()));
        }
        bytes
    }

    pub(crate) fn rest_text(&mut self, name: &'static str) -> Result<&'a [u8]> {
        self.text(name, self.rest.len())
    }

    /// Text that ends with a NUL.
    pub(crate) fn cstr(&mut self, name: &'static str) -> Result<&'a [u8]> {
        let start = self.position();
        let len = memchr::memchr(0, self.rest);
        let len = len.ok_or(WireError::new(start, name, Problem::Unterminated))?;
        let text = &self.take(name, len + 1)?[..len];
        self.report(name, start, Value::Text(text));
        Ok(text)
    }

    /// Runs `read` at the offset that `pointer` holds, counted from `base`, and then returns to the current position.
    pub(crate) fn follow<T>(
        &mut self,
        base: usize,
        pointer: Pointer,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let target = base.saturating_add(pointer.offset as usize);
        let out_of_range = Problem::OutOfRange(pointer.offset.into());
        let there = self.packet.get(target..self.end);
        let there = there.ok_or(pointer.error(out_of_range))?;
        let here = std::mem::replace(&mut self.rest, there);
        let result = read(self);
        self.rest = here;
        result
    }

    pub(crate) fn pointer(&mut self, name: &'static str) -> Result<Pointer> {
        Ok(Pointer {
            name,
            at: self.position(),
            offset: self.u32(name)?,
        })
    }

    /// Lets `read` see only the next `len` bytes, and moves past them.
    #[inline]
    pub(crate) fn within<T>(
        &mut self,
        name: &'static str,
        len: usize,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let inner = self.take(name, len)?;
        let outer_rest = self.rest;
        let outer_end = self.end;

        self.end = self.position();
        self.rest = inner;
        let result = read(self);
        self.rest = outer_rest;
        self.end = outer_end;
        result
    }

    /// Fails if anything is left.
    pub(crate) fn finish(&mut self) -> Result<()> {
        match self.is_empty() {
            true => Ok(()),
            false => Err(WireError::new(
                self.position(),
                "data",
                Problem::Invalid("follows the last field"),
            )),
        }
    }
}

/// An offset read from a packet. It remembers its own name and position, for the error if it points outside.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointer {
    name: &'static str,
    at: usize,
    pub(crate) offset: u32,
}

impl Pointer {
    pub(crate) fn error(self, problem: Problem) -> WireError {
        WireError::new(self.at, self.name, problem)
    }
}
