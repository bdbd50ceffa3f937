//! Everything that the Layers screen shows of one network. It is computed once for each change, and
//! under brief locks, so that a large network does not hold up ingest.

use std::sync::Arc;

use super::TargetExcerpt;
use super::breakdown::{self, Answers, Group, Grouping};
use super::busy_threads::BusyThreads;
use super::tables::layers::LayerColumns;
use super::whole_run::WholeRun;
use crate::engine::Shared;
use crate::model::{NetworkId, Phase, TargetId};
use crate::store::{NetworkTable, Profile, TargetData};

/// The layers whose quantiles are worked out under one lock: about a millisecond's worth.
const LAYERS_AT_ONCE: usize = 256;

/// Which network, and which of its inferences.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    pub(crate) target: TargetId,
    /// The network's id in the store. An excerpt numbers its networks separately.
    pub(crate) network: NetworkId,
    /// The chosen range. Absent for all the inferences that the store counts.
    pub(crate) excerpt: Option<Arc<TargetExcerpt>>,
    /// How many times the user has reset the statistics; `None` if they cover the whole capture.
    pub(crate) restarts: Option<u64>,
}

impl PartialEq for Subject {
    fn eq(&self, other: &Self) -> bool {
        let key = |subject: &Self| {
            let excerpt = subject.excerpt.as_ref().map(Arc::as_ptr);
            (subject.target, subject.network, excerpt, subject.restarts)
        };
        key(self) == key(other)
    }
}

impl Subject {
    /// Calls `look` with the profile that holds the subject, and the network's id in that profile.
    pub(crate) fn look<T>(
        &self,
        engine: &Shared,
        look: impl FnOnce(&Profile, NetworkId) -> Option<T>,
    ) -> Option<T> {
        self.look_at_target(engine, |data, network| look(&data.profile, network))
    }

    /// As [`look`](Self::look), with all of the target's data.
    pub(crate) fn look_at_target<T>(
        &self,
        engine: &Shared,
        look: impl FnOnce(&TargetData, NetworkId) -> Option<T>,
    ) -> Option<T> {
        match &self.excerpt {
            Some(excerpt) => look(&excerpt.data, excerpt.network(self.network)?),
            None => look(engine.lock().targets.get(self.target)?, self.network),
        }
    }
}

/// A network's table, with the sentences, totals and columns that are derived from it.
#[derive(Debug)]
pub(crate) struct Overview {
    pub(crate) subject: Subject,
    /// The tables' edition when this was read. A later edition means that this is out of date.
    pub(crate) edition: u64,
    /// The table's network and inferences are numbered as in the store, even for a range.
    pub(crate) table: NetworkTable,
    /// The number of the slowest inference.
    pub(crate) slowest: Option<u64>,
    /// The phases of all the target's networks together.
    pub(crate) run: Option<WholeRun>,
    pub(crate) busy_threads: Vec<BusyThreads>,
    pub(crate) answers: Answers,
    pub(crate) kinds: Vec<Group>,
    pub(crate) backends: Vec<Group>,
    pub(crate) kernels: Vec<Group>,
    pub(crate) columns: LayerColumns,
}

impl Overview {
    /// Absent if there is no such network.
    pub(crate) fn read(engine: &Shared, subject: Subject) -> Option<Self> {
        let (mut table, mut slowest, edition, times) =
            subject.look_at_target(engine, |data, network| {
                let counted = data.profile.counted();
                let slowest = counted.slowest(network).map(|inference| inference.number);
                Some((
                    counted.table_without_quantiles(network)?,
                    slowest,
                    data.tables_edition(),
                    data.preview_layer_times(),
                ))
            })?;
        let times = times.settle(true);
        times.add_to(&mut table);
        for rows in table.layers.chunks_mut(LAYERS_AT_ONCE) {
            subject.look(engine, |profile, _| {
                profile.counted().add_quantiles(rows);
                Some(())
            })?;
        }

        if let Some(excerpt) = &subject.excerpt {
            table.id = subject.network;
            table.numbers = table
                .numbers
                .and_then(|(first, last)| excerpt.number(first).zip(excerpt.number(last)));
            slowest = slowest.and_then(|number| excerpt.number(number));
        }
        let (run, busy_threads) = subject.look_at_target(engine, |data, _| {
            let has_ended = data.target.exit.is_some() || data.target.phase == Phase::Closed;
            Some((
                WholeRun::of(data, has_ended),
                BusyThreads::of(&data.threads, &times),
            ))
        })?;
        Some(Self {
            answers: breakdown::answers(&table, run.as_ref(), "a range (m)"),
            kinds: breakdown::groups_and_outside(&table, Grouping::Kind),
            backends: breakdown::groups_and_outside(&table, Grouping::Backend),
            kernels: breakdown::groups(&table, Grouping::Kernel),
            columns: LayerColumns::of(&table),
            run,
            busy_threads,
            subject,
            edition,
            table,
            slowest,
        })
    }

    pub(crate) fn groups(&self, grouping: Grouping) -> &[Group] {
        match grouping {
            Grouping::Kind => &self.kinds,
            Grouping::Backend => &self.backends,
            Grouping::Kernel => &self.kernels,
        }
    }
}
