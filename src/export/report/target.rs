//! The report as aligned text.

use comfy_table::{CellAlignment, Table, presets};

use crate::model::{Class, Counter, Measure, units};
use crate::store::{NetworkTable, Stats, Target, TargetData};

/// Where a finding's words wrap, beside its kind, count and packet.
const SENTENCE_WIDTH: usize = 80;

pub(crate) fn indent(text: &str, by: usize) -> String {
    text.lines()
        .map(|line| format!("{:by$}{line}\n", ""))
        .collect()
}

/// A heading that starts with `>` is of a column of numbers. No rows give no table.
fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).add_rows(rows);
    if table.is_empty() {
        return String::new();
    }

    if !headings.is_empty() {
        table.set_header(
            headings
                .iter()
                .map(|heading| heading.trim_start_matches('>')),
        );
    }

    for (index, column) in table.column_iter_mut().enumerate() {
        let is_numeric = headings
            .get(index)
            .is_some_and(|heading| heading.starts_with('>'));
        column
            .set_padding((0, 2))
            .set_cell_alignment(if is_numeric {
                CellAlignment::Right
            } else {
                CellAlignment::Left
            });
    }
    table.trim_fmt() + "\n"
}

fn section(title: &str, body: &str) -> String {
    if body.is_empty() {
        String::new()
    } else {
        format!("\n{title}\n{}", indent(body, 2))
    }
}

fn heading(target: &Target) -> String {
    let packets = units::count(target.packets_in, "packet");
    let bytes = units::bytes(target.bytes);
    format!(
        "Target {}: {}; {packets} in, {} out, {bytes}\n",
        target.id,
        target.title(),
        target.packets_out
    )
}

pub(crate) fn report(target_data: &TargetData) -> String {
    let target = &target_data.target;
    heading(target)
        + &section("Metadata", &properties(target))
        + &section("Packets", &packet_table(target, true))
        + &results(target_data, true)
}

/// The report without what plain mode has printed already.
pub(crate) fn summary(target_data: &TargetData) -> String {
    heading(&target_data.target) + &results(target_data, false)
}

fn results(target_data: &TargetData, with_unsampled: bool) -> String {
    let target = &target_data.target;
    // A gatord offers thousands of counters; listing the unused ones would bury the rest.
    let with_unsampled = with_unsampled && target.counters.len() <= 64;
    let of_class = |is_delta: bool| {
        let shown = target
            .in_order()
            .filter(move |(_, _, stats)| with_unsampled || stats.count > 0);
        shown.filter(move |(_, counter, _)| (counter.info.class == Class::Delta) == is_delta)
    };
    let deltas = of_class(true).map(|(_, counter, stats)| {
        let total = units::exact(stats.sum, counter.info.multiplier);
        counter_row(counter, stats, [total, scaled(counter, stats.mean_rate())])
    });
    let levels = of_class(false).map(|(_, counter, stats)| {
        let exact = |raw: i64| units::exact(raw.into(), counter.info.multiplier);
        // A large mean is written out like its neighbours.
        let whole = stats
            .mean()
            .filter(|mean| mean.abs() >= 1e3)
            .map(|mean| exact(mean.round() as i64));
        let mean = whole.unwrap_or_else(|| scaled(counter, stats.mean()));
        let (low, high) = units::extremes(stats.min, stats.max, counter.info.multiplier);
        counter_row(
            counter,
            stats,
            [exact(stats.last.1), exact(low), mean, exact(high)],
        )
    });

    let findings = target.findings.iter().map(|finding| {
        let packet = finding
            .packet
            .map(|packet| format!("#{packet}"))
            .unwrap_or_default();
        vec![
            finding.kind.name().into(),
            finding.count.to_string(),
            packet,
            textwrap::fill(&finding.message, SENTENCE_WIDTH),
        ]
    });

    let networks: String = target_data
        .profile
        .tables()
        .map(|network| {
            section(
                &network.headline(),
                &(caveats(target, &network) + &layer_table(&network)),
            )
        })
        .collect();

    section(
        "Counters",
        &table(
            &[">id", "name", ">samples", ">total", ">per second", "units"],
            deltas,
        ),
    ) + &section(
        "Levels",
        &table(
            &[
                ">id", "name", ">samples", ">last", ">min", ">mean", ">max", "units",
            ],
            levels,
        ),
    ) + &networks
        + &section(
            "Findings",
            &table(&["kind", ">times", "first at", "what"], findings),
        )
}

