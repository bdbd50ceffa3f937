//! The rows of the table of functions. They are filtered and sorted once for each digest, which is one count of the
//! samples by function, rather than for each frame.

use std::cmp::Reverse;
use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::model::ProcessId;
use crate::query::functions::{Code, Digest, Function, FunctionId, FunctionRow, Origin, ThreadRow};
use crate::ui::widgets::canvas::widest;

/// The prefix of a filter that names exactly one module.
pub(super) const MODULE: &str = "module:";

/// Which functions the user wants, in which order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Arrangement {
    pub(super) is_by_total: bool,
    pub(super) filter: String,
    /// The filter of the modules, threads or processes, while the table lists those.
    pub(super) group_filter: String,
}

/// A digest, with the rows that match the filter.
#[derive(Debug)]
pub(super) struct FunctionListing {
    pub(super) digest: Arc<Digest>,
    pub(super) arrangement: Arrangement,
    pub(super) rows: Vec<FunctionRow>,
    pub(super) widest_name: usize,
    pub(super) widest_module: usize,
    /// The flame graph's nodes whose functions match, the widest first. Empty without a filter.
    pub(super) found: Vec<usize>,
    /// The cost of those nodes and their callees.
    pub(super) found_cost: u64,
    /// For each node, whether it or a node under it matches. Empty without a match.
    leads_to_match: Vec<bool>,
    matches: FxHashSet<FunctionId>,
}

impl FunctionListing {
    pub(super) fn of(digest: Arc<Digest>, arrangement: Arrangement) -> Self {
        let filter = arrangement.filter.to_lowercase();
        let mut rows = digest.rows.clone();
        let mut matches = FxHashSet::default();
        if !filter.is_empty() {
            rows.retain(|row| is_match(digest.function(row.id), &filter));
            matches.extend(rows.iter().map(|row| row.id));
        } else if digest.scope.code == Code::Application {
            // Few functions have a cost of their own in this view, and the rest would be a long list of zeros.
            let is_own_caller =
                |row: &FunctionRow| digest.function(row.id).origin == Origin::Application;
            rows.retain(|row| row.own > 0 || arrangement.is_by_total && is_own_caller(row));
        }
        if arrangement.is_by_total {
            rows.sort_by_key(|row| Reverse(row.total));
        }

        let names = rows.iter().map(|row| digest.function(row.id).label());
        let mut listing = Self {
            widest_name: widest(names),
            widest_module: widest(digest.modules.iter().map(|(module, _)| module)),
            found: Vec::new(),
            found_cost: 0,
            leads_to_match: Vec::new(),
            digest,
            arrangement,
            rows,
            matches,
        };
        if !listing.matches.is_empty() {
            listing.search_flame();
        }
        listing
    }

    /// The modules whose name matches the group filter, with their own samples.
    pub(super) fn modules(&self) -> Vec<&(Arc<str>, u64)> {
        let modules = self.digest.modules.iter();
        Vec::from_iter(modules.filter(|(name, _)| self.is_group_match(name)))
    }

    /// The threads whose name or id matches the group filter.
    pub(super) fn threads(&self) -> Vec<&ThreadRow> {
        let is_match = |row: &&ThreadRow| {
            self.is_group_match(row.name.as_deref().unwrap_or_default())
                || row.task.thread.to_string() == self.arrangement.group_filter
        };
        self.digest.threads.iter().filter(is_match).collect()
    }

    /// The processes whose name or id matches the group filter, each with its name and cost.
    pub(super) fn processes(&self) -> Vec<(ProcessId, (Arc<str>, u64))> {
        let named =
            |&(id, cost): &(ProcessId, u64)| (id, (self.digest.process_name(id).into(), cost));
        let mut processes: Vec<(_, (Arc<str>, _))> =
            self.digest.processes.iter().map(named).collect();
        processes.retain(|(_, (name, _))| self.is_group_match(name));
        processes
    }

    fn is_group_match(&self, name: &str) -> bool {
        let filter = self.arrangement.group_filter.to_lowercase();
        name.to_lowercase()
            .contains(filter.trim_start_matches(MODULE))
    }

    fn search_flame(&mut self) {
        let flame = &self.digest.flame;
        let mut is_covered = vec![false; flame.len()];
        for (place, node) in flame.iter().enumerate() {
            let is_found = self.is_found(place);
            is_covered[place] = is_found || is_covered[node.parent];
            if is_found {
                self.found.push(place);
            }
            if is_covered[place] {
                self.found_cost += node.own;
            }
        }
        self.leads_to_match = vec![false; flame.len()];
        for (place, node) in flame.iter().enumerate().rev() {
            if self.leads_to_match[place] || self.is_found(place) {
                self.leads_to_match[place] = true;
                self.leads_to_match[node.parent] = true;
            }
        }
        self.found.sort_by_key(|place| Reverse(flame[*place].total));
    }

    pub(super) fn leads_to_match(&self, node: usize) -> bool {
        self.leads_to_match.get(node) == Some(&true)
    }

    /// Whether there is a filter, and a node of the flame graph matches it.
    pub(super) fn is_found(&self, node: usize) -> bool {
        self.digest.flame[node]
            .function()
            .is_some_and(|id| self.matches.contains(&id))
    }
}

/// Whether the function's name or module matches `filter`, which must be in lower case.
fn is_match(function: &Function, filter: &str) -> bool {
    let module = function.module.to_lowercase();
    match filter.strip_prefix(MODULE) {
        Some(wanted) => module == wanted,
        None => function.short_name.to_lowercase().contains(filter) || module.contains(filter),
    }
}
