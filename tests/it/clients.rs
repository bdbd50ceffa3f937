//! The real binary survives its clients: after each, a healthy one is served, memory is small, and
//! no control character has reached the output.

use std::io::{Read, Write};
use std::net::Shutdown;

use gatorscope::model::Timestamp;
use gatorscope::net::Address;
use gatorscope::wire::armnn::timeline::{Guid, Message, ThreadIdSize};
use gatorscope::wire::armnn::{Header, Layout, directory};
use gatorscope::wire::{ByteOrder, MAX_PACKET, Reader};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::Value;
use socket2::Socket;

use crate::support::packets::{self, capture, encoder, hello, patched, words};
use crate::support::{
    Piped, Scratch, Terminal, counter, dumps, finding_kinds, read, status_of, summaries,
    unique_name,
};

const NASTY: &[u8] = b"a\x1b]0;pwned\x07\x1b[2J\n\xff\xc2\x9b";

struct Server {
    process: Piped,
    address: Address,
}

impl Server {
    fn start(options: &[&str]) -> Self {
        let name = unique_name();
        let process = Piped::start(&[&["-n", &name, "--json"], options].concat());
        process.prints("Listening");
        Self {
            process,
            address: Address::Padded(name),
        }
    }

    fn send(&self, bytes: &[u8]) -> Socket {
        let mut socket = self.address.connect().unwrap();
        socket.write_all(bytes).unwrap();
        socket
    }

    /// Serves a healthy client, and returns the summaries of those before it.
    fn survives(self) -> Vec<Value> {
        let healthy = [
            encoder().metadata(&packets::metadata(b"healthy")).take(),
            packets::of("counters-20.08")[1].clone(),
            capture(1, &[(4, 42)]),
        ];
        let (mut socket, mut ack) = (self.send(&healthy.concat()), [0; 8]);
        socket.read_exact(&mut ack).unwrap();
        assert_eq!(ack[..], encoder().bare(Layout::Ack).take());
        let peak = status_of(self.process.child.id(), "VmHWM") / 1024;
        assert!(peak < 128, "{peak} MiB");
        let finished = self.process.interrupt();
        assert!(finished.status.success(), "{}", finished.errors);
        assert!(
            !finished.out.contains(|c: char| c.is_control() && c != '\n')
                && !finished.out.contains("\\u001b")
        );
        let mut all = summaries(&finished.out);
        let healthy = all.remove(
            all.iter()
                .position(|summary| summary["process"] == "healthy")
                .unwrap(),
        );
        assert_eq!(
            (
                &counter(&healthy, "Inferences run")["raw_sum"],
                finding_kinds(&healthy).len()
            ),
            (&42.into(), 0)
        );
        all
    }
}

