//! One fuzzer for every parser: `PARSER` says which the input is for.

#![no_main]

mod exercise;

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use gatorscope::capture::Input;
use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction, MappedFile};
use gatorscope::query::PacketFilter;
use gatorscope::script::Script;
use gatorscope::store::Retention;
use gatorscope::symbols::{self, Symbols};
use gatorscope::wire::apc::live;
use gatorscope::wire::apc::xml::UserConfiguration;
use gatorscope::wire::tflite::Model;
use tempfile::NamedTempFile;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER is set"));
/// For the parsers that take a path.
static FILE: LazyLock<NamedTempFile> = LazyLock::new(|| NamedTempFile::new().unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match PARSER.as_str() {
        // These inputs also go through the reports and the screen.
        "armnn" => exercise::stream(Channel::Armnn, bytes),
        "annotate" => exercise::stream(Channel::Annotate, bytes),
        "driver" => exercise::stream(Channel::DriverSetup, bytes),
        "apc" => exercise::stream(Channel::ApcData, bytes),
        "gatord" => exercise::stream(Channel::Gatord, bytes),
        "process" => exercise::stream(Channel::Process, bytes),
        // Documents, with a NUL between them.
        "xml" => {
            let documents = bytes.split(|byte| *byte == 0).flat_map(|xml| live::message(live::XML, xml));
            exercise::stream(Channel::ApcDocuments, &documents.collect::<Vec<_>>());
        }
        "files" => files(bytes),

        // These go no further than the store, so the fuzzer can try many more of them.
        "timeline" => decode(Channel::Armnn, bytes),
        "values" => decode(Channel::Annotate, bytes),
        "perf" => decode(Channel::ApcData, bytes),
        "profile-packets" => decode(Channel::ArmnnProfile, bytes),
        "profile" | "packed" => {
            if let Ok(input) = Input::open(file_of(bytes), None) {
                let mut engine = Engine::new(Retention::Totals, None);
                _ = input.replay(&mut |record| engine.replay(record));
            }
        }
        "model" => _ = Model::parse("fuzz", bytes),
        "elf" => {
            let module = Symbols::default().module(&MappedFile { path: file_of(bytes).into(), build_id: None }, &Default::default());
            for offset in (0..0x2000).step_by(0x100) {
                _ = module.frames(offset, &(0..0x2000));
            }
        }
        "names" => _ = symbols::short_name(&symbols::demangle(bytes)),
        "config" => _ = UserConfiguration::parse(bytes),
        "text" => {
            let text = String::from_utf8_lossy(bytes);
            drop((Script::parse("fuzz".as_ref(), &text), PacketFilter::parse(&text)));
        }
        other => panic!("there is no parser {other}"),
    }
});

fn file_of(bytes: &[u8]) -> &'static std::path::Path {
    FILE.as_file().write_all_at(bytes, 0).unwrap();
    FILE.as_file().set_len(bytes.len() as u64).unwrap();
    FILE.path()
}

fn decode(channel: Channel, bytes: &[u8]) {
    let (conn, at) = (ConnId(0), Arrival::UNKNOWN);
    let mut engine = Engine::new(Retention::Totals, None);
    engine.apply(&Record::Open { conn, at, connection: &Connection::new(channel, "fuzz") });
    engine.apply(&Record::data(conn, at, Direction::In, bytes));
    engine.finish().unwrap();
}

/// A file of any kind, and after `<HOST>` its host dump.
fn files(bytes: &[u8]) {
    let mut host = None;
    let mut target = bytes;
    if let Some(at) = bytes.windows(6).position(|window| window == b"<HOST>") {
        target = &bytes[..at];
        host.insert(NamedTempFile::new().unwrap()).write_all(&bytes[at + 6..]).unwrap();
    }
    if let Ok(input) = Input::open(file_of(target), host.as_ref().map(NamedTempFile::path)) {
        let mut engine = exercise::engine(false);
        _ = input.replay(&mut |record| engine.replay(record));
        exercise::inspect(engine);
    }
}
