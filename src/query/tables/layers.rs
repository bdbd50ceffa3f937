//! The tables of a network: its layers, what they compute, and their totals by kind, backend or kernel.

use std::cmp::Ordering;

use super::cpu;
use super::schema::CellKind::{Bar, Name, Number, Word};
use super::schema::{Cell, Schema, blank, cell, data, or_dash, plain, text, time};
use crate::model::{Measure, Operator, units};
use crate::query::breakdown::{self, Group, Grouping, Rate, RelativeRates};
use crate::store::{LayerRow, NetworkTable, Timing};

/// The title of the column of shares of the inference time.
const SHARE: &str = "share";
/// The title of the column of cumulative shares.
pub(crate) const CUMULATIVE: &str = "cum.";
/// The title of a column that is never shown. Sorting by it leaves the layers in the network's order.
pub(crate) const NETWORK_ORDER: &str = "order";
/// With fewer inferences than this, the 99th percentile is just the worst run, so it is not shown.
const FEWEST_FOR_P99: u64 = 100;
/// The columns that a network lacks if its times are only averages.
const SPREAD: [&str; 5] = ["first", "min", "median", "p99", "worst"];

/// The width of `45.0M elem/s`.
const RATE_WIDTH: usize = 12;
/// A longer shape loses its middle on the screen.
const WIDEST_SHAPE: usize = 18;

/// A row of the table of layers.
pub(crate) struct LayerLine<'a> {
    pub(crate) name: &'a str,
    timing: &'a Timing,
    /// `None` for a row that has only times, such as a kernel's.
    pub(crate) layer: Option<&'a LayerRow>,
    /// The share of this layer and those above it.
    pub(crate) cumulative: f64,
}

impl<'a> LayerLine<'a> {
    pub(crate) fn of(layer: &'a LayerRow) -> Self {
        Self {
            layer: Some(layer),
            ..Self::of_times(&layer.name, &layer.timing)
        }
    }

    pub(crate) fn of_times(name: &'a str, timing: &'a Timing) -> Self {
        Self {
            name,
            timing,
            layer: None,
            cumulative: 0.0,
        }
    }

    pub(crate) fn kernels(layer: &'a LayerRow) -> impl Iterator<Item = Self> {
        let kernels = layer.kernels.iter();
        kernels.map(|(name, timing)| Self::of_times(name, timing))
    }

    /// A cell that only a layer has.
    fn layer_cell(&self, cell: impl FnOnce(&LayerRow) -> Cell) -> Cell {
        self.layer.map_or_else(blank, cell)
    }

    /// A cell that only a layer with a known operator has.
    fn operator_cell(&self, cell: impl FnOnce(&LayerRow, &Operator) -> Cell) -> Cell {
        self.layer_cell(|row| row.operator.as_ref().map_or_else(blank, |op| cell(row, op)))
    }

    fn backend(&self) -> Option<&str> {
        self.layer?.backend.as_deref()
    }
}

/// Time spent waiting for a GPU is already counted in the layers that it waits for, so it has no share.
fn share(share: f64, is_waiting: bool) -> Cell {
    match is_waiting {
        true => cell("waits", share),
        false => cell(units::percent(share), share),
    }
}

fn cumulative(share: f64, is_waiting: bool) -> Cell {
    match is_waiting {
        true => blank(),
        false => text(units::percent(share)),
    }
}

fn rate_text(rate: Option<Rate>) -> String {
    rate.map_or_else(String::new, |rate| rate.to_string())
}

/// Adds a column of durations that sorts longest first. `turn` is its place in the cycle of sorts.
fn add_time<'a>(
    all: &mut Schema<'a, LayerLine<'a>>,
    [title, json]: [&'static str; 2],
    (rank, turn): (u8, u8),
    nanos: fn(&Timing) -> u64,
) {
    let key = move |line: &LayerLine<'_>| line.layer.map(|row| row.rank(nanos(line.timing)));
    let column = all.add(Number, title, json, move |line| match line.timing.runs {
        0 => cell("-", 0),
        _ => time(nanos(line.timing)),
    });
    column.screen(7, rank);
    column.sort(turn, false, move |a, b| key(a).cmp(&key(b)));
}

