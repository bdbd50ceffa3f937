//! What holds for every protocol: any split decodes alike, and no bytes cause a panic.

use gatorscope::capture::Input;
use gatorscope::engine::Engine;
use gatorscope::model::Channel;
use gatorscope::query::PacketFilter;
use gatorscope::script::Script;
use proptest::prelude::*;

use crate::support::*;

/// A real stream of each kind that is in the repository. The APC ones are our own exports of real values.
fn streams() -> Vec<(Channel, Vec<u8>)> {
    let scratch = Scratch::new();
    succeed(&[
        "export",
        &data("gator/v5.annotate.bin"),
        "-o",
        &scratch.path("a.apc"),
    ]);
    let [events, captured, frames] = ["events.xml", "captured.xml", "0000000000"]
        .map(|file| read(scratch.path(&format!("a.apc/{file}"))));
    let message = |code, body: &[u8]| gatorscope::wire::apc::live::message(code, body);
    let external = message(
        3,
        &[&[10, 0], &read(data("gator/v4.annotate.bin"))[..]].concat(),
    );
    let live = [
        b"GATOR 900\n".to_vec(),
        message(1, &events),
        message(1, &captured),
        external,
    ]
    .concat();
    let setup =
        json_lines(&String::from_utf8(read(data("gator/utgard-5.23.setup.jsonl"))).unwrap());
    let replies = setup
        .iter()
        .filter(|line| line["from"] == "driver")
        .flat_map(|line| hex::decode(line["hex"].as_str().unwrap()).unwrap());
    let armnn = captures()
        .into_iter()
        .map(|name| (Channel::Armnn, read(&dumps(&name)[0])));
    let annotate = [3, 4, 5].map(|version| {
        (
            Channel::Annotate,
            read(data(&format!("gator/v{version}.annotate.bin"))),
        )
    });
    armnn
        .chain(annotate)
        .chain([
            (Channel::ApcData, frames),
            (Channel::Gatord, live),
            (
                Channel::Process,
                crate::process_recordings::sampler_stream(),
            ),
            (Channel::DriverSetup, replies.collect()),
        ])
        .collect()
}

static STREAMS: std::sync::LazyLock<Vec<(Channel, Vec<u8>)>> = std::sync::LazyLock::new(streams);

fn digest(engine: &Engine) -> String {
    let target_data = only(engine);
    format!(
        "{:?} {:?}",
        target_data.target,
        target_data.profile.tables().collect::<Vec<_>>()
    )
}

#[test]
fn every_stream_decodes_alike_a_byte_at_a_time() {
    for (channel, bytes) in STREAMS.iter() {
        assert_eq!(
            digest(&receive(*channel, bytes.chunks(1), HISTORY)),
            digest(&receive(*channel, [&bytes[..]], HISTORY))
        );
    }
}

fn damage() -> impl Strategy<Value = Vec<(prop::sample::Index, Vec<u8>)>> {
    let extreme = prop::sample::select(vec![0, 1, 0x7f, 0x80, 0xff]);
    prop::collection::vec(
        (
            any::<prop::sample::Index>(),
            prop::collection::vec(prop_oneof![any::<u8>(), extreme], 1..10),
        ),
        1..12,
    )
}

fn damaged(bytes: &[u8], damage: Vec<(prop::sample::Index, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = bytes[..bytes.len().min(12_000)].to_vec();
    for (place, new) in damage {
        let start = place.index(bytes.len());
        for (byte, new) in bytes[start..].iter_mut().zip(new) {
            *byte = new;
        }
    }
    bytes
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_split_decodes_alike(stream: prop::sample::Index, sizes in prop::collection::vec(1_usize..700, 1..20)) {
        let ((channel, bytes), mut sizes) = (stream.get(&STREAMS), sizes.iter().cycle());
        let mut rest = &bytes[..];
        let pieces = std::iter::from_fn(|| rest.split_off(..rest.len().min(*sizes.next()?)).filter(|piece| !piece.is_empty()));
        prop_assert_eq!(digest(&receive(*channel, pieces, HISTORY)), digest(&receive(*channel, [&bytes[..]], HISTORY)));
    }

    #[test]
    fn damaged_streams_never_panic(stream: prop::sample::Index, damage in damage()) {
        let (channel, bytes) = stream.get(&STREAMS);
        exercise::stream(*channel, &damaged(bytes, damage));
    }

    #[test]
    fn arbitrary_bytes_after_any_start_never_panic(stream: prop::sample::Index, start in 0_usize..200, noise: Vec<u8>) {
        let (channel, bytes) = stream.get(&STREAMS);
        exercise::stream(*channel, &[&bytes[..start], &noise].concat());
    }

    #[test]
    fn damaged_recordings_never_panic(damage in damage()) {
        let (scratch, mut engine) = (Scratch::new(), exercise::engine(false));
        if let Ok(input) = Input::open(scratch.write("file", damaged(&read(data("format-1.pcapng")), damage)).as_ref(), None) {
            input.replay(&mut |record| engine.replay(record)).unwrap();
            exercise::inspect(engine);
        }
    }

    #[test]
    fn a_line_is_either_understood_or_named(line in "(SET|wait|Send|job|len|kind|counter)[ :<=>]([0-9a-fx/,=*\"'\\\\#!µ.-]|ms| ){0,24}") {
        let errors = [Script::parse("f".as_ref(), &line).err().map(|why| why.to_string()), PacketFilter::parse(&line).err().map(|why| why.to_string())];
        prop_assert!(errors.iter().flatten().all(|error| error.contains("\": ")));
    }
}
