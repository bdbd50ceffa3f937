//! What the tests share.

pub mod apps;
mod console;
#[path = "../../fuzz/exercise.rs"]
pub mod exercise;
pub mod packets;
mod process;
mod rig;
pub mod tflite;

use std::path::{Path, PathBuf};
use std::process::Command;

use gatorscope::capture::Input;
use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, Closer, ConnId, Connection, Direction, LayerRun};
use gatorscope::store::{Profile, Retention, TargetData};
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

pub use console::Console;
pub use process::*;
pub use rig::Rig;

pub const HISTORY: Retention = Retention::History {
    memory: 64 << 20,
    spill: None,
};

pub fn project(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

pub fn data(name: &str) -> String {
    project(&format!("tests/data/{name}"))
}

/// The captures that hold gator's XML.
pub fn shared(name: &str) -> String {
    project(&format!("../shared/captures/gator/{name}"))
}

/// A capture of a real model.
pub fn model_capture(name: &str) -> String {
    data(&format!("armnn-models/{name}"))
}

/// The item whose `key` is `value`.
#[track_caller]
pub fn item_with<'a>(array: &'a Value, key: &str, value: &str) -> &'a Value {
    let found = items(array).iter().find(|item| item[key] == value);
    found.unwrap_or_else(|| panic!("no {key} is {value} in {array}"))
}

pub fn read(path: impl AsRef<Path>) -> Vec<u8> {
    std::fs::read(&path).unwrap_or_else(|why| panic!("{}: {why}", path.as_ref().display()))
}

pub fn json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&read(path)).unwrap()
}

pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|why| panic!("{why}: {line}")))
        .collect()
}

pub fn items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// The names of the Arm NN captures.
pub fn captures() -> Vec<String> {
    let files = std::fs::read_dir(data("armnn"))
        .unwrap()
        .map(|file| file.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = files
        .filter_map(|file| file.strip_suffix(".target.bin").map(String::from))
        .collect();
    names.sort();
    assert_eq!(names.len(), 15);
    names
}

/// An Arm NN capture's two directions.
pub fn dumps(name: &str) -> [String; 2] {
    ["target", "host"].map(|side| data(&format!("armnn/{name}.{side}.bin")))
}

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(2019),
        failure_persistence: None,
        ..Config::default()
    }
}

pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    /// An executable file. A shell writes it, so that no child of ours inherits it open for writing.
    pub fn script(&self, name: &str, text: &str) -> String {
        let write = r#"printf '%s\n' "$2" >"$1" && chmod +x "$1""#;
        output(Command::new("sh").args(["-c", write, "sh", &self.path(name), text]));
        self.path(name)
    }

    pub fn files(&self) -> Vec<PathBuf> {
        std::fs::read_dir(self.0.path())
            .unwrap()
            .map(|file| file.unwrap().file_name().into())
            .collect()
    }
}

/// What another program prints. It must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let finished = command.output().unwrap();
    assert!(
        finished.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&finished.stderr)
    );
    String::from_utf8(finished.stdout).unwrap()
}

pub fn run(arguments: &[&str]) -> Finished {
    Piped::start(arguments).finish()
}

#[track_caller]
pub fn succeed(arguments: &[&str]) -> String {
    let finished = run(arguments);
    assert!(
        finished.status.success(),
        "{arguments:?}: {}",
        finished.errors
    );
    finished.out
}

#[track_caller]
pub fn fail(arguments: &[&str], status: i32) -> String {
    let finished = run(arguments);
    assert_eq!(
        finished.status.code(),
        Some(status),
        "{arguments:?}: {}",
        finished.errors
    );
    finished.errors
}

