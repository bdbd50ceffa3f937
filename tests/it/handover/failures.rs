//! Handovers that go wrong. The test plays the console or the keeper, on the keeper's control socket.

use std::io::{ErrorKind, IoSlice, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use gatorscope::net::Address;
use gatorscope::wire::armnn::Header;
use nix::sys::socket::{ControlMessage, MsgFlags, sendmsg};
use serde_json::{Value, json};
use socket2::Socket;

use super::{assert_resumes, await_keepers, console, keepers, kept, seven};
use crate::support::packets::{self, encoder, hello};
use crate::support::*;

fn control_address(name: &str) -> Address {
    Address::Exact(format!("{name}-keeper-0"))
}

/// Asks the keeper for its connections. A plain read closes any descriptor that comes with a reply.
fn ask_for_connections(name: &str) -> Socket {
    let mut control = control_address(name).connect().unwrap();
    control.write_all(b"T").unwrap();
    control
}

fn read_reply(control: &mut Socket) -> Value {
    let mut length = [0; 4];
    control.read_exact(&mut length).unwrap();
    let json = control.take(u32::from_le_bytes(length).into());
    serde_json::from_reader(json).unwrap()
}

fn send_reply(control: &mut Socket, reply: &Value, descriptors: &[i32]) {
    let json = reply.to_string();
    let bytes = [&(json.len() as u32).to_le_bytes(), json.as_bytes()].concat();
    let rights = [ControlMessage::ScmRights(descriptors)];
    let (fd, flags) = (control.as_raw_fd(), MsgFlags::empty());
    sendmsg::<()>(fd, &[IoSlice::new(&bytes)], &rights, flags, None).unwrap();
}

#[test]
fn a_console_that_fails_at_any_step_leaves_the_connection_with_the_keeper() {
    let name = unique_name();
    let mut application = kept(&name, &hello());
    // More than the socket holds, so this returns only if the keeper is reading again.
    let bulk = encoder()
        .raw(Header { family: 9, id: 9 }, &[0; 4000])
        .take();
    let mut assert_drained = || application.write_all(&bulk.repeat(250)).unwrap();

    drop(control_address(&name).connect().unwrap());
    assert_drained();
    control_address(&name)
        .connect()
        .unwrap()
        .write_all(b"?")
        .unwrap();
    assert_drained();
    drop(ask_for_connections(&name));
    assert_drained();
    assert!(read_reply(&mut ask_for_connections(&name))["Offer"].is_object());
    assert_drained();

    // The keeper reads while it waits for a console, and not only after it has given up on one.
    let assert_still_waiting = |control: &Socket| {
        let peeked = control.recv_with_flags(
            &mut [std::mem::MaybeUninit::uninit()],
            nix::libc::MSG_DONTWAIT,
        );
        assert_eq!(peeked.unwrap_err().kind(), ErrorKind::WouldBlock);
    };
    let idle = control_address(&name).connect().unwrap();
    assert_drained();
    assert_still_waiting(&idle);
    drop(idle);

    let mut stalled = ask_for_connections(&name);
    read_reply(&mut stalled);
    assert_drained();
    assert_still_waiting(&stalled);
    assert_eq!(read_reply(&mut stalled), "Withdrawn");
    assert_eq!(
        stalled.write(b"+").unwrap_err().kind(),
        ErrorKind::BrokenPipe
    );
    assert_drained();

    let console = console(&name, &[]);
    console.prints(r#""event":"directory""#);
    console.interrupt();
    assert_resumes(&name, &mut application, &seven());
}

#[test]
fn nothing_is_promised_when_the_keeper_can_have_no_control_socket() {
    let name = unique_name();
    let console = console(&name, &[]);
    let mut application = Address::Padded(name.clone()).connect().unwrap();
    application.write_all(&hello()).unwrap();
    console.prints(r#""event":"directory""#);
    let slots = (0..64).map(|slot| Address::Exact(format!("{name}-keeper-{slot}")));
    let _taken = Vec::from_iter(slots.map(|slot| slot.listen().unwrap()));

    let errors = console.interrupt().errors;
    assert!(
        errors.contains("1 connection cannot be attached again"),
        "{errors}"
    );
    assert!(!errors.contains("run: "), "{errors}");
    let errors = run(&["exec", "-n", &name, "--", "true"]).errors;
    assert!(
        errors.contains("too many background") && !errors.contains("run: "),
        "{errors}"
    );
}

/// Starts a console, offers it a connection, and refuses its confirmation. Returns the application's end too.
fn offer_unconfirmed(name: &str) -> (Piped, Socket, UnixStream) {
    let listener = control_address(name).listen().unwrap();
    let console = console(name, &["-e"]);
    let (mut control, _) = listener.accept().unwrap();
    control.read_exact(&mut [0]).unwrap();
    control.shutdown(Shutdown::Read).unwrap();

    let (application, held) = UnixStream::pair().unwrap();
    let greeting = packets::of("counters-20.08");
    let offer = json!({ "Offer": {
        "address": "@test",
        "greeting": { "metadata": greeting[0], "directory": greeting[1] },
        "unfinished": [],
        "has_timeline": false,
    }});
    send_reply(&mut control, &offer, &[held.as_raw_fd()]);
    (console, control, application)
}

#[test]
fn a_connection_whose_keeper_dies_after_offering_it_is_served() {
    let (console, control, mut application) = offer_unconfirmed(&unique_name());
    drop(control);
    application.write_all(&seven()).unwrap();
    console.prints("Inferences run=7");
}

#[test]
fn a_connection_that_the_keeper_has_withdrawn_is_left_to_it() {
    let (console, mut control, _application) = offer_unconfirmed(&unique_name());
    send_reply(&mut control, &json!("Withdrawn"), &[]);
    console.prints("we answered too late");
    assert!(summaries(&console.interrupt().out).is_empty());
}

#[test]
fn a_keeper_that_is_silent_or_talks_nonsense_is_reported_and_the_console_still_serves() {
    for (answer, why) in [
        (&b""[..], "it does not answer"),
        (b"\x03\0\0\0abc", "expected value"),
        (b"\x06\0\0\0\"Done\"", "its answer is not an offer"),
    ] {
        let name = unique_name();
        let listener = control_address(&name).listen().unwrap();
        let console = console(&name, &[]);
        let (mut control, _) = listener.accept().unwrap();
        control.write_all(answer).unwrap();
        console.prints(why);
        succeed(&["target", "-n", &name, "--inferences", "1"]);
    }
}

#[test]
fn huge_unfinished_packets_cost_only_their_own_connections_and_bounded_memory() {
    let name = unique_name();
    let first = console(&name, &[]);
    let connect = |_| {
        let mut application = Address::Padded(name.clone()).connect().unwrap();
        application.write_all(&hello()).unwrap();
        application
    };
    let mut applications = Vec::from_iter((0..13).map(connect));
    first.interrupt();

    let huge = encoder()
        .raw(Header { family: 9, id: 9 }, &vec![0; 15 << 20])
        .take();
    for application in &mut applications[1..] {
        application.write_all(&huge[..14 << 20]).unwrap();
    }
    await_keepers(&name, 1);
    let keeper = keepers(&name)[0]
        .file_name()
        .unwrap()
        .to_str()
        .unwrap()
        .parse();
    let peak_kib = status_of(keeper.unwrap(), "VmHWM");
    assert!(
        peak_kib < 100 << 10,
        "{peak_kib} KiB, after 168 MiB were sent"
    );

    // Two such packets fit in the keeper, beside the application that has sent none.
    let huge_ones = applications.split_off(1);
    for mut application in &huge_ones {
        application.write_all(&huge[14 << 20..]).unwrap();
    }
    let second = console(&name, &[]);
    second.prints("lost track of the packets on 10 connections");
    assert_eq!(summaries(&second.interrupt().out).len(), 3);
}

#[test]
#[ignore = "needs root"]
fn only_the_keepers_own_user_gets_its_connections() {
    if !nix::unistd::geteuid().is_root() {
        return eprintln!("only root can become another user");
    }
    let (name, scratch) = (unique_name(), Scratch::new());
    std::fs::set_permissions(scratch.path(""), PermissionsExt::from_mode(0o755)).unwrap();
    output(Command::new("cp").args([BINARY, &scratch.path("gatorscope")]));
    let owners_console = || {
        let mut command = Command::new("setpriv");
        command.args(["--reuid=65534", &scratch.path("gatorscope"), "--no-config"]);
        let console = Piped::spawn(command.args(["-n", &name, "--json"]).stdout(Stdio::piped()));
        console.prints("Listening");
        console
    };
    let first = owners_console();
    let mut application = Address::Padded(name.clone()).connect().unwrap();
    application.write_all(&hello()).unwrap();
    first.interrupt();

    // The keeper refuses root, whatever root asks for.
    for request in [b"T", b"L", b"S", b"A"] {
        let mut control = control_address(&name).connect().unwrap();
        let mut answer = Vec::new();
        // The keeper may hang up before the request is written.
        _ = control.write_all(request);
        _ = control.read_to_end(&mut answer);
        assert_eq!(answer, b"");
    }
    // Root's console refuses the keeper.
    let roots = console(&name, &[]);
    roots.prints("it belongs to user 65534");
    assert!(summaries(&roots.interrupt().out).is_empty());

    owners_console().prints("taken over");
}
