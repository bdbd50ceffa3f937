//! Builds a flame graph: a tree of threads and their call stacks, merged from the outermost function inwards.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{FunctionId, Functions, Within};
use crate::model::ProcessId;
use crate::store::Threads;

/// What a box of a flame graph stands for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum FlameLabel {
    /// The root, which holds everything.
    #[default]
    All,
    /// A process's threads of one name, such as those of a pool.
    Threads(ProcessId, Arc<str>),
    /// A function, as it was called by the boxes above.
    Function(FunctionId),
}

/// One box of a flame graph. Its costs are in the metric that was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlameNode {
    /// What the box stands for.
    pub label: FlameLabel,
    /// The parent's index in the list of nodes. The root is its own parent.
    pub parent: usize,
    /// The node's number of ancestors.
    pub depth: usize,
    /// The cost of the function and of its callees.
    pub total: u64,
    /// The cost of the function's own code.
    pub own: u64,
    /// The children's indexes, sorted by name so that boxes do not move as samples arrive.
    pub children: Vec<usize>,
}

impl FlameNode {
    pub(crate) fn function(&self) -> Option<FunctionId> {
        match self.label {
            FlameLabel::Function(id) => Some(id),
            FlameLabel::All | FlameLabel::Threads(..) => None,
        }
    }
}

impl Functions {
    /// The nodes of a flame graph. The root is first, and each node comes after its parent.
    pub fn flame(&self, within: &Within, threads: &Threads) -> Vec<FlameNode> {
        let mut nodes = vec![FlameNode::default()];
        let mut places = FxHashMap::default();
        for (counted, path, cost) in self.paths(within) {
            let task = counted.context.task;
            let name = threads.name(task.thread).cloned();
            let name = name.unwrap_or_else(|| task.thread.to_string().into());
            let functions = path
                .iter()
                .map(|frame| FlameLabel::Function(frame.function));

            let mut place = 0;
            nodes[place].total += cost;
            for label in std::iter::once(FlameLabel::Threads(task.process, name)).chain(functions) {
                let parent = place;
                place = *places.entry((parent, label.clone())).or_insert(nodes.len());
                if place == nodes.len() {
                    nodes.push(FlameNode {
                        label,
                        parent,
                        depth: nodes[parent].depth + 1,
                        ..FlameNode::default()
                    });
                }
                nodes[place].total += cost;
            }
            nodes[place].own += cost;
        }

        let mut by_name = Vec::from_iter(1..nodes.len());
        by_name.sort_by_key(|place| match &nodes[*place].label {
            FlameLabel::All => (None, ""),
            FlameLabel::Threads(process, name) => (Some(*process), &**name),
            FlameLabel::Function(id) => (None, &*self.function(*id).name),
        });
        for place in by_name {
            let parent = nodes[place].parent;
            nodes[parent].children.push(place);
        }
        nodes
    }
}
