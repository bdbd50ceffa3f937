//! One process's markers, text and jobs, each put on a named track.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host::Facts;
use crate::model::text::{MAX_TEXT, clean};
use crate::model::{Fact, FindingKind, Mark, Timestamp};
use crate::wire::annotate::Message;

/// The most names, and the most unfinished jobs, that one process may have.
const MOST: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Named {
    Channel { tid: u32, channel: i64 },
    View(i64),
    Track { view: i64, track: i64 },
}

#[derive(Default)]
pub(crate) struct Marks {
    names: FxHashMap<Named, Arc<str>>,
    /// By view and job.
    unfinished: FxHashMap<(i64, i64), Mark>,
}

impl Marks {
    pub(crate) fn weight(&self) -> usize {
        (self.names.len() + self.unfinished.len()) * MAX_TEXT / 4
    }

    #[inline(never)]
    pub(crate) fn read(
        &mut self,
        message: Message<'_>,
        tid: u32,
        shift_ns: i64,
        facts: &mut Facts<'_>,
    ) {
        let instant = |time: Timestamp, track: Arc<str>, text| {
            Some(Mark {
                time: time.plus(shift_ns),
                nanos: None,
                track,
                text: clean(text),
            })
        };

        let mark = match message {
            Message::ChannelName { channel, name } => {
                return self.name(Named::Channel { tid, channel }, name, facts);
            }
            Message::ViewName { view, name } => return self.name(Named::View(view), name, facts),
            Message::Track { view, track, name } => {
                return self.name(Named::Track { view, track }, name, facts);
            }
            Message::Marker { time, text } => instant(time, "markers".into(), text),
            Message::Image { time, caption } => instant(time, "images".into(), caption),
            // Empty text only ends the text before it.
            Message::Text {
                time,
                channel,
                text: text @ [_, ..],
            } => instant(
                time,
                self.called(Named::Channel { tid, channel }, "channel", channel),
                text,
            ),
            Message::Job(job, nanos) => {
                let view = self.called(Named::View(job.view), "view", job.view);
                let track = self.called(
                    Named::Track {
                        view: job.view,
                        track: job.track,
                    },
                    "track",
                    job.track,
                );
                let nanos = nanos.map(|nanos| nanos.max(0) as u64);
                let mark = Mark {
                    time: job.time.plus(shift_ns),
                    nanos,
                    track: format!("{view} / {track}").into(),
                    text: clean(job.text),
                };
                if nanos.is_none() && has_room(self.unfinished.len(), "unfinished jobs", facts) {
                    self.unfinished.insert((job.view, job.job), mark);
                    return;
                }
                Some(mark)
            }
            Message::JobStop { view, job, time } => {
                let started = self.unfinished.remove(&(view, job));
                let end = time.plus(shift_ns);
                started.map(|mark| Mark {
                    nanos: Some(end.since(mark.time).max(0) as u64),
                    ..mark
                })
            }
            _ => None,
        };

        if let Some(mark) = mark {
            facts.tell(Fact::Mark(&mark));
        }
    }

    /// Jobs that were never stopped show as instants.
    pub(crate) fn give_up(&mut self, facts: &mut Facts<'_>) {
        let mut jobs = Vec::from_iter(self.unfinished.drain());
        jobs.sort_by_key(|(job, mark)| (mark.time, *job));
        for (_, mark) in jobs {
            facts.tell(Fact::Mark(&Mark {
                text: format!("{} (never finished)", mark.text),
                ..mark
            }));
        }
    }

    fn name(&mut self, what: Named, name: &[u8], facts: &mut Facts<'_>) {
        let fits =
            self.names.contains_key(&what) || has_room(self.names.len(), "track names", facts);
        if fits && self.names.insert(what, clean(name).into()).is_none() {
            facts.tell(Fact::Pin);
        }
    }

    fn called(&self, what: Named, kind: &str, number: i64) -> Arc<str> {
        self.names
            .get(&what)
            .cloned()
            .unwrap_or_else(|| format!("{kind} {number}").into())
    }
}

fn has_room(count: usize, what: &str, facts: &mut Facts<'_>) -> bool {
    if count >= MOST {
        let message = format_args!("a program may have {MOST} {what}; more are not tracked");
        facts.report(FindingKind::Limit, what, message);
    }
    count < MOST
}
