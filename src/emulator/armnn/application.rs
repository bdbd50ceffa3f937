//! An application around the emulator: it runs the toy network, and counts what really happens.

use std::io::{self, Write};
use std::net::Shutdown;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use socket2::Socket;

use super::{Emulator, Profile, State};
use crate::emulator::toy::Toy;
use crate::emulator::{LINGER, Packets, now};
use crate::model::{Class, Interpolation, Timestamp};
use crate::wire::armnn::directory::{Category, Directory, Record};
use crate::wire::{ByteOrder, Framing};

/// The runtime's own counters, with the words that Arm NN puts on the wire.
const STOCK: [(&str, &str, &str); 5] = [
    (
        "Network loads",
        "networks",
        "The number of networks loaded at runtime",
    ),
    (
        "Network unloads",
        "networks",
        "The number of networks unloaded at runtime",
    ),
    (
        "Backends registered",
        "backends",
        "The number of registered backends",
    ),
    (
        "Backends unregistered",
        "backends",
        "The number of unregistered backends",
    ),
    (
        "Inferences run",
        "inferences",
        "The number of inferences run",
    ),
];
const INFERENCES: u16 = 4;
const LATENCY: u16 = 5;
const CONFIDENCE: u16 = 6;

/// How the emulated application presents itself, and how long it runs.
#[derive(Clone, Debug, smart_default::SmartDefault)]
pub struct Options {
    /// The process name in its metadata.
    #[default = "toy-network"]
    pub process: String,
    /// The byte order of everything that it sends and reads.
    pub order: ByteOrder,
    /// How many counters to declare. Those after the first `MEASURED` are a test pattern.
    #[default(Options::MEASURED)]
    pub counters: u16,
    /// Report the timeline without being asked.
    pub timeline: bool,
    /// Exit after this many inferences. With `None`, run until the host disconnects.
    pub inferences: Option<u64>,
}

impl Options {
    pub(crate) const MEASURED: u16 = CONFIDENCE + 1;

    /// Builds the emulator, with a network of these layers.
    pub fn emulator(&self, layers: Vec<String>) -> Emulator {
        let names: Vec<_> = (Self::MEASURED..self.counters)
            .map(|uid| format!("Pattern {uid}"))
            .collect();
        let directory = directory(self.counters, &names);
        Emulator::new(&Profile {
            process: &self.process,
            pid: std::process::id(),
            order: self.order,
            directory,
            layers,
            timeline: self.timeline,
        })
    }
}

fn directory(counters: u16, pattern_names: &[String]) -> Directory<'_> {
    let mut uids = 0..counters;
    let mut category =
        |name: &'static str, counters: Vec<(_, &'static str, (&'static str, f64), Class)>| {
            let records = counters.into_iter().zip(&mut uids).map(
                |((name, description, (units, multiplier), class), uid)| Record {
                    uid,
                    max_uid: uid,
                    device: 0,
                    set: 0,
                    class,
                    interpolation: Interpolation::Linear,
                    multiplier,
                    name: str::as_bytes(name),
                    description: description.as_bytes(),
                    units: Some(units.as_bytes()).filter(|units| !units.is_empty()),
                },
            );
            Category {
                name: name.as_bytes(),
                counters: records.collect(),
            }
        };

    let categories = [
        category(
            "ArmNN_Runtime",
            STOCK
                .map(|(name, units, about)| (name, about, (units, 1.0), Class::Delta))
                .into(),
        ),
        category(
            "Toy_Network",
            vec![
                (
                    "Latency",
                    "How long the latest inference took",
                    ("us", 0.001),
                    Class::Absolute,
                ),
                (
                    "Confidence",
                    "The highest score of the latest inference",
                    ("percent", 0.01),
                    Class::Absolute,
                ),
            ],
        ),
        category(
            "Test_Pattern",
            pattern_names
                .iter()
                .map(|name| (name.as_str(), "Its own uid", ("", 1.0), Class::Delta))
                .collect(),
        ),
    ];

    Directory {
        categories: categories
            .into_iter()
            .filter(|category| !category.counters.is_empty())
            .collect(),
        ..Directory::default()
    }
}

