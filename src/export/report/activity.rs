//! Where the time went besides the layers: spans, functions and threads.

use crate::export::document::{Document, Table};
use crate::model::{FindingKind, units};
use crate::query::functions::{Code, Functions, Metric, Tasks, WAITS_NEED, Within};
use crate::query::tables::CellKind::{Name, Number};
use crate::query::tables::{activity, cpu};
use crate::store::{RunPhase, TargetData};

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
    add_causes(document, data, &functions, top);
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
pub(crate) fn caveats(data: &TargetData, functions: &Functions) -> Vec<String> {
    let mut caveats = functions.caveats();
    caveats.extend(functions.sampler_caveats(
        &data.threads,
        data.target.tracing,
        data.part.skip > 0,
    ));
    for finding in &data.target.findings {
        if matches!(
            finding.kind,
            FindingKind::UnalignedClock | FindingKind::LostRecords
        ) && !data.stacks.is_empty()
        {
            caveats.push(finding.message.clone());
        }
    }
    caveats
}

/// Short tables for what layer timings cannot show: the work before and between inferences, page faults and waits.
fn add_causes(document: &mut Document, data: &TargetData, functions: &Functions, top: usize) {
    /// A function is listed if it has at least one part in this many of the cost.
    const NOTABLE: u64 = 50;
    /// A start-up with fewer samples than this is not worth a table.
    const NOTABLE_STARTUP: u64 = 100;
    let between = Within {
        phase: Some(RunPhase::Between),
        code: Code::Application,
        ..Within::default()
    };
    let startup = Within {
        phase: Some(RunPhase::Startup),
        ..between.clone()
    };
    let waits = functions.first_view(Metric::Waits);
    let faults = functions.first_view(Metric::PageFaults);
    let mut tables = vec![
        ("What ran in start-up", startup),
        ("What ran between inferences", between),
        ("What caused page faults", faults),
    ];
    if waits.phase.is_some() {
        let inside = Within {
            phase: Some(RunPhase::Inference),
            ..waits.clone()
        };
        tables.push(("Where threads waited between inferences", waits));
        tables.push(("Where threads waited inside inferences", inside));
    } else {
        tables.push(("Where threads waited", waits));
    }

    for (heading, within) in tables {
        let spots = functions.hot_spots(&within, &data.threads);
        let whole = spots.iter().map(|spot| spot.cost).sum();
        if whole == 0 || within.phase == Some(RunPhase::Startup) && whole < NOTABLE_STARTUP {
            continue;
        }
        document.heading(heading);
        let cost = functions.describe(within.metric, whole);
        document.sentence(match (within.metric, within.tasks) {
            (Metric::Samples, _) => {
                format!("{cost}. Each function includes the libraries that it calls.")
            }
            (Metric::PageFaults, _) => format!("About {cost}."),
            (Metric::Waits, Tasks::InferenceThreads) => {
                format!("{cost}, on the threads that run inferences.")
            }
            (Metric::Waits, _) => format!("{cost}, on all threads together."),
        });
        let notable = spots.iter().enumerate();
        let notable = notable.take_while(|(nth, spot)| *nth == 0 || spot.cost >= whole / NOTABLE);
        let listed = notable.map(|(_, spot)| spot).take(top.min(MOST_LISTED));
        let schema = activity::hot_spots(functions, within.metric, whole);
        document.table(Table::of(&schema, listed));
    }

    if functions.is_ours() && functions.whole(Metric::Waits) == 0 && !data.target.tracing.waits {
        document.heading("Where threads waited");
        document.caveat(WAITS_NEED);
    }
}

fn add_functions(document: &mut Document, data: &TargetData, functions: &Functions, top: usize) {
    let all = Within::default();
    let samples = functions.samples(&all);
    if samples == 0 {
        return;
    }
    document.heading("Functions");
    let modules = Functions::busiest(&functions.modules(&all), samples);
    let mut count = units::count(samples, "sample");
    if functions.period_ns().is_some() {
        count += &format!(" ({})", functions.describe(Metric::Samples, samples));
    }
    document.sentence(format!("{count}: {modules}."));
    for caveat in caveats(data, functions) {
        document.caveat(caveat);
    }
    let schema = activity::functions(functions, Metric::Samples, samples);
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
    let amount = |samples| functions.amount(Metric::Samples, samples);
    let mut lines = Vec::new();
    for (name, within) in parts.take(most) {
        let samples = functions.samples(&within);
        lines.push(vec![name, amount(samples), String::new()]);
        let rows = functions.rows(&within);
        for row in rows.iter().filter(|row| row.own > 0).take(most) {
            let name = format!("- {}", functions.function(row.id).label());
            let share = units::percent(row.own as f64 / samples as f64);
            lines.push(vec![name, amount(row.own), share]);
        }
    }
    let cost = activity::cost_title(functions, Metric::Samples);
    let columns = vec![(Name, heading), (Number, cost), (Number, "share")];
    Table::new(columns, lines)
}
