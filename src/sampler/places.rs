//! Numbers the places in code that stacks pass through, and has a thread of its own name them.
//!
//! The names go into the packets, so a recording needs no other file and a rebuild changes nothing.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{SystemTime, UNIX_EPOCH};

use rustc_hash::FxHashMap;

use super::Output;
use crate::model::{MappedFile, Mapping, Place, ProcessId, SourceFrame};
use crate::symbols::{Evidence, Module, Symbols};
use crate::wire::process::{Note, PlaceId, PlaceWriter};

/// A limit that bounds memory. A large application needs only some tens of thousands.
const MAX_PLACES: usize = 1 << 20;
const PACKET_BYTES: usize = 64 << 10;

/// One version of a file that holds code.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct CodeFile {
    pub(super) file: Arc<MappedFile>,
    /// Without a build id, this tells a rebuilt file from the earlier one at its path.
    modified: Option<SystemTime>,
    /// The file that is there now was written after it was mapped, so it is another one.
    pub(super) is_replaced: bool,
}

impl CodeFile {
    pub(super) fn identify(
        file: &Arc<MappedFile>,
        mapped_at: SystemTime,
        root_folder: &Path,
    ) -> Self {
        let modified = || {
            let path = root_folder.join(file.path.strip_prefix("/").ok()?);
            path.metadata().ok()?.modified().ok()
        };
        let modified = if file.build_id.is_none() {
            modified()
        } else {
            None
        };
        Self {
            file: Arc::clone(file),
            modified,
            // A date in the future is no sign of a rebuild: a board without a battery starts with its clock in the past.
            is_replaced: modified
                .is_some_and(|modified| (mapped_at..=SystemTime::now()).contains(&modified)),
        }
    }

    /// Stands for code that is in no file.
    fn named(name: &str) -> Arc<Self> {
        let file = MappedFile {
            path: Path::new(name).into(),
            build_id: None,
        };
        Arc::new(Self {
            file: Arc::new(file),
            modified: None,
            is_replaced: false,
        })
    }

    /// The kernel's names for other memory are such as `[vdso]` and `//anon`.
    fn is_on_disk(&self) -> bool {
        let path = self.file.path.as_os_str().as_bytes();
        path.starts_with(b"/") && !path.starts_with(b"//")
    }
}

struct Unnamed {
    id: PlaceId,
    code: Arc<CodeFile>,
    /// In the file, or the address in the kernel.
    offset: u64,
    mapped: Range<u64>,
}

pub(super) struct Places {
    numbers: FxHashMap<(Arc<CodeFile>, u64), PlaceId>,
    new_ones: Vec<Unnamed>,
    kernel: Arc<CodeFile>,
    unknown: Arc<CodeFile>,
    has_told_of_limit: bool,
    root_folder: PathBuf,
    /// A container's `/`, held open so that its files can be read after the process has ended.
    _container: Option<File>,
    symbol_folders: Vec<PathBuf>,
    /// Absent until there is something to name.
    namer: Option<(Sender<Vec<Unnamed>>, JoinHandle<()>)>,
}

impl Places {
    pub(super) fn new(process: ProcessId, mut symbol_folders: Vec<PathBuf>) -> Self {
        // A process in a container has files of its own.
        let mounts = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/mnt")).ok();
        let mut root_folder = PathBuf::from("/");
        let is_apart =
            mounts(&process.0.to_string()).is_some_and(|theirs| Some(theirs) != mounts("self"));
        let container = File::open(format!("/proc/{}/root", process.0))
            .ok()
            .filter(|_| is_apart);
        if let Some(root) = &container {
            root_folder = format!("/proc/self/fd/{}", root.as_raw_fd()).into();
            symbol_folders.push(root_folder.clone());
        }
        Self {
            numbers: FxHashMap::default(),
            new_ones: Vec::new(),
            kernel: CodeFile::named("[kernel]"),
            unknown: CodeFile::named("[unknown]"),
            has_told_of_limit: false,
            root_folder,
            _container: container,
            symbol_folders,
            namer: None,
        }
    }

    pub(super) fn root_folder(&self) -> PathBuf {
        self.root_folder.clone()
    }

    /// Each of these returns the number that stands for the place in a stack.
    pub(super) fn in_kernel(&mut self, address: u64) -> u64 {
        self.number(&Arc::clone(&self.kernel), address, 0..0)
    }

    pub(super) fn unknown(&mut self) -> u64 {
        self.number(&Arc::clone(&self.unknown), 0, 0..0)
    }

