//! Each inference's time, and where the waterfall's stands among them.

use ratatui::text::Span;

use crate::model::units;
use crate::store::{Plot, Window};
use crate::ui::App;
use crate::ui::panes::plot::{self, Chart};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane};

/// It shows what the table and the waterfall have prepared.
pub(crate) const HANDLERS: Handlers = Handlers {
    takes_focus: false,
    ..Handlers::drawing(draw)
};

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, _)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let title = Pane::Latency.title();
    let layers = &view.layers;
    let table = layers.table.as_ref();
    let (Some(table), Some(window)) = (table, table.and_then(|table| table.window)) else {
        return canvas
            .framed(title, [])
            .explain("Each inference's time shows here.");
    };

    let time = |name, nanos: u64| {
        Span::styled(format!("{name} {}", units::time(nanos as f64)), theme.dim())
    };
    let timing = table.inferences;
    let mut inside = canvas.framed(
        title,
        [time("median", timing.median_ns), time("p99", timing.p99_ns)],
    );
    let columns = plot::columns(inside.width());
    let height = inside.height().saturating_sub(1);
    let charted = app.data.with_target(|target_data| {
        let latency = target_data.profile.latency(table.id)?;
        // The table's window also covers an inference that was stamped far ahead.
        let end = window
            .end
            .min(latency.window()?.end.plus(timing.worst_ns as i64));
        let window = Window { end, ..window };
        Some((window, latency.plot(window, columns)))
    });
    let (window, plot) = charted.unwrap_or((window, Plot::default()));

    let cursor = layers
        .inference
        .and(layers.shown.as_ref())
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
