//! Telling apart counters that have the same name.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Counter, CounterId};

/// Which of a target's counters share their label with another.
#[derive(Debug, Default)]
pub(crate) struct Namesakes {
    by_category: FxHashSet<CounterId>,
    /// The counters whose category is the same too, so that only their id tells them apart.
    by_id: FxHashSet<CounterId>,
}

impl Namesakes {
    pub(crate) fn among<'a>(counters: impl IntoIterator<Item = &'a Counter>) -> Self {
        let mut namesakes = Self::default();
        let mut labels = FxHashMap::default();
        let mut places = FxHashMap::default();
        for counter in counters {
            let label = (&counter.info.name, counter.core);
            if let Some(other) = labels.insert(label, counter.id) {
                namesakes.by_category.extend([other, counter.id]);
            }
            if let Some(other) = places.insert((label, &counter.info.category), counter.id) {
                namesakes.by_id.extend([other, counter.id]);
            }
        }
        namesakes
    }

    /// A counter's label. If another counter has the same, the category or else the id is added.
    pub(crate) fn label(&self, counter: &Counter) -> String {
        if self.by_id.contains(&counter.id) {
            format!("{} #{}", counter.label(), counter.id)
        } else if self.by_category.contains(&counter.id) {
            format!("{} ({})", counter.label(), counter.info.category)
        } else {
            counter.label()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::CounterInfo;

    #[test]
    fn only_namesakes_get_more_than_their_name() {
        let named = [
            ("L1", "Miss"),
            ("L2", "Miss"),
            ("L2", "Hit"),
            ("L2", "Hit"),
            ("L2", "Fill"),
        ];
        let counters: Vec<_> = (0..)
            .zip(named)
            .map(|(id, (category, name))| {
                Counter::new(CounterId(id), CounterInfo::named(category, name))
            })
            .collect();
        let namesakes = Namesakes::among(&counters);
        let labels: Vec<_> = counters
            .iter()
            .map(|counter| namesakes.label(counter))
            .collect();
        assert_eq!(
            labels,
            ["Miss (L1)", "Miss (L2)", "Hit #2", "Hit #3", "Fill"]
        );
    }
}
