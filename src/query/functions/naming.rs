//! Turns the addresses of call stacks into functions and source lines.
//!
//! A gator capture has real addresses, which are looked up in the files that its processes mapped. Our own sampler's
//! stacks have the numbers of [`Place`]s, which the recording itself names.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::function::{Frame, Function, FunctionId, LineId, Names, Origin, SourceLine};
use crate::model::text::clean;
use crate::model::{KERNEL_BIT, MappedFile, Mapping, Place, ProcessId, SourceFrame, Timestamp};
use crate::store::CountedStacks;
use crate::symbols::{Evidence, Module, Source, Symbols, differences, short_name};

const KERNEL: &str = "[kernel]";
const UNKNOWN: &str = "[unknown]";
/// The most call sites of one mapping that are checked against a file. Each check reads from the file.
const MAX_CALLS: usize = 64;

/// What all the functions of one file, or of the kernel, have in common.
struct Owner {
    module: Arc<str>,
    origin: Origin,
    source: Source,
}

impl Owner {
    /// `None` is the kernel.
    fn of(file: Option<&MappedFile>, source: Source) -> Self {
        let (module, origin) = match file {
            None => (KERNEL.into(), Origin::Kernel),
            Some(file) => match module_name(file) {
                name if name.starts_with('[') => (name, Origin::Library),
                name => (name, Origin::of_file(&file.path)),
            },
        };
        Self {
            module,
            origin,
            source,
        }
    }
}

/// Looks up the functions of each address, and caches the answers.
pub(super) struct Namer<'a> {
    stacks: &'a CountedStacks,
    symbols: &'a mut Symbols,
    has_places: bool,
    calls: FxHashMap<*const Mapping, Vec<u64>>,
    /// By mapping, not by path, since a program can be rebuilt between two runs.
    mapped_modules: FxHashMap<*const Mapping, Arc<Module>>,
    place_modules: FxHashMap<Arc<MappedFile>, Arc<Module>>,
    kernel: Option<Arc<Module>>,
    /// Each address's frames, innermost first, in the address space in `memory`. Empty if no mapping contains it.
    by_address: FxHashMap<u64, Vec<Frame>>,
    /// A process, and the time that identifies one version of its memory map.
    memory: Option<(ProcessId, Timestamp)>,
    /// By the names of module and function, so that a function has one row however often its file was mapped.
    by_name: FxHashMap<(Arc<str>, Arc<str>), FunctionId>,
    line_ids: FxHashMap<SourceLine, LineId>,
    names: Names,
}

fn offset_in(mapping: &Mapping, address: u64) -> u64 {
    address
        .wrapping_sub(mapping.start)
        .wrapping_add(mapping.offset)
}

/// For each mapping without a build id, the file offsets of some calls that the stacks show in it.
fn call_sites(stacks: &CountedStacks) -> FxHashMap<*const Mapping, Vec<u64>> {
    let mut calls = FxHashMap::<_, Vec<u64>>::default();
    let mut seen = FxHashSet::default();
    for (context, _) in &stacks.costs {
        let (process, era) = (context.task.process, context.era);
        let addresses = stacks.sampled.addresses.of(context.stack).iter();
        let user = addresses.filter(|address| *address & KERNEL_BIT == 0);
        // The first user address is where the thread was interrupted. Only the others are calls.
        for &address in user.skip(1) {
            if !seen.insert((process, era, address)) {
                continue;
            }
            let Some((_, mapping)) = stacks.sampled.maps.find(process, era, address) else {
                break;
            };
            let known = calls.entry(std::ptr::from_ref(mapping)).or_default();
            let offset = offset_in(mapping, address);
            if mapping.file.build_id.is_none()
                && known.len() < MAX_CALLS
                && !known.contains(&offset)
            {
                known.push(offset);
            }
        }
    }
    calls
}

impl<'a> Namer<'a> {
    pub(super) fn new(stacks: &'a CountedStacks, symbols: &'a mut Symbols) -> Self {
        Self {
            stacks,
            symbols,
            has_places: stacks
                .sampled
                .samplings
                .iter()
                .any(|sampling| sampling.is_ours),
            calls: call_sites(stacks),
            mapped_modules: FxHashMap::default(),
            place_modules: FxHashMap::default(),
            kernel: None,
            by_address: FxHashMap::default(),
            memory: None,
            by_name: FxHashMap::default(),
            line_ids: FxHashMap::default(),
            names: Names::default(),
        }
    }

    /// At least one frame, outermost first. `era` identifies the version of the process's memory map.
    pub(super) fn name_stack(
        &mut self,
        process: ProcessId,
        era: Timestamp,
        addresses: &[u64],
    ) -> Vec<Frame> {
        if self.memory.replace((process, era)) != Some((process, era)) && !self.has_places {
            self.by_address = FxHashMap::default();
        }

        let mut path = Vec::new();
        for &address in addresses {
            if !self.by_address.contains_key(&address) {
                let frames = match self.has_places {
                    true => self.name_place(address),
                    false => self.name_address(process, era, address),
                };
                self.by_address.insert(address, frames);
            }
            // A caller outside all code is junk from a function without a frame pointer.
            match &self.by_address[&address][..] {
                [] => break,
                frames => path.extend_from_slice(frames),
            }
        }
        if path.is_empty() {
            path.push(self.unknown());
        }
        path.reverse();
        path
    }

