//! A made-up run of an application, as the packets of its sources or as a gator capture.

use gatorscope::capture::pcapng::Writer;
use gatorscope::emulator::armnn::Reporter;
use gatorscope::engine::{Engine, Record};
use gatorscope::model::{
    Arrival, Channel, Closer, ConnId, Connection, Direction, LocalProcess, Timestamp,
};
use gatorscope::store::Retention;
use gatorscope::wire::apc::{Block, FrameType};
use gatorscope::wire::armnn::timeline::{Message, ThreadIdSize};
use gatorscope::wire::{Framing, packed};
use serde_json::{Value, json};

use crate::annotate::greeting;
use crate::apc::frames::{frame, perf_data, summary};
use crate::support::packets::{encoder, hello};
use crate::support::*;

pub const US: i64 = 1000;
pub const MS: i64 = 1000 * US;
/// The process, and its first thread.
pub const MAIN: u32 = 4242;
/// The sampler's codes for the ways in which a turn ends.
pub const SLEPT: i64 = 3;
pub const PREEMPTED: i64 = 4;
pub const STAYED: i64 = 5;

const CHANNELS: [Channel; 3] = [Channel::Process, Channel::Armnn, Channel::Annotate];
const SAMPLER: usize = 0;
const ARMNN: usize = 1;
const ANNOTATE: usize = 2;

#[derive(Clone, Copy)]
pub struct Turn {
    pub thread: u32,
    pub start: i64,
    end: i64,
    departure: i64,
}

impl Turn {
    /// Each thread is sampled in the middle of every millisecond in which it is then on a core.
    fn samples(self) -> impl Iterator<Item = i64> {
        let ticks = (self.start / MS..=self.end / MS).map(|tick| tick * MS + MS / 2);
        ticks.filter(move |time| (self.start..self.end).contains(time))
    }
}

#[derive(Clone, Copy, Default)]
pub enum Order {
    #[default]
    ByTime,
    TimelineFirst,
    TurnsBackwards,
}

/// The network's layers are `input`, `conv`, `softmax` and `output`. Spans are on the main thread.
#[derive(Default)]
pub struct Scene {
    pub turns: Vec<Turn>,
    pub names: Vec<(u32, &'static str)>,
    /// Each sampled wait: its thread, its start and its end.
    pub waits: Vec<(u32, i64, i64)>,
    pub traced_from: i64,
    pub lost_at: Option<i64>,
    /// The CPU time that the kernel gives for the whole process.
    pub process_cpu_ns: Option<i64>,
    inferences: Vec<(u32, [(Timestamp, Timestamp); 4])>,
    spans: Vec<(&'static str, i64, i64)>,
    order: Order,
}

pub struct Packet {
    pub time: i64,
    source: usize,
    bytes: Vec<u8>,
}

pub fn layer<'a>(report: &'a Value, name: &str) -> &'a Value {
    item_with(&report["layers"], "name", name)
}

fn enveloped(kind: u8, body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::new();
    packed::envelope(&mut bytes, kind, body);
    bytes
}

fn note(note: &Value) -> Vec<u8> {
    enveloped(1, |out| out.extend(note.to_string().bytes()))
}

/// One of the sampler's events, alone in a packet of this kind.
fn event(kind: u8, code: i64, time: i64, thread: u32, fields: &[u8]) -> Vec<u8> {
    enveloped(kind, |out| {
        packed::encode_all(out, [code, time, MAIN.into(), (thread - MAIN).into()]);
        out.extend(fields);
    })
}

fn connection(channel: Channel) -> Connection {
    let process = LocalProcess {
        pid: MAIN as i32,
        own_pid: MAIN,
        started: 500,
    };
    Connection {
        process: Some(process),
        ..Connection::new(channel, "@test")
    }
}

/// Turns scenes into packets. The first scene's packets begin with the sources' introductions.
#[derive(Default)]
pub struct PacketWriter(Option<Reporter>);

