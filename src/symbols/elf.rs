//! The parts of an ELF file that name its code. Nothing else of it is read.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use nix::libc;
use object::read::elf::{ElfFile, FileHeader, SectionHeader, Sym};
use object::{
    Architecture, Endianness, FileKind, Object, ObjectSection, ObjectSegment, ReadCache, ReadRef,
    SectionKind, elf,
};

use super::table::{Symbol, Table};

/// No one table of a file is read if it is larger.
const MAX_READ: u64 = 1 << 30;

#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: u64,
    len: u64,
    address: u64,
}

#[derive(Debug)]
pub(super) struct Elf {
    pub(super) build_id: Option<Box<[u8]>>,
    pub(super) table: Table,
    /// It has all its symbols, and not only those that it exports.
    pub(super) is_unstripped: bool,
    /// False for a debug file, whose segments do not say where the code was.
    pub(super) has_code: bool,
    segments: Vec<Segment>,
}

impl Elf {
    /// Absent unless `path` is a regular file that can be read as ELF.
    pub(super) fn open(path: &Path) -> Option<Self> {
        // Opening a device can do something, so the kind is checked before, and again after in case it changed.
        if !path.metadata().ok()?.is_file() {
            return None;
        }
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
            .open(path)
            .ok()?;
        let metadata = file.metadata().ok()?;
        // The kernel's own files, some of which lose what is read from them, have no size.
        if !metadata.is_file() || metadata.len() == 0 {
            return None;
        }
        Self::parse(&ReadCache::new(file))
    }

    fn parse<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => Self::parse_as::<elf::FileHeader32<Endianness>, _>(data),
            FileKind::Elf64 => Self::parse_as::<elf::FileHeader64<Endianness>, _>(data),
            _ => None,
        }
    }

    fn parse_as<'a, H: FileHeader<Endian = Endianness>, R: ReadRef<'a>>(data: R) -> Option<Self> {
        let file = ElfFile::<H, R>::parse(data).ok()?;
        let endian = file.endian();
        // On 32-bit Arm, the lowest bit says that a function is Thumb code.
        let mask = if file.architecture() == Architecture::Arm {
            !1
        } else {
            !0
        };

        let mut table = Table::default();
        for symbols in [file.elf_symbol_table(), file.elf_dynamic_symbol_table()] {
            let Ok(strings) = file.elf_section_table().section(symbols.string_section()) else {
                continue;
            };
            if strings.sh_size(endian).into() > MAX_READ {
                continue;
            }
            let Ok(text) = strings.data(endian, data) else {
                continue;
            };
            for symbol in symbols.iter() {
                if matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC)
                    && !symbol.is_undefined(endian)
                {
                    table.symbols.push(Symbol {
                        start: symbol.st_value(endian).into() & mask,
                        // One without a size, such as `_init`, would take the nameless stubs after it.
                        size: symbol.st_size(endian).into().max(1),
                        name: table.text.len() + symbol.st_name(endian) as usize,
                    });
                }
            }
            table.text.extend_from_slice(text);
        }
        table.sort();

        let segments = file.segments().map(|segment| {
            let (offset, len) = segment.file_range();
            Segment {
                offset,
                len,
                address: segment.address(),
            }
        });
        Some(Self {
            build_id: file.build_id().ok().flatten().map(Box::from),
            table,
            is_unstripped: !file.elf_symbol_table().is_empty(),
            has_code: file
                .sections()
                .any(|section| section.kind() == SectionKind::Text),
            segments: segments.collect(),
        })
    }

    /// The address that symbols give to the byte at `offset` in the file that was mapped.
    pub(super) fn address_of(&self, offset: u64) -> Option<u64> {
        if !self.has_code {
            // Most linkers lay code out in the file as it is in memory.
            return self.segments.first()?.address.checked_add(offset);
        }
        self.segments.iter().find_map(|segment| {
            let inside = offset
                .checked_sub(segment.offset)
                .filter(|inside| *inside < segment.len)?;
            segment.address.checked_add(inside)
        })
    }
}
