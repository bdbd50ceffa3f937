//! Networks and layers as JSON. Scripts rely on these field names.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::activity_data::Function;
use crate::model::{LayerKind, Measure, Operator, Preparation};
use crate::query::breakdown::{self, Group, Grouping, RelativeRates};
use crate::query::functions::{Functions, Within};
use crate::store::{LayerRow, NetworkTable, Profile, Timing};

/// The most functions that are listed under each layer.
const FUNCTIONS_OF_A_LAYER: usize = 10;

/// The fields that a connection has for its networks.
#[derive(Default, Serialize)]
pub(super) struct Networks {
    networks: Vec<Network>,
    layers: Vec<Layer>,
    kinds: Vec<GroupRow>,
    backends: Vec<GroupRow>,
    unattributed_ns: u64,
}

#[derive(Serialize)]
struct Network {
    name: String,
    title: String,
    #[serde(flatten)]
    inferences: Timing,
    /// Without the first inference of each load.
    steady: Timing,
    loads: u64,
    incomplete: u64,
    /// The names of the slowest layer and of those that are about as slow.
    slowest_layers: Vec<Arc<str>>,
    #[serde(flatten)]
    preparation: Preparation,
}

#[derive(Serialize)]
struct Layer {
    name: Arc<str>,
    named: bool,
    kind: LayerKind,
    network: String,
    backend: Option<Arc<str>>,
    measures: Measure,
    #[serde(flatten)]
    timing: Timing,
    share: f64,
    #[serde(flatten)]
    work: Option<Work>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<Kernel>,
    /// Absent if the capture has no call stacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    functions: Vec<Function>,
}

#[derive(Serialize)]
struct Work {
    #[serde(flatten)]
    operator: Arc<Operator>,
    macs_per_s: Option<f64>,
    slow_for_size: bool,
}

#[derive(Serialize)]
struct Kernel {
    name: Arc<str>,
    #[serde(flatten)]
    timing: Timing,
}

#[derive(Serialize)]
struct GroupRow {
    #[serde(flatten)]
    name: GroupName,
    network: String,
    layers: usize,
    total_ns: u64,
    share: f64,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
enum GroupName {
    Kind(String),
    Backend(String),
}

impl Networks {
    /// Only the `top` layers with the largest totals are listed.
    pub(super) fn of(profile: &Profile, functions: &Functions, top: usize) -> Self {
        let is_sampled = functions.samples(&Within::default()) > 0;
        let samples = BTreeMap::from_iter(functions.by_layer());
        let mut all = Self::default();
        let mut layers = Vec::new();
        for table in profile.tables() {
            let rates = RelativeRates::of(&table);
            for row in &table.layers {
                if !row.is_named {
                    all.unattributed_ns = all.unattributed_ns.saturating_add(row.timing.total_ns);
                }
                let Some(id) = row.id else { continue };
                let mut layer = Layer::of(row, &table, &rates);
                if let Some(samples) = samples.get(&id) {
                    let within = Within {
                        layer: Some(id),
                        ..Within::default()
                    };
                    layer.samples = Some(*samples);
                    layer.functions =
                        Function::all(functions, &within, top.min(FUNCTIONS_OF_A_LAYER));
                } else if is_sampled {
                    layer.samples = Some(0);
                }
                layers.push((row.rank(row.timing.total_ns), layer));
            }
            all.kinds.extend(GroupRow::all(&table, Grouping::Kind));
            all.backends
                .extend(GroupRow::all(&table, Grouping::Backend));
            let slowest = breakdown::slowest(&table).into_iter();
            all.networks.push(Network {
                slowest_layers: slowest.map(|row| Arc::clone(&row.name)).collect(),
                name: table.name,
                title: table.title,
                inferences: table.inferences,
                steady: table.steady,
                loads: profile.loads(table.id),
                incomplete: table.incomplete,
                preparation: table.preparation,
            });
        }

        layers.sort_by_key(|(rank, _)| *rank);
        all.layers = layers
            .into_iter()
            .take(top)
            .map(|(_, layer)| layer)
            .collect();
        all
    }
}

impl Layer {
    fn of(row: &LayerRow, table: &NetworkTable, rates: &RelativeRates) -> Self {
        let work = row.operator.clone().map(|operator| Work {
            operator,
            macs_per_s: row.rate(),
            slow_for_size: rates.is_slow_for_its_size(row),
        });
        let kernels = row
            .kernels
            .iter()
            .cloned()
            .map(|(name, timing)| Kernel { name, timing });
        Self {
            name: Arc::clone(&row.name),
            named: row.is_named,
            kind: row.kind.clone(),
            network: table.name.clone(),
            backend: row.backend.clone(),
            measures: row.measure,
            timing: row.timing,
            share: row.share,
            work,
            kernels: kernels.collect(),
            samples: None,
            functions: Vec::new(),
        }
    }
}

impl GroupRow {
    fn all(table: &NetworkTable, grouping: Grouping) -> impl Iterator<Item = Self> {
        let groups = breakdown::groups(table, grouping).into_iter();
        groups.map(
            move |Group {
                      name,
                      layers,
                      total_ns,
                      share,
                      ..
                  }| Self {
                name: match grouping {
                    Grouping::Kind => GroupName::Kind(name),
                    Grouping::Backend => GroupName::Backend(name),
                },
                network: table.name.clone(),
                layers,
                total_ns,
                share,
            },
        )
    }
}