/// The counters' current values. A delta is reset when it is read.
struct Values {
    held: [u32; Options::MEASURED as usize],
}

impl Values {
    fn read(&mut self, uid: u16) -> u32 {
        match uid {
            ..LATENCY => std::mem::take(&mut self.held[usize::from(uid)]),
            LATENCY | CONFIDENCE => self.held[usize::from(uid)],
            _ => uid.into(),
        }
    }
}

/// Runs on a connected socket until the host leaves, and returns how many inferences it ran.
pub fn run(socket: &Socket, options: &Options) -> io::Result<u64> {
    let mut emulator = options.emulator(Toy::layer_names());
    emulator.connected().map_err(io::Error::other)?;
    let emulator = Mutex::new(emulator);
    let heard = Condvar::new();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            let mut packets = Packets::new(socket, Framing::armnn(options.order));
            while let Ok(Some((framing, packet))) = packets.next() {
                // Commands from one write are applied under one lock, so they take effect together. Malformed ones are
                // skipped.
                let mut emulator = emulator.lock();
                packets.ready.push_front((framing, packet));
                for (_, packet) in packets.ready.drain(..) {
                    emulator.receive(&packet).unwrap_or_default();
                }
                heard.notify_one();
            }
            emulator
                .lock()
                .disconnected()
                .expect("any state may lead to NotConnected");
            heard.notify_one();
        });
        let outcome = work(socket, options, &emulator, &heard);
        // Half-close and wait for the host, like `hang_up`. Here the reader thread drains the socket.
        socket.shutdown(Shutdown::Write).unwrap_or_default();
        let is_open = |emulator: &mut Emulator| emulator.state() != State::NotConnected;
        heard.wait_while_for(&mut emulator.lock(), is_open, LINGER);
        socket.shutdown(Shutdown::Both).unwrap_or_default();
        outcome
    })
}

fn work(
    mut socket: &Socket,
    options: &Options,
    emulator: &Mutex<Emulator>,
    heard: &Condvar,
) -> io::Result<u64> {
    // One network is loaded, on one backend.
    let mut values = Values {
        held: [1, 0, 1, 0, 0, 0, 0],
    };
    let mut toy = Toy::new();
    let mut ran = 0;
    let mut next_run = Timestamp(i64::MIN);
    let selection = emulator.lock().selection();
    let mut emulator = emulator.lock();
    while emulator.state() != State::NotConnected {
        let is_finished = options.inferences.is_some_and(|wanted| ran >= wanted);
        let is_working = emulator.state() == State::Active && !is_finished;
        if is_working && now() >= next_run {
            let outcome = toy.run();
            let took: i64 = outcome
                .layers
                .iter()
                .map(|(start, end)| end.since(*start))
                .sum();
            values.held[usize::from(INFERENCES)] += 1;
            values.held[usize::from(LATENCY)] = took.try_into().unwrap_or(u32::MAX);
            values.held[usize::from(CONFIDENCE)] = (outcome.confidence * 1e4) as u32;
            emulator.inference(&outcome.layers);
            ran += 1;
            next_run = now().plus(toy.pause_ns());
        }
        emulator.poll(now(), |uid| values.read(uid));
        match socket.write_all(&emulator.take()) {
            Err(why)
                if matches!(
                    why.kind(),
                    io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset
                ) =>
            {
                break;
            }
            other => other?,
        }
        // If the host samples the inference counter, do not exit until a capture has reported the last inferences.
        let selected = selection.get();
        let owes_count = values.held[usize::from(INFERENCES)] > 0
            && selected.is_sampling()
            && selected.ids().any(|id| id.0 == i64::from(INFERENCES));
        if is_finished && !owes_count {
            break;
        }

        let mut wake = emulator.due();
        if is_working {
            wake = Some(wake.map_or(next_run, |due| due.min(next_run)));
        }
        heard.wait_for(
            &mut emulator,
            Duration::from_nanos(wake.map_or(i64::MAX >> 8, |wake| wake.since(now()).max(0)) as u64),
        );
    }
    Ok(ran)
}
