//! Follows perf's context switch records, to get each thread's CPU time and each core's use.
//! The records of one core arrive in order of time.

use std::collections::BTreeMap;

use super::observed::Stretch;
use crate::host::Facts;
use crate::host::keys::{Keys, Scope};
use crate::host::series_table::SeriesTable;
use crate::model::{
    Activity, Counter, CounterInfo, Departure, Fact, FindingKind, Task, Timestamp, Tracing,
};

pub(super) const MAX_CORES: usize = 1024;
/// A long run of one thread is reported in pieces of about this length, so that live charts keep moving.
const LONGEST_NS: i64 = 100_000_000;
/// After an idle gap this long, a sample of 0 is added, so that the chart does not spread the next run over the gap.
const IDLE_NS: i64 = 10_000_000;

#[derive(Default)]
pub(super) struct Cores {
    cores: BTreeMap<u32, Core>,
    keys: Keys,
    /// Without switch records, nothing says how long a sampled thread ran.
    has_switches: bool,
}

#[derive(Default)]
struct Core {
    running: Option<Running>,
    idle_since: Timestamp,
}

#[derive(Clone, Copy)]
struct Running {
    task: Task,
    since: Timestamp,
    last_seen: Timestamp,
}

/// The outputs for CPU times and for the samples of `Core use`.
pub(super) struct Destination<'a, 'f> {
    pub(super) series_table: &'a mut SeriesTable,
    pub(super) stretch: &'a mut Stretch,
    pub(super) facts: &'a mut Facts<'f>,
}

impl Cores {
    /// The capture has switch records. The store must hear of that at once, since layers can arrive before their turns.
    pub(super) fn expect_switches(&mut self, facts: &mut Facts<'_>) {
        if !std::mem::replace(&mut self.has_switches, true) {
            let tracing = Tracing {
                switches: true,
                ..Tracing::default()
            };
            facts.tell(Fact::Tracing(Timestamp(i64::MIN), tracing));
        }
    }

    /// Records that `task` is on the core at `time`, even if its switch-in record was missed.
    #[inline]
    pub(super) fn saw(
        &mut self,
        core: u32,
        task: Task,
        time: Timestamp,
        destination: &mut Destination<'_, '_>,
    ) {
        if !self.has_switches {
            return;
        }
        if let Some(Core {
            running: Some(running),
            ..
        }) = self.cores.get_mut(&core)
            && running.task == task
        {
            running.last_seen = running.last_seen.max(time);
            if time.since(running.since) < LONGEST_NS {
                return;
            }
            self.vacate(core, Departure::Stayed, destination);
        }
        self.enter(core, task, time, destination);
    }

    /// Puts `task` on the core. The previous thread is counted up to when it was last seen there.
    pub(super) fn enter(
        &mut self,
        core: u32,
        task: Task,
        time: Timestamp,
        destination: &mut Destination<'_, '_>,
    ) {
        self.vacate(core, Departure::Slept, destination);
        if self.cores.len() >= MAX_CORES && !self.cores.contains_key(&core) {
            let message =
                format_args!("the use of {MAX_CORES} cores is followed; more are ignored");
            return destination
                .facts
                .report(FindingKind::Limit, "cores", message);
        }
        // Thread 0 is the idle task, and -1 is one that has ended.
        if task.thread.0 as i32 > 0 {
            self.cores.entry(core).or_default().running = Some(Running {
                task,
                since: time,
                last_seen: time,
            });
        }
    }

    pub(super) fn leave(
        &mut self,
        core: u32,
        task: Task,
        time: Timestamp,
        departure: Departure,
        destination: &mut Destination<'_, '_>,
    ) {
        let state = self.cores.get_mut(&core);
        match state.and_then(|state| state.running.as_mut()) {
            Some(running) if running.task == task => {
                running.last_seen = running.last_seen.max(time);
                self.vacate(core, departure, destination);
            }
            // Another thread's switch off the core was missed.
            _ => self.vacate(core, Departure::Slept, destination),
        }
    }

    /// Ends the run on every core, at the end of a capture or at a hole in it.
    pub(super) fn vacate_all(&mut self, destination: &mut Destination<'_, '_>) {
        for core in Vec::from_iter(self.cores.keys().copied()) {
            self.vacate(core, Departure::Stayed, destination);
        }
    }

    fn vacate(&mut self, core: u32, departure: Departure, destination: &mut Destination<'_, '_>) {
        let Some(state) = self.cores.get_mut(&core) else {
            return;
        };
        let Some(running) = state.running.take() else {
            return;
        };
        let (task, since, last_seen) = (running.task, running.since, running.last_seen);
        if last_seen == since {
            return;
        }
        let was_idle = since.since(state.idle_since) > IDLE_NS;
        state.idle_since = last_seen;

        let Destination {
            series_table,
            stretch,
            facts,
        } = destination;
        facts.tell(Fact::Activity(
            task,
            since,
            Activity::Ran(last_seen, departure),
        ));

        let scope = Scope { core, thread: 0 };
        let series = self.keys.series(Counter::CORE_USE.0, scope).or_else(|| {
            stretch.set_clock(Counter::CORE_USE.0, true);
            self.keys
                .define(Counter::CORE_USE.0, busy_time(), series_table, facts)?;
            self.keys
                .open_scope(Counter::CORE_USE.0, scope, series_table, facts)
        });
        if let Some(series) = series {
            stretch.include(series, Counter::CORE_USE.0, since, false, facts);
            if was_idle {
                facts.sample(series, since, 0);
            }
            facts.sample(series, last_seen, last_seen.since(since));
        }
    }
}

fn busy_time() -> CounterInfo {
    CounterInfo {
        description: "How long the captured threads were on this core, from the switch records. 100% is the whole core.".into(),
        units: Some("s".into()),
        multiplier: 1e-9,
        per_core: true,
        selectable: false,
        ..CounterInfo::named("Cores", "Core use")
    }
}
