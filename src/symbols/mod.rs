//! Finds the files that a target ran, checks that they are the same build, and names addresses in them.
//!
//! This is the only reader of ELF files. It can be slow, so it must never run on the ingest path.

mod debug_info;
mod elf;
mod names;
mod plt;
mod symbol_table;
mod unwind_tables;

use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::elf::{Elf, modified_ns};
pub(crate) use self::names::{PLT_SUFFIX, differences};
pub use self::names::{demangle, short_name};
use self::symbol_table::Table;
pub(crate) use self::unwind_tables::UnwindTables;
use crate::model::{MappedFile, Processor, SourceFrame};

/// Where distributions install debug files.
const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// Fewer call sites than this can match, or fail to, by chance.
const FEWEST_CALLS: usize = 4;

/// How far a file's names can be trusted, or why there are none. The best comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// The file passed every check, or the names are in the capture itself.
    Verified,
    /// The file is newer than the run, but its call sites match, so it is taken for a copy.
    Copied,
    /// The file is newer than the run, and may have been rebuilt. It is not used.
    Newer,
    /// The file is of another build, or for another processor. It is not used.
    OtherBuild,
    /// No such ELF file is here.
    NotFound,
    /// Our sampler found no name, and the file has no build id by which a copy could be recognised later.
    Unidentified,
}

/// What a capture shows of a mapped file that has no build id. A file that is found must fit it.
#[derive(Debug, Default)]
pub struct Evidence {
    pub(crate) processor: Option<Processor>,
    /// When the file was mapped, in nanoseconds since 1970.
    pub(crate) mapped_ns: Option<i64>,
    /// File offsets at which, by the call stacks, a call instruction ends.
    pub(crate) calls: Vec<u64>,
}

impl Evidence {
    /// `is_in_place` says that the file is at the target's own path. There, a later date cannot be that of a copy.
    fn check(&self, elf: &Elf, is_in_place: bool) -> Source {
        let all = self.calls.len();
        let matching = elf.count_calls(&self.calls).filter(|_| all >= FEWEST_CALLS);
        let is_foreign = self.processor.is_some() && self.processor != elf.processor();
        let is_newer = self
            .mapped_ns
            .is_some_and(|mapped| elf.modified_ns > mapped.into());

        // Neither bound is strict, because signal frames and code without frame pointers leave false call sites.
        match matching {
            _ if is_foreign => Source::OtherBuild,
            Some(matching) if matching * 4 < all => Source::OtherBuild,
            _ if !is_newer => Source::Verified,
            Some(matching) if matching * 10 >= all * 9 && !is_in_place => Source::Copied,
            _ => Source::Newer,
        }
    }
}

/// The symbols of one program, library or kernel.
#[derive(Debug)]
pub struct Module {
    /// How far the names can be trusted.
    pub source: Source,
    /// Files of one build, such as a stripped library and its debug file.
    files: Vec<Arc<Elf>>,
    /// The one of `files` that gives inlined functions and lines.
    with_dwarf: Option<Arc<Elf>>,
    kernel: Table,
}

impl Module {
    /// The functions at an offset in the file, or at an address of the kernel, innermost first. Empty if it has no name.
    /// `mapped` is the range of the file that the process mapped around that offset.
    pub fn frames(&self, offset: u64, mapped: &Range<u64>) -> Vec<SourceFrame> {
        let without_source = |function| SourceFrame {
            function,
            file: None,
            line: None,
        };
        let with_code = self.files.iter().find(|file| file.has_code);
        let Some(layout) = with_code.or(self.files.first()) else {
            return Vec::from_iter(self.kernel.name(offset).map(without_source));
        };
        let Some(address) = layout.address_of(offset, mapped) else {
            return Vec::new();
        };

        let symbol_at = |address| {
            let mut files = self.files.iter().rev();
            files.find_map(|file| file.name(address))
        };
        let mut frames = match self.with_dwarf.as_deref().and_then(Elf::debug_info) {
            Some(debug_info) => debug_info.lock().frames(address, &symbol_at),
            None => Vec::new(),
        };
        if frames.is_empty() {
            frames.extend(symbol_at(address).map(without_source));
        }
        frames
    }

    pub(crate) fn build_id(&self) -> Option<&[u8]> {
        self.files.first()?.build_id.as_deref()
    }

    fn has_dwarf(&self) -> bool {
        self.files.iter().any(|elf| elf.has_dwarf())
    }
}

/// A file's inode, size and modification time, which change when it is rebuilt.
type Version = (u64, u64, i128);

/// Finds files as they are asked for, and reads each version of a file once.
#[derive(Debug, Default)]
pub struct Symbols {
    folders: Vec<PathBuf>,
    files: FxHashMap<PathBuf, (Version, Option<Arc<Elf>>)>,
    /// Modules found by build id. They stay right even if the file is rebuilt later.
    identified: FxHashMap<MappedFile, Arc<Module>>,
    kernel: Option<Arc<Module>>,
    /// The text that `kernel` was made from.
    kallsyms: Vec<Arc<[u8]>>,
}

