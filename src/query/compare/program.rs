//! The figures of a program as a whole: its start-up, the time between its inferences, and what it used.

use super::change::{Change, Topic};
use super::figure::{Figure, Waiting, typical};
use super::judge::{Basis, Judge, Scale};
use super::network_change::NEGLIGIBLE_ONCE_NS;
use crate::model::Attachment;
use crate::query::program::Outcome;
use crate::query::whole_run::WholeRun;
use crate::store::{OwnTimes, TargetData};

/// Two runs of one program differ by this much memory, through their layouts and the kernel's rough counting.
const NEGLIGIBLE_BYTES: f64 = 2e6;
const NEGLIGIBLE_NS: f64 = 2e6;
/// As Arm NN shuts down it may sleep out a sampling period, which is 100 ms by default.
const NEGLIGIBLE_SHUTDOWN_NS: f64 = 200e6;

/// Each list has a figure for each process that has one.
#[derive(Debug, Default)]
pub(super) struct Program {
    startup: Vec<Figure>,
    /// From the last inference until the program ended by itself.
    shutdown: Vec<Figure>,
    /// The mean gap between two inferences, and the mean inference.
    gap: Vec<Figure>,
    inference: Vec<Figure>,
    peak_memory: Vec<Figure>,
    /// These are only for a program without inferences. With them, a total would depend on how many were run.
    run_time: Vec<Figure>,
    cpu_time: Vec<Figure>,
    cpu_time_per_second: Vec<Figure>,
}

/// How many seconds a program was measured for, if we chose when to stop and it did not.
pub(super) fn seconds_watched(data: &TargetData) -> Option<f64> {
    let has_finished = Outcome::of(&data.target) == Some(Outcome::Succeeded);
    let usage = data.target.usage.filter(|_| !has_finished)?;
    Some(usage.wall_ns.max(1) as f64 / 1e9)
}

impl Program {
    /// `sampled_ns` is the CPU time that the process's call stacks add up to.
    pub(super) fn add(
        &mut self,
        data: &TargetData,
        own: &OwnTimes,
        waiting: Waiting,
        sampled_ns: Option<f64>,
    ) {
        let usage = data.target.usage;
        let peak = usage.and_then(|usage| usage.peak_resident_bytes);
        self.peak_memory
            .extend(peak.map(|bytes| Figure::exact(bytes as f64)));
        if let Some(run) = WholeRun::of(data, true) {
            return self.add_phases(&run, data, own, waiting);
        }
        if data.target.inferences > 0 {
            return;
        }

        let usage = usage.filter(|_| data.part.is_whole());
        match (usage, seconds_watched(data)) {
            (Some(usage), Some(seconds)) => {
                let rate = Figure::exact(usage.cpu_ns as f64 / seconds);
                self.cpu_time_per_second.push(rate);
            }
            (Some(usage), None) => {
                self.run_time.push(waiting.figure(usage.wall_ns, None, 1));
                self.cpu_time.push(Figure::exact(usage.cpu_ns as f64));
            }
            (None, _) => self.cpu_time.extend(sampled_ns.map(Figure::exact)),
        }
    }

    fn add_phases(&mut self, run: &WholeRun, data: &TargetData, own: &OwnTimes, waiting: Waiting) {
        let invocation = data.target.invocation.as_ref();
        if let Some(nanos) = run.phases.startup_ns
            && invocation.is_some_and(|it| it.attachment != Attachment::Attached)
        {
            self.startup.push(waiting.figure(nanos, own.startup, 1));
        }

        if let (Some(nanos), None) = (run.after_ns, seconds_watched(data)) {
            self.shutdown.push(waiting.figure(nanos, None, 1));
        }

        let totals = data.profile.phases.totals();
        // Inferences that follow each other without a gap are one period, so the gaps are shared among inferences.
        if let Some(mean_ns) = totals.between_ns.checked_div(totals.inferences - 1) {
            let own_gap = own.inferences.mean_gap().filter(|_| totals.unseen_ns == 0);
            self.gap
                .push(waiting.figure(mean_ns, own_gap, totals.inferences - 1));
            let inference_ns = (totals.inside_ns / totals.inferences) as f64;
            self.inference
                .push(Figure::exact(inference_ns / (1.0 + waiting.load)));
        }
    }

    /// Whether anything is known of the time that a program without inferences took.
    pub(super) fn has_times(&self) -> bool {
        !self.cpu_time.is_empty() || !self.cpu_time_per_second.is_empty()
    }

    /// The rows that both sides have.
    pub(super) fn rows(sides: [&Self; 2], judge: Judge) -> Vec<Change> {
        let row = |topic, name, of: fn(&Self) -> &[Figure], scale| {
            judge.row(topic, name, sides.map(of), scale)
        };

        // A gap is felt through the frame rate, so it counts as a share of a whole frame. A program that is
        // held to a frame rate sleeps for as long as its inference has got faster, which is no slowdown.
        let [before_ns, after_ns] = sides.map(|side| typical(&side.inference));
        let gap = Scale {
            basis: Basis::Typical,
            floor: (before_ns - after_ns).abs() + judge.threshold * before_ns.min(after_ns),
            rest: before_ns.min(after_ns),
            shift: None,
        };
        let once = Scale::new(Basis::Rare, NEGLIGIBLE_ONCE_NS);
        let total = Scale::new(Basis::Typical, NEGLIGIBLE_NS);
        let memory = Scale::new(Basis::Typical, NEGLIGIBLE_BYTES);
        let mut rows = vec![
            row(Topic::Gap, "time between inferences", |it| &it.gap, gap),
            row(Topic::Program, "start-up", |it| &it.startup, once),
            row(
                Topic::Program,
                "shutdown",
                |it| &it.shutdown,
                Scale::new(Basis::Rare, NEGLIGIBLE_SHUTDOWN_NS),
            ),
            row(Topic::Program, "run time", |it| &it.run_time, total),
            row(Topic::Program, "CPU time", |it| &it.cpu_time, total),
            row(
                Topic::Program,
                "CPU time a second",
                |it| &it.cpu_time_per_second,
                total,
            ),
            row(Topic::Memory, "peak memory", |it| &it.peak_memory, memory),
        ];
        rows.retain(Change::is_paired);
        rows
    }
}
