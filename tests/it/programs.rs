//! The program after `--`: how it ends, what ends with it, and what is said when it gives no profile.

use std::path::Path;

use nix::sys::signal::Signal;

use crate::support::*;

const SAVES: &str =
    "trap 'sleep 0.6; echo saved; exit 7' INT TERM; echo ready; while :; do sleep 0.05; done";

fn plain_in_terminal(script: &str) -> Terminal {
    let mut terminal =
        Terminal::start(&["-n", &unique_name(), "--plain", "--", "sh", "-c", script]);
    terminal.shows("ready");
    terminal
}

#[test]
fn ctrl_c_lets_the_program_finish_and_gives_its_status() {
    let mut terminal = plain_in_terminal(SAVES);
    assert_eq!(terminal.press("\x03").shows("saved").exit_code(), 7);
}

#[test]
fn a_signal_to_us_alone_is_passed_on() {
    let mut terminal = plain_in_terminal(SAVES);
    send_signal(terminal.pid(), Signal::SIGINT);
    assert_eq!(terminal.shows("saved").exit_code(), 7);

    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        let host = Piped::start(&["-n", &unique_name(), "--", "sh", "-c", SAVES]);
        send_signal(host.prints("ready").child.id(), signal);
        let finished = host.finish();
        assert!(
            finished.status.code() == Some(7) && finished.out.contains("saved"),
            "{signal}"
        );
    }
}

#[test]
fn a_second_ctrl_c_kills_it() {
    let mut terminal = plain_in_terminal("trap '' INT TERM; echo ready; sleep 1000");
    terminal
        .press("\x03")
        .shows("waiting for the program to end; Ctrl-C now kills it");
    assert_eq!(terminal.press("\x03").exit_code(), 137);
}

#[test]
fn a_shells_children_end_with_us_wherever_they_are_and_a_daemon_does_not() {
    let scratch = Scratch::new();
    let pid = |name| {
        let text = || {
            std::fs::read_to_string(scratch.path(name))
                .ok()?
                .trim()
                .parse::<u32>()
                .ok()
        };
        eventually("it has started", text)
    };
    // The shell is gone first, one job has a group of its own, and neither heeds a hang-up.
    let script = format!(
        "cd {}; trap '' HUP; sleep 1000 & echo $! >job; setsid sh -c 'echo $$ >daemon; exec sleep 1000' & \
         set -m; sleep 1000 & echo $! >group",
        scratch.path("")
    );
    let mut terminal = Terminal::start(&["-n", &unique_name(), "--", "bash", "-c", &script]);
    let pids = ["job", "group", "daemon"].map(pid);
    terminal
        .shows("Counters")
        .press("5")
        .shows("the program has ended");
    assert_eq!(terminal.press("q").exit_code(), 0);
    let is_alive = pids.map(|pid| Path::new(&format!("/proc/{pid}")).exists());
    send_signal(pids[2], Signal::SIGKILL);
    assert_eq!(is_alive, [false, false, true]);
}

#[test]
fn a_background_job_that_ignores_ctrl_c_ends_after_its_shell() {
    let mut terminal = plain_in_terminal("sleep 1000 & echo ready $!.; wait");
    let screen = terminal.until(|screen| {
        screen
            .split_once("ready ")
            .is_some_and(|(_, rest)| rest.contains('.'))
    });
    let pid = screen
        .split_once("ready ")
        .unwrap()
        .1
        .split_once('.')
        .unwrap()
        .0;
    assert_eq!(terminal.press("\x03").exit_code(), 130);
    assert!(!Path::new(&format!("/proc/{pid}")).exists());
}

#[test]
fn a_program_that_never_connects_is_reported_with_the_likely_reasons() {
    let name = unique_name();
    for (options, reason) in [
        (&["-n", &name][..], "linked in statically"),
        (&["-n", &name, "--no-preload"], "m_EnableProfiling"),
        (&["annotate", "-n", &name], "ANNOTATE_SETUP"),
    ] {
        let out = succeed(&[options, &["--", "true"]].concat());
        assert!(
            out.contains("the program ended without connecting") && out.contains(reason),
            "{out}"
        );
    }
}

