//! Spans from an NPU's backend, which reports each job as an entity with a name, a start and an end, but no type.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host::Facts;
use crate::model::{Fact, FindingKind, Span, Timestamp};
use crate::wire::armnn::timeline::Guid;

/// At this many, the entities that never started are forgotten: most are not jobs.
const MAX_OPEN: usize = 4096;

#[derive(smart_default::SmartDefault)]
pub(super) struct NamedEvents {
    /// Each name, with its start once that has come.
    open: FxHashMap<Guid, (Arc<str>, Option<Timestamp>)>,
    #[default = "NPU"]
    lane: Arc<str>,
}

impl NamedEvents {
    pub(super) fn name(&mut self, entity: Guid, name: &Arc<str>, facts: &mut Facts<'_>) {
        if self.open.len() >= MAX_OPEN {
            self.open.retain(|_, (_, start)| start.is_some());
            if self.open.len() >= MAX_OPEN / 2 {
                let message = format_args!(
                    "over {} named events had not ended, and are not counted",
                    MAX_OPEN / 2
                );
                facts.report(FindingKind::Limit, "named events", message);
                self.open.clear();
            }
        }
        self.open.insert(entity, (Arc::clone(name), None));
    }

    /// An entity with a type is a layer, a network or the like.
    pub(super) fn forget(&mut self, entity: Guid) {
        self.open.remove(&entity);
    }

    /// Takes an entity's start or end. False if the entity is not one of these.
    pub(super) fn take(
        &mut self,
        entity: Guid,
        is_end: bool,
        time: Timestamp,
        facts: &mut Facts<'_>,
    ) -> bool {
        let Some((_, start)) = self.open.get_mut(&entity) else {
            return false;
        };
        if !is_end {
            *start = Some(time);
        } else if let Some((name, Some(start))) = self.open.remove(&entity) {
            let lane = Arc::clone(&self.lane);
            facts.tell(Fact::Span(&Span {
                name,
                lane,
                start,
                end: time.max(start),
                thread: None,
            }));
        }
        true
    }
}
