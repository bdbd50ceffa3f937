//! The lines of the table: of layers with their kernels, or of totals.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::listing::{KERNEL_INDENT, LayerListing};
use crate::query::breakdown::{Group, Grouping};
use crate::query::tables::CellKind;
use crate::query::tables::layers::{CUMULATIVE, LayerLine};
use crate::ui::theme::{ACCENT, BAD, DIM, PENDING};
use crate::ui::widgets::canvas::widest;
use crate::ui::widgets::grid::{Grid, bar_span, span};

/// The headings, and then the lines of the layers that are `shown`.
pub(super) fn of_layers(
    listing: &LayerListing,
    shown: Range<usize>,
    width: usize,
) -> Vec<Line<'static>> {
    let mut schema = listing.overview.columns.layers();
    let name = schema.0[0].title;
    // The column that the table is sorted by is never dropped.
    let sorted = schema.titled(listing.arrangement.sort);
    sorted.rank = 0;
    let is_ascending = sorted.sort.as_ref().is_some_and(|sort| sort.is_ascending);
    let arrow = if is_ascending == listing.arrangement.is_reversed {
        "↓"
    } else {
        "↑"
    };
    let heading = |title: &'static str| match title == listing.arrangement.sort {
        true => Span::styled(format!("{title}{arrow}"), ACCENT.bold()),
        false => Span::styled(title, DIM),
    };
    let grid = Grid::within(width, listing.widest_name, schema);
    let name = heading(name);
    let mut lines = vec![grid.line(&name.content, name.style, |column| heading(column.title))];

    for &item in listing.items.get(shown).unwrap_or_default() {
        let Some(row) = listing.row(item) else {
            continue;
        };
        if let Some((name, timing)) = item.kernel.map(|kernel| &row.kernels[kernel]) {
            let line = LayerLine::of_times(name, timing);
            let name = format!("{KERNEL_INDENT}{name}");
            lines.push(grid.line(&name, DIM, |column| span(column, &line).style(DIM)));
            continue;
        }

        let mut line = LayerLine::of(row);
        line.cumulative = item.cumulative;
        let style = if row.is_named { Style::new() } else { PENDING };
        lines.push(grid.line(&row.name, style, |column| match column.kind {
            CellKind::Bar => bar_span(row.share / listing.largest_share, column.width),
            // The only word in this table is the warning `slow`.
            CellKind::Word => span(column, &line).style(BAD),
            _ if column.title == CUMULATIVE => span(column, &line).style(DIM),
            _ => span(column, &line),
        }));
    }
    lines
}

/// The headings, and then the lines of the totals that are `shown`.
pub(super) fn of_groups(
    listing: &LayerListing,
    grouping: Grouping,
    shown: &[&Group],
    width: usize,
) -> Vec<Line<'static>> {
    let groups = listing.overview.groups(grouping);
    let names = widest(groups.iter().map(|group| &group.name));
    let grid = Grid::within(width, names, listing.overview.columns.groups(grouping));
    let mut lines = vec![grid.headings(grouping.noun(), DIM)];
    for group in shown {
        lines.push(grid.line(&group.name, Style::new(), |column| span(column, *group)));
    }
    lines
}
