//! Which thread is on each core, from the switch records. One core's records come in order of time.

use std::collections::BTreeMap;

use super::observed::Stretch;
use crate::host::Facts;
use crate::host::keys::{Keys, Scope};
use crate::host::series_table::SeriesTable;
use crate::model::{Activity, CounterInfo, Fact, FindingKind, Task, Timestamp};

/// The id of the counter that we work out. gatord's keys are all positive.
const BUSY_KEY: i64 = -1;
pub(super) const MAX_CORES: usize = 1024;
/// A thread that keeps its core is told of in pieces of about this length.
const LONGEST_NS: i64 = 100_000_000;
/// After a rest this long, a core's chart is told that it was idle.
const IDLE_NS: i64 = 10_000_000;

#[derive(Default)]
pub(super) struct Cores {
    cores: BTreeMap<u32, Core>,
    keys: Keys,
    /// Without switch records, nothing says how long a sampled thread ran.
    pub(super) has_switches: bool,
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

/// Where a core's use is told.
pub(super) struct Destination<'a, 'f> {
    pub(super) series_table: &'a mut SeriesTable,
    pub(super) stretch: &'a mut Stretch,
    pub(super) facts: &'a mut Facts<'f>,
}

impl Cores {
    /// The thread is on the core at this time, whether or not it was seen to come.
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
        }
        self.enter(core, task, time, destination);
    }

    /// Whoever was on the core is counted up to when it was last seen there.
    pub(super) fn enter(
        &mut self,
        core: u32,
        task: Task,
        time: Timestamp,
        destination: &mut Destination<'_, '_>,
    ) {
        self.vacate(core, destination);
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
        destination: &mut Destination<'_, '_>,
    ) {
        self.saw(core, task, time, destination);
        self.vacate(core, destination);
    }

    /// The capture ends, or has a hole.
    pub(super) fn vacate_all(&mut self, destination: &mut Destination<'_, '_>) {
        for core in Vec::from_iter(self.cores.keys().copied()) {
            self.vacate(core, destination);
        }
    }

    fn vacate(&mut self, core: u32, destination: &mut Destination<'_, '_>) {
        let Some(state) = self.cores.get_mut(&core) else {
            return;
        };
        let Some(Running {
            task,
            since,
            last_seen,
        }) = state.running.take()
        else {
            return;
        };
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
        facts.tell(Fact::Activity(task, since, Activity::Ran(last_seen)));

        let scope = Scope { core, thread: 0 };
        let series = self.keys.series(BUSY_KEY, scope).or_else(|| {
            stretch.set_clock(BUSY_KEY, true);
            self.keys
                .define(BUSY_KEY, busy_time(), series_table, facts)?;
            self.keys.open_scope(BUSY_KEY, scope, series_table, facts)
        });
        if let Some(series) = series {
            stretch.include(series, BUSY_KEY, since, false, facts);
            if was_idle {
                facts.sample(series, since, 0);
            }
            facts.sample(series, last_seen, last_seen.since(since));
        }
    }
}

fn busy_time() -> CounterInfo {
    CounterInfo {
        description: "How long the captured threads were on this core, from the switch records. 1 s a second is the whole core.".into(),
        units: Some("s".into()),
        multiplier: 1e-9,
        per_core: true,
        selectable: false,
        ..CounterInfo::named("Cores", "Core use")
    }
}
