//! The layout of every annotate message.

use crate::model::{Class, Timestamp};
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError};

message_types! {
    pub(super) TEXT = 0x01, "text";
    COLOURED_TEXT = 0x02, "coloured text";
    CHANNEL_NAME = 0x03, "channel name";
    GROUP_NAME = 0x04, "group name";
    IMAGE = 0x05, "image";
    pub(super) MARKER = 0x06, "marker";
    COLOURED_MARKER = 0x07, "coloured marker";
    pub(super) DEFINITION = 0x08, "counter definition";
    pub(super) VALUE = 0x09, "counter value";
    pub(super) ACTIVITY = 0x0a, "activity switch";
    TRACK = 0x0b, "job track";
    JOB = 0x0c, "job";
    VIEW_NAME = 0x0d, "job view name";
    JOB_START = 0x0e, "job start";
    JOB_DEPENDENCIES = 0x0f, "job dependencies";
    JOB_STOP = 0x10, "job stop";
}

/// One annotate message. Text is the peer's raw bytes, not yet safe to print. Colours are not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// A counter's value, or a switch of activity.
    Value(Reading),
    /// What a counter's key means.
    Definition(Definition<'a>),
    /// Text that stays active on a channel until the channel's next text.
    Text {
        /// When the text becomes active.
        time: Timestamp,
        /// The channel, within the sending thread.
        channel: i64,
        /// Empty text only ends the channel's previous text.
        text: &'a [u8],
    },
    /// A labelled point in time.
    Marker {
        /// When it was set.
        time: Timestamp,
        /// Its label, which may be empty.
        text: &'a [u8],
    },
    /// A picture, of which only the caption is kept.
    Image {
        /// When it was sent.
        time: Timestamp,
        /// The text that came with it.
        caption: &'a [u8],
    },
    /// Names a channel of text.
    ChannelName {
        /// The channel, within the sending thread.
        channel: i64,
        /// The channel's new name.
        name: &'a [u8],
    },
    /// The name of a group of channels.
    GroupName(&'a [u8]),
    /// Names a view, which holds tracks of jobs.
    ViewName {
        /// The view, within the process.
        view: i64,
        /// The view's new name.
        name: &'a [u8],
    },
    /// Names a track of jobs.
    Track {
        /// The view that holds it.
        view: i64,
        /// The track, within the view.
        track: i64,
        /// The track's new name.
        name: &'a [u8],
    },
    /// A whole job, or the start of one.
    Job(Job<'a>),
    /// Says which jobs another waits for. The list itself is not kept.
    JobDependencies {
        /// The job that waits.
        job: i64,
    },
    /// Ends a job that was started without a duration.
    JobStop {
        /// The view that holds it.
        view: i64,
        /// The job, within the view.
        job: i64,
        /// When it ended.
        time: Timestamp,
    },
    /// A type that we do not know, skipped by its length.
    Unknown,
}

/// A counter as its program defines it. The text is raw bytes, not yet safe to print.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Default)]
pub struct Definition<'a> {
    /// The number that its values will carry.
    pub key: i64,
    /// Each core has values of its own.
    pub per_cpu: bool,
    /// How to read its values. Incidents count as deltas.
    pub class: Class,
    /// Values are multiplied by this before they are sent.
    pub modifier: i64,
    /// The chart that it belongs to.
    pub title: &'a [u8],
    /// Its name within the chart.
    pub name: &'a [u8],
    /// Empty if it has none.
    pub units: &'a [u8],
    /// What it counts, which may be empty.
    pub description: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job<'a> {
    pub(crate) view: i64,
    pub(crate) job: i64,
    pub(crate) track: i64,
    pub(crate) time: Timestamp,
    /// The job's duration. Absent if a later [`Message::JobStop`] ends the job.
    pub(crate) nanos: Option<i64>,
    pub(crate) text: &'a [u8],
}

/// A counter's value or, for an activity counter, its new state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub(crate) time: Timestamp,
    pub(crate) core: i64,
    pub(crate) key: i64,
    pub(crate) value: i64,
}

#[inline]
fn reading<S: Sink>(r: &mut Reader<'_, S>, code: u8) -> Result<Reading> {
    let time = time(r)?;
    let core = r.packed("core")?;
    let key = r.packed_as("key", Value::Counter)?;
    let value = r.packed(if code == VALUE { "value" } else { "activity" })?;
    if code == ACTIVITY {
        r.packed("tid")?;
    }
    Ok(Reading {
        time,
        core,
        key,
        value,
    })
}

