//! A driver's counters. The driver gives only their names, so each one's class is inferred from its name.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::Facts;
use crate::host::series_table::SeriesTable;
use crate::model::text::{MAX_TEXT, clean};
use crate::model::{
    Class, Counter, CounterId, CounterInfo, FindingKind, Interpolation, Refusal, Selection,
    SeriesId,
};
use crate::wire::setup::{Enabled, Offer};

/// Like gatord's, our keys are even; 0, 1 and 2 are reserved.
const FIRST_KEY: i64 = 4;

#[derive(Default)]
pub(crate) struct Catalog {
    /// A name keeps its series, and so its key, when the driver restarts.
    known: FxHashMap<Vec<u8>, SeriesId>,
    /// The driver's latest list, in its order.
    listed: Vec<(Vec<u8>, SeriesId)>,
}

impl Catalog {
    pub(crate) fn list(
        &mut self,
        offers: &[Offer<'_>],
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        self.listed.clear();
        let mut seen = FxHashSet::default();
        for offer in offers {
            if !seen.insert(offer.name) {
                facts.report(
                    FindingKind::Malformed,
                    ("listed twice", offer.name),
                    format_args!("counters: \"{}\" is listed twice", clean(offer.name)),
                );
            } else if let Some(series) = self.admit(offer.name, offer.cores, series_table, facts) {
                self.listed.push((offer.name.into(), series));
            }
        }
    }

    pub(crate) fn admit(
        &mut self,
        name: &[u8],
        cores: i32,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        if let Some(series) = self.known.get(name) {
            return Some(*series);
        }
        if name.len() > MAX_TEXT {
            facts.report(
                FindingKind::Limit,
                "counter name",
                format_args!("a counter's name may have {MAX_TEXT} bytes; a longer one is ignored"),
            );
            return None;
        }
        let key = CounterId(FIRST_KEY + 2 * self.known.len() as i64);
        let series = series_table.add(Counter::new(key, describe(clean(name), cores)), facts)?;
        self.known.insert(name.into(), series);
        Some(series)
    }

    /// The picked counters in gatord's order, the reverse of the driver's, and a refusal if the driver lacks one.
    pub(crate) fn enable_list(
        &self,
        selection: &Selection,
        series_table: &SeriesTable,
    ) -> (Vec<Enabled<'_>>, Option<Refusal>) {
        let mut picks: FxHashMap<_, _> = selection
            .picks
            .iter()
            .map(|pick| (pick.id, pick.event))
            .collect();
        let enabled = self.listed.iter().rev().filter_map(|(name, series)| {
            let counter = series_table.get(*series);
            let event = picks
                .remove(&counter.id)?
                .or(counter.info.takes_event.then_some(0));
            Some(Enabled {
                name,
                event: event.map_or(-1, |event| event as i32),
                key: counter.id.0 as i32,
            })
        });
        (
            enabled.collect(),
            picks.into_keys().min().map(Refusal::NoSuchCounter),
        )
    }
}

fn describe(name: String, cores: i32) -> CounterInfo {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let takes_event = stem.ends_with("_cnt") && stem.len() < name.len();
    // The Mali driver restarts these from zero each period; its others are levels.
    let (category, class, description) = match cores {
        1.. => (
            "Activities",
            Class::Activity,
            "Which activity a unit is busy with; 0 is idle.",
        ),
        _ if takes_event => (
            "Event slots",
            Class::Delta,
            "Counts the hardware event whose number it is given.",
        ),
        _ if stem.ends_with("_SW_") || name.ends_with("_active") => {
            ("Counts", Class::Delta, "An amount per period.")
        }
        _ => ("Levels", Class::Absolute, "Shown as the driver sends it."),
    };

    CounterInfo {
        description: description.into(),
        class,
        interpolation: Interpolation::Step,
        per_core: cores > 1,
        takes_event,
        ..CounterInfo::named(category, name)
    }
}
