//! The report's section on each network: a few sentences on where its time goes, and then the tables.

use super::results::{ReferenceNote, Results};
use crate::export::document::{Document, Table};
use crate::query::breakdown::{self, Grouping};
use crate::query::tables::layers::{LayerColumns, LayerLine, cpu_caveat};
use crate::query::tables::text;
use crate::store::{NetworkTable, TargetData};

/// `top` is the most rows that a table may have.
pub(super) fn add(
    document: &mut Document,
    results: &Results<'_>,
    top: usize,
    note: &mut ReferenceNote,
) {
    add_missing(document, results.data);
    for table in &results.networks {
        add_sentences(document, results, table, note);
        add_tables(document, table, top);
    }
}

/// Warns if the timeline was on and yet no network is known.
pub(super) fn add_missing(document: &mut Document, data: &TargetData) {
    if data.target.timeline && data.profile.network_count() == 0 && data.spans.is_empty() {
        document.caveat(
            "The timeline was on, but described no network. The application loaded none, or it stopped waiting for gatorscope: \
             Arm NN waits only 3 s.",
        );
    }
}

/// A network's heading, the sentences that sum it up, and the warnings about its numbers.
pub(super) fn add_sentences(
    document: &mut Document,
    results: &Results<'_>,
    table: &NetworkTable,
    note: &mut ReferenceNote,
) {
    let mut heading = format!("{}: {}", table.name, table.heading);
    if let Some(first) = heading.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    document.heading(heading);
    for answer in breakdown::answers(table, results.run.as_ref(), "--skip 1").sentences {
        document.sentence(answer);
    }
    document.sentence(table.latencies() + ".");
    if let Some(sentence) = breakdown::preparation(table.preparation) {
        document.sentence(sentence);
    }
    if let Some(sentence) = breakdown::busiest_kernels(table) {
        document.sentence(sentence);
    }
    note.add(document, table);

    for finding in results.data.target.caveats(table.id) {
        document.caveat(&finding.message);
    }
    if let Some(caveat) = breakdown::dynamic_shapes(table) {
        document.caveat(caveat);
    }
    if let Some(caveat) = cpu_caveat(table) {
        document.caveat(caveat);
    }
}

fn add_tables(document: &mut Document, table: &NetworkTable, top: usize) {
    let columns = LayerColumns::of(table);
    let kinds = breakdown::groups_and_outside(table, Grouping::Kind);
    if kinds.iter().any(|kind| kind.layers > 1) {
        document.table(Table::top(&columns.groups(Grouping::Kind), &kinds, top));
    }
    let backends = breakdown::groups_and_outside(table, Grouping::Backend);
    if backends.iter().filter(|group| !group.is_outside).count() > 1 {
        document.table(Table::top(
            &columns.groups(Grouping::Backend),
            &backends,
            top,
        ));
    }

    let rows = breakdown::ranked(table);
    let mut lines = Vec::from_iter(rows.iter().map(|row| LayerLine::of(row)));
    let mut cumulative = 0.0;
    for (line, row) in lines.iter_mut().zip(&rows) {
        cumulative += row.share;
        line.cumulative = cumulative;
    }
    document.table(Table::top(&columns.layers(), &lines, top));

    let totals = breakdown::groups(table, Grouping::Kernel);
    document.table(Table::top(&columns.groups(Grouping::Kernel), &totals, top));

    let mut kernels = Vec::new();
    for row in rows.iter().filter(|row| !row.kernels.is_empty()).take(top) {
        kernels.push(LayerLine::of(row));
        kernels.extend(LayerLine::kernels(row));
    }
    let mut schema = columns
        .layers()
        .only(&["layer", "total", "min", "median", "worst"]);
    schema.0[0].title = "layer and its kernels";
    schema.0[0].cell = Box::new(|line: &LayerLine<'_>| match line.layer {
        Some(_) => text(line.name),
        None => text(format!("- {}", line.name)),
    });
    document.table(Table::of(&schema, &kernels));

    lines.retain(|line| line.layer.is_some_and(|row| row.operator.is_some()));
    document.table(Table::top(&columns.operators(), &lines, top));
}
