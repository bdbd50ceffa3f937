//! The short form of the report: the answer and the top rows, in about one screen.
//!
//! It drops rows and tables, but never a warning about the numbers that it keeps.

use super::detail::Detail;
use super::results::{ReferenceNote, Results};
use super::{activity, counters, networks, target, whole_run};
use crate::export::document::{Document, Table};
use crate::model::{Counter, Protocol, units};
use crate::query::functions::{Metric, ThreadRow, Within};
use crate::query::tables::layers::{LayerColumns, LayerLine};
use crate::query::tables::{self, cpu};
use crate::query::{breakdown, program};
use crate::store::{Finding, LayerRow, NetworkTable};

/// The most networks that are described. An application that reloads its model has many that are alike.
const MOST_NETWORKS: usize = 3;
/// The most rows in each table of counters. Counters are no ranking, so `--top` does not change this.
const MOST_COUNTERS: usize = 12;
/// The same for the bare answer.
const ANSWER_COUNTERS: usize = 5;

struct Short<'a> {
    results: &'a Results<'a>,
    detail: Detail,
    document: Document,
    /// How many rows of each sort were left out, as in `55 layers`.
    left_out: Vec<String>,
}

pub(super) fn document(
    results: &Results<'_>,
    detail: Detail,
    note: &mut ReferenceNote,
) -> Document {
    let mut short = Short {
        results,
        detail,
        document: results.document(),
        left_out: Vec::new(),
    };
    let target = &results.data.target;
    let shown = results.busiest_networks(MOST_NETWORKS);

    // Each network repeats the findings that say data is missing. Without a network, they go under the title.
    let is_under_title = |finding: &Finding| shown.is_empty() && finding.kind.loses_data();
    for finding in target.findings.iter().filter(|it| is_under_title(it)) {
        short.document.caveat(&finding.message);
    }
    whole_run::add(&mut short.document, results, false);
    short.add_networks(&shown, note);
    short.add_spans();
    activity::add_main_causes(&mut short.document, results, detail);
    short.add_functions();
    short.add_threads();
    short.add_counters();

    let is_said = |finding: &Finding| {
        let mut caveats = shown.iter().flat_map(|table| target.caveats(table.id));
        is_under_title(finding) || caveats.any(|caveat| caveat == finding)
    };
    let findings = target.findings.iter().filter(|finding| !is_said(finding));
    short
        .document
        .section("Findings", target::findings(findings));
    short.finish()
}

