//! A small gatord. Like the real one, it serves one client at a time and applies a
//! configuration only to the next connection. It always sends call stacks, as one started with `-u yes` does.

mod workload;

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use socket2::Socket;

use self::workload::Workload;
use super::usage::{Meter, Usage};
use super::{Packets, now};
use crate::model::{Class, CounterInfo, CounterSet, Timestamp};
use crate::wire::Framing;
use crate::wire::apc::ring::{Config, Consumer, Destination, Producer, ring};
use crate::wire::apc::xml::{Captured, Choice, Document, Rate, write};
use crate::wire::apc::{Block, FrameType, Revision, Summary, live};

const SET: &str = "Process_cnt";
const SLOTS: [&str; 2] = ["Process_cnt0", "Process_cnt1"];
const MEMORY: &str = "Process_resident";
const LIVE_RATE: Duration = Duration::from_millis(100);

/// The daemon's configuration file, which outlives each client. A client holds the lock for its whole session.
pub type Configuration = Arc<Mutex<Vec<u8>>>;

/// A configuration with one counter, the resident memory.
pub fn default_configuration() -> Configuration {
    Arc::new(Mutex::new(
        write::configurations(&[Choice {
            symbol: MEMORY.into(),
            ..Choice::default()
        }])
        .into_bytes(),
    ))
}

/// Accepts clients until the listener fails. One that comes during another's session is refused.
pub fn serve(listener: &Socket, configuration: &Configuration) -> io::Result<()> {
    loop {
        let (client, _) = listener.accept()?;
        let configuration = Arc::clone(configuration);
        std::thread::spawn(move || {
            (&client).write_all(format!("GATOR {}\n", Revision::WRITTEN.0).as_bytes())?;
            match configuration.try_lock() {
                Some(mut configuration) => converse(&client, &mut configuration),
                None => {
                    // Closing with the client's greeting unread would reset the connection, and our error message would
                    // be lost.
                    Packets::new(&client, Framing::GatorGreeting).next()?;
                    (&client).write_all(&live::message(live::FATAL, live::BUSY))
                }
            }
        });
    }
}

/// Builds events.xml. Resident memory is a fixed counter. The deltas are events that share two slots, and each one's
/// event number is its index in [`Usage::ALL`].
fn events() -> String {
    let infos = Usage::ALL.map(|usage| {
        let is_slot = usage.class() == Class::Delta;
        let mut info = CounterInfo {
            description: usage.description().into(),
            units: Some(usage.units().0.into()),
            multiplier: usage.units().1,
            class: usage.class(),

            ..CounterInfo::named("Emulated board", format!("Process: {}", usage.name()))
        };

        if is_slot {
            info.set = Some(CounterSet {
                name: SET.into(),
                slots: SLOTS.len(),
            });
            (info, Some(usage as u64))
        } else {
            info.symbol = Some(MEMORY.into());
            (info, None)
        }
    });
    write::events(infos.iter().map(|(info, event)| (info, *event)))
}

/// The known counters of a configuration, with their keys. Unknown ones are silently dropped, as gatord does.
fn chosen(configuration: &[u8]) -> Vec<(i32, Choice, Usage)> {
    let (Document::Configurations(choices), _) = Document::parse(configuration) else {
        return Vec::new();
    };
    let usage = |choice: &Choice| match choice.symbol.as_str() {
        MEMORY => Some(Usage::ResidentKib),
        slot if SLOTS.contains(&slot) => Usage::ALL.get(choice.event? as usize).copied(),
        _ => None,
    };
    (4..)
        .step_by(2)
        .zip(choices)
        .filter_map(|(key, choice)| usage(&choice).map(|usage| (key, choice, usage)))
        .collect()
}

