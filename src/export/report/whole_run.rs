//! The start of the report: what ran and where, and how the whole run's time divides.

use super::results::Results;
use crate::export::document::Document;
use crate::model::FindingKind;
use crate::query::program::{self, Outcome};
use crate::query::whole_run::lacks_start_times;
use crate::store::TargetData;

pub(super) fn add(document: &mut Document, results: &Results<'_>, is_full: bool) {
    let Results { data, run, .. } = results;
    let target = &data.target;
    if let Some(command) = program::command(target) {
        document.sentence(command);
    }
    if let Some(invocation) = target.invocation.as_ref().filter(|_| is_full) {
        document.sentence(program::machine(invocation));
    }
    if Outcome::of(target) == Some(Outcome::Unknown) {
        document.caveat("How the program ended is unknown: the capture stops before that.");
    }

    let usage = program::usage(target, data.part.is_whole());
    if run.is_none() && usage.is_none() && !lacks_start_times(data) {
        return;
    }
    document.heading(match data.part.has_bounds() {
        true => "Counted part of the run",
        false => "Whole run",
    });
    if lacks_start_times(data) {
        document.sentence(
            "This profile has no start times, so the time between inferences is unknown.",
        );
    }
    if let Some(run) = run {
        document.sentence(run.summary());
        if let Some(pace) = run.pace() {
            document.sentence(pace);
        }
        if let Some(caveat) = run.caveat() {
            document.caveat(caveat);
        }
        if run.is_much_between() {
            document.sentence(where_to_look(data, is_full));
        }
        if let Some(leak) = run.leak() {
            document.sentence(leak);
        }
    }
    for sentence in results.busy_thread_sentences() {
        document.sentence(sentence);
    }
    if let Some(usage) = usage {
        document.sentence(usage);
    }
}

fn where_to_look(data: &TargetData, is_full: bool) -> &'static str {
    if !data.stacks.is_empty() && !is_full {
        "The time between inferences is worth a look. See \"Main causes\", below."
    } else if !data.stacks.is_empty() {
        "The time between inferences is worth a look. See \"What ran between inferences\", below."
    } else if data.target.has_finding(FindingKind::PerfRefused) {
        "The time between inferences is worth a look. --stacks shows what runs there, once perf is allowed: see Findings."
    } else {
        "The time between inferences is worth a look. To see what runs there, record with --timeline --stacks."
    }
}
