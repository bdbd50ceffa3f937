//! Computes everything that the Functions screen shows. This runs on a worker thread, and holds the engine's lock only to copy the samples.

use std::cmp::Reverse;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::{
    Code, FlameLabel, FlameNode, Function, FunctionId, FunctionRow, Functions, Metric, Tasks,
    ThreadRow, Within, ranked,
};
use crate::engine::Shared;
use crate::model::{LayerId, NetworkId, ProcessId, TargetId, ThreadId};
use crate::query::{Subject, TargetExcerpt};
use crate::store::{Profile, RunPhase, TargetData, Threads};
use crate::symbols::Symbols;

/// Identifies a layer by name, because its id differs between the store and a [`TargetExcerpt`] of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LayerChoice {
    /// The network's id in the store.
    network: NetworkId,
    pub(crate) name: String,
    /// Its index among the network's layers of that name.
    nth: usize,
}

impl LayerChoice {
    /// `id` is from the subject's overview.
    pub(crate) fn of(id: LayerId, subject: &Subject, engine: &Shared) -> Option<Self> {
        subject.look(engine, |profile, network| {
            let name = profile.layer_name(Some(id));
            Some(Self {
                network: subject.network,
                name: name.into(),
                nth: namesakes(profile, network, name).position(|other| other == id)?,
            })
        })
    }

    fn find(&self, profile: &Profile, excerpt: Option<&TargetExcerpt>) -> Option<LayerId> {
        let network = match excerpt {
            Some(excerpt) => excerpt.network(self.network)?,
            None => self.network,
        };
        namesakes(profile, network, &self.name).nth(self.nth)
    }
}

fn namesakes(profile: &Profile, network: NetworkId, name: &str) -> impl Iterator<Item = LayerId> {
    let ids = profile.layers_of(network).map(|(id, _)| id);
    ids.filter(move |id| profile.layer_name(Some(*id)) == name)
}

/// What the user has chosen to count: a [`Within`] that holds for every excerpt of the target.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Scope {
    pub(crate) metric: Metric,
    pub(crate) code: Code,
    pub(crate) tasks: Tasks,
    pub(crate) phase: Option<RunPhase>,
    pub(crate) layer: Option<LayerChoice>,
    pub(crate) span: Option<Arc<str>>,
}

/// A request to compute a [`Digest`].
#[derive(Debug)]
pub(crate) struct Request {
    pub(crate) target: TargetId,
    /// The range of time to count; absent for the whole capture.
    pub(crate) excerpt: Option<Arc<TargetExcerpt>>,
    pub(crate) scope: Scope,
    /// An earlier digest of the same samples, whose names are used again.
    pub(crate) earlier: Option<Arc<Digest>>,
    /// Kept between requests, so that each file is read once.
    pub(crate) symbols: Arc<Mutex<Option<Symbols>>>,
}

/// A snapshot of the named samples, which digests of different scopes share.
#[derive(Debug)]
pub(crate) struct Named {
    /// The stacks' change counter when the snapshot was taken, which tells whether it is out of date.
    pub(crate) edition: u64,
    pub(crate) caveats: Vec<String>,
    pub(crate) threads: Threads,
    pub(crate) functions: Functions,
}

type Neighbours = FxHashMap<FunctionId, Vec<(FunctionId, u64)>>;

/// The tables and the flame graph of one scope.
#[derive(Debug)]
pub(crate) struct Digest {
    pub(crate) excerpt: Option<Arc<TargetExcerpt>>,
    pub(crate) scope: Scope,
    pub(crate) named: Arc<Named>,
    pub(crate) rows: Vec<FunctionRow>,
    pub(crate) modules: Vec<(Arc<str>, u64)>,
    /// Every thread, whichever tasks the scope names.
    pub(crate) threads: Vec<ThreadRow>,
    /// The cost of each of `threads` that has one.
    pub(crate) thread_costs: FxHashMap<ThreadId, u64>,
    /// The cost of each process, whichever tasks the scope names.
    pub(crate) processes: Vec<(ProcessId, u64)>,
    /// The flame graph's nodes. There is always a root.
    pub(crate) flame: Vec<FlameNode>,
    /// The number of rows in the flame graph.
    pub(crate) flame_height: usize,
    pub(crate) callers: Neighbours,
    pub(crate) callees: Neighbours,
}

impl Request {
    fn look<T>(&self, engine: &Shared, look: impl FnOnce(&TargetData) -> T) -> Option<T> {
        match &self.excerpt {
            Some(excerpt) => Some(look(&excerpt.data)),
            None => engine.lock().targets.get(self.target).map(look),
        }
    }

