//! The rows of the table of layers. They are filtered and sorted once for each overview, which is one reading of a
//! network's statistics, rather than for each frame.

use std::sync::Arc;

use unicode_width::UnicodeWidthStr;

use crate::query::tables::layers::LayerLine;
use crate::query::{Overview, breakdown};
use crate::store::{LayerRow, NetworkTable};

/// The prefixes of a filter that names exactly one kind, backend or kernel.
pub(super) const KIND: &str = "kind:";
pub(super) const BACKEND: &str = "backend:";
pub(super) const KERNEL: &str = "kernel:";
/// What goes before a kernel's name, under its layer.
pub(super) const KERNEL_INDENT: &str = " ╰ ";

/// Which layers the user wants, in which order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Arrangement {
    /// The title of the column to sort by.
    pub(super) sort: &'static str,
    pub(super) is_reversed: bool,
    pub(super) filter: String,
}

impl Default for Arrangement {
    fn default() -> Self {
        Self {
            sort: "total",
            is_reversed: false,
            filter: String::new(),
        }
    }
}

/// Which of a network's rows a line shows.
#[derive(Clone, Copy, Debug)]
enum Place {
    /// The index among the table's layers.
    Layer(usize),
    Constants,
    Outside,
}

/// A line of the table.
#[derive(Clone, Copy, Debug)]
pub(super) struct Item {
    place: Place,
    /// The index of a kernel, if the line is one of that layer's kernels.
    pub(super) kernel: Option<usize>,
    /// The share of this layer and those above it.
    pub(super) cumulative: f64,
}

/// An overview, with the lines of its table.
#[derive(Debug)]
pub(super) struct LayerListing {
    pub(super) overview: Arc<Overview>,
    pub(super) arrangement: Arrangement,
    pub(super) items: Vec<Item>,
    pub(super) widest_name: usize,
    /// The largest share among the rows, whose bar fills its column.
    pub(super) largest_share: f64,
    pub(super) has_unnamed: bool,
}

impl LayerListing {
    pub(super) fn of(overview: Arc<Overview>, arrangement: Arrangement) -> Self {
        let table = &overview.table;
        let mut rows = matching(table, &arrangement.filter);
        // Another network may lack the chosen column. Its layers then stay in their own order.
        if let Some(sort) = overview
            .columns
            .layers()
            .titled(arrangement.sort)
            .sort
            .take()
        {
            rows.sort_by(|a, b| (sort.compare)(&LayerLine::of(a), &LayerLine::of(b)));
        }
        if arrangement.is_reversed {
            rows.reverse();
        }

        let mut items = Vec::new();
        let mut cumulative = 0.0;
        let mut widest_name = 0;
        for row in &rows {
            let place = match row.id.and_then(|id| table.place_of(id)) {
                Some(index) => Place::Layer(index),
                None if row.kind.is_constant() => Place::Constants,
                None if row.is_outside() => Place::Outside,
                None => Place::Layer(table.layers.len() - 1),
            };
            cumulative += row.share;
            let item = |kernel| Item {
                place,
                kernel,
                cumulative,
            };
            items.push(item(None));
            widest_name = widest_name.max(row.name.width());
            for (kernel, (name, _)) in row.kernels.iter().enumerate() {
                items.push(item(Some(kernel)));
                widest_name = widest_name.max(KERNEL_INDENT.width() + name.width());
            }
        }

        Self {
            largest_share: rows
                .iter()
                .map(|row| row.share)
                .fold(f64::MIN_POSITIVE, f64::max),
            has_unnamed: table.layers.iter().any(|row| !row.is_named),
            overview,
            arrangement,
            items,
            widest_name,
        }
    }

    /// The title of the column that follows the current one in the cycle of sorts.
    pub(super) fn next_sort(&self) -> &'static str {
        let columns = self.overview.columns.layers().0.into_iter();
        let mut sorts = Vec::from_iter(columns.filter_map(|it| Some((it.sort?.turn, it.title))));
        sorts.sort_unstable();
        let current = sorts
            .iter()
            .position(|sort| sort.1 == self.arrangement.sort);
        sorts[current.map_or(0, |place| (place + 1) % sorts.len())].1
    }

    pub(super) fn row(&self, item: Item) -> Option<&LayerRow> {
        let table = &self.overview.table;
        match item.place {
            Place::Layer(index) => table.layers.get(index),
            Place::Constants => table.constants.as_ref(),
            Place::Outside => table.outside.as_ref(),
        }
    }
}

/// The layers that match `filter`. Constants are folded into one row only when there is no filter, so that a filter can
/// find them.
fn matching<'a>(table: &'a NetworkTable, filter: &str) -> Vec<&'a LayerRow> {
    if filter.is_empty() {
        return breakdown::folded(table);
    }

    let filter = filter.to_lowercase();
    let is_match = |row: &&LayerRow| {
        let backend = breakdown::backend_name(row);
        if let Some(kind) = filter.strip_prefix(KIND) {
            row.kind.as_str().to_lowercase() == kind
        } else if let Some(wanted) = filter.strip_prefix(BACKEND) {
            backend.to_lowercase() == wanted
        } else if let Some(wanted) = filter.strip_prefix(KERNEL) {
            let mut names = row
                .kernels
                .iter()
                .map(|(name, _)| breakdown::kernel_name(name));
            names.any(|name| name.to_lowercase() == wanted)
        } else {
            [&row.name, row.kind.as_str(), backend]
                .iter()
                .any(|text| text.to_lowercase().contains(&filter))
        }
    };
    table.layers.iter().filter(is_match).collect()
}