/// Reads one whole message, header included. Bytes after its last field are an error.
pub fn read<'a, S: Sink>(r: &mut Reader<'a, S>) -> Result<Message<'a>> {
    let code = r.envelope("length", |code| kind_of(code).name)?;
    let coloured_text = |r: &mut Reader<'a, S>, has_colour: bool| {
        if has_colour {
            colour(r)?;
        }
        r.rest_text("text")
    };
    let message = match code {
        VALUE | ACTIVITY => Message::Value(reading(r, code)?),
        TEXT | COLOURED_TEXT => Message::Text {
            time: time(r)?,
            channel: r.packed("channel")?,
            text: coloured_text(r, code == COLOURED_TEXT)?,
        },
        MARKER | COLOURED_MARKER => Message::Marker {
            time: time(r)?,
            text: coloured_text(r, code == COLOURED_MARKER)?,
        },
        CHANNEL_NAME => {
            time(r)?;
            let channel = r.packed("channel")?;
            r.packed("group")?;
            Message::ChannelName {
                channel,
                name: r.rest_text("name")?,
            }
        }
        GROUP_NAME => {
            time(r)?;
            r.packed("group")?;
            Message::GroupName(r.rest_text("name")?)
        }
        IMAGE => {
            let image = Message::Image {
                time: time(r)?,
                caption: r.cstr("caption")?,
            };
            r.rest("image");
            image
        }
        DEFINITION => Message::Definition(definition(r)?),
        TRACK => {
            let view = r.packed("view")?;
            let track = r.packed("track")?;
            r.packed("parent")?;
            Message::Track {
                view,
                track,
                name: r.rest_text("name")?,
            }
        }
        VIEW_NAME => Message::ViewName {
            view: r.packed("view")?,
            name: r.rest_text("name")?,
        },
        JOB | JOB_START => {
            let view = r.packed("view")?;
            let job = r.packed("job")?;
            let track = r.packed("track")?;
            let time = time(r)?;
            let nanos = if code == JOB {
                Some(r.packed_as("duration", Value::Nanos)?)
            } else {
                None
            };
            colour(r)?;
            if nanos.is_some() {
                dependencies(r)?;
            }
            Message::Job(Job {
                view,
                job,
                track,
                time,
                nanos,
                text: r.rest_text("text")?,
            })
        }
        JOB_DEPENDENCIES => {
            r.packed("view")?;
            let job = r.packed("job")?;
            time(r)?;
            dependencies(r)?;
            Message::JobDependencies { job }
        }
        JOB_STOP => Message::JobStop {
            view: r.packed("view")?,
            job: r.packed("job")?,
            time: time(r)?,
        },
        _ => {
            r.rest("body");
            Message::Unknown
        }
    };
    r.finish().map(|()| message)
}

fn definition<'a, S: Sink>(r: &mut Reader<'a, S>) -> Result<Definition<'a>> {
    let key = r.packed_as("key", Value::Counter)?;
    let per_cpu = r.packed("per cpu")? != 0;
    let start = r.position();
    let class = match choice(r, "class", &["delta", "absolute", "activity", "incident"])? {
        1 | 4 => Class::Delta,
        2 => Class::Absolute,
        3 => Class::Activity,
        other => return Err(WireError::new(start, "class", Problem::Unknown(other))),
    };
    choice(
        r,
        "display",
        &["average", "accumulate", "hertz", "maximum", "minimum"],
    )?;
    let modifier = r.packed("modifier")?;
    choice(r, "composition", &["stacked", "overlay", "log10"])?;
    choice(r, "rendering", &["filled", "line", "bar"])?;
    for flag in ["average selection", "average cores", "percentage"] {
        r.packed(flag)?;
    }

    let activities = r.packed_count("activity count")?;
    r.packed("cores")?;
    colour(r)?;
    for _ in 0..activities {
        r.group("activity", |r| r.cstr("name").and_then(|_| colour(r)))?;
    }

    Ok(Definition {
        key,
        per_cpu,
        class,
        modifier,
        title: r.cstr("title")?,
        name: r.cstr("name")?,
        units: r.cstr("units")?,
        description: r.rest_text("description")?,
    })
}

/// One of `names`, numbered from 1.
fn choice<S: Sink>(
    r: &mut Reader<'_, S>,
    field: &'static str,
    names: &[&'static str],
) -> Result<i64> {
    r.packed_as(field, |n| {
        Value::Named(
            n,
            names
                .get((n as usize).wrapping_sub(1))
                .unwrap_or(&"unknown"),
        )
    })
}

fn dependencies<S: Sink>(r: &mut Reader<'_, S>) -> Result<()> {
    r.packed("primary dependency")?;
    for _ in 0..r.packed_count("dependency count")? {
        r.packed("dependency")?;
    }
    Ok(())
}

#[inline]
fn time<S: Sink>(r: &mut Reader<'_, S>) -> Result<Timestamp> {
    r.packed_as("time", Value::Time).map(Timestamp)
}

fn colour<S: Sink>(r: &mut Reader<'_, S>) -> Result<u32> {
    r.u32_as("colour", |word| Value::Hex(word.swap_bytes().into()))
}
