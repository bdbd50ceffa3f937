//! The table of a network's layers.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::sort::Sort;
use super::{Layers, act};
use crate::model::{Measure, NetworkId, Phase, units};
use crate::store::{LayerRow, NetworkTable, Target};
use crate::ui::keymap::Move;
use crate::ui::panes::canvas::{bar, fit, note};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme};
use ratatui::layout::Rect;

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    ..Handlers::drawing(draw)
};

const TIMES: [Sort; 4] = [Sort::Mean, Sort::Median, Sort::P99, Sort::Worst];
/// Runs, total and the share's number; and each of the four times.
const FIXED: usize = 7 + 8 + 7;
const TIME: usize = 8;
const WIDE_BAR: usize = 36;

fn why_empty(target: &Target) -> &'static str {
    match (
        target.abilities.timeline && target.phase != Phase::Closed,
        target.timeline,
    ) {
        (true, true) => "The timeline is on. Waiting for the application to load or run a network.",
        (true, false) => {
            "No timeline yet. Press t to switch it on.\n\n\
             That is safe, and names every layer, in an application that gatorscope or `gatorscope exec` started. In any \
             other, Arm NN names only the first 20 layers or so, and can run out of buffers and throw."
        }
        (false, _) => {
            "This target has sent no layer timings.\n\n\
             An Arm NN application sends them under `gatorscope --timeline`, or with m_TimelineEnabled in its profiling options."
        }
    }
}

/// What a network's numbers must not be read without, wrapped to go under them.
pub(crate) fn caveat_lines(target: &Target, network: NetworkId, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .initial_indent("! ")
        .subsequent_indent("  ");
    target
        .caveats(network)
        .flat_map(|finding| textwrap::wrap(&finding.message, &options))
        .map(Into::into)
        .collect()
}

/// The height of the table with its headings. The caveats get up to half of the pane.
fn table_height(area: Rect, caveats: usize) -> usize {
    let height = usize::from(area.height);
    height - caveats.min(height / 2)
}

