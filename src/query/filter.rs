//! The packet filter, which the Traffic screen's filter and search both use.

use rustc_hash::FxHashMap;

use super::term::{Context, Term};
use crate::engine::Shared;
use crate::script::{Syntax, SyntaxError};
use crate::store::Chunk;

/// Terms that must all hold.
#[derive(Clone, Debug)]
pub struct PacketFilter {
    pub(crate) text: String,
    /// Each term, with `false` if it was negated by `!`.
    terms: Vec<(Term, bool)>,
}

impl PacketFilter {
    pub(crate) const SYNTAX: &str =
        "text, hex, or target:N dir:in kind:NAME counter:ID len>N !term";

    /// Reads terms such as `dir:in len>64`. Other words are text, or hex, to look for.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let mut terms = Vec::new();
        let mut loose = Vec::new();
        for word in Syntax::split(text).unwrap_or_else(|_| vec![text.into()]) {
            let holds = !word.starts_with('!');
            let body = word.strip_prefix('!').unwrap_or(&word);
            match Term::parse(body)? {
                Some(term) => terms.push((term, holds)),
                None if !holds => terms.push((Term::contains(body)?, false)),
                None => loose.push(word),
            }
        }

        if !loose.is_empty() {
            terms.push((Term::contains(&loose.join(" "))?, true));
        } else if terms.is_empty() {
            terms.push((Term::contains(text)?, true));
        }

        // Put the cheap terms first, so that most packets are rejected before they are decoded or searched.
        terms.sort_by_key(|(term, _)| matches!(term, Term::Counter(_) | Term::Contains(..)));
        Ok(Self {
            text: text.trim().into(),
            terms,
        })
    }

    /// Whether the filter does nothing but search for some text or bytes.
    pub(crate) fn is_search(&self) -> bool {
        matches!(self.terms[..], [(Term::Contains(..), true)])
    }

    /// The offset in a packet of the text that the filter searches for.
    pub(crate) fn place_in(&self, bytes: &[u8]) -> Option<usize> {
        self.terms.iter().find_map(|term| match term {
            (Term::Contains(regex, _), true) => regex.find(bytes).map(|found| found.start()),
            _ => None,
        })
    }

    /// Calls `found` with the place in the chunk of each packet that matches.
    pub(crate) fn scan(&self, engine: &Shared, chunk: &Chunk, mut found: impl FnMut(usize)) {
        // By connection, since the sources of one target have different dissectors.
        let mut contexts = FxHashMap::default();
        // A streak is consecutive packets of one kind. This has each term's answer, if the whole streak shares it.
        let mut alike = Vec::new();
        for (target, run) in chunk.runs() {
            let context = contexts
                .entry(run.conn)
                .or_insert_with(|| Context::of(engine, target, run.framing));
            let mut streak = None;
            let mut is_possible = false;
            context.in_run.clear();
            for (number, packet) in run.packets() {
                // Terms that depend only on a packet's kind are evaluated once for each streak.
                let tag = Some(run.framing.tag(packet.bytes));
                if streak != tag {
                    streak = tag;
                    alike.clear();
                    for (nth, (term, _)) in self.terms.iter().enumerate() {
                        alike.push(term.for_kind(nth, context, packet, run.bytes));
                    }
                    is_possible = self
                        .terms
                        .iter()
                        .zip(&alike)
                        .all(|((_, holds), alike)| *alike != Some(!holds));
                }
                let mut terms = self.terms.iter().enumerate();
                if is_possible
                    && terms.all(|(nth, (term, holds))| {
                        alike[nth].unwrap_or_else(|| term.for_packet(nth, context, packet))
                            == *holds
                    })
                {
                    found((number.0 - chunk.numbers.start.0) as usize);
                }
            }
        }
    }
}
