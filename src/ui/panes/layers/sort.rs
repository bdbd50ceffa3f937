//! The columns that the table of layers can be sorted by.

use crate::store::LayerRow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Sort {
    #[default]
    Total,
    Mean,
    Median,
    P99,
    Worst,
    /// The network's own.
    Order,
    Name,
    Backend,
    Runs,
}

impl Sort {
    const ALL: [Self; 9] = [
        Self::Total,
        Self::Mean,
        Self::Median,
        Self::P99,
        Self::Worst,
        Self::Order,
        Self::Name,
        Self::Backend,
        Self::Runs,
    ];

    pub(super) fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    pub(super) fn heading(self) -> &'static str {
        match self {
            Self::Total => "total",
            Self::Mean => "mean",
            Self::Median => "median",
            Self::P99 => "p99",
            Self::Worst => "worst",
            Self::Order => "order",
            Self::Name => "layer",
            Self::Backend => "backend",
            Self::Runs => "runs",
        }
    }

    pub(super) fn number(self, row: &LayerRow) -> Option<u64> {
        match self {
            Self::Total => Some(row.timing.total_ns),
            Self::Mean => Some(row.timing.mean_ns),
            Self::Median => Some(row.timing.median_ns),
            Self::P99 => Some(row.timing.p99_ns),
            Self::Worst => Some(row.timing.worst_ns),
            Self::Runs => Some(row.timing.runs),
            Self::Order | Self::Name | Self::Backend => None,
        }
    }

    /// Numbers go largest first, and text from A.
    pub(super) fn compare(self, a: &LayerRow, b: &LayerRow) -> std::cmp::Ordering {
        match self {
            Self::Name => a.name.cmp(&b.name),
            Self::Backend => a.backend.cmp(&b.backend),
            Self::Order | Self::Runs => self.number(b).cmp(&self.number(a)),
            _ => a
                .rank(self.number(a).unwrap_or(0))
                .cmp(&b.rank(self.number(b).unwrap_or(0))),
        }
    }
}