fn step(app: &mut App, way: Move) {
    if let Some((view, _, data)) = app.view_mut()
        && let Some(table) = view.layers.newest_table(data)
    {
        view.layers.rows.step(way, table.layers.len());
        view.layers.step_inference(way, &table, data);
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    // The first line is the column headings.
    if let Some(row) = y.checked_sub(1)
        && let Some((view, ..)) = app.view_mut()
    {
        view.layers.rows.click(row, usize::MAX);
    }
}

fn prepare(app: &mut App, area: Rect) {
    let Some((view, target, data)) = app.view_mut() else {
        return;
    };
    let layers = &mut view.layers;

    layers.table = layers.newest_table(data);
    if let Some(table) = &layers.table {
        let caveats = caveat_lines(target, table.id, area.width.into());
        let height = table_height(area, caveats.len()).saturating_sub(1);
        layers.rows.scroll_to_cursor(table.layers.len(), height);
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let title = Pane::Layers.title();
    let layers = &view.layers;
    let Some(table) = &layers.table else {
        return canvas.framed(title, []).explain(why_empty(target));
    };

    let mut pane = canvas.framed(title, notes(app, layers, table, target));
    let caveats = caveat_lines(target, table.id, pane.width());
    let height = table_height(pane.area, caveats.len());
    for (nth, line) in caveats.into_iter().enumerate() {
        pane.line(height + nth, Span::styled(line, theme.bad()));
    }

    let mut rows: Vec<_> = table.layers.iter().collect();
    rows.sort_by(|a, b| layers.sort.compare(a, b));
    if layers.is_reversed {
        rows.reverse();
    }

    let mut inside = pane.rows(0..height);
    let columns = Columns::within(inside.width(), &rows);
    inside.line(0, columns.headings(layers, theme));

    let shown = layers.rows.shown();
    inside.rows(1..usize::MAX).scrollbar(&shown, rows.len());
    for (index, row) in rows.iter().enumerate().take(shown.end).skip(shown.start) {
        let mut line = columns.line(row, theme);
        // A reversed bar would read as its opposite, so the cursor marks only the name.
        if index == layers.rows.index {
            line.spans[0].style = theme.cursor(inside.has_focus);
        }
        inside.line(index - shown.start + 1, line);
    }
}

fn notes(app: &App, layers: &Layers, table: &NetworkTable, target: &Target) -> [Span<'static>; 5] {
    let theme = app.theme;
    let networks = app.data.snapshot.networks;
    let mut name = table.name.to_string();
    if networks > 1 {
        name += &format!(" ({}/{networks})", table.id.0 + 1);
    }
    let can_fetch_names = table.layers.iter().any(|row| !row.is_named)
        && target.abilities.timeline
        && target.phase != Phase::Closed;

    [
        Span::raw(name),
        Span::raw(units::count(table.inferences.runs, "inference")),
        note(
            table.incomplete > 0,
            format!("{} incomplete", table.incomplete),
            theme.bad(),
        ),
        note(
            can_fetch_names,
            "t twice fetches the names",
            theme.pending(),
        ),
        note(
            layers.sort == Sort::Order,
            "in network order",
            theme.accent(),
        ),
    ]
}

/// The widths of the columns, and the times that there is room for.
struct Columns {
    name: usize,
    backend: usize,
    time: usize,
    bar: usize,
    times: &'static [Sort],
}

impl Columns {
    /// Columns go from the right as room runs out; what is left over goes to the name, then the bar.
    fn within(width: usize, rows: &[&LayerRow]) -> Self {
        let backends = rows.iter().filter_map(|row| row.backend.as_deref());
        let backend = backends.map(str::width).max().unwrap_or(0).clamp(7, 10);
        let names = rows.iter().map(|row| row.name.width());
        let widest = names.max().unwrap_or(0).max(8);

        let least = widest.clamp(11, 20) + 5;
        let count = (width.saturating_sub(FIXED + backend + least) / TIME).min(TIMES.len());
        let room = width.saturating_sub(FIXED + backend + 2 + TIME * count);
        let name = widest.min(room.saturating_sub(3));

        // A wide screen spaces the times out, and keeps them near enough to the names to read across.
        let spacing = ((room - name).saturating_sub(WIDE_BAR) / (count + 1)).min(3);
        Self {
            name,
            backend,
            time: TIME + spacing,
            bar: (room - name - spacing * (count + 1)).min(WIDE_BAR),
            times: &TIMES[..count],
        }
    }

    fn headings(&self, layers: &Layers, theme: Theme) -> Line<'static> {
        let starts_ascending = matches!(layers.sort, Sort::Order | Sort::Name | Sort::Backend);
        let arrow = if starts_ascending == layers.is_reversed {
            "↓"
        } else {
            "↑"
        };
        let heading = |sort: Sort, pad: &dyn Fn(&str) -> String| {
            if sort == layers.sort {
                Span::styled(
                    pad(&format!("{}{arrow}", sort.heading())),
                    theme.accent().bold(),
                )
            } else {
                Span::styled(pad(sort.heading()), theme.dim())
            }
        };
        let time = |sort| heading(sort, &|word| format!("{word:>width$}", width = self.time));

        let mut line = Line::from(vec![
            heading(Sort::Name, &|word| fit(word, self.name) + " "),
            heading(Sort::Backend, &|word| fit(word, self.backend)),
            heading(Sort::Runs, &|word| format!("{word:>7}")),
            time(Sort::Total),
            Span::styled(
                format!("{:>7} {}", "share", " ".repeat(self.bar)),
                theme.dim(),
            ),
        ]);
        line.extend(self.times.iter().map(|sort| time(*sort)));
        line
    }

    fn line(&self, row: &LayerRow, theme: Theme) -> Line<'static> {
        let time = |sort: Sort| {
            let text = match sort.number(row) {
                Some(nanos) if row.timing.runs > 0 => units::time(nanos as f64),
                _ => "-".into(),
            };
            format!("{text:>width$}", width = self.time)
        };
        let name_style = if row.is_named {
            Style::new()
        } else {
            theme.pending()
        };
        let backend = row.backend.as_deref().unwrap_or("-");
        let runs = units::amount(row.timing.runs as f64);
        let share = if row.measure == Measure::Wait {
            "waits".into()
        } else {
            format!("{:.1}%", 100.0 * row.share)
        };

        let mut line = Line::from(vec![
            Span::styled(fit(&row.name, self.name) + " ", name_style),
            Span::styled(fit(backend, self.backend), theme.dim()),
            Span::raw(format!("{runs:>7}{}{share:>7} ", time(Sort::Total))),
            Span::styled(fit(&bar(row.share, self.bar), self.bar), theme.accent()),
        ]);
        line.extend(self.times.iter().map(|sort| Span::raw(time(*sort))));
        line
    }
}
