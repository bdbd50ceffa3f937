//! Spans: exact totals by name, and the newest of each lane for the charts.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{CpuTime, Limited, Window};
use crate::model::{Span, Timestamp};

/// Spans with further names are added up under `OTHER_NAMES`.
const MAX_NAMES: usize = 4096;
/// Further lanes are counted in the totals, but not charted.
const MAX_LANES: usize = 256;
const OTHER_NAMES: &str = "(other names)";
/// How many individual spans are kept for the charts, over all lanes.
const MAX_RECENT: usize = 1 << 16;

/// All spans of one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpanTotal {
    /// The name, with control characters removed.
    pub name: Arc<str>,
    /// The lane of the first span of this name.
    pub lane: Arc<str>,
    /// How many spans had this name; at least 1.
    pub count: u64,
    /// The sum of their durations. Spans that overlap each count in full.
    pub total_ns: u64,
    /// The duration of the shortest span.
    pub(crate) least_ns: u64,
    /// The duration of the longest span.
    pub worst_ns: u64,
    /// When the longest began.
    pub worst_start_ns: Timestamp,
    /// The lane of the longest span, which the charts scroll to.
    pub worst_lane: Arc<str>,
    /// Absent without switch records, and until [`TargetData::span_totals`](super::TargetData::span_totals) adds it.
    pub cpu: Option<CpuTime>,
}

impl SpanTotal {
    /// The longest span of this name, even if its lane no longer keeps it.
    pub(crate) fn worst(&self) -> Span {
        let nanos = i64::try_from(self.worst_ns).unwrap_or(i64::MAX);
        Span {
            name: Arc::clone(&self.name),
            lane: Arc::clone(&self.worst_lane),
            start: self.worst_start_ns,
            end: self.worst_start_ns.plus(nanos),
            thread: None,
        }
    }

    /// The mean duration, rounded down.
    pub fn mean_ns(&self) -> u64 {
        self.total_ns / self.count.max(1)
    }
}

/// One target's spans.
#[derive(Debug, Default)]
pub struct Spans {
    totals: FxHashMap<Arc<str>, SpanTotal>,
    lanes: BTreeMap<Arc<str>, VecDeque<Span>>,
    recent: usize,
    text: usize,
    window: Option<Window>,
}

impl Spans {
    pub(super) fn add(&mut self, span: &Span, keeps_history: bool) -> Limited {
        let has_room = self.totals.len() < MAX_NAMES || self.totals.contains_key(&span.name);
        let name = if has_room {
            Arc::clone(&span.name)
        } else {
            OTHER_NAMES.into()
        };
        let total = self
            .totals
            .entry(name)
            .or_insert_with_key(|name| SpanTotal {
                name: Arc::clone(name),
                lane: Arc::clone(&span.lane),
                count: 0,
                total_ns: 0,
                least_ns: u64::MAX,
                worst_ns: 0,
                worst_start_ns: span.start,
                worst_lane: Arc::clone(&span.lane),
                cpu: None,
            });
        total.count += 1;
        total.least_ns = total.least_ns.min(span.nanos());
        total.total_ns = total.total_ns.saturating_add(span.nanos());
        if span.nanos() > total.worst_ns {
            total.worst_ns = span.nanos();
            total.worst_start_ns = span.start;
            total.worst_lane = Arc::clone(&span.lane);
        }

        if keeps_history && (self.lanes.len() < MAX_LANES || self.lanes.contains_key(&span.lane)) {
            self.keep(span);
        }
        if has_room {
            Ok(())
        } else {
            Err("spans may have 4096 names; the rest are added up as \"(other names)\"")
        }
    }

    fn keep(&mut self, span: &Span) {
        let during = Window {
            start: span.start,
            end: span.end,
        };
        self.window = Some(self.window.map_or(during, |window| window.union(during)));
        self.lanes
            .entry(Arc::clone(&span.lane))
            .or_default()
            .push_back(span.clone());
        self.recent += 1;
        self.text += span.name.len();

        // Evict from the fullest lane, so that a busy lane never empties a quiet one. Dropping an eighth at a time
        // keeps the search for that lane rare.
        if self.recent > MAX_RECENT
            && let Some(fullest) = self.lanes.values_mut().max_by_key(|lane| lane.len())
        {
            for old in fullest.drain(..fullest.len() / 8) {
                self.recent -= 1;
                self.text -= old.name.len();
            }
            fullest.shrink_to_fit();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.totals.is_empty()
    }

    /// Each name's totals, the longest in all first.
    pub fn totals(&self) -> Vec<SpanTotal> {
        let mut totals = Vec::from_iter(self.totals.values().cloned());
        totals.sort_by_cached_key(|total| (Reverse(total.total_ns), Arc::clone(&total.name)));
        totals
    }

    /// The lanes by name, each with its newest spans in order of arrival, which need not be the order of time.
    pub fn lanes(&self) -> impl Iterator<Item = (&str, &VecDeque<Span>)> {
        self.lanes.iter().map(|(name, spans)| (&**name, spans))
    }

    pub(super) fn window(&self) -> Option<Window> {
        self.window
    }

    pub(super) fn weight(&self) -> usize {
        self.recent * size_of::<Span>() + self.text + self.totals.len() * 2 * size_of::<SpanTotal>()
    }
}
