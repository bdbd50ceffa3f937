//! The lines of the table: of layers with their kernels, or of totals.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::field::Field;
use super::listing::{Item, KERNEL_INDENT, LayerListing};
use crate::model::{Measure, units};
use crate::query::breakdown::{Group, Grouping, rate_text};
use crate::store::LayerRow;
use crate::ui::theme::{ACCENT, BAD, DIM, PENDING};
use crate::ui::widgets::canvas::{bar, widest};
use crate::ui::widgets::grid::{Grid, GridColumn, time};

/// The headings, and then the lines of the layers that are `shown`.
pub(super) fn of_layers(
    listing: &LayerListing,
    shown: Range<usize>,
    width: usize,
) -> Vec<Line<'static>> {
    let grid = Grid::within(width, listing.widest_name, columns(listing));
    let sort = listing.arrangement.sort;
    let arrow = if sort.starts_ascending() == listing.arrangement.is_reversed {
        "↓"
    } else {
        "↑"
    };
    let heading = |field: Field| {
        if field == sort {
            Span::styled(format!("{}{arrow}", field.heading()), ACCENT.bold())
        } else {
            Span::styled(field.heading(), DIM)
        }
    };
    let name = heading(Field::Name);
    let mut lines = vec![grid.line(&name.content, name.style, |field, _| heading(field))];

    for &item in listing.items.get(shown).unwrap_or_default() {
        let Some(row) = listing.row(item) else {
            continue;
        };
        lines.push(match item.kernel {
            Some(kernel) => {
                let (name, timing) = &row.kernels[kernel];
                let cell = |field: Field, _| Span::styled(field.cell(timing), DIM);
                grid.line(&format!("{KERNEL_INDENT}{name}"), DIM, cell)
            }
            None => {
                let style = if row.is_named { Style::new() } else { PENDING };
                grid.line(&row.name, style, |field, width| {
                    layer_cell(listing, item, row, field, width)
                })
            }
        });
    }
    lines
}

/// The columns with their ranks. One that only repeats the title or the summary is the first to go when room is short.
fn columns(listing: &LayerListing) -> Vec<GridColumn<Field>> {
    let backends = listing.overview.backends.iter();
    let backends = backends.filter(|backend| !backend.is_waiting).count();
    let mut ranks = vec![
        (Field::Backend, if backends > 1 { 2 } else { 12 }),
        (Field::Runs, if listing.has_own_runs { 2 } else { 13 }),
        (Field::Total, 1),
        (Field::Share, 0),
        (Field::Bar, 4),
        (Field::Cumulative, 9),
        (Field::First, 6),
        (Field::Min, 3),
        (Field::Median, 1),
        (Field::Mean, 10),
        (Field::P99, 11),
        (Field::Worst, 8),
    ];
    if listing.has_macs {
        ranks.extend([(Field::Macs, 7), (Field::Rate, 5)]);
    }
    if listing.has_slow {
        ranks.push((Field::Slow, 1));
    }

    // The column that the table is sorted by always stays.
    let sort = listing.arrangement.sort;
    let column = |(field, rank): (Field, u8)| field.column(if field == sort { 0 } else { rank });
    ranks.into_iter().map(column).collect()
}

/// Time spent waiting for a GPU is already counted in the layers that it waits for, so it has no share.
fn share_cell(share: f64, is_waiting: bool) -> Span<'static> {
    Span::raw(if is_waiting {
        "waits".into()
    } else {
        units::percent(share)
    })
}

fn layer_cell(
    listing: &LayerListing,
    item: Item,
    row: &LayerRow,
    field: Field,
    width: usize,
) -> Span<'static> {
    let is_waiting = row.measure == Measure::Wait;
    match field {
        Field::Backend => Span::styled(row.backend.as_deref().unwrap_or("-").to_owned(), DIM),
        Field::Share => share_cell(row.share, is_waiting),
        Field::Cumulative if !is_waiting => Span::styled(units::percent(item.cumulative), DIM),
        Field::Bar => Span::styled(bar(row.share / listing.largest_share, width), ACCENT),
        Field::Macs => Span::raw(row.timed_macs().map(units::rough).unwrap_or_default()),
        Field::Rate => Span::raw(row.rate().map(rate_text).unwrap_or_default()),
        Field::Slow if listing.overview.rates.is_slow_for_its_size(row) => {
            Span::styled("slow", BAD)
        }
        _ => Span::raw(field.cell(&row.timing)),
    }
}

/// The heading over the totals' names.
pub(super) fn noun(grouping: Grouping) -> &'static str {
    match grouping {
        Grouping::Kind => "kind",
        Grouping::Backend => "backend",
    }
}

/// The headings, and then the lines of the totals that are `shown`.
pub(super) fn of_groups(
    listing: &LayerListing,
    grouping: Grouping,
    shown: &[&Group],
    width: usize,
) -> Vec<Line<'static>> {
    let groups = listing.overview.groups(grouping);
    let mut ranks = vec![
        (Field::Layers, 2),
        (Field::Total, 1),
        (Field::Share, 0),
        (Field::Bar, 3),
        (Field::Cumulative, 1),
    ];
    if listing.has_macs {
        ranks.extend([(Field::Macs, 5), (Field::Rate, 4)]);
    }
    let columns = ranks.into_iter().map(|(field, rank)| field.column(rank));
    let names = widest(groups.iter().map(|group| &group.name));
    let grid = Grid::within(width, names, columns.collect());

    let mut lines = vec![grid.headings(noun(grouping), DIM, Field::heading)];
    for group in shown {
        lines.push(grid.line(&group.name, Style::new(), |field, width| {
            group_cell(group, field, width)
        }));
    }
    lines
}

fn group_cell(group: &Group, field: Field, width: usize) -> Span<'static> {
    match (field, group.rate()) {
        (Field::Layers, _) => Span::raw(group.layers.to_string()),
        (Field::Total, _) => Span::raw(time(group.total_ns)),
        (Field::Share, _) => share_cell(group.share, group.is_waiting),
        (Field::Bar, _) => Span::styled(bar(group.share, width), ACCENT),
        (Field::Cumulative, _) if !group.is_waiting => Span::raw(units::percent(group.cumulative)),
        (Field::Macs, Some(_)) => Span::raw(units::rough(group.macs)),
        (Field::Rate, Some(rate)) => Span::raw(rate_text(rate)),
        _ => Span::default(),
    }
}
