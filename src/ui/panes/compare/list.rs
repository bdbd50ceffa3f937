//! The one list of a comparison: networks, then each one's kinds and layers, then counters.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::model::units;
use crate::query::compare::{Comparison, CounterChange, NetworkChange, TimeChange, Verdict};
use crate::ui::theme::{ACCENT, BAD, DIM, GOOD, PENDING, STRONG};
use crate::ui::widgets::canvas::widest;
use crate::ui::widgets::grid::{CellKind, Grid, time};

/// The relative change that fills a bar: 50%.
const FULL_BAR: f64 = 0.5;

/// A section of the list. The number is the index of a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum List {
    Networks,
    Kinds(usize),
    Layers(usize),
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
    Timed(&'a TimeChange),
    Counter(&'a CounterChange),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Before,
    After,
    Difference,
    Change,
    Bar,
    Verdict,
}

impl List {
    /// The section's row at `place`; `None` past its end.
    pub(super) fn entry(self, comparison: &Comparison, place: usize) -> Option<Entry<'_>> {
        let networks = &comparison.networks;
        Some(match self {
            Self::Networks => Entry::Timed(&networks.get(place)?.whole),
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
            Self::Networks => "network".into(),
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
    let mut lists = vec![List::Networks];
    for (place, network) in comparison.networks.iter().enumerate() {
        if network.kinds.len() < network.layers.len() {
            lists.push(List::Kinds(place));
        }
        lists.push(List::Layers(place));
    }
    lists.push(List::Counters);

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

pub(super) fn first_slower_layer(items: &[Item], comparison: &Comparison) -> Option<usize> {
    items.iter().position(|item| match *item {
        Item::Row(List::Layers(network), place) => {
            comparison.networks[network].layers[place].verdict == Verdict::Slower
        }
        _ => false,
    })
}

pub(super) fn widest_name(comparison: &Comparison) -> usize {
    let rows = comparison.networks.iter().flat_map(NetworkChange::rows);
    let counters = comparison.counters.iter().map(|counter| &counter.name);
    widest(rows.map(|row| &row.name).chain(counters))
}

pub(super) fn grid(width: usize, widest_name: usize) -> Grid<Field> {
    let columns = vec![
        CellKind::Number.column(Field::Before, 7, 2),
        CellKind::Number.column(Field::After, 7, 2),
        CellKind::Number.column(Field::Difference, 8, 4),
        CellKind::Number.column(Field::Change, 8, 1),
        CellKind::Bar.column(Field::Bar, 11, 3),
        CellKind::Word.column(Field::Verdict, 7, 0),
    ];
    Grid::within(width, widest_name, columns)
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

pub(super) fn line(item: Item, comparison: &Comparison, grid: &Grid<Field>) -> Line<'static> {
    let (list, place) = match item {
        Item::Heading(list) => {
            let name = list.heading(comparison);
            return grid.headings(&name, STRONG.underlined(), |field| heading(list, field));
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
    grid.line(&name, Style::new(), |field, width| match entry {
        Entry::Timed(row) => timed_cell(row, field, width),
        Entry::Counter(counter) => counter_cell(counter, field, width),
    })
}

fn heading(list: List, field: Field) -> &'static str {
    match (field, list) {
        (Field::Before, _) => "before",
        (Field::After, _) => "after",
        (Field::Change, _) => "change",
        (Field::Bar, _) | (Field::Difference, List::Counters) => "",
        (Field::Difference, _) => "by",
        (Field::Verdict, List::Counters) => "figure",
        (Field::Verdict, _) => "verdict",
    }
}

fn or_dash<T>(value: Option<T>, text: impl Fn(T) -> String) -> Span<'static> {
    Span::raw(value.map_or("-".into(), text))
}

fn timed_cell(row: &TimeChange, field: Field, width: usize) -> Span<'static> {
    let style = verdict_style(row.verdict);
    match field {
        Field::Before => or_dash(row.before_ns, time),
        Field::After => or_dash(row.after_ns, time),
        Field::Difference => Span::raw(units::difference(row.difference_ns())),
        Field::Change => or_dash(row.change, units::change),
        // A negligible change gets no bar, or a microsecond that has doubled would look like a regression.
        Field::Bar if row.verdict == Verdict::Same => Span::styled(change_bar(None, width), style),
        Field::Bar => Span::styled(change_bar(row.change, width), style),
        Field::Verdict => Span::styled(row.verdict.name(), style),
    }
}

fn counter_cell(counter: &CounterChange, field: Field, width: usize) -> Span<'static> {
    match field {
        Field::Before => or_dash(counter.before, |value| counter.text(value)),
        Field::After => or_dash(counter.after, |value| counter.text(value)),
        Field::Difference => Span::default(),
        Field::Change => Span::raw(counter.change_text()),
        Field::Bar => Span::styled(change_bar(counter.change, width), DIM),
        Field::Verdict => Span::styled(counter.figure_text(), DIM),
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