/// The warning that goes beside a table of layers whose CPU times are too low.
pub(crate) fn cpu_caveat(table: &NetworkTable) -> Option<String> {
    let rows = table.layers.iter().map(|row| (row.cpu, row.timing.runs));
    cpu::caveat("runs of layers", rows)
}

/// What decides the columns of one network's tables. Finding that out reads every layer, so it is done once for
/// each [`NetworkTable`], and not for each frame.
#[derive(Debug)]
pub(crate) struct LayerColumns {
    pub(crate) rates: RelativeRates,
    network: String,
    has_backends: bool,
    /// Some layer has not run exactly once in each inference.
    has_own_runs: bool,
    has_workers: bool,
    has_only_averages: bool,
    most_runs: u64,
    /// The widths of the columns of input and of output shapes.
    shape_widths: [usize; 2],
    /// The titles of the columns that only the JSON has for this network.
    hidden: Vec<&'static str>,
}

impl LayerColumns {
    pub(crate) fn of(table: &NetworkTable) -> Self {
        let runs = table.layers.iter().map(|row| row.timing.runs);
        let backends = breakdown::groups(table, Grouping::Backend);
        let mut shape_widths = ["input".len(), "output".len()];
        for operator in table.layers.iter().filter_map(|row| row.operator.as_ref()) {
            let shapes = [&operator.input_shape, &operator.output_shape];
            for (width, shape) in shape_widths.iter_mut().zip(shapes) {
                *width = shape.to_string().len().clamp(*width, WIDEST_SHAPE);
            }
        }
        let mut columns = Self {
            shape_widths,
            rates: RelativeRates::of(table),
            network: table.name.clone(),
            has_backends: backends.iter().filter(|group| !group.is_waiting).count() > 1,
            has_own_runs: breakdown::ranked(table)
                .iter()
                .any(|row| row.timing.runs != table.inferences.runs),
            has_workers: (table.layers.iter())
                .any(|row| row.cpu.is_some_and(|cpu| cpu.threads > 1)),
            has_only_averages: table.averages.is_some(),
            most_runs: runs.max().unwrap_or(0),
            hidden: Vec::new(),
        };

        let mut hidden = Vec::from_iter((table.inferences.runs < FEWEST_FOR_P99).then_some("p99"));
        if columns.has_only_averages {
            // Tensors' names are long, and need the room.
            hidden.push("runs");
            hidden.extend((!columns.has_backends).then_some("backend"));
        }
        for column in columns.layers().0 {
            let is_blank = |row| (column.cell)(&LayerLine::of(row)).text.is_empty();
            if column.is_on_screen && column.kind != Bar && table.layers.iter().all(is_blank) {
                hidden.push(column.title);
            }
        }
        columns.hidden = hidden;
        columns
    }

