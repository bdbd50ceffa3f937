//! A comparison's frame: the answer, the list, and more of the row under the cursor.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::CompareScreen;
use super::list::{self, Entry, Item};
use crate::model::text;
use crate::query::Way;
use crate::query::compare::Verdict;
use crate::ui::app::Overlay;
use crate::ui::draw::{bands, inside};
use crate::ui::keymap::COMPARE;
use crate::ui::panes::canvas::{note, wrap};
use crate::ui::panes::{Canvas, footer, help};

/// The lines for the row under the cursor. They are always there, so that the list stays put.
const REASON_LINES: u16 = 3;

const VERDICTS: [Verdict; 6] = [
    Verdict::Slower,
    Verdict::Faster,
    Verdict::Same,
    Verdict::Unsure,
    Verdict::Added,
    Verdict::Removed,
];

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

impl CompareScreen {
    /// Readies a frame of this size.
    pub fn prepare(&mut self, area: Rect) {
        let [_, body, _] = bands(area);
        let [_, list, _] = self.areas(body);
        self.rows = inside(list);

        self.pass_heading(Way::Forth);
        self.cursor
            .scroll_to_cursor(self.items.len(), self.rows.height.into());
        if self.rows.height > 1 {
            self.cursor.show_previous();
        }
        let len = self.help().len();
        if let Overlay::Help(cursor) = &mut self.overlay {
            help::prepare(cursor, len, body);
        }
    }

    /// Draws what [`prepare`](Self::prepare) has just readied.
    pub fn draw(&self, frame: &mut Frame<'_>) {
        let theme = self.theme;
        let [top, body, bottom] = bands(frame.area());
        let [answer, list, reason] = self.areas(body);
        let mut canvas = Canvas {
            buffer: frame.buffer_mut(),
            area: top,
            theme,
            has_focus: false,
        };
        canvas.line(0, self.header(top.width.into()));

        canvas.area = answer;
        let mut lines = self.answer_lines(answer.width);
        if lines.len() > canvas.height() && canvas.height() > 1 {
            lines[canvas.height() - 1] =
                Line::styled(" ! there is more, which --plain prints", theme.bad());
        }
        canvas.lines(lines);
        canvas.area = reason;
        self.draw_reason(&mut canvas);
        canvas.area = list;
        canvas.has_focus = true;
        self.draw_list(&mut canvas);
        if let Overlay::Help(cursor) = &self.overlay {
            canvas.area = body;
            help::draw(&mut canvas, self.help(), cursor);
        }

        canvas.area = bottom;
        let mut caret = None;
        match &self.overlay {
            Overlay::Prompt(prompt) => caret = footer::draw_prompt(&mut canvas, prompt, None),
            Overlay::Help(_) => canvas.line(0, Span::styled(footer::IN_HELP, theme.dim())),
            Overlay::None => canvas.line(
                0,
                footer::hint_line(COMPARE.bindings.iter(), theme, bottom.width.into()),
            ),
        }
        theme.finish(canvas.buffer);
        if let Some(caret) = caret {
            frame.set_cursor_position(caret);
        }
    }

    /// The answer with its warnings, which get up to a third; the list; and the reason.
    fn areas(&self, body: Rect) -> [Rect; 3] {
        let answer = self
            .answer_lines(body.width)
            .len()
            .min(usize::from(body.height / 3).max(1));
        let reason = (REASON_LINES + 2).min(body.height / 4);
        Layout::vertical([Length(answer as u16), Fill(1), Length(reason)]).areas(body)
    }

    fn header(&self, width: usize) -> Line<'static> {
        let mut line = Line::from(vec![
            Span::styled(" gatorscope ", self.theme.strong()),
            Span::styled(" Compare ", self.theme.accent().bold().reversed()),
        ]);
        let room = width.saturating_sub(line.width() + 4) / 2;
        let [before, after] = self
            .names
            .each_ref()
            .map(|name| text::shorten(name, room, "…"));
        line.push_span(format!(" {before} → {after}"));
        line
    }

    fn answer_lines(&self, width: u16) -> Vec<Line<'static>> {
        let style = list::verdict_style(self.comparison.verdict, self.theme)
            .not_dim()
            .bold();
        let mut lines = wrap(&self.answer, " ", width.into(), style);
        for warning in &self.warnings {
            lines.extend(wrap(warning, " ! ", width.into(), self.theme.bad()));
        }
        lines
    }

    fn draw_list(&self, canvas: &mut Canvas<'_>) {
        let theme = self.theme;
        let notes = [
            note(
                !self.filter.is_empty(),
                format!("/{}", self.filter),
                theme.accent(),
            ),
            Span::styled("each layer's fastest run, and sums of those", theme.dim()),
        ];
        let mut inside = canvas.framed("Changes", notes);
        if self.items.is_empty() {
            return inside.explain("Nothing matches. Esc clears the filter.");
        }

        let grid = list::grid(inside.width(), self.widest_name);
        let shown = self.cursor.shown();
        inside.scrollbar(&shown, self.items.len());
        for (row, item) in self.items[shown.clone()].iter().enumerate() {
            inside.line(row, list::line(*item, &self.comparison, &grid, theme));
            // A reversed bar would read as its opposite, so the cursor marks only the name.
            if shown.start + row == self.cursor.index {
                inside.highlight(row, grid.name_width);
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
                let why = row.why.as_deref().unwrap_or(meaning(row.verdict));
                (
                    format!("{}: {why}.", row.verdict.name()),
                    list::verdict_style(row.verdict, self.theme),
                )
            }
            Entry::Counter(counter) => (counter.explanation(), Style::new()),
        };
        let reason = wrap(&text, "", width, style);
        let mut lines = wrap(entry.name(), "", width, self.theme.strong());
        lines.truncate(inside.height().saturating_sub(reason.len()));
        lines.extend(reason);
        inside.lines(lines);
    }

    fn help(&self) -> Vec<Line<'static>> {
        let keys = COMPARE.bindings.iter();
        let mut lines: Vec<_> = keys
            .map(|binding| help::entry(&binding.key_names().join(" "), binding.help, self.theme))
            .collect();
        lines.push(Line::default());
        lines.extend(
            VERDICTS.map(|verdict| help::entry(verdict.name(), meaning(verdict), self.theme)),
        );
        lines.push(help::entry(
            "the bar",
            "left is less and right is more; it is full at 50%",
            self.theme,
        ));
        lines
    }
}
