//! The real console in a pseudo-terminal: it never harms a target, and always gives the terminal back.

use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use gatorscope::net::Address;
use gatorscope::wire::armnn::{Header, Layout};
use nix::sys::signal::Signal::{self, *};
use socket2::Socket;

use crate::support::packets::{capture, encoder, hello};
use crate::support::*;

/// A console that has switched on the timeline and a counter of a target that the test plays.
fn profiling() -> (Terminal, Socket, Address) {
    let name = unique_name();
    let mut terminal = Terminal::start(&["-n", &name, "--timeline", "--select", "4"]);
    terminal.shows("gatorscope exec").shows("m_EnableProfiling");
    let address = Address::Padded(name);
    let mut socket = address.connect().unwrap();
    socket.write_all(&hello()).unwrap();
    socket.read_exact(&mut [0; 8 + 8 + 14]).unwrap();
    terminal.shows("Inferences run");
    (terminal, socket, address)
}

#[track_caller]
fn assert_restored(terminal: &mut Terminal) {
    eventually("the screen is left", || {
        terminal.inspect(|screen, _| {
            (!screen.alternate_screen() && !screen.hide_cursor()).then_some(())
        })
    });
    terminal.inspect(|screen, _| {
        assert!(
            screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None
                && !screen.bracketed_paste()
        )
    });
    let flags = format!("{:?}", terminal.master.get_termios().unwrap().local_flags);
    assert!(
        flags.contains("ICANON") && flags.contains("ISIG"),
        "{flags}"
    );
}

/// What we switched on is undone, the connection still takes any amount, and the name is free.
fn assert_unharmed(mut socket: Socket, address: &Address) {
    let mut undone = [0; 16];
    socket.read_exact(&mut undone).unwrap();
    assert_eq!(
        undone[..],
        encoder()
            .bare(Layout::DeactivateTimeline)
            .bare(Layout::PeriodicSelection)
            .take()
    );
    socket.write_all(&vec![0; 8 << 20]).unwrap();
    socket.set_nonblocking(true).unwrap();
    assert_eq!(
        socket.read(&mut [0]).unwrap_err().kind(),
        std::io::ErrorKind::WouldBlock
    );
    address.listen().unwrap();
}

#[test]
fn every_way_of_leaving_keeps_the_connection_open_and_restores_the_terminal() {
    let keys = ["q", "\x03", ":\x03"].map(Ok);
    let signals = [
        SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU, SIGUSR1, SIGUSR2, SIGALRM, SIGPWR,
    ]
    .map(Err);
    for way in keys.into_iter().chain(signals) {
        let (mut terminal, socket, address) = profiling();
        match way {
            Ok(keys) => _ = terminal.press(keys),
            Err(signal) => send_signal(terminal.pid(), signal),
        }
        assert_eq!(terminal.exit_code(), 0, "{way:?}");
        assert_restored(terminal.shows("1 connection handed to a background process"));
        assert_unharmed(socket, &address);
    }
}

#[test]
fn a_terminal_that_closes_without_a_signal_ends_it() {
    let (name, pty) = (unique_name(), nix::pty::openpty(None, None).unwrap());
    for end in [&pty.master, &pty.slave] {
        nix::fcntl::fcntl(
            end,
            nix::fcntl::FcntlArg::F_SETFD(nix::fcntl::FdFlag::FD_CLOEXEC),
        )
        .unwrap();
    }
    // With a session of its own and no controlling terminal, it cannot reach the tester's.
    let mut command = std::process::Command::new("setsid");
    command
        .args([BINARY, "-n", &name, "--timeline", "--select", "4"])
        .stdin(pty.slave.try_clone().unwrap());
    let mut console = command
        .stdout(pty.slave.try_clone().unwrap())
        .stderr(pty.slave)
        .spawn()
        .unwrap();
    await_listener(&name);
    let address = Address::Padded(name);
    let mut socket = address.connect().unwrap();
    socket
        .write_all(&hello())
        .and_then(|()| socket.read_exact(&mut [0; 30]))
        .unwrap();
    drop(pty.master);
    assert!(console.wait().unwrap().success());
    assert_unharmed(socket, &address);
}