/// One client sends these writes and hangs up at once.
fn visit<'a>(writes: impl IntoIterator<Item = &'a [u8]>) -> Value {
    let server = Server::start(&["-e"]);
    let mut socket = server.send(&[]);
    for bytes in writes {
        socket.write_all(bytes).unwrap();
    }
    drop(socket);
    server.process.prints(r#""event":"closed""#);
    server.survives().remove(0)
}

#[track_caller]
fn counts(summary: &Value, inferences: u64, findings: &[&str]) {
    assert_eq!(
        (
            counter(summary, "Inferences run")["raw_sum"].as_u64(),
            &finding_kinds(summary)[..]
        ),
        (Some(inferences), findings)
    );
}

#[test]
fn any_splitting_or_joining_decodes_alike() {
    let bytes = read(&dumps("counters-20.08")[0]);
    for size in [1, 7, bytes.len()] {
        counts(&visit(bytes.chunks(size)), 20, &[]);
    }
}

#[test]
fn repeated_metadata_is_ordinary() {
    let summary = visit([&read(&dumps("late-ack-20.08")[0])[..]]);
    assert_eq!(
        (
            &summary["inferences"],
            &summary["packets_out"],
            finding_kinds(&summary)
        ),
        (&7.into(), &1.into(), vec!["unnamed-workloads"])
    );
}

#[test]
fn big_endian_is_ordinary() {
    counts(
        &visit(read(&dumps("synthetic-big-endian-backend-counters")[0]).chunks(5)),
        11,
        &[],
    );
}

#[test]
fn unknown_per_job_and_empty_packets_are_passed_over() {
    let per_job = encoder()
        .capture(Timestamp(1), Some((Layout::PreJobCapture, 1)), [(4, 100)])
        .take();
    counts(
        &visit([&hello()[..], &per_job, &[0; 8], &capture(2, &[(4, 3)])]),
        3,
        &[],
    );
    counts(
        &visit([
            &hello()[..],
            &encoder()
                .raw(
                    Header {
                        family: 63,
                        id: 1023,
                    },
                    NASTY,
                )
                .take(),
            &capture(2, &[(4, 3)]),
        ]),
        3,
        &["unlisted-packet"],
    );
}

#[test]
fn timeline_messages_need_no_directory_first() {
    let mut all = packets::of("timeline-20.08");
    all[2..].rotate_left(1);
    let summary = visit(all.iter().map(Vec::as_slice));
    assert_eq!(
        (
            &summary["layers"][0]["total_ns"],
            finding_kinds(&summary).len()
        ),
        (&203_625_029.into(), 0)
    );
}

#[test]
fn a_client_that_half_closes_still_gets_its_ack() {
    let server = Server::start(&[]);
    let (mut socket, mut answer) = (
        server.send(&[hello(), capture(1, &[(4, 5)])].concat()),
        Vec::new(),
    );
    socket.shutdown(Shutdown::Write).unwrap();
    socket.read_to_end(&mut answer).unwrap();
    assert_eq!(answer.len(), 8);
    counts(&server.survives()[0], 5, &[]);
}

#[test]
fn clients_that_are_silent_or_never_read_hold_nobody_up() {
    let scratch = Scratch::new();
    let server = Server::start(&[
        "-f",
        &scratch.write(
            "chatty",
            format!("SEND 0/5 {}\n", "00".repeat(30_000)).repeat(20),
        ),
    ]);
    let (_silent, mut deaf) = (server.send(&[]), server.send(&hello()));
    for tick in 0..2000 {
        deaf.write_all(&capture(tick, &[(4, 1)])).unwrap();
    }
    let all = server.survives();
    assert_eq!(all[0]["packets_in"], 0);
    counts(&all[1], 2000, &[]);
}

#[test]
fn fifty_at_once_each_have_their_own_totals() {
    let server = Server::start(&[]);
    let sockets: Vec<_> = (0..50).map(|_| server.send(&hello())).collect();
    for tick in 0..20 {
        for (nth, mut socket) in (0..).zip(&sockets) {
            socket.write_all(&capture(tick, &[(4, nth)])).unwrap();
        }
    }
    let all = server.survives();
    assert_eq!(all.len(), 50);
    for (nth, summary) in (0..).zip(&all) {
        counts(summary, 20 * nth, &[]);
    }
}

#[test]
fn more_reconnects_than_are_kept_still_all_get_a_summary() {
    let (server, bytes) = (
        Server::start(&[]),
        [hello(), capture(1, &[(4, 1)])].concat(),
    );
    for _ in 0..1200 {
        server.send(&bytes).read_exact(&mut [0; 8]).unwrap();
    }
    let all = server.survives();
    assert_eq!(all.len(), 1200);
    for summary in &all {
        counts(summary, 1, &[]);
    }
}

/// Every string that the protocol has is [`NASTY`].
fn nasty() -> Vec<u8> {
    let real = packets::of("backend-counters-23.08");
    let mut reader = Reader::quiet(&real[1][8..], ByteOrder::Little);
    let mut directory = directory::read(&mut reader).unwrap();
    for group in directory.devices.iter_mut().chain(&mut directory.sets) {
        group.name = NASTY;
    }
    for category in &mut directory.categories {
        category.name = NASTY;
        for record in &mut category.counters {
            record.name = NASTY;
            record.description = NASTY;
            record.units = Some(NASTY);
        }
    }
    let mut metadata = packets::metadata(NASTY);
    metadata.software_info = NASTY;
    metadata.hardware_version = NASTY;
    metadata.software_version = NASTY;
    let mut timeline = packets::of("timeline-20.08")[2..].concat();
    let name = memchr::memmem::find(&timeline, b"conv_wide").unwrap();
    timeline[name..][..9].copy_from_slice(b"\x1b]0;pwn\x07\xff");
    let label = Message::Label {
        guid: Guid(1 << 63),
        text: NASTY,
    };
    [
        encoder()
            .metadata(&metadata)
            .directory(&directory)
            .timeline_messages(&[label], ThreadIdSize::Four, 4096)
            .take(),
        timeline,
    ]
    .concat()
}

#[test]
fn escapes_and_invalid_utf8_stay_text_in_json_in_lines_and_on_the_screen() {
    let shown = "a\\u{1b}]0;pwned\\u{7}\\u{1b}[2J\\n\u{fffd}\\u{9b}";
    assert_eq!(visit([&nasty()[..]])["process"], shown);

    let scratch = Scratch::new();
    let lines = crate::support::succeed(&["open", "-e", &scratch.write("nasty", nasty())]);
    assert!(lines.contains(shown) && !lines.contains(|c: char| c.is_control() && c != '\n'));

    let name = unique_name();
    let mut terminal = Terminal::start(&["-n", &name]);
    terminal.shows("Listening");
    let mut socket = Address::Padded(name).connect().unwrap();
    socket.write_all(&nasty()).unwrap();
    for (keys, text) in [
        ("1", "a\\u{1b}]0;pwned"),
        ("2", "5.96 a"),
        ("3", "\\u{1b}]0;"),
        ("4g", "╭ Bytes"),
        ("5", "metadata  a\\u{1b}"),
    ] {
        terminal.press(keys).shows(text);
    }
    terminal.inspect(|_, all| {
        assert!(
            !all.contains(&7)
                && memchr::memmem::find(all, b"\x1b]").is_none()
                && memchr::memmem::find(all, b"\xc2\x9b").is_none()
        )
    });
}

macro_rules! malformed {
    ($($name:ident: $bytes:expr => $kind:literal, $words:literal;)*) => {$(
        #[test]
        fn $name() {
            let bytes: Vec<u8> = $bytes;
            let summary = visit([&bytes[..]]);
            let finding = summary["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == $kind);
            assert!(finding.is_some_and(|finding| finding["message"].as_str().unwrap().contains($words)), "{}", summary["findings"]);
            assert!(summary["bytes"].as_u64().unwrap() >= bytes.len() as u64, "every byte is kept");
        }
    )*};
}

fn after_hello(bytes: &[u8]) -> Vec<u8> {
    [&hello(), bytes].concat()
}

fn raw(layout: Layout, body: &[u8]) -> Vec<u8> {
    after_hello(&encoder().raw(layout.header(), body).take())
}

fn noise(len: usize) -> Vec<u8> {
    (1..=len as u64)
        .map(|nth| (nth.wrapping_mul(nth).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect()
}

/// 60,000 devices that are all one record, whose name has a million bytes.
fn shared_strings() -> Vec<u8> {
    let record = [
        words(&[1 << 16 | 1, 8, 1_000_000]),
        vec![b'x'; 999_999],
        vec![0],
    ]
    .concat();
    raw(
        Layout::Directory,
        &[
            words(&[60_000 << 16, 24, 0, 0, 0, 0]),
            words(&[240_000; 60_000]),
            record,
        ]
        .concat(),
    )
}

const DIRECTORY: usize = 184;

malformed! {
    bad_magic: patched(&hello(), 8, 0xdead_beef) => "malformed", "not the pipe magic";
    a_first_packet_that_is_not_metadata: patched(&hello(), 0, 0x0c00_0000) => "malformed", "does not start with stream metadata";
    metadata_of_length_0: vec![0; 8] => "malformed", "empty packet";
    metadata_of_length_3: patched(&hello(), 4, 3) => "malformed", "pipe magic at byte 8 needs 4 bytes";
    metadata_of_4_gib: patched(&hello(), 4, u32::MAX) => "malformed", "the limit is 16 MiB";
    a_capture_of_length_0: raw(Layout::PeriodicCapture, &[]) => "malformed", "timestamp at byte 8";
    a_directory_of_length_3: raw(Layout::Directory, &[1, 2, 3]) => "malformed", "device count at byte 8";
    a_packet_of_3_gib: after_hello(&[words(&[0x0c00_0000, 3 << 30]), noise(100_000)].concat()) => "malformed", "the limit is 16 MiB";
    a_packet_just_over_the_limit: after_hello(&words(&[0x0c00_0000, MAX_PACKET as u32 - 7])) => "malformed", "the limit is 16 MiB";
    a_string_offset_out_of_range: patched(&hello(), 36, 5000) => "malformed", "process name offset at byte 36 is 5000";
    a_string_offset_into_the_fixed_part: patched(&hello(), 24, 4) => "malformed", "points into the fixed fields";
    a_version_count_out_of_range: patched(&hello(), DIRECTORY - 108, 0xffff_0000) => "malformed", "packet at byte 184";
    a_category_count_out_of_range: patched(&hello(), DIRECTORY + 24, 0xffff_0000) => "malformed", "counter directory";
    a_table_offset_out_of_range: patched(&hello(), DIRECTORY + 28, u32::MAX) => "malformed", "category table offset at byte 28";
    an_unterminated_metadata_string: [patched(&hello()[..48], 4, 45), b"ArmNN".to_vec()].concat() => "malformed", "has no terminating NUL";
    an_unterminated_label: raw(Layout::TimelineMessages, &[&words(&[0, 1, 0, 4]), &b"abcd"[..]].concat()) => "malformed", "has no terminating NUL";
    a_label_of_4_gib: raw(Layout::TimelineMessages, &words(&[0, 1, 0, u32::MAX])) => "malformed", "text at byte 24";
    many_pointers_to_one_long_string: shared_strings() => "malformed", "too many other records share";
    a_cut_off_timeline_message: raw(Layout::TimelineMessages, &words(&[3, 0, 1])) => "malformed", "guid at byte 16";
    an_unknown_timeline_message: raw(Layout::TimelineMessages, &words(&[9])) => "malformed", "message id at byte 8 is 9";
    a_timeline_directory_with_a_huge_count: raw(Layout::TimelineDirectory, &[4, 8, 4, 255, 255, 255, 255]) => "malformed", "declaration count";
    a_stream_cut_off_in_a_packet: hello()[..300].to_vec() => "cut-off", "after 116 of at least 652 bytes";
    a_stream_cut_off_in_a_header: after_hello(&[0, 0, 0]) => "cut-off", "after 3 of at least 8 bytes";
    an_odd_capture_length: raw(Layout::PeriodicCapture, &[0; 19]) => "malformed", "value at byte 24 needs 4 bytes, but 3";
    random_bytes: noise(100_000) => "malformed", "framing is lost";
    random_bytes_after_the_metadata: after_hello(&noise(100_000)) => "malformed", "framing is lost";
    a_capture_of_every_uid: after_hello(&capture(1, &(0..=u16::MAX).map(|uid| (uid, 1)).collect::<Vec<_>>())) => "limit", "8192 counters";
}

#[test]
fn a_connection_that_has_lost_its_framing_is_still_read() {
    let server = Server::start(&[]);
    let mut socket = server.send(b"not a pipe at all");
    server.process.prints("framing is lost");
    socket.write_all(&vec![1; 4 << 20]).unwrap();
    assert_eq!(server.survives()[0]["bytes"], (4 << 20) + 17);
}

#[test]
fn the_largest_packet_is_read_and_many_unfinished_ones_are_bounded() {
    let (server, largest) = (
        Server::start(&[]),
        encoder()
            .raw(Header { family: 9, id: 9 }, &vec![7; MAX_PACKET - 8])
            .take(),
    );
    let _whole = server.send(&[hello(), largest.clone(), capture(1, &[(4, 2)])].concat());
    let _unfinished: Vec<_> = (0..12)
        .map(|_| server.send(&after_hello(&largest[..15 << 20])))
        .collect();
    let all = server.survives();
    counts(&all[0], 2, &["unlisted-packet", "oversized"]);
    assert_eq!(
        all.iter()
            .filter(|summary| finding_kinds(summary) == ["limit"])
            .count(),
        10
    );
}

#[test]
fn the_1025th_connection_waits_its_turn_and_is_never_closed() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard.min(8192), hard).unwrap();
    let server = Server::start(&[]);
    let mut sockets: Vec<_> = (0..1024).map(|_| server.send(&[])).collect();
    let mut last = server.send(&hello());
    server
        .process
        .prints("has to wait until another closes: the limit is 1024 at once");
    sockets.truncate(1022);
    last.read_exact(&mut [0; 8]).unwrap();
    assert_eq!(server.survives().len(), 1025);
}
