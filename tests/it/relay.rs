//! `gatorscope relay`, and the other ways in over TCP.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};

use gatorscope::net::Address;
use gatorscope::wire::armnn::Layout;
use socket2::Socket;

use crate::support::packets::{encoder, hello};
use crate::support::*;

fn relay_to(console: &str) -> (Piped, String) {
    let name = unique_name();
    let relay = Piped::start(&["relay", console, "-n", &name]);
    relay.complains("relaying");
    (relay, name)
}

fn tcp_address(host: &Piped) -> String {
    let out = host.until(|out| {
        out.split_once("127.0.0.1:")
            .is_some_and(|(_, rest)| rest.contains('\n'))
    });
    let port: String = out
        .split_once("127.0.0.1:")
        .unwrap()
        .1
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();
    format!("127.0.0.1:{port}")
}

/// A relay between an application and a console that the test plays.
fn played() -> (Piped, Socket, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (relay, name) = relay_to(&listener.local_addr().unwrap().to_string());
    let mut application = Address::Padded(name).connect().unwrap();
    application.write_all(&hello()).unwrap();
    let (mut console, _) = listener.accept().unwrap();
    console.set_nodelay(true).unwrap();
    console.read_exact(&mut vec![0; hello().len()]).unwrap();
    (relay, application, console)
}

fn assert_still_open(mut application: Socket) {
    application.write_all(&vec![0; 8 << 20]).unwrap();
    application.set_nonblocking(true).unwrap();
    assert_eq!(
        application.read(&mut [0]).unwrap_err().kind(),
        ErrorKind::WouldBlock
    );
}

#[test]
fn every_sample_of_two_applications_reaches_the_console() {
    let host = Piped::start(&[
        "-n",
        &unique_name(),
        "--json",
        "--tcp",
        "0",
        "--select",
        "all",
    ]);
    let (_relay, name) = relay_to(&tcp_address(&host));
    let floods = [&[][..], &["--big-endian"]].map(|order| {
        Piped::start(&[&["target", "-n", &name, "--flood", "200000"], order].concat())
    });
    let sent = floods.map(|flood| json_lines(&flood.finish().out)[0]["sums"][4].clone());
    host.until(|out| out.matches(r#""event":"closed""#).count() == 2);
    let counted: Vec<_> = summaries(&host.interrupt().out)
        .iter()
        .map(|summary| summary["counters"][4]["raw_sum"].clone())
        .collect();
    assert!(
        counted == sent && sent[0].as_u64() > Some(0),
        "{counted:?} {sent:?}"
    );
}

#[test]
fn a_packet_that_tcp_has_split_is_written_whole() {
    let (_relay, mut application, mut console) = played();
    let (ack, selection) = (
        encoder().bare(Layout::Ack).take(),
        encoder().periodic_selection(10_000, &[4]).take(),
    );
    console
        .write_all(&[&ack, &selection[..10]].concat())
        .unwrap();
    let mut buffer = [0; 64];
    assert_eq!(application.read(&mut buffer).unwrap(), ack.len());
    console.write_all(&selection[10..]).unwrap();
    let len = application.read(&mut buffer).unwrap();
    assert_eq!(buffer[..len], selection);
}

#[test]
fn the_application_outlives_the_console_and_then_the_relay() {
    let (relay, mut application, mut console) = played();
    let requests = encoder()
        .bare(Layout::ActivateTimeline)
        .periodic_selection(10_000, &[4])
        .take();
    console.write_all(&requests).unwrap();
    application
        .read_exact(&mut vec![0; requests.len()])
        .unwrap();
    drop(console);

    let mut undone = [0; 16];
    application.read_exact(&mut undone).unwrap();
    assert_eq!(
        undone[..],
        encoder()
            .bare(Layout::DeactivateTimeline)
            .bare(Layout::PeriodicSelection)
            .take()
    );
    application.write_all(&vec![0; 8 << 20]).unwrap();
    let finished = relay.interrupt();
    assert!(
        finished.status.success() && finished.errors.contains("1 connection handed"),
        "{}",
        finished.errors
    );
    assert_still_open(application);
}

#[test]
fn without_a_console_the_application_is_still_kept_open() {
    // Bound and never listening, so that the port refuses callers and stays ours.
    let closed = Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed
        .bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    let (relay, name) = relay_to(
        &closed
            .local_addr()
            .unwrap()
            .as_socket()
            .unwrap()
            .to_string(),
    );
    let application = Address::Padded(name).connect().unwrap();
    relay.complains("cannot connect to");
    assert_still_open(application);
}

#[test]
fn the_annotate_librarys_tcp_build_finds_its_parent_on_the_port_below() {
    let host = Piped::start(&["annotate", "-n", &unique_name(), "--json", "--tcp", "0"]);
    let address = tcp_address(&host);
    let port: u16 = address.rsplit_once(':').unwrap().1.parse().unwrap();
    let mut parent = TcpStream::connect(("127.0.0.1", port - 1)).unwrap();
    parent.read_exact(&mut [0]).unwrap();
    TcpStream::connect(address)
        .unwrap()
        .write_all(&read(data("gator/v5.annotate.bin")))
        .unwrap();
    host.prints(r#""event":"closed""#);
    assert_eq!(
        counter(&summaries(&host.interrupt().out)[0], "Frames: Drawn")["raw_sum"],
        136
    );
}
