//! The report as JSON. Scripts rely on these field names, and on those of the rows in `query::tables`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::model::{CounterInfo, Operator, Selection};
use crate::query::breakdown::{self, Grouping};
use crate::query::cores::{CounterTotals, across_cores};
use crate::query::functions::{Functions, Within};
use crate::query::tables::counters::counters;
use crate::query::tables::layers::{LayerColumns, LayerLine};
use crate::query::tables::{JsonRow, activity};
use crate::query::whole_run::WholeRun;
use crate::store::{NetworkTable, Profile, Target, TargetData};

/// The most functions that are listed under each layer.
const FUNCTIONS_OF_A_LAYER: usize = 10;

/// One target's results. The lists that can be long are kept out of `Value`s, which take much more memory.
#[derive(Serialize)]
pub(crate) struct Connection<'a> {
    #[serde(flatten)]
    summary: Value,
    counters: Vec<CounterJson<'a>>,
    counters_across_cores: Vec<CounterJson<'a>>,
    networks: Vec<Value>,
    layers: Vec<LayerJson>,
    kinds: Vec<JsonRow>,
    backends: Vec<JsonRow>,
    kernels: Vec<JsonRow>,
    spans: Vec<JsonRow>,
    functions: Vec<JsonRow>,
    threads: Vec<JsonRow>,
    findings: Vec<Value>,
}

#[derive(Serialize)]
pub(crate) struct CounterJson<'a> {
    #[serde(flatten)]
    info: Option<&'a CounterInfo>,
    #[serde(flatten)]
    row: JsonRow,
    #[serde(skip_serializing_if = "Option::is_none")]
    raw_sum: Option<i128>,
}

#[derive(Serialize)]
struct LayerJson {
    #[serde(flatten)]
    row: JsonRow,
    #[serde(flatten)]
    operator: Option<Arc<Operator>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kernels: Vec<JsonRow>,
    /// Absent if the capture has no call stacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    functions: Vec<JsonRow>,
}

/// One object with the fields of all these objects.
fn merged<const N: usize>(objects: [Value; N]) -> Value {
    let fields = objects.into_iter().flat_map(|object| match object {
        Value::Object(fields) => fields,
        _ => Map::new(),
    });
    Value::Object(fields.collect())
}

impl<'a> Connection<'a> {
    pub(crate) fn of(data: &'a TargetData, top: usize) -> Self {
        let TargetData {
            target, profile, ..
        } = data;
        let functions = Functions::of(data);
        let all = Within::default();
        let samples = functions.samples(&all);
        let tables = data.network_tables();
        let columns = Vec::from_iter(tables.iter().map(LayerColumns::of));

        let unnamed = tables.iter().flat_map(|table| &table.layers);
        let unnamed = unnamed.filter(|row| !row.is_named);
        let mut totals = json!({
            "packets_in": target.packets_in,
            "packets_out": target.packets_out,
            "bytes": target.bytes,
            "inferences": target.inferences,
            "unattributed_ns": unnamed.map(|row| row.timing.total_ns).fold(0, u64::saturating_add),
            "samples": samples,
            "sampled_on": (samples > 0).then(|| functions.sampled_on()),
            "function_caveats": super::activity::caveats(data, &functions),
        });
        if !target.other_sources.is_empty() {
            totals["other_sources"] = json!(target.other_sources);
        }

        let schema = counters();
        let sums = across_cores(target).into_iter().map(|sum| CounterJson {
            info: None,
            row: schema.json(&sum),
            raw_sum: Some(sum.sum),
        });
        let groups = |grouping| {
            let rows = tables.iter().zip(&columns).flat_map(|(table, columns)| {
                let groups = breakdown::groups(table, grouping);
                columns.groups(grouping).json_rows(&groups, usize::MAX)
            });
            Vec::from_iter(rows)
        };
        let by_span = (samples > 0).then(|| BTreeMap::from_iter(functions.by_span()));
        let threads = functions.threads(&data.threads);
        let id = json!({ "target": target.id });

        Self {
            summary: merged([
                id,
                introduction(target),
                selections(target),
                whole_run(data),
                totals,
            ]),
            counters: counter_rows(target, true),
            counters_across_cores: sums.collect(),
            networks: Vec::from_iter(tables.iter().map(|table| network(table, profile))),
            layers: layers(&tables, &columns, &functions, top),
            kinds: groups(Grouping::Kind),
            backends: groups(Grouping::Backend),
            kernels: groups(Grouping::Kernel),
            spans: activity::spans(by_span).json_rows(&data.span_totals(), top),
            functions: function_rows(&functions, &all, top),
            threads: activity::threads(&threads).json_rows(&threads, top),
            findings: findings(data),
        }
    }
}

