//! The report's section on each network: a few sentences on where its time goes, and then the tables.

use crate::export::document::Column::{Name, Number, Word};
use crate::export::document::{Document, Table, at_most};
use crate::model::{Measure, units};
use crate::query::breakdown::{self, Group, Grouping, RelativeRates, rate_text};
use crate::store::{LayerRow, NetworkTable, TargetData, Timing};

/// `top` is the most rows that a table may have.
pub(super) fn add(document: &mut Document, data: &TargetData, top: usize) {
    if data.target.timeline && data.profile.network_count() == 0 && data.spans.is_empty() {
        document.caveat(
            "The timeline was on, but told of no network. The application loaded none, or had gone on without us: \
             Arm NN waits only 3 s for its host.",
        );
    }
    for table in data.profile.tables() {
        document.heading(format!("{} ({})", table.title, table.name));
        for answer in breakdown::answers(&table) {
            document.sentence(answer);
        }
        document.sentence(table.latencies() + ".");
        if let Some(sentence) = breakdown::preparation(table.preparation) {
            document.sentence(sentence);
        }
        for finding in data.target.caveats(table.id) {
            document.caveat(&finding.message);
        }
        if let Some(caveat) = breakdown::dynamic_shapes(&table) {
            document.caveat(caveat);
        }

        let rows = breakdown::ranked(&table);
        let kinds = breakdown::groups(&table, Grouping::Kind);
        if kinds.iter().any(|kind| kind.layers > 1) {
            document.table(group_table("kind", &kinds, top));
        }
        let backends = breakdown::groups(&table, Grouping::Backend);
        if backends.len() > 1 {
            document.table(group_table("backend", &backends, top));
        }
        document.table(layer_table(&table, &rows, backends.len() > 1, top));
        document.table(kernel_table(&rows, top));
        document.table(operator_table(&table, &rows, top));
    }
}

fn time(nanos: u64) -> String {
    units::time(nanos as f64)
}

/// The share and the cumulative share, which waiting for a GPU does not have.
fn shares(is_waiting: bool, share: f64, cumulative: f64) -> [String; 2] {
    [share, cumulative].map(|share| {
        if is_waiting {
            "-".into()
        } else {
            units::percent(share)
        }
    })
}

fn group_table(heading: &'static str, groups: &[Group], top: usize) -> Table {
    let rows = groups.iter().map(|group| {
        let [share, cumulative] = shares(group.is_waiting, group.share, group.cumulative);
        let [macs, rate] = match group.rate() {
            Some(rate) => [units::rough(group.macs), rate_text(rate)],
            None => Default::default(),
        };
        [
            group.name.clone(),
            group.layers.to_string(),
            time(group.total_ns),
            share,
            cumulative,
            macs,
            rate,
        ]
    });
    let columns = [
        Name(heading),
        Number("layers"),
        Number("total"),
        Number("share"),
        Number("cum."),
        Number("MACs"),
        Number("rate"),
    ];
    Table::new(columns, at_most(top, rows))
}

fn layer_table(table: &NetworkTable, rows: &[&LayerRow], has_backends: bool, top: usize) -> Table {
    let has_own_runs = rows
        .iter()
        .any(|row| row.timing.runs != table.inferences.runs);
    // The 99th percentile of fewer than a hundred is their worst.
    let has_p99 = table.inferences.runs >= 100;
    let only = |is_shown: bool, text: String| if is_shown { text } else { String::new() };

    let mut cumulative = 0.0;
    let rows = rows.iter().map(|row| {
        cumulative += row.share;
        let [share, cumulative] = shares(row.measure == Measure::Wait, row.share, cumulative);
        let Timing {
            runs,
            total_ns,
            first_ns,
            min_ns,
            mean_ns,
            median_ns,
            p99_ns,
            worst_ns,
        } = row.timing;
        [
            format!("{}{}", row.name, row.measure.suffix()),
            only(has_backends, row.backend.as_deref().unwrap_or("-").into()),
            only(has_own_runs, runs.to_string()),
            time(total_ns),
            share,
            cumulative,
            time(first_ns),
            time(min_ns),
            time(median_ns),
            time(mean_ns),
            only(has_p99, time(p99_ns)),
            time(worst_ns),
        ]
    });
    let columns = [
        Name("layer"),
        Name("backend"),
        Number("runs"),
        Number("total"),
        Number("share"),
        Number("cum."),
        Number("first"),
        Number("min"),
        Number("median"),
        Number("mean"),
        Number("p99"),
        Number("worst"),
    ];
    Table::new(columns, at_most(top, rows))
}

/// Each layer that has kernels, with its kernels under it.
fn kernel_table(rows: &[&LayerRow], top: usize) -> Table {
    let line = |name: String, timing: &Timing| {
        [
            name,
            time(timing.total_ns),
            time(timing.min_ns),
            time(timing.median_ns),
            time(timing.worst_ns),
        ]
    };
    let mut lines = Vec::new();
    for row in rows.iter().filter(|row| !row.kernels.is_empty()).take(top) {
        lines.push(line(row.name.to_string(), &row.timing));
        lines.extend(
            row.kernels
                .iter()
                .map(|(name, timing)| line(format!("- {name}"), timing)),
        );
    }
    Table::new(
        [
            Name("layer and its kernels"),
            Number("total"),
            Number("min"),
            Number("median"),
            Number("worst"),
        ],
        lines,
    )
}

/// What each layer computes, and how fast for its size.
fn operator_table(table: &NetworkTable, rows: &[&LayerRow], top: usize) -> Table {
    let rates = RelativeRates::of(table);
    let described: Vec<_> = rows
        .iter()
        .filter_map(|row| Some((row, row.operator.as_ref()?)))
        .collect();
    let lines = described.iter().map(|(row, operator)| {
        let relative = match rates.get(row) {
            Some(relative) if rates.is_slow_for_its_size(row) => format!("slow {relative:.2}x"),
            Some(relative) => format!("{relative:.2}x"),
            None => String::new(),
        };
        [
            row.name.to_string(),
            operator.input_shape.to_string(),
            operator.output_shape.to_string(),
            operator.data_type.clone(),
            operator.window().unwrap_or_default(),
            if operator.macs > 0 {
                units::rough(operator.macs)
            } else {
                String::new()
            },
            row.rate().map(rate_text).unwrap_or_default(),
            relative,
        ]
    });
    let columns = [
        Name("layer"),
        Name("input"),
        Name("output"),
        Name("type"),
        Word("kernel"),
        Number("MACs"),
        Number("rate"),
        Number("vs. kind"),
    ];
    Table::new(columns, at_most(top, lines))
}
