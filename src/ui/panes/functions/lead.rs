//! The words around the numbers: what they are of, what they lack, and why there are none.

use ratatui::text::{Line, Span};

use super::RowsOf;
use crate::model::{FindingKind, Phase, units};
use crate::query::functions::{Digest, Scope};
use crate::store::Target;
use crate::ui::App;
use crate::ui::panes::canvas::{note, wrap};
use crate::ui::range::Reading;
use crate::ui::table::View;

/// For a pane's title: each way in which the samples are narrowed.
pub(super) fn notes(app: &App, view: &View) -> Vec<Span<'static>> {
    let scope = &view.functions.scope;
    let mut narrowings = Vec::new();
    if let Some(layer) = &scope.layer {
        narrowings.push(format!("layer {}", layer.name));
    }
    if let Some(span) = &scope.span {
        narrowings.push(format!("span {span}"));
    }
    if let Some(thread) = scope.thread {
        let digest = view.functions.digest();
        narrowings.push(
            match digest.and_then(|digest| digest.named.threads.name(thread)) {
                Some(name) => format!("thread {name}"),
                None => format!("thread {thread}"),
            },
        );
    }
    narrowings.extend(view.range.label(&app.data));

    let style = app.theme.pending();
    let mut notes = Vec::from_iter(narrowings.into_iter().map(|text| Span::styled(text, style)));
    let filter = view.functions.filter();
    notes.push(note(
        !filter.is_empty(),
        format!("/{filter}"),
        app.theme.accent(),
    ));
    notes
}

/// How many samples there are, and where most of them fell.
pub(super) fn answer(digest: &Digest) -> String {
    let mut answer = units::count(digest.samples(), "sample");
    if digest.scope != Scope::default() {
        answer += &format!(" of {}", digest.named.samples);
    }

    let shares = digest
        .modules
        .iter()
        .take(3)
        .map(|(module, own)| format!("{} in {module}", units::percent(digest.share(*own))));
    if digest.samples() > 0 {
        answer += &format!(": {}", Vec::from_iter(shares).join(", "));
    }
    answer + "."
}

/// At most `height` lines of what the numbers must not be read without.
pub(super) fn caveats(app: &App, width: usize, height: usize) -> Vec<Line<'static>> {
    let Some((view, target)) = app.view() else {
        return Vec::new();
    };
    let Some(digest) = view.functions.digest() else {
        return Vec::new();
    };

    let mut caveats = Vec::new();
    if digest
        .portion
        .as_ref()
        .is_some_and(|portion| portion.is_short)
    {
        caveats.push("Packets have been evicted, so the range may lack samples.");
    }
    let is_of_a_part = digest.scope.layer.is_some() || digest.scope.span.is_some();
    if is_of_a_part && view.functions.rows_of == RowsOf::Threads {
        caveats.push("CPU times are not narrowed to the layer or span.");
    }
    if digest.scope.layer.is_some() {
        let clocks = target
            .findings
            .iter()
            .filter(|finding| finding.kind == FindingKind::UnalignedClock);
        caveats.extend(clocks.map(|finding| finding.message.as_str()));
    }
    caveats.extend(digest.named.caveats.iter().map(String::as_str));

    let style = app.theme.pending();
    let mut lines = Vec::from_iter(
        caveats
            .iter()
            .flat_map(|caveat| wrap(caveat, "! ", width, style)),
    );
    if lines.len() > height {
        lines.truncate(height.saturating_sub(1));
        lines.push(Line::styled("! There is more to say: z makes room.", style));
    }
    lines
}

/// What the screen waits for, and what to try.
pub(super) fn why_empty(view: &View, target: &Target, is_live: bool) -> String {
    let Some(digest) = view.functions.digest() else {
        return match view.range.reading() {
            Reading::Gone => "The packets of this range have been evicted. 0 counts everything.",
            Reading::Wanted(_) => "Reading the range…",
            Reading::Whole | Reading::Done(_) => "Counting the samples, and reading symbols…",
        }
        .into();
    };
    if digest.named.samples > 0 || digest.portion.is_some() {
        return "No sample fell here. A sample counts for a layer or a span only on the thread that ran it, and a \
                short one can lie between two samples.\n\nEsc goes back, and 0 counts everything."
            .into();
    }

    let state = if is_live && target.phase != Phase::Closed {
        "Waiting for samples of where the target's threads are."
    } else {
        "This capture has no samples of where its threads were."
    };
    let threads = if digest.threads.is_empty() {
        ""
    } else {
        "\n\nb lists the threads, with their CPU times."
    };
    format!(
        "{state}\n\nOnly gatord takes them. Run it on the target, and then:\n\n  gatorscope connect HOST --stacks\n\n\
         Or open a capture that was made with `gatord -u yes`.{threads}"
    )
}
