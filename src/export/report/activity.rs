//! Where the time went besides the layers: spans, functions and threads.

use crate::export::document::Column::{Name, Number};
use crate::export::document::{Document, Table, at_most};
use crate::model::{FindingKind, units};
use crate::query::functions::{Functions, Within};
use crate::store::TargetData;

/// Without `--top`, a ranking that can have thousands of rows is cut to this.
const USUAL_ROWS: usize = 20;
/// How many layers or spans have their functions listed, and how many functions each.
const LAYERS: usize = 5;
const FUNCTIONS_OF_A_LAYER: usize = 5;

pub(super) fn add(document: &mut Document, data: &TargetData, top: usize) {
    let top = if top == usize::MAX { USUAL_ROWS } else { top };
    let functions = Functions::of(data);
    document.section("Spans", span_table(data, top));
    add_functions(document, data, &functions, top);

    let threads = functions.threads(&data.threads);
    if threads.is_empty() {
        return;
    }
    document.heading("Threads");
    if data.part.skip > 0 {
        document.caveat("CPU times and spans still cover the inferences that are skipped.");
    }
    let rows = threads.iter().map(|row| {
        [
            row.name.as_deref().unwrap_or("-").into(),
            row.task.thread.to_string(),
            row.task.process.to_string(),
            row.cpu_ns.map(time).unwrap_or_default(),
            if data.stacks.is_empty() {
                String::new()
            } else {
                row.samples.to_string()
            },
        ]
    });
    let columns = [
        Name("thread"),
        Number("tid"),
        Number("pid"),
        Number("CPU time"),
        Number("samples"),
    ];
    document.table(Table::new(columns, at_most(top, rows)));
}

/// The warnings that go beside the tables of functions.
pub(super) fn caveats(data: &TargetData, functions: &Functions) -> Vec<String> {
    let mut caveats = functions.caveats();
    for finding in &data.target.findings {
        if finding.kind == FindingKind::UnalignedClock && !data.stacks.is_empty() {
            caveats.push(finding.message.clone());
        }
    }
    caveats
}

fn time(nanos: u64) -> String {
    units::time(nanos as f64)
}

fn share(part: u64, whole: u64) -> String {
    units::percent(part as f64 / whole.max(1) as f64)
}

fn span_table(data: &TargetData, top: usize) -> Table {
    let rows = data.spans.totals().into_iter().map(|total| {
        [
            total.name.to_string(),
            total.lane.to_string(),
            total.count.to_string(),
            time(total.total_ns),
            time(total.mean_ns()),
            time(total.worst_ns),
        ]
    });
    let columns = [
        Name("span"),
        Name("lane"),
        Number("count"),
        Number("total"),
        Number("mean"),
        Number("worst"),
    ];
    Table::new(columns, at_most(top, rows))
}

fn add_functions(document: &mut Document, data: &TargetData, functions: &Functions, top: usize) {
    let all = Within::default();
    let samples = functions.samples(&all);
    if samples == 0 {
        return;
    }
    document.heading("Functions");
    let modules = functions.modules(&all).into_iter().take(3);
    let modules =
        Vec::from_iter(modules.map(|(module, own)| format!("{} in {module}", share(own, samples))))
            .join(", ");
    document.sentence(format!("{}: {modules}.", units::count(samples, "sample")));
    for caveat in caveats(data, functions) {
        document.caveat(caveat);
    }

    let rows = functions.rows(&all).into_iter().map(|row| {
        let function = functions.function(row.id);
        [
            function.short_name.to_string(),
            function.module.to_string(),
            row.own.to_string(),
            share(row.own, samples),
            row.total.to_string(),
            share(row.total, samples),
        ]
    });
    let columns = [
        Name("function"),
        Name("module"),
        Number("self"),
        Number("share"),
        Number("total"),
        Number("share"),
    ];
    document.table(Table::new(columns, at_most(top, rows)));

    let layers = functions.by_layer().into_iter().map(|(layer, _)| {
        (
            data.profile.layer_name(Some(layer)).into(),
            Within {
                layer: Some(layer),
                ..Within::default()
            },
        )
    });
    document.table(inside_table(
        "layer and its functions",
        functions,
        layers,
        top,
    ));
    let spans = functions.by_span().into_iter().map(|(span, _)| {
        (
            span.to_string(),
            Within {
                span: Some(span),
                ..Within::default()
            },
        )
    });
    document.table(inside_table(
        "span and its functions",
        functions,
        spans,
        top,
    ));
}

/// The layers or spans with the most samples, each with its busiest functions under it.
fn inside_table(
    heading: &'static str,
    functions: &Functions,
    parts: impl Iterator<Item = (String, Within)>,
    top: usize,
) -> Table {
    let mut lines = Vec::new();
    for (name, within) in parts.take(top.min(LAYERS)) {
        let samples = functions.samples(&within);
        lines.push([name, samples.to_string(), String::new()]);
        let rows = functions
            .rows(&within)
            .into_iter()
            .filter(|row| row.own > 0);
        for row in rows.take(top.min(FUNCTIONS_OF_A_LAYER)) {
            let name = &functions.function(row.id).short_name;
            lines.push([
                format!("- {name}"),
                row.own.to_string(),
                share(row.own, samples),
            ]);
        }
    }
    Table::new([Name(heading), Number("samples"), Number("share")], lines)
}