#[test]
fn the_keeper_holds_only_the_connections_and_leaves_with_the_last() {
    let name = unique_name();
    let host = Piped::spawn(
        std::process::Command::new(BINARY)
            .args(["-n", &name])
            .env("KEPT_FOR", &name)
            .stdout(std::process::Stdio::piped()),
    );
    host.prints("Listening");
    let mut sockets = vec![
        Address::Padded(name.clone()).connect().unwrap(),
        Address::Padded(name.clone()).connect().unwrap(),
    ];
    assert!(host.interrupt().errors.contains("2 connections handed"));
    let is_ours = |process: &std::path::PathBuf| {
        std::fs::read(process.join("environ")).is_ok_and(|all| {
            all.split(|byte| *byte == 0)
                .any(|entry| entry == format!("KEPT_FOR={name}").as_bytes())
        })
    };
    let keeper = eventually("it starts", || {
        std::fs::read_dir("/proc")
            .unwrap()
            .map(|process| process.unwrap().path())
            .find(is_ours)
    });
    let open = || std::fs::read_dir(keeper.join("fd")).map_or(0, Iterator::count);
    eventually(
        "it has its standard streams, its control socket and two more",
        || (open() == 6).then_some(()),
    );
    sockets.pop();
    eventually("it lets one go", || (open() == 5).then_some(()));
    sockets.pop();
    eventually("it leaves", || (!is_ours(&keeper)).then_some(()));
}

#[test]
fn reading_goes_on_while_the_view_is_frozen_and_while_the_terminal_is_stalled() {
    let (mut terminal, mut socket, _) = profiling();
    let mut send = |ticks: std::ops::Range<i64>| {
        socket
            .write_all(
                &ticks
                    .flat_map(|tick| capture(tick, &[(4, 1)]))
                    .collect::<Vec<_>>(),
            )
            .unwrap()
    };
    terminal.press("jjjjf").shows("frozen, 0 new");
    send(0..50_000);
    assert!(
        !terminal
            .until(|screen| screen.contains("frozen, 50000 new"))
            .contains("total 50000")
    );
    terminal.press("f").shows("total 50000 inferences");

    let mut keys = terminal.take_keyboard();
    terminal.inspect(|_, _| {
        // Each redraw is a whole screen, which soon fills the pseudo-terminal.
        for round in 0..200 {
            keys.write_all(b"\x0c").unwrap();
            send(50_000 + 1000 * round..51_000 + 1000 * round);
        }
    });
    terminal.shows("total 250000 inferences");
}

#[test]
fn ctrl_z_suspends_only_when_no_target_is_connected() {
    let (mut terminal, socket, _) = profiling();
    let is_stopped = |pid: u32| {
        std::fs::read_to_string(format!("/proc/{pid}/status"))
            .unwrap()
            .contains("T (stopped)")
    };
    terminal
        .press("\x1a")
        .shows("not suspended: a target is connected");
    terminal.press("j").shows("? keys");
    send_signal(terminal.pid(), Signal::SIGTSTP);
    terminal.shows("not suspended");
    drop(socket);
    terminal.shows("closed").press("\x1a");
    eventually("it stops", || is_stopped(terminal.pid()).then_some(()));
    assert_restored(&mut terminal);
    send_signal(terminal.pid(), Signal::SIGCONT);
    assert_eq!(terminal.shows("Hex echo").press("q").exit_code(), 0);
}

#[test]
fn a_programs_output_goes_to_the_log_and_the_program_ends_with_us() {
    let script = r"trap '' TERM; printf '\033[2J\033[31mred\033[0m pid %s.\n' $$; echo to stderr >&2; while :; do sleep 1; done";
    let mut terminal = Terminal::start(&["-n", &unique_name(), "--", "sh", "-c", script]);
    let log = terminal
        .shows("Counters")
        .press("5")
        .shows("output    to stderr")
        .until(|screen| screen.contains("output    red pid "));
    let pid = log
        .split_once("red pid ")
        .unwrap()
        .1
        .split_once('.')
        .unwrap()
        .0
        .to_owned();
    assert_eq!(terminal.press("q").exit_code(), 0);
    assert!(!std::path::Path::new(&format!("/proc/{pid}")).exists());
}

