//! The text around the table of functions: which samples it counts, its caveats, and why it may be empty.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::state::{FunctionsState, RowsOf};
use crate::model::{FindingKind, Phase, units};
use crate::query::functions::{Code, Digest, Functions, Metric, Scope, Tasks, WAITS_NEED};
use crate::query::program;
use crate::query::tables::activity::cost_title;
use crate::store::RunPhase;
use crate::ui::action::Action;
use crate::ui::pane::TargetContext;
use crate::ui::range::Reading;
use crate::ui::theme::{ACCENT, PENDING};
use crate::ui::widgets::canvas::{filter_note, wrap};

/// Notes for a pane's title: the layer, span, threads and range that the samples have been narrowed to.
pub(super) fn notes(
    state: &FunctionsState,
    filter: &str,
    cx: &TargetContext<'_>,
) -> Vec<Span<'static>> {
    let scope = &state.scope;
    let mut narrowings = Vec::new();
    if let Some(layer) = &scope.layer {
        narrowings.push(format!("layer {}", layer.name));
    }
    if let Some(span) = &scope.span {
        narrowings.push(format!("span {span}"));
    }
    narrowings.extend(state.digest().and_then(|digest| match scope.tasks {
        Tasks::All => None,
        Tasks::InferenceThreads => Some(cx.keys.say("inference threads (<back> for all)")),
        Tasks::Process(process) => Some(format!("process {}", digest.process_name(process))),
        Tasks::Thread(thread) => Some(match digest.named.threads.name(thread) {
            Some(name) => format!("thread {name}"),
            None => format!("thread {thread}"),
        }),
    }));
    narrowings.extend(cx.range.label(cx.data));

    let notes = narrowings
        .into_iter()
        .map(|text| Span::styled(text, PENDING));
    notes.chain([filter_note(filter)]).collect()
}

/// What is being counted. Each choice is followed by the key that changes it, and stands out unless it is the default.
pub(super) fn choices(state: &FunctionsState, cx: &TargetContext<'_>) -> Line<'static> {
    let Some(functions) = state.functions() else {
        return Line::default();
    };
    let Scope {
        metric,
        phase,
        code,
        ..
    } = state.scope;
    let ranking = format!("Ranked by {}", cost_title(functions, metric));
    let mut choices = vec![(Action::Metric, ranking, metric == Metric::Samples)];
    if functions.has_inferences() || phase.is_some() {
        let when = match phase {
            None => "whole run",
            Some(RunPhase::Startup) => "start-up",
            Some(RunPhase::Inference) => "in inferences",
            Some(RunPhase::Between) => "between inferences",
            Some(RunPhase::After) => "after inferences",
        };
        choices.push((Action::Phase, when.into(), phase.is_none()));
    }
    let charged = match code {
        Code::All => "all code",
        Code::User => "without the kernel",
        Code::Application => "application's code",
    };
    choices.push((Action::Code, charged.into(), code == Code::All));
    if let Some(count @ 2..) = state.digest().map(|digest| digest.processes.len()) {
        choices.push((Action::Processes, format!("{count} processes"), true));
    }

    let mut line = Line::default();
    for (action, text, is_default) in choices {
        let style = if is_default { Style::new() } else { PENDING };
        let key = cx.keys.key_for(action).unwrap_or_default();
        if !line.spans.is_empty() {
            line.push_span(", ");
        }
        line.extend([
            Span::styled(text, style),
            Span::raw(" ("),
            Span::styled(key, ACCENT.bold()),
            Span::raw(")"),
        ]);
    }
    line
}

/// How large the cost is, and where most of it fell.
pub(super) fn answer(digest: &Digest) -> String {
    let (functions, metric, cost) = (&digest.named.functions, digest.scope.metric, digest.cost());
    let whole = functions.whole(metric);
    let mut answer = match metric {
        Metric::Samples => units::count(cost, "sample"),
        Metric::PageFaults => format!("About {}", functions.describe(metric, cost)),
        Metric::Waits => format!("Waited {}", digest.amount(cost)),
    };
    let Scope {
        layer,
        span,
        tasks,
        phase,
        ..
    } = &digest.scope;
    if cost != whole || layer.is_some() || span.is_some() || phase.is_some() || *tasks != Tasks::All
    {
        answer += &match metric {
            Metric::Waits => format!(" here, and {} in all threads", digest.amount(whole)),
            Metric::PageFaults => format!(" of {}", digest.amount(whole)),
            Metric::Samples => format!(" of {whole}"),
        };
    }

    if cost == 0 {
        return answer + ".";
    }
    if metric == Metric::Samples && functions.period_ns().is_some() {
        answer += &format!(" ({})", digest.amount(cost));
    }
    let modules = || Functions::busiest(&digest.modules, cost);
    match digest.scope.code {
        Code::All => format!("{answer}: {}.", modules()),
        Code::User => format!(
            "{answer}: {}. Kernel time counts for its callers.",
            modules()
        ),
        Code::Application => format!("{answer}. Library time counts for its callers."),
    }
}

/// The warnings that qualify the numbers, in at most `height` lines.
pub(super) fn caveats(
    state: &FunctionsState,
    cx: &TargetContext<'_>,
    width: usize,
    height: usize,
) -> Vec<Line<'static>> {
    let Some(digest) = state.digest() else {
        return Vec::new();
    };

    let mut caveats = Vec::new();
    if matches!(&digest.excerpt, Some(excerpt) if excerpt.is_short) {
        caveats.push("Packets have been evicted, so the range may lack samples.");
    }
    let is_of_a_part =
        digest.scope.layer.is_some() || digest.scope.span.is_some() || digest.scope.phase.is_some();
    if is_of_a_part && state.rows_of == RowsOf::Threads && digest.scope.metric == Metric::Samples {
        caveats.push("CPU times are not narrowed to the layer, span or phase.");
    }
    let stolen = program::stolen_time(cx.target, &digest.named.threads);
    if state.rows_of == RowsOf::Threads && digest.scope.metric == Metric::Samples {
        caveats.extend(stolen.as_deref());
    }
    let needs_clocks = digest.scope.layer.is_some() || digest.scope.phase.is_some();
    for finding in &cx.target.findings {
        if finding.kind == FindingKind::LostRecords
            || finding.kind == FindingKind::UnalignedClock && needs_clocks
        {
            caveats.push(&finding.message);
        }
    }
    caveats.extend(digest.named.caveats.iter().map(String::as_str));

    let wrapped = |caveat| wrap(caveat, "! ", width, PENDING);
    let mut lines = Vec::from_iter(caveats.into_iter().flat_map(wrapped));
    if lines.len() > height {
        lines.truncate(height.saturating_sub(1));
        let more = cx.keys.say("! Press <maximise> to see more notes.");
        lines.push(Line::styled(more, PENDING));
    }
    lines
}

