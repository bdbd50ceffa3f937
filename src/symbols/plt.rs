//! Names the stubs of the procedure linkage table (PLT), through which a file calls the functions of other files.
//!
//! A stub has no symbol. It jumps through a slot in memory, and the relocation that fills the slot names the function.

use std::ops::Range;

use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget,
};
use rustc_hash::FxHashMap;

use super::symbol_table::{Symbol, Table};

/// The name of the PLT's code whose function is not known, such as that which calls the dynamic linker.
const UNKNOWN: &[u8] = b"stub";
/// A larger section is not read, and a longer name is cut, which bounds the memory that a damaged file can claim.
const MAX_SECTION: u64 = 1 << 20;
const MAX_NAME: usize = 1024;

/// The stubs of a file, each named after its function. `functions` are the file's own.
pub(super) fn stubs<'a>(file: &impl Object<'a>, functions: &Table) -> Table {
    let mut stubs: Vec<(Range<u64>, Option<u64>)> = Vec::new();
    for name in [".plt", ".plt.sec", ".plt.got", ".iplt"] {
        let section = file
            .section_by_name(name)
            .filter(|section| section.size() <= MAX_SECTION);
        let Some((code, address)) = section.and_then(|it| Some((it.data().ok()?, it.address())))
        else {
            continue;
        };
        let jumps = match file.architecture() {
            Architecture::X86_64 => x86_jumps(code, address),
            Architecture::Aarch64 => aarch64_jumps(code, address),
            _ => Vec::new(),
        };

        // Each stub reaches to the next one.
        let mut end = address.saturating_add(code.len() as u64);
        for (start, slot) in jumps.into_iter().rev() {
            stubs.push((start..std::mem::replace(&mut end, start), Some(slot)));
        }
        stubs.push((address..end, None));
    }

    let mut names = FxHashMap::from_iter(
        stubs
            .iter()
            .filter_map(|(_, slot)| Some(((*slot)?, UNKNOWN))),
    );
    let symbols = file.dynamic_symbol_table();
    for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
        let Some(name) = names.get_mut(&slot) else {
            continue;
        };
        let found = match (relocation.target(), &symbols) {
            (RelocationTarget::Symbol(index), Some(symbols)) => symbols
                .symbol_by_index(index)
                .and_then(|symbol| symbol.name_bytes())
                .ok(),
            // The slot of one of the file's own indirect functions, such as libc's `memcpy`, has its address.
            _ => functions
                .find(relocation.addend() as u64)
                .map(|(_, name)| name),
        };
        *name = found.unwrap_or(UNKNOWN);
    }

    let mut table = Table::default();
    for (range, slot) in stubs.into_iter().filter(|(range, _)| !range.is_empty()) {
        table.symbols.push(Symbol {
            start: range.start,
            size: range.end - range.start,
            name: table.text.len(),
        });
        let name = slot.map_or(UNKNOWN, |slot| names[&slot]);
        table.text.extend(&name[..name.len().min(MAX_NAME)]);
        table.text.push(0);
    }
    table.sort();
    table
}

/// Each stub's address, with that of its slot. Stubs are 8 or 16 bytes long.
fn x86_jumps(code: &[u8], address: u64) -> Vec<(u64, u64)> {
    const ENDBR64: &[u8] = &[0xf3, 0x0f, 0x1e, 0xfa];
    const BND: &[u8] = &[0xf2];
    let jump = |offset: usize| {
        let stub = &code[offset..];
        let jump = stub.strip_prefix(ENDBR64).unwrap_or(stub);
        // `jmp *displacement(%rip)`
        let [0xff, 0x25, a, b, c, d, rest @ ..] = jump.strip_prefix(BND).unwrap_or(jump) else {
            return None;
        };
        let next = address.checked_add((code.len() - rest.len()) as u64)?;
        let displacement = i32::from_le_bytes([*a, *b, *c, *d]);
        Some((
            address + offset as u64,
            next.wrapping_add_signed(displacement.into()),
        ))
    };
    (0..code.len()).step_by(8).filter_map(jump).collect()
}

/// Each stub's address, with that of its slot. A stub is `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`, and then the jump.
fn aarch64_jumps(code: &[u8], address: u64) -> Vec<(u64, u64)> {
    const BTI_C: u32 = 0xd503_245f;
    let words = Vec::from_iter(
        code.as_chunks()
            .0
            .iter()
            .map(|word| u32::from_le_bytes(*word)),
    );
    let jump = |nth: usize| {
        let [adrp, ldr] = [words[nth], *words.get(nth + 1)?];
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let here = address.checked_add(4 * nth as u64)?;
        // The distance in pages is a signed number of 21 bits, whose lowest two stand apart.
        let pages = ((adrp << 8) as i32 >> 11 & !3) | (adrp >> 29 & 3) as i32;
        let page = (here & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        let has_landing_pad = nth > 0 && words[nth - 1] == BTI_C;
        Some((
            here - 4 * u64::from(has_landing_pad),
            page | u64::from(ldr >> 10 & 0x1ff) << 3,
        ))
    };
    (0..words.len()).filter_map(jump).collect()
}
