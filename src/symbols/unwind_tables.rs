//! Reads from an ELF file the tables that say how to find each function's caller.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use framehop::{ExplicitModuleSectionInfo, Module};
use object::{Object, ObjectSection, ObjectSegment, ReadCache, ReadRef};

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
        let eh_frame = bytes(".eh_frame");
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