/// What the screen waits for, and what to try.
pub(super) fn why_empty(state: &FunctionsState, cx: &TargetContext<'_>) -> String {
    let Some(digest) = state.digest() else {
        return match cx.range.reading {
            Reading::Gone => {
                "The packets of this range have been evicted. <show-all> counts everything."
            }
            Reading::Wanted(_) => "Reading the range…",
            Reading::Whole | Reading::Done(_) => "Counting the samples, and reading symbols…",
        }
        .into();
    };
    let (functions, metric) = (&digest.named.functions, digest.scope.metric);
    if functions.whole(metric) > 0 || digest.excerpt.is_some() {
        let why = match metric {
            Metric::Samples => {
                "No sample fell here. A short layer, span or range can lie between two samples."
            }
            Metric::PageFaults => "No page fault was sampled here.",
            Metric::Waits => "No wait was sampled here.",
        };
        return format!("{why}\n\n<back> goes back, and <show-all> counts everything.");
    }
    if cx.data.snapshot.has_stacks {
        let why = match metric {
            Metric::Waits if functions.is_ours() && !cx.target.tracing.waits => WAITS_NEED,
            Metric::Waits | Metric::PageFaults if !functions.is_ours() => {
                "A gator capture has no stacks of page faults or waits. For those, run `gatorscope --stacks -- PROGRAM` on the target."
            }
            _ => "There are no samples of this kind.",
        };
        return format!("{why}\n\n<next-ranking> goes to the next ranking.");
    }

    let is_open = cx.data.is_live && cx.target.phase != Phase::Closed;
    let mut findings = cx.target.findings.iter();
    let advice = if findings.any(|finding| finding.kind == FindingKind::PerfRefused) {
        "The kernel did not let us sample call stacks. Screen <log-screen> says how to allow it."
    } else if is_open && cx.target.tracing.stacks {
        "Waiting for the first samples. A thread is sampled only while it runs.\n\n<toggle-stacks> stops sampling."
    } else if is_open && cx.target.abilities.stacks {
        "Call stacks are not being sampled.\n\nPress <toggle-stacks> to start or stop sampling. \
         --stacks samples from the program's start."
    } else {
        "There are no samples of call stacks. To take some, run one of these:\n\n  gatorscope --stacks -- PROGRAM\n  \
         gatorscope connect HOST --stacks\n\nOr open a capture that was made with `gatord -u yes`."
    };
    match digest.threads.is_empty() {
        true => advice.into(),
        false => format!("{advice}\n\n<group-by-thread> lists the threads, with their CPU times."),
    }
}
