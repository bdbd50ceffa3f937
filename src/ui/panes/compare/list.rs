//! The one list of a comparison: inferences and the program first, then networks with their layers and kinds, then the rest.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::query::compare::{Change, Comparison, CounterChange, Verdict};
use crate::query::tables::{CellKind, TableColumn, changes};
use crate::ui::theme::{ACCENT, BAD, DIM, GOOD, PENDING, STRONG};
use crate::ui::widgets::canvas::widest;
use crate::ui::widgets::grid::{Grid, span};

/// The relative change that fills a bar: 50%.
const FULL_BAR: f64 = 0.5;

/// A section of the list. The number is the index of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum List {
    Networks,
    Inferences(usize),
    Program,
    Kinds(usize),
    Layers(usize),
    Spans,
    Functions,
    Counters,
}

/// A line of the list: a section's headings, or the row that has this index in the section.
#[derive(Clone, Copy, Debug)]
pub(super) enum Item {
    Heading(List),
    Row(List, usize),
}

/// What a row compares.
pub(super) enum Entry<'a> {
    Timed(&'a Change),
    Counter(&'a CounterChange),
}

/// The columns of the two sorts of row.
pub(super) struct Grids {
    pub(super) times: Grid<'static, Change>,
    counters: Grid<'static, CounterChange>,
}

impl List {
    /// The section's row at `place`; `None` past its end.
    pub(super) fn entry(self, comparison: &Comparison, place: usize) -> Option<Entry<'_>> {
        let networks = &comparison.networks;
        Some(match self {
            Self::Networks => Entry::Timed(&networks.get(place)?.whole),
            Self::Inferences(network) => Entry::Timed(networks[network].inferences.get(place)?),
            Self::Program => Entry::Timed(comparison.program.get(place)?),
            Self::Spans => Entry::Timed(comparison.spans.get(place)?),
            Self::Functions => Entry::Timed(comparison.functions.get(place)?),
            Self::Kinds(network) => Entry::Timed(networks[network].kinds.get(place)?),
            Self::Layers(network) => Entry::Timed(networks[network].layers.get(place)?),
            Self::Counters => Entry::Counter(comparison.counters.get(place)?),
        })
    }

    fn heading(self, comparison: &Comparison) -> String {
        let of = |noun: &str, network: usize| match comparison.networks.len() {
            1 => noun.to_owned(),
            _ => format!("{noun} of network {}", network + 1),
        };
        match self {
            Self::Networks => "all layers of".into(),
            Self::Inferences(network) => of("inference", network),
            Self::Program => "program".into(),
            Self::Spans => "mean span".into(),
            Self::Functions => comparison.functions_heading().into(),
            Self::Kinds(network) => of("kind", network),
            Self::Layers(network) => of("layer", network),
            Self::Counters => "counter".into(),
        }
    }
}

impl Entry<'_> {
    pub(super) fn name(&self) -> &str {
        match self {
            Self::Timed(row) => &row.name,
            Self::Counter(counter) => &counter.name,
        }
    }

    /// Whether the name contains `filter`, or the verdict equals it. `filter` must be in lower case.
    fn matches(&self, filter: &str) -> bool {
        filter.is_empty()
            || matches!(self, Self::Timed(row) if row.verdict.name() == filter)
            || self.name().to_lowercase().contains(filter)
    }
}

/// The rows that match `filter`, under their sections' headings.
pub(super) fn items(comparison: &Comparison, filter: &str) -> Vec<Item> {
    let networks = comparison.networks.iter().enumerate();
    let mut lists = Vec::from_iter(networks.clone().map(|(place, _)| List::Inferences(place)));
    lists.extend([List::Program, List::Networks]);
    for (place, network) in networks {
        lists.push(List::Layers(place));
        if network.has_kinds_to_show() {
            lists.push(List::Kinds(place));
        }
    }
    lists.extend([List::Spans, List::Functions, List::Counters]);

    let filter = filter.to_lowercase();
    let mut items = Vec::new();
    for list in lists {
        let entries = (0..).map_while(|place| Some((place, list.entry(comparison, place)?)));
        let mut rows = entries
            .filter(|(_, entry)| entry.matches(&filter))
            .peekable();
        if rows.peek().is_some() {
            items.push(Item::Heading(list));
            items.extend(rows.map(|(place, _)| Item::Row(list, place)));
        }
    }
    items
}

/// The place of the row that the answer is about, if that is slower.
pub(super) fn first_slower(items: &[Item], comparison: &Comparison) -> Option<usize> {
    let slower = comparison.leading(Verdict::Slower)?;
    items.iter().position(|item| match *item {
        Item::Row(list, place) => {
            matches!(list.entry(comparison, place), Some(Entry::Timed(row)) if std::ptr::eq(row, slower))
        }
        Item::Heading(_) => false,
    })
}

pub(super) fn widest_name(comparison: &Comparison) -> usize {
    let counters = comparison.counters.iter().map(|counter| &counter.name);
    widest(comparison.rows().map(|row| &row.name).chain(counters))
}

pub(super) fn grids(width: usize, widest_name: usize) -> Grids {
    Grids {
        times: Grid::within(width, widest_name, changes::times("")),
        counters: Grid::within(width, widest_name, changes::counters()),
    }
}

pub(super) fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Slower => BAD,
        Verdict::Faster => GOOD,
        Verdict::Added | Verdict::Removed => ACCENT,
        Verdict::Unsure => PENDING,
        Verdict::Same => DIM,
    }
}

pub(super) fn line(item: Item, comparison: &Comparison, grids: &Grids) -> Line<'static> {
    let (list, place) = match item {
        Item::Heading(list) => {
            let name = list.heading(comparison);
            return match list {
                List::Counters => grids.counters.headings(&name, STRONG.underlined()),
                _ => grids.times.headings(&name, STRONG.underlined()),
            };
        }
        Item::Row(list, place) => (list, place),
    };
    let Some(entry) = list.entry(comparison, place) else {
        return Line::default();
    };

    // The headings of kinds and layers name their network by its number.
    let name = match list {
        List::Networks if comparison.networks.len() > 1 => {
            format!("{}: {}", place + 1, entry.name())
        }
        _ => entry.name().into(),
    };
    let plain = Style::new();
    match entry {
        Entry::Timed(row) => {
            let style = verdict_style(row.verdict);
            grids.times.line(&name, plain, |at| cell(at, row, style))
        }
        Entry::Counter(row) => grids.counters.line(&name, plain, |at| cell(at, row, DIM)),
    }
}

/// `style` is for the bar and the verdict.
fn cell<R>(column: &TableColumn<'_, R>, row: &R, style: Style) -> Span<'static> {
    match column.kind {
        CellKind::Bar => Span::styled(change_bar(column.number(row), column.width), style),
        CellKind::Number => span(column, row),
        _ => Span::styled((column.cell)(row).text, style),
    }
}

/// A bar that grows from the middle: to the left for less, and to the right for more.
fn change_bar(change: Option<f64>, width: usize) -> String {
    let half = width.saturating_sub(1) / 2;
    let change = change.unwrap_or(0.0);
    let bar = "█".repeat(((change.abs() / FULL_BAR).min(1.0) * half as f64).round() as usize);
    if change < 0.0 {
        format!("{bar:>half$}│")
    } else {
        format!("{:half$}│{bar}", "")
    }
}
