//! The text around the table of functions: which samples it counts, its caveats, and why it may be empty.

use ratatui::text::{Line, Span};

use super::state::{FunctionsState, RowsOf};
use crate::model::{FindingKind, Phase, units};
use crate::query::functions::{Digest, Functions, Scope};
use crate::ui::pane::TargetContext;
use crate::ui::range::Reading;
use crate::ui::theme::PENDING;
use crate::ui::widgets::canvas::{filter_note, wrap};

/// Notes for a pane's title: each way in which the samples have been narrowed down.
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
    if let Some(thread) = scope.thread {
        let name = state
            .digest()
            .and_then(|digest| digest.named.threads.name(thread));
        narrowings.push(match name {
            Some(name) => format!("thread {name}"),
            None => format!("thread {thread}"),
        });
    }
    narrowings.extend(cx.range.label(cx.data));

    let notes = narrowings
        .into_iter()
        .map(|text| Span::styled(text, PENDING));
    notes.chain([filter_note(filter)]).collect()
}

/// How many samples there are, and where most of them fell.
pub(super) fn answer(digest: &Digest) -> String {
    let mut answer = units::count(digest.samples(), "sample");
    if digest.scope != Scope::default() {
        answer += &format!(" of {}", digest.named.samples);
    }

    if digest.samples() > 0 {
        answer += &format!(
            ": {}",
            Functions::busiest(&digest.modules, digest.samples())
        );
    }
    answer + "."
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
    let is_of_a_part = digest.scope.layer.is_some() || digest.scope.span.is_some();
    if is_of_a_part && state.rows_of == RowsOf::Threads {
        caveats.push("CPU times are not narrowed to the layer or span.");
    }
    if digest.scope.layer.is_some() {
        let findings = cx.target.findings.iter();
        let clocks = findings.filter(|finding| finding.kind == FindingKind::UnalignedClock);
        caveats.extend(clocks.map(|finding| finding.message.as_str()));
    }
    caveats.extend(digest.named.caveats.iter().map(String::as_str));

    let wrapped = |caveat| wrap(caveat, "! ", width, PENDING);
    let mut lines = Vec::from_iter(caveats.into_iter().flat_map(wrapped));
    if lines.len() > height {
        lines.truncate(height.saturating_sub(1));
        let more = cx
            .keys
            .say("! There is more to say: <maximise> makes room.");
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
    if digest.named.samples > 0 || digest.excerpt.is_some() {
        return "No sample fell here. A sample counts for a layer or a span only on the thread that ran it, and a \
                short one can lie between two samples.\n\n<back> goes back, and <show-all> counts everything."
            .into();
    }

    let state = if cx.data.is_live && cx.target.phase != Phase::Closed {
        "Waiting for samples of where the target's threads are."
    } else {
        "This capture has no samples of where its threads were."
    };
    let threads = if digest.threads.is_empty() {
        ""
    } else {
        "\n\n<group-by-thread> lists the threads, with their CPU times."
    };
    format!(
        "{state}\n\nOnly gatord takes them. Run it on the target, and then:\n\n  gatorscope connect HOST --stacks\n\n\
         Or open a capture that was made with `gatord -u yes`.{threads}"
    )
}
