//! `gatorscope proxy`, between applications and hosts that the test plays, and in front of another gatorscope.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use gatorscope::net::Address;
use gatorscope::wire::armnn::{Header, Layout};
use socket2::Socket;

use crate::support::packets::{capture, encoder, hello};
use crate::support::*;

/// A proxy, with the application's end and the host's end of one conversation through it.
fn played(options: &[&str]) -> (Piped, Socket, Socket) {
    let [name, host] = [unique_name(), unique_name()];
    let listener = Address::Padded(host.clone()).listen().unwrap();
    let proxy = Piped::start(&[&["proxy", "-n", &name, "--to", &host, "--json"], options].concat());
    proxy.prints("Listening");
    let application = Address::Padded(name).connect().unwrap();
    (proxy, application, listener.accept().unwrap().0)
}

/// Writes `bytes` in pieces that ignore the packets, and returns as many bytes from the other end.
fn pass(bytes: &[u8], mut from: &Socket, mut to: &Socket) -> Vec<u8> {
    let mut arrived = vec![0; bytes.len()];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for piece in bytes.chunks(7 + bytes.len() / 50) {
                from.write_all(piece).unwrap();
            }
        });
        to.read_exact(&mut arrived).unwrap();
    });
    arrived
}

fn rest_of(mut socket: &Socket) -> Vec<u8> {
    let mut rest = Vec::new();
    socket.read_to_end(&mut rest).unwrap();
    rest
}

#[test]
fn both_directions_of_every_real_capture_arrive_byte_for_byte_and_are_recorded() {
    for name in captures() {
        let scratch = Scratch::new();
        let recording = scratch.path("both.pcapng");
        let (proxy, application, host) = played(&["-w", &recording]);
        let [from_target, from_host] = dumps(&name).map(read);
        assert!(
            pass(&from_target, &application, &host) == from_target,
            "{name}"
        );
        assert!(pass(&from_host, &host, &application) == from_host, "{name}");

        // Nothing is added either.
        application.shutdown(Shutdown::Write).unwrap();
        assert_eq!(
            (rest_of(&host), rest_of(&application)),
            (vec![], vec![]),
            "{name}"
        );
        assert!(proxy.interrupt().status.success());

        let [ours, direct] =
            [report(&[recording]), report(&dumps(&name))].map(|all| all[0].clone());
        for field in [
            "process",
            "packets_in",
            "packets_out",
            "packet_kinds",
            "layers",
        ] {
            assert_eq!(ours[field], direct[field], "{name}: {field}");
        }
    }
}

#[test]
fn a_stream_that_we_cannot_decode_still_reaches_the_host() {
    let (_proxy, application, host) = played(&[]);
    let noise =
        Vec::from_iter((0..100_000_u32).map(|nth| (nth.wrapping_mul(2_654_435_761) >> 24) as u8));
    assert!(pass(&noise, &application, &host) == noise);
}

#[test]
fn a_host_that_stalls_holds_the_application_back_and_loses_nothing() {
    let (_proxy, mut application, mut host) = played(&[]);
    let bulk = encoder()
        .raw(Header { family: 9, id: 9 }, &vec![7; 1 << 20])
        .take();
    let stream = [hello(), bulk.repeat(80)].concat();

    // The proxy must take 64 MiB. It may pause before that on a busy machine, but it must not take all 80.
    application.write_all(&stream[..64 << 20]).unwrap();
    application
        .set_write_timeout(Some(Duration::from_millis(500)))
        .unwrap();
    let mut rest = &stream[64 << 20..];
    while let Ok(len) = application.write(rest) {
        rest = &rest[len..];
        assert!(!rest.is_empty(), "the proxy's queue has no limit");
    }

    application.set_write_timeout(None).unwrap();
    let mut arrived = vec![0; stream.len()];
    std::thread::scope(|scope| {
        scope.spawn(|| application.write_all(rest).unwrap());
        host.read_exact(&mut arrived).unwrap();
    });
    assert!(arrived == stream);
}

