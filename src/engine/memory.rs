//! Keeping memory within bounds, however long it runs and however many targets come and go.

use std::time::Duration;

use super::{Engine, Record};
use crate::model::Arrival;

const MAX_CLOSED_TARGETS: usize = 1024;
/// Closed targets may hold an eighth of `--memory` between them, but at least this many bytes.
const MIN_CLOSED_STATE: usize = 16 << 20;
const MAX_CLOSED_CONNECTIONS: usize = 8192;
/// What a sampler of call stacks holds outside the store: the kernel's rings, unwind tables and symbols.
const SAMPLER_BYTES: usize = 24 << 20;
/// Memory is checked after this many bytes. A record without bytes counts as `CONNECTION_COST`.
const INTERVAL: usize = 1 << 20;
const CONNECTION_COST: usize = INTERVAL / 32;

/// Two checks closer together than this mean a flood of over 40 MB/s. A chart's points would be
/// overwritten before anyone saw them, so charts then keep only summaries.
const FLOOD_INTERVAL: Duration = Duration::from_millis(25);
/// After this many bytes of a file, charts keep only summaries, as in a flood.
const LARGE_FILE: u64 = 32 << 20;

/// Decides when memory is checked, and when charts keep only summaries.
pub(super) struct MemoryPolicy {
    /// Bytes to go until the next check.
    until_check: usize,
    /// The time of the last check. It is absent for a file, whose times say nothing about how fast we read.
    last_check: Option<Arrival>,
    /// Until this time, data is taken to come too fast for charts to keep each point.
    flooded_until: Arrival,
}

impl MemoryPolicy {
    pub(super) fn new(is_live: bool) -> Self {
        Self {
            until_check: 0,
            last_check: is_live.then_some(Arrival::UNKNOWN),
            flooded_until: Arrival::UNKNOWN,
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.last_check.is_some()
    }

    pub(super) fn is_flooded(&self, now: Arrival) -> bool {
        now < self.flooded_until
    }

    /// Counts a record, and says whether a check is due.
    #[inline]
    pub(super) fn is_due_after(&mut self, record: &Record<'_>) -> bool {
        let cost = match record {
            Record::Data { bytes, .. } => bytes.len(),
            _ => CONNECTION_COST,
        };
        let is_due = cost > self.until_check;
        self.until_check = self.until_check.saturating_sub(cost);
        is_due
    }

    /// Schedules the next check, and decides whether this is a flood. `series` and `bytes` are totals so far.
    fn checked(&mut self, now: Arrival, series: usize, bytes: u64) {
        // A check visits every series, so with many of them it runs less often.
        self.until_check = INTERVAL.max(64 * series);
        let flood_time = FLOOD_INTERVAL * (self.until_check / INTERVAL) as u32;
        match &mut self.last_check {
            Some(last) => {
                if now.since(*last) < flood_time {
                    self.flooded_until = now.plus(flood_time);
                }
                *last = now;
            }
            None if bytes > LARGE_FILE => self.flooded_until = Arrival(u64::MAX),
            None => {}
        }
    }
}

impl Engine {
    /// Drops old targets and connections, and divides the budget anew. `apply` calls this as data comes.
    #[cold]
    pub fn check_memory(&mut self) {
        self.retire_old_targets();
        self.forget_old_connections();

        let mut state: usize = self.targets.peers().map(|(_, peer)| peer.weight()).sum();
        // The screen works on a copy of one target's stacks.
        let copied = self.targets.iter().map(|data| data.stacks.weight());
        state += copied.max().unwrap_or(0);
        if self.is_live() && self.each_target().any(|target| target.tracing.stacks) {
            state += SAMPLER_BYTES;
        }
        self.store
            .share_memory(state, self.targets.iter_mut().collect());
        let series = self
            .targets
            .iter()
            .map(|data| data.target.stats.len() + 32)
            .sum();
        self.memory
            .checked(self.timer.now, series, self.store.packets.bytes);
    }

    /// Drops the oldest closed targets until the rest fit their allowance. The newest one always stays.
    fn retire_old_targets(&mut self) {
        let allowance = MIN_CLOSED_STATE.max(self.store.memory().unwrap_or(0) / 8);
        let closed = self
            .targets
            .peers()
            .rev()
            .filter(|(_, peer)| !peer.is_reachable());
        let mut weight = 0;
        let mut too_old = Vec::new();
        for (newer, (id, peer)) in closed.enumerate() {
            weight += peer.weight();
            if newer > 0 && (newer >= MAX_CLOSED_TARGETS || weight > allowance) {
                too_old.push(id);
            }
        }

        for id in too_old.into_iter().rev() {
            if let Some(data) = self.targets.retire(id) {
                for tap in self.taps.iter_mut() {
                    tap.retire(&data);
                }
            }
        }
    }

    fn forget_old_connections(&mut self) {
        let closed = self.store.connections.len() - self.router.open.len();
        let mut excess = closed.saturating_sub(MAX_CLOSED_CONNECTIONS);
        self.store.connections.retain(|_, stored| {
            if stored.closed.is_none() {
                return true;
            }
            let has_target = stored
                .target
                .is_some_and(|id| self.targets.get(id).is_some());
            let is_kept = has_target && excess == 0;
            excess = excess.saturating_sub(1);
            is_kept
        });
    }
}
