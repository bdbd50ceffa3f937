//! gatord's external sources, which carry annotate streams.

use super::Values;
use crate::host::Facts;
use crate::host::annotate::Context;
use crate::host::apc::catalog::Catalog;
use crate::model::{FindingKind, units};
use crate::wire::{Framing, MAX_UNFINISHED, Oversized, Piece, annotate};

const MAX_SOURCES: usize = 1024;

impl Values {
    /// Without `bytes`, the source has closed.
    pub(super) fn read_source(
        &mut self,
        source: i64,
        bytes: Option<&[u8]>,
        catalog: &mut Catalog,
        facts: &mut Facts<'_>,
    ) {
        let Values {
            sources,
            streams,
            clock,
            ..
        } = self;
        let Some(bytes) = bytes else {
            sources.remove(source);
            return streams.close(source, &mut catalog.series_table, facts);
        };
        if sources.get(source).is_none() {
            if sources.len() >= MAX_SOURCES {
                return facts.report(
                    FindingKind::Limit,
                    "external sources",
                    format_args!("a capture may have {MAX_SOURCES} external sources at once"),
                );
            }
            sources.open(source, Framing::AnnotateGreeting);
        }
        let has_greeted = sources
            .get(source)
            .is_some_and(|splitter| splitter.framing() == Framing::Annotate);
        let is_annotate = has_greeted || bytes.starts_with(annotate::GREETING_START);
        sources.feed(source, bytes, |piece| match piece {
            Piece::Packets { framing, bytes, .. } => {
                let context = Context {
                    series_table: &mut catalog.series_table,
                    global_keys: &mut catalog.keys,
                    shift_ns: clock.annotate,
                    facts,
                };
                streams.read(source, framing, bytes, None, context);
            }
            Piece::Skipped {
                start: Some(oversized),
                ..
            } => report_skipped(source, oversized, facts),
            Piece::Lost(why) if is_annotate => facts.report(
                FindingKind::Malformed,
                ("source framing", source),
                format_args!("external source {source}: {why}"),
            ),
            // Other sources, such as ftrace, stay opaque.
            Piece::Skipped { .. } | Piece::Lost(_) => {}
        });
        if let Some((source, _)) = sources.over_budget() {
            sources.abandon(source);
            let most = MAX_UNFINISHED >> 20;
            facts.report(
                FindingKind::Limit,
                ("unfinished messages", source),
                format_args!(
                    "external source {source} is dropped: unfinished messages exceed {most} MiB"
                ),
            );
        }
    }
}

fn report_skipped(source: i64, oversized: Oversized, facts: &mut Facts<'_>) {
    let (name, size) = (oversized.kind.name, units::bytes(oversized.len));
    let message = format_args!(
        "external source {source}: {name}: {size} is over the limit of 16 MiB, so it is skipped"
    );
    facts.report(FindingKind::Limit, ("message size", source, name), message);
}
