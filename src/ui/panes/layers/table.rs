//! The table of a network's layers.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Layers;
use crate::model::{Measure, NetworkId, Phase, units};
use crate::store::{LayerRow, Target};
use crate::ui::data::Data;
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::{bar, fit};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sort {
    #[default]
    Total,
    Mean,
    Median,
    P99,
    Worst,
    /// The network's own.
    Order,
    Name,
    Backend,
    Runs,
}

impl Sort {
    const ALL: [Self; 9] = [
        Self::Total,
        Self::Mean,
        Self::Median,
        Self::P99,
        Self::Worst,
        Self::Order,
        Self::Name,
        Self::Backend,
        Self::Runs,
    ];

    pub(crate) fn next(self) -> Self {
        Self::ALL[(self as usize + 1) % Self::ALL.len()]
    }

    fn heading(self) -> &'static str {
        [
            "total", "mean", "median", "p99", "worst", "order", "layer", "backend", "runs",
        ][self as usize]
    }

    fn number(self, row: &LayerRow) -> Option<u64> {
        let t = row.timing;
        [
            Some(t.total_ns),
            Some(t.mean_ns),
            Some(t.median_ns),
            Some(t.p99_ns),
            Some(t.worst_ns),
            None,
            None,
            None,
            Some(t.runs),
        ][self as usize]
    }

    /// Numbers go largest first, and text from A.
    fn compare(self, a: &LayerRow, b: &LayerRow) -> std::cmp::Ordering {
        match self {
            Self::Name => a.name.cmp(&b.name),
            Self::Backend => a.backend.cmp(&b.backend),
            Self::Order | Self::Runs => self.number(b).cmp(&self.number(a)),
            _ => a
                .rank(self.number(a).unwrap_or(0))
                .cmp(&b.rank(self.number(b).unwrap_or(0))),
        }
    }
}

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

impl Layers {
    pub(crate) fn draw_table(&mut self, canvas: &mut Canvas<'_>, target: &Target, data: &Data) {
        let theme = canvas.theme;
        let Some(table) = self.table(data) else {
            return canvas.framed("Layers", []).explain(why_empty(target));
        };
        let place = (data.scene.networks > 1)
            .then(|| format!(" ({}/{})", table.id.0 + 1, data.scene.networks));
        let incomplete = (table.incomplete > 0).then(|| format!("{} incomplete", table.incomplete));
        let unnamed = table.layers.iter().any(|row| !row.is_named)
            && target.abilities.timeline
            && target.phase != Phase::Closed;
        let notes = [
            Span::raw(format!("{}{}", table.name, place.unwrap_or_default())),
            Span::raw(units::count(table.inferences.runs, "inference")),
            Span::styled(incomplete.unwrap_or_default(), theme.bad()),
            Span::styled(
                if unnamed {
                    "t twice fetches the names"
                } else {
                    ""
                },
                theme.pending(),
            ),
            Span::styled(
                if self.sort == Sort::Order {
                    "in network order"
                } else {
                    ""
                },
                theme.accent(),
            ),
        ];
        let mut pane = canvas.framed("Layers", notes);
        let caveats = caveat_lines(target, table.id, pane.width());
        let height = pane.height() - caveats.len().min(pane.height() / 2);
        for (nth, line) in caveats.into_iter().enumerate() {
            pane.line(height + nth, Span::styled(line, theme.bad()));
        }
        let mut inside = pane.rows(0..height);
        let mut rows: Vec<_> = table.layers.iter().collect();
        rows.sort_by(|a, b| self.sort.compare(a, b));
        if self.is_reversed {
            rows.reverse();
        }
        // Columns go from the right as room runs out; what is left over goes to the name, then the bar.
        let backend = rows
            .iter()
            .filter_map(|row| row.backend.as_deref())
            .map(str::width)
            .max()
            .unwrap_or(0)
            .clamp(7, 10);
        let widest = rows
            .iter()
            .map(|row| row.name.width())
            .max()
            .unwrap_or(0)
            .max(8);
        let least = widest.clamp(11, 20) + 5;
        let times = &TIMES
            [..(inside.width().saturating_sub(FIXED + backend + least) / TIME).min(TIMES.len())];
        let room = inside
            .width()
            .saturating_sub(FIXED + backend + 2 + TIME * times.len());
        let name = widest.min(room.saturating_sub(3));
        // A wide screen spaces the times out, and keeps them near enough to the names to read across.
        let time_width = TIME + ((room - name).saturating_sub(WIDE_BAR) / (times.len() + 1)).min(3);
        let bar_width = (room - name - (time_width - TIME) * (times.len() + 1)).min(WIDE_BAR);

        let heading = |sort: Sort, text: String| {
            Span::styled(
                text,
                if sort == self.sort {
                    theme.accent().bold()
                } else {
                    theme.dim()
                },
            )
        };
        let is_descending =
            !matches!(self.sort, Sort::Order | Sort::Name | Sort::Backend) != self.is_reversed;
        let word = |sort: Sort| {
            format!(
                "{}{}",
                sort.heading(),
                if sort != self.sort {
                    ""
                } else if is_descending {
                    "↓"
                } else {
                    "↑"
                }
            )
        };
        let mut headings = vec![
            heading(Sort::Name, fit(&word(Sort::Name), name) + " "),
            heading(Sort::Backend, fit(&word(Sort::Backend), backend)),
            heading(Sort::Runs, format!("{:>7}", word(Sort::Runs))),
            heading(Sort::Total, format!("{:>time_width$}", word(Sort::Total))),
            Span::styled(format!("{:>7} {:bar_width$}", "share", ""), theme.dim()),
        ];
        headings.extend(
            times
                .iter()
                .map(|sort| heading(*sort, format!("{:>time_width$}", word(*sort)))),
        );
        inside.line(0, headings);

        let shown = self
            .rows
            .window(rows.len(), inside.height().saturating_sub(1));
        inside.rows(1..usize::MAX).scrollbar(&shown, rows.len());
        for (nth, row) in rows[shown.clone()].iter().enumerate() {
            let time = |sort: Sort| {
                format!(
                    "{:>time_width$}",
                    sort.number(row)
                        .filter(|_| row.timing.runs > 0)
                        .map_or("-".into(), |ns| units::time(ns as f64))
                )
            };
            let share = if row.measure == Measure::Wait {
                "waits".into()
            } else {
                format!("{:.1}%", 100.0 * row.share)
            };
            let mut line = Line::from(vec![
                Span::styled(
                    fit(&row.name, name) + " ",
                    if row.is_named {
                        Style::new()
                    } else {
                        theme.pending()
                    },
                ),
                Span::styled(
                    fit(row.backend.as_deref().unwrap_or("-"), backend),
                    theme.dim(),
                ),
                Span::raw(format!(
                    "{:>7}{}{share:>7} ",
                    units::amount(row.timing.runs as f64),
                    time(Sort::Total)
                )),
                Span::styled(fit(&bar(row.share, bar_width), bar_width), theme.accent()),
            ]);
            line.extend(times.iter().map(|sort| Span::raw(time(*sort))));
            // A reversed bar would read as its opposite, so the cursor marks only the name.
            if shown.start + nth == self.rows.index {
                line.spans[0].style = theme.cursor(inside.has_focus);
            }
            inside.line(nth + 1, line);
        }
    }
}
