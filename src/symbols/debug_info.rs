//! Inlined functions and source lines, from a file's DWARF.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::Arc;

use gimli::{AttributeValue, Reader as _, RunTimeEndian, SectionId, UnitOffset, UnitSectionOffset};
use object::{CompressedFileRange, CompressionFormat};
use rustc_hash::FxHashMap;

use super::demangle;
use crate::model::SourceFrame;
use crate::model::text::clean;

/// The sections that hold functions and lines. The others, such as variables' locations, are never read.
pub(super) const SECTIONS: [SectionId; 10] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];
/// A file whose sections are larger than this together, once unpacked, gives only its symbols.
const MAX_BYTES: u64 = 512 << 20;
/// The most functions that are kept of one address.
const MAX_FRAMES: usize = 64;
/// When this many answers are remembered, they are all forgotten.
const MAX_CACHED: usize = 1 << 18;
/// The most references or enclosing scopes that are followed, since a damaged file can have a circle of them.
const MAX_LINKS: usize = 16;

type Reader = gimli::EndianArcSlice<RunTimeEndian>;
type Unit<'a> = gimli::UnitRef<'a, Reader>;
/// Gives the demangled symbol that covers an address.
type SymbolAt<'a> = &'a dyn Fn(u64) -> Option<Arc<str>>;

/// Where a file keeps its DWARF. Finding that out reads none of it.
#[derive(Debug)]
pub(super) struct Sections {
    pub(super) ranges: Vec<(SectionId, CompressedFileRange)>,
    pub(super) endian: RunTimeEndian,
}

impl Sections {
    /// Whether there is DWARF, within our limit.
    pub(super) fn are_usable(&self) -> bool {
        let sizes = self.ranges.iter().map(|(_, range)| range.uncompressed_size);
        self.ranges
            .iter()
            .any(|(id, _)| *id == SectionId::DebugInfo)
            && sizes.fold(0, u64::saturating_add) <= MAX_BYTES
    }

    /// The bytes are copied, not mapped: if a rebuild shortened a mapped file, we would die of SIGBUS.
    fn read(&self, id: SectionId, mut file: &File) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        let Some((_, range)) = self.ranges.iter().find(|(known, _)| *known == id) else {
            return Some(bytes);
        };
        file.seek(SeekFrom::Start(range.offset)).ok()?;
        let stored = file.take(range.compressed_size);
        let unpacked: Box<dyn Read> = match range.format {
            CompressionFormat::None => Box::new(stored),
            CompressionFormat::Zlib => Box::new(flate2::read::ZlibDecoder::new(stored)),
            _ => return None,
        };
        let mut unpacked = unpacked.take(range.uncompressed_size);
        unpacked.read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }
}

/// One file's DWARF. Each compilation unit is parsed when an address first falls in it.
pub(super) struct DebugInfo {
    context: addr2line::Context<Reader>,
    outlines: FxHashMap<UnitSectionOffset, Outline>,
    cached: FxHashMap<u64, Vec<SourceFrame>>,
}

impl std::fmt::Debug for DebugInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("DebugInfo").finish_non_exhaustive()
    }
}

impl DebugInfo {
    pub(super) fn read(file: &File, sections: &Sections) -> Option<Self> {
        let dwarf = gimli::Dwarf::load(|id| match sections.read(id, file) {
            Some(bytes) => Ok(Reader::new(bytes.into(), sections.endian)),
            None => Err(()),
        });
        Some(Self {
            context: addr2line::Context::from_dwarf(dwarf.ok()?).ok()?,
            outlines: FxHashMap::default(),
            cached: FxHashMap::default(),
        })
    }

    /// The functions at `address`, innermost first. Empty if the DWARF does not cover the address, or is damaged.
    ///
    /// The symbol table names every function that it knows, so that a function has the same name with DWARF and without.
    pub(super) fn frames(&mut self, address: u64, symbol_at: SymbolAt<'_>) -> Vec<SourceFrame> {
        if let Some(known) = self.cached.get(&address) {
            return known.clone();
        }
        if self.cached.len() >= MAX_CACHED {
            self.cached.clear();
        }
        let frames = self.look_up(address, symbol_at).unwrap_or_default();
        self.cached.insert(address, frames.clone());
        frames
    }

