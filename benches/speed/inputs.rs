//! Files of any size to read.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use gatorscope::emulator::armnn::Options;
use gatorscope::emulator::flood::{self, Flood};
use gatorscope::model::Timestamp;
use gatorscope::wire::apc::{Block, FrameType, Summary};
use gatorscope::wire::armnn::Layout;
use gatorscope::wire::armnn::encode::Encoder;
use gatorscope::wire::packed;

pub const MB: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub enum Kind {
    Counters(u16),
    Timeline(usize),
    Annotate,
    BlockCounters,
    PerfData,
}

/// A generated file, which is deleted when this is dropped.
pub struct Input {
    pub path: PathBuf,
    pub size: u64,
    pub name: String,
    pub folder: tempfile::TempDir,
}

impl Input {
    pub fn of(kind: Kind, size: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("input");
        let mut out = BufWriter::new(File::create(&path).unwrap());
        let flood = |count, layers| Flood {
            count,
            write_size: 1 << 20,
            layers,
        };
        let ack = || Ok(Encoder::default().bare(Layout::Ack).take());
        let name = match kind {
            Kind::Counters(counters) => {
                let options = Options {
                    counters,
                    ..Options::default()
                };
                flood::armnn_into(
                    &mut out,
                    &options,
                    flood(size / (16 + 6 * u64::from(counters)), 0),
                    ack,
                )
                .unwrap();
                format!("captures of {counters}")
            }
            Kind::Timeline(layers) => {
                let options = Options {
                    timeline: true,
                    ..Options::default()
                };
                flood::armnn_into(
                    &mut out,
                    &options,
                    flood(size / (550 + 260 * layers as u64), layers),
                    ack,
                )
                .unwrap();
                format!("timeline of {layers} layers")
            }
            Kind::Annotate => flood::annotate(&mut out, 5, flood(size / 16, 0))
                .map(|_| "annotate values".into())
                .unwrap(),
            Kind::BlockCounters => apc(&mut out, size, block_counters, "APC block counters"),
            Kind::PerfData => apc(&mut out, size, perf_data, "APC perf data"),
        };
        out.flush().unwrap();
        Self {
            size: fs::metadata(&path).unwrap().len(),
            name: format!("{name}, {} MB", size / MB),
            path,
            folder,
        }
    }

    /// The same packets as a recording.
    pub fn recorded(self) -> Self {
        let path = self.folder.path().join("input.pcapng");
        let status = std::process::Command::new(crate::process::BINARY)
            .arg("export")
            .arg(&self.path)
            .arg("-o")
            .arg(&path)
            .status();
        assert!(status.unwrap().success());
        fs::remove_file(&self.path).unwrap();
        Self {
            size: fs::metadata(&path).unwrap().len(),
            name: format!("{}, recorded", self.name),
            path,
            ..self
        }
    }

    pub fn path(&self) -> &str {
        Path::to_str(&self.path).unwrap()
    }
}

const KEYS: [i32; 6] = [4, 6, 8, 10, 12, 14];
const ORIGIN: i64 = 3_900_000_000_000;

pub fn frame(out: &mut impl Write, kind: FrameType, core: &[u8], body: &[u8]) -> u64 {
    let bytes = [
        &((1 + core.len() + body.len()) as u32).to_le_bytes(),
        &[kind.0][..],
        core,
        body,
    ]
    .concat();
    out.write_all(&bytes).unwrap();
    bytes.len() as u64
}

fn noise(seed: u64) -> i64 {
    (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (34 + seed % 24)) as i64
}

fn apc<W: Write>(out: &mut W, size: u64, next: fn(&mut W, u64) -> u64, name: &str) -> String {
    let summary = Summary {
        uptime_ns: ORIGIN,
        origin_ns: ORIGIN,
        attributes: vec![(b"nosync", b"")],
        ..Summary::default()
    };
    frame(
        out,
        FrameType::SUMMARY,
        &[],
        Block::default().summary(&summary).bytes(),
    );
    // Identifier, ip, tid, time, call chain and a group read with ids, as gatord asks of perf.
    let attribute = [96 << 32, 0, 0, 0x1_0037, 12, 0, 0, 0, 0, 0, 0, 0]
        .map(u64::to_le_bytes)
        .concat();
    let mut attrs = Block::default();
    for key in &KEYS {
        attrs
            .attribute(&attribute, *key)
            .keys(&[(800 + *key as u64, *key), (801 + *key as u64, *key)]);
    }
    frame(out, FrameType::PERF_ATTRS, &[0], attrs.bytes());
    let (mut written, mut nth) = (0, 0);
    while written < size {
        written += next(out, nth);
        nth += 1;
    }
    name.into()
}

fn block_counters(out: &mut impl Write, nth: u64) -> u64 {
    let mut block = Block::default();
    for tick in 100 * nth..100 * (nth + 1) {
        block.time(Timestamp(tick as i64 * 991_080));
        for key in &KEYS {
            block.value(*key, noise(tick * 7 + *key as u64));
        }
    }
    frame(out, FrameType::BLOCK_COUNTER, &[0], block.bytes())
}

fn perf_data(out: &mut impl Write, nth: u64) -> u64 {
    let (cpu, mut words) = (nth as i64 % 2, Vec::new());
    for tick in 100 * nth as i64..100 * (nth as i64 + 1) {
        let address = |depth: i64| 0x55d0_0000_0000 + noise((tick + depth) as u64);
        let mut record = vec![
            804 + cpu,
            address(0),
            72 << 32 | 72,
            ORIGIN + tick * 991_080,
            KEYS.len() as i64,
        ];
        record.extend(
            KEYS.iter()
                .map(|key| i64::from(*key))
                .flat_map(|key| [tick * key * 977, 800 + key + cpu]),
        );
        record.extend([tick % 6].into_iter().chain((0..tick % 6).map(address)));
        packed::encode_all(
            &mut words,
            [(8 * (record.len() as i64 + 1)) << 48 | 9]
                .into_iter()
                .chain(record),
        );
    }
    frame(
        out,
        FrameType::PERF_DATA,
        &[],
        &[
            &[cpu as u8][..],
            &(words.len() as u32).to_le_bytes(),
            &words,
        ]
        .concat(),
    )
}
