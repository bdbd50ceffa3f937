//! Keeping up between keys: new snapshots, and the background jobs that the screen needs.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::app::{App, Effect};
use super::jobs::{CancelGuard, Done, Job, Task, TaskResult};
use super::table::{Pane, Screen};
use crate::query::{Bitmap, IndexState, PacketFilter, Recall, RecallKind, Recalled};
use crate::store::Topic;

/// How many views of targets that have been dropped may gather before they are cleared out.
const SPARE_VIEWS: usize = 64;

impl App {
    /// Takes a new snapshot for the next frame, and passes on any warning that has come with it.
    pub(super) fn refresh(&mut self) {
        // Looked at first, so that the snapshot is of the whole file.
        let loading = self.source.loading.as_ref();
        let has_loaded = loading.is_some_and(|(read, _)| read.load(Ordering::Relaxed) == u64::MAX);
        self.data.refresh();
        if has_loaded && std::mem::take(&mut self.is_opening) {
            self.lead_to_layers();
        }

        let warning = self.data.read_engine(|engine| {
            let unseen = self.warned..engine.store.journal.range().end;
            self.warned = unseen.end;
            let newest = engine
                .store
                .journal
                .entries(unseen)
                .rfind(|entry| entry.topic == Topic::Warning);
            newest.map(|entry| entry.text.clone())
        });
        if let Some(warning) = warning {
            self.show_error(warning);
        }

        if self.views.len() > self.data.snapshot.targets + SPARE_VIEWS {
            self.data
                .read_engine(|engine| self.views.retain(|id, _| engine.target(*id).is_some()));
        }
    }

    /// The Console has little to show of a file that holds only layer timings.
    fn lead_to_layers(&mut self) {
        let Some(target) = self.data.target() else {
            return;
        };
        if self.data.snapshot.networks == 0 || target.stats.iter().any(|stats| stats.count > 0) {
            return;
        }

        if target.counters.is_empty() {
            self.go_to(Screen::Layers, Pane::Layers);
        } else {
            self.show_message("this capture has layer timings and no samples: 3 shows the layers");
        }
    }

    /// Asks the event loop to run `task`.
    pub(super) fn start(&mut self, task: Task) -> CancelGuard {
        let (job, guard) = Job::new(&self.data.engine, task);
        self.effects.push(Effect::Start(job));
        guard
    }

    /// Starts the background work that the last frame has shown the need for.
    pub fn start_background_work(&mut self) -> Vec<Effect> {
        self.start_indexing();
        let view = self
            .data
            .target()
            .and_then(|target| self.views.get_mut(&target.id));
        if let Some(subject) = view.and_then(|view| view.layers.overviews.take_wanted()) {
            self.start(Task::Overview(subject));
        }

        if let Some(target) = self.data.target()
            && let Some(view) = self.views.get_mut(&target.id)
            && let Some(request) = view.functions.digests.take_wanted()
        {
            self.start(Task::Digest(request));
        }

        let running = self.recalling.as_ref().map(|(recall, _)| recall);
        if self.wanted.as_ref() != running {
            self.recalling = None;
            if let Some(recall) = self.wanted.clone() {
                let guard = self.start(Task::Recall(recall.clone()));
                self.recalling = Some((recall, guard));
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn start_indexing(&mut self) {
        let Some(index) = &mut self.data.filter else {
            return;
        };
        if index.state != IndexState::Idle {
            return;
        }

        let gaps = index.unindexed(&self.data.snapshot.extent);
        if !gaps.is_empty() {
            index.state = IndexState::Running;
            let task = Task::Index(Arc::clone(&index.filter), gaps);
            self.start(task);
        }
    }

    /// Takes in what a job has found, and returns any job that follows from it.
    pub fn finish_job(&mut self, done: Done) -> Vec<Effect> {
        match done.0 {
            TaskResult::Cancelled => {}
            TaskResult::Indexed(filter, bitmaps) => self.finish_indexing(&filter, bitmaps),
            TaskResult::Found(found) => self.finish_search(found),
            TaskResult::Recalled(recall, found) => self.finish_recall(recall, found),
            TaskResult::Overview(target, overview) => {
                if let Some(view) = self.views.get_mut(&target) {
                    view.layers
                        .overviews
                        .finish(overview.map(|overview| *overview));
                }
            }
            TaskResult::Digest(target, digest) => {
                if let Some(view) = self.views.get_mut(&target) {
                    view.functions.digests.finish(digest);
                }
            }
            TaskResult::Wrote(outcome) => {
                self.writing -= 1;
                match outcome {
                    Ok(text) => self.show_message(text),
                    Err(why) => self.show_error(why),
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn finish_indexing(&mut self, filter: &Arc<PacketFilter>, bitmaps: Vec<Bitmap>) {
        let Some(index) = &mut self.data.filter else {
            return;
        };
        if !Arc::ptr_eq(&index.filter, filter) {
            return;
        }

        let is_exhausted = bitmaps.is_empty() && self.data.frozen.is_some();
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
        let Some(view) = self.views.get_mut(&recall.target) else {
            return;
        };
        match recall.what {
            RecallKind::Samples(..) => view.charts.recalled = Some((recall, found.excerpts)),
            RecallKind::Inferences(..) => view.layers.recalled = Some((recall, found.inferences)),
            RecallKind::Portion(_) => view.range.finish(&recall, found.portion),
        }
    }
}