    /// The table of layers. The screen has the columns of [`operators`](Self::operators) in it too.
    pub(crate) fn layers(&self) -> Schema<'_, LayerLine<'_>> {
        let mut all = Schema::<LayerLine<'_>>::new();
        all.add(Name, "layer", "name", |line| {
            let suffix = line.layer.map_or("", |row| row.measure.suffix());
            cell(format!("{}{suffix}", line.name), line.name)
        })
        .sort(10, true, |a, b| a.name.cmp(b.name));
        all.field("named", |line| line.layer_cell(|row| data(row.is_named)));
        all.field("kind", |line| line.layer_cell(|row| data(&row.kind)));
        all.field("network", |line| line.layer_cell(|_| data(&self.network)));
        all.field("measures", |line| line.layer_cell(|row| data(row.measure)));

        // A backend or a count of runs that only repeats the heading is the first to go from a narrow screen.
        all.add(Name, "backend", "backend", |line| {
            line.layer_cell(|_| or_dash(line.backend(), String::from))
        })
        .report_if(self.has_backends)
        .screen(8, if self.has_backends { 2 } else { 12 })
        .sort(11, true, |a, b| a.backend().cmp(&b.backend()));
        let digits = self.most_runs.to_string().len().max(6);
        all.add(Number, "runs", "runs", |line| plain(line.timing.runs))
            .report_if(self.has_own_runs)
            .screen(digits, if self.has_own_runs { 2 } else { 13 })
            .sort(12, false, |a, b| b.timing.runs.cmp(&a.timing.runs));

        add_time(&mut all, ["total", "total_ns"], (1, 0), |t| t.total_ns);
        all.field("share", |line| {
            line.layer_cell(|row| data(row.share_of_layers))
        });
        all.add(Number, SHARE, "share_of_inference", |line| {
            line.layer_cell(|row| share(row.share, row.measure == Measure::Wait))
        })
        .screen(7, 0);
        all.add(Bar, "", None, |line| line.layer_cell(|row| data(row.share)))
            .screen(3, 4);
        all.add(Number, CUMULATIVE, None, |line| {
            line.layer_cell(|row| cumulative(line.cumulative, row.measure == Measure::Wait))
        })
        .screen(6, 9);
        cpu::add(&mut all, (3, 13), |line| line.layer?.cpu);
        let threads = all.add(Number, "threads", "threads", |line| {
            let cpu = line.layer.and_then(|row| row.cpu);
            cpu.filter(|cpu| cpu.runs > 0)
                .map_or_else(blank, |cpu| plain(cpu.threads))
        });
        if threads.report_if(self.has_workers).is_in_report {
            threads.screen(7, 5);
        }
        add_time(&mut all, ["first", "first_ns"], (6, 5), |t| t.first_ns);
        add_time(&mut all, ["min", "min_ns"], (3, 6), |t| t.min_ns);
        add_time(&mut all, ["median", "median_ns"], (1, 2), |t| t.median_ns);
        let mean_rank = if self.has_only_averages { 0 } else { 10 };
        add_time(&mut all, ["mean", "mean_ns"], (mean_rank, 1), |t| t.mean_ns);
        add_time(&mut all, ["p99", "p99_ns"], (11, 3), |t| t.p99_ns);
        add_time(&mut all, ["worst", "worst_ns"], (8, 4), |t| t.worst_ns);
        all.add(Word, NETWORK_ORDER, None, |_| blank())
            .report_if(false)
            .sort(9, true, |_, _| Ordering::Equal);

        for mut column in self.operators().0.into_iter().skip(2) {
            column.is_in_report = false;
            all.0.push(column);
        }
        for column in &mut all.0 {
            let is_unknown = self.has_only_averages && SPREAD.contains(&column.title);
            if is_unknown {
                column.json = None;
            }
            if is_unknown || column.kind != Bar && self.hidden.contains(&column.title) {
                (column.is_in_report, column.is_on_screen, column.sort) = (false, false, None);
            }
        }
        all
    }

    /// The short report's table. With a model, a layer's shapes and rate stand beside its time.
    pub(crate) fn brief(&self) -> Schema<'_, LayerLine<'_>> {
        let mut titles = vec![
            "layer",
            "backend",
            "runs",
            "total",
            SHARE,
            cpu::CPU,
            cpu::PREEMPTED,
            "threads",
            "median",
        ];
        let of_model = ["input", "output", "rate"];
        if self.has_only_averages {
            titles.push("mean");
        } else if self.hidden.contains(&"input") {
            titles.extend(["min", "worst"]);
        }
        let mut all = self.layers().only(&titles);
        all.0.extend(self.operators().only(&of_model).0);
        all
    }