#[test]
fn an_error_restores_the_terminal_before_it_is_printed() {
    // It passes every check that comes before the screen starts.
    let scratch = Scratch::new();
    let program = scratch.script("program", "#!/no/such/interpreter");
    let mut terminal = Terminal::start(&["-n", &unique_name(), "--", &program]);
    assert_eq!(terminal.exit_code(), 1);
    assert_restored(terminal.shows("cannot start"));
    terminal.inspect(|_, all| {
        let place = |text: &str| memchr::memmem::rfind(all, text.as_bytes()).unwrap();
        assert!(
            place("\x1b[?1049h") < place("\x1b[?1049l")
                && place("\x1b[?1049l") < place("cannot start")
        );
    });
}

#[test]
fn the_demo_needs_nothing_else() {
    let mut terminal = Terminal::start(&["--demo"]);
    terminal
        .shows("toy-network")
        .shows("[x]  4 Inferences run")
        .press("3")
        .shows("Conv2D")
        .shows("Inference ");
    assert!(
        terminal
            .inspect(|screen, _| screen.mouse_protocol_mode() != vt100::MouseProtocolMode::None)
    );
    assert_eq!(terminal.press("q").exit_code(), 0);
    assert_restored(&mut terminal);
}

#[test]
fn no_colour_no_mouse_and_a_c_locale_are_respected() {
    let mut terminal = Terminal::run(
        &[
            "env",
            "NO_COLOR=1",
            "LC_ALL=C",
            BINARY,
            "--demo",
            "--no-mouse",
        ],
        80,
        24,
    );
    terminal
        .shows("[x]  4 Inferences run")
        .press("2")
        .shows("+ Charts")
        .shows("total");
    terminal.inspect(|screen, all| {
        assert!(all.is_ascii() && screen.mouse_protocol_mode() == vt100::MouseProtocolMode::None);
        let has_bold = (0..80).any(|column| screen.cell(0, column).unwrap().bold());
        assert!(memchr::memmem::find(all, b"[38;").is_none() && has_bold);
    });
}

/// The console under a shell that has run `setup`, with a target whose handshake is done.
fn under(setup: &str, options: &[&str]) -> (Piped, Socket, Address) {
    let (name, script) = (unique_name(), format!("{setup}; exec \"$@\""));
    let mut command = std::process::Command::new("sh");
    command
        .args(["-c", &script, "sh", BINARY, "-n", &name, "--json"])
        .args(options);
    let host = Piped::spawn(command.stdout(std::process::Stdio::piped()));
    host.prints("Listening");
    let address = Address::Padded(name);
    let mut socket = address.connect().unwrap();
    socket
        .write_all(&hello())
        .and_then(|()| socket.read_exact(&mut [0; 8]))
        .unwrap();
    (host, socket, address)
}

fn inferences_counted(finished: &Finished) -> u64 {
    counter(&summaries(&finished.out)[0], "Inferences run")["raw_sum"]
        .as_u64()
        .unwrap()
}

#[test]
fn a_signal_that_was_ignored_at_start_stays_ignored() {
    let (host, mut socket, _) = under("trap '' HUP", &[]);
    send_signal(host.child.id(), SIGHUP);
    eventually("it is taken", || {
        (status_of(host.child.id(), "ShdPnd") == 0).then_some(())
    });
    socket.write_all(&capture(1, &[(4, 5), (77, 1)])).unwrap();
    host.prints("counter 77 is sampled");
    assert_eq!(inferences_counted(&host.interrupt()), 5);
}

#[test]
fn a_file_size_limit_ends_the_recording_and_nothing_else() {
    let scratch = Scratch::new();
    let (host, mut socket, _) = under("ulimit -f 8", &["-w", &scratch.path("run.pcapng")]);
    let captures: Vec<_> = (0..10_000)
        .flat_map(|tick| capture(tick, &[(4, 1)]))
        .collect();
    socket.write_all(&captures).unwrap();
    host.prints("the recording has stopped");
    socket.write_all(&capture(10_000, &[(4, 1)])).unwrap();
    let finished = host.interrupt();
    assert_eq!(
        (finished.status.code(), inferences_counted(&finished)),
        (Some(1), 10_001)
    );
}

#[test]
fn more_applications_than_descriptors_are_all_kept() {
    let (host, first, address) = under("ulimit -n 32", &[]);
    let mut sockets: Vec<_> = (0..60)
        .map(|_| address.connect().unwrap())
        .chain([first])
        .collect();
    host.prints("has to wait");
    let finished = host.interrupt();
    assert!(
        finished.status.success() && finished.errors.contains("61 connections handed"),
        "{}",
        finished.errors
    );
    for socket in &mut sockets {
        socket.write_all(&vec![0; 1 << 20]).unwrap();
    }
}

