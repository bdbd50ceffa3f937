//! Which code each sampled process has where, and the unwind tables of that code. Tables are read when a stack first needs them.

use std::collections::BTreeMap;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use framehop::Unwinder;
use rustc_hash::FxHashMap;

use super::places::{CodeFile, Places};
use super::records::UserState;
use super::unwind::{Native, Walker, walk};
use crate::model::{MappedFile, Mapping, ProcessId};
use crate::symbols::UnwindTables;
use crate::wire::apc::maps_line;
use crate::wire::process::MAX_DEPTH;

/// A sample in no known mapping makes us read the process's maps again, but at most this often.
const REREAD_PAUSE: Duration = Duration::from_secs(1);
/// The most files whose unwind tables are kept. Past it, all are dropped and read again as needed.
const MAX_FILES: usize = 4096;

#[derive(Clone)]
struct Region {
    mapping: Mapping,
    /// When we learned of the mapping. A file that is newer than this is not the one that was mapped.
    seen: SystemTime,
    /// Absent until a stack has passed through the region.
    file: Option<Arc<CodeFile>>,
}

#[derive(Clone, Default)]
struct Regions {
    /// By their start. They never overlap.
    by_start: BTreeMap<u64, Region>,
    /// The place that stands for each address seen since the regions last changed.
    places: FxHashMap<u64, u64>,
}

#[derive(Clone, Default)]
struct Space {
    regions: Regions,
    walker: Native,
    read_at: Option<Instant>,
}

pub(super) struct AddressSpaces {
    spaces: FxHashMap<ProcessId, Space>,
    tables: FxHashMap<Arc<CodeFile>, Option<UnwindTables>>,
    cache: <Native as Unwinder>::Cache,
    /// Where the process's own `/` is for us.
    root_folder: PathBuf,
}

impl Regions {
    fn holding(&mut self, address: u64) -> Option<&mut Region> {
        let (_, region) = self.by_start.range_mut(..=address).next_back()?;
        (address < region.mapping.end).then_some(region)
    }
}

impl Space {
    /// The new mapping replaces whatever it covers. The parts of others that stick out remain.
    fn map(&mut self, new: Mapping) {
        let before_end = self.regions.by_start.range(..new.end).rev();
        let covered = before_end.take_while(|(_, region)| region.mapping.end > new.start);
        for start in Vec::from_iter(covered.map(|(start, _)| *start)) {
            let Some(Region { mapping, seen, .. }) = self.regions.by_start.remove(&start) else {
                continue;
            };
            self.walker.remove_module(start);
            self.regions.places.clear();
            for (start, end) in [(mapping.start, new.start), (new.end, mapping.end)] {
                if start < end {
                    let offset = mapping.offset.wrapping_add(start - mapping.start);
                    self.insert(
                        Mapping {
                            start,
                            end,
                            offset,
                            ..mapping.clone()
                        },
                        seen,
                    );
                }
            }
        }
        self.insert(new, SystemTime::now());
    }

    fn insert(&mut self, mapping: Mapping, seen: SystemTime) {
        let region = Region {
            mapping,
            seen,
            file: None,
        };
        self.regions.by_start.insert(region.mapping.start, region);
    }

    /// Adds the mappings that no record has told us of: those from before we attached, or in lost records.
    fn read_maps(&mut self, process: ProcessId) {
        if self.read_at.is_some_and(|at| at.elapsed() < REREAD_PAUSE) {
            return;
        }
        self.read_at = Some(Instant::now());
        for mapping in executable_mappings(&process.0.to_string()) {
            if self.regions.holding(mapping.start).is_none() {
                self.map(mapping);
            }
        }
    }
}

fn executable_mappings(process: &str) -> Vec<Mapping> {
    let maps = std::fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n')
        .filter_map(maps_line)
        .collect()
}

impl AddressSpaces {
    pub(super) fn new(root_folder: PathBuf) -> Self {
        Self {
            spaces: FxHashMap::default(),
            tables: FxHashMap::default(),
            cache: Native::new_cache(),
            root_folder,
        }
    }

    fn space(spaces: &mut FxHashMap<ProcessId, Space>, process: ProcessId) -> &mut Space {
        spaces.entry(process).or_insert_with(|| {
            let mut space = Space::default();
            space.read_maps(process);
            space
        })
    }

    pub(super) fn map(&mut self, process: ProcessId, mapping: Mapping) {
        Self::space(&mut self.spaces, process).map(mapping);
    }

    pub(super) fn fork(&mut self, parent: ProcessId, child: ProcessId) {
        if parent != child
            && let Some(space) = self.spaces.get(&parent)
        {
            self.spaces.insert(child, space.clone());
        }
    }

    pub(super) fn exec(&mut self, process: ProcessId) {
        self.spaces.insert(process, Space::default());
    }

    pub(super) fn forget(&mut self, process: ProcessId) {
        self.spaces.remove(&process);
    }

    /// Appends the places of a thread's frames to `stack`, innermost first. An address outside all code ends the stack.
    pub(super) fn unwind(
        &mut self,
        process: ProcessId,
        user: &UserState<'_>,
        places: &mut Places,
        stack: &mut Vec<u64>,
    ) {
        let space = Self::space(&mut self.spaces, process);
        if space.regions.holding(user.registers[3]).is_none() {
            space.read_maps(process);
        }
        if self.tables.len() > MAX_FILES {
            self.tables.clear();
        }

        let Space {
            regions, walker, ..
        } = space;
        walk(walker, &mut self.cache, user, |walker, address| {
            if let Some(place) = regions.places.get(&address) {
                stack.push(*place);
                return stack.len() < MAX_DEPTH;
            }
            let Some(region) = regions.holding(address) else {
                return false;
            };
            let file = region.file.get_or_insert_with(|| {
                let file = Arc::new(CodeFile::identify(
                    &region.mapping.file,
                    region.seen,
                    &self.root_folder,
                ));
                let tables = self.tables.entry(Arc::clone(&file));
                let tables = tables.or_insert_with(|| read_tables(&file, &self.root_folder));
                if let Some(module) = tables
                    .as_ref()
                    .and_then(|tables| tables.module(&region.mapping))
                {
                    walker.add_module(module);
                }
                file
            });
            let place = places.in_file(file, &region.mapping, address);
            regions.places.insert(address, place);
            stack.push(place);
            stack.len() < MAX_DEPTH
        });
    }
}

fn read_tables(code: &CodeFile, root_folder: &Path) -> Option<UnwindTables> {
    let MappedFile { path, build_id } = &*code.file;
    if **path == *Path::new("[vdso]") {
        // The kernel gives every process the same one, so ours will do.
        let ours = executable_mappings("self")
            .into_iter()
            .find(|mapping| mapping.file.path == *path)?;
        let mut bytes = vec![0; (ours.end - ours.start) as usize];
        std::fs::File::open("/proc/self/mem")
            .ok()?
            .read_exact_at(&mut bytes, ours.start)
            .ok()?;
        return UnwindTables::parse(&bytes[..], None);
    }
    if code.is_replaced {
        return None;
    }
    UnwindTables::read(
        &root_folder.join(path.strip_prefix("/").ok()?),
        build_id.as_deref(),
    )
}