impl PacketWriter {
    pub fn packets(&mut self, scene: &Scene) -> Vec<Packet> {
        let mut packets = Vec::new();
        let mut add = |time, source, bytes| {
            packets.push(Packet {
                time,
                source,
                bytes,
            })
        };
        let encode = |messages: &[Message<'_>]| {
            encoder()
                .timeline_messages(messages, ThreadIdSize::Four, 4096)
                .take()
        };

        let reporter = self.0.get_or_insert_with(|| {
            let layers = ["input", "conv", "softmax", "output"].map(String::from);
            let mut reporter = Reporter::new(layers.into(), MAIN);
            let tracing = json!({"since_ns": scene.traced_from, "tracing": {"switches": true, "stacks": true}});
            let structure = [hello(), encode(&Reporter::well_known()), encode(&reporter.structure())];
            add(i64::MIN, SAMPLER, note(&json!({ "tracing": tracing })));
            add(i64::MIN, ARMNN, structure.concat());
            add(i64::MIN, ANNOTATE, greeting(MAIN, MAIN));
            reporter
        });
        for (own_thread, times) in &scene.inferences {
            let mut messages = reporter.inference(times).concat();
            for message in &mut messages {
                if let Message::Event { thread, .. } = message {
                    *thread = (*own_thread).into();
                }
            }
            add(times[3].1.0, ARMNN, encode(&messages));
        }
        for &(name, start, end) in &scene.spans {
            let text = |time, text: &str| {
                enveloped(1, |out| {
                    packed::encode_all(out, [time, 0]);
                    out.extend(text.bytes());
                })
            };
            add(end, ANNOTATE, [text(start, name), text(end, "")].concat());
        }

        for (thread, name) in &scene.names {
            add(
                0,
                SAMPLER,
                event(3, 0, 0, *thread, format!("{name}\0").as_bytes()),
            );
        }
        for turn in &scene.turns {
            let mut nanos = Vec::new();
            packed::encode(&mut nanos, turn.end - turn.start);
            let mut bytes = event(4, turn.departure, turn.start, turn.thread, &nanos);
            for time in turn.samples() {
                bytes.extend(event(4, 6, time, turn.thread, &[1, 2]));
            }
            add(turn.end, SAMPLER, bytes);
        }
        for &(thread, start, end) in &scene.waits {
            let mut fields = Vec::new();
            packed::encode_all(&mut fields, [end - start, 1, 2]);
            add(end, SAMPLER, event(4, 8, start, thread, &fields));
        }
        if let Some(nanos) = scene.process_cpu_ns {
            let usage =
                json!({"wall_ns": nanos, "cpu_ns": nanos, "page_faults": 0, "processes": 1});
            add(i64::MAX, SAMPLER, note(&json!({ "usage": usage })));
        }
        if let Some(time) = scene.lost_at {
            let lost = json!({"at_ns": time, "records": 9, "of": "threads' CPU time"});
            add(time, SAMPLER, note(&json!({ "lost": lost })));
        }

        packets.sort_by_key(|packet| match (scene.order, packet.source) {
            _ if packet.time == i64::MIN => (0, 0),
            (Order::TimelineFirst, SAMPLER) => (2, packet.time),
            (Order::TurnsBackwards, SAMPLER) => (0, i64::MAX - packet.time),
            _ => (1, packet.time),
        });
        packets
    }
}

/// Opens the three connections of a live target.
pub fn connect(rig: &Rig) {
    for (conn, channel) in (0..).map(ConnId).zip(CHANNELS) {
        let (at, connection) = (Rig::now(), &connection(channel));
        rig.engine.lock().apply(&Record::Open {
            conn,
            at,
            connection,
        });
    }
}

pub fn feed(rig: &Rig, packets: &[Packet]) {
    for packet in packets {
        rig.feed(ConnId(packet.source as u32), &packet.bytes);
    }
}

impl Scene {
    pub fn turn(&mut self, thread: u32, start: i64, end: i64, departure: i64) {
        self.turns.push(Turn {
            thread,
            start,
            end,
            departure,
        });
    }