#[test]
fn bytes_that_a_host_leaves_without_taking_are_counted_and_fail_the_run() {
    for leaves_first in [false, true] {
        let (proxy, mut application, host) = played(&[]);
        let bulk = encoder()
            .raw(Header { family: 9, id: 9 }, &vec![7; 1 << 20])
            .take();
        application
            .write_all(&[hello(), bulk.repeat(12)].concat())
            .unwrap();
        let finished = if leaves_first {
            drop(host);
            proxy.prints("carries on without a host");
            proxy.interrupt()
        } else {
            send_signal(proxy.child.id(), nix::sys::signal::Signal::SIGINT);
            proxy.complains("for the host to take");
            drop(host);
            proxy.finish()
        };
        assert_eq!(finished.status.code(), Some(1), "{}", finished.errors);
        assert!(
            finished.errors.contains("at least 12."),
            "{}",
            finished.errors
        );
    }
}

#[test]
fn a_host_that_leaves_or_breaks_is_undone_and_the_application_gets_no_part_of_a_packet() {
    let selection = encoder().periodic_selection(10_000, &[4]).take();
    for (last_words, why) in [
        (&b""[..], "it has closed the connection."),
        (&selection[..10], "whose 10 bytes were not passed on"),
        (
            b"SSH-2.0-OpenSSH_9.2\r\n",
            "it does not send Arm NN packets",
        ),
    ] {
        let (proxy, mut application, mut host) = played(&[]);
        pass(&hello(), &application, &host);
        pass(&selection, &host, &application);
        host.write_all(last_words).unwrap();
        host.shutdown(Shutdown::Write).unwrap();

        let mut undone = [1; 8];
        application.read_exact(&mut undone).unwrap();
        assert_eq!(undone[..], encoder().bare(Layout::PeriodicSelection).take());
        application.write_all(&capture(1, &[(4, 7)])).unwrap();
        proxy.prints(why);
        let summary = &summaries(&proxy.interrupt().out)[0];
        assert_eq!(counter(summary, "Inferences run")["raw_sum"], 7);

        application.set_nonblocking(true).unwrap();
        assert_eq!(
            application.read(&mut [0]).unwrap_err().kind(),
            ErrorKind::WouldBlock
        );
    }
}

const TARGET: &str = r#"exec "$0" target -n "$GATORSCOPE_SOCKET" "$@""#;

#[test]
fn another_gatorscope_gets_every_sample_of_a_launched_program_before_the_proxy_exits() {
    let name = unique_name();
    let host = Piped::start(&["-n", &name, "--json", "--select", "all"]);
    host.prints("Listening");
    let program = ["--", "sh", "-c", TARGET, BINARY, "--flood", "100000"];
    let proxy = run(&[&["proxy", "--to", &name, "--json"], &program[..]].concat());
    assert!(proxy.status.success(), "{}", proxy.errors);

    host.prints(r#""event":"closed""#);
    // The program's output comes first. The proxy may then say that it waits for the host.
    let sent = &json_lines(proxy.errors.lines().next().unwrap())[0]["sums"][4];
    let [watched, hosted] = [proxy.out, host.interrupt().out].map(|out| summaries(&out).remove(0));
    assert_eq!(&counter(&hosted, "Inferences run")["raw_sum"], sent);
    for field in ["counters", "packet_kinds", "asked", "granted"] {
        assert_eq!(watched[field], hosted[field], "{field}");
    }
}

#[test]
fn the_screen_shows_the_hosts_packets_and_sends_none_of_its_own() {
    let name = unique_name();
    let host = Piped::start(&["-n", &name, "--json", "--select", "4", "--period", "1ms"]);
    host.prints("Listening");
    let mut terminal = Terminal::start(&["proxy", "--to", &name, "--", "sh", "-c", TARGET, BINARY]);
    terminal.shows("toy-network").shows("10ms (asked 1ms)");
    terminal.press("t").shows("the proxy sends nothing");
    terminal
        .press("4:filter dir:out\r")
        .shows("connection ack")
        .shows("periodic selection");
    assert_eq!(terminal.press("q").exit_code(), 0);
    assert_eq!(summaries(&host.interrupt().out)[0]["inferences"], 0);
}

#[test]
fn a_proxy_that_could_not_work_is_refused_before_it_starts_the_program() {
    let name = unique_name();
    let refused =
        |options: &[&str], status| fail(&[&["proxy", "--to", &name], options].concat(), status);
    assert!(refused(&["--", "true"], 1).contains(&format!("nothing listens on @{name}")));
    assert!(refused(&[], 2).contains("give a program"));
    assert!(refused(&["-n", &name], 2).contains("different socket names"));
    assert!(refused(&["--no-preload", "--", "true"], 2).contains("only to gatord_namespace"));
    assert!(refused(&["--demo", "--", "true"], 2).contains("only watches"));
}