/// The arguments that record `program` over whatever is at `path`, on a socket of its own.
pub fn recording_over<'a>(path: &'a str, program: &[&'a str]) -> Vec<&'a str> {
    [
        &["-n", unique_name().leak(), "-w", path, "--force", "--"],
        program,
    ]
    .concat()
}

/// The connections of `report --json`.
#[track_caller]
pub fn report(files: &[impl AsRef<str>]) -> Vec<Value> {
    let arguments: Vec<_> = ["report", "--json"]
        .into_iter()
        .chain(files.iter().map(AsRef::as_ref))
        .collect();
    items(&serde_json::from_str::<Value>(&succeed(&arguments)).unwrap()["connections"]).into()
}

/// Whether a report has all that an older one had. Later releases may add fields, and the first took
/// the lower middle value for an even count's median.
pub fn has(ours: &Value, then: &Value) -> bool {
    match then {
        Value::Object(fields) => fields.iter().all(|(name, value)| {
            name == "message" || name == "median_ns" || has(&ours[name], value)
        }),
        Value::Array(all) => {
            all.len() == items(ours).len()
                && all
                    .iter()
                    .zip(items(ours))
                    .all(|(then, ours)| has(ours, then))
        }
        _ => ours == then,
    }
}

/// The summaries among plain mode's JSON lines, in the form that a report has them.
pub fn summaries(out: &str) -> Vec<Value> {
    let mut events = json_lines(out);
    events.retain_mut(|event| {
        event
            .as_object_mut()
            .unwrap()
            .shift_remove("event")
            .is_some_and(|kind| kind == "summary")
    });
    events
}

/// Without `perf-refused`, which depends on the machine that runs the tests.
pub fn finding_kinds(connection: &Value) -> Vec<&str> {
    items(&connection["findings"])
        .iter()
        .map(|finding| finding["kind"].as_str().unwrap())
        .filter(|kind| *kind != "perf-refused")
        .collect()
}

#[track_caller]
/// The kinds of finding, without those that a busy machine causes: gaps between samples, and lost perf records.
pub fn faults(connection: &Value) -> Vec<&str> {
    let mut kinds = finding_kinds(connection);
    kinds.retain(|kind| !["gap", "lost-records"].contains(kind));
    kinds
}

pub fn counter<'a>(connection: &'a Value, name: &str) -> &'a Value {
    items(&connection["counters"])
        .iter()
        .find(|counter| counter["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {connection}"))
}

/// Reads files as `open` does.
pub fn load(files: &[impl AsRef<Path>], retention: Retention) -> Engine {
    let mut engine = Engine::new(retention, None);
    let input = Input::open(files[0].as_ref(), files.get(1).map(AsRef::as_ref)).unwrap();
    input.replay(&mut |record| engine.replay(record)).unwrap();
    engine.finish().unwrap();
    engine
}

/// One connection that sends these pieces and closes.
pub fn receive<'a>(
    channel: Channel,
    pieces: impl IntoIterator<Item = &'a [u8]>,
    retention: Retention,
) -> Engine {
    let (mut engine, conn, at) = (Engine::new(retention, None), ConnId(0), Arrival::UNKNOWN);
    engine.apply(&Record::Open {
        conn,
        at,
        connection: &Connection::new(channel, "peer"),
    });
    for piece in pieces {
        engine.apply(&Record::data(conn, at, Direction::In, piece));
    }
    engine.apply(&Record::Close {
        conn,
        at,
        by: Closer::Peer,
    });
    engine
}

pub fn only(engine: &Engine) -> &TargetData {
    assert_eq!(engine.targets.iter().len(), 1);
    engine.targets.iter().next().unwrap()
}

/// Absent for a workload that goes by its position.
pub fn known_name<'a>(profile: &'a Profile, span: &LayerRun) -> Option<&'a str> {
    Some(name_on_wire(profile.layer_name(span.layer)))
        .filter(|name| span.layer.is_some() && !name.starts_with("workload "))
}

/// A layer's name as Arm NN sent it, without the position that an unnamed layer is given.
pub fn name_on_wire(name: &str) -> &str {
    if name.starts_with("unnamed #") {
        "<Unnamed>"
    } else {
        name
    }
}

pub fn findings(target_data: &TargetData) -> Vec<&'static str> {
    target_data
        .target
        .findings
        .iter()
        .map(|finding| finding.kind.name())
        .collect()
}