fn scaled(counter: &Counter, raw: Option<f64>) -> String {
    raw.map_or("-".into(), |raw| {
        units::scaled_amount(raw, counter.info.multiplier)
    })
}

fn counter_row<const N: usize>(
    counter: &Counter,
    stats: &Stats,
    values: [String; N],
) -> Vec<String> {
    let name = counter.label()
        + if counter.info.estimate {
            " (estimate)"
        } else {
            ""
        };
    let values = values.map(|value| if stats.count > 0 { value } else { "-".into() });
    let start = [counter.id.to_string(), name, stats.count.to_string()];
    start
        .into_iter()
        .chain(values)
        .chain([counter.info.units.clone().unwrap_or_default()])
        .collect()
}

/// What a network's numbers must not be read without.
fn caveats(target: &Target, network: &NetworkTable) -> String {
    let options = textwrap::Options::new(SENTENCE_WIDTH + 30)
        .initial_indent("! ")
        .subsequent_indent("  ");
    target
        .caveats(network.id)
        .map(|finding| textwrap::fill(&finding.message, &options) + "\n")
        .collect()
}

fn layer_table(network: &NetworkTable) -> String {
    let mut layers: Vec<_> = network.layers.iter().collect();
    layers.sort_by_key(|layer| layer.rank(layer.timing.total_ns));
    let rows = layers.into_iter().map(|layer| {
        let t = layer.timing;
        let [total, mean, median, p99, worst] =
            [t.total_ns, t.mean_ns, t.median_ns, t.p99_ns, t.worst_ns]
                .map(|ns| units::time(ns as f64));
        let backend = format!(
            "{}{}",
            layer.backend.as_deref().unwrap_or("-"),
            layer.measure.suffix()
        );
        let share = if layer.measure == Measure::Wait {
            "-".into()
        } else {
            format!("{:.1}%", 100.0 * layer.share)
        };
        vec![
            layer.name.to_string(),
            backend,
            t.runs.to_string(),
            total,
            share,
            mean,
            median,
            p99,
            worst,
        ]
    });

    table(
        &[
            "layer", "backend", ">runs", ">total", ">share", ">mean", ">median", ">p99", ">worst",
        ],
        rows,
    )
}

pub(crate) fn properties(target: &Target) -> String {
    table(
        &[],
        target.properties().map(|(name, value)| vec![name, value]),
    )
}

pub(crate) fn packet_table(target: &Target, with_counts: bool) -> String {
    let rows = target
        .kinds
        .iter()
        .filter(|row| with_counts || row.version.is_some())
        .map(|row| {
            let mut cells = vec![
                row.kind.code(),
                row.kind.name.into(),
                row.version.clone().unwrap_or("-".into()),
            ];
            if with_counts {
                cells.push(row.count_in.to_string());
                cells.push(row.count_out.to_string());
            }
            cells
        });
    table(
        &["code", "packet", "version", ">in", ">out"][..if with_counts { 5 } else { 3 }],
        rows,
    )
}

pub(crate) fn directory(target: &Target) -> String {
    let rows = target.in_order().map(|(_, counter, _)| {
        let info = &counter.info;
        let mut notes = Vec::from_iter(info.units.clone());
        if info.multiplier != 1.0 {
            notes.push(format!("x{}", units::exact(1, info.multiplier)));
        }
        if let Some(set) = &info.set {
            notes.push(format!("set {} of {}", set.name, set.slots));
        }
        notes.extend(info.symbol.clone());

        vec![
            counter.id.to_string(),
            info.category.to_string(),
            counter.label(),
            info.class.name().into(),
            notes.join(", "),
        ]
    });
    table(
        &[">id", "category", "name", "class", "units and notes"],
        rows,
    )
}
