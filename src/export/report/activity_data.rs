//! Spans, functions and threads as JSON. Scripts rely on these field names.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::model::{ProcessId, ThreadId};
use crate::query::functions::{Functions, Within};
use crate::store::{SpanTotal, TargetData};

/// These fields are flattened into a connection's JSON object.
#[derive(Serialize)]
pub(super) struct Activity {
    spans: Vec<Span>,
    samples: u64,
    sampled_on: Option<String>,
    functions: Vec<Function>,
    function_caveats: Vec<String>,
    threads: Vec<Thread>,
}

#[derive(Serialize)]
struct Span {
    #[serde(flatten)]
    total: SpanTotal,
    mean_ns: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    samples: Option<u64>,
}

#[derive(Serialize)]
pub(super) struct Function {
    name: Arc<str>,
    short_name: Arc<str>,
    module: Arc<str>,
    named: bool,
    #[serde(rename = "self")]
    own: u64,
    total: u64,
}

#[derive(Serialize)]
struct Thread {
    name: Option<Arc<str>>,
    tid: ThreadId,
    pid: ProcessId,
    cpu_ns: Option<u64>,
    samples: u64,
}

impl Function {
    /// The `top` with the most samples of their own.
    pub(super) fn all(functions: &Functions, within: &Within, top: usize) -> Vec<Self> {
        let rows = functions.rows(within).into_iter().take(top).map(|row| {
            let function = functions.function(row.id).clone();
            Self {
                name: function.name,
                short_name: function.short_name,
                module: function.module,
                named: function.is_named,
                own: row.own,
                total: row.total,
            }
        });
        rows.collect()
    }
}

impl Activity {
    pub(super) fn of(data: &TargetData, functions: &Functions, top: usize) -> Self {
        let samples = functions.samples(&Within::default());
        let by_span = BTreeMap::from_iter(functions.by_span());
        let spans = data.spans.totals().into_iter().take(top).map(|total| Span {
            mean_ns: total.mean_ns(),
            samples: (samples > 0).then(|| by_span.get(&total.name).copied().unwrap_or(0)),
            total,
        });
        let threads = functions
            .threads(&data.threads)
            .into_iter()
            .take(top)
            .map(|row| Thread {
                name: row.name,
                tid: row.task.thread,
                pid: row.task.process,
                cpu_ns: row.cpu_ns,
                samples: row.samples,
            });
        Self {
            spans: spans.collect(),
            samples,
            sampled_on: (samples > 0).then(|| functions.sampled_on()),
            functions: Function::all(functions, &Within::default(), top),
            function_caveats: super::activity::caveats(data, functions),
            threads: threads.collect(),
        }
    }
}
