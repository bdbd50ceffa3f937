//! Where the time went: functions, their callers and callees, and threads.

mod digest;
mod flame;
mod naming;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::digest::{Digest, LayerChoice, Request, Scope};
pub use self::flame::FlameNode;
pub use self::naming::{Function, FunctionId};
use self::naming::{KERNEL, Namer};
use crate::model::{CPU_TIME, LayerId, Task, ThreadId, units};
use crate::store::{Context, RawStacks, SpanSets, TargetData, Threads};
use crate::symbols::{Source, Symbols};

/// Which samples to count. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Within {
    /// Only this thread's.
    pub thread: Option<ThreadId>,
    /// Only those in this layer's runs.
    pub layer: Option<LayerId>,
    /// Only those in spans of this name.
    pub span: Option<Arc<str>>,
}

impl Within {
    pub(crate) fn layer(id: LayerId) -> Self {
        Self {
            layer: Some(id),
            ..Self::default()
        }
    }

    pub(crate) fn span(name: Arc<str>) -> Self {
        Self {
            span: Some(name),
            ..Self::default()
        }
    }
}

/// One function's samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionRow {
    /// The function.
    pub id: FunctionId,
    /// The samples in the function's own code.
    pub own: u64,
    /// `own` plus the samples in the functions that it called. A sample counts once, however deep the recursion.
    pub total: u64,
}

/// A thread that ran or was sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadRow {
    /// The thread and its process.
    pub task: Task,
    /// Absent if the capture does not say.
    pub name: Option<Arc<str>>,
    /// The thread's CPU time. `None` if the capture has no records of context switches.
    pub cpu_ns: Option<u64>,
    /// The number of samples taken while the thread ran.
    pub samples: u64,
}

/// The samples that have the same stack of functions, thread, layer and spans.
#[derive(Debug)]
struct Counted {
    context: Context,
    /// Outermost first, and never empty.
    path: Arc<[FunctionId]>,
    samples: u64,
}

/// A target's samples with their functions named. Its methods read no file and take no lock.
#[derive(Debug, Default)]
pub struct Functions {
    functions: Vec<Function>,
    counted: Vec<Counted>,
    span_sets: SpanSets,
    has_missed: bool,
    events: BTreeSet<String>,
}

impl Functions {
    /// Names every address. It reads the files that `symbols` has not read yet, so it can take long.
    pub fn name(raw: RawStacks, symbols: &mut Symbols) -> Self {
        let stacks = raw.count();
        let mut namer = Namer::new(&stacks, symbols);
        let mut counted: Vec<Counted> = Vec::new();
        // Stacks that differ only in their addresses within the functions become one.
        let mut places = FxHashMap::default();
        let mut paths = FxHashSet::<Arc<[FunctionId]>>::default();
        let mut scratch = Vec::new();

        for &(context, samples) in &stacks.counts {
            namer.name_stack(&context, &mut scratch);
            let path = paths.get(scratch.as_slice()).cloned().unwrap_or_else(|| {
                let path = Arc::from(scratch.as_slice());
                paths.insert(Arc::clone(&path));
                path
            });
            let alike = (context.task, context.layer, context.spans, path.as_ptr());
            let place = *places.entry(alike).or_insert(counted.len());
            match counted.get_mut(place) {
                Some(known) => known.samples += samples,
                None => counted.push(Counted {
                    context,
                    path,
                    samples,
                }),
            }
        }
        Self {
            functions: namer.finish(),
            counted,
            span_sets: stacks.span_sets,
            has_missed: stacks.has_missed,
            events: stacks.events,
        }
    }

    /// Names a target's samples in one call. Only for a target that has ended: reading files would stall a live one.
    pub fn of(data: &TargetData) -> Self {
        if data.stacks.is_empty() {
            return Self::default();
        }
        Self::name(
            data.stacks.copy(),
            &mut Symbols::new(data.symbol_folders.clone()),
        )
    }

