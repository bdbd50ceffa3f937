//! Keeping memory within bounds, however long it runs and however many targets come and go.

use std::time::Duration;

use super::{Engine, Record};
use crate::model::{Arrival, TargetId};

const MAX_CLOSED_TARGETS: usize = 1024;
/// The least that closed targets may hold between them; with history, it is an eighth of `--memory`.
const MIN_CLOSED_STATE: usize = 16 << 20;
const MAX_CLOSED_CONNECTIONS: usize = 8192;
/// Memory is looked at after this many bytes, or this much bookkeeping for a connection.
const INTERVAL: usize = 1 << 20;
const CONNECTION_COST: usize = INTERVAL / 32;

/// An interval in less than this is 40 MB/s, at which a chart's points are overwritten before they are seen.
const FLOOD_INTERVAL: Duration = Duration::from_millis(25);
/// Beyond this, a file is read as a flood.
const LARGE_FILE: u64 = 32 << 20;

impl Engine {
    #[inline]
    pub(super) fn keep_up(&mut self, record: &Record<'_>) {
        let cost = match record {
            Record::Data { bytes, .. } => bytes.len(),
            _ => CONNECTION_COST,
        };
        match self.until_upkeep.checked_sub(cost) {
            Some(left) => self.until_upkeep = left,
            None => self.share_memory(),
        }
    }

    #[cold]
    fn share_memory(&mut self) {
        let allowance = MIN_CLOSED_STATE.max(self.store.memory().unwrap_or(0) / 8);
        let (mut state, mut closed_state, mut closed, mut series) = (0, 0, 0, 0);
        let mut retiring = Vec::new();
        for ((id, session), target_data) in self
            .sessions
            .iter()
            .rev()
            .zip(self.store.by_target.values().rev())
        {
            let weight = session.host.weight() + target_data.weight();
            if !session.is_reachable() {
                (closed, closed_state) = (closed + 1, closed_state + weight);
                if closed > 1 && (closed > MAX_CLOSED_TARGETS || closed_state > allowance) {
                    retiring.push(*id);
                    continue;
                }
            }
            (state, series) = (state + weight, series + target_data.target.stats.len() + 32);
        }
        retiring.into_iter().rev().for_each(|id| self.retire(id));
        let mut excess = (self.store.connections.len() - self.links.len())
            .saturating_sub(MAX_CLOSED_CONNECTIONS);
        self.store.connections.retain(|_, stored| {
            let is_wanted = stored
                .target
                .is_some_and(|target| self.sessions.contains_key(&target))
                && excess == 0;
            excess = excess.saturating_sub(stored.closed.is_some().into());
            stored.closed.is_none() || is_wanted
        });
        self.store.share_memory(state);
        // This pass visits every series, so with many of them it runs less often.
        self.until_upkeep = INTERVAL.max(64 * series);
        let flood_time = FLOOD_INTERVAL * (self.until_upkeep / INTERVAL) as u32;
        if !self.is_live() && self.store.packets.bytes > LARGE_FILE {
            self.flooded_until = Arrival(u64::MAX);
        } else if self.is_live()
            && self
                .now
                .since(std::mem::replace(&mut self.last_upkeep, self.now))
                < flood_time
        {
            self.flooded_until = self.now.plus(flood_time);
        }
    }

    fn retire(&mut self, id: TargetId) {
        self.sessions.remove(&id);
        self.shared.retain(|_, target| *target != id);
        if let Some(target_data) = self.store.by_target.remove(&id) {
            self.store.retired += 1;
            self.taps
                .iter_mut()
                .for_each(|tap| tap.retire(&target_data));
        }
    }
}
