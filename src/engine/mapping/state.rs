//! Merges the state of a target's sources: their identities, handshakes, lists of counters and selections.

use super::{MAX_NETWORKS, Mapper, Mapping, SourceMap};
use crate::engine::selections::{Share, merge};
use crate::host::FactSink;
use crate::model::{Fact, Identity, Listing, PacketNo, Phase, Selection};

impl<S: FactSink> Mapper<'_, S> {
    /// Takes a fact about the state of a source's conversation, of which the target has only one.
    /// Selections and listings are merged. For the rest, the main source speaks for the target.
    pub(super) fn merge_state(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        let is_main = self.source == self.mapping.main;
        let listing = self.mapping.listing();
        let share = &mut self.mapping.sources[self.source].share;
        match *fact {
            Fact::Asked(selection) => {
                share.ask(selection);
                self.mapping.forget_closed_selections();
                let asked = self.mapping.merged(|share| &share.asked);
                self.sink.fact(packet, &Fact::Asked(&asked));
            }
            Fact::Granted(selection) => {
                share.grant(selection);
                self.mapping.is_grant_held = true;
            }
            Fact::Listed(own) => {
                share.listing = own;
                let merged = self.mapping.listing();
                if is_main || merged != listing {
                    self.sink.fact(packet, &Fact::Listed(merged));
                }
            }
            _ if is_main => self.sink.fact(packet, fact),
            _ => {}
        }

        // The target has not answered until each of its sources has, or has closed.
        let is_awaited = |share: &Share| share.is_unanswered && !share.is_closed;
        if self.mapping.is_grant_held && !self.mapping.shares().any(is_awaited) {
            self.mapping.is_grant_held = false;
            let granted = self.mapping.merged(|share| &share.granted);
            self.sink.fact(packet, &Fact::Granted(&granted));
        }
    }

    /// As [`merge_state`](Self::merge_state), for a carried application, whose state is not the target's.
    pub(super) fn follow_carried(&mut self, number: i64, fact: &Fact<'_>) {
        match *fact {
            Fact::Identified(identity) => {
                let name = self.mapping.unique_name(identity);
                if let Some(carried) = self.mapping.sources[self.source].carried.get_mut(&number) {
                    carried.name = name;
                }
            }
            Fact::Phase(Phase::Closed) => {
                self.mapping.sources[self.source].carried.remove(&number);
            }
            _ => {}
        }
    }
}

impl Mapping {
    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.main_first().map(|index| &self.sources[index].share)
    }

    fn merged(&self, field: fn(&Share) -> &Option<Selection>) -> Selection {
        merge(self.shares().filter_map(|share| field(share).as_ref()))
    }

    fn forget_closed_selections(&mut self) {
        for SourceMap { share, .. } in &mut self.sources {
            if share.is_closed {
                (share.asked, share.granted) = (None, None);
            }
        }
    }

    /// The target's list of counters is complete once every open source's is.
    pub(in crate::engine) fn listing(&self) -> Listing {
        let open = || self.shares().filter(|share| !share.is_closed);
        [Listing::Awaited, Listing::Overdue]
            .into_iter()
            .find(|listing| open().any(|share| share.listing == *listing))
            .unwrap_or(Listing::Complete)
    }

    /// A name such as `camera[412]`, or `camera[412] #2` for a second runtime in that process.
    fn unique_name(&mut self, identity: &Identity) -> String {
        let program = identity.process.rsplit('/').next().unwrap_or_default();
        let name = format!("{program}[{}]", identity.pid.unwrap_or(0));
        if self.names.len() >= MAX_NETWORKS as usize {
            return name;
        }
        let uses = self.names.entry(name.clone()).or_default();
        *uses += 1;
        match *uses {
            1 => name,
            nth => format!("{name} #{nth}"),
        }
    }
}
