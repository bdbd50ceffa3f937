//! The tables of what a target said about itself, and of its findings.

use crate::export::document::Table;
use crate::model::{Counter, units};
use crate::query::tables::CellKind::{Name, Number, Prose, Word};
use crate::query::tables::{Schema, text};
use crate::store::{Finding, KindRow, Target};

pub(in crate::export) fn properties(target: &Target) -> Table {
    let rows = target.properties().map(|(name, value)| vec![name, value]);
    Table::new(vec![(Name, ""), (Prose, "")], rows.collect())
}

fn packet_kinds() -> Schema<'static, KindRow> {
    let mut all = Schema::<KindRow>::new();
    all.add(Word, "code", None, |row| text(row.kind.code()));
    all.add(Word, "packet", None, |row| text(row.kind.name));
    all.add(Word, "version", None, |row| {
        text(row.version.as_deref().unwrap_or("-"))
    });
    all.add(Number, "in", None, |row| text(row.count_in));
    all.add(Number, "out", None, |row| text(row.count_out));
    all
}

/// The packet versions that the target says it supports.
pub(in crate::export) fn versions(target: &Target) -> Table {
    let rows = target.kinds.iter().filter(|row| row.version.is_some());
    Table::of(&packet_kinds().only(&["code", "packet", "version"]), rows)
}

/// The kinds of packet that were sent or received.
pub(super) fn packets(target: &Target) -> Table {
    let is_seen = |row: &&KindRow| row.count_in + row.count_out > 0;
    Table::of(&packet_kinds(), target.kinds.iter().filter(is_seen))
}

/// The counters that the target offers.
pub(in crate::export) fn directory(target: &Target) -> Table {
    let mut all = Schema::<Counter>::new();
    all.add(Number, "id", None, |row| text(row.id));
    all.add(Name, "category", None, |row| text(&row.info.category));
    all.add(Name, "name", None, |row| text(row.label()));
    all.add(Word, "class", None, |row| text(row.info.class.name()));
    all.add(
        Prose,
        "units and notes",
        None,
        |Counter { info, .. }| {
            let mut notes = Vec::from_iter(info.units.clone());
            if info.multiplier != 1.0 {
                notes.push(format!("x{}", units::exact(1, info.multiplier)));
            }
            if let Some(set) = &info.set {
                notes.push(format!("set {} of {}", set.name, set.slots));
            }
            notes.extend(info.symbol.clone());
            text(notes.join(", "))
        },
    );
    Table::of(&all, target.in_order().map(|(_, counter, _)| counter))
}

pub(super) fn findings<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Table {
    let mut all = Schema::<Finding>::new();
    all.add(Word, "kind", None, |row| text(row.kind.name()));
    all.add(Number, "times", None, |row| text(row.count));
    all.add(Word, "first at", None, |row| {
        text(row.packet.map_or(String::new(), |at| format!("#{at}")))
    });
    all.add(Prose, "what", None, |row| text(&row.message));
    Table::of(&all, findings)
}
