//! What to tell the user when a launched program has ended and its profile is missing or cut short.

use std::process::ExitStatus;

use super::{Preload, Program};
use crate::engine::Targets;
use crate::model::{Protocol, RunNo};
use crate::preload::Verdict;
use crate::store::Target;

/// `verdicts` are those that the preloaded library has sent in this `run`.
pub(super) fn of(
    program: &Program,
    status: ExitStatus,
    verdicts: &[Verdict],
    targets: &Targets,
    run: Option<RunNo>,
    is_armnn_optional: bool,
) -> Option<String> {
    // A target without a run may be the program, behind a forwarder.
    let mut of_run = Vec::from_iter(targets.iter().map(|data| &data.target));
    of_run.retain(|target| target.connection.run.is_none() || target.connection.run == run);
    let has_spoken = |target: &&Target| target.has_connected() && target.packets_in > 0;
    let has_connected = targets.retired() > 0 || of_run.iter().any(has_spoken);
    if !has_connected {
        // A program that is run for its stacks alone need not use Arm NN.
        if is_armnn_optional && verdicts.is_empty() {
            return None;
        }
        let why = reasons(program.speaks, program.preload.as_ref(), verdicts);
        return Some(format!("the program ended without connecting. {why}"));
    }

    let had_timeline = of_run
        .iter()
        .any(|target| target.protocol == Protocol::Armnn && target.timeline);
    if status.success() || !had_timeline || verdicts.contains(&Verdict::Profiled) {
        return None;
    }
    let remedy = match program.preload {
        Some(_) => "The library does not work with this Arm NN, so try without the timeline",
        None => "Leave out --no-preload",
    };
    Some(format!(
        "the program failed with the timeline on and without the preloaded library. Arm NN has only 15 buffers \
         for the timeline, and fails a load or an inference with \"No free buffers left\" when they run out. {remedy}"
    ))
}

fn reasons(protocol: Protocol, preload: Option<&Preload>, verdicts: &[Verdict]) -> &'static str {
    match (protocol, preload, verdicts) {
        (Protocol::Annotate, ..) => {
            "It may not be linked with streamline_annotate.c, never call ANNOTATE_SETUP, or run in another \
             network namespace"
        }
        (
            Protocol::Driver
            | Protocol::Apc
            | Protocol::ArmnnProfile
            | Protocol::LitertProfile
            | Protocol::Process,
            ..,
        ) => {
            "It may not be a counter driver, use another socket name, or run in another network namespace"
        }
        (Protocol::Armnn, None, []) => {
            "With --no-preload it must set m_EnableProfiling itself, and it dials only @gatord_namespace, in its \
             own network namespace"
        }
        (Protocol::Armnn, Some(_), []) => {
            "It may have created no Arm NN runtime, or run in another network namespace. Or the preloaded library \
             did not reach its Arm NN: the program may be setuid, have lost LD_PRELOAD (sudo, env -i), have Arm NN \
             linked in statically, load it with RTLD_DEEPBIND, or use a build in which Create has CreateRaw and the \
             profiling service inlined"
        }
        (Protocol::Armnn, _, [Verdict::Profiled]) => {
            "Profiling was switched on, but Arm NN sent nothing"
        }
        (Protocol::Armnn, ..) => "The warning above says why",
    }
}
