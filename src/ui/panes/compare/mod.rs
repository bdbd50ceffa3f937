//! The Compare screen: the overall answer, the list of changes, and the reason for the selected row's verdict.

mod list;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use self::list::{Entry, Item};
use crate::model::text;
use crate::query::Way;
use crate::query::compare::{Comparison, Gate, NetworkChange, Verdict};
use crate::ui::action::{Action, Move};
use crate::ui::cursor::Cursor;
use crate::ui::pane::{Context, Input, Reply, Request};
use crate::ui::screen::Pane;
use crate::ui::theme::{BAD, DIM, PENDING, STRONG};
use crate::ui::widgets::canvas::{Canvas, filter_note, framed_height, inside, wrap};

/// The lines about the selected row. Their number is fixed, so that the list keeps still.
const REASON_LINES: usize = 3;

/// A comparison of two captures, and the user's place in it.
pub(crate) struct Changes {
    comparison: Comparison,
    /// The names of the earlier and the later capture.
    names: [String; 2],
    filter: String,
    items: Vec<Item>,
    widest_name: usize,
    cursor: Cursor,
    /// The line on which the list's rows begin, counted as clicks are.
    first_row: usize,
}

impl Changes {
    pub(crate) fn new(comparison: Comparison, names: [String; 2]) -> Self {
        let items = list::items(&comparison, "");
        let mut cursor = Cursor::default();
        cursor.index = list::first_slower(&items, &comparison).unwrap_or(0);
        Self {
            widest_name: list::widest_name(&comparison),
            comparison,
            names,
            filter: String::new(),
            items,
            cursor,
            first_row: 0,
        }
    }

    /// The names of the two captures, for a header that has `room` cells left.
    pub(crate) fn title(&self, room: usize) -> String {
        let shorten =
            |name: &String| text::shorten(name, room.saturating_sub(4) / 2, "…").to_string();
        let [before, after] = self.names.each_ref().map(shorten);
        format!(" {before} → {after}")
    }

    fn set_filter(&mut self, text: String) {
        if text != self.filter {
            self.items = list::items(&self.comparison, &text);
            self.filter = text;
            self.cursor = Cursor::default();
        }
    }

    /// Moves the cursor off a heading, to the row above or below. A heading always has a row below it.
    fn leave_heading(&mut self, is_going_up: bool) {
        match self.items.get(self.cursor.index) {
            Some(Item::Heading(_)) if is_going_up && self.cursor.index > 0 => {
                self.cursor.index -= 1
            }
            Some(Item::Heading(_)) => self.cursor.index += 1,
            _ => {}
        }
    }

    /// Goes to the next or the previous heading.
    fn go_to_list(&mut self, way: Way) {
        let is_heading = |place: &usize| matches!(self.items[*place], Item::Heading(_));
        let headings = Vec::from_iter((0..self.items.len()).filter(is_heading));
        let current = headings.iter().rposition(|at| *at <= self.cursor.index);
        if let Some(heading) = headings.get(way.cycle(current.unwrap_or(0), headings.len())) {
            self.cursor.index = *heading;
        }
    }

    /// The answer with its warnings, and where they, the list and the reason go. The answer gets up to a third.
    fn arrange(&self, body: Rect) -> (Vec<Line<'static>>, [Rect; 3]) {
        let Self { comparison, .. } = self;
        let width = body.width.into();
        let style = list::verdict_style(comparison.verdict).not_dim().bold();
        let mut lines = wrap(&comparison.answer(), " ", width, style);
        for warning in &comparison.warnings {
            lines.extend(wrap(&warning.to_string(), " ! ", width, BAD));
        }
        if comparison.gate() == Gate::CannotJudge {
            for doubt in comparison.doubts().iter().take(1) {
                lines.extend(wrap(doubt, " ! ", width, PENDING));
            }
        }
        for caveat in comparison.networks.iter().flat_map(NetworkChange::caveats) {
            lines.extend(wrap(caveat, " ! ", width, PENDING));
        }
        if let Some(text) = comparison
            .networks
            .first()
            .and_then(NetworkChange::latencies_text)
        {
            lines.extend(wrap(&text, " ", width, DIM));
        }

        let height = lines.len().min(usize::from(body.height / 3).max(1));
        if lines.len() > height && height > 1 {
            lines[height - 1] = Line::styled(" ! there is more, which --plain prints", BAD);
        }
        let reason = framed_height(REASON_LINES).min(body.height / 4);
        let areas = Layout::vertical([Length(height as u16), Fill(1), Length(reason)]).areas(body);
        (lines, areas)
    }

