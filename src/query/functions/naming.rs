//! Turns the addresses of call stacks into functions.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::text::clean;
use crate::model::{KERNEL_BIT, MappedFile, Mapping, ProcessId, Timestamp};
use crate::store::{Context, CountedStacks};
use crate::symbols::{Evidence, Module, Source, Symbols, demangle, differences, short_name};

pub(super) const KERNEL: &str = "[kernel]";
const UNKNOWN: &str = "[unknown]";
/// The most call sites of one mapping that are checked against a file. Each check reads from the file.
const MAX_CALLS: usize = 64;

/// A function's index in one `Functions`. It means nothing in another: compare those by module and name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FunctionId(pub(super) u32);

/// A function, or one address that has no symbol. All text is safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Demangled and whole, or else as in `libc.so.6+0x8f3a0`.
    pub name: Arc<str>,
    /// Without parameters and template arguments.
    pub short_name: Arc<str>,
    /// Its file's name, or `[kernel]`.
    pub module: Arc<str>,
    /// Whether a symbol was found.
    pub is_named: bool,
    /// Where its module's names come from.
    pub source: Source,
}

impl Function {
    /// Whether it is the same function as one of another `Functions`.
    pub(crate) fn is_same(&self, other: &Self) -> bool {
        self.name == other.name && self.module == other.module
    }
}

/// Looks up the function of each address, and caches the answers.
pub(super) struct Namer<'a> {
    stacks: &'a CountedStacks,
    symbols: &'a mut Symbols,
    calls: FxHashMap<*const Mapping, Vec<u64>>,
    /// By mapping, not by path, since a program can be rebuilt between two runs. `None` is the kernel.
    modules: FxHashMap<Option<*const Mapping>, (Arc<str>, Arc<Module>)>,
    /// A cache for the address space in `memory`. `None` is an address that no mapping contains.
    by_address: FxHashMap<u64, Option<FunctionId>>,
    /// A process, and the time that identifies one version of its memory map.
    memory: Option<(ProcessId, Timestamp)>,
    /// By module and start address, so that each name is demangled once.
    by_start: FxHashMap<(*const Module, u64), FunctionId>,
    /// By the names of module and function, so that a function has one row however often its file was mapped.
    by_name: FxHashMap<(Arc<str>, Arc<str>), FunctionId>,
    functions: Vec<Function>,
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
    for (context, _) in &stacks.counts {
        let (process, era) = (context.task.process, context.era);
        let addresses = stacks.addresses.of(context.stack).iter();
        let user = addresses.filter(|address| *address & KERNEL_BIT == 0);
        // The first user address is where the thread was interrupted. Only the others are calls.
        for &address in user.skip(1) {
            if !seen.insert((process, era, address)) {
                continue;
            }
            let Some((_, mapping)) = stacks.maps.find(process, era, address) else {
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
            calls: call_sites(stacks),
            modules: FxHashMap::default(),
            by_address: FxHashMap::default(),
            memory: None,
            by_start: FxHashMap::default(),
            by_name: FxHashMap::default(),
            functions: Vec::new(),
        }
    }

    /// Fills `path` with at least one function, outermost first.
    pub(super) fn name_stack(&mut self, context: &Context, path: &mut Vec<FunctionId>) {
        let memory = Some((context.task.process, context.era));
        if self.memory != memory {
            self.memory = memory;
            self.by_address = FxHashMap::default();
        }

        path.clear();
        for &address in self.stacks.addresses.of(context.stack) {
            let function = match self.by_address.get(&address) {
                Some(known) => *known,
                None => {
                    let function = self.name_address(context, address);
                    self.by_address.insert(address, function);
                    function
                }
            };
            // A caller outside all code is junk from a function without a frame pointer.
            let Some(function) = function else { break };
            path.push(function);
        }
        if path.is_empty() {
            path.push(self.add(UNKNOWN.into(), UNKNOWN.into(), false, Source::NotFound));
        }
        path.reverse();
    }

    /// The functions, by id. Where short names are equal, as for instances of a template,
    /// each gets the part of its full name that differs.
    pub(super) fn finish(mut self) -> Vec<Function> {
        let mut namesakes = FxHashMap::<_, Vec<_>>::default();
        for function in &mut self.functions {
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
        self.functions
    }

    /// The name and the symbols of the file that was mapped at `time`, or else of the kernel.
    fn module(&mut self, mapped: Option<&(Timestamp, Mapping)>) -> (Arc<str>, Arc<Module>) {
        let key = mapped.map(|(_, mapping)| std::ptr::from_ref(mapping));
        let module = self.modules.entry(key).or_insert_with(|| {
            let Some((time, mapping)) = mapped else {
                return (
                    KERNEL.into(),
                    self.symbols.kernel(&self.stacks.kernel_symbols),
                );
            };
            let machine = self.stacks.machine;
            let evidence = Evidence {
                processor: machine.processor,
                // A mapping from before the capture has a made-up time below 0.
                mapped_ns: machine
                    .wall_origin_ns
                    .map(|origin| origin.saturating_add(time.0.max(0))),
                calls: self
                    .calls
                    .remove(&std::ptr::from_ref(mapping))
                    .unwrap_or_default(),
            };
            (
                module_name(&mapping.file),
                self.symbols.module(&mapping.file, &evidence),
            )
        });
        module.clone()
    }

    fn name_address(&mut self, context: &Context, address: u64) -> Option<FunctionId> {
        if let Some(place) = self.stacks.places.get(&address) {
            let module = module_name(&place.file);
            return Some(match place.frames.last() {
                Some(frame) => {
                    self.add(module, Arc::clone(&frame.function), true, Source::Verified)
                }
                None => {
                    let name = format!("{module}+{:#x}", place.offset);
                    self.add(module, name.into(), false, Source::Verified)
                }
            });
        }
        let (mapped, offset, range) = if address & KERNEL_BIT == 0 {
            let mapped = self
                .stacks
                .maps
                .find(context.task.process, context.era, address)?;
            let mapping = &mapped.1;
            (
                Some(mapped),
                offset_in(mapping, address),
                mapping.offset..offset_in(mapping, mapping.end),
            )
        } else {
            (None, address, 0..0)
        };

        let (name, module) = self.module(mapped);
        let Some((start, symbol)) = module.find(offset, &range) else {
            let place = format!("{name}+{offset:#x}");
            return Some(self.add(name, place.into(), false, module.source));
        };

        let place = (Arc::as_ptr(&module), start);
        if let Some(known) = self.by_start.get(&place) {
            return Some(*known);
        }
        let function = self.add(name, demangle(symbol).into(), true, module.source);
        self.by_start.insert(place, function);
        Some(function)
    }

    fn add(
        &mut self,
        module: Arc<str>,
        name: Arc<str>,
        is_named: bool,
        source: Source,
    ) -> FunctionId {
        *self
            .by_name
            .entry((module, name))
            .or_insert_with_key(|(module, name)| {
                self.functions.push(Function {
                    name: Arc::clone(name),
                    short_name: if is_named {
                        short_name(name).into()
                    } else {
                        Arc::clone(name)
                    },
                    module: Arc::clone(module),
                    is_named,
                    source,
                });
                FunctionId(self.functions.len() as u32 - 1)
            })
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