    /// Where short names are equal, as for instances of a template, each gets the part of its full name that differs.
    pub(super) fn finish(mut self) -> Names {
        let mut namesakes = FxHashMap::<_, Vec<_>>::default();
        for function in &mut self.names.functions {
            let label = (
                Arc::clone(&function.module),
                Arc::clone(&function.short_name),
            );
            namesakes.entry(label).or_default().push(function);
        }
        for group in namesakes.values_mut().filter(|group| group.len() > 1) {
            let differences = differences(&Vec::from_iter(
                group.iter().map(|function| &*function.name),
            ));
            for (function, difference) in group.iter_mut().zip(differences) {
                if !difference.is_empty() {
                    function.short_name = format!("{} ({difference})", function.short_name).into();
                }
            }
        }
        self.names
    }

    fn name_place(&mut self, number: u64) -> Vec<Frame> {
        // The sampler names places on another thread, so a stack can arrive before the names in it.
        let Some(place) = self.stacks.sampled.places.get(&number) else {
            return vec![self.unknown()];
        };
        let Place {
            file,
            offset,
            mapped,
            frames,
        } = &**place;
        let is_user = number & KERNEL_BIT == 0;
        let owner = |source| Owner::of(is_user.then_some(file), source);

        if frames.is_empty() && file.build_id.is_none() {
            return self.add(&owner(Source::Unidentified), &[], *offset);
        }
        // The sampler has searched this machine already, so only the user's folders can have more names.
        if !frames.is_empty() || !self.symbols.has_folders() {
            return self.add(&owner(Source::Verified), frames, *offset);
        }
        let module = self.place_modules.entry(Arc::clone(file));
        let module = module.or_insert_with(|| self.symbols.module(file, &Evidence::default()));
        let module = Arc::clone(module);
        self.look_up(&owner(module.source), &module, *offset, mapped)
    }

    fn name_address(&mut self, process: ProcessId, era: Timestamp, address: u64) -> Vec<Frame> {
        let stacks = self.stacks;
        if address & KERNEL_BIT != 0 {
            let load = || self.symbols.kernel(&stacks.sampled.kernel_symbols);
            let module = Arc::clone(self.kernel.get_or_insert_with(load));
            return self.look_up(&Owner::of(None, module.source), &module, address, &(0..0));
        }

        let Some((time, mapping)) = stacks.sampled.maps.find(process, era, address) else {
            return Vec::new();
        };
        let key = std::ptr::from_ref(mapping);
        let module = self.mapped_modules.entry(key).or_insert_with(|| {
            let evidence = Evidence {
                processor: stacks.sampled.machine.processor,
                // A mapping from before the capture has a made-up time below 0.
                mapped_ns: (stacks.sampled.machine.wall_origin_ns)
                    .map(|origin| origin.saturating_add(time.0.max(0))),
                calls: self.calls.remove(&key).unwrap_or_default(),
            };
            self.symbols.module(&mapping.file, &evidence)
        });
        let module = Arc::clone(module);
        let owner = Owner::of(Some(&mapping.file), module.source);
        let mapped = mapping.offset..offset_in(mapping, mapping.end);
        self.look_up(&owner, &module, offset_in(mapping, address), &mapped)
    }

    fn look_up(
        &mut self,
        owner: &Owner,
        module: &Module,
        offset: u64,
        mapped: &Range<u64>,
    ) -> Vec<Frame> {
        self.add(owner, &module.frames(offset, mapped), offset)
    }

    /// Numbers the functions and the lines of one address. If it has none, its offset stands in for a function.
    fn add(&mut self, owner: &Owner, found: &[SourceFrame], offset: u64) -> Vec<Frame> {
        if found.is_empty() {
            let name = format!("{}+{offset:#x}", owner.module);
            return vec![self.frame(owner, &SourceFrame::named(&name), false)];
        }
        let frames = Vec::from_iter(found.iter().map(|frame| self.frame(owner, frame, true)));
        for inlined in &frames[..frames.len() - 1] {
            self.names.functions[inlined.function.index()].is_inlined = true;
        }
        frames
    }

    fn unknown(&mut self) -> Frame {
        let owner = Owner {
            module: UNKNOWN.into(),
            origin: Origin::Library,
            source: Source::NotFound,
        };
        self.frame(&owner, &SourceFrame::named(UNKNOWN), false)
    }

    fn frame(&mut self, owner: &Owner, found: &SourceFrame, is_named: bool) -> Frame {
        let Names { functions, lines } = &mut self.names;
        let key = (Arc::clone(&owner.module), Arc::clone(&found.function));
        let function = *self.by_name.entry(key).or_insert_with(|| {
            let name = Arc::clone(&found.function);
            let short_name = match is_named {
                true => short_name(&name).into(),
                false => Arc::clone(&name),
            };
            let is_borrowed = owner.origin == Origin::Application
                && Origin::is_library_code(&short_name, found.file.as_deref());
            functions.push(Function {
                name,
                short_name,
                module: Arc::clone(&owner.module),
                is_named,
                source: owner.source,
                is_inlined: false,
                origin: if is_borrowed {
                    Origin::Library
                } else {
                    owner.origin
                },
            });
            FunctionId(functions.len() as u32 - 1)
        });

        let line = found.file.clone().zip(found.line).map(|(path, number)| {
            let known = self.line_ids.entry(SourceLine { path, number });
            *known.or_insert_with_key(|line| {
                lines.push(line.clone());
                LineId(lines.len() as u32 - 1)
            })
        });
        Frame { function, line }
    }
}

fn module_name(file: &MappedFile) -> Arc<str> {
    match file.path.file_name() {
        Some(name) if !file.path.as_os_str().as_bytes().starts_with(b"//") => {
            clean(name.as_bytes()).into()
        }
        _ => "[anonymous]".into(),
    }
}