#[test]
fn a_long_period_is_priced_before_it_is_sent_and_on_leaving() {
    let (host, mut socket, _) = under(":", &["--select", "4", "--period", "60s", "-e"]);
    socket.read_exact(&mut [0; 14]).unwrap();
    let finished = host.interrupt();
    let place = |text| {
        finished
            .out
            .find(text)
            .unwrap_or_else(|| panic!("no {text} in {}", finished.out))
    };
    assert!(place("exiting or a new period may take 60s") < place(r#""code":"0/4""#));
    assert!(
        finished.errors.contains("may be unable to exit for up to"),
        "{}",
        finished.errors
    );
    assert!(!finished.errors.contains("no application is harmed"));
}

#[test]
fn a_stalled_recording_does_not_outlast_a_signal() {
    let scratch = Scratch::new();
    nix::unistd::mkfifo(scratch.path("pipe").as_str(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let _unread = std::fs::File::options()
        .read(true)
        .write(true)
        .open(scratch.path("pipe"))
        .unwrap();
    let (host, mut socket, _) = under(":", &["-w", &scratch.path("pipe")]);
    socket
        .write_all(
            &(0..50_000)
                .flat_map(|tick| capture(tick, &[(4, 1)]))
                .collect::<Vec<_>>(),
        )
        .unwrap();
    assert!(
        host.interrupt()
            .errors
            .contains("nothing could be written for 1s")
    );
}

#[test]
fn a_slow_recording_is_waited_for_until_a_second_signal() {
    let scratch = Scratch::new();
    let path = scratch.path("pipe");
    nix::unistd::mkfifo(path.as_str(), nix::sys::stat::Mode::S_IRWXU).unwrap();
    let read_slowly = |path: String| {
        let mut pipe = std::fs::File::open(path).unwrap();
        while pipe.read(&mut [0; 65_536]).unwrap() > 0 {
            std::thread::sleep(Duration::from_millis(100));
        }
    };
    let reader = std::thread::spawn({
        let path = path.clone();
        move || read_slowly(path)
    });

    let (host, mut socket, _) = under(":", &["-w", &path]);
    let bulk = encoder()
        .raw(Header { family: 9, id: 9 }, &vec![7; 1 << 20])
        .take();
    socket.write_all(&bulk.repeat(20)).unwrap();
    send_signal(host.child.id(), SIGINT);
    host.complains("waiting for the recording's disk");

    assert_eq!(host.interrupt().status.signal(), Some(SIGINT as i32));
    reader.join().unwrap();
}

#[test]
fn a_signal_that_comes_twice_still_lets_gatord_be_tidied_up() {
    let (gatord, address) = emulated_gatord();
    let host = Piped::start(&["connect", &address, "--select", "*switches", "--plain"]);
    host.prints("granted");
    send_signal(gatord.child.id(), SIGSTOP);

    // Signals of two kinds are not merged, so both are there when it wakes.
    for signal in [SIGSTOP, SIGINT, SIGTERM, SIGCONT] {
        send_signal(host.child.id(), signal);
    }
    host.complains("waiting up to 15 s for gatord");
    send_signal(gatord.child.id(), SIGCONT);
    let finished = host.finish();
    assert!(finished.status.success(), "{}", finished.errors);
}

fn emulated_gatord() -> (Piped, String) {
    let gatord = Piped::start(&["target", "--gatord", "--tcp", "0"]);
    let listening = gatord.complains("listening on ");
    let address = listening.split_whitespace().last().unwrap().to_owned();
    (gatord, address)
}

#[test]
fn leaving_a_frozen_gatord_says_what_it_waits_for() {
    let (gatord, address) = emulated_gatord();
    let mut terminal = Terminal::start(&["connect", &address, "--select", "*switches"]);
    terminal.shows("[x]");
    send_signal(gatord.child.id(), SIGSTOP);
    terminal.press("q").shows("waiting up to 15 s for gatord");
    assert_restored(&mut terminal);
    assert_eq!(terminal.press("\x03").exit_code(), 1);
}
