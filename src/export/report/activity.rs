//! Where the time went besides the layers: spans, functions and threads.

use super::detail::Detail;
use super::results::Results;
use crate::export::document::{Document, Table};
use crate::model::{FindingKind, units};
use crate::query::functions::{Code, Functions, HotSpot, Metric, Tasks, WAITS_NEED, Within};
use crate::query::program;
use crate::query::tables::CellKind::{Name, Number, Word};
use crate::query::tables::{Schema, activity, cpu, text};
use crate::store::{RunPhase, TargetData};

/// How many layers or spans have their functions listed, and how many functions each has.
const MOST_LISTED: usize = 5;

pub(super) fn add(document: &mut Document, results: &Results<'_>, top: usize) {
    let Results {
        data, functions, ..
    } = results;
    let spans = data.span_totals();
    document.section("Spans", Table::top(&activity::spans(None), &spans, top));
    if let Some(caveat) = cpu::caveat("spans", spans.iter().map(|row| (row.cpu, row.count))) {
        document.caveat(caveat);
    }
    add_causes(document, results, top);
    add_functions(document, results, top);

    let threads = functions.threads(&data.threads);
    if threads.is_empty() {
        return;
    }
    document.heading("Threads");
    if data.part.skip > 0 {
        document.caveat("Threads' times and spans still cover the inferences that are skipped.");
    }
    if let Some(caveat) = program::stolen_time(&data.target, &data.threads) {
        document.caveat(caveat);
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

/// A cost that layer timings cannot show, and the places in the application that it comes from.
struct Cause {
    /// The heading of its table in the full form.
    heading: &'static str,
    /// Its label in the short form's one table.
    label: &'static str,
    within: Within,
    /// The costliest comes first.
    spots: Vec<HotSpot>,
    whole: u64,
}

impl Cause {
    /// The costliest spot, and any other that has at least one part in `parts` of the cost.
    fn notable(&self, parts: u64) -> impl Iterator<Item = &HotSpot> {
        let spots = self.spots.iter().enumerate();
        let spots =
            spots.take_while(move |(nth, spot)| *nth == 0 || spot.cost >= self.whole / parts);
        spots.map(|(_, spot)| spot)
    }
}

/// The work before and between inferences, page faults and waits, as far as the capture has them.
fn causes(
    Results {
        data, functions, ..
    }: &Results<'_>,
) -> Vec<Cause> {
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
    let mut views = vec![
        ("What ran in start-up", "CPU in start-up", startup),
        (
            "What ran between inferences",
            "CPU between inferences",
            between,
        ),
        ("What caused page faults", "page faults", faults),
    ];
    if waits.phase.is_some() {
        let inside = Within {
            phase: Some(RunPhase::Inference),
            ..waits.clone()
        };
        views.push((
            "Where threads waited between inferences",
            "waits between inferences",
            waits,
        ));
        views.push((
            "Where threads waited inside inferences",
            "waits inside inferences",
            inside,
        ));
    } else {
        views.push(("Where threads waited", "waits", waits));
    }

    let mut causes = Vec::new();
    for (heading, label, within) in views {
        let spots = functions.hot_spots(&within, &data.threads);
        let whole = spots.iter().map(|spot| spot.cost).sum();
        let least = if within.phase == Some(RunPhase::Startup) {
            NOTABLE_STARTUP
        } else {
            1
        };
        if whole >= least {
            causes.push(Cause {
                heading,
                label,
                within,
                spots,
                whole,
            });
        }
    }
    causes
}

fn lacks_waits(
    Results {
        data, functions, ..
    }: &Results<'_>,
) -> bool {
    functions.is_ours() && functions.whole(Metric::Waits) == 0 && !data.target.tracing.waits
}

/// A table for each cause.
fn add_causes(document: &mut Document, results: &Results<'_>, top: usize) {
    let functions = &results.functions;
    for cause in causes(results) {
        let Within { metric, tasks, .. } = cause.within;
        document.heading(cause.heading);
        let cost = functions.describe(metric, cause.whole);
        document.sentence(match (metric, tasks) {
            (Metric::Samples, _) => {
                format!("{cost}. Each function includes the libraries that it calls.")
            }
            (Metric::PageFaults, _) => format!("About {cost}."),
            (Metric::Waits, Tasks::InferenceThreads) => {
                format!("{cost}, on the threads that run inferences.")
            }
            (Metric::Waits, _) => format!("{cost}, on all threads together."),
        });
        let schema = activity::hot_spots(functions, metric, cause.whole);
        document.table(Table::of(
            &schema,
            cause.notable(50).take(top.min(MOST_LISTED)),
        ));
    }

    if lacks_waits(results) {
        document.heading("Where threads waited");
        document.caveat(WAITS_NEED);
    }
}

/// One table, with the largest few sources of each cause.
pub(super) fn add_main_causes(document: &mut Document, results: &Results<'_>, detail: Detail) {
    let functions = &results.functions;
    let causes = causes(results);
    // Nearly every program waits a little, as when it exits. Under 1% of its CPU time explains nothing.
    let cpu_ns =
        functions.whole(Metric::Samples) as f64 * functions.period_ns().unwrap_or(0) as f64;
    let mut rows = Vec::new();
    for cause in &causes {
        if cause.within.metric == Metric::Waits && (cause.whole as f64) < cpu_ns / 100.0 {
            continue;
        }
        let spots = cause.notable(10).take(detail.most_rows());
        rows.extend(spots.map(|spot| (cause, spot)));
    }

    let mut all = Schema::<(&Cause, &HotSpot)>::new();
    all.add(Word, "cost", None, |(cause, _)| text(cause.label));
    all.add(Number, "amount", None, |(cause, spot)| {
        text(functions.amount(cause.within.metric, spot.cost))
    });
    all.add(Number, "out of", None, |(cause, _)| {
        text(functions.amount(cause.within.metric, cause.whole))
    });
    let places = activity::hot_spots(functions, Metric::Samples, 0).0;
    for column in places.into_iter().filter(|column| column.kind == Name) {
        all.add(Name, column.title, None, move |(_, spot)| {
            (column.cell)(spot)
        });
    }
    if !rows.is_empty() || lacks_waits(results) {
        document.heading("Main causes");
    }
    document.table(Table::of(&all, &rows));
    if lacks_waits(results) {
        document.caveat(WAITS_NEED);
    }
}

/// A sentence on the function with the most samples in its own code.
pub(super) fn busiest_function(functions: &Functions) -> Option<String> {
    let rows = functions.rows(&Within::default());
    let row = rows.first()?;
    Some(format!(
        "The busiest function is {}, with {} of the samples.",
        functions.function(row.id).label(),
        units::percent(row.own as f64 / functions.whole(Metric::Samples) as f64)
    ))
}

/// Adds the heading, the total and the warnings that go above the table of functions. Returns the number of samples,
/// or `None`, with nothing added, if there are none.
pub(super) fn introduce_functions(document: &mut Document, results: &Results<'_>) -> Option<u64> {
    let Results {
        data, functions, ..
    } = results;
    let all = Within::default();
    let samples = functions.samples(&all);
    if samples == 0 {
        return None;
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
    Some(samples)
}

fn add_functions(document: &mut Document, results: &Results<'_>, top: usize) {
    let Results {
        data, functions, ..
    } = results;
    let Some(samples) = introduce_functions(document, results) else {
        return;
    };
    let schema = activity::functions(functions, Metric::Samples, samples);
    document.table(Table::top(
        &schema,
        &functions.rows(&Within::default()),
        top,
    ));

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