    /// An inference whose layers take these times, one straight after another.
    pub fn infer(&mut self, thread: u32, mut now: i64, nanos: [i64; 4]) {
        let times = nanos.map(|nanos| {
            now += nanos;
            (Timestamp(now - nanos), Timestamp(now))
        });
        self.inferences.push((thread, times));
    }

    pub fn span(&mut self, name: &'static str, start: i64, end: i64) {
        self.spans.push((name, start, end));
    }

    pub fn in_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    pub fn packets(&self) -> Vec<Packet> {
        PacketWriter::default().packets(self)
    }

    fn save(&self, scratch: &Scratch) -> String {
        let (mut writer, at) = (Writer::new(Vec::new()).unwrap(), Arrival(1));
        for (conn, channel) in (0..).map(ConnId).zip(CHANNELS) {
            let connection = &connection(channel);
            writer
                .write(&Record::Open {
                    conn,
                    at,
                    connection,
                })
                .unwrap();
        }
        for packet in self.packets() {
            let conn = ConnId(packet.source as u32);
            writer
                .write(&Record::data(conn, at, Direction::In, &packet.bytes))
                .unwrap();
        }
        for conn in (0..3).map(ConnId) {
            let by = Closer::Peer;
            writer.write(&Record::Close { conn, at, by }).unwrap();
        }
        scratch.write("run.pcapng", writer.get_mut())
    }

    pub fn report(&self, options: &[&str]) -> Value {
        let scratch = Scratch::new();
        report(&[&[self.save(&scratch).as_str()], options].concat()).remove(0)
    }

    pub fn text(&self) -> String {
        succeed(&["report", &self.save(&Scratch::new())])
    }

    pub fn full_text(&self) -> String {
        succeed(&["report", "--full", &self.save(&Scratch::new())])
    }

    pub fn engine(&self, retention: Retention) -> Engine {
        load(&[self.save(&Scratch::new())], retention)
    }

    pub fn console(&self, width: u16, height: u16) -> Console {
        Console::new(&self.engine(HISTORY).into_shared(), width, height)
    }

    /// A data file with Arm NN's packets first, and then each thread's perf records.
    pub fn gator(&self) -> Vec<u8> {
        const SWITCH: i64 = 14;
        const ID: i64 = 500;
        let record = |kind: i64, flags: i64, body: &[i64]| {
            [
                &[(8 * (body.len() as i64 + 1)) << 48 | flags << 32 | kind],
                body,
            ]
            .concat()
        };
        // A CPU clock with call chains and switch records.
        let clock =
            [48 << 32 | 1, 0, 1_000_000, 0x1_0027, 0, 1 << 26 | 1 << 18].map(u64::to_le_bytes);
        let mut block = Block::default();
        block
            .attribute(clock.as_flattened(), i32::MAX)
            .keys(&[(ID as u64, i32::MAX)]);
        let mut frames = vec![
            summary(),
            frame(FrameType::PERF_ATTRS, &[&[0], block.bytes()].concat()),
        ];
        for packet in self
            .packets()
            .iter()
            .filter(|packet| packet.source == ARMNN)
        {
            for bytes in Framing::ArmnnLittle.packets(&packet.bytes) {
                frames.push(frame(FrameType::EXTERNAL, &[&[0x7e], bytes].concat()));
            }
        }

        let mut turns = self.turns.clone();
        turns.sort_by_key(|turn| (turn.thread, turn.start));
        let mut is_on_core = false;
        for turn in turns {
            let ids = i64::from(turn.thread) << 32 | i64::from(MAIN);
            let mut words = Vec::new();
            if !is_on_core {
                words.extend(record(SWITCH, 0, &[ids, turn.start, ID]));
            }
            for time in turn.samples() {
                words.extend(record(9, 2, &[ID, 0x1000, ids, time, 2, -512, 0x1000]));
            }
            is_on_core = turn.departure == STAYED;
            if !is_on_core {
                let flags = if turn.departure == PREEMPTED {
                    0x6000
                } else {
                    0x2000
                };
                words.extend(record(SWITCH, flags, &[ids, turn.end, ID]));
            }
            frames.push(perf_data(words));
        }
        frames.concat()
    }
}
