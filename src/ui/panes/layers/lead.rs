//! The text around the table of layers: what it covers, the sentences that sum it up, and its caveats.

use std::cmp::{Ordering, Reverse};

use ratatui::text::{Line, Span};

use super::state::Layers;
use crate::query::tables::layers::cpu_caveat;
use crate::query::whole_run::WholeRun;
use crate::query::{Overview, breakdown, program};
use crate::store::Target;
use crate::ui::pane::TargetContext;
use crate::ui::theme::{BAD, DIM, PENDING, STRONG};
use crate::ui::widgets::canvas::{note, wrap, wrap_figures};
use crate::ui::widgets::plot;

/// The summary sentences get one line for each this many lines of the screen, and at least two.
const LINES_PER_ANSWER: u16 = 8;
/// The sentences leave the table this many lines, with its headings. Caveats take some of those.
pub(super) const LEAST_TABLE: usize = 6;

const SHORT_RANGE: &str = "packets of this range have been evicted, so not all of its inferences are counted; --memory keeps more";

/// How much a sentence matters. When room is short, sentences go whole, starting with the least important.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Importance {
    Extra,
    Hint,
    Latencies,
    LargestKind,
    WholeRun,
    /// A leak, or a busy thread outside the inferences.
    Problem,
    SlowestLayer,
    Failure,
}

type Sentence = (Importance, Vec<Line<'static>>);

/// The lines above and below a table.
pub(super) struct Lead {
    pub(super) answers: Vec<Line<'static>>,
    pub(super) caveats: Vec<Line<'static>>,
}

impl Lead {
    /// The text for a pane of this size. It leaves room for the table, and the caveats get up to half of the pane.
    pub(super) fn of(
        overview: &Overview,
        cx: &TargetContext<'_>,
        width: usize,
        height: usize,
    ) -> Self {
        let mut caveats = caveats(cx.target, overview, width);
        if let Some(caveat) = overview.run.as_ref().and_then(WholeRun::caveat) {
            caveats.extend(wrap(&caveat, "! ", width, BAD));
        }
        caveats.truncate(height / 2);

        let mut sentences = whole_run(overview, cx, width);
        sentences.extend(network(overview, cx, width));
        let table = LEAST_TABLE
            .min(height / 2)
            .saturating_sub(caveats.len() / 2);
        let room = (height - caveats.len()).saturating_sub(table);
        Self {
            answers: most_important(sentences, room),
            caveats,
        }
    }
}

/// The lines of as many whole sentences as fit in `room`, chosen by importance and kept in their order.
fn most_important(mut sentences: Vec<Sentence>, mut room: usize) -> Vec<Line<'static>> {
    let mut by_importance = Vec::from_iter(&mut sentences);
    by_importance.sort_by_key(|(importance, _)| Reverse(*importance));
    for (_, lines) in by_importance {
        match room.checked_sub(lines.len()) {
            Some(rest) => room = rest,
            None => lines.clear(),
        }
    }
    sentences.into_iter().flat_map(|(_, lines)| lines).collect()
}

/// The sentences on the run as a whole, which come before those on one network.
fn whole_run(overview: &Overview, cx: &TargetContext<'_>, width: usize) -> Vec<Sentence> {
    let mut sentences = Vec::new();
    if let Some(failure) = program::failure(cx.target) {
        sentences.push((Importance::Failure, wrap(&failure, "", width, BAD.bold())));
    }
    let Some(run) = &overview.run else {
        return sentences;
    };

    let summary = format!("{} {}", run.summary(), run.pace().unwrap_or_default());
    sentences.push((Importance::WholeRun, wrap_figures(&summary, width)));
    if run.is_much_between() {
        let hint = match cx.data.snapshot.has_stacks || cx.target.abilities.stacks {
            true => {
                "To see what runs between inferences, press <functions-screen>, then <next-phase>."
            }
            false => "To see what runs between inferences, record with --timeline --stacks.",
        };
        sentences.push((Importance::Hint, wrap(&cx.keys.say(hint), "", width, DIM)));
    }
    if let Some(leak) = run.leak() {
        sentences.push((Importance::Problem, wrap(&leak, "", width, BAD)));
    }
    for busy in &overview.busy_threads {
        sentences.push((Importance::Problem, wrap(&busy.to_string(), "", width, BAD)));
    }
    sentences
}

fn network(overview: &Overview, cx: &TargetContext<'_>, width: usize) -> Vec<Sentence> {
    let most = usize::from(cx.console.body.height / LINES_PER_ANSWER).max(2);
    let mut sentences = Vec::new();
    let mut line_count = 0;
    for (nth, answer) in overview.answers.sentences.iter().enumerate() {
        let lines = wrap(answer, "", width, STRONG);
        line_count += lines.len();
        let importance = match nth.cmp(&overview.answers.slowest) {
            Ordering::Less => Importance::LargestKind,
            Ordering::Equal => Importance::SlowestLayer,
            Ordering::Greater if line_count > most => break,
            Ordering::Greater => Importance::Extra,
        };
        sentences.push((importance, lines));
    }

    let mut times = overview.table.latencies() + ".";
    if let Some(sentence) = breakdown::preparation(overview.table.preparation) {
        times = format!("{times} {sentence}");
    }
    sentences.push((Importance::Latencies, wrap_figures(&times, width)));
    sentences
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
        (None, Some(_)) => "since the reset".into(),
        (None, None) => String::new(),
    };
    [
        note(layers.is_pending, "reading…", PENDING),
        Span::styled(covered, PENDING.bold()),
    ]
}
