//! Reads from an ELF file its symbols, its layout, and what identifies its build.

use std::ffi::OsStr;
use std::fs::{File, Metadata, OpenOptions};
use std::io::{self, BufReader};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use gimli::RunTimeEndian;
use nix::libc;
use object::read::elf::{ElfFile, FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{
    Architecture, Endianness, FileKind, Object, ObjectSection, ReadCache, ReadRef, SectionKind, elf,
};
use parking_lot::Mutex;

use super::debug_info::{DebugInfo, SECTIONS, Sections};
use super::names::PLT_SUFFIX;
use super::plt;
use super::symbol_table::{Symbol, Table};
use crate::model::Processor;

/// A larger string table is not read, which bounds the memory that a damaged file can claim.
const MAX_READ: u64 = 1 << 30;

/// An executable segment.
#[derive(Clone, Copy, Debug)]
struct Segment {
    offset: u64,
    len: u64,
    address: u64,
    alignment: u64,
}

#[derive(Debug)]
pub(super) struct Elf {
    pub(super) path: PathBuf,
    /// The file's modification time, in nanoseconds since 1970.
    pub(super) modified_ns: i128,
    pub(super) build_id: Option<Box<[u8]>>,
    /// The name and the CRC-32 of the separate debug file, from `.gnu_debuglink`.
    pub(super) debug_link: Option<(PathBuf, u32)>,
    table: Table,
    /// The stubs of its PLT, named after the functions that they lead to.
    stubs: Table,
    /// The file has a full symbol table, and not only the symbols that it exports.
    pub(super) is_unstripped: bool,
    /// False for a debug-only file.
    pub(super) has_code: bool,
    architecture: Architecture,
    segments: Vec<Segment>,
    crc: OnceLock<Option<u32>>,
    dwarf: Sections,
    debug_info: OnceLock<Option<Mutex<DebugInfo>>>,
}

/// A file's modification time, in nanoseconds since 1970.
pub(super) fn modified_ns(metadata: &Metadata) -> i128 {
    i128::from(metadata.mtime()) * 1_000_000_000 + i128::from(metadata.mtime_nsec())
}

/// Opens only a regular file that has contents, because the path comes from a capture.
pub(super) fn open_regular(path: &Path) -> Option<File> {
    // Opening a device can have side effects. The type is checked again afterwards, in case the path was replaced.
    if !path.metadata().ok()?.is_file() {
        return None;
    }
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .ok()?;
    let metadata = file.metadata().ok()?;
    // Files in /proc have size 0, and reading some of them consumes their data.
    (metadata.is_file() && metadata.len() > 0).then_some(file)
}

impl Elf {
    /// Absent unless `path` is a regular file that can be read as ELF.
    pub(super) fn open(path: &Path, modified_ns: i128) -> Option<Self> {
        let data = &ReadCache::new(open_regular(path)?);
        match FileKind::parse(data).ok()? {
            FileKind::Elf32 => Self::parse::<elf::FileHeader32<_>>(data, path, modified_ns),
            FileKind::Elf64 => Self::parse::<elf::FileHeader64<_>>(data, path, modified_ns),
            _ => None,
        }
    }

    fn parse<'a, H: FileHeader<Endian = Endianness>>(
        data: impl ReadRef<'a>,
        path: &Path,
        modified_ns: i128,
    ) -> Option<Self> {
        let file = ElfFile::<H, _>::parse(data).ok()?;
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
                        // Size 0 would make a symbol such as `_init` cover the PLT stubs that follow it.
                        size: symbol.st_size(endian).into().max(1),
                        name: table.text.len() + symbol.st_name(endian) as usize,
                    });
                }
            }
            table.text.extend_from_slice(text);
        }
        table.sort();

        let segments = file
            .elf_program_headers()
            .iter()
            .filter(|header| {
                header.p_type(endian) == elf::PT_LOAD && header.p_flags(endian).contains(elf::PF_X)
            })
            .map(|header| Segment {
                offset: header.p_offset(endian).into(),
                len: header.p_memsz(endian).into(),
                address: header.p_vaddr(endian).into(),
                alignment: header.p_align(endian).into(),
            });
        let dwarf_section = |id: gimli::SectionId| {
            let range = file.section_by_name(id.name())?.compressed_file_range();
            Some((id, range.ok()?))
        };
        let dwarf = Sections {
            ranges: SECTIONS.into_iter().filter_map(dwarf_section).collect(),
            endian: match endian {
                Endianness::Little => RunTimeEndian::Little,
                Endianness::Big => RunTimeEndian::Big,
            },
        };
        let debug_link = file.gnu_debuglink().ok().flatten();
        Some(Self {
            path: path.into(),
            modified_ns,
            build_id: file.build_id().ok().flatten().map(Box::from),
            debug_link: debug_link.map(|(name, crc)| (OsStr::from_bytes(name).into(), crc)),
            stubs: plt::stubs(&file, &table),
            table,
            is_unstripped: !file.elf_symbol_table().is_empty(),
            has_code: file
                .sections()
                .any(|section| section.kind() == SectionKind::Text),
            architecture: file.architecture(),
            segments: segments.collect(),
            crc: OnceLock::new(),
            dwarf,
            debug_info: OnceLock::new(),
        })
    }

    /// The demangled name of the function or the stub that holds `address`.
    pub(super) fn name(&self, address: u64) -> Option<Arc<str>> {
        match self.stubs.name(address) {
            Some(function) => Some(format!("{function}{PLT_SUFFIX}").into()),
            None => self.table.name(address),
        }
    }

    pub(super) fn has_dwarf(&self) -> bool {
        self.dwarf.are_usable()
    }

    /// The file's DWARF, which is read at the first call. Absent if the file has been rebuilt since it was opened.
    pub(super) fn debug_info(&self) -> Option<&Mutex<DebugInfo>> {
        let read = || {
            let file = open_regular(&self.path).filter(|_| self.has_dwarf())?;
            let debug_info = DebugInfo::read(&file, &self.dwarf)?;
            let is_unchanged = modified_ns(&file.metadata().ok()?) == self.modified_ns;
            is_unchanged.then(|| Mutex::new(debug_info))
        };
        self.debug_info.get_or_init(read).as_ref()
    }

    pub(super) fn processor(&self) -> Option<Processor> {
        match self.architecture {
            Architecture::Arm | Architecture::Aarch64 => Some(Processor::Arm),
            Architecture::I386 | Architecture::X86_64 => Some(Processor::X86),
            _ => None,
        }
    }

    /// The CRC-32 of the whole file, which is read at the first call.
    pub(super) fn crc(&self) -> Option<u32> {
        *self.crc.get_or_init(|| {
            let mut reader = flate2::CrcReader::new(BufReader::new(open_regular(&self.path)?));
            io::copy(&mut reader, &mut io::sink()).ok()?;
            Some(reader.crc().sum())
        })
    }

    /// How many of these file offsets hold the last byte of a call instruction.
    /// Absent for a debug-only file, and for 32-bit Arm, whose code may be Thumb.
    pub(super) fn count_calls(&self, offsets: &[u64]) -> Option<usize> {
        let ends_with_call: fn([u8; 8]) -> bool = match self.architecture {
            // `BL`, or `BLR` with or without pointer authentication.
            Architecture::Aarch64 => {
                |[.., high, top]| top >> 2 == 0x25 || top | 1 == 0xd7 && high == 0x3f
            }
            // `E8` and a 32-bit displacement, or `FF /2` with an operand of any length.
            Architecture::I386 | Architecture::X86_64 => |code| {
                code[3] == 0xe8
                    || code[1..]
                        .windows(2)
                        .any(|pair| pair[0] == 0xff && pair[1] >> 3 & 7 == 2)
            },
            _ => return None,
        };
        let file = open_regular(&self.path).filter(|_| self.has_code)?;
        let calls = offsets.iter().filter(|offset| {
            let mut code = [0; 8];
            file.read_exact_at(&mut code, offset.saturating_sub(7))
                .is_ok()
                && ends_with_call(code)
        });
        Some(calls.count())
    }

    /// The address, as symbols count it, of the byte at `offset` in the file.
    /// `mapped` is the range of the file that the process mapped around that byte.
    pub(super) fn address_of(&self, offset: u64, mapped: &Range<u64>) -> Option<u64> {
        if self.has_code {
            return self.segments.iter().find_map(|segment| {
                let inside = offset
                    .checked_sub(segment.offset)
                    .filter(|inside| *inside < segment.len)?;
                segment.address.checked_add(inside)
            });
        }

        // A debug-only file keeps its segments' addresses but not their offsets. An address exceeds its
        // offset by a multiple of the alignment (LLD adds a page for each segment), and a mapping of the
        // whole segment starts less than a page before it. That leaves one possible multiple.
        let [segment] = self.segments[..] else {
            return None;
        };
        if mapped.end.checked_sub(mapped.start)? < segment.len {
            return None;
        }
        let gap = segment.address.checked_sub(mapped.start)?;
        offset.checked_add(gap - gap.checked_rem(segment.alignment)?)
    }
}
