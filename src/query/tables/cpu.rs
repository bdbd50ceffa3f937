//! The columns of CPU time and preempted time, which the tables of layers and of spans share.

use super::schema::CellKind::Number;
use super::schema::{Cell, Schema, blank, cell, data, time};
use crate::store::CpuTime;

pub(crate) const CPU: &str = "CPU";
pub(crate) const PREEMPTED: &str = "preempted";
/// Goes before a time that is too low.
const AT_LEAST: char = '>';

/// Blank without switch records, and a dash if they cover none of the row's runs.
fn figure(cpu: Option<CpuTime>, nanos: fn(&CpuTime) -> u64) -> Cell {
    let Some(cpu) = cpu else { return blank() };
    let whole = time((cpu.runs > 0).then(|| nanos(&cpu)));
    match cpu.is_short && cpu.runs > 0 {
        true => cell(format!("{AT_LEAST}{}", whole.text), nanos(&cpu)),
        false => whole,
    }
}

/// Adds the columns. `rank` is the first's on the screen, and `turn` its place in the cycle of sorts.
pub(super) fn add<'a, R>(
    all: &mut Schema<'a, R>,
    (rank, turn): (u8, u8),
    of: impl Fn(&R) -> Option<CpuTime> + Copy + 'a,
) {
    type Figure = fn(&CpuTime) -> u64;
    let figures: [(_, _, Figure); 2] = [
        (CPU, "cpu_ns", |cpu| cpu.cpu_ns),
        (PREEMPTED, "preempted_ns", |cpu| cpu.preempted_ns),
    ];
    for (nth, (title, json, nanos)) in (0..).zip(figures) {
        let key = move |row: &R| of(row).as_ref().map(nanos);
        all.add(Number, title, json, move |row| figure(of(row), nanos))
            .screen(title.len().max(8), rank + nth)
            .sort(turn + nth, false, move |a, b| key(b).cmp(&key(a)));
    }
    all.field("cpu_runs", move |row| {
        of(row).map_or_else(blank, |cpu| data(cpu.runs))
    });
    all.field("cpu_partial", move |row| {
        of(row).map_or_else(blank, |cpu| data(cpu.is_short))
    });
}

/// The warning that goes beside a table in which some times are too low. Each row comes with its number of runs.
pub(crate) fn caveat(
    noun: &str,
    rows: impl Iterator<Item = (Option<CpuTime>, u64)>,
) -> Option<String> {
    let (mut covered, mut all, mut is_short) = (0, 0, false);
    for (cpu, runs) in rows {
        if let Some(cpu) = cpu.filter(|cpu| cpu.is_short || cpu.runs > 0) {
            covered += cpu.runs;
            all += runs;
            is_short |= cpu.is_short;
        }
    }
    let why = match covered < all {
        true => format!("switch records cover only {covered} of {all} {noun}"),
        false => "some switch records came too late, or passed a limit".into(),
    };
    is_short.then(|| match covered {
        0 => format!("There are no CPU times: {why}."),
        _ => format!("CPU and preempted times marked {AT_LEAST} are too low: {why}."),
    })
}
