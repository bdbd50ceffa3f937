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

/// Compiles a program once for each release, and returns its path. `sources` may also hold options.
fn compile(name: &str, sources: &[&str], release: &str) -> String {
    static BUILT: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let path = format!("{}/{name}-{release}", env!("CARGO_TARGET_TMPDIR"));
    let mut built = BUILT.lock();
    if built.insert(path.clone()) {
        let mut compiler = compiler(release);
        compiler
            .current_dir(PROJECT)
            .args(["-std=c++17", "-O1", "-w", "-o", &path])
            .args(sources);
        let compiled = compiler
            .args(["-larmnn", "-larmnnTfLiteParser", "-pthread"])
            .status();
        assert!(
            compiled.is_ok_and(|status| status.success()),
            "{name} needs Arm NN {release}; see .ci/run"
        );
    }
    path
}

/// The words that start the program of this source file.
pub fn app(source: &str, release: &str) -> Vec<String> {
    let stem = Path::new(source).file_stem().unwrap().to_str().unwrap();
    vec![compile(stem, &[source], release)]
}

/// `tflite_app`, in which `tests/programs/slow_layer.cpp` can make one layer slower.
pub fn slow_app(release: &str) -> String {
    compile(
        "slow_app",
        &[TFLITE_APP, "tests/programs/slow_layer.cpp", "-rdynamic"],
        release,
    )
}

pub fn model(name: &str) -> String {
    format!("{PROJECT}/../shared/models/{name}.tflite")
}

/// `tests/programs/camera_app.cpp`, built as applications ship: at -O2, so without frame pointers.
pub fn camera_app(release: &str) -> String {
    compile(
        "camera_app",
        &["-O2", "-g", "tests/programs/camera_app.cpp"],
        release,
    )
}