impl Symbols {
    /// `folders` are searched before a file's own path.
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self {
            folders,
            ..Self::default()
        }
    }

    pub(crate) fn has_folders(&self) -> bool {
        !self.folders.is_empty()
    }

    /// The symbols of `file`. This may read files, and so can take long.
    pub fn module(&mut self, file: &MappedFile, evidence: &Evidence) -> Arc<Module> {
        if let Some(known) = self.identified.get(file) {
            return Arc::clone(known);
        }
        let module = Arc::new(self.load(file, evidence));
        if file.build_id.is_some() && module.source == Source::Verified {
            self.identified.insert(file.clone(), Arc::clone(&module));
        }
        module
    }

    /// The kernel's symbols, from the pieces of a capture's kallsyms.
    pub(crate) fn kernel(&mut self, text: &[Arc<[u8]>]) -> Arc<Module> {
        if let Some(module) = &self.kernel
            && self.kallsyms == text
        {
            return Arc::clone(module);
        }
        let lines = text
            .iter()
            .flat_map(|piece| piece.split(|byte| *byte == b'\n'));
        self.kallsyms = text.to_vec();
        Arc::clone(self.kernel.insert(Arc::new(Module {
            source: Source::Verified,
            files: Vec::new(),
            with_dwarf: None,
            kernel: Table::of_kernel(lines),
        })))
    }

    fn open(&mut self, path: &Path) -> Option<Arc<Elf>> {
        let metadata = path.metadata().ok()?;
        let modified_ns = modified_ns(&metadata);
        let version = (metadata.ino(), metadata.len(), modified_ns);
        if self
            .files
            .get(path)
            .is_none_or(|(known, _)| *known != version)
        {
            let elf = Elf::open(path, modified_ns).map(Arc::new);
            self.files.insert(path.into(), (version, elf));
        }
        self.files[path].1.clone()
    }

    fn load(&mut self, file: &MappedFile, evidence: &Evidence) -> Module {
        let mut module = Module {
            source: Source::NotFound,
            files: Vec::new(),
            with_dwarf: None,
            kernel: Table::default(),
        };
        let mut build_id = file.build_id.clone();
        for path in self.paths_by_name(&file.path) {
            let Some(elf) = self.open(&path) else {
                continue;
            };
            let source = match build_id {
                None => evidence.check(&elf, path == *file.path),
                _ if elf.build_id == build_id => Source::Verified,
                _ => Source::OtherBuild,
            };
            if module.files.is_empty() {
                module.source = module.source.min(source);
            }
            if source > Source::Copied {
                continue;
            }

            // Further files must have the build id of the first. Without one, nothing ties them to it.
            build_id.clone_from(&elf.build_id);
            module.files.push(elf);
            if build_id.is_none()
                || module.has_dwarf() && module.files.iter().any(|elf| elf.has_code)
            {
                break;
            }
        }

        if !module.has_dwarf() {
            let debug = self
                .debug_by_build_id(build_id.as_deref())
                .or_else(|| self.debug_by_link(module.files.first()?, &file.path));
            if module.files.is_empty() && debug.is_some() {
                module.source = Source::Verified;
            }
            module.files.extend(debug);
        }
        let mut files = module.files.iter();
        module.with_dwarf = files.find(|elf| self.wants_dwarf_of(elf)).cloned();
        module
    }

    /// The system's debug files give only their symbols, unless the user has asked for that folder.
    /// They are large and compressed: unpacking libc's would cost more than all the sampling of a short run.
    fn wants_dwarf_of(&self, elf: &Elf) -> bool {
        let is_in = |folder: &PathBuf| elf.path.starts_with(folder);
        elf.has_dwarf() && (!elf.path.starts_with(DEBUG_FOLDER) || self.folders.iter().any(is_in))
    }

    fn debug_folders(&self) -> impl Iterator<Item = &Path> {
        self.folders
            .iter()
            .map(PathBuf::as_path)
            .chain([Path::new(DEBUG_FOLDER)])
    }

    fn debug_by_build_id(&mut self, build_id: Option<&[u8]>) -> Option<Arc<Elf>> {
        let (first, rest) = build_id?.split_first()?;
        let name = format!(".build-id/{first:02x}/{}.debug", hex::encode(rest));
        let paths = Vec::from_iter(self.debug_folders().map(|folder| folder.join(&name)));
        let mut found = paths.iter().filter_map(|path| self.open(path));
        found.find(|elf| elf.build_id.as_deref() == build_id)
    }

    /// Follows `.gnu_debuglink` to the places where GDB looks, and to the top of each of the user's folders.
    fn debug_by_link(&mut self, stripped: &Elf, on_target: &Path) -> Option<Arc<Elf>> {
        let (name, crc) = stripped.debug_link.as_ref()?;
        let name = name.file_name()?;
        let beside = stripped.path.parent()?;
        let relative = on_target.parent()?.strip_prefix("/").ok()?;

        let mut folders = vec![beside.into(), beside.join(".debug")];
        for folder in self.debug_folders() {
            folders.extend([folder.into(), folder.join(relative)]);
        }
        let mut found = folders
            .iter()
            .filter_map(|folder| self.open(&folder.join(name)));
        found.find(|elf| elf.is_unstripped && elf.crc() == Some(*crc))
    }

    /// Where to look for the target's `path`: in each folder, as a sysroot and as a flat list, and then at that path.
    fn paths_by_name(&self, path: &Path) -> Vec<PathBuf> {
        // A name such as `[vdso]` is not a file.
        let (Ok(relative), Some(name)) = (path.strip_prefix("/"), path.file_name()) else {
            return Vec::new();
        };
        let mut paths = Vec::new();
        for folder in &self.folders {
            let flat = folder.join(name);
            let debug = flat.with_added_extension("debug");
            paths.extend([folder.join(relative), flat, debug]);
        }
        paths.push(path.into());
        paths
    }
}
