//! Arm NN packets to send: real ones, and pieces to build odd ones from.

use gatorscope::emulator::armnn::Reporter;
use gatorscope::model::Timestamp;
use gatorscope::wire::armnn::encode::Encoder;
use gatorscope::wire::armnn::metadata::Metadata;
use gatorscope::wire::armnn::timeline::{Message, ThreadIdSize};
use gatorscope::wire::armnn::{Layout, Version};
use gatorscope::wire::{ByteOrder, Framing};

use super::{dumps, read};

pub fn encoder() -> Encoder {
    Encoder::new(ByteOrder::Little)
}

/// The target's packets of a little-endian capture.
pub fn of(capture: &str) -> Vec<Vec<u8>> {
    Framing::ArmnnLittle
        .packets(&read(&dumps(capture)[0]))
        .map(Vec::from)
        .collect()
}

/// Real metadata, and then the stock directory.
pub fn hello() -> Vec<u8> {
    of("counters-20.08")[..2].concat()
}

pub fn metadata(process_name: &[u8]) -> Metadata<'_> {
    Metadata {
        version: Version::ONE,
        max_data_length: 4096,
        pid: 7,
        software_info: b"test",
        hardware_version: b"",
        software_version: b"1",
        process_name,
        packet_versions: Layout::ALL
            .map(|layout| (layout.header(), Version::ONE))
            .into(),
    }
}

pub fn capture(millis: i64, values: &[(u16, u32)]) -> Vec<u8> {
    encoder()
        .capture(Timestamp(millis * 1_000_000), None, values.iter().copied())
        .take()
}

pub fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A copy with one word replaced.
pub fn patched(bytes: &[u8], offset: usize, word: u32) -> Vec<u8> {
    [&bytes[..offset], &word.to_le_bytes(), &bytes[offset + 4..]].concat()
}

/// A target whose one network has these layers, with an inference for each row of nanoseconds.
pub fn timeline(layers: &[impl AsRef<str>], rows: &[Vec<u64>]) -> Vec<u8> {
    let encode = |messages: &[Message<'_>]| {
        encoder()
            .timeline_messages(messages, ThreadIdSize::Four, 4096)
            .take()
    };
    let mut reporter = Reporter::new(layers.iter().map(|name| name.as_ref().into()).collect(), 1);
    let mut stream = [
        hello(),
        encode(&Reporter::well_known()),
        encode(&reporter.structure()),
    ]
    .concat();
    let mut now = Timestamp(0);
    for row in rows {
        let times = row.iter().map(|nanos| {
            let start = now.plus(100);
            now = start.plus(*nanos as i64);
            (start, now)
        });
        stream.extend(encode(
            &reporter.inference(&times.collect::<Vec<_>>()).concat(),
        ));
    }
    stream
}
