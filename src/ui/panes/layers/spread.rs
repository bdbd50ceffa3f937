//! One layer's runs as pictures: in the order in which they came, and by how long they took.

use ratatui::text::Span;

use super::latency::label;
use crate::model::{LayerId, NetworkId, units};
use crate::store::{Column, Profile, Timing, Window};
use crate::ui::panes::Canvas;
use crate::ui::panes::grid::time;
use crate::ui::panes::plot::{self, Chart};

/// The most inferences that are looked through, which bounds how long the engine is locked.
const MOST_RUNS: usize = 4096;

/// A layer's runs.
#[derive(Debug, Default)]
pub(super) struct Spread {
    /// Of the inferences that are still kept whole, oldest first.
    recent: Vec<u64>,
    /// Of all that are counted: each duration, and how often.
    counts: Vec<(u64, u64)>,
}

impl Spread {
    /// `window` holds the inferences that are counted.
    pub(super) fn of(
        profile: &Profile,
        network: NetworkId,
        layer: LayerId,
        window: Option<Window>,
    ) -> Self {
        let mut recent = Vec::new();
        let mut place = 0;
        for inference in profile.recent().iter().rev().take(MOST_RUNS) {
            let is_counted = window
                .zip(inference.start())
                .is_some_and(|(window, start)| window.contains(start));
            if inference.network != network || !is_counted {
                continue;
            }
            // A layer nearly always has the same place in each inference.
            let runs = &inference.runs;
            if runs.get(place).is_none_or(|run| run.layer != Some(layer)) {
                let Some(found) = runs.iter().position(|run| run.layer == Some(layer)) else {
                    continue;
                };
                place = found;
            }
            recent.push(runs[place].nanos);
        }
        recent.reverse();

        let counts = profile
            .counted()
            .layer(layer)
            .map(|layer| layer.timings.counts());
        Self {
            recent,
            counts: counts.unwrap_or_default(),
        }
    }

    /// Its time in each inference.
    pub(super) fn draw_runs(&self, canvas: &mut Canvas<'_>, timing: &Timing) {
        let theme = canvas.theme;
        let runs = self.recent.len();
        let which = if (runs as u64) < timing.runs {
            "last"
        } else {
            "all"
        };
        let note = Span::styled(
            format!("{which} {}", units::count(runs, "run")),
            theme.dim(),
        );
        let mut inside = canvas.framed("Over time", [note]);

        let width = plot::columns(inside.width());
        let column = |x: usize| {
            let start = x * runs / width;
            let some = self
                .recent
                .get(start..((x + 1) * runs / width).max(start + 1))?;
            Some(Column {
                min: *some.iter().min()? as f64,
                max: *some.iter().max()? as f64,
                mean: some.iter().map(|nanos| *nanos as f64).sum::<f64>() / some.len() as f64,
            })
        };
        Chart {
            columns: &Vec::from_iter((0..width).map(column)),
            from_zero: true,
            label: &label,
            style: theme.series(1),
            cursor: None,
        }
        .draw(&mut inside);
    }

    /// How many runs took how long. The last bar also holds those beyond the 99th percentile.
    pub(super) fn draw_distribution(&self, canvas: &mut Canvas<'_>, timing: &Timing) {
        let theme = canvas.theme;
        let mut inside = canvas.framed("Distribution", []);
        let width = inside.width();
        let height = inside.height().saturating_sub(1);
        if width == 0 || timing.runs == 0 {
            return;
        }

        let span = timing.p99_ns.saturating_sub(timing.min_ns).max(1) as f64;
        // With a bar for each cell, few runs would look like a comb.
        let bins = (2 * self.counts.len().isqrt()).clamp(1, width);
        let mut counts = vec![0; bins];
        for (nanos, count) in &self.counts {
            let place = nanos.saturating_sub(timing.min_ns) as f64 / span * bins as f64;
            counts[(place as usize).min(bins - 1)] += count;
        }
        let bars = Vec::from_iter((0..width).map(|cell| counts[cell * bins / width]));

        let tallest = bars.iter().copied().max().unwrap_or(0).max(1);
        for row in 0..height {
            let below = 8 * (height - 1 - row) as u64;
            let glyph = |count: &u64| {
                let eighths = (count * 8 * height as u64).div_ceil(tallest);
                [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█']
                    [eighths.saturating_sub(below).min(8) as usize]
            };
            inside.line(
                row,
                Span::styled(String::from_iter(bars.iter().map(glyph)), theme.accent()),
            );
        }

        let least = time(timing.min_ns);
        let beyond = if timing.p99_ns < timing.worst_ns {
            " and over"
        } else {
            ""
        };
        let most = time(timing.p99_ns) + beyond;
        let axis = format!("{least} {most:>0$}", width.saturating_sub(least.len() + 1));
        inside.line(height, Span::styled(axis, theme.dim()));
    }
}
