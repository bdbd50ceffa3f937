//! Functions by address, from an ELF file or from kallsyms.

use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::demangle;
use crate::model::KERNEL_BIT;

#[derive(Clone, Copy, Debug)]
pub(super) struct Symbol {
    pub(super) start: u64,
    /// 0 if unknown, as in kallsyms: the function then reaches to the next symbol.
    pub(super) size: u64,
    /// The offset of the name in the table's `text`.
    pub(super) name: usize,
}

#[derive(Debug, Default)]
pub(super) struct Table {
    pub(super) symbols: Vec<Symbol>,
    /// Names, each ended by a NUL.
    pub(super) text: Vec<u8>,
    /// By start address, so that each name is demangled once.
    demangled: Mutex<FxHashMap<u64, Arc<str>>>,
}

impl Table {
    /// From lines such as `ffffffff81000000 T _stext`.
    pub(super) fn of_kernel<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut table = Self::default();
        for line in lines {
            let mut fields = line.split(u8::is_ascii_whitespace);
            let start = fields
                .next()
                .and_then(|digits| u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok());
            // Without privileges, every address reads as 0.
            if let (Some(start @ 1..), Some(b"t" | b"T" | b"w" | b"W"), Some(name)) =
                (start, fields.next(), fields.next())
            {
                table.symbols.push(Symbol {
                    start: start | KERNEL_BIT,
                    size: 0,
                    name: table.text.len(),
                });
                table.text.extend_from_slice(name);
                table.text.push(0);
            }
        }
        table.sort();
        table
    }

    /// Sorts by address. Of several names for one address, keeps the one with the fewest leading underscores, and
    /// then the shortest: `malloc` and not `__libc_malloc`.
    pub(super) fn sort(&mut self) {
        let obscurity = |symbol: &Symbol| {
            let name = self.text.iter().skip(symbol.name).take(64);
            let underscores = name.clone().take_while(|byte| **byte == b'_').count();
            (
                underscores,
                name.take_while(|byte| !b"\0@".contains(byte)).count(),
            )
        };
        self.symbols.sort_by(|a, b| {
            let by_place = (a.start, a.size == 0).cmp(&(b.start, b.size == 0));
            by_place.then_with(|| obscurity(a).cmp(&obscurity(b)))
        });
        self.symbols.dedup_by_key(|symbol| symbol.start);
    }

    /// The demangled name of the function that holds `address`.
    pub(super) fn name(&self, address: u64) -> Option<Arc<str>> {
        let (start, symbol) = self.find(address)?;
        let mut demangled = self.demangled.lock();
        let name = demangled.entry(start);
        Some(Arc::clone(name.or_insert_with(|| demangle(symbol).into())))
    }

    /// The start and the name of the function that holds `address`.
    pub(super) fn find(&self, address: u64) -> Option<(u64, &[u8])> {
        /// A symbol without a size is cut off here, since the next may be far away in another kernel module.
        const LONGEST_UNSIZED: u64 = 64 << 10;
        let below = self
            .symbols
            .partition_point(|symbol| symbol.start <= address);
        let symbol = self.symbols[..below].last()?;
        let size = match symbol.size {
            0 if below < self.symbols.len() => LONGEST_UNSIZED,
            size => size,
        };
        if address - symbol.start >= size {
            return None;
        }
        let rest = self.text.get(symbol.name..)?;
        let name = &rest[..memchr::memchr(0, rest)?];
        (!name.is_empty()).then_some((symbol.start, name))
    }
}
