//! What happens between keys: taking new snapshots, and starting and finishing background jobs.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::app::{App, Effect};
use super::jobs::{Done, Task, TaskResult};
use super::registry::TargetView;
use super::screen::Pane;
use crate::model::Counter;
use crate::query::{Bitmap, IndexState, PacketFilter, Recall, RecallKind, Recalled};
use crate::store::{TargetData, Topic};

/// How many views of dropped targets may pile up before they are removed, which takes the engine's lock.
const SPARE_VIEWS: usize = 64;

impl App {
    /// Takes a new snapshot for the next frame, and passes on any warning that has come with it.
    pub(super) fn refresh(&mut self) {
        // Check this before taking the snapshot, so that `has_loaded` implies a snapshot of the whole file.
        let loading = self.source.loading.as_ref();
        let has_loaded = loading.is_some_and(|(read, _)| read.load(Ordering::Relaxed) == u64::MAX);
        self.cx.data.refresh();
        if has_loaded && std::mem::take(&mut self.is_opening) {
            self.go_to_answer();
        }

        let engine = Arc::clone(&self.cx.data.engine);
        let engine = engine.lock();
        let journal = &engine.store.journal;
        let mut unseen = journal.entries(self.warned..journal.range().end);
        self.warned = journal.range().end;
        if let Some(warning) = unseen.rfind(|entry| entry.topic == Topic::Warning) {
            self.show_error(&warning.text);
        }

        let views = &mut self.panes.views;
        if views.len() > self.cx.data.snapshot.targets + SPARE_VIEWS {
            views.retain(|id, _| engine.target(*id).is_some());
        }
    }

    /// Shows the target and the screen that say the most about a file. One with no measurements stays on the Console.
    fn go_to_answer(&mut self) {
        type HasAnswer = fn(&TargetData) -> bool;
        /// From the most telling to the least.
        const ANSWERS: [(Pane, HasAnswer); 3] = [
            (Pane::Layers, |data| {
                data.target.inferences > 0 || !data.profile.recent().is_empty()
            }),
            (Pane::Functions, |data| !data.stacks.is_empty()),
            (Pane::Charts, |data| {
                let mut sampled = data.target.series().filter(|(.., stats)| stats.count > 0);
                // Our own counters are in every local recording, even one that was made to look at a handshake.
                let is_telling =
                    |counter: &Counter| !counter.id.is_of_process() || !data.target.has_connected();
                !data.spans.is_empty() || sampled.any(|(_, counter, _)| is_telling(counter))
            }),
        ];
        let answer = self.cx.data.read_engine(|engine| {
            ANSWERS.into_iter().find_map(|(pane, has_answer)| {
                let data = engine.targets.iter().find(|data| has_answer(data))?;
                Some((data.target.id, pane))
            })
        });
        if let Some((target, pane)) = answer {
            self.cx.data.show(target);
            self.go_to(pane);
        }
    }

    /// Starts the background work that the last frame has shown the need for.
    pub fn start_background_work(&mut self) -> Vec<Effect> {
        self.start_indexing();
        if let Ok(TargetView { panes, .. }) = self.view() {
            let overview = panes.layers.overviews.start().map(Task::Overview);
            let digest = panes.functions.digests.start().map(Task::Digest);
            for task in overview.into_iter().chain(digest) {
                self.start(task);
            }
        }

        let wanted = self.panes.wanted_replay(&self.cx);
        if wanted.as_ref() != self.recalling.as_ref().map(|(recall, _)| recall) {
            // Replacing the guard cancels the replay that is no longer wanted.
            self.recalling =
                wanted.map(|recall| (recall.clone(), self.start(Task::Recall(recall))));
        }
        std::mem::take(&mut self.effects)
    }

    fn start_indexing(&mut self) {
        let Some(index) = &mut self.cx.data.filter else {
            return;
        };
        if index.state != IndexState::Idle {
            return;
        }

        let gaps = index.unindexed(&self.cx.data.snapshot.extent);
        if !gaps.is_empty() {
            index.state = IndexState::Running;
            let task = Task::Index(Arc::clone(&index.filter), gaps);
            self.start(task);
        }
    }

    /// Takes in what a job has found, and returns any job that follows from it.
    pub fn finish_job(&mut self, done: Done) -> Vec<Effect> {
        match done.result {
            TaskResult::Cancelled => {}
            TaskResult::Indexed(filter, bitmaps) => self.finish_indexing(&filter, bitmaps),
            TaskResult::Found(found) => self.finish_search(found),
            TaskResult::Recalled(recall, found) => self.finish_recall(recall, found),
            TaskResult::Overview(target, overview) => {
                if let Some(view) = self.panes.views.get_mut(&target) {
                    view.panes.layers.overviews.finish(overview, done.cost);
                }
            }
            TaskResult::Digest(target, digest) => {
                if let Some(view) = self.panes.views.get_mut(&target) {
                    view.panes.functions.digests.finish(digest, done.cost);
                }
            }
            TaskResult::Wrote(outcome) => {
                self.writing -= 1;
                match outcome {
                    Ok(text) => self.say(text),
                    Err(why) => self.show_error(why),
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn finish_indexing(&mut self, filter: &Arc<PacketFilter>, bitmaps: Vec<Bitmap>) {
        let Some(index) = &mut self.cx.data.filter else {
            return;
        };
        if !Arc::ptr_eq(&index.filter, filter) {
            return;
        }

        let is_exhausted = bitmaps.is_empty() && self.cx.data.frozen.is_some();
        index.state = if is_exhausted {
            IndexState::Exhausted
        } else {
            IndexState::Idle
        };
        let has_more = bitmaps.len() > 1;
        index.add(bitmaps);
        if has_more {
            self.start_indexing();
        }
    }

    fn finish_recall(&mut self, recall: Recall, found: Recalled) {
        let Some(TargetView { panes, range, .. }) = self.panes.views.get_mut(&recall.target) else {
            return;
        };
        match recall.what {
            RecallKind::Samples(..) => panes.charts.recalled = Some((recall, found.excerpts)),
            RecallKind::Inferences(..) => {
                panes.layers.inference.recalled = Some((recall, found.inferences))
            }
            RecallKind::TargetExcerpt(_) => range.finish(&recall, found.excerpt),
        }
    }
}
