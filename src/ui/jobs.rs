//! Work that is too long for a keystroke, and so runs on a thread of its own.

use std::io;
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::data::{self, Bitmap, Query};
use super::keymap::Way;
use crate::capture::replay_history;
use crate::engine::{Engine, Record, Shared, Tap};
use crate::export::{Export, Format};
use crate::model::{
    ConnId, Counter, Fact, Inference, NetworkId, PacketNo, Sample, SeriesId, TargetId, units,
};
use crate::store::{Excerpt, Retention, Subject, Target, Window};

/// How many inferences are fetched on each side of the wanted one.
const NEIGHBOURS: usize = 64;

/// Cancels its job when dropped.
#[derive(Debug, Default)]
pub struct Ticket(Arc<AtomicBool>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct Job {
    engine: Shared,
    task: Task,
    cancel: Arc<AtomicBool>,
}

pub enum Task {
    Index { query: Arc<Query>, gaps: Vec<Range<PacketNo>> },
    Find { query: Arc<Query>, filter: Option<Arc<Query>>, from: PacketNo, end: PacketNo, way: Way },
    Write { path: PathBuf, format: Format, force: bool },
    Recall(Recall),
}

/// Detail that the store has summarised away, to be had by reading the packets again.
#[derive(Clone, Debug, PartialEq)]
pub struct Recall {
    pub target: TargetId,
    pub what: Recalled,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Recalled {
    Samples(Window, Vec<(SeriesId, Counter)>),
    /// The inferences of a network around this number.
    Inferences(NetworkId, u64),
}

#[derive(Debug, Default)]
pub struct Recollection {
    /// In the order of the series that were asked for.
    pub excerpts: Vec<Excerpt>,
    pub inferences: Vec<Inference>,
}

pub enum Done {
    Indexed(Arc<Query>, Vec<Bitmap>),
    Found(Option<PacketNo>),
    Wrote(Result<String, String>),
    Recalled(Recall, Recollection),
    Cancelled,
}

impl Job {
    pub(super) fn new(engine: &Shared, task: Task) -> (Self, Ticket) {
        let ticket = Ticket::default();
        (Self { engine: Arc::clone(engine), task, cancel: Arc::clone(&ticket.0) }, ticket)
    }

    pub fn is_writer(&self) -> bool {
        matches!(self.task, Task::Write { .. })
    }

    pub fn run(self) -> Done {
        let Self { engine, task, cancel } = self;
        let done = match task {
            Task::Index { query, gaps } => {
                return Done::Indexed(Arc::clone(&query), data::index(&engine, &query, gaps));
            }
            Task::Write { path, format, force } => return Done::Wrote(write(&engine, &path, format, force)),
            Task::Find { query, filter, from, end, way } => {
                Done::Found(data::find(&engine, &query, filter.as_deref(), (from, end), way, &cancel))
            }
            Task::Recall(recall) => {
                let recollection = recollect(&engine, &recall, &cancel).unwrap_or_default();
                Done::Recalled(recall, recollection)
            }
        };
        if cancel.load(Ordering::Relaxed) { Done::Cancelled } else { done }
    }
}

fn write(engine: &Shared, path: &std::path::Path, format: Format, force: bool) -> Result<String, String> {
    let export = Export::create(path, format, force)
        .and_then(|export| export.run(|receiver| replay_history(engine, receiver), || true));
    let exported = export.map_err(|why| why.to_string())?;
    let missing =
        (exported.missing > 0).then(|| format!("; {} evicted before are missing", exported.missing));
    Ok(format!(
        "wrote {} from {}{}",
        path.display(),
        units::count(exported.packets, "packet"),
        missing.unwrap_or_default()
    ))
}

fn recollect(engine: &Shared, recall: &Recall, cancel: &AtomicBool) -> io::Result<Recollection> {
    let conns: Vec<ConnId> = {
        let store = &engine.lock().store;
        store
            .connections
            .iter()
            .filter(|(_, life)| life.target == Some(recall.target))
            .map(|(conn, _)| *conn)
            .collect()
    };
    let found = Arc::new(Mutex::new(Recollection::default()));
    if let Recalled::Samples(window, counters) = &recall.what {
        found.lock().excerpts =
            counters.iter().map(|(_, counter)| Excerpt::new(*window, &counter.info)).collect();
    }
    let mut replayer = Engine::new(Retention::Totals, None);
    replayer.add_tap(Collector {
        what: recall.what.clone(),
        places: Vec::new(),
        found: Arc::clone(&found),
        later: 0,
    });
    replay_history(engine, &mut |record| match record {
        _ if cancel.load(Ordering::Relaxed) => ControlFlow::Break(()),
        Record::Open { conn, .. } | Record::Data { conn, .. } | Record::Close { conn, .. }
            if conns.binary_search(conn).is_err() =>
        {
            ControlFlow::Continue(())
        }
        _ => replayer.replay(record),
    })?;
    Ok(std::mem::take(&mut found.lock()))
}

struct Collector {
    what: Recalled,
    /// By the replay's own series, which may be numbered otherwise: which excerpt it feeds.
    places: Vec<Option<usize>>,
    found: Arc<Mutex<Recollection>>,
    /// How many inferences after the wanted one have been seen.
    later: usize,
}

impl Tap for Collector {
    fn samples(&mut self, _: &Target, samples: &[Sample]) {
        let excerpts = &mut self.found.lock().excerpts;
        for sample in samples {
            if let Some(Some(place)) = self.places.get(sample.series.index()) {
                excerpts[*place].add(*sample);
            }
        }
    }

    fn fact(&mut self, _: &Subject, _: Option<PacketNo>, fact: &Fact<'_>) {
        let found = &mut *self.found.lock();
        match (fact, &self.what) {
            (Fact::Counter(series, counter), Recalled::Samples(_, wanted)) => {
                self.places.resize(self.places.len().max(series.index() + 1), None);
                self.places[series.index()] = wanted.iter().position(|(_, wanted)| wanted == *counter);
            }
            (Fact::Observed(series, observation), _) => {
                if let Some(Some(place)) = self.places.get(series.index()) {
                    found.excerpts[*place].observe(*observation);
                }
            }
            (Fact::Restart(series), _) => self
                .places
                .get(series.index())
                .into_iter()
                .flatten()
                .for_each(|place| found.excerpts[*place].restart()),
            (Fact::Inference(inference), Recalled::Inferences(network, number))
                if inference.network == *network && inference.whole.is_some() =>
            {
                if found.inferences.len() > 2 * NEIGHBOURS {
                    found.inferences.remove(0);
                }
                found.inferences.push((*inference).clone());
                self.later += usize::from(inference.number > *number);
            }
            _ => {}
        }
    }

    fn is_done(&self) -> bool {
        match self.what {
            Recalled::Samples(..) => self.found.lock().excerpts.iter().all(Excerpt::is_complete),
            Recalled::Inferences(..) => self.later >= NEIGHBOURS,
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