fn converse(mut client: &Socket, configuration: &mut Vec<u8>) -> io::Result<()> {
    let mut packets = Packets::new(client, Framing::GatorGreeting);
    let counters = chosen(configuration);
    let mut rate = Rate::Normal;
    while let Some((framing, packet)) = packets.next()? {
        let (Framing::Gator, Some(([code, ..], body))) =
            (framing, packet.split_first_chunk::<{ live::HEADER_LEN }>())
        else {
            continue;
        };
        let xml = |text: &[u8]| live::message(live::XML, text);
        let reply = match (*code, Document::parse(body).0) {
            (live::REQUEST, Document::Request(name)) => match name.as_str() {
                "events" => xml(events().as_bytes()),
                "counters" => xml(write::available(SLOTS.into_iter().chain([MEMORY])).as_bytes()),
                "configuration" => xml(configuration),
                "captured" => xml(write::captured(&captured(&counters, rate)).as_bytes()),
                _ => live::message(live::NAK, b"Unknown request"),
            },
            (live::DELIVER, Document::Configurations(_)) => {
                body.clone_into(configuration);
                live::message(live::ACK, &[])
            }
            (live::DELIVER, Document::Session(session)) => {
                rate = session.rate.unwrap_or(rate);
                live::message(live::ACK, &[])
            }
            (live::REQUEST | live::DELIVER, _) => live::message(live::NAK, &[]),
            (live::PING, _) => live::message(live::ACK, &[]),
            (live::START, _) => return capture(client, packets, &counters, rate),
            (live::STOP | live::DISCONNECT, _) => break,
            _ => return client.write_all(&live::message(live::FATAL, b"Unknown command")),
        };
        client.write_all(&reply)?;
    }
    Ok(())
}

fn captured(counters: &[(i32, Choice, Usage)], rate: Rate) -> Captured {
    Captured {
        revision: Some(Revision::WRITTEN),
        perf: true,
        target: "emulated board".into(),
        cores: Some(1),
        hertz: rate.hertz(),
        counters: counters
            .iter()
            .map(|(key, choice, _)| ((*key).into(), choice.clone()))
            .collect(),
        ..Captured::default()
    }
}

fn live_ring(frame: FrameType, size: usize) -> (Producer, Consumer) {
    let config = Config {
        size,
        frame,
        core: 0,
        revision: Revision::WRITTEN,
        destination: Destination::Live,
        live_rate: LIVE_RATE,
    };
    ring(config).expect("the size is a power of two")
}

/// One thread samples into the ring, one sends what is committed, and this one waits for the stop.
fn capture(
    mut client: &Socket,
    mut packets: Packets<'_>,
    counters: &[(i32, Choice, Usage)],
    rate: Rate,
) -> io::Result<()> {
    let origin = now();
    let wall = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let summary = Summary {
        wall_ns: wall.as_nanos() as i64,
        uptime_ns: origin.0,
        origin_ns: origin.0,
        monotonic_ns: None,
        attributes: vec![(b"nosync", b"")],
    };
    let (mut producer, mut summary_frames) = live_ring(FrameType::SUMMARY, 1024);
    producer.push(Block::default().summary(&summary).core_name(
        0,
        0,
        std::env::consts::ARCH.as_bytes(),
    ));
    producer.finish();
    let (mut producer, mut counter_frames) = live_ring(FrameType::BLOCK_COUNTER, 1 << 20);
    let (running, stopped) = mpsc::channel::<()>();
    let (committed, commits) = mpsc::channel();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            let mut meter = Meter::default();
            let mut block = Block::default();
            while stopped.recv_timeout(rate.period()) == Err(RecvTimeoutError::Timeout) {
                let time = Timestamp(now().since(origin));
                block.clear().time(time);
                for (key, _, usage) in counters {
                    block.value(*key, meter.read(*usage));
                }
                producer.push(&block);
                if producer.check(time) && committed.send(()).is_err() {
                    break;
                }
            }
            producer.finish();
        });
        let sender = threads.spawn(move || {
            let mut workload = Workload::new(rate.period(), origin);
            let mut bytes = Vec::new();
            while !summary_frames.is_done() {
                summary_frames.drain(&mut bytes);
            }
            bytes.extend(workload.introduction());

            while !counter_frames.is_done() {
                counter_frames.drain(&mut bytes);
                bytes.extend(workload.run_until(now()));
                client.write_all(&bytes)?;
                bytes.clear();
                if !counter_frames.is_done() {
                    _ = commits.recv_timeout(LIVE_RATE);
                }
            }
            client.write_all(&live::message(live::FRAME, &[]))
        });

        while let Ok(Some((_, packet))) = packets.next() {
            if packet[0] == live::STOP {
                break;
            }
        }
        drop(running);
        sender
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