    fn draw_list(&self, canvas: &mut Canvas<'_>) {
        let basis = match self.comparison.subjects.iter().all(|it| it.has_own_times) {
            true => "without preemption; layers by their fastest runs",
            false => "a layer's time is its fastest run",
        };
        let basis = Span::styled(basis, DIM);
        let mut inside = canvas.framed(Pane::Changes.title(), [filter_note(&self.filter), basis]);
        if self.items.is_empty() {
            return inside.explain("Nothing matches. <back> clears the filter.");
        }

        let grids = list::grids(inside.width(), self.widest_name);
        inside.scrollbar(&self.cursor);
        for (row, index) in self.cursor.shown().enumerate() {
            inside.line(row, list::line(self.items[index], &self.comparison, &grids));
            // A bar in reverse video would show the opposite change, so only the name is highlighted.
            if index == self.cursor.index {
                inside.highlight(row, grids.times.name_width);
            }
        }
    }

    fn draw_reason(&self, canvas: &mut Canvas<'_>) {
        let entry = match self.items.get(self.cursor.index) {
            Some(Item::Row(list, place)) => list.entry(&self.comparison, *place),
            _ => None,
        };
        let mut inside = canvas.framed("Selected", []);
        let Some(entry) = entry else {
            return;
        };

        let width = inside.width();
        let (text, style) = match entry {
            Entry::Timed(row) => {
                let why = row.why().unwrap_or(meaning(row.verdict));
                let mut text = format!("{}: {why}.", row.label());
                if let Some(name) = &row.before_name {
                    text += &format!(" It was called {name}.");
                }
                (text, list::verdict_style(row.verdict))
            }
            Entry::Counter(counter) => (counter.explanation(), Style::new()),
        };
        let reason = wrap(&text, "", width, style);
        let mut lines = wrap(entry.name(), "", width, STRONG);
        lines.truncate(inside.height().saturating_sub(reason.len()));
        lines.extend(reason);
        inside.lines(lines);
    }
}

fn meaning(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Slower => "it has grown by more than the threshold, beyond doubt",
        Verdict::Faster => "it has shrunk by more than the threshold, beyond doubt",
        Verdict::Same => "within the threshold, or too small a change to matter",
        Verdict::Unsure => "the captures cannot tell; the bottom pane says why",
        Verdict::Added => "only the later capture has it",
        Verdict::Removed => "only the earlier capture has it",
    }
}

/// The help's explanation of the verdicts and the bar.
pub(crate) fn legend() -> impl Iterator<Item = (&'static str, &'static str)> {
    use Verdict::{Added, Faster, Removed, Same, Slower, Unsure};
    let verdicts = [Slower, Faster, Same, Unsure, Added, Removed];
    let verdicts = verdicts.map(|verdict| (verdict.name(), meaning(verdict)));
    let bar = "left is a fall and right is a rise; a full bar is 50%";
    verdicts.into_iter().chain([("the bar", bar)])
}

pub(crate) fn handle(changes: &mut Option<Changes>, _: &Context, input: Input) -> Reply {
    let changes = changes.as_mut().ok_or("there is no comparison")?;
    let is_going_up = matches!(input, Input::Move(Move::Up));
    match input {
        Input::Move(way) => changes.cursor.step(way, changes.items.len()),
        Input::Click { y, .. } if y < changes.first_row + changes.cursor.shown().len() => {
            changes.cursor.click(y, changes.first_row)
        }
        Input::Filter(text) => changes.set_filter(text),
        Input::Key(Action::Pane(way)) => changes.go_to_list(way),
        Input::Key(Action::Back) => changes.set_filter(String::new()),
        Input::Key(Action::Filter) => {
            return Request::filter(Pane::Changes, &changes.filter).reply();
        }
        _ => return Request::PassOn.reply(),
    }
    changes.leave_heading(is_going_up);
    Ok(vec![])
}

pub(crate) fn prepare(changes: &mut Option<Changes>, cx: &Context, area: Rect) {
    let Some(changes) = changes else {
        return;
    };
    let (_, [_, list, _]) = changes.arrange(cx.body);
    let rows = inside(list);
    changes.first_row = rows.y.saturating_sub(area.y).into();

    changes.leave_heading(false);
    let cursor = &mut changes.cursor;
    cursor.scroll_to_cursor(changes.items.len(), rows.height.into());
    if rows.height > 1 {
        cursor.show_previous();
    }
}

pub(crate) fn draw(changes: &Option<Changes>, _: &Context, canvas: &mut Canvas<'_>) {
    if let Some(changes) = changes {
        let (lines, [answer, list, reason]) = changes.arrange(canvas.area);
        canvas.part(answer).lines(lines);
        changes.draw_list(&mut canvas.part(list));
        canvas.has_focus = false;
        changes.draw_reason(&mut canvas.part(reason));
    }
}
