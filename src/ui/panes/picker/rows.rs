//! The counter picker's state: its rows, its fuzzy filter and its cursor.

use std::cmp::Reverse;
use std::sync::Arc;

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use crate::model::{Counter, CounterId, SeriesId};
use crate::store::Target;
use crate::ui::action::Move;
use crate::ui::choice::{Choice, PickKey};
use crate::ui::cursor::Cursor;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum PickerRow {
    Category(Arc<str>),
    Counter(SeriesId),
    /// Picked by number, and not known to exist.
    Unlisted(CounterId),
}

#[derive(Debug, Default)]
pub(crate) struct Picker {
    pub(super) filter: String,
    pub(super) rows: Vec<PickerRow>,
    /// What `rows` was made from: the counters' edition, and the picked ids.
    made_from: Option<(u64, Vec<CounterId>)>,
    /// The filter has changed, so the cursor belongs on the best match.
    is_refiltered: bool,
    pub(super) cursor: Cursor,
    /// How many lines of the pane the list has. The details get the rest.
    pub(super) list_height: usize,
    /// How many rows there are without a filter.
    pub(super) unfiltered_rows: usize,
}

impl Picker {
    pub(crate) fn set_filter(&mut self, filter: &str) {
        if self.filter != filter {
            self.filter = filter.into();
            self.made_from = None;
            self.is_refiltered = !filter.is_empty();
        }
    }

    /// Rebuilds the rows if they are out of date, and keeps the cursor on the same counter.
    pub(crate) fn follow(&mut self, target: &Target, choice: &Choice) {
        let mut picked = Vec::new();
        if target.abilities.select_by_id {
            picked.extend(choice.picks().map(|pick| pick.id));
        }
        if let Some((edition, ids)) = &self.made_from
            && *edition == target.edition
            && *ids == picked
        {
            return;
        }

        let mut current = self.rows.get(self.cursor.index).cloned();
        // A cursor on the first counter stays first, as when Arm NN's counters come above the process's own.
        if self.cursor.index == 1 && self.filter.is_empty() && self.made_from.is_some() {
            current = None;
        }
        if current.is_some() && self.is_refiltered {
            current = None;
            self.is_refiltered = false;
        }

        self.rows = self.listed(target);
        let mut unlisted = picked.clone();
        unlisted.retain(|id| target.counters.iter().all(|counter| counter.id != *id));
        if !unlisted.is_empty() {
            self.rows.push(PickerRow::Category("Picked by id".into()));
            self.rows
                .extend(unlisted.into_iter().map(PickerRow::Unlisted));
        }

        // Row 0 is a category, so the first counter is in row 1.
        let kept = current.and_then(|current| self.rows.iter().position(|row| *row == current));
        self.cursor.index = kept.unwrap_or(1);
        self.made_from = Some((target.edition, picked));

        if self.filter.is_empty() {
            self.unfiltered_rows = self.rows.len();
        }
    }

    /// The counters that match the filter, by category. The best matches and their categories come first.
    fn listed(&self, target: &Target) -> Vec<PickerRow> {
        let pattern = Pattern::parse(&self.filter, CaseMatching::Ignore, Normalization::Smart);
        let mut matcher = Matcher::new(Config::DEFAULT);
        let mut scratch = Vec::new();
        let mut score = |counter: &Counter| {
            let info = &counter.info;
            let mut of =
                |text: &str| pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher);
            // Scores are far below 2^16, so any match in the name beats one that needs the other fields too.
            if let Some(score) = of(&info.name) {
                return Some(score + (1 << 16));
            }
            let (id, symbol) = (counter.id, info.symbol.as_deref().unwrap_or_default());
            of(&format!("{id} {} {} {symbol}", info.category, info.name))
        };
        let mut matches: Vec<_> = target
            .in_order()
            .filter_map(|(series, counter, _)| {
                Some((score(counter)?, series, &counter.info.category))
            })
            .collect();
        // Our own counters come last, so that they never push the target's off the screen.
        matches.sort_by_key(|(_, series, _)| target.counters[series.index()].is_our_own());
        let mut groups: Vec<_> = matches.chunk_by_mut(|a, b| a.2 == b.2).collect();
        for group in &mut groups {
            group.sort_by_key(|(score, ..)| Reverse(*score));
        }
        groups.sort_by_key(|group| Reverse(group[0].0));

        let mut rows = Vec::new();
        for group in groups {
            rows.push(PickerRow::Category(Arc::clone(group[0].2)));
            rows.extend(
                group
                    .iter()
                    .map(|(_, series, _)| PickerRow::Counter(*series)),
            );
        }
        rows
    }

    /// Left and right jump between categories.
    pub(crate) fn step(&mut self, way: Move) {
        let is_category = |index: &usize| matches!(self.rows[*index], PickerRow::Category(_));
        let index = self.cursor.index.min(self.rows.len());
        let category = match way {
            Move::Left => (0..index).rfind(is_category),
            Move::Right => (index + 1..self.rows.len()).find(is_category),
            _ => return self.cursor.step(way, self.rows.len()),
        };
        self.cursor.index = category.unwrap_or(index);
    }

    /// What picking a row would pick, and its counter if the target has listed it. `None` for a category.
    pub(super) fn entry<'t>(
        row: &PickerRow,
        target: &'t Target,
    ) -> Option<(PickKey, Option<&'t Counter>)> {
        match row {
            PickerRow::Category(_) => None,
            PickerRow::Unlisted(id) => Some((PickKey::Id(*id), None)),
            PickerRow::Counter(series) => target
                .counters
                .get(series.index())
                .map(|counter| (PickKey::of(target, *series, counter), Some(counter))),
        }
    }

    pub(crate) fn current<'t>(&self, target: &'t Target) -> Option<(PickKey, Option<&'t Counter>)> {
        Self::entry(self.rows.get(self.cursor.index)?, target)
    }

    /// The counter under the cursor, or all of the category.
    pub(crate) fn keys_at_cursor(&self, target: &Target) -> Vec<PickKey> {
        if let Some((key, _)) = self.current(target) {
            return vec![key];
        }

        let below = self.rows.iter().skip(self.cursor.index + 1);
        below
            .map_while(|row| Self::entry(row, target))
            .map(|(key, _)| key)
            .collect()
    }

    pub(crate) fn listed_keys(&self, target: &Target) -> Vec<PickKey> {
        let entries = self.rows.iter().filter_map(|row| Self::entry(row, target));
        entries.map(|(key, _)| key).collect()
    }
}