    fn name(&self, engine: &Shared) -> Option<Named> {
        let folders = engine
            .lock()
            .targets
            .get(self.target)?
            .symbol_folders
            .clone();
        let (edition, raw, threads, tracing, skip) = self.look(engine, |data| {
            let (tracing, skip) = (data.target.tracing, data.part.skip);
            (
                data.stacks.edition(),
                data.preview_stacks(),
                data.threads.clone(),
                tracing,
                skip,
            )
        })?;

        let mut symbols = self.symbols.lock();
        let functions = Functions::name(raw, symbols.get_or_insert_with(|| Symbols::new(folders)));
        let mut caveats = functions.caveats();
        caveats.extend(functions.sampler_caveats(&threads, tracing, skip > 0));
        Some(Named {
            edition,
            caveats,
            threads,
            functions,
        })
    }

    /// Computes the digest, which can be slow because it may read symbol files. `None` if the target has gone.
    pub(crate) fn run(self, engine: &Shared) -> Option<Digest> {
        let named = match &self.earlier {
            Some(earlier) => Arc::clone(&earlier.named),
            None => Arc::new(self.name(engine)?),
        };
        let layer = self.look(engine, |data| {
            let choice = self.scope.layer.as_ref()?;
            // No sample has this id, which is right for a layer that an excerpt does not know.
            let absent = LayerId(u32::MAX);
            let found = choice.find(&data.profile, self.excerpt.as_deref());
            Some(found.unwrap_or(absent))
        })?;

        let functions = &named.functions;
        let mut within = Within {
            metric: self.scope.metric,
            code: self.scope.code,
            tasks: Tasks::All,
            phase: self.scope.phase,
            layer,
            span: self.scope.span.clone(),
        };
        let by_task = functions.by_task(&within);
        let processes = ranked(by_task.iter().map(|(task, cost)| (task.process, *cost)));
        let thread_costs =
            FxHashMap::from_iter(by_task.iter().map(|(task, cost)| (task.thread, *cost)));
        let mut threads = functions.threads_within(&named.threads, &within);
        if within.metric != Metric::Samples {
            threads.sort_by_key(|row| Reverse(thread_costs.get(&row.task.thread).copied()));
        }
        within.tasks = self.scope.tasks;

        let mut callers = Neighbours::default();
        let mut callees = Neighbours::default();
        for ((caller, callee), cost) in functions.calls(&within) {
            callers.entry(callee).or_default().push((caller, cost));
            callees.entry(caller).or_default().push((callee, cost));
        }
        let flame = functions.flame(&within, &named.threads);
        Some(Digest {
            excerpt: self.excerpt,
            scope: self.scope,
            rows: functions.rows(&within),
            modules: functions.modules(&within),
            flame_height: flame.iter().map(|node| node.depth + 1).max().unwrap_or(0),
            flame,
            threads,
            thread_costs,
            processes,
            callers,
            callees,
            named,
        })
    }
}

impl Digest {
    /// The whole cost of the scope.
    pub(crate) fn cost(&self) -> u64 {
        self.flame[0].total
    }

    /// `cost` as a share of the scope's.
    pub(crate) fn share(&self, cost: u64) -> f64 {
        cost as f64 / self.cost().max(1) as f64
    }

    /// `cost` as a time or a count, by the scope's metric.
    pub(crate) fn amount(&self, cost: u64) -> String {
        self.named.functions.amount(self.scope.metric, cost)
    }

    /// A process's name and id. Its name is that of its first thread.
    pub(crate) fn process_name(&self, process: ProcessId) -> String {
        let name = self.named.threads.name(ThreadId(process.0));
        format!("{}[{process}]", name.map_or("", |name| name))
    }

    pub(crate) fn function(&self, id: FunctionId) -> &Function {
        self.named.functions.function(id)
    }

    /// The function of a flame graph's node; absent for the root and for threads.
    pub(crate) fn function_at(&self, node: usize) -> Option<&Function> {
        Some(self.function(self.flame[node].function()?))
    }

    /// The nodes from the root down to this one.
    pub(crate) fn path_to(&self, node: usize) -> Vec<usize> {
        let parent = |node: &usize| (*node != 0).then(|| self.flame[*node].parent);
        let mut path = Vec::from_iter(std::iter::successors(Some(node), parent));
        path.reverse();
        path
    }

    /// The node here that matches `node` of `other` or, if there is none, its nearest caller that does.
    pub(crate) fn counterpart(&self, other: &Self, node: usize) -> usize {
        let mut ours = 0;
        for theirs in other.path_to(node).into_iter().skip(1) {
            let is_wanted =
                |child: &&usize| match (&self.flame[**child].label, &other.flame[theirs].label) {
                    (FlameLabel::Function(id), FlameLabel::Function(wanted)) => {
                        self.function(*id).is_same(other.function(*wanted))
                    }
                    (label, wanted) => label == wanted,
                };
            match self.flame[ours].children.iter().find(is_wanted) {
                Some(child) => ours = *child,
                None => break,
            }
        }
        ours
    }
}
