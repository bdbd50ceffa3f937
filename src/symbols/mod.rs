//! From addresses to functions. It is the only reader of ELF files, and must never run on the ingest path.

mod elf;
mod names;
mod table;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::elf::Elf;
pub(crate) use self::names::differences;
pub use self::names::{demangle, short_name};
use self::table::Table;
use crate::model::MappedFile;

/// Where distributions install debug files.
const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// How far a file's names can be trusted, or why there are none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// From a file whose build id is the capture's, or from the capture itself.
    Verified,
    /// From a file of the right name. The capture has no build id to check it by.
    Unchecked,
    /// Files of that name are of another build, and are not used.
    OtherBuild,
    /// No such ELF file is here.
    NotFound,
}

/// The symbols of one program, library or kernel.
#[derive(Debug)]
pub struct Module {
    /// Where its names come from.
    pub source: Source,
    /// The first has the best word on where the code was, and the last has the most names.
    files: Vec<Elf>,
    kernel: Table,
}

impl Module {
    /// The start and the raw name of the function at an offset in the file, or at an address of the kernel.
    pub fn find(&self, offset: u64) -> Option<(u64, &[u8])> {
        let Some(layout) = self
            .files
            .iter()
            .find(|file| file.has_code)
            .or(self.files.first())
        else {
            return self.kernel.find(offset);
        };
        let address = layout.address_of(offset)?;
        self.files
            .iter()
            .rev()
            .find_map(|file| file.table.find(address))
    }
}

/// Finds and reads files as they are asked for, and each only once.
#[derive(Debug, Default)]
pub struct Symbols {
    folders: Vec<PathBuf>,
    modules: FxHashMap<MappedFile, Arc<Module>>,
    kernel: Option<Arc<Module>>,
    /// What `kernel` was made from.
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

    /// It reads files, and so can take long.
    pub fn module(&mut self, file: &MappedFile) -> Arc<Module> {
        if let Some(known) = self.modules.get(file) {
            return Arc::clone(known);
        }
        let module = Arc::new(self.load(file));
        self.modules.insert(file.clone(), Arc::clone(&module));
        module
    }

    /// From the pieces of a capture's kallsyms.
    pub(crate) fn kernel(&mut self, text: &[Arc<[u8]>]) -> Arc<Module> {
        if let Some(module) = &self.kernel
            && self.kallsyms == text
        {
            return Arc::clone(module);
        }
        let kernel = Table::of_kernel(
            text.iter()
                .flat_map(|piece| piece.split(|byte| *byte == b'\n')),
        );
        let module = Arc::new(Module {
            source: Source::Verified,
            files: Vec::new(),
            kernel,
        });
        self.kernel = Some(Arc::clone(&module));
        self.kallsyms = text.to_vec();
        module
    }

    fn load(&self, file: &MappedFile) -> Module {
        let mut module = Module {
            source: Source::NotFound,
            files: Vec::new(),
            kernel: Table::default(),
        };
        let mut build_id = file.build_id.clone();
        for elf in self
            .paths_by_name(&file.path)
            .iter()
            .filter_map(|path| Elf::open(path))
        {
            if build_id.is_some() && !is_same_build(build_id.as_deref(), &elf) {
                module.source = Source::OtherBuild;
                continue;
            }
            build_id.clone_from(&elf.build_id);
            module.files.push(elf);
            // Without a build id, nothing ties a second file to the first.
            let is_complete = module.files.iter().any(|elf| elf.has_code)
                && module.files.iter().any(|elf| elf.is_unstripped);
            if is_complete || build_id.is_none() {
                break;
            }
        }

        if let Some([first, rest @ ..]) = build_id.as_deref()
            && !module.files.iter().any(|elf| elf.is_unstripped)
        {
            let name = format!(".build-id/{first:02x}/{}.debug", hex::encode(rest));
            let folders = self
                .folders
                .iter()
                .map(PathBuf::as_path)
                .chain([Path::new(DEBUG_FOLDER)]);
            let mut found = folders.filter_map(|folder| Elf::open(&folder.join(&name)));
            module
                .files
                .extend(found.find(|elf| is_same_build(build_id.as_deref(), elf)));
        }

        if !module.files.is_empty() {
            module.source = if file.build_id.is_some() {
                Source::Verified
            } else {
                Source::Unchecked
            };
        }
        module
    }

    /// In each folder as a root and as a flat list, and then where the target had it.
    fn paths_by_name(&self, path: &Path) -> Vec<PathBuf> {
        // Such as `[vdso]`.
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

fn is_same_build(wanted: Option<&[u8]>, elf: &Elf) -> bool {
    elf.build_id.as_deref() == wanted
}