    fn look_up(&mut self, address: u64, symbol_at: SymbolAt<'_>) -> Option<Vec<SourceFrame>> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads();
        let mut found = self.context.find_frames(address).skip_all_loads().ok()?;
        let mut entries = Vec::new();
        while let Some(entry) = found.next().ok()? {
            entries.push(entry);
        }

        let mut frames = Vec::new();
        for (depth, entry) in entries.iter().rev().take(MAX_FRAMES).enumerate() {
            let mut from_dwarf = || {
                let name = entry.function.as_ref()?.name.bytes();
                let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R");
                if !is_mangled && let (Some(unit), Some(offset)) = (unit, entry.dw_die_offset) {
                    let outline = self.outlines.entry(unit.header.offset());
                    let outline = outline.or_insert_with(|| Outline::of(unit).unwrap_or_default());
                    if let Some(whole) = outline.name(unit, offset, symbol_at) {
                        return Some(whole);
                    }
                }
                Some(demangle(name).into())
            };
            let symbol = if depth == 0 { symbol_at(address) } else { None };
            // An inlined function that has no name counts as part of its host.
            let Some(function) = symbol.or_else(&mut from_dwarf) else {
                continue;
            };
            let location = entry.location.as_ref();
            frames.push(SourceFrame {
                function,
                file: location.and_then(|at| Some(clean(at.file?.as_bytes()).into())),
                line: location.and_then(|at| at.line),
            });
        }
        frames.reverse();
        Some(frames)
    }
}

/// How the functions of one compilation unit relate. GCC gives a function that is private to its unit only a bare name,
/// such as `run` or `operator()`, which would neither match its symbol nor tell it from its namesakes.
#[derive(Default)]
struct Outline {
    /// The namespace, type or function in which each of those is declared.
    scopes: FxHashMap<UnitOffset, UnitOffset>,
    /// By a function's declaration: an address in a copy of it that is not inlined.
    bodies: FxHashMap<UnitOffset, u64>,
}

impl Outline {
    fn of(unit: Unit<'_>) -> gimli::Result<Self> {
        let mut outline = Self::default();
        let mut open_scopes = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                continue;
            };
            entries.skip_attributes(abbreviation.attributes())?;
            while open_scopes.pop_if(|(_, outer)| *outer >= depth).is_some() {}
            if !matches!(
                abbreviation.tag(),
                gimli::DW_TAG_namespace
                    | gimli::DW_TAG_class_type
                    | gimli::DW_TAG_structure_type
                    | gimli::DW_TAG_union_type
                    | gimli::DW_TAG_subprogram
            ) {
                continue;
            }

            if let Some((scope, _)) = open_scopes.last() {
                outline.scopes.insert(offset, *scope);
            }
            open_scopes.push((offset, depth));
            let mut names = abbreviation.attributes().iter().map(|spec| spec.name());
            if names.any(|name| matches!(name, gimli::DW_AT_low_pc | gimli::DW_AT_ranges))
                && let Some(code) = unit.die_ranges(&unit.entry(offset)?)?.next()?
                // The linker leaves address 0 in the entry of a function that it has dropped.
                && code.begin > 0
            {
                outline.bodies.insert(declaration(unit, offset), code.begin);
            }
        }
        Ok(outline)
    }

    /// The symbol of the function at `offset` or, if it is always inlined, its name with its scopes.
    fn name(
        &self,
        unit: Unit<'_>,
        offset: UnitOffset,
        symbol_at: SymbolAt<'_>,
    ) -> Option<Arc<str>> {
        let function = declaration(unit, offset);
        if let Some(symbol) = self.bodies.get(&function).and_then(|at| symbol_at(*at)) {
            return Some(symbol);
        }

        let enclosing = |inner: &_| Some(declaration(unit, *self.scopes.get(inner)?));
        let mut parts = Vec::new();
        for scope in std::iter::successors(Some(function), enclosing).take(MAX_LINKS) {
            let entry = unit.entry(scope).ok()?;
            match (entry.attr_value(gimli::DW_AT_name), entry.tag()) {
                (Some(name), _) => parts.push(unit.attr_string(name).ok()?.to_slice().ok()?.into()),
                (None, gimli::DW_TAG_namespace) => {}
                (None, _) if scope == function => return None,
                (None, _) => parts.push(b"{lambda}".to_vec()),
            }
        }
        parts.reverse();
        Some(clean(&parts.join(&b"::"[..])).into())
    }
}

/// Follows an inlined call or a definition to the entry that declares the function.
fn declaration(unit: Unit<'_>, offset: UnitOffset) -> UnitOffset {
    let referent = |offset: &UnitOffset| {
        let entry = unit.entry(*offset).ok()?;
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        match origin.or_else(|| entry.attr_value(gimli::DW_AT_specification))? {
            AttributeValue::UnitRef(next) => Some(next),
            _ => None,
        }
    };
    let chain = std::iter::successors(Some(offset), referent);
    chain.take(MAX_LINKS).last().unwrap_or(offset)
}
