//! Keeping up between keys: new scenes, and the background jobs that the screen needs.

use std::sync::Arc;

use super::app::{App, Effect};
use super::jobs::{Done, Job, Task};
use super::keymap::{Pane, Screen};
use super::recall::Recalled;
use crate::store::Topic;

impl App {
    /// Takes a new scene for the next frame, and passes on any warning that has come with it.
    pub(super) fn refresh(&mut self) {
        self.data.refresh();
        let (warning, end) = self.data.look(|engine| {
            let end = engine.store.journal.range().end;
            (
                engine
                    .store
                    .journal
                    .entries(self.warned..end)
                    .rfind(|entry| entry.topic == Topic::Warning)
                    .map(|entry| entry.text.clone()),
                end,
            )
        });
        self.warned = end;
        warning
            .into_iter()
            .for_each(|warning| self.complain(warning));
        if self.views.len() > self.data.scene.position.1 + 64 {
            self.data
                .look(|engine| self.views.retain(|id, _| engine.target(*id).is_some()));
        }
    }

    /// Starts the background work that the last frame has shown the need for.
    pub fn start_background_work(&mut self) -> Vec<Effect> {
        if let Some(filter) = self
            .data
            .filter
            .as_mut()
            .filter(|filter| !filter.is_indexing)
        {
            let gaps = filter.unindexed(&self.data.scene.extent);
            filter.is_indexing = !gaps.is_empty();
            let task = filter.is_indexing.then(|| Task::Index {
                query: Arc::clone(&filter.query),
                gaps,
            });
            self.effects
                .extend(task.map(|task| Effect::Start(Job::new(&self.data.engine, task).0)));
        }
        let screen = self.screen;
        let wanted = self.view().and_then(|(view, _)| match screen {
            Screen::Charts => view.charts.wanted.clone(),
            Screen::Layers => view.layers.wanted.clone(),
            _ => None,
        });
        if wanted.as_ref() != self.recalling.as_ref().map(|(recall, _)| recall) {
            self.recalling = wanted.map(|recall| {
                let (job, ticket) = Job::new(&self.data.engine, Task::Recall(recall.clone()));
                self.effects.push(Effect::Start(job));
                (recall, ticket)
            });
        }
        std::mem::take(&mut self.effects)
    }

    pub fn finish_job(&mut self, done: Done) -> Vec<Effect> {
        match done {
            Done::Cancelled => {}
            Done::Indexed(query, bitmaps) => {
                if let Some(filter) = self
                    .data
                    .filter
                    .as_mut()
                    .filter(|filter| Arc::ptr_eq(&filter.query, &query))
                {
                    // With nothing new, the rest of a frozen scene has been evicted: asking again would spin.
                    let has_more = bitmaps.len() > 1;
                    filter.is_indexing = bitmaps.is_empty() && self.data.frozen.is_some();
                    filter.add(bitmaps);
                    return if has_more {
                        self.start_background_work()
                    } else {
                        Vec::new()
                    };
                }
            }
            Done::Found(found) => match (self.searching.take(), found) {
                (None, _) => {}
                (_, None) => self.complain(format!(
                    "no packet {}has {}",
                    if self.data.filter.is_some() {
                        "within the filter "
                    } else {
                        ""
                    },
                    self.search.as_ref().map_or("", |query| &query.text)
                )),
                (_, Some(number)) if self.screen == Screen::Console => {
                    self.echo.at = Some(number);
                    self.go_to(Screen::Console, Pane::Echo);
                }
                (_, Some(number)) => {
                    self.packets.at = Some(number);
                    let query = self.search.clone();
                    self.inspect(|inspector, detail| {
                        query
                            .and_then(|query| query.place_in(&detail.bytes))
                            .into_iter()
                            .for_each(|at| inspector.go_to_byte(at, detail))
                    });
                    self.packets.at = Some(number);
                    self.go_to(Screen::Traffic, self.focus[Screen::Traffic as usize]);
                }
            },
            Done::Wrote(outcome) => {
                self.writing -= 1;
                match outcome {
                    Ok(text) => self.say(text),
                    Err(why) => self.complain(why),
                }
            }
            Done::Recalled(recall, found) => {
                match (self.views.get_mut(&recall.target), &recall.what) {
                    (Some(view), Recalled::Samples(..)) => {
                        view.charts.recalled = Some((recall, found.excerpts))
                    }
                    (Some(view), Recalled::Inferences(..)) => {
                        view.layers.recalled = Some((recall, found.inferences))
                    }
                    (None, _) => {}
                }
            }
        }
        Vec::new()
    }
}
