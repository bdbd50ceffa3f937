//! Beside Arm's own hosts, whose paths are in `GATORD_MOCK` and `GATORD`. Use optimised builds of both.

use std::io::Read;
use std::process::Command;
use std::time::{Instant, SystemTime};
use std::{env, fs, os::fd::AsRawFd};

use gatorscope::emulator::armnn::Options;
use gatorscope::emulator::flood::{Flood, armnn_into};
use gatorscope::net::Address;
use nix::libc;
use nix::sys::statvfs::{FsFlags, statvfs};

use crate::process::{BINARY, Piped, await_listener, eventually, unique_name};
use crate::sampling::{children_cpu_ns, figures_of};
use crate::{RUNS, apps::camera_app, heading, median, row};

/// gatord binds fixed names and, as root, changes kernel settings. So this group runs again as `nobody`, in namespaces.
const ISOLATE: &str = r#"export ISOLATED_APP="$1" OURS="$2" GATORD="$(realpath "$GATORD")"
exec unshare --net --mount --pid --fork --kill-child --mount-proc sh -ec '
    for tree in /sys /proc/sys; do mount --bind $tree $tree; mount -o remount,bind,ro $tree; done
    exec setpriv --reuid=65534 --regid=65534 --clear-groups "$0" peers' "$0""#;
// Neither samples stacks. Our `exec` only switches Arm NN's profiling on, which gatord cannot do.
const THEIRS: &str = r#""$GATORD" -S no -r none -o out.apc --app "$OURS" exec --timeline --"#;
const OURS: &str = r#""$OURS" --timeline -w out.pcapng --force --"#;
const COLUMNS: &str = "Timeline to disk | Its CPU time, ms | Peak, MiB | Start to end, ms | \
    Inferences kept of 1000";

pub fn run() {
    if env::var("ISOLATED_APP").is_ok() {
        heading(&Vec::from_iter(COLUMNS.split(" | ")));
        capture("gatord", &env::var("GATORD").unwrap(), THEIRS, "out.apc");
        return capture("gatorscope", BINARY, OURS, "out.pcapng");
    }
    if let Ok(mock) = env::var("GATORD_MOCK") {
        heading(&["Counter captures", "Packets/s"]);
        receive("`GatordMock -e`", &mock, Some("ID= 0 Length="));
        receive("`gatorscope -e`", BINARY, Some("capture  Network loads="));
        receive("`GatordMock`", &mock, None);
        receive("`gatorscope`", BINARY, None);
    } else {
        println!("Skipped GatordMock: GATORD_MOCK is not set.");
    }
    if env::var("GATORD").is_err() {
        return println!("Skipped gatord: GATORD is not set.");
    }
    let (mut shell, this) = (Command::new("sh"), env::current_exe().unwrap());
    shell.args(["-c", ISOLATE]).arg(this);
    let status = shell.args([&camera_app("20.08"), BINARY]).status().unwrap();
    assert!(status.success(), "the isolated run failed; it needs root");
}

/// Floods a host until it has read every byte. Gives the time of its acknowledgement, and the open socket.
fn flood(name: &str, count: u64) -> (SystemTime, socket2::Socket) {
    await_listener(name);
    let socket = Address::Padded(name.into()).connect().unwrap();
    let (mut options, mut start) = (Options::default(), SystemTime::now());
    options.counters = 5;
    let flood = Flood {
        count,
        write_size: 4096,
        layers: 0,
    };
    let read_ack = || {
        let mut ack = vec![0; 8];
        (&socket).read_exact(&mut ack)?;
        start = SystemTime::now();
        Ok(ack)
    };
    armnn_into(&socket, &options, flood, read_ack).unwrap();
    eventually("the host has read every byte", || {
        let mut unread: libc::c_int = -1;
        // SAFETY: the request writes one int, and `unread` is one.
        unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut unread) };
        (unread == 0).then_some(())
    });
    (start, socket)
}

