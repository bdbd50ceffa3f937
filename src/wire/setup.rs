//! The setup socket of gator's external counter drivers: list, enable, start.

use super::{Problem, Reader, Result, Sink, Value, WireError, packed};

/// The line with which the console opens a setup connection.
pub const GREETING: &[u8] = b"ANNOTATE_SETUP 1\n";
const HEADER_LEN: u32 = 5;

message_types! {
    ERROR = 0x80, "error";
    ACK = 0x81, "ack";
    REQUEST = 0x82, "request counters";
    COUNTERS = 0x83, "counters";
    ENABLE = 0x84, "enable counters";
    START = 0x85, "start";
}

/// A request of the console's, or the driver's reply. Each request gets one reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// The driver refuses, in these words.
    Error(&'a [u8]),
    /// The driver accepts an enable or a start.
    Ack,
    /// Asks which counters the driver has.
    RequestCounters,
    /// The driver's list.
    Counters(Vec<Offer<'a>>),
    /// Chooses counters, and gives each its key.
    Enable(Vec<Enabled<'a>>),
    /// Starts sampling, which goes on until the connection closes.
    Start {
        /// The time between samples.
        period_ns: i32,
        /// How long the driver may hold values before it sends them.
        flush_ns: i32,
    },
    /// Any other type, with its body.
    Unknown(u8, &'a [u8]),
}

/// A counter in a driver's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offer<'a> {
    /// The counter's name, which is all that the driver says about it.
    pub name: &'a [u8],
    /// For an activity counter, the number of cores that it covers. Otherwise -1.
    pub cores: i32,
}

/// A counter that the console switches on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enabled<'a> {
    /// The counter's name, as the driver listed it.
    pub name: &'a [u8],
    /// The hardware event to count, or -1 for a counter that always counts the same thing.
    pub event: i32,
    /// The number that its values will carry.
    pub key: i32,
}

/// Reads one whole message, header included. Bytes after its last field are an error.
pub fn read<'a, S: Sink>(r: &mut Reader<'a, S>) -> Result<Message<'a>> {
    let message = match r.envelope("size", |code| kind_of(code).name)? {
        ERROR => Message::Error(r.rest_text("text")?),
        ACK => Message::Ack,
        REQUEST => Message::RequestCounters,
        COUNTERS => Message::Counters(list(r, |r, name| {
            Ok(Offer {
                name,
                cores: r.packed_into("cores", Value::Signed)?,
            })
        })?),
        ENABLE => Message::Enable(list(r, |r, name| {
            Ok(Enabled {
                name,
                event: r.packed_into("event", Value::Signed)?,
                key: r.packed_into("key", Value::Counter)?,
            })
        })?),
        START => Message::Start {
            period_ns: r.packed_into("period", Value::Nanos)?,
            flush_ns: r.packed_into("flush interval", Value::Nanos)?,
        },
        code => Message::Unknown(code, r.rest("body")),
    };
    r.finish().map(|()| message)
}

fn list<'a, S: Sink, T>(
    r: &mut Reader<'a, S>,
    entry: impl Fn(&mut Reader<'a, S>, &'a [u8]) -> Result<T>,
) -> Result<Vec<T>> {
    /// Far above the 77 counters of a real driver.
    const MOST: usize = 8192;
    let mut entries = Vec::new();
    while !r.is_empty() {
        let start = r.position();
        let refuse = |why| Err(WireError::new(start, "name", Problem::Invalid(why)));
        let counter = r.group("counter", |r| match r.cstr("name")? {
            b"" => refuse("is empty"),
            _ if entries.len() == MOST => refuse("is past the limit of 8192 counters"),
            name => entry(r, name),
        })?;
        entries.push(counter);
    }
    Ok(entries)
}

impl Message<'_> {
    /// The whole message, header included.
    pub fn encode(&self) -> Vec<u8> {
        let mut body = Vec::new();
        let code = match self {
            Self::Ack => ACK,
            Self::RequestCounters => REQUEST,
            Self::Error(text) => return Self::Unknown(ERROR, text).encode(),
            Self::Counters(offers) => {
                for offer in offers {
                    packed::encode_cstr(&mut body, offer.name);
                    packed::encode(&mut body, offer.cores.into());
                }
                COUNTERS
            }
            Self::Enable(counters) => {
                for counter in counters {
                    packed::encode_cstr(&mut body, counter.name);
                    packed::encode_all(&mut body, [counter.event.into(), counter.key.into()]);
                }
                ENABLE
            }
            Self::Start {
                period_ns,
                flush_ns,
            } => {
                packed::encode_all(&mut body, [(*period_ns).into(), (*flush_ns).into()]);
                START
            }
            Self::Unknown(code, bytes) => {
                body.extend_from_slice(bytes);
                *code
            }
        };

        [
            &[code][..],
            &(body.len() as u32 + HEADER_LEN).to_le_bytes(),
            &body,
        ]
        .concat()
    }
}
