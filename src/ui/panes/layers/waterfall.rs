//! One inference, layer by layer, and where it stands among all of them.

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Layers;
use crate::model::{Inference, Measure, NetworkId, units};
use crate::store::{NetworkTable, Plot, Window};
use crate::ui::data::Data;
use crate::ui::keymap::Way;
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::{bar, fit};
use crate::ui::panes::plot::{self, Chart};
use crate::ui::recall::{Recall, Recalled};

/// The network's inference at `number` or, failing that, the nearest on that side; if `all` reaches so far.
fn nearest<'a>(
    all: impl DoubleEndedIterator<Item = &'a Inference> + Clone,
    network: NetworkId,
    (number, way): (u64, Way),
) -> Option<&'a Inference> {
    let reaches = all.clone().next()?.number <= number && number <= all.clone().next_back()?.number;
    let mut own = all.filter(|inference| reaches && inference.network == network);
    if way == Way::Forth {
        own.find(|inference| inference.number >= number)
    } else {
        own.rfind(|inference| inference.number <= number)
    }
}

impl Layers {
    /// Finds the inference to show: among the newest, the slowest, or those read again.
    fn look_up(&mut self, table: &NetworkTable, data: &Data) {
        let Some(((_, last), target)) = table.numbers.zip(data.target()) else {
            return self.shown = None;
        };
        let wanted = self.inference.unwrap_or((last, Way::Back));
        if self
            .shown
            .as_ref()
            .is_some_and(|shown| (shown.network, shown.number) == (table.id, wanted.0))
        {
            return;
        }
        let recalled = self
            .recalled
            .as_ref()
            .and_then(|(_, inferences)| nearest(inferences.iter(), table.id, wanted));
        self.shown = recalled.cloned().or_else(|| {
            data.inspect(|target_data| {
                let (recent, slowest) = (
                    target_data.profile.recent(),
                    target_data.profile.slowest(table.id),
                );
                let place = recent.partition_point(|inference| inference.number < wanted.0);
                let near = if wanted.1 == Way::Forth {
                    recent.range(place.saturating_sub(1)..)
                } else {
                    recent.range(..recent.len().min(place + 1))
                };
                slowest
                    .filter(|slowest| slowest.number == wanted.0)
                    .or_else(|| nearest(near, table.id, wanted))
                    .cloned()
            })
        });
        let recall = Recall {
            target: target.id,
            what: Recalled::Inferences(table.id, wanted.0),
        };
        match &self.shown {
            Some(shown) => self.inference = self.inference.map(|(_, way)| (shown.number, way)),
            None => {
                self.wanted = Some(recall).filter(|recall| {
                    self.recalled
                        .as_ref()
                        .is_none_or(|(done, _)| done != recall)
                })
            }
        }
    }

