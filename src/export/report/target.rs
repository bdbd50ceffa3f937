//! What a target said of itself, as tables.

use crate::export::document::Column::{Name, Number, Prose, Word};
use crate::export::document::Table;
use crate::model::units;
use crate::store::{KindRow, Target};

pub(in crate::export) fn properties(target: &Target) -> Table {
    Table::new(
        [Name(""), Prose("")],
        target.properties().map(|(name, value)| [name, value]),
    )
}

fn version(row: &KindRow) -> String {
    row.version.clone().unwrap_or("-".into())
}

/// Its packet-version table.
pub(in crate::export) fn versions(target: &Target) -> Table {
    let rows = target.kinds.iter().filter(|row| row.version.is_some());
    Table::new(
        [Word("code"), Word("packet"), Word("version")],
        rows.map(|row| [row.kind.code(), row.kind.name.into(), version(row)]),
    )
}

/// The sorts of packet that went by.
pub(super) fn packets(target: &Target) -> Table {
    let rows = target
        .kinds
        .iter()
        .filter(|row| row.count_in + row.count_out > 0);
    Table::new(
        [
            Word("code"),
            Word("packet"),
            Word("version"),
            Number("in"),
            Number("out"),
        ],
        rows.map(|row| {
            [
                row.kind.code(),
                row.kind.name.into(),
                version(row),
                row.count_in.to_string(),
                row.count_out.to_string(),
            ]
        }),
    )
}

pub(in crate::export) fn directory(target: &Target) -> Table {
    let rows = target.in_order().map(|(_, counter, _)| {
        let info = &counter.info;
        let mut notes = Vec::from_iter(info.units.clone());
        if info.multiplier != 1.0 {
            notes.push(format!("x{}", units::exact(1, info.multiplier)));
        }
        if let Some(set) = &info.set {
            notes.push(format!("set {} of {}", set.name, set.slots));
        }
        notes.extend(info.symbol.clone());

        [
            counter.id.to_string(),
            info.category.to_string(),
            counter.label(),
            info.class.name().into(),
            notes.join(", "),
        ]
    });
    Table::new(
        [
            Number("id"),
            Name("category"),
            Name("name"),
            Word("class"),
            Prose("units and notes"),
        ],
        rows,
    )
}

pub(super) fn findings(target: &Target) -> Table {
    let rows = target.findings.iter().map(|finding| {
        let packet = finding.packet.map(|packet| format!("#{packet}"));
        [
            finding.kind.name().into(),
            finding.count.to_string(),
            packet.unwrap_or_default(),
            finding.message.clone(),
        ]
    });
    Table::new(
        [
            Word("kind"),
            Number("times"),
            Word("first at"),
            Prose("what"),
        ],
        rows,
    )
}
