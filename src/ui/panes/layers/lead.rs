//! The words around the numbers: what they cover, the answer, and what they must not be read without.

use ratatui::layout::Rect;

use ratatui::text::{Line, Span};

use super::Layers;
use crate::query::{Overview, breakdown};
use crate::store::Target;
use crate::ui::App;
use crate::ui::panes::canvas::{note, wrap, wrap_figures};
use crate::ui::panes::plot;

/// The answers get one line in this many of the screen's, and at least two.
const LINES_PER_ANSWER: u16 = 8;

const SHORT_RANGE: &str = "packets of this range have been evicted, so not all of its inferences are counted; --memory keeps more";

/// The lines above and below a table.
pub(super) struct Lead {
    pub(super) answers: Vec<Line<'static>>,
    pub(super) caveats: Vec<Line<'static>>,
}

impl Lead {
    /// For a screen whose panes have this much room.
    pub(super) fn of(app: &App, target: &Target, overview: &Overview, room: Rect) -> Self {
        let width = room.width.into();
        let table = &overview.table;

        let most = usize::from(room.height / LINES_PER_ANSWER).max(2);
        let mut answers = Vec::new();
        for (nth, answer) in overview.answers.iter().enumerate() {
            let lines = wrap(answer, "", width, app.theme.strong());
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
            caveats: caveats(app, target, overview, width),
        }
    }
}

/// What a network's numbers must not be read without, wrapped to go under them.
pub(super) fn caveats(
    app: &App,
    target: &Target,
    overview: &Overview,
    width: usize,
) -> Vec<Line<'static>> {
    let mut caveats = Vec::new();
    if overview
        .subject
        .portion
        .as_ref()
        .is_some_and(|portion| portion.is_short)
    {
        caveats.push(SHORT_RANGE);
    }
    caveats.extend(
        target
            .caveats(overview.table.id)
            .map(|finding| finding.message.as_str()),
    );
    caveats.extend(breakdown::dynamic_shapes(&overview.table));
    caveats
        .into_iter()
        .flat_map(|caveat| wrap(caveat, "! ", width, app.theme.bad()))
        .collect()
}

/// Notes for a title, if the numbers are not of the whole capture.
pub(super) fn coverage(app: &App, layers: &Layers, overview: &Overview) -> [Span<'static>; 2] {
    let covered = match (&overview.subject.portion, overview.subject.restarts) {
        (Some(portion), _) => {
            let window = portion.window;
            let origin = layers.latency.origin().unwrap_or(window.start);
            let moment = |time| plot::moment(time, origin, window.nanos() / 20);
            format!("only {} to {}", moment(window.start), moment(window.end))
        }
        (None, Some(_)) => "started afresh".into(),
        (None, None) => String::new(),
    };
    [
        note(layers.is_pending, "reading…", app.theme.pending()),
        Span::styled(covered, app.theme.pending().bold()),
    ]
}
