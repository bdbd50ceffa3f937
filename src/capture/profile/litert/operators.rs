//! From a benchmark's tables to its layers, in run order and with no time counted twice.
//!
//! Two sorts of row include the time of other rows: a loop or a branch that of its subgraphs, and a delegate's node
//! that of the delegate's own operators. Wherever the inner rows are known, they take the outer row's place.

use super::Statistics;
use super::kinds;
use super::table::{Graph, Row, Table};
use crate::model::text::clean;
use crate::model::units;
use crate::wire::profile::Layer;

/// The operators that run a subgraph.
const CONTROL_FLOW: [&str; 8] = [
    "CALL",
    "CALL_ONCE",
    "IF",
    "WHILE",
    "STABLEHLO_CASE",
    "STABLEHLO_COMPOSITE",
    "STABLEHLO_WHILE",
    "CASE",
];
/// What comes before the name of an operator inside a delegate.
const DELEGATED: &str = "Delegate/";
const XNNPACK: &str = "XNNPACK";
/// The backend of LiteRT's own kernels.
const BUILT_IN: &str = "LiteRT";

pub(super) struct Operators {
    /// Each layer, with its mean time in an inference.
    pub(super) layers: Vec<(Layer, u64)>,
    pub(super) runs: Option<u64>,
    /// The statistics of all operators together, if the tables have them.
    pub(super) total: Option<Statistics>,
    /// What else the reader of the numbers should know, as sentences without a full stop.
    pub(super) notes: Vec<String>,
}

/// A row, with its mean time in an inference.
#[derive(Clone, Copy)]
struct Timed<'a> {
    row: &'a Row,
    nanos: u64,
    /// For a row of a delegate's own table: that delegate.
    owner: Option<&'a str>,
}

impl<'a> Timed<'a> {
    fn is_control_flow(&self) -> bool {
        CONTROL_FLOW.contains(&self.row.node_type.as_str())
    }

    /// For an operator inside a delegate: the delegate's description of it.
    fn description(&self) -> Option<&'a str> {
        let Row {
            node_type, name, ..
        } = self.row;
        if let Some(description) = node_type.strip_prefix(DELEGATED) {
            return Some(description);
        }
        let (description, _) = name.strip_prefix(DELEGATED)?.rsplit_once(':')?;
        Some(if node_type == "DelegateOpInvoke" {
            description
        } else {
            node_type
        })
    }

    fn is_in_xnnpack(&self) -> bool {
        self.description().is_some_and(kinds::is_of_xnnpack)
    }

    /// For the node that stands for a delegate's part of the graph: that delegate's name.
    fn delegate(&self) -> Option<&'a str> {
        let node_type = self.row.node_type.as_str();
        if self.description().is_some() || !node_type.to_lowercase().contains("delegate") {
            return None;
        }
        Some(if node_type.contains("XNNPack") {
            XNNPACK
        } else {
            node_type
        })
    }

    /// `is_numbered` says that the row's number is its operator's index in the model's first subgraph.
    fn layer(&self, is_numbered: bool) -> Layer {
        let Row {
            node_type, name, ..
        } = self.row;
        let (tensors, number) = match name.rsplit_once(':') {
            Some((tensors, number)) if number.parse::<u64>().is_ok() => (tensors, number),
            _ => (name.as_str(), ""),
        };
        let (kind, backend) = match (self.description(), self.delegate()) {
            (Some(description), _) if self.is_in_xnnpack() => {
                (kinds::of_xnnpack(description), XNNPACK)
            }
            (Some(description), _) => (
                kinds::of_other_delegate(description),
                self.owner.unwrap_or("delegate"),
            ),
            (None, Some(delegate)) => (node_type.clone(), delegate),
            (None, None) => (kinds::of_built_in(node_type), BUILT_IN),
        };
        let name = match (self.description(), tensors) {
            (Some(description), _) => format!("{description} #{number}"),
            // This is the TfLite parser's name for the layer, so `--model` finds its operator.
            (None, "[Builtin]") if is_numbered && backend == BUILT_IN => {
                format!("{kind}:0:{number}")
            }
            (None, "[Builtin]" | "[Delegate]" | "[]") => format!("{kind} #{number}"),
            (None, _) => {
                let tensors = tensors.strip_prefix('[').unwrap_or(tensors);
                tensors.strip_suffix(']').unwrap_or(tensors).into()
            }
        };
        Layer {
            name: clean(name.as_bytes()),
            kind: clean(kind.as_bytes()),
            backend: clean(backend.as_bytes()),
            ..Layer::default()
        }
    }
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Timed<'a>>) -> u64 {
    rows.into_iter().map(|row| row.nanos).sum()
}

