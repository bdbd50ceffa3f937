//! Where the time went besides the layers: spans, functions and threads.

use crate::export::document::{Document, Table};
use crate::model::{FindingKind, units};
use crate::query::functions::{Functions, Within};
use crate::query::tables::CellKind::{Name, Number};
use crate::query::tables::{activity, cpu};
use crate::store::TargetData;

/// Without `--top`, a ranking that can have thousands of rows is cut to this many.
const DEFAULT_ROWS: usize = 20;
/// How many layers or spans have their functions listed, and how many functions each has.
const MOST_LISTED: usize = 5;

pub(super) fn add(document: &mut Document, data: &TargetData, top: usize) {
    let top = if top == usize::MAX { DEFAULT_ROWS } else { top };
    let functions = Functions::of(data);
    let spans = data.span_totals();
    document.section("Spans", Table::top(&activity::spans(None), &spans, top));
    if let Some(caveat) = cpu::caveat("spans", spans.iter().map(|row| (row.cpu, row.count))) {
        document.caveat(caveat);
    }
    add_functions(document, data, &functions, top);

    let threads = functions.threads(&data.threads);
    if threads.is_empty() {
        return;
    }
    document.heading("Threads");
    if data.part.skip > 0 {
        document.caveat("Threads' times and spans still cover the inferences that are skipped.");
    }
    document.table(Table::top(&activity::threads(&threads), &threads, top));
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

fn add_functions(document: &mut Document, data: &TargetData, functions: &Functions, top: usize) {
    let all = Within::default();
    let samples = functions.samples(&all);
    if samples == 0 {
        return;
    }
    document.heading("Functions");
    let modules = Functions::busiest(&functions.modules(&all), samples);
    document.sentence(format!("{}: {modules}.", units::count(samples, "sample")));
    for caveat in caveats(data, functions) {
        document.caveat(caveat);
    }
    let schema = activity::functions(functions, samples);
    document.table(Table::top(&schema, &functions.rows(&all), top));

    let layers = functions.by_layer().into_iter();
    let layers =
        layers.map(|(id, _)| (data.profile.layer_name(Some(id)).into(), Within::layer(id)));
    document.table(inside("layer and its functions", functions, layers, top));
    let spans = functions.by_span().into_iter();
    let spans = spans.map(|(name, _)| (name.to_string(), Within::span(name)));
    document.table(inside("span and its functions", functions, spans, top));
}

/// The layers or spans with the most samples, each with its busiest functions under it.
fn inside(
    heading: &'static str,
    functions: &Functions,
    parts: impl Iterator<Item = (String, Within)>,
    top: usize,
) -> Table {
    let most = top.min(MOST_LISTED);
    let mut lines = Vec::new();
    for (name, within) in parts.take(most) {
        let samples = functions.samples(&within);
        lines.push(vec![name, samples.to_string(), String::new()]);
        let rows = functions.rows(&within);
        for row in rows.iter().filter(|row| row.own > 0).take(most) {
            let name = format!("- {}", functions.function(row.id).short_name);
            let share = units::percent(row.own as f64 / samples as f64);
            lines.push(vec![name, row.own.to_string(), share]);
        }
    }
    let columns = vec![(Name, heading), (Number, "samples"), (Number, "share")];
    Table::new(columns, lines)
}