fn whole_run(data: &TargetData) -> Value {
    let run = WholeRun::of(data, true);
    let phases =
        |run: &WholeRun| merged([json!(run.phases), Value::from_iter(run.core_times(data))]);
    json!({
        "invocation": data.target.invocation.as_deref(),
        "exit": data.target.exit,
        "usage": data.target.usage,
        "phases": run.as_ref().map(phases),
        "run": run,
    })
}

fn function_rows(functions: &Functions, within: &Within, top: usize) -> Vec<JsonRow> {
    let schema = activity::functions(functions, within.metric, functions.samples(within));
    schema.json_rows(&functions.rows_of_any_cost(within), top)
}

fn network(table: &NetworkTable, profile: &Profile) -> Value {
    let slowest = breakdown::slowest(table).into_iter().map(|row| &row.name);
    let own = json!({
        "name": table.name,
        "title": table.title,
        "steady": table.steady,
        "loads": profile.loads(table.id),
        "incomplete": table.incomplete,
        "outside_layers_ns": table.outside.as_ref().map_or(0, |row| row.timing.total_ns),
        "slowest_layers": Vec::from_iter(slowest),
    });
    let averages = table.averages.map(|averages| {
        let unknown = json!({ "only_averages": true, "steady": null, "p99_ns": null });
        merged([unknown, json!(averages)])
    });
    let times = json!(table.inferences);
    merged([own, times, json!(averages), json!(table.preparation)])
}

/// The `top` layers of all networks, largest total first.
fn layers(
    tables: &[NetworkTable],
    columns: &[LayerColumns],
    functions: &Functions,
    top: usize,
) -> Vec<LayerJson> {
    let is_sampled = functions.samples(&Within::default()) > 0;
    let samples = BTreeMap::from_iter(functions.by_layer());
    let mut rows = Vec::new();
    for (table, columns) in tables.iter().zip(columns) {
        let layers = table.layers.iter();
        rows.extend(layers.filter_map(|row| Some((row.id?, row, columns))));
    }
    rows.sort_by_key(|(_, row, _)| row.rank(row.timing.total_ns));

    let layers = rows.into_iter().take(top).map(|(id, row, columns)| {
        let schema = columns.layers();
        LayerJson {
            row: schema.json(&LayerLine::of(row)),
            operator: row.operator.clone(),
            kernels: Vec::from_iter(LayerLine::kernels(row).map(|line| schema.json(&line))),
            samples: is_sampled.then(|| samples.get(&id).copied().unwrap_or(0)),
            functions: match samples.contains_key(&id) {
                true => function_rows(functions, &Within::layer(id), top.min(FUNCTIONS_OF_A_LAYER)),
                false => Vec::new(),
            },
        }
    });
    layers.collect()
}

fn findings(data: &TargetData) -> Vec<Value> {
    let findings = data.target.findings.iter().map(|finding| {
        let mut object = json!({
            "kind": finding.kind.name(),
            "packet": finding.packet,
            "message": finding.message,
            "count": finding.count,
        });
        if let Some(network) = finding.network {
            object["network"] = data.profile.network_name(network).into();
        }
        object
    });
    findings.collect()
}

/// What the target and the kernel say about who the target is.
pub(crate) fn introduction(target: &Target) -> Value {
    let identity = target.identity.as_ref();
    let properties = identity.iter().flat_map(|identity| &identity.properties);
    let metadata = properties.map(|(name, value)| (name.replace(' ', "_"), value.as_str()));
    let kinds = target.kinds.iter().map(|row| {
        json!({
            "name": row.kind.name,
            "family": row.kind.family,
            "id": row.kind.id,
            "version": row.version,
            "packets_in": row.count_in,
            "packets_out": row.count_out,
        })
    });
    json!({
        "protocol": target.protocol,
        "process": identity.map(|identity| &identity.process),
        "pid": target.pid(),
        "address": target.connection.address,
        "peer": target.connection.credentials,
        "metadata": Value::from_iter(metadata),
        "packet_kinds": Value::from_iter(kinds),
    })
}

pub(crate) fn selections(target: &Target) -> Value {
    let selected = |selection: &Selection| {
        let ids = Vec::from_iter(selection.ids());
        json!({ "period_ns": selection.period.as_nanos() as u64, "ids": ids })
    };
    json!({
        "asked": target.asked.as_ref().map(selected),
        "granted": target.granted.as_ref().map(selected),
    })
}

pub(crate) fn counter_rows(target: &Target, with_values: bool) -> Vec<CounterJson<'_>> {
    let schema = match with_values {
        true => counters(),
        false => counters().only(&["id", "core"]),
    };
    let rows = target
        .in_order()
        .map(|series @ (_, counter, stats)| CounterJson {
            info: Some(&counter.info),
            row: schema.json(&CounterTotals::of(&[series])),
            raw_sum: with_values.then_some(stats.sum),
        });
    rows.collect()
}