    /// What each layer computes, and how fast it is for its size.
    pub(crate) fn operators(&self) -> Schema<'_, LayerLine<'_>> {
        let macs = |line: &LayerLine<'_>| line.layer?.operator.as_ref().map(|op| op.macs);
        let rate = |line: &LayerLine<'_>| {
            line.layer
                .and_then(Rate::of)
                .unwrap_or(Rate::Elements(f64::MAX))
        };
        let is_slow = |row: &LayerRow| self.rates.is_slow_for_its_size(row);

        let mut all = Schema::<LayerLine<'_>>::new();
        all.add(Name, "layer", None, |line| text(line.name));
        let typical = if self.has_only_averages {
            "mean"
        } else {
            "median"
        };
        all.add(Number, typical, None, |line| time(line.timing.median_ns));
        all.add(Name, "input", None, |line| {
            line.operator_cell(|_, op| text(&op.input_shape))
        })
        .screen(self.shape_widths[0], 7);
        all.add(Name, "output", None, |line| {
            line.operator_cell(|_, op| text(&op.output_shape))
        })
        .screen(self.shape_widths[1], 7);
        all.add(Name, "type", None, |line| {
            line.operator_cell(|_, op| text(&op.data_type))
        });
        all.add(Name, "kernel", None, |line| {
            line.operator_cell(|_, op| text(op.window().unwrap_or_default()))
        })
        .screen(6, 9);
        all.add(Number, "MACs", None, move |line| match macs(line) {
            Some(macs @ 1..) => text(units::rough(macs)),
            _ => blank(),
        })
        .screen(6, 7)
        .sort(7, false, move |a, b| macs(b).cmp(&macs(a)));
        all.add(Number, "rate", "macs_per_s", |line| {
            line.operator_cell(|row, _| cell(rate_text(Rate::of(row)), row.rate()))
        })
        .screen(RATE_WIDTH, 5)
        .sort(8, true, move |a, b| {
            rate(a).partial_cmp(&rate(b)).unwrap_or(Ordering::Equal)
        });
        all.add(Word, "", "slow_for_size", move |line| {
            line.operator_cell(|row, _| cell(if is_slow(row) { "slow" } else { "" }, is_slow(row)))
        })
        .screen_only(4, 1);
        all.add(Number, "vs. kind", None, move |line| {
            line.layer_cell(|row| match self.rates.get(row) {
                Some(relative) if is_slow(row) => text(format!("slow {relative:.2}x")),
                Some(relative) => text(format!("{relative:.2}x")),
                None => blank(),
            })
        });
        all
    }

    /// The totals by kind, by backend or by kernel.
    pub(crate) fn groups(&self, grouping: Grouping) -> Schema<'_, Group> {
        let noun = grouping.noun();
        let mut all = Schema::<Group>::new();
        all.add(Name, noun, noun, |row| plain(&row.name));
        all.field("network", |_| data(&self.network));
        all.add(Number, "layers", "layers", |row| plain(row.layers))
            .screen(7, 2);
        all.add(Number, "total", "total_ns", |row| time(row.total_ns))
            .screen(7, 1);
        all.field("share", |row| data(row.share_of_layers));
        all.add(Number, SHARE, "share_of_inference", |row| {
            share(row.share, row.is_waiting)
        })
        .screen(7, 0);
        all.add(Bar, "", None, |row| data(row.share)).screen(3, 3);
        all.add(Number, CUMULATIVE, None, |row| {
            cumulative(row.cumulative, row.is_waiting)
        })
        .screen(6, 1);
        if !self.hidden.contains(&"rate") && grouping != Grouping::Kernel {
            all.add(Number, "MACs", None, |row| match row.macs.amount {
                0 => blank(),
                macs => text(units::rough(macs)),
            })
            .screen(6, 5);
            all.add(Number, "rate", None, |row| text(rate_text(row.rate())))
                .screen(RATE_WIDTH, 4);
        }
        all
    }
}
