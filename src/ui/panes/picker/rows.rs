//! The counter picker's list: its rows, its fuzzy filter and its cursor.

use std::cmp::Reverse;
use std::sync::Arc;

use nucleo_matcher::pattern::{CaseMatching, Normalization, Pattern};
use nucleo_matcher::{Config, Matcher, Utf32Str};

use super::Picker;
use crate::model::{Counter, CounterId, Namesakes, SeriesId};
use crate::store::Target;
use crate::ui::choice::{Choice, PickKey};
use crate::ui::keymap::Move;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Row {
    Category(Arc<str>),
    Counter(SeriesId),
    /// Picked by number, and not known to exist.
    Unlisted(CounterId),
}

impl Picker {
    pub(crate) fn set_filter(&mut self, filter: &str) {
        if self.filter != filter {
            self.filter = filter.into();
            self.made_from = None;
            self.is_refiltered = !filter.is_empty();
        }
    }

    /// Makes the rows anew if they are out of date, and keeps the cursor on its counter.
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
        if current.is_some() && self.is_refiltered {
            current = None;
            self.is_refiltered = false;
        }

        self.rows = self.listed(target);
        let mut unlisted = picked.clone();
        unlisted.retain(|id| target.counters.iter().all(|counter| counter.id != *id));
        if !unlisted.is_empty() {
            self.rows.push(Row::Category("Picked by id".into()));
            self.rows.extend(unlisted.into_iter().map(Row::Unlisted));
        }

        self.cursor.index = self
            .rows
            .iter()
            .position(|row| Some(row) == current.as_ref())
            .unwrap_or(1);
        self.made_from = Some((target.edition, picked));
        self.names = Namesakes::among(target.counters.iter());
        if self.filter.is_empty() {
            self.unfiltered_rows = self.rows.len();
        }
    }

    /// By category. With a filter, the best matches and their categories come first.
    fn listed(&self, target: &Target) -> Vec<Row> {
        let pattern = Pattern::parse(&self.filter, CaseMatching::Ignore, Normalization::Smart);
        let mut matcher = Matcher::new(Config::DEFAULT);
        let mut scratch = Vec::new();
        let mut score = |counter: &Counter| {
            let info = &counter.info;
            let mut of =
                |text: &str| pattern.score(Utf32Str::new(text, &mut scratch), &mut matcher);
            // A match in the name beats one that needs the rest as well.
            let wide = || {
                format!(
                    "{} {} {} {}",
                    counter.id,
                    info.category,
                    info.name,
                    info.symbol.as_deref().unwrap_or_default()
                )
            };
            of(&info.name)
                .map(|score| score + (1 << 16))
                .or_else(|| of(&wide()))
        };
        let mut matches: Vec<_> = target
            .in_order()
            .filter_map(|(series, counter, _)| {
                Some((score(counter)?, series, &counter.info.category))
            })
            .collect();
        let mut groups: Vec<_> = matches.chunk_by_mut(|a, b| a.2 == b.2).collect();
        for group in &mut groups {
            group.sort_by_key(|(score, ..)| Reverse(*score));
        }
        groups.sort_by_key(|group| Reverse(group[0].0));

        let mut rows = Vec::new();
        for group in groups {
            rows.push(Row::Category(Arc::clone(group[0].2)));
            rows.extend(group.iter().map(|(_, series, _)| Row::Counter(*series)));
        }
        rows
    }

    pub(crate) fn step(&mut self, way: Move) {
        let is_category = |index: &usize| matches!(self.rows[*index], Row::Category(_));
        let index = self.cursor.index.min(self.rows.len());
        match way {
            Move::Left => self.cursor.index = (0..index).rfind(is_category).unwrap_or(index),
            Move::Right => {
                self.cursor.index = (index + 1..self.rows.len())
                    .find(is_category)
                    .unwrap_or(index)
            }
            _ => self.cursor.step(way, self.rows.len()),
        }
    }

    /// True if the click was on a mark, which asks for a toggle.
    pub(crate) fn click(&mut self, x: usize, y: usize) -> bool {
        if y >= self.list_height.min(self.rows.len()) {
            return false;
        }
        self.cursor.click(y, self.rows.len());
        x < 4
    }

    pub(super) fn entry<'t>(
        row: &Row,
        target: &'t Target,
    ) -> Option<(PickKey, Option<&'t Counter>)> {
        match row {
            Row::Category(_) => None,
            Row::Unlisted(id) => Some((PickKey::Id(*id), None)),
            Row::Counter(series) => target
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
        self.rows
            .iter()
            .filter_map(|row| Self::entry(row, target))
            .map(|(key, _)| key)
            .collect()
    }
}