/// With `echo`, which is printed once for each packet, the time runs until all of them are in the output file.
fn receive(title: &str, program: &str, echo: Option<&str>) {
    let scratch = tempfile::tempdir().unwrap();
    let (script, out) = (scratch.path().join("script"), scratch.path().join("out"));
    fs::write(&script, "WAIT 600000000\n").unwrap();
    let count = if echo.is_some() { 100_000 } else { 1_000_000 };
    let rate = median(|| {
        let (name, mut command) = (unique_name(), Command::new(program));
        command.args(["-n", &name]).args(echo.map(|_| "-e"));
        if program != BINARY {
            command.arg("-f").arg(&script);
        }
        let _host = Piped::spawn(command.stdout(fs::File::create(&out).unwrap()));
        let (start, _socket) = flood(&name, count);
        let end = eventually("every packet is printed", || {
            let Some(echo) = echo else {
                return Some(SystemTime::now());
            };
            let printed = fs::read_to_string(&out).unwrap().matches(echo).count();
            (printed as u64 == count).then(|| out.metadata().unwrap().modified().unwrap())
        });
        count as f64 / end.duration_since(start).unwrap().as_secs_f64()
    });
    row(&[title, &format!("{rate:.0}")]);
}

/// Captures a real application. The shell line `launch` starts `program`, which writes `file`.
fn capture(title: &str, program: &str, launch: &str, file: &str) {
    let sockets = fs::read_to_string("/proc/net/unix").unwrap();
    let sys = statvfs("/sys").unwrap().flags();
    let is_alone = std::process::id() == 1 && sockets.lines().count() == 1;
    assert!(is_alone && sys.contains(FsFlags::ST_RDONLY), "not isolated");
    let scratch = tempfile::tempdir().unwrap();
    env::set_current_dir(&scratch).unwrap();
    let launch = format!(r#"export XDG_CACHE_HOME="$PWD"; exec {launch}"#);
    let app = format!(r#"{launch} "$ISOLATED_APP" --frames 1000 --width 300"#);

    let runs = [(); RUNS].map(|()| {
        let (before, start) = (children_cpu_ns(), Instant::now());
        let run_app = || figures_of(&["sh", "-c", &app])("process_cpu_ns");
        let (apps_ns, peak) = with_peak_mib(program, run_app);
        let cpu_ms = (children_cpu_ns() - before - apps_ns) / 1e6;
        let (ms, from_app) = (start.elapsed().as_millis() as f64, kept(file, 1000));
        [cpu_ms, peak, ms, from_app]
    });
    let cells = [0, 1, 2, 3].map(|nth| {
        let mut runs = runs.iter();
        format!("{:.0}", median(|| runs.next().unwrap()[nth]))
    });
    row(&[title, &cells.join(" | ")]);
}

/// The inferences in a capture. gatord can lose a few, so nine in ten of those sent are enough.
fn kept(file: &str, sent: u64) -> f64 {
    let report = Piped::start(&["report", "--json", file]).finish().out;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let targets = report["connections"].as_array().unwrap().iter();
    let kept: u64 = targets.filter_map(|each| each["inferences"].as_u64()).sum();
    assert!(kept >= sent / 10 * 9, "{file} has {kept} of {sent}");
    kept as f64
}

/// Does `work`, and also gives the peak resident memory of the largest process that runs `program`.
fn with_peak_mib(program: &str, work: impl FnOnce() -> f64 + Send) -> (f64, f64) {
    let program = fs::canonicalize(program).unwrap();
    let peak_kib = |entry: fs::DirEntry| {
        (fs::read_link(entry.path().join("exe")).ok()? == program).then_some(())?;
        let status = fs::read_to_string(entry.path().join("status")).ok()?;
        let (_, rest) = status.split_once("VmHWM:")?;
        rest.split_whitespace().next()?.parse().ok()
    };
    std::thread::scope(|threads| {
        let (worker, mut peak) = (threads.spawn(work), 0.0);
        eventually("the capture ends", || {
            let processes = fs::read_dir("/proc").unwrap().flatten();
            peak = processes.filter_map(peak_kib).fold(peak, f64::max);
            worker.is_finished().then_some(())
        });
        (worker.join().unwrap(), peak / 1024.0)
    })
}
