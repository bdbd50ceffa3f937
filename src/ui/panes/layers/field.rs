//! The columns of the tables of layers and of totals, and the order that each sorts by.

use std::cmp::Ordering;

use crate::model::units;
use crate::store::{LayerRow, Timing};
use crate::ui::widgets::grid::{CellKind, GridColumn, time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Field {
    #[default]
    Total,
    Mean,
    Median,
    P99,
    Worst,
    First,
    Min,
    Macs,
    Rate,
    /// The layer's position in the network.
    Order,
    Name,
    Backend,
    Runs,
    Share,
    Bar,
    Cumulative,
    /// Marks a layer that is slow for its size.
    Slow,
    /// How many layers are in a total.
    Layers,
}

impl Field {
    /// The fields that can be sorted by. They are the first variants, in the same order, which `next` relies on.
    const SORTS: [Self; 13] = [
        Self::Total,
        Self::Mean,
        Self::Median,
        Self::P99,
        Self::Worst,
        Self::First,
        Self::Min,
        Self::Macs,
        Self::Rate,
        Self::Order,
        Self::Name,
        Self::Backend,
        Self::Runs,
    ];

    /// The next field that the table can be sorted by.
    pub(super) fn next(self, has_macs: bool) -> Self {
        match Self::SORTS[(self as usize + 1) % Self::SORTS.len()] {
            Self::Macs | Self::Rate if !has_macs => Self::Order,
            next => next,
        }
    }

    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Total => "total",
            Self::Mean => "mean",
            Self::Median => "median",
            Self::P99 => "p99",
            Self::Worst => "worst",
            Self::First => "first",
            Self::Min => "min",
            Self::Macs => "MACs",
            Self::Rate => "rate",
            Self::Name => "layer",
            Self::Backend => "backend",
            Self::Runs => "runs",
            Self::Share => "share",
            Self::Cumulative => "cum.",
            Self::Layers => "layers",
            Self::Order | Self::Bar | Self::Slow => "",
        }
    }

    pub(super) fn column(self, rank: u8) -> GridColumn<Self> {
        let (kind, width) = match self {
            Self::Backend => (CellKind::Word, 8),
            Self::Slow => (CellKind::Word, 4),
            Self::Bar => (CellKind::Bar, 3),
            Self::Share | Self::Cumulative | Self::Runs | Self::Macs => (CellKind::Number, 6),
            _ => (CellKind::Number, 7),
        };
        kind.column(self, width, rank)
    }

    /// The field's text for some runs; empty if the field is not a statistic of runs.
    pub(super) fn cell(self, timing: &Timing) -> String {
        match self.nanos(timing) {
            Some(_) if timing.runs == 0 => "-".into(),
            Some(nanos) => time(nanos),
            None if self == Self::Runs => units::amount(timing.runs as f64),
            None => String::new(),
        }
    }

    /// The field's value; `None` if it is not a duration.
    pub(super) fn nanos(self, timing: &Timing) -> Option<u64> {
        match self {
            Self::Total => Some(timing.total_ns),
            Self::Mean => Some(timing.mean_ns),
            Self::Median => Some(timing.median_ns),
            Self::P99 => Some(timing.p99_ns),
            Self::Worst => Some(timing.worst_ns),
            Self::First => Some(timing.first_ns),
            Self::Min => Some(timing.min_ns),
            _ => None,
        }
    }

    pub(super) fn starts_ascending(self) -> bool {
        matches!(self, Self::Order | Self::Name | Self::Backend | Self::Rate)
    }

    /// The order of two rows: the slowest or largest first, and text alphabetically.
    pub(super) fn compare(self, a: &LayerRow, b: &LayerRow) -> Ordering {
        let rank = |row: &LayerRow| self.nanos(&row.timing).map(|nanos| row.rank(nanos));
        let rate = |row: &LayerRow| row.rate().unwrap_or(f64::INFINITY);
        match self {
            Self::Name => a.name.cmp(&b.name),
            Self::Backend => a.backend.cmp(&b.backend),
            Self::Runs => b.timing.runs.cmp(&a.timing.runs),
            Self::Macs => b.timed_macs().cmp(&a.timed_macs()),
            Self::Rate => rate(a).total_cmp(&rate(b)),
            _ => rank(a).cmp(&rank(b)),
        }
    }
}
