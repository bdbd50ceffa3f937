//! What is known of the layer that the user has opened.

use std::sync::Arc;

use ratatui::style::Style;
use ratatui::text::Line;

use super::spread::Spread;
use crate::model::{LayerId, Measure, units};
use crate::query::breakdown::Rate;
use crate::query::tables::layers::{LayerColumns, LayerLine};
use crate::query::{Overview, breakdown};
use crate::store::{LayerRow, Timing};
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::theme::{BAD, DIM, STRONG};
use crate::ui::widgets::canvas::{wrap, wrap_figures};

#[derive(Debug)]
pub(super) struct OpenLayer {
    pub(super) id: LayerId,
    /// The cursor in the list of neighbours and kernels.
    pub(super) cursor: Cursor,
    /// `None` while the current overview has no such layer.
    pub(super) detail: Option<LayerDetail>,
    /// The line of the pane on which the list's rows begin.
    pub(super) first_row: usize,
}

/// The layer's figures, as of one overview.
#[derive(Debug)]
pub(super) struct LayerDetail {
    pub(super) overview: Arc<Overview>,
    pub(super) row: LayerRow,
    pub(super) spread: Spread,
    pub(super) related: Vec<Related>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Relation {
    Producer,
    Consumer,
    Kernel,
}

/// A neighbouring layer, or one of the layer's kernels.
#[derive(Debug)]
pub(super) struct Related {
    pub(super) relation: Relation,
    /// `None` for a kernel.
    pub(super) id: Option<LayerId>,
    pub(super) name: String,
    pub(super) timing: Timing,
}

impl LayerDetail {
    pub(super) fn read(id: LayerId, overview: &Arc<Overview>, data: &Data) -> Option<Self> {
        let table = &overview.table;
        let row_of = |id| table.layers.get(table.place_of(id)?);
        let row = row_of(id)?;
        let (spread, producers, consumers) =
            overview.subject.look(&data.engine, |profile, network| {
                let layer = profile.layer(id)?;
                let spread = Spread::of(profile, network, id, table.window);
                Some((spread, layer.producers.clone(), layer.consumers.clone()))
            })?;

        let mut related = Vec::new();
        for (relation, word, ids) in [
            (Relation::Producer, "from", producers),
            (Relation::Consumer, "to", consumers),
        ] {
            let mut rows: Vec<_> = ids.into_iter().filter_map(row_of).collect();
            rows.sort_by_key(|row| row.kind.is_constant());
            related.extend(rows.into_iter().map(|row| Related {
                relation,
                id: row.id,
                name: format!("{word:<6} {}", row.name),
                timing: row.timing,
            }));
        }
        related.extend(row.kernels.iter().map(|(name, timing)| Related {
            relation: Relation::Kernel,
            id: None,
            name: format!("kernel {name}"),
            timing: *timing,
        }));
        Some(Self {
            overview: Arc::clone(overview),
            row: row.clone(),
            spread,
            related,
        })
    }

    /// What is known of the layer, in sentences.
    pub(super) fn facts(&self, width: usize) -> Vec<Line<'static>> {
        let row = &self.row;
        let mut lines = wrap(&row.name, "", width, STRONG);
        let backend = breakdown::backend_name(row);
        let share = breakdown::share_text(row.share, Measure::Work);
        let what = format!(
            "{} on {backend}{}, with {share}.",
            row.kind,
            row.measure.suffix()
        );
        lines.extend(wrap_figures(&what, width));
        let runs = runs_sentence(&self.overview.columns, &row.timing);
        lines.extend(wrap_figures(&runs, width));

        let mut add = |text: &str, style| lines.extend(wrap(text, "", width, style));
        let Some(operator) = &row.operator else {
            let layers = &self.overview.table.layers;
            if layers.iter().all(|row| row.operator.is_none()) {
                add("--model FILE.tflite says what it computes.", DIM);
            }
            return lines;
        };

        let mut shapes = format!(
            "{} to {}, {}",
            operator.input_shape, operator.output_shape, operator.data_type
        );
        for (word, sizes) in [("kernel", operator.kernel), ("stride", operator.stride)] {
            if let Some([height, width]) = sizes {
                shapes += &format!(", {word} {height}x{width}");
            }
        }
        add(&(shapes + "."), Style::new());

        if operator.macs > 0 {
            let rates = &self.overview.columns.rates;
            let mut work = format!("{} MACs", units::rough(operator.macs));
            if let Some(rate) = Rate::of(row) {
                work += &format!(" at {rate}");
            }
            if let Some(relative) = rates.get(row) {
                let percent = 100.0 * relative;
                work += &format!(", {percent:.0}% of what is usual for {} here", row.kind);
            }
            if rates.is_slow_for_its_size(row) {
                add(&(work + ": slow for its size."), BAD);
            } else {
                add(&(work + "."), Style::new());
            }
        } else if let Some(rate) = Rate::of(row) {
            let elements = units::rough(operator.elements());
            add(&format!("{elements} elements at {rate}."), Style::new());
        }
        lines
    }
}

fn runs_sentence(columns: &LayerColumns, timing: &Timing) -> String {
    if timing.runs == 0 {
        return "It has not run.".into();
    }
    let line = LayerLine::of_times("", timing);
    let titles = ["first", "min", "median", "mean", "p99", "worst"];
    let mut times = Vec::new();
    for column in columns.layers().only(&titles).0 {
        if column.is_on_screen {
            times.push(format!("{} {}", column.title, (column.cell)(&line).text));
        }
    }
    let runs = units::count(timing.runs, "run");
    format!("{runs}: {}.", times.join(", "))
}