    /// `id` must have come from this value, not from another `Functions`.
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.functions[id.0 as usize]
    }

    /// Each stack, outermost first, with its samples. A stack comes once for each thread, layer and set of spans.
    fn paths(&self, within: &Within) -> impl Iterator<Item = (&[FunctionId], u64)> {
        self.counted_within(within)
            .map(|counted| (&*counted.path, counted.samples))
    }

    fn counted_within(&self, within: &Within) -> impl Iterator<Item = &Counted> {
        self.counted.iter().filter(move |Counted { context, .. }| {
            let is_in_span = |span| self.span_sets.names(context.spans).any(|name| name == span);
            within.thread.is_none_or(|id| id == context.task.thread)
                && within.layer.is_none_or(|id| Some(id) == context.layer)
                && within.span.as_ref().is_none_or(is_in_span)
        })
    }

    /// Every stack, with its thread.
    pub(crate) fn all_paths(&self) -> impl Iterator<Item = (Task, &[FunctionId], u64)> {
        let counted = self.counted.iter();
        counted.map(|counted| (counted.context.task, &*counted.path, counted.samples))
    }

    /// The event that triggered the samples, such as `CPU time` or `cycles`.
    pub(crate) fn sampled_on(&self) -> String {
        Vec::from_iter(self.events.iter().map(String::as_str)).join(" and ")
    }

    /// How many samples there are.
    pub fn samples(&self, within: &Within) -> u64 {
        self.paths(within).map(|(_, samples)| samples).sum()
    }

    /// Each function that has any samples, sorted by `own`, highest first.
    pub fn rows(&self, within: &Within) -> Vec<FunctionRow> {
        let mut rows = FxHashMap::default();
        for (nth, (path, samples)) in self.paths(within).enumerate() {
            for (depth, &id) in path.iter().enumerate() {
                let (own, total, counted_in) = rows.entry(id).or_insert((0, 0, None));
                if counted_in.replace(nth) != Some(nth) {
                    *total += samples;
                }
                if depth + 1 == path.len() {
                    *own += samples;
                }
            }
        }
        let row = |(id, (own, total, _))| FunctionRow { id, own, total };
        let mut rows = Vec::from_iter(rows.into_iter().map(row));
        let name = |id| &self.function(id).name;
        rows.sort_by_key(|row| (Reverse((row.own, row.total)), name(row.id), row.id));
        rows
    }

    /// The samples in each module's own code, the most first.
    pub fn modules(&self, within: &Within) -> Vec<(Arc<str>, u64)> {
        let leaves = self.paths(within).filter_map(|(path, samples)| {
            Some((Arc::clone(&self.function(*path.last()?).module), samples))
        });
        ranked(leaves)
    }

    /// The first three of some [`modules`](Self::modules) with their shares of `samples`, as in `61% in libc.so.6`.
    pub(crate) fn busiest(modules: &[(Arc<str>, u64)], samples: u64) -> String {
        let share = |own: &u64| units::percent(*own as f64 / samples as f64);
        let shares = modules
            .iter()
            .map(|(name, own)| format!("{} in {name}", share(own)));
        Vec::from_iter(shares.take(3)).join(", ")
    }

    /// Each pair of caller and callee, with the samples that have that call on their stack, the most first.
    pub fn calls(&self, within: &Within) -> Vec<((FunctionId, FunctionId), u64)> {
        ranked(self.paths(within).flat_map(|(path, samples)| {
            let mut calls = Vec::from_iter(path.windows(2).map(|call| (call[0], call[1])));
            calls.sort_unstable();
            calls.dedup();
            calls.into_iter().map(move |call| (call, samples))
        }))
    }

    /// The samples that fell in each layer's runs, the most first.
    pub fn by_layer(&self) -> Vec<(LayerId, u64)> {
        let counted = self.counted.iter();
        ranked(counted.filter_map(|counted| Some((counted.context.layer?, counted.samples))))
    }

    /// The samples that fell in spans of each name, the most first.
    pub fn by_span(&self) -> Vec<(Arc<str>, u64)> {
        ranked(self.counted.iter().flat_map(|counted| {
            self.span_sets
                .names(counted.context.spans)
                .map(|name| (Arc::clone(name), counted.samples))
        }))
    }

    /// The threads that ran or were sampled, the busiest first.
    pub fn threads(&self, threads: &Threads) -> Vec<ThreadRow> {
        self.threads_within(threads, &Within::default())
    }

    /// `within` filters the sample counts, but not the CPU times.
    fn threads_within(&self, threads: &Threads, within: &Within) -> Vec<ThreadRow> {
        let blank = |task: Task| ThreadRow {
            task,
            name: threads.name(task.thread).cloned(),
            cpu_ns: None,
            samples: 0,
        };
        let mut rows = BTreeMap::new();
        for (task, nanos) in threads.cpu_times() {
            let mut row = blank(task);
            row.cpu_ns = Some(nanos);
            rows.insert(task.thread, row);
        }
        for counted in self.counted_within(within) {
            let task = counted.context.task;
            let row = rows.entry(task.thread).or_insert_with(|| blank(task));
            row.samples += counted.samples;
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|row| Reverse((row.cpu_ns, row.samples)));
        rows
    }

    /// Sentences that say what is missing from the numbers, or could mislead.
    pub fn caveats(&self) -> Vec<String> {
        /// A module is mentioned only if it has at least one sample in this many.
        const NOTABLE: u64 = 100;
        /// The most modules that one sentence names.
        const MOST_NAMED: usize = 8;
        let all = Within::default();
        let samples = self.samples(&all);
        let modules_where = |is_meant: &dyn Fn(&Function) -> bool| {
            let leaves = self.paths(&all).filter_map(|(path, samples)| {
                let function = self.function(*path.last()?);
                is_meant(function).then_some((&*function.module, samples))
            });
            let notable = ranked(leaves)
                .into_iter()
                .filter(|(_, own)| own * NOTABLE >= samples);
            Vec::from_iter(notable.map(|(module, _)| module).take(MOST_NAMED)).join(", ")
        };
        let is_file = |function: &Function| !function.module.starts_with('[');

        let mut caveats = Vec::new();
        if self.events.iter().any(|event| event != CPU_TIME) {
            let events = self.sampled_on();
            caveats.push(format!(
                "The samples are of {events}, so shares are not shares of time. A core that does not count that event has no samples."
            ));
        }
        let mut say = |is_meant: &dyn Fn(&Function) -> bool, before: &str, after: &str| {
            let modules = modules_where(is_meant);
            if !modules.is_empty() {
                caveats.push(format!("{before} {modules}{after}"));
            }
        };
        say(
            &|f| f.source == Source::NotFound && is_file(f),
            "There are no symbols for",
            ": copy the target's files into a folder, and give it with --symbols.",
        );
        say(
            &|f| f.source == Source::OtherBuild,
            "What was found of",
            " is of another build or processor, and is not used: give the target's own with --symbols.",
        );
        say(
            &|f| !f.is_named && f.source <= Source::Copied && is_file(f),
            "Symbols are missing from",
            ": give an unstripped copy or a debug file with --symbols.",
        );
        say(
            &|f| !f.is_named && &*f.module == KERNEL,
            "The capture lacks symbols for",
            ": gatord can read them only as root.",
        );
        say(
            &|f| f.source == Source::Newer,
            "What was found of",
            " has changed since it ran, and is not used: give --symbols a copy that has kept its date, as with cp -p.",
        );
        say(
            &|f| f.source == Source::Copied,
            "What was found of",
            " is newer than the capture. Its calls match, so it is taken for a copy; if it was rebuilt, names may be wrong.",
        );

        caveats.extend(self.missing_callers());
        if self.has_missed {
            caveats.push("Some layers or spans came too far from their samples, or in too many combinations, so their counts may be low.".into());
        }
        caveats
    }

    /// Advice, if nine in ten samples lack their callers. The kernel's frames are not counted,
    /// because it has frame pointers whether or not the program does.
    fn missing_callers(&self) -> Option<String> {
        let (mut alone, mut in_programs) = (0, 0);
        for Counted { path, samples, .. } in &self.counted {
            let user = path
                .iter()
                .filter(|id| &*self.function(**id).module != KERNEL);
            let depth = user.take(2).count();
            in_programs += samples * u64::from(depth > 0);
            alone += samples * u64::from(depth == 1);
        }
        if self.counted.iter().map(|counted| counted.path.len()).max() == Some(1) {
            return Some("No sample has callers, so totals are each function's own: capture with --stacks or gatord -u yes.".into());
        }
        (alone > 0 && alone * 10 >= in_programs * 9).then(|| format!(
            "{alone} of {in_programs} samples in programs have no callers, so totals are mostly each function's own: build with -fno-omit-frame-pointer."
        ))
    }
}

/// Adds up the samples of each key, and puts the most first.
fn ranked<K: Ord>(samples: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::new();
    for (key, count) in samples {
        *sums.entry(key).or_default() += count;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, sum)| Reverse(*sum));
    sums
}