    pub(crate) fn draw_waterfall(&mut self, canvas: &mut Canvas<'_>, data: &Data) {
        let theme = canvas.theme;
        self.wanted = None;
        let table = self.table(data);
        if let Some(table) = &table {
            self.look_up(table, data);
        }
        let Some((inference, (start, nanos))) = self
            .shown
            .as_ref()
            .and_then(|shown| Some((shown, shown.whole?)))
        else {
            return canvas
                .framed("Waterfall", [])
                .explain(match (&self.wanted, self.inference) {
                    (Some(_), _) => "Reading that inference again…",
                    (None, Some(_)) => {
                        "That inference has been evicted. G shows the newest, and w the slowest."
                    }
                    (None, None) => "Waiting for an inference to finish.",
                });
        };
        let is_slowest = table
            .as_ref()
            .is_some_and(|table| table.inferences.worst_ns == nanos);
        let is_enqueued = table
            .iter()
            .flat_map(|table| &table.layers)
            .any(|row| row.measure == Measure::Enqueue);
        let notes = [
            Span::raw(units::time(nanos as f64)),
            Span::styled(if is_enqueued { "enqueue times" } else { "" }, theme.bad()),
            Span::styled(if is_slowest { "slowest" } else { "" }, theme.bad()),
            Span::styled(
                if self.inference.is_some() {
                    "G newest"
                } else {
                    "newest"
                },
                theme.dim(),
            ),
        ];
        let mut inside = canvas.framed(&format!("Inference {}", inference.number), notes);
        let shown = self.spans.window(inference.spans.len(), inside.height());
        inside.scrollbar(&shown, inference.spans.len());
        let spans = &inference.spans[shown.clone()];
        let names = data.inspect(|target_data| {
            Some(
                spans
                    .iter()
                    .map(|span| {
                        match (
                            target_data.profile.measure(span.layer),
                            target_data.profile.layer_name(span.layer),
                        ) {
                            (Measure::Wait, name) => format!("wait: {name}"),
                            (Measure::Work | Measure::Enqueue, name) => name.to_owned(),
                        }
                    })
                    .collect::<Vec<_>>(),
            )
        });
        let widest = table
            .iter()
            .flat_map(|table| &table.layers)
            .map(|row| row.name.width())
            .max()
            .unwrap_or(0);
        let name_width = widest.min(inside.width() / 3);
        let (track, whole) = (
            inside.width().saturating_sub(name_width + 9),
            nanos.max(1) as f64,
        );
        for (nth, (span, name)) in spans.iter().zip(names.unwrap_or_default()).enumerate() {
            let offset = ((span.start.since(start) as f64 / whole * track as f64).round() as usize)
                .min(track.saturating_sub(1));
            let share = (span.nanos.max(1) as f64 / whole)
                .min((track - offset) as f64 / track.max(1) as f64);
            let is_current = inside.has_focus && shown.start + nth == self.spans.index;
            let line = Line::from(vec![
                Span::styled(
                    fit(&name, name_width),
                    if is_current {
                        theme.cursor(true)
                    } else {
                        Default::default()
                    },
                ),
                Span::raw(format!("{:>8} ", units::time(span.nanos as f64))),
                Span::styled("·".repeat(offset), theme.dim()),
                Span::styled(
                    bar(share, track),
                    if span.layer.is_some() {
                        theme.accent()
                    } else {
                        theme.pending()
                    },
                ),
            ]);
            inside.line(nth, line);
        }
    }

    pub(crate) fn draw_latency(&self, canvas: &mut Canvas<'_>, data: &Data) {
        let theme = canvas.theme;
        let Some((table, window)) = self
            .table(data)
            .and_then(|table| table.window.map(|window| (table, window)))
        else {
            return canvas
                .framed("Latency", [])
                .explain("Each inference's time shows here.");
        };
        let time = |name, nanos: u64| {
            Span::styled(format!("{name} {}", units::time(nanos as f64)), theme.dim())
        };
        let timing = table.inferences;
        let mut inside = canvas.framed(
            "Latency",
            [time("median", timing.median_ns), time("p99", timing.p99_ns)],
        );
        let (columns, height) = (
            plot::columns(inside.width()),
            inside.height().saturating_sub(1),
        );
        let charted = data.inspect(|target_data| {
            let latency = target_data.profile.latency(table.id)?;
            // The table's window also covers an inference that was stamped far ahead.
            let end = window
                .end
                .min(latency.window()?.end.plus(timing.worst_ns as i64));
            let window = Window { end, ..window };
            Some((window, latency.plot(window, columns)))
        });
        let (window, plot) = charted.unwrap_or((window, Plot::default()));
        let cursor = self
            .inference
            .and(self.shown.as_ref())
            .and_then(|shown| shown.whole)
            .map(|(start, _)| window.column_of(start, columns));
        let label = |nanos| {
            if nanos == 0.0 {
                "0".into()
            } else {
                units::time(nanos)
            }
        };
        Chart {
            columns: &plot.columns,
            from_zero: true,
            label: &label,
            style: theme.series(1),
            cursor,
        }
        .draw(&mut inside.rows(0..height));
        inside.line(
            height,
            plot::time_axis(window, window.start, inside.width()).style(theme.dim()),
        );
    }
}
