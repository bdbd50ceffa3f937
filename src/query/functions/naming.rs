//! Giving each address its function.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Function, FunctionId};
use crate::model::text::clean;
use crate::model::{KERNEL_BIT, MappedFile, ProcessId, Timestamp};
use crate::store::{Context, CountedStacks};
use crate::symbols::{Module, Source, Symbols, demangle, differences, short_name};

pub(super) const KERNEL: &str = "[kernel]";
const UNKNOWN: &str = "[unknown]";

pub(super) struct Namer<'a> {
    stacks: &'a CountedStacks,
    symbols: &'a mut Symbols,
    /// By file; `None` is the kernel.
    modules: FxHashMap<Option<&'a MappedFile>, (Arc<str>, Arc<Module>)>,
    /// For the process and era that were asked about last. `None` is an address in no mapping.
    by_address: FxHashMap<u64, Option<FunctionId>>,
    memory: Option<(ProcessId, Timestamp)>,
    /// By module and start, which spares demangling a name again.
    by_start: FxHashMap<(*const Module, u64), FunctionId>,
    /// By module and name: a file is one module whether or not its build id was told.
    by_name: FxHashMap<(Arc<str>, Arc<str>), FunctionId>,
    functions: Vec<Function>,
}

impl<'a> Namer<'a> {
    pub(super) fn new(stacks: &'a CountedStacks, symbols: &'a mut Symbols) -> Self {
        Self {
            stacks,
            symbols,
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

    /// The functions by id. Where short names are alike, as a template's instances are, each says how it differs.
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

    fn name_address(&mut self, context: &Context, address: u64) -> Option<FunctionId> {
        let stacks = self.stacks;
        let mut file = None;
        let mut offset = address;
        if address & KERNEL_BIT == 0 {
            let mapping = stacks
                .maps
                .find(context.task.process, context.era, address)?;
            file = Some(&*mapping.file);
            offset = (address - mapping.start).wrapping_add(mapping.offset);
        }

        let (name, module) = self
            .modules
            .entry(file)
            .or_insert_with(|| match file {
                Some(file) => (module_name(file), self.symbols.module(file)),
                None => (KERNEL.into(), self.symbols.kernel(&stacks.kernel_symbols)),
            })
            .clone();
        let Some((start, symbol)) = module.find(offset) else {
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
