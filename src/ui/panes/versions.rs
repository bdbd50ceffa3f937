//! The packet-version table, with a live count of each kind. A program that has not connected has its usage here.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::model::units;
use crate::store::{KindRow, Target};
use crate::ui::cursor::Cursor;
use crate::ui::pane::TargetContext;
use crate::ui::screen::Pane;
use crate::ui::theme::{BAD, DIM, STRONG};
use crate::ui::widgets::canvas::{Canvas, fit, note, widest};

pub(crate) use super::target::handle;

const HEADING_LINES: usize = 1;

pub(crate) fn line_count(target: &Target) -> usize {
    if target.has_connected() {
        HEADING_LINES + target.kinds.len()
    } else {
        usage(target).len()
    }
}

/// What the program and its children have used so far, and how it ended.
fn usage(target: &Target) -> Vec<Line<'static>> {
    let time = |nanos: u64| units::time(nanos as f64);
    let used = target.usage;
    let exit = target.exit.as_ref().map(|exit| match &exit.signal {
        Some(signal) => signal.clone(),
        None => format!("status {}", exit.status),
    });
    let rows = [
        ("ended with", exit),
        ("measured for", used.map(|used| time(used.wall_ns))),
        ("CPU time", used.map(|used| time(used.cpu_ns))),
        (
            "wait for a core",
            used.and_then(|used| used.core_wait_ns).map(time),
        ),
        (
            "peak memory",
            used.and_then(|used| used.peak_resident_bytes)
                .map(units::bytes),
        ),
        (
            "page faults",
            used.map(|used| units::amount(used.page_faults as f64)),
        ),
        ("processes", used.map(|used| used.processes.to_string())),
    ];
    let line = |(name, value): (&str, Option<String>)| {
        Some(Span::styled(format!("{name:16}"), DIM) + Span::raw(value?))
    };
    rows.into_iter().filter_map(line).collect()
}

pub(crate) fn prepare(cursor: &mut Cursor, cx: &TargetContext<'_>, area: Rect) {
    let fixed = HEADING_LINES * usize::from(cx.target.has_connected());
    let height = usize::from(area.height).saturating_sub(fixed);
    cursor.scroll_to_top(line_count(cx.target) - fixed, height);
}

pub(crate) fn draw(cursor: &Cursor, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    if !cx.target.has_connected() {
        return canvas
            .framed("Usage", [])
            .scrolled(usage(cx.target), cursor);
    }

    let mut rows = Vec::from_iter(cx.target.kinds.iter());
    let declared = rows.iter().filter(|row| row.version.is_some()).count();
    let title = if declared > 0 || rows.is_empty() {
        Pane::Versions.title()
    } else {
        "Packets"
    };
    let listed = note(declared > 0, format!("{declared} kinds"), DIM);
    let mut inside = canvas.framed(title, [listed]);
    if rows.is_empty() {
        return inside.explain("Waiting for its first packet.");
    }
    let count = |row: &KindRow| row.count_in + row.count_out;

    // If the table does not fit, put the busiest rows first. Sorting by order of magnitude keeps them from jumping
    // about.
    if HEADING_LINES + rows.len() > inside.height() {
        rows.sort_by_key(|row| std::cmp::Reverse(count(row).checked_ilog10()));
    }
    let code = widest(rows.iter().map(|row| row.kind.code()));
    let versions = rows.iter().filter_map(|row| row.version.as_deref());
    let version = widest(versions) + usize::from(declared > 0);
    let number = widest(rows.iter().map(|row| units::amount(count(row) as f64))).max(4);
    let name = inside.width().saturating_sub(code + version + number + 2);
    let undeclared = if declared > 0 { "-" } else { "" };

    // These two headings are wider than their cells, so they take room from the name's.
    let versions = if declared > 0 { "version" } else { "" };
    let last = format!("{versions} {:>number$}", "count");
    let first = format!("{:code$} packet", "id");
    let room = inside.width().saturating_sub(first.len());
    inside.line(0, Line::styled(format!("{first}{last:>room$}"), STRONG));

    let mut inside = inside.rows(HEADING_LINES..usize::MAX);
    inside.scrollbar(cursor);
    for (line, row) in rows[cursor.shown()].iter().enumerate() {
        let is_usual = declared == 0 || row.kind.id.is_none() || row.is_supported;
        let own_version = row.version.as_deref().unwrap_or(undeclared);
        let spans = vec![
            Span::styled(format!("{:code$} ", row.kind.code()), DIM),
            Span::raw(fit(row.kind.name, name)),
            Span::styled(format!("{own_version:>version$}"), DIM),
            Span::raw(format!(" {:>number$}", units::amount(count(row) as f64))),
        ];
        let style = if !is_usual {
            BAD
        } else if count(row) == 0 {
            DIM
        } else {
            Style::new()
        };
        inside.line(line, Line::from(spans).style(style));
    }
}