    /// All code that is in no file, such as a just-in-time compiler's, is one place.
    pub(super) fn in_file(&mut self, code: &Arc<CodeFile>, mapping: &Mapping, address: u64) -> u64 {
        if !code.is_on_disk() {
            return self.number(code, 0, 0..0);
        }
        let offset_of = |address: u64| mapping.offset.wrapping_add(address - mapping.start);
        self.number(
            code,
            offset_of(address),
            mapping.offset..offset_of(mapping.end),
        )
    }

    fn number(&mut self, code: &Arc<CodeFile>, offset: u64, mapped: Range<u64>) -> u64 {
        let key = (Arc::clone(code), offset);
        if let Some(id) = self.numbers.get(&key) {
            return id.address();
        }
        if self.numbers.len() >= MAX_PLACES && *code != self.unknown {
            return self.unknown();
        }
        let id = PlaceId {
            number: self.numbers.len() as u32,
            is_kernel: *code == self.kernel,
        };
        self.numbers.insert(key, id);
        let code = Arc::clone(code);
        self.new_ones.push(Unnamed {
            id,
            code,
            offset,
            mapped,
        });
        id.address()
    }

    /// Hands the places that are new since the last call to the naming thread.
    pub(super) fn name_new_ones(&mut self, output: &Output) {
        if self.numbers.len() >= MAX_PLACES && !std::mem::replace(&mut self.has_told_of_limit, true)
        {
            let limit = format!(
                "stacks may pass through {MAX_PLACES} places in code; more are shown as [unknown]"
            );
            output.note(&Note::Limit(limit));
        }
        if self.new_ones.is_empty() {
            return;
        }
        if self.namer.is_none() {
            let (sender, batches) = channel();
            let (symbols, output) = (Symbols::new(self.symbol_folders.clone()), output.clone());
            let builder = std::thread::Builder::new().name("namer".into());
            let thread = builder.spawn(move || name_all(&batches, symbols, &output));
            self.namer = thread.ok().map(|thread| (sender, thread));
        }
        if let Some((sender, _)) = &self.namer {
            _ = sender.send(std::mem::take(&mut self.new_ones));
        }
    }

    /// Waits until every place has been named.
    pub(super) fn finish(self) {
        if let Some((sender, thread)) = self.namer {
            drop(sender);
            _ = thread.join();
        }
    }
}

fn name_all(batches: &Receiver<Vec<Unnamed>>, mut symbols: Symbols, output: &Output) {
    let mut modules = FxHashMap::<Arc<CodeFile>, Option<Arc<Module>>>::default();
    let mut writer = PlaceWriter::default();
    for batch in batches {
        for Unnamed {
            id,
            code,
            offset,
            mapped,
        } in batch
        {
            let module = modules.entry(Arc::clone(&code));
            let module = module.or_insert_with(|| load(&code, id.is_kernel, &mut symbols));
            // `--symbols` finds a file by its build id, which `/proc` and kernels before 5.12 do not give.
            let file = match module.as_deref().and_then(Module::build_id) {
                Some(build_id) if code.file.build_id.is_none() => Arc::new(MappedFile {
                    path: code.file.path.clone(),
                    build_id: Some(build_id.into()),
                }),
                _ => Arc::clone(&code.file),
            };
            let mut place = Place {
                file,
                frames: module
                    .as_ref()
                    .map_or_else(Vec::new, |module| module.frames(offset, &mapped)),
                // A kernel address would give away where the kernel is loaded.
                offset: if id.is_kernel { 0 } else { offset },
                mapped,
            };
            if place.frames.is_empty() && !code.is_on_disk() {
                let name = code.file.path.to_string_lossy();
                place
                    .frames
                    .push(SourceFrame::named(if name.starts_with('[') {
                        &name
                    } else {
                        "[anonymous]"
                    }));
            }
            writer.add(id.address(), &place);
            if writer.len() >= PACKET_BYTES {
                output.send(&writer.take_packet());
            }
        }
        if writer.len() > 0 {
            output.send(&writer.take_packet());
        }
    }
}

fn load(code: &CodeFile, is_kernel: bool, symbols: &mut Symbols) -> Option<Arc<Module>> {
    if is_kernel {
        return Some(symbols.kernel(&[std::fs::read("/proc/kallsyms").ok()?.into()]));
    }
    if code.is_replaced || !code.is_on_disk() {
        return None;
    }
    // A file that has changed since we identified it fails this check.
    let modified = code
        .modified
        .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let evidence = Evidence {
        mapped_ns: modified.map(|since| since.as_nanos() as i64),
        ..Evidence::default()
    };
    Some(symbols.module(&code.file, &evidence))
}
