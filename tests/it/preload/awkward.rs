//! Applications that do awkward things around real Arm NN behave as they do alone, and are still counted.

use std::io::{Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::apps::{Load, app, compiler, releases};
use crate::support::*;

const AWKWARD_APP: &str = "tests/programs/awkward_app.cpp";

fn awkward(release: &str, case: &str) -> Vec<String> {
    [app(AWKWARD_APP, release), vec![case.into()]].concat()
}

/// A console in plain mode, which outlives the programs that are started for it.
struct Host {
    name: String,
    console: Piped,
}

impl Host {
    fn start(options: &[&str]) -> Self {
        let name = unique_name();
        let console = Piped::start(&[&["-n", &name, "--json"], options].concat());
        console.prints("Listening");
        Self { name, console }
    }

    fn exec(&self, program: &[String]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(["exec", "--timeline", "-n", &self.name, "--"]);
        command.args(program).stdout(Stdio::piped());
        command
    }

    fn signal(&self, signal: Signal) {
        send_signal(self.console.child.id(), signal);
    }

    /// Each runtime's summary, and all that the console printed.
    fn finish(self) -> (Vec<Value>, String) {
        let out = self.console.interrupt().out;
        (summaries(&out), out)
    }
}

/// Runs a program alone and profiled, with counters and the timeline. Status and output must be the same.
#[track_caller]
fn unharmed(program: &[String]) -> (Vec<Value>, String) {
    let outcome = |command: &mut Command| {
        let finished = Piped::spawn(command.stdout(Stdio::piped())).finish();
        (finished.status, finished.out, finished.errors)
    };
    let alone = outcome(Command::new(&program[0]).args(&program[1..]));
    let host = Host::start(&["--select", "all", "--period", "10ms"]);
    assert_eq!(outcome(&mut host.exec(program)), alone, "{program:?}");
    host.finish()
}

fn inferences(runtimes: &[Value]) -> Vec<u64> {
    let counts = runtimes
        .iter()
        .map(|runtime| runtime["inferences"].as_u64());
    counts.map(Option::unwrap).collect()
}

fn holes(runtimes: &[Value]) -> Vec<&str> {
    runtimes.iter().flat_map(faults).collect()
}

#[test]
#[ignore = "needs Arm NN"]
fn each_case_behaves_as_it_does_alone_and_loses_no_inference() {
    let _load = Load::start();
    let cases: [(&str, &[u64]); 18] = [
        ("close-between", &[5, 5]),
        ("closed-stdio", &[10]),
        ("leftovers", &[5]),
        ("fork", &[3000]),
        ("fork-own", &[5, 10]),
        ("fork-both", &[5, 10]),
        ("fork-replace", &[5, 10, 10, 10]),
        ("sigwait", &[5]),
        ("signals", &[3000]),
        ("cancel", &[20]),
        ("threads", &[4001]),
        ("reuse-options", &[5, 5, 5]),
        ("refused-options", &[5]),
        ("names", &[3000]),
        ("exit", &[3000]),
        ("quick-exit", &[20]),
        ("exec", &[20]),
        ("killed", &[20]),
    ];
    for release in releases() {
        for (case, expected) in cases {
            let (runtimes, out) = unharmed(&awkward(release, case));
            assert_eq!(inferences(&runtimes), expected, "{release} {case}");
            assert_eq!(holes(&runtimes), [""; 0], "{release} {case}");
            let uses_parents_runtime = matches!(case, "fork" | "fork-both");
            assert!(!uses_parents_runtime || out.contains("uses its parent's runtime"));
            assert!(case != "names" || out.contains(r"r\\u{e9}seauxx"), "{out}");
        }
    }
}

/// Run by hand, `awkward_app fork-many` has 30,000 children. That finds rarer deadlocks, but outlasts a test's timeout.
#[test]
#[ignore = "needs Arm NN"]
fn no_forked_child_inherits_a_held_lock() {
    let _load = Load::start();
    let children = 2000;
    for release in releases() {
        let variable = vec!["env".into(), format!("CHILDREN={children}")];
        let (runtimes, _) = unharmed(&[variable, awkward(release, "fork-many")].concat());
        assert_eq!(inferences(&runtimes), [3 * children]);
    }
}

#[test]
#[ignore = "needs Arm NN"]
fn closing_the_socket_of_a_live_runtime_harms_no_file_and_is_a_hole() {
    let _load = Load::start();
    for release in releases() {
        for limit in ["256", "4096"] {
            let limited = ["prlimit".into(), format!("--nofile={limit}")];
            let (runtimes, out) =
                unharmed(&[&limited[..], &awkward(release, "close-live")].concat());
            assert_eq!(
                (inferences(&runtimes), holes(&runtimes)),
                (vec![5], vec!["missing"])
            );
            assert!(out.contains("closed Arm NN's profiling socket"), "{out}");
        }
    }
}

#[test]
#[ignore = "needs Arm NN"]
fn a_plug_in_is_unloaded_and_its_successor_is_profiled() {
    for release in releases() {
        let scratch = Scratch::new();
        let map = format!(
            "-Wl,--version-script={}",
            project("tests/programs/plugin.map")
        );
        for version in ["1", "2"] {
            let mut build = compiler(release);
            build.args(["-shared", "-fPIC", &map, &format!("-DPLUGIN={version}")]);
            output(build.args([
                &project(AWKWARD_APP),
                "-larmnn",
                "-o",
                &scratch.path(version),
            ]));
        }
        let source = project("tests/programs/plugin_host.c");
        output(compiler(release).args(["-x", "c", &source, "-o", &scratch.path("host")]));

        let program = ["env", "-C", &scratch.path(""), "./host", "1", "2"];
        assert_eq!(
            output(Command::new("env").args(&program[1..])),
            "version 1\nversion 2\n"
        );
        assert_eq!(inferences(&unharmed(&program.map(String::from)).0), [5, 5]);
    }
}

#[test]
#[ignore = "needs Arm NN"]
fn options_that_are_used_again_after_the_console_has_gone_hold_nothing_up() {
    for release in releases() {
        let host = Host::start(&[]);
        let mut application = Piped::with_input(
            &mut host.exec(&awkward(release, "reuse-options")),
            Stdio::piped(),
        );
        application.prints("prompt");
        host.finish();
        drop(application.child.stdin.take());
        assert_eq!(
            application.finish().out,
            "profiling 0, timeline 0\nprompt\n".repeat(3)
        );
    }
}

#[test]
#[ignore = "needs Arm NN"]
fn a_stopped_or_dead_host_neither_hangs_nor_kills_the_application() {
    // 2,000 inferences are more than the socket takes, and less than the library holds.
    for (signal, second_key) in [
        (Signal::SIGSTOP, "\n"),
        (Signal::SIGSTOP, "q"),
        (Signal::SIGKILL, "\n"),
    ] {
        for release in releases() {
            let host = Host::start(&[]);
            let mut application =
                Piped::with_input(&mut host.exec(&awkward(release, "wait")), Stdio::piped());
            let mut keyboard = application.child.stdin.take().unwrap();

            application.prints("waiting");
            host.signal(signal);
            keyboard.write_all(b"\n").unwrap();
            application.prints("waiting\nwaiting");
            if second_key != "q" {
                host.signal(Signal::SIGCONT);
            }
            keyboard.write_all(second_key.as_bytes()).unwrap();
            let finished = application.finish();
            assert!(
                finished.status.success(),
                "{release} {signal}: {}",
                finished.errors
            );
            if signal == Signal::SIGKILL {
                continue;
            }

            host.signal(Signal::SIGCONT);
            host.console.prints(r#""event":"closed""#);
            let (runtimes, _) = host.finish();
            if second_key == "q" {
                assert!(holes(&runtimes).contains(&"cut-off"), "{runtimes:?}");
            } else {
                assert_eq!(
                    (inferences(&runtimes), holes(&runtimes)),
                    (vec![10_000], vec![])
                );
            }
        }
    }
}

#[test]
#[ignore = "needs Arm NN"]
fn packets_that_cannot_be_held_for_a_stopped_host_are_a_hole() {
    let host = Host::start(&[]);
    let mut application = Piped::with_input(
        &mut host.exec(&awkward("20.08", "wait-long")),
        Stdio::piped(),
    );
    let mut keyboard = application.child.stdin.take().unwrap();
    application.prints("waiting");
    host.signal(Signal::SIGSTOP);
    keyboard.write_all(b"\n").unwrap();
    application.prints("waiting\nwaiting");
    host.signal(Signal::SIGCONT);
    drop(keyboard);
    assert!(application.finish().status.success());
    host.console.prints("the preloaded library dropped packets");
}

#[test]
#[ignore = "needs Arm NN"]
fn a_host_that_lets_the_socket_fill_is_told_so() {
    let name = unique_name();
    let padded = |name: &str| SocketAddr::from_abstract_name(format!("{name:\0<107}")).unwrap();
    let listener = UnixListener::bind_addr(&padded(&name)).unwrap();
    let verdicts = UnixDatagram::bind_addr(&padded(&format!("{name}-preload"))).unwrap();
    verdicts.set_read_timeout(Some(PATIENCE)).unwrap();

    let mut exec = Command::new(BINARY);
    exec.args(["exec", "--timeline", "-n", &name, "--"]);
    let _application = Piped::spawn(exec.args(awkward("20.08", "exit")).stdout(Stdio::piped()));
    let (mut socket, _) = listener.accept().unwrap();
    socket.read_exact(&mut [0; 8]).unwrap();
    socket
        .write_all(&packets::words(&[0x0001_0000, 0]))
        .unwrap();

    let next = || {
        let mut datagram = [0; 8];
        let len = verdicts.recv(&mut datagram).unwrap();
        datagram[..len].to_vec()
    };
    assert_eq!(next().len(), 5, "the runtime's verdict comes first");
    assert_eq!(next(), b"F");
}

/// valgrind cannot start 23.08's programs, for want of debug information for their loader.
#[test]
#[ignore = "needs Arm NN and valgrind"]
fn a_program_that_is_clean_under_valgrind_stays_clean() {
    let valgrind = ["valgrind", "--quiet", "--leak-check=full"].map(String::from);
    let (runtimes, _) = unharmed(&[&valgrind[..], &awkward("20.08", "sigwait")].concat());
    assert_eq!(inferences(&runtimes), [5]);
}

#[test]
#[ignore = "needs root"]
fn a_child_that_gives_up_root_loads_the_library_whatever_the_umask() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("only root can become another user");
    }
    for mode in [0o755, 0o700] {
        let scratch = Scratch::new();
        std::fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(mode)).unwrap();
        let script = r#"umask 077; "$0" exec -n "$1" -- setpriv --reuid=65534 grep -m1 -c libgatorscope /proc/self/maps"#;
        let mut shell = Command::new("sh");
        shell.env("XDG_CACHE_HOME", scratch.path("new/cache"));
        assert_eq!(
            output(shell.args(["-c", script, BINARY, &unique_name()])),
            "1\n"
        );
    }
}