#[test]
fn a_failure_with_the_timeline_on_and_no_library_gets_a_line_about_the_buffers() {
    let launch = |options: &[&str], status: u8| {
        let name = unique_name();
        let script = format!("{BINARY} target -n {name} --inferences 1; exit {status}");
        run(&[
            &["-n", &name, "--no-preload"],
            options,
            &["--", "sh", "-c", &script],
        ]
        .concat())
        .out
    };
    assert!(launch(&["--timeline"], 1).contains("No free buffers left"));
    for out in [launch(&["--timeline"], 0), launch(&[], 1)] {
        assert!(!out.contains("warning"), "{out}");
    }
}

#[test]
fn a_program_that_cannot_start_leaves_an_old_recording_and_no_new_one() {
    let scratch = Scratch::new();
    let (program, old) = (
        scratch.script("program", "#!/no/such/interpreter"),
        scratch.write("old", "precious"),
    );
    for recording in [&old, &scratch.path("new")] {
        assert!(fail(&recording_over(recording, &[&program]), 1).contains("cannot start"));
    }
    assert_eq!((read(&old), scratch.files().len()), (b"precious".into(), 2));
    fail(&recording_over(&program, &[&program]), 1);
    assert!(read(&program).starts_with(b"#!"));
}

#[test]
fn exec_becomes_the_program_and_says_if_nothing_listens() {
    let process = Piped::start(&[
        "exec",
        "-n",
        &unique_name(),
        "--",
        "sh",
        "-c",
        "echo $$; exit 5",
    ]);
    let (pid, finished) = (process.child.id(), process.finish());
    assert_eq!(
        (finished.status.code(), finished.out),
        (Some(5), format!("{pid}\n"))
    );
    assert!(finished.errors.contains("nothing listens on"));
}

#[test]
fn a_closed_pipe_lets_the_program_finish_and_gives_its_status() {
    let (reader, pipe) = std::io::pipe().unwrap();
    let mut command = std::process::Command::new(BINARY);
    command.args(["-n", &unique_name(), "--", "sh", "-c", "read line; exit 3"]);
    drop(reader);
    let mut host = Piped::with_input(command.stdout(pipe), std::process::Stdio::piped());
    // By the time that a whole target has come and gone, a line has been written.
    let name = command.get_args().nth(1).unwrap().to_str().unwrap();
    await_listener(name);
    succeed(&["target", "-n", name, "--flood", "100000"]);
    drop(host.child.stdin.take());
    assert_eq!(host.finish().status.code(), Some(3));
}

#[test]
fn sigpipe_is_ignored_in_the_program_only_if_it_was_for_us() {
    let name = unique_name();
    for form in ["", "exec"] {
        for (trap, status) in [("trap '' PIPE;", 0), ("", 141)] {
            let script =
                format!("{trap} {BINARY} {form} -n {name} -- sh -c 'kill -PIPE $$'; exit $?");
            let finished = std::process::Command::new("sh")
                .args(["-c", &script])
                .output()
                .unwrap();
            assert_eq!(finished.status.code(), Some(status), "{script}");
        }
    }
}

#[test]
fn a_run_without_a_connection_replaces_an_old_recording_only_if_it_succeeds() {
    let scratch = Scratch::new();
    let path = scratch.write("old", "old");

    fail(&recording_over(&path, &["sh", "-c", "exit 127"]), 127);
    assert_eq!(read(&path), b"old");
    succeed(&recording_over(&path, &["sh", "-c", "true"]));
    assert_ne!(read(&path), b"old");
}

#[test]
fn exec_leaves_the_signal_mask_as_it_was() {
    let script = format!(
        "env --block-signal=USR1 {BINARY} exec -n {} -- grep SigBlk /proc/self/status",
        unique_name()
    );
    let finished = std::process::Command::new("sh")
        .args(["-c", &script])
        .output()
        .unwrap();
    assert_eq!(finished.stdout, b"SigBlk:\t0000000000000200\n");
}