pub(super) fn of(tables: &[Table]) -> Operators {
    let runs = tables.iter().filter_map(Table::runs).max();
    let [mut rows, mut in_subgraphs, mut in_delegates] = [const { Vec::new() }; 3];
    for table in tables {
        for (row, nanos) in table.timed_rows(runs) {
            let timed = Timed {
                row,
                nanos,
                owner: None,
            };
            match table.graph {
                // This row is the whole of a graph's run.
                _ if row.node_type == "Invoke" => {}
                _ if row.node_type == "DelegateOpInvoke" => in_delegates.push(timed),
                Graph::Delegate => in_delegates.push(timed),
                Graph::Subgraph => in_subgraphs.push(timed),
                Graph::Primary => rows.push(timed),
            }
        }
    }
    let primary_ns = sum(&rows);
    let is_cumulative = tables.iter().any(Table::is_cumulative);
    let first_call = rows.iter().position(Timed::is_control_flow);
    let mut notes = Vec::new();

    if is_cumulative || !in_subgraphs.is_empty() {
        // The tables do not say which operator runs which subgraph.
        let place = first_call.unwrap_or(rows.len());
        rows.splice(place..place, in_subgraphs);
        rows.retain(|row| !row.is_control_flow());
    }
    // LiteRT can be told to time XNNPACK's nodes as well as their operators. Its totals then count both.
    let is_node = |row: &Timed<'_>| row.delegate() == Some(XNNPACK);
    let has_both = rows.iter().any(Timed::is_in_xnnpack) && rows.iter().any(is_node);
    if has_both {
        rows.retain(|row| !is_node(row));
    }
    if !in_delegates.is_empty() {
        match open_delegates(&rows, &in_delegates) {
            Some(opened) => rows = opened,
            None => notes.push(
                "The delegate's own table is left out, as it has more time than the delegate took"
                    .into(),
            ),
        }
    }

    let usual_calls = runs.filter(|_| is_cumulative).unwrap_or(1);
    let merged = rows
        .iter()
        .filter(|row| row.is_in_xnnpack() && row.row.calls > usual_calls);
    if let (count @ 1.., None) = (merged.count(), first_call) {
        notes.push(format!(
            "LiteRT adds up alike operators from different parts that XNNPACK runs, here in {}",
            units::count(count, "layer")
        ));
    }

    let primary = tables.first().filter(|table| table.graph == Graph::Primary);
    let total = primary.and_then(|table| table.total);
    Operators {
        layers: Vec::from_iter(
            rows.iter()
                .map(|row| (row.layer(first_call.is_none()), row.nanos)),
        ),
        runs,
        total: total.filter(|_| !is_cumulative && !has_both && primary_ns > 0),
        notes,
    }
}

/// Replaces a delegate's nodes by the rows of its own table. Absent if those cannot be the nodes' contents, as when
/// Hexagon's delegate gives cycles in the place of times.
fn open_delegates<'a>(rows: &[Timed<'a>], inner: &[Timed<'a>]) -> Option<Vec<Timed<'a>>> {
    let is_xnnpack = inner.iter().any(Timed::is_in_xnnpack);
    let is_node = |row: &Timed<'_>| {
        row.delegate()
            .is_some_and(|name| (name == XNNPACK) == is_xnnpack)
    };
    let nodes_ns = sum(rows.iter().filter(|row| is_node(row)));
    let inner_ns = sum(inner);
    if !rows.iter().any(is_node) || inner_ns > nodes_ns + nodes_ns / 20 {
        return None;
    }

    // The table does not say which node an operator is in. Both are in run order, so go by the time that has passed.
    let scale = inner_ns as f64 / nodes_ns.max(1) as f64;
    let mut opened = Vec::new();
    let mut inner = inner.iter().peekable();
    let [mut nodes_passed, mut inner_passed] = [0, 0];
    for row in rows {
        if !is_node(row) {
            opened.push(*row);
            continue;
        }
        nodes_passed += row.nanos;
        while let Some(next) = inner.next_if(|next| {
            nodes_passed == nodes_ns
                || (inner_passed + next.nanos / 2) as f64 <= nodes_passed as f64 * scale
        }) {
            inner_passed += next.nanos;
            opened.push(Timed {
                owner: row.delegate(),
                ..*next
            });
        }
    }
    Some(opened)
}
