//! The packets between our own sampler and its host. Recordings hold them, so a layout here never changes.
//!
//! Each has gator's envelope: a type byte and the body's length. Rare packets hold JSON, and frequent ones
//! hold packed numbers. All times are on `CLOCK_MONOTONIC`.

mod dialect;
mod places;
#[cfg(test)]
mod tests;
mod threads;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) use self::dialect::Dialect;
pub(crate) use self::places::{PlaceReader, PlaceWriter};
pub(crate) use self::threads::{ActivityWriter, MAX_DEPTH, PlaceId, read_activities};
use super::{Problem, Reader, Result, Sink, Value, WireError, packed};
use crate::model::{Invocation, Kind, ProgramExit, Timestamp, Tracing, Usage};

/// Stacks are sampled at 1 kHz of each thread's CPU time. No packet says so, so recordings rely on this value.
pub(crate) const SAMPLE_PERIOD_NS: u64 = 1_000_000;

/// What a [`Note::Lost`] is `of`, if the lost records were of context switches.
pub(crate) const LOST_SWITCHES: &str = "threads' CPU time";

/// A packet's type byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    /// The JSON of a [`Note`].
    Note = 1,
    /// A time, and then pairs of a counter and its value.
    Values,
    /// Threads' births and names. See [`ActivityWriter`].
    Threads,
    /// Threads' times on a core, and their call stacks, in the same layout.
    Activity,
    /// The places in code that stacks refer to. See [`PlaceWriter`].
    Places,
}

impl Type {
    const ALL: [(Self, &'static str); 5] = [
        (Self::Note, "process note"),
        (Self::Values, "process counters"),
        (Self::Threads, "thread names"),
        (Self::Activity, "thread activity"),
        (Self::Places, "function names"),
    ];

    fn of(code: u8) -> Option<(Self, &'static str)> {
        Self::ALL.into_iter().find(|(kind, _)| *kind as u8 == code)
    }
}

pub(super) fn kind_of(code: u8) -> Kind {
    Kind::numbered(code, Type::of(code).map_or("unknown", |(_, name)| name))
}

/// Reads a packet's envelope.
pub(crate) fn read_type<S: Sink>(r: &mut Reader<'_, S>) -> Result<Type> {
    let code = r.envelope("size", |code| kind_of(code).name)?;
    let unknown = WireError::new(0, "type", Problem::OutOfRange(code.into()));
    Type::of(code).map(|(kind, _)| kind).ok_or(unknown)
}

/// A rare message. Only `Select` and `Trace` go to the sampler.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Note {
    Invocation(Invocation),
    Counters(Vec<Offer>),
    /// A selection. From the host it is a request, and from the sampler it says what is now being sampled.
    Select {
        period_us: u64,
        counters: Vec<u8>,
    },
    /// The host's request. What it leaves out stays as it is.
    Trace {
        switches: Option<bool>,
        stacks: Option<bool>,
    },
    /// What the sampler takes from this time on.
    Tracing {
        since_ns: Timestamp,
        tracing: Tracing,
    },
    Usage(Usage),
    Exit(ProgramExit),
    /// Something that was asked for cannot be had. The text says why, and how to allow it.
    Refused(String),
    /// The kernel had no room for some records, just before this time.
    Lost {
        at_ns: Timestamp,
        records: u64,
        of: String,
    },
    /// One of the sampler's limits was reached.
    Limit(String),
}

/// A counter that the sampler can read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) id: u8,
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) units: String,
    pub(crate) multiplier: f64,
    /// Values are levels, and not amounts since the last value.
    pub(crate) is_level: bool,
}

impl Note {
    /// Reads the body of a [`Type::Note`].
    pub(crate) fn read<S: Sink>(r: &mut Reader<'_, S>) -> Result<Self> {
        json(r)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        packed::envelope(&mut out, Type::Note as u8, |out| {
            serde_json::to_writer(out, self).expect("a note has no map and no failing field");
        });
        out
    }
}

fn json<S: Sink, T: DeserializeOwned>(r: &mut Reader<'_, S>) -> Result<T> {
    let start = r.position();
    serde_json::from_slice(r.rest_text("JSON")?).map_err(|why| {
        let offset = start + why.column().saturating_sub(1);
        WireError::new(
            offset,
            "JSON",
            Problem::Invalid("is not a note that this release knows"),
        )
    })
}

/// Reads the body of a [`Type::Values`], and gives each counter's id and value to `value`.
pub(crate) fn read_values<S: Sink>(
    r: &mut Reader<'_, S>,
    mut value: impl FnMut(Timestamp, i64, i64),
) -> Result<()> {
    let time = Timestamp(r.packed_as("time", Value::Time)?);
    while !r.is_empty() {
        r.group("sample", |r| {
            value(
                time,
                r.packed_as("counter", Value::Counter)?,
                r.packed("value")?,
            );
            Ok(())
        })?;
    }
    Ok(())
}

pub(crate) fn encode_values(time: Timestamp, values: &[(u8, i64)]) -> Vec<u8> {
    let mut out = Vec::new();
    packed::envelope(&mut out, Type::Values as u8, |out| {
        packed::encode(out, time.0);
        packed::encode_all(
            out,
            values
                .iter()
                .flat_map(|(id, value)| [i64::from(*id), *value]),
        );
    });
    out
}

/// Reads a packed number that must fit `T`.
fn number<S: Sink, T: TryFrom<i64>>(r: &mut Reader<'_, S>, name: &'static str) -> Result<T> {
    let start = r.position();
    let value = r.packed(name)?;
    value
        .try_into()
        .map_err(|_| WireError::new(start, name, Problem::OutOfRange(value)))
}
