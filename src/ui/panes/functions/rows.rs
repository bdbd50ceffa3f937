//! The lines of the table: its headings, and the functions, modules or threads that are in sight.

use std::ops::Range;

use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::RowsOf;
use super::listing::Listing;
use crate::model::units;
use crate::ui::Theme;
use crate::ui::panes::grid::{Shape, Sheet, time};

const MOST_MODULE: usize = 28;

/// The headings, and then the rows that are `shown`.
pub(super) fn lines(
    listing: &Listing,
    rows_of: RowsOf,
    shown: Range<usize>,
    width: usize,
    theme: Theme,
) -> Vec<Line<'static>> {
    let sheet = match rows_of {
        RowsOf::Functions => functions(listing, shown, width),
        RowsOf::Modules => modules(listing, shown),
        RowsOf::Threads => threads(listing, shown),
    };
    sheet.lines(width, theme)
}

fn functions(listing: &Listing, shown: Range<usize>, width: usize) -> Sheet {
    let digest = &listing.digest;
    let is_by_total = listing.arrangement.is_by_total;
    let rows = listing.rows[shown].iter().map(|row| {
        let function = digest.function(row.id);
        let cells = vec![
            function.module.to_string(),
            row.own.to_string(),
            units::percent(digest.share(row.own)),
            row.total.to_string(),
            units::percent(digest.share(row.total)),
        ];
        let sorted_by = if is_by_total { row.total } else { row.own };
        (
            function.short_name.to_string(),
            cells,
            digest.share(sorted_by),
        )
    });

    let digits = digest.samples().to_string().len().max(6);
    let module_width = listing.widest_module.min(width / 6).clamp(8, MOST_MODULE);
    let [own, total] = if is_by_total {
        ["self", "total▾"]
    } else {
        ["self▾", "total"]
    };
    Sheet {
        heading: "function",
        widest_name: listing.widest_name,
        columns: vec![
            ("module", Shape::Word, module_width, 3),
            (own, Shape::Number, digits, 0),
            ("share", Shape::Number, 6, 1),
            (total, Shape::Number, digits, 0),
            ("share", Shape::Number, 6, 2),
        ],
        rows: rows.collect(),
    }
}

fn modules(listing: &Listing, shown: Range<usize>) -> Sheet {
    let digest = &listing.digest;
    let modules = listing.modules();
    let rows = modules[shown].iter().map(|(module, own)| {
        let share = digest.share(*own);
        (
            module.to_string(),
            vec![own.to_string(), units::percent(share)],
            share,
        )
    });
    Sheet {
        heading: "module",
        widest_name: listing.widest_module,
        columns: vec![
            ("self", Shape::Number, 9, 0),
            ("share", Shape::Number, 6, 1),
        ],
        rows: rows.collect(),
    }
}

fn threads(listing: &Listing, shown: Range<usize>) -> Sheet {
    let threads = &listing.digest.threads;
    let samples = threads.iter().map(|row| row.samples).sum::<u64>().max(1);
    let rows = Vec::from_iter(listing.threads()[shown].iter().map(|row| {
        let share = row.samples as f64 / samples as f64;
        let cells = vec![
            row.task.thread.to_string(),
            row.task.process.to_string(),
            row.cpu_ns.map_or("-".into(), time),
            row.samples.to_string(),
            units::percent(share),
        ];
        (row.name.as_deref().unwrap_or("-").to_owned(), cells, share)
    }));
    Sheet {
        heading: "thread",
        widest_name: rows
            .iter()
            .map(|(name, ..)| name.width())
            .max()
            .unwrap_or(0),
        columns: vec![
            ("tid", Shape::Number, 7, 2),
            ("pid", Shape::Number, 7, 4),
            ("CPU time", Shape::Number, 9, 0),
            ("samples", Shape::Number, 8, 1),
            ("share", Shape::Number, 6, 3),
        ],
        rows,
    }
}
