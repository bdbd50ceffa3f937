//! Builds a flame graph: a tree of call stacks, merged from the outermost function inwards.

use rustc_hash::FxHashMap;

use super::{FunctionId, Functions, Within};

/// One box of a flame graph.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FlameNode {
    /// Absent for the root, which stands for all samples.
    pub function: Option<FunctionId>,
    /// The parent's index in the list of nodes. The root is its own parent.
    pub parent: usize,
    /// The node's number of ancestors.
    pub depth: usize,
    /// The samples in the function and in its callees.
    pub total: u64,
    /// The samples in the function's own code.
    pub own: u64,
    /// The children's indexes, sorted by name so that boxes do not move as samples arrive.
    pub children: Vec<usize>,
}

impl Functions {
    /// The nodes of a flame graph. The root is first, and each node comes after its parent.
    pub fn flame(&self, within: &Within) -> Vec<FlameNode> {
        let mut nodes = vec![FlameNode::default()];
        let mut places = FxHashMap::default();
        for (path, samples) in self.paths(within) {
            let mut place = 0;
            nodes[place].total += samples;
            for &function in path {
                let parent = place;
                place = *places.entry((parent, function)).or_insert(nodes.len());
                if place == nodes.len() {
                    nodes.push(FlameNode {
                        function: Some(function),
                        parent,
                        depth: nodes[parent].depth + 1,
                        ..FlameNode::default()
                    });
                }
                nodes[place].total += samples;
            }
            nodes[place].own += samples;
        }

        let mut by_name = Vec::from_iter(1..nodes.len());
        by_name.sort_by_key(|place| nodes[*place].function.map(|id| &self.function(id).name));
        for place in by_name {
            let parent = nodes[place].parent;
            nodes[parent].children.push(place);
        }
        nodes
    }
}
