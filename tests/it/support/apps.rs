//! Real Arm NN applications, and the public models in `../shared`. The benchmarks use this too.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Child, Command};

use parking_lot::Mutex;

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// The first is the system's. `.ci/run` unpacks the second into `target`, if there is a `../shared`.
const RELEASES: [&str; 2] = ["20.08", "23.08"];
pub const TFLITE_APP: &str = "tests/programs/tflite_app.cpp";

/// The releases that are installed.
pub fn releases() -> Vec<&'static str> {
    let has_newer = Path::new(PROJECT).join("target/armnn-23.08/cxx").exists();
    RELEASES[..1 + usize::from(has_newer)].into()
}

pub fn compiler(release: &str) -> Command {
    match release {
        "20.08" => Command::new("g++"),
        _ => Command::new(format!("{PROJECT}/target/armnn-23.08/cxx")),
    }
}

/// Two processes that use all the time they can get.
pub struct Load([Child; 2]);

impl Load {
    pub fn start() -> Self {
        let busy = || {
            Command::new("sh")
                .args(["-c", "while :; do :; done"])
                .spawn()
        };
        Self([busy().unwrap(), busy().unwrap()])
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        for child in &mut self.0 {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

/// Compiles a program once for each release, and returns the words that start it.
pub fn app(source: &str, release: &str) -> Vec<String> {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let stem = Path::new(source).file_stem().unwrap().display();
    let path = format!("{}/{stem}-{release}", env!("CARGO_TARGET_TMPDIR"));

    let mut built = BUILT.lock();
    if built.insert(path.clone()) {
        let mut compiler = compiler(release);
        compiler.args([
            "-std=c++17",
            "-O1",
            "-w",
            &format!("{PROJECT}/{source}"),
            "-o",
            &path,
        ]);
        let compiled = compiler
            .args(["-larmnn", "-larmnnTfLiteParser", "-pthread"])
            .status();
        assert!(
            compiled.is_ok_and(|status| status.success()),
            "{source} needs Arm NN {release}; see .ci/run"
        );
    }

    vec![path]
}

pub fn model(name: &str) -> String {
    format!("{PROJECT}/../shared/models/{name}.tflite")
}

/// `tests/programs/camera_app.cpp`, built as applications ship: at -O2, so without frame pointers.
pub fn camera_app(release: &str) -> String {
    let path = format!("{}/camera_app-{release}", env!("CARGO_TARGET_TMPDIR"));
    let source = format!("{PROJECT}/tests/programs/camera_app.cpp");
    let mut compiler = compiler(release);
    let compiled = compiler
        .args(["-O2", "-g", &source, "-o", &path, "-larmnn", "-pthread"])
        .status();
    assert!(
        compiled.is_ok_and(|status| status.success()),
        "camera_app needs Arm NN {release}; see .ci/run"
    );
    path
}
