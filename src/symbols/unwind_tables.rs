//! Reads from an ELF file the tables that say how to find each function's caller.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, Module};
use object::{Architecture, Object, ObjectSection, ObjectSegment, ReadCache, ReadRef};

use super::elf::open_regular;
use crate::model::Mapping;

/// A larger table is not read, which bounds the memory that a damaged file can claim.
const MAX_TABLE: u64 = 256 << 20;

/// One file's tables, which every process that maps the file shares.
pub(crate) struct UnwindTables {
    sections: ExplicitModuleSectionInfo<Arc<[u8]>>,
    /// Each loaded segment's range in the file, and its address as the tables count it.
    segments: Vec<(Range<u64>, u64)>,
    /// Where the code is in the file.
    text_offset: u64,
}

impl UnwindTables {
    /// Absent unless `path` is an ELF file, and of this build if a `build_id` is given.
    pub(crate) fn read(path: &Path, build_id: Option<&[u8]>) -> Option<Self> {
        Self::parse(&ReadCache::new(open_regular(path)?), build_id)
    }

    pub(crate) fn parse<'a>(data: impl ReadRef<'a>, build_id: Option<&[u8]>) -> Option<Self> {
        let file = object::File::parse(data).ok()?;
        if build_id.is_some() && file.build_id().ok()? != build_id {
            return None;
        }
        let section = |name| file.section_by_name(name);
        let addresses = |name| {
            section(name).map(|found| found.address()..found.address().saturating_add(found.size()))
        };
        let bytes = |name| {
            let found = section(name).filter(|found| found.size() <= MAX_TABLE)?;
            found.data().ok().map(Arc::from)
        };

        let segments = Vec::from_iter(file.segments().map(|segment| {
            let (offset, len) = segment.file_range();
            (offset..offset.saturating_add(len), segment.address())
        }));
        let mut eh_frame: Option<Arc<[u8]>> = bytes(".eh_frame");
        if file.architecture() == Architecture::Aarch64
            && let Some(table) = eh_frame.as_mut().and_then(Arc::get_mut)
        {
            remove_signing_marks(table);
        }
        Some(Self {
            text_offset: section(".text")?.file_range()?.0,
            sections: ExplicitModuleSectionInfo {
                base_svma: segments.first()?.1,
                text_svma: addresses(".text"),
                got_svma: addresses(".got"),
                eh_frame_svma: addresses(".eh_frame"),
                eh_frame_hdr_svma: addresses(".eh_frame_hdr"),
                eh_frame_hdr: bytes(".eh_frame_hdr"),
                debug_frame: if eh_frame.is_none() {
                    bytes(".debug_frame")
                } else {
                    None
                },
                eh_frame,
                ..ExplicitModuleSectionInfo::default()
            },
            segments,
        })
    }

    /// The tables as they apply to one mapping of the file.
    pub(crate) fn module(&self, mapping: &Mapping) -> Option<Module<Arc<[u8]>>> {
        // Segments may share a page of the file, so a byte of code decides which one is mapped.
        let mapped = mapping.offset..mapping.offset.saturating_add(mapping.end - mapping.start);
        let code = if mapped.contains(&self.text_offset) {
            self.text_offset
        } else {
            mapped.start.midpoint(mapped.end)
        };
        let (in_file, address) = self
            .segments
            .iter()
            .find(|(in_file, _)| in_file.contains(&code))?;

        let in_memory = mapping.start.wrapping_add(code - mapping.offset);
        let bias = in_memory.wrapping_sub(address.wrapping_add(code - in_file.start));
        let base = bias.wrapping_add(self.sections.base_svma);
        Some(Module::new(
            String::new(),
            mapping.start..mapping.end,
            base,
            self.sections.clone(),
        ))
    }
}

/// Turns each `DW_CFA_AARCH64_negate_ra_state` into a `DW_CFA_nop`.
///
/// Code that signs its return addresses has that instruction, and many distributions build all their code so.
/// framehop 0.16 rejects a function's whole entry over it. We lose nothing, since every return address is masked anyway.
fn remove_signing_marks(mut table: &mut [u8]) -> Option<()> {
    loop {
        let len = u32::from_le_bytes(*table.first_chunk()?) as usize;
        let entry = table.split_off_mut(..len.checked_add(4)?)?;
        // A function's entry has its length, a link to a common entry, and two 32-bit words for its range.
        let is_function = entry.get(4..8)? != [0; 4];
        if is_function && let Some(rest) = entry.get_mut(16..) {
            remove_marks_of_function(rest);
        }
    }
}

/// Walks one function's call frame instructions, by the operands that section 6.4.2 of DWARF 5 gives each.
fn remove_marks_of_function(mut rest: &mut [u8]) -> Option<()> {
    /// Takes an unsigned LEB128 number.
    fn number(rest: &mut &mut [u8]) -> Option<usize> {
        let len = rest.iter().position(|byte| *byte < 0x80)? + 1;
        let bytes = rest.split_off_mut(..len)?;
        Some(bytes.iter().rev().fold(0_usize, |value, byte| {
            value.wrapping_shl(7) | usize::from(byte & 0x7f)
        }))
    }

    let augmentation = number(&mut rest)?;
    rest.split_off_mut(..augmentation)?;
    loop {
        let opcode = rest.split_off_first_mut()?;
        let (numbers, bytes) = match *opcode {
            0x2c | 0x2d => {
                *opcode = 0;
                continue;
            }
            0x00 | 0x0a | 0x0b | 0x40..=0x7f | 0xc0.. => (0, 0),
            0x02 => (0, 1),
            0x03 => (0, 2),
            0x04 => (0, 4),
            0x06..=0x08 | 0x0d | 0x0e | 0x13 | 0x2e | 0x80..=0xbf => (1, 0),
            0x05 | 0x09 | 0x0c | 0x11 | 0x12 | 0x14 | 0x15 => (2, 0),
            // An expression, after its length and sometimes a register.
            0x0f => (0, number(&mut rest)?),
            0x10 | 0x16 => (0, number(&mut rest).and_then(|_| number(&mut rest))?),
            _ => return None,
        };
        for _ in 0..numbers {
            number(&mut rest)?;
        }
        rest.split_off_mut(..bytes)?;
    }
}
