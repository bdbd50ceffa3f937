//! The text around the table of layers: what it covers, the sentences that sum it up, and its caveats.

use ratatui::text::{Line, Span};

use super::state::Layers;
use crate::query::tables::layers::cpu_caveat;
use crate::query::{Overview, breakdown};
use crate::store::Target;
use crate::ui::pane::TargetContext;
use crate::ui::theme::{BAD, PENDING, STRONG};
use crate::ui::widgets::canvas::{note, wrap, wrap_figures};
use crate::ui::widgets::plot;

/// The summary sentences get one line for each this many lines of the screen, and at least two.
const LINES_PER_ANSWER: u16 = 8;

const SHORT_RANGE: &str = "packets of this range have been evicted, so not all of its inferences are counted; --memory keeps more";

/// The lines above and below a table.
pub(super) struct Lead {
    pub(super) answers: Vec<Line<'static>>,
    pub(super) caveats: Vec<Line<'static>>,
}

impl Lead {
    pub(super) fn of(overview: &Overview, cx: &TargetContext<'_>, width: usize) -> Self {
        let table = &overview.table;

        let most = usize::from(cx.console.body.height / LINES_PER_ANSWER).max(2);
        let mut answers = Vec::new();
        for (nth, answer) in overview.answers.iter().enumerate() {
            let lines = wrap(answer, "", width, STRONG);
            // The first two always show, since the slowest layers are among them.
            if nth >= 2 && answers.len() + lines.len() > most {
                break;
            }
            answers.extend(lines);
        }

        let mut times = table.latencies() + ".";
        if let Some(sentence) = breakdown::preparation(table.preparation) {
            times = format!("{times} {sentence}");
        }
        answers.extend(wrap_figures(&times, width));
        Self {
            answers,
            caveats: caveats(cx.target, overview, width),
        }
    }
}

/// The warnings that qualify a network's numbers, wrapped to go under them.
pub(super) fn caveats(target: &Target, overview: &Overview, width: usize) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if matches!(&overview.subject.excerpt, Some(excerpt) if excerpt.is_short) {
        lines.extend(wrap(SHORT_RANGE, "! ", width, BAD));
    }
    for finding in target.caveats(overview.table.id) {
        lines.extend(wrap(&finding.message, "! ", width, BAD));
    }
    if let Some(caveat) = cpu_caveat(&overview.table) {
        lines.extend(wrap(&caveat, "! ", width, BAD));
    }
    if let Some(caveat) = breakdown::dynamic_shapes(&overview.table) {
        lines.extend(wrap(caveat, "! ", width, BAD));
    }
    lines
}

/// Notes for a title, if the numbers are not of the whole capture.
pub(super) fn coverage(layers: &Layers, overview: &Overview) -> [Span<'static>; 2] {
    let covered = match (&overview.subject.excerpt, overview.subject.restarts) {
        (Some(excerpt), _) => {
            let window = excerpt.window;
            let origin = layers.latency.origin().unwrap_or(window.start);
            let moment = |time| plot::moment(time, origin, window.nanos() / 20);
            format!("only {} to {}", moment(window.start), moment(window.end))
        }
        (None, Some(_)) => "started afresh".into(),
        (None, None) => String::new(),
    };
    [
        note(layers.is_pending, "reading…", PENDING),
        Span::styled(covered, PENDING.bold()),
    ]
}
