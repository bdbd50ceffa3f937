//! The tables of functions, modules, threads and spans.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::cpu;
use super::schema::CellKind::{Name, Number};
use super::schema::{Schema, blank, data, or_dash, plain, share, time};
use crate::query::functions::{FunctionRow, Functions, ThreadRow};
use crate::store::SpanTotal;

/// Shares are of `samples`.
pub(crate) fn functions(functions: &Functions, samples: u64) -> Schema<'_, FunctionRow> {
    let of = move |row: &FunctionRow| functions.function(row.id);
    let digits = samples.to_string().len().max(6);
    let mut all = Schema::<FunctionRow>::new();
    all.add(Name, "function", "short_name", move |row| {
        plain(&of(row).short_name)
    });
    all.field("name", move |row| data(&of(row).name));
    all.add(Name, "module", "module", move |row| plain(&of(row).module))
        .screen(8, 3);
    all.field("named", move |row| data(of(row).is_named));
    all.add(Number, "self", "self", |row| plain(row.own))
        .screen(digits, 0);
    all.add(Number, "share", None, move |row| share(row.own, samples))
        .screen(6, 1);
    all.add(Number, "total", "total", |row| plain(row.total))
        .screen(digits, 0);
    all.add(Number, "share", None, move |row| share(row.total, samples))
        .screen(6, 2);
    all
}

/// A row is a name and its count of samples. Shares are of `samples`.
pub(crate) fn samples(
    [noun, count, of_all]: [&'static str; 3],
    samples: u64,
) -> Schema<'static, (Arc<str>, u64)> {
    let mut all = Schema::<(Arc<str>, u64)>::new();
    all.add(Name, noun, None, |row| plain(&row.0));
    all.add(Number, count, None, |row| plain(row.1))
        .screen(9, 0);
    all.add(Number, of_all, None, move |row| share(row.1, samples))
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
