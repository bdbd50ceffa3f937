//! Two charts of one layer's runs: their durations in order, and a histogram.

use ratatui::text::Span;

use crate::model::{LayerId, NetworkId, units};
use crate::store::{Column, Profile, Timing, Window};
use crate::ui::theme::{ACCENT, DIM};
use crate::ui::widgets::canvas::Canvas;
use crate::ui::widgets::grid::time;
use crate::ui::widgets::plot::{self, Chart};

/// The most inferences that are looked through, which bounds how long the engine is locked.
const MOST_RUNS: usize = 4096;

/// A layer's runs.
#[derive(Debug, Default)]
pub(super) struct Spread {
    /// The layer's duration in each inference that the store still has in full, oldest first.
    recent: Vec<u64>,
    /// A histogram of all counted runs: each duration, and how often it occurred.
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
            // Try the previous inference's index first, since a layer nearly always has the same place in each.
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

        let counted = profile.counted().layer(layer);
        let counts = counted.map_or(Vec::new(), |layer| layer.timings.counts());
        Self { recent, counts }
    }

    /// Charts the layer's duration in each inference.
    pub(super) fn draw_runs(&self, canvas: &mut Canvas<'_>, timing: &Timing) {
        let runs = self.recent.len();
        let which = if (runs as u64) < timing.runs {
            "last"
        } else {
            "all"
        };
        let note = Span::styled(format!("{which} {}", units::count(runs, "run")), DIM);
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
        Chart::of_times(&Vec::from_iter((0..width).map(column)), None).draw(&mut inside);
    }

    /// How many runs took how long. The last bar also holds those beyond the 99th percentile.
    pub(super) fn draw_distribution(&self, canvas: &mut Canvas<'_>, timing: &Timing) {
        let mut inside = canvas.framed("Distribution", []);
        let width = inside.width();
        let height = inside.height().saturating_sub(1);
        if width == 0 || timing.runs == 0 {
            return;
        }

        let span = timing.p99_ns.saturating_sub(timing.min_ns).max(1) as f64;
        // Use about twice the square root of the number of values as bins. More would leave gaps between the bars.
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
                match eighths.saturating_sub(below).min(8) as usize {
                    0 => ' ',
                    level => plot::LEVELS[level - 1],
                }
            };
            let glyphs = String::from_iter(bars.iter().map(glyph));
            inside.line(row, Span::styled(glyphs, ACCENT));
        }

        let least = time(timing.min_ns);
        let beyond = if timing.p99_ns < timing.worst_ns {
            " and over"
        } else {
            ""
        };
        let most = time(timing.p99_ns) + beyond;
        let axis = format!("{least} {most:>0$}", width.saturating_sub(least.len() + 1));
        inside.line(height, Span::styled(axis, DIM));
    }
}