impl Short<'_> {
    fn leave_out(&mut self, count: usize, noun: &str) {
        if count > 0 {
            self.left_out.push(units::count(count, noun));
        }
    }

    fn add_networks(&mut self, shown: &[&NetworkTable], note: &mut ReferenceNote) {
        let results = self.results;
        networks::add_missing(&mut self.document, results.data);
        let mut unlisted = 0;
        for table in shown {
            networks::add_sentences(&mut self.document, results, table, note);
            let rows = breakdown::ranked(table);
            let listed = self.detail.top_rows(&rows, |row| row.timing.total_ns);
            let lines = Vec::from_iter(listed.iter().map(|row| LayerLine::of(row)));
            let columns = LayerColumns::of(table);
            self.document.table(Table::of(&columns.brief(), &lines));

            let is_listed = |row: &LayerRow| {
                let is_folded = |shown: &LayerRow| shown.id.is_none() && shown.kind == row.kind;
                listed
                    .iter()
                    .any(|shown| shown.id == row.id || is_folded(shown))
            };
            let has_run = table.layers.iter().filter(|row| row.timing.runs > 0);
            unlisted += has_run.filter(|row| !is_listed(row)).count();
        }
        self.leave_out(results.networks.len() - shown.len(), "network");
        self.leave_out(unlisted, "layer");
    }

    fn add_spans(&mut self) {
        let spans = self.results.data.span_totals();
        let listed = self.detail.top_rows(&spans, |row| row.total_ns);
        let table = Table::of(&tables::activity::spans(None), listed);
        self.document.section("Spans", table);
        if let Some(caveat) = cpu::caveat("spans", spans.iter().map(|row| (row.cpu, row.count))) {
            self.document.caveat(caveat);
        }
        self.leave_out(spans.len() - listed.len(), "span");
    }

    fn add_functions(&mut self) {
        let functions = &self.results.functions;
        let Some(samples) = activity::introduce_functions(&mut self.document, self.results) else {
            return;
        };
        let rows = functions.rows(&Within::default());
        let listed = self.detail.top_rows(&rows, |row| row.own);
        let schema = tables::activity::functions(functions, Metric::Samples, samples);
        self.document.table(Table::of(&schema, listed));
        self.leave_out(rows.len() - listed.len(), "function");
    }

    /// With layers, threads are left out: the layers have their CPU times, and another busy thread has a sentence.
    fn add_threads(&mut self) {
        let Results {
            data,
            functions,
            networks,
            ..
        } = self.results;
        let threads = functions.threads(&data.threads);
        let size = |row: &ThreadRow| row.cpu_ns.unwrap_or(row.samples);
        let mut listed = self.detail.top_rows(&threads, size);
        if !networks.is_empty() || listed.len() < 2 {
            listed = &[];
        }
        let table = Table::of(&tables::activity::threads(&threads), listed);
        self.document.section("Threads", table);
        self.leave_out(threads.len() - listed.len(), "thread");
    }

    /// Counters that gatorscope added by itself are listed only if there is nothing else to list.
    fn add_counters(&mut self) {
        let Results {
            data,
            functions,
            networks,
            ..
        } = self.results;
        let target = &data.target;
        let is_users = |counter: &Counter| {
            let mut asked = target.asked.iter().flat_map(|asked| asked.ids());
            !counter.is_our_own() || asked.any(|id| id == counter.id)
        };
        let mut sampled = target.series().filter(|(.., stats)| stats.count > 0);
        let has_more = sampled.any(|(_, counter, _)| is_users(counter))
            || !networks.is_empty()
            || functions.whole(Metric::Samples) > 0;
        let is_wanted = |counter: &Counter| !has_more || is_users(counter);
        let unlisted = counters::add_some(&mut self.document, data, is_wanted, MOST_COUNTERS);
        self.leave_out(unlisted, "counter");
    }

    fn finish(mut self) -> Document {
        let target = &self.results.data.target;
        let left_out: String = match self.left_out.as_slice() {
            [] => "Not shown: some details, such as the target's metadata.".into(),
            rows => format!("Not shown: {} and other details.", rows.join(", ")),
        };
        if target.protocol == Protocol::Armnn
            && target.invocation.is_some()
            && self.results.networks.is_empty()
            && !target.timeline
        {
            self.document
                .footnote("To time each layer, run with --timeline.".into());
        }
        self.document
            .footnote(left_out + " Add --full to see everything.");
        self.document
    }
}

/// Only the sentences that answer "where does the time go?", with the warnings that qualify them.
pub(super) fn answer(results: &Results<'_>) -> Document {
    let mut document = results.document();
    let target = &results.data.target;
    if let Some(run) = &results.run {
        document.sentence(run.summary());
        for sentence in run.pace().into_iter().chain(run.leak()) {
            document.sentence(sentence);
        }
        if let Some(caveat) = run.caveat() {
            document.caveat(caveat);
        }
    }
    for sentence in results.busy_thread_sentences() {
        document.sentence(sentence);
    }

    let network = results.busiest_networks(1).pop();
    if let Some(table) = network {
        let answers = breakdown::answers(table, results.run.as_ref(), "--skip 1");
        for sentence in answers.sentences.into_iter().take(answers.slowest + 1) {
            document.sentence(sentence);
        }
    } else if let Some(sentence) = activity::busiest_function(&results.functions) {
        document.sentence(sentence);
    }
    if let Some(usage) = program::usage(target, results.data.part.is_whole()) {
        document.sentence(usage);
    }

    for finding in &target.findings {
        let is_of_network = network.is_some_and(|table| finding.network == Some(table.id));
        if finding.kind.loses_data() || is_of_network {
            document.caveat(&finding.message);
        }
    }
    // Without layer timings, the counters that the user picked are the answer.
    if network.is_none() {
        let is_picked = |counter: &Counter| !counter.is_our_own();
        counters::add_some(&mut document, results.data, is_picked, ANSWER_COUNTERS);
    }
    document
}
