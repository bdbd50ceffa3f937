//! One process's markers as marks, and its text and jobs as spans.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host::Facts;
use crate::model::text::{MAX_TEXT, clean};
use crate::model::{Fact, FindingKind, Mark, Span, ThreadId, Timestamp};
use crate::wire::annotate::{Job, Message};

/// The most names, and the most unfinished spans, that one process may have.
const MOST: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Named {
    Channel { tid: u32, channel: i64 },
    View(i64),
    Track { view: i64, track: i64 },
}

/// Identifies a span that has begun, so that the message that ends it can find it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Open {
    Text { tid: u32, channel: i64 },
    Job { view: i64, job: i64 },
}

#[derive(Default)]
pub(crate) struct Marks {
    names: FxHashMap<Named, Arc<str>>,
    unfinished: FxHashMap<Open, Span>,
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
        let mut mark = |time: Timestamp, track: &str, text| {
            facts.tell(Fact::Mark(&Mark {
                time: time.plus(shift_ns),
                track: track.into(),
                text: clean(text),
            }));
        };
        let begun = |time: Timestamp, lane, text| Span {
            name: clean(text).into(),
            lane,
            start: time.plus(shift_ns),
            end: time.plus(shift_ns),
            thread: Some(ThreadId(tid)),
        };

        match message {
            Message::ChannelName { channel, name } => {
                self.name(Named::Channel { tid, channel }, name, facts)
            }
            Message::ViewName { view, name } => self.name(Named::View(view), name, facts),
            Message::Track { view, track, name } => {
                self.name(Named::Track { view, track }, name, facts)
            }
            Message::Marker { time, text } => mark(time, "markers", text),
            Message::Image { time, caption } => mark(time, "images", caption),
            Message::Text {
                time,
                channel,
                text,
            } => {
                let open = Open::Text { tid, channel };
                self.end(open, time.plus(shift_ns), tid, facts);
                // Empty text only ends the text before it.
                if !text.is_empty() {
                    let lane = self.called(Named::Channel { tid, channel }, "channel", channel);
                    self.begin(open, begun(time, lane, text), facts);
                }
            }
            Message::Job(job) => {
                let Job { view, track, .. } = job;
                let view_name = self.called(Named::View(view), "view", view);
                let track_name = self.called(Named::Track { view, track }, "track", track);
                let lane = format!("{view_name} / {track_name}").into();
                let span = begun(job.time, lane, job.text);
                match job.nanos {
                    // A job sent with its duration is reported afterwards, so the sending thread need not have run it.
                    Some(nanos) => facts.tell(Fact::Span(&Span {
                        end: span.start.plus(nanos.max(0)),
                        thread: None,
                        ..span
                    })),
                    None => self.begin(Open::Job { view, job: job.job }, span, facts),
                }
            }
            Message::JobStop { view, job, time } => {
                self.end(Open::Job { view, job }, time.plus(shift_ns), tid, facts)
            }
            _ => {}
        }
    }

    fn begin(&mut self, open: Open, span: Span, facts: &mut Facts<'_>) {
        let left_over = match has_room(self.unfinished.len(), "unfinished jobs and texts", facts) {
            true => self.unfinished.insert(open, span),
            false => Some(span),
        };
        if let Some(span) = left_over {
            tell_unfinished(open, span, facts);
        }
    }

    fn end(&mut self, open: Open, end: Timestamp, tid: u32, facts: &mut Facts<'_>) {
        if let Some(mut span) = self.unfinished.remove(&open) {
            span.end = end.max(span.start);
            if span.thread != Some(ThreadId(tid)) {
                span.thread = None;
            }
            facts.tell(Fact::Span(&span));
        }
    }

    /// Turns spans that will never end into marks: the texts of one `thread` or, with `None`, all texts and jobs.
    pub(crate) fn give_up(&mut self, thread: Option<u32>, facts: &mut Facts<'_>) {
        let is_over = |open: &Open, _: &mut Span| match *open {
            Open::Text { tid, .. } => thread.is_none_or(|thread| thread == tid),
            Open::Job { .. } => thread.is_none(),
        };
        let mut spans = Vec::from_iter(self.unfinished.extract_if(is_over));
        spans.sort_by_key(|(open, span)| (span.start, *open));
        for (open, span) in spans {
            tell_unfinished(open, span, facts);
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

fn tell_unfinished(open: Open, span: Span, facts: &mut Facts<'_>) {
    // A text lasts until the next one, so it is normal for a channel's last text to have no end.
    let text = match open {
        Open::Text { .. } => span.name.to_string(),
        Open::Job { .. } => format!("{} (never finished)", span.name),
    };
    facts.tell(Fact::Mark(&Mark {
        time: span.start,
        track: span.lane,
        text,
    }));
}

fn has_room(count: usize, what: &str, facts: &mut Facts<'_>) -> bool {
    if count >= MOST {
        let message = format_args!("a program may have {MOST} {what}; more are not tracked");
        facts.report(FindingKind::Limit, what, message);
    }
    count < MOST
}
