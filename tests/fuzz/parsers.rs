//! One fuzzer for every parser: `PARSER` says which the input is for.

#![no_main]

mod exercise;

use std::sync::LazyLock;

use gatorscope::capture::Input;
use gatorscope::model::Channel;
use gatorscope::script::Script;
use gatorscope::query::PacketFilter;
use gatorscope::wire::apc::live;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER is set"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    match PARSER.as_str() {
        "armnn" => exercise::stream(Channel::Armnn, bytes),
        "annotate" => exercise::stream(Channel::Annotate, bytes),
        "driver" => exercise::stream(Channel::DriverSetup, bytes),
        "apc" => exercise::stream(Channel::ApcData, bytes),
        "gatord" => exercise::stream(Channel::Gatord, bytes),
        // Documents, with a NUL between them.
        "xml" => {
            let documents = bytes.split(|byte| *byte == 0).flat_map(|xml| live::message(live::XML, xml));
            exercise::stream(Channel::ApcDocuments, &documents.collect::<Vec<_>>());
        }
        "files" => file(bytes),
        "text" => {
            drop((Script::parse("fuzz".as_ref(), &text), PacketFilter::parse(&text)));
        }
        other => panic!("there is no parser {other}"),
    }
});

/// A file of any kind, and after `<HOST>` its host dump.
fn file(bytes: &[u8]) {
    let split = bytes.windows(6).position(|window| window == b"<HOST>");
    let [target, host] = split.map_or([bytes, &[]], |at| [&bytes[..at], &bytes[at + 6..]]).map(|content| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, content).unwrap();
        file
    });
    if let Ok(input) = Input::open(target.path(), split.map(|_| host.path())) {
        let mut engine = exercise::engine(false);
        input.replay(&mut |record| engine.replay(record)).unwrap();
        exercise::inspect(engine);
    }
}
