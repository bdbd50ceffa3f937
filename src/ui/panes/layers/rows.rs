//! The lines of the table: of layers with their kernels, or of totals.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::listing::{Item, KERNEL_INDENT, Listing};
use crate::model::{Measure, units};
use crate::query::breakdown::{Group, Grouping, rate_text};
use crate::store::{LayerRow, Timing};
use crate::ui::Theme;
use crate::ui::panes::canvas::bar;
use crate::ui::panes::grid::{Column, Grid, time};

/// The headings, and then the lines of the layers that are `shown`.
pub(super) fn of_layers(
    listing: &Listing,
    shown: Range<usize>,
    width: usize,
    theme: Theme,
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
            Span::styled(format!("{}{arrow}", field.heading()), theme.accent().bold())
        } else {
            Span::styled(field.heading(), theme.dim())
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
                let cell = |field, _| Span::styled(timing_cell(field, timing), theme.dim());
                grid.line(&format!("{KERNEL_INDENT}{name}"), theme.dim(), cell)
            }
            None => {
                let style = if row.is_named {
                    Style::new()
                } else {
                    theme.pending()
                };
                grid.line(&row.name, style, |field, width| {
                    layer_cell(listing, item, row, field, width, theme)
                })
            }
        });
    }
    lines
}

/// What the title or the lead says already goes first when room is short.
fn columns(listing: &Listing) -> Vec<Column<Field>> {
    let backends = listing
        .overview
        .backends
        .iter()
        .filter(|backend| !backend.is_waiting)
        .count();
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

    let column = |(field, rank): (Field, u8)| {
        field.column(if field == listing.arrangement.sort {
            0
        } else {
            rank
        })
    };
    ranks.into_iter().map(column).collect()
}

/// What a field says of some runs; empty if it is not about them.
pub(super) fn timing_cell(field: Field, timing: &Timing) -> String {
    match field.nanos(timing) {
        Some(_) if timing.runs == 0 => "-".into(),
        Some(nanos) => time(nanos),
        None if field == Field::Runs => units::amount(timing.runs as f64),
        None => String::new(),
    }
}

/// Waiting for a GPU is other layers' time, so it has no share.
fn share_cell(share: f64, is_waiting: bool) -> Span<'static> {
    Span::raw(if is_waiting {
        "waits".into()
    } else {
        units::percent(share)
    })
}

fn layer_cell(
    listing: &Listing,
    item: Item,
    row: &LayerRow,
    field: Field,
    width: usize,
    theme: Theme,
) -> Span<'static> {
    let is_waiting = row.measure == Measure::Wait;
    match field {
        Field::Backend => Span::styled(
            row.backend.as_deref().unwrap_or("-").to_owned(),
            theme.dim(),
        ),
        Field::Share => share_cell(row.share, is_waiting),
        Field::Cumulative if !is_waiting => {
            Span::styled(units::percent(item.cumulative), theme.dim())
        }
        Field::Bar => Span::styled(
            bar(row.share / listing.largest_share, width),
            theme.accent(),
        ),
        Field::Macs => Span::raw(row.timed_macs().map(units::rough).unwrap_or_default()),
        Field::Rate => Span::raw(row.rate().map(rate_text).unwrap_or_default()),
        Field::Slow if listing.overview.rates.is_slow_for_its_size(row) => {
            Span::styled("slow", theme.bad())
        }
        _ => Span::raw(timing_cell(field, &row.timing)),
    }
}

/// What the totals are of.
pub(super) fn noun(grouping: Grouping) -> &'static str {
    match grouping {
        Grouping::Kind => "kind",
        Grouping::Backend => "backend",
    }
}

/// The headings, and then the lines of the totals that are `shown`.
pub(super) fn of_groups(
    listing: &Listing,
    grouping: Grouping,
    shown: &[&Group],
    width: usize,
    theme: Theme,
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
    let widest = groups.iter().map(|group| group.name.width()).max();
    let grid = Grid::within(width, widest.unwrap_or(0), columns.collect());

    let heading = |field: Field, _| Span::styled(field.heading(), theme.dim());
    let mut lines = vec![grid.line(noun(grouping), theme.dim(), heading)];
    for group in shown {
        lines.push(grid.line(&group.name, Style::new(), |field, width| {
            group_cell(group, field, width, theme)
        }));
    }
    lines
}

fn group_cell(group: &Group, field: Field, width: usize, theme: Theme) -> Span<'static> {
    match (field, group.rate()) {
        (Field::Layers, _) => Span::raw(group.layers.to_string()),
        (Field::Total, _) => Span::raw(time(group.total_ns)),
        (Field::Share, _) => share_cell(group.share, group.is_waiting),
        (Field::Bar, _) => Span::styled(bar(group.share, width), theme.accent()),
        (Field::Cumulative, _) if !group.is_waiting => Span::raw(units::percent(group.cumulative)),
        (Field::Macs, Some(_)) => Span::raw(units::rough(group.macs)),
        (Field::Rate, Some(rate)) => Span::raw(rate_text(rate)),
        _ => Span::default(),
    }
}
