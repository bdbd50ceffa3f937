//! What the numbers about functions lack, in sentences for the user.

use super::{Function, Functions, Metric, Origin, Within, ranked};
use crate::model::{CPU_TIME, Tracing, units};
use crate::store::Threads;
use crate::symbols::Source;

/// Why our own sampler has no waits.
pub(crate) const WAITS_NEED: &str =
    "Waits were not sampled. That needs root, or kernel.perf_event_paranoid at 1 or less.";

impl Functions {
    /// Sentences that say what is missing from the numbers, or could mislead.
    pub fn caveats(&self) -> Vec<String> {
        /// A module is mentioned only if it has at least one sample in this many.
        const NOTABLE: u64 = 100;
        /// The most modules that one sentence names.
        const MOST_NAMED: usize = 8;
        let all = Within::default();
        let samples = self.samples(&all);
        let modules_where = |is_meant: &dyn Fn(&Function) -> bool| {
            let leaves = self.paths(&all).filter_map(|(_, path, samples)| {
                let function = self.function(path.last()?.function);
                is_meant(function).then_some((&*function.module, samples))
            });
            let notable = ranked(leaves)
                .into_iter()
                .filter(|(_, own)| own * NOTABLE >= samples);
            Vec::from_iter(notable.map(|(module, _)| module).take(MOST_NAMED)).join(", ")
        };
        let is_file = |function: &Function| !function.module.starts_with('[');

        let mut caveats = Vec::new();
        if self
            .samplings
            .iter()
            .any(|sampling| sampling.event != CPU_TIME)
        {
            let events = self.sampled_on();
            caveats.push(format!(
                "The samples are of {events}, so shares are not shares of time. A core that does not count that event has no samples."
            ));
        }
        let mut say = |is_meant: &dyn Fn(&Function) -> bool, before: &str, after: &str| {
            let modules = modules_where(is_meant);
            if !modules.is_empty() {
                caveats.push(format!("{before} {modules}{after}"));
            }
        };
        say(
            &|f| f.source == Source::NotFound && is_file(f),
            "There are no symbols for",
            ": copy the target's files into a folder, and give it with --symbols.",
        );
        say(
            &|f| f.source == Source::OtherBuild,
            "What was found of",
            " is of another build or processor, and is not used: give the target's own with --symbols.",
        );
        say(
            &|f| !f.is_named && f.source <= Source::Copied && is_file(f),
            "Symbols are missing from",
            ": give an unstripped copy or a debug file with --symbols.",
        );
        say(
            &|f| f.source == Source::Unidentified && is_file(f),
            "Symbols are missing from",
            ", and with no build id they cannot be added later: run an unstripped build.",
        );
        say(
            &|f| !f.is_named && f.origin == Origin::Kernel,
            "The capture lacks symbols for",
            ": gatord can read them only as root.",
        );
        say(
            &|f| f.source == Source::Newer,
            "What was found of",
            " has changed since it ran, and is not used: give --symbols a copy that has kept its date, as with cp -p.",
        );
        say(
            &|f| f.source == Source::Copied,
            "What was found of",
            " is newer than the capture. Its calls match, so it is assumed to be a copy; if it was rebuilt, names may be wrong.",
        );

        if !self.is_ours() {
            caveats.extend(self.missing_callers());
        }
        if self.has_missed {
            caveats.push("Some layers or spans came too far from their samples, or in too many combinations, so their counts may be low.".into());
        }
        caveats
    }

    /// What our own sampler has missed. `is_skipping` says that `--skip` has left samples out, but no CPU time.
    pub(crate) fn sampler_caveats(
        &self,
        threads: &Threads,
        tracing: Tracing,
        is_skipping: bool,
    ) -> Vec<String> {
        let mut caveats = Vec::from_iter(self.shortfall(threads, tracing).filter(|_| !is_skipping));
        if self.whole(Metric::Waits) > 0 && tracing.stacks && !tracing.waits {
            caveats.push(
                "Waits were sampled for only part of the run, because threads switched too often."
                    .into(),
            );
        }
        caveats
    }

    /// A sentence, if our own sampler's samples add up to much less than the threads' CPU time.
    fn shortfall(&self, threads: &Threads, tracing: Tracing) -> Option<String> {
        /// Less CPU time than this many periods is within the noise of sampling.
        const FEWEST_SAMPLES: u64 = 50;
        const ENOUGH: f64 = 0.85;
        let period_ns = self.period_ns().filter(|_| self.is_ours())?;
        let cpu_times = threads.cpu_times().map(|(_, nanos)| nanos);
        let cpu_ns = cpu_times.fold(0, u64::saturating_add);
        let share = self.samples(&Within::default()) as f64 * period_ns as f64 / cpu_ns as f64;
        if cpu_ns < FEWEST_SAMPLES * period_ns || share >= ENOUGH {
            return None;
        }

        // `tracing` is only the latest state, and says nothing of the kernel once sampling is off.
        let mut functions = self.names.functions.iter();
        let has_kernel = tracing.kernel || functions.any(|f| f.origin == Origin::Kernel);
        let why = match has_kernel {
            true => "Sampling was off for some of it, or threads ended before their first sample.",
            false => {
                "Time in the kernel is not sampled for an ordinary user, nor any time while sampling is off."
            }
        };
        let (share, all) = (units::percent(share), units::time(cpu_ns as f64));
        Some(format!(
            "The samples cover {share} of the {all} of CPU time. {why}"
        ))
    }

    /// Advice for gatord, which unwinds by frame pointers, if nine in ten samples lack their callers.
    /// The kernel's frames are not counted, because it has frame pointers whether or not the program does.
    fn missing_callers(&self) -> Option<String> {
        let (mut alone, mut in_programs) = (0, 0);
        for (_, path, samples) in self.paths(&Within::default()) {
            let user = path
                .iter()
                .filter(|frame| self.function(frame.function).origin != Origin::Kernel);
            let depth = user.take(2).count();
            in_programs += samples * u64::from(depth > 0);
            alone += samples * u64::from(depth == 1);
        }
        if self.counted.iter().map(|counted| counted.path.len()).max() == Some(1) {
            return Some("No sample has callers, so totals are each function's own: capture with --stacks or gatord -u yes.".into());
        }
        (alone > 0 && alone * 10 >= in_programs * 9).then(|| format!(
            "{alone} of {in_programs} samples in programs have no callers, so totals are mostly each function's own: build with -fno-omit-frame-pointer."
        ))
    }
}
