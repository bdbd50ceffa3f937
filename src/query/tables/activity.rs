//! The tables of functions, modules, threads and spans.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cpu;
use super::schema::CellKind::{Name, Number};
use super::schema::{Cell, Schema, blank, cell, data, or_dash, plain, share, text, time};
use crate::query::functions::{FunctionRow, Functions, HotSpot, Metric, SourceLine, ThreadRow};
use crate::store::SpanTotal;

/// Costs are in `metric`, and shares are of `whole`.
pub(crate) fn functions(
    functions: &Functions,
    metric: Metric,
    whole: u64,
) -> Schema<'_, FunctionRow> {
    let of = move |row: &FunctionRow| functions.function(row.id);
    let line = move |row: &FunctionRow| functions.line(row.line);
    let amount = move |cost| cell(functions.amount(metric, cost), cost);
    let if_sampled = move |metric, cost| data((functions.whole(metric) > 0).then_some(cost));
    let width = functions.amount(metric, whole).len().max(7);

    let mut all = Schema::<FunctionRow>::new();
    all.add(Name, "function", "short_name", move |row| {
        cell(of(row).label(), &of(row).short_name)
    });
    all.field("name", move |row| data(&of(row).name));
    all.add(Name, "module", "module", move |row| plain(&of(row).module))
        .screen(8, 3);
    all.field("named", move |row| data(of(row).is_named));
    all.add(Number, "self", "self", move |row| amount(row.own))
        .screen(width, 0);
    all.add(Number, "share", None, move |row| share(row.own, whole))
        .screen(6, 1);
    all.add(Number, "total", "total", move |row| amount(row.total))
        .screen(width, 0);
    all.add(Number, "share", None, move |row| share(row.total, whole))
        .screen(6, 2);
    if functions.has_lines() {
        all.add(Name, "source", None, move |row| source(line(row)))
            .screen(20, 4);
    }
    all.field("inlined", move |row| data(of(row).is_inlined));
    all.field("file", move |row| {
        data(line(row).map(SourceLine::file_name))
    });
    all.field("path", move |row| data(line(row).map(|line| &line.path)));
    all.field("line", move |row| data(line(row).map(|line| line.number)));
    all.field("wait_ns", move |row| {
        if_sampled(Metric::Waits, row.totals.wait_ns)
    });
    all.field("page_faults", move |row| {
        if_sampled(Metric::PageFaults, row.totals.page_faults)
    });
    all
}

fn source(line: Option<&SourceLine>) -> Cell {
    line.map_or_else(blank, text)
}

/// The heading of a column of costs.
pub(crate) fn cost_title(functions: &Functions, metric: Metric) -> &'static str {
    match metric {
        Metric::Samples if functions.period_ns().is_some() => "CPU time",
        Metric::Samples => "samples",
        Metric::PageFaults => "page faults",
        Metric::Waits => "waiting",
    }
}

/// Costs are in `metric`, and shares are of `whole`.
pub(crate) fn hot_spots(functions: &Functions, metric: Metric, whole: u64) -> Schema<'_, HotSpot> {
    let mut all = Schema::<HotSpot>::new();
    all.add(Name, "function", None, |row| {
        text(functions.function(row.function).label())
    });
    all.add(Name, "source", None, |row| source(functions.line(row.line)));
    all.add(Name, "called from", None, |row| {
        let caller = row.caller.map(|id| &functions.function(id).short_name);
        caller.map_or_else(blank, text)
    });
    all.add(Name, "thread", None, |row| {
        row.thread.as_ref().map_or_else(blank, text)
    });
    all.add(Number, cost_title(functions, metric), None, move |row| {
        text(functions.amount(metric, row.cost))
    });
    all.add(Number, "share", None, move |row| share(row.cost, whole));
    all
}

/// A row is a name and its cost in `metric`. Shares are of `whole`.
pub(crate) fn costs<'a>(
    [noun, cost, of_all]: [&'static str; 3],
    functions: &'a Functions,
    metric: Metric,
    whole: u64,
) -> Schema<'a, (Arc<str>, u64)> {
    let mut all = Schema::<(Arc<str>, u64)>::new();
    all.add(Name, noun, None, |row| plain(&row.0));
    all.add(Number, cost, None, move |row| {
        text(functions.amount(metric, row.1))
    })
    .screen(cost.len().max(8), 0);
    all.add(Number, of_all, None, move |row| share(row.1, whole))
        .screen(of_all.len().max(6), 1);
    all
}

/// `threads` are all the rows, even if fewer are shown.
pub(crate) fn threads(threads: &[ThreadRow]) -> Schema<'static, ThreadRow> {
    let samples = threads.iter().map(|row| row.samples).sum();
    let mut all = Schema::<ThreadRow>::new();
    all.add(Name, "thread", "name", |row| {
        or_dash(row.name.as_deref(), String::from)
    });
    all.add(Number, "tid", "tid", |row| plain(row.task.thread))
        .screen(7, 2);
    all.add(Number, "pid", "pid", |row| plain(row.task.process))
        .screen(7, 4);
    all.add(Number, "CPU time", "cpu_ns", |row| time(row.cpu_ns))
        .report_if(threads.iter().any(|row| row.cpu_ns.is_some()))
        .screen(9, 0);
    all.add(Number, cpu::PREEMPTED, "preempted_ns", |row| {
        time(row.preempted_ns)
    })
    .report_if(threads.iter().any(|row| row.preempted_ns.is_some()))
    .screen(9, 1);
    all.add(Number, "samples", "samples", |row| plain(row.samples))
        .report_if(samples > 0)
        .screen(8, 1);
    all.add(Number, "share", None, move |row| {
        share(row.samples, samples)
    })
    .screen_only(6, 3);
    all
}

/// `samples` has the count for each span's name, if the capture has call stacks.
pub(crate) fn spans(samples: Option<BTreeMap<Arc<str>, u64>>) -> Schema<'static, SpanTotal> {
    let mut all = Schema::<SpanTotal>::new();
    all.add(Name, "span", "name", |row| plain(&row.name));
    all.add(Name, "lane", "lane", |row| plain(&row.lane))
        .screen(4, 4);
    all.add(Number, "count", "count", |row| plain(row.count))
        .screen(7, 1);
    all.add(Number, "total", "total_ns", |row| time(row.total_ns))
        .screen(8, 0);
    all.add(Number, "mean", "mean_ns", |row| time(row.mean_ns()))
        .screen(8, 2);
    all.add(Number, "worst", "worst_ns", |row| time(row.worst_ns))
        .screen(8, 3);
    cpu::add(&mut all, (1, 0), |row| row.cpu);
    all.field("worst_start_ns", |row| data(row.worst_start_ns));
    all.field("samples", move |row| match &samples {
        Some(samples) => data(samples.get(&row.name).unwrap_or(&0)),
        None => blank(),
    });
    all
}
