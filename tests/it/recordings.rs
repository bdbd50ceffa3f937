//! Recordings lose nothing, and open with the numbers that they had live.

mod saving;

use std::io::Write;
use std::ops::ControlFlow;
use std::time::Duration;

use gatorscope::capture::{Input, Recording, create_new, pcapng};
use gatorscope::engine::{Engine, Live, Record};
use gatorscope::model::{Arrival, Channel, Closer, ConnId, Connection, Direction};
use gatorscope::net::Address;
use gatorscope::store::Retention;
use gatorscope::wire::armnn::Header;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::packets::{self, capture, encoder, hello};
use crate::support::*;

fn recorded(scratch: &Scratch, capture: &str) -> String {
    let ([target, host], path) = (dumps(capture), scratch.path(&format!("{capture}.pcapng")));
    succeed(&["export", &target, &host, "-o", &path]);
    path
}

#[test]
fn a_recording_reports_what_the_live_run_did() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let path = scratch.path("run.pcapng");
    let host = Piped::start(&[
        "-n",
        &name,
        "--json",
        "-w",
        &path,
        "--timeline",
        "--select",
        "4,99",
        "--period",
        "1ms",
    ]);
    host.prints("Listening");
    let large = encoder()
        .raw(Header { family: 9, id: 9 }, &[7; 600_000])
        .take();
    for bytes in [
        [hello(), large, capture(1, &[(4, 1)])[..11].to_vec()].concat(),
        b"not a pipe at all".to_vec(),
    ] {
        Address::Padded(name.clone())
            .connect()
            .unwrap()
            .write_all(&bytes)
            .unwrap();
    }
    succeed(&["target", "-n", &name, "--inferences", "3", "--big-endian"]);
    let _staying = Piped::start(&["target", "-n", &name]);
    host.until(|out| out.matches("period-raised").count() == 2);
    let live = summaries(&host.interrupt().out);
    assert_eq!((live.len(), &live[2]["inferences"]), (4, &3.into()));
    assert_eq!(report(&[path]), live);
}

#[test]
fn the_first_recording_format_still_opens() {
    let (ours, then) = (
        Value::from(report(&[data("format-1.pcapng")])),
        json(data("format-1.json")),
    );
    assert!(has(&ours, &then) && then[0]["inferences"] == 10, "{ours}");
}

#[test]
fn packet_blocks_of_any_padding_open_and_are_written_again_alike() {
    let (scratch, old) = (Scratch::new(), data("format-1-flood.pcapng"));
    let connection = report(&[&old]).remove(0);
    let sums = items(&connection["counters"])
        .iter()
        .map(|counter| &counter["raw_sum"]);
    assert_eq!(Vec::from_iter(sums), [824_319, 404_890, 202_894]);

    // The section header names the release that wrote the file. Its second word is its length.
    let blocks = |file: Vec<u8>| file[usize::from(file[4])..].to_vec();
    let new = scratch.path("again.pcapng");
    succeed(&["export", &old, "-o", &new]);
    assert!(blocks(read(&new)) == blocks(read(&old)));
}

#[test]
fn a_recording_is_on_disk_without_any_goodbye() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let (path, bytes) = (
        scratch.path("killed.pcapng"),
        read(&dumps("counters-20.08")[0]),
    );
    let host = Piped::start(&["-n", &name, "-w", &path]);
    host.prints("Listening");
    let mut socket = Address::Padded(name).connect().unwrap();
    socket.write_all(&bytes).unwrap();
    eventually("the last packet is written", || {
        memchr::memmem::find(&read(&path), &bytes[bytes.len() - 50..])
    });
    send_signal(host.child.id(), Signal::SIGKILL);
    let connection = report(&[path]).remove(0);
    assert_eq!(
        (
            &counter(&connection, "Inferences run")["raw_sum"],
            finding_kinds(&connection).len()
        ),
        (&20.into(), 0)
    );
}

#[test]
fn a_cut_off_recording_opens_up_to_its_last_whole_packet_and_says_so() {
    let scratch = Scratch::new();
    let (whole, all) = (
        read(recorded(&scratch, "slow-reader-23.08")),
        packets::of("slow-reader-23.08"),
    );
    let hundredth = memchr::memmem::find(&whole, &all[100]).unwrap();
    for (cut, packets) in [
        (hundredth, 100),
        (hundredth + 21, 100),
        (hundredth + 22, 101),
        (whole.len() - 1, all.len()),
    ] {
        let connection = report(&[scratch.write("cut", &whole[..cut])]).remove(0);
        let captures = counter(&connection, "Inferences run")["samples"]
            .as_u64()
            .unwrap();
        assert!(
            captures + 3 == packets as u64 && finding_kinds(&connection).contains(&"cut-off"),
            "{cut}: {connection}"
        );
    }
    let damaged = report(&[scratch.write("damaged", [&whole[..], &[0xff; 64]].concat())]).remove(0);
    assert_eq!(
        (finding_kinds(&damaged), &damaged["packets_in"]),
        (vec!["gap", "malformed"], &all.len().into())
    );
}

#[test]
fn a_full_disk_stops_the_recording_and_nothing_else() {
    let mut terminal = Terminal::start(&["--demo", "-w", "/dev/full"]);
    terminal
        .shows("rec failed")
        .shows("No space left")
        .shows("[x]  4 Inferences run");
    assert_eq!(terminal.press("q").exit_code(), 1);
    terminal.shows("the recording is incomplete");
}

#[test]
fn nothing_is_replaced_without_force() {
    let (scratch, [dump, _]) = (Scratch::new(), dumps("counters-20.08"));
    let path = scratch.write("precious.pcapng", "mine");
    for arguments in [
        &["-n", &unique_name(), "-w", &path, "--", "true"][..],
        &["export", &dump, "-o", &path],
    ] {
        assert!(fail(arguments, 1).contains("--force"));
    }
    let mut console = Console::new(&load(&[&dump], HISTORY).into_shared(), 200, 24);
    console
        .press(&format!(":save {path}\r"))
        .shows("exists already");
    assert_eq!(read(&path), b"mine");
    console
        .press(&format!(":save {path} --force\r"))
        .shows("wrote");
    assert_eq!(report(&[&path]), report(&[&dump]));
    assert!(fail(&["export", &path, "-o", &path, "--force"], 2).contains("is the input"));
}

#[test]
fn a_save_after_eviction_can_still_be_decoded_and_says_what_is_missing() {
    let (scratch, real) = (Scratch::new(), packets::of("late-activate-20.08"));
    let mut rig = Rig::new(Live::default());
    rig.engine = Engine::new(
        Retention::History {
            memory: 1 << 20,
            spill: None,
        },
        Some(Live::default()),
    )
    .into_shared();
    let conn = rig.connect(
        &[
            &real[..6].concat()[..],
            &encoder().periodic_selection(10_000, &[4]).take(),
        ]
        .concat(),
    );
    for block in 0..100 {
        rig.feed(
            conn,
            &(0..1000)
                .flat_map(|tick| capture(10 * (1000 * block + tick), &[(4, 1)]))
                .collect::<Vec<_>>(),
        );
    }
    rig.feed(conn, &real[6..12].concat());
    let path = scratch.path("saved.pcapng");
    Console::new(&rig.engine, 200, 24)
        .press(&format!(":save {path}\r"))
        .shows("were evicted or never recorded");

    let saved = report(&[&path]).remove(0);
    assert_eq!(
        (
            &saved["process"],
            &saved["layers"][0]["name"],
            &saved["inferences"]
        ),
        (&"armnn-app".into(), &"conv_wide".into(), &2.into())
    );
    let inferences = counter(&saved, "Inferences run");
    assert!(
        (1..100_000).contains(&inferences["samples"].as_u64().unwrap())
            && inferences["rate_per_s"] == 100.0
    );
    assert_eq!(finding_kinds(&saved), ["missing"]);
    let reopened = load(&[&path], HISTORY);
    assert_eq!(
        reopened.store.packets.extent().end,
        rig.engine.lock().store.packets.extent().end,
        "packets keep their numbers"
    );
    Console::new(&reopened.into_shared(), 100, 40)
        .press("4jjjjjjjj")
        .shows("periodic capture")
        .press(":20\r")
        .shows("missing from this recording");
}

#[test]
fn files_are_told_by_content_and_others_get_the_list_of_what_is_accepted() {
    let scratch = Scratch::new();
    let misnamed = scratch.write("notes.txt", read(recorded(&scratch, "timeline-20.08")));
    assert_eq!(report(&[&misnamed])[0]["inferences"], 10);
    let foreign = hex::decode("0a0d0d0a1c0000004d3c2b1a01000000ffffffffffffffff1c000000").unwrap();
    let others = [
        scratch.write("a.pcapng", foreign),
        scratch.write("empty", ""),
        project("README.md"),
        project("src"),
        BINARY.into(),
        dumps("counters-20.08")[1].clone(),
    ];
    for path in &others {
        assert!(
            fail(&["report", path], 1).contains("gatorscope opens its own pcapng recordings"),
            "{path}"
        );
    }
    let mut newer = read(&misnamed);
    let version = memchr::memmem::find(&newer, b"format 2").unwrap() + 7;
    newer[version] = b'3';
    assert!(fail(&["open", &scratch.write("newer", newer)], 1).contains("format 3"));
}

#[test]
fn open_shows_a_recording_in_the_console() {
    let mut terminal = Terminal::start(&["open", &data("format-1.pcapng")]);
    terminal
        .shows("╭ Layers")
        .press("1jjjj")
        .shows("total at least 10 inferences")
        .press("3")
        .shows("blur")
        .press("t")
        .shows("this is a recording");
    assert_eq!(terminal.press("q").exit_code(), 0);
}

#[test]
fn a_running_recording_is_not_replaced_even_by_force() {
    let (scratch, name, [dump, _]) = (Scratch::new(), unique_name(), dumps("counters-20.08"));
    let path = scratch.path("live.pcapng");
    let host = Piped::start(&["-n", &name, "-w", &path]);
    host.prints("Listening");
    let second = ["-n", &unique_name(), "-w", &path, "--force"];
    for arguments in [&second[..], &["export", &dump, "-o", &path, "--force"]] {
        assert!(fail(arguments, 1).contains("being recorded"));
    }
    let mut console = Console::new(&load(&[&dump], HISTORY).into_shared(), 200, 24);
    console
        .press(&format!(":save {path} --force\r"))
        .shows("being recorded");
    console
        .press(&format!(":save {}\r", scratch.path("table.csv")))
        .shows("end it in .pcapng");
    host.interrupt();
    succeed(&["export", &dump, "-o", &path, "--force"]);
}

#[test]
fn a_mistyped_program_leaves_the_old_recording() {
    let scratch = Scratch::new();
    let path = scratch.write("old.pcapng", "mine");
    let arguments = recording_over(&path, &["./no-such-program"]);
    assert!(fail(&arguments, 1).contains("cannot start ./no-such-program"));
    assert_eq!(read(&path), b"mine");
    assert!(fail(&[&path], 2).contains(&format!("gatorscope open {path}")));
}

pub fn of_many_connections() -> Vec<u8> {
    let (mut writer, at, hello) = (
        pcapng::Writer::new(Vec::new()).unwrap(),
        Arrival(1),
        hello(),
    );
    for conn in (0..1100).map(ConnId) {
        let bytes = [hello.clone(), capture(1, &[(4, conn.0)])].concat();
        record_visit(&mut writer, conn, at, &bytes);
    }
    std::mem::take(writer.get_mut())
}

/// An application connects, sends `bytes` and leaves.
fn record_visit(writer: &mut pcapng::Writer<Vec<u8>>, conn: ConnId, at: Arrival, bytes: &[u8]) {
    let connection = &Connection::new(Channel::Armnn, "@test");
    let by = Closer::Peer;
    for record in [
        Record::Open {
            conn,
            at,
            connection,
        },
        Record::data(conn, at, Direction::In, bytes),
        Record::Close { conn, at, by },
    ] {
        writer.write(&record).unwrap();
    }
}

#[test]
fn many_connections_are_recorded_in_sections_and_all_come_back() {
    let bytes = of_many_connections();
    assert_eq!(
        memchr::memmem::find_iter(&bytes, b"gatorscope recording format").count(),
        2
    );
    let targets = report(&[Scratch::new().write("many.pcapng", bytes)]);
    let totals = targets.iter().map(|target| {
        counter(target, "Inferences run")["raw_sum"]
            .as_u64()
            .unwrap()
    });
    assert_eq!(totals.collect::<Vec<_>>(), Vec::from_iter(0..1100));
}

#[test]
fn a_stalled_disk_loses_bulk_but_not_what_introduces_a_target() {
    let (mut disk, pipe) = std::io::pipe().unwrap();
    let (recorder, recording) = Recording::start(pipe, drop).unwrap();
    let mut rig = Rig::new(Live::default());
    rig.engine.lock().add_tap(recorder);
    let flooding = rig.connect(&hello());
    // Ever smaller, so that no room at all is left for bulk.
    for size in [400_000, 4000, 40, 0] {
        let packet = encoder()
            .raw(Header { family: 9, id: 9 }, &vec![7; size])
            .take();
        for _ in 0..320 {
            rig.feed(flooding, &packet);
        }
    }
    rig.connect(&encoder().metadata(&packets::metadata(b"latecomer")).take());
    rig.engine.lock().finish().unwrap();
    let scratch = Scratch::new();
    let mut file = std::fs::File::create(scratch.path("run.pcapng")).unwrap();
    let drain = std::thread::spawn(move || std::io::copy(&mut disk, &mut file).unwrap());
    assert!(
        recording
            .finish()
            .unwrap_err()
            .to_string()
            .contains("too slow")
    );
    drain.join().unwrap();
    let targets = report(&[scratch.path("run.pcapng")]);
    assert!(finding_kinds(&targets[0]).contains(&"missing"));
    assert_eq!(targets[1]["process"], "latecomer");
}

#[test]
fn an_old_recording_stays_until_there_is_a_new_one() {
    let scratch = Scratch::new();
    let (old, path) = ("mine".repeat(10_000), scratch.path("old.pcapng"));
    let start = || {
        scratch.write("old.pcapng", &old);
        let (recorder, recording) =
            Recording::start(create_new(path.as_ref(), true).unwrap(), drop).unwrap();
        let rig = Rig::new(Live::default());
        rig.engine.lock().add_tap(recorder);
        (rig, recording)
    };
    let unlocked = || {
        eventually("it is let go", || {
            std::fs::File::open(&path).unwrap().try_lock().ok()
        })
    };

    let (rig, recording) = start();
    rig.engine.lock().finish().unwrap();
    recording.keep_old_unless_replaced();
    recording.finish().unwrap();
    assert!(read(&path) == old.as_bytes());
    unlocked();

    start().1.finish().unwrap();
    assert!(
        succeed(&["report", &path]).starts_with("No target"),
        "a run with no connection is recorded too"
    );
    unlocked();

    let (mut rig, recording) = start();
    rig.connect(&hello());
    eventually("it is on disk", || {
        memchr::memmem::find(&read(&path), b"Inferences run")
    });
    recording.keep_old_unless_replaced();
    recording.finish().unwrap();
    let connection = report(&[&path]).remove(0);
    assert_eq!(
        (&connection["packets_in"], finding_kinds(&connection).len()),
        (&2.into(), 0)
    );
}

#[test]
fn a_burst_is_recorded_whole_in_a_new_file_and_over_an_old_one() {
    let scratch = Scratch::new();
    let packets = (0..40).map(|nth| {
        encoder()
            .raw(Header { family: 9, id: 9 }, &vec![nth; 300_001])
            .take()
    });
    let sent = [hello()]
        .into_iter()
        .chain(packets)
        .collect::<Vec<_>>()
        .concat();

    for path in [
        scratch.path("new.pcapng"),
        scratch.write("old.pcapng", "mine"),
    ] {
        let (recorder, recording) =
            Recording::start(create_new(path.as_ref(), true).unwrap(), drop).unwrap();
        let mut rig = Rig::new(Live::default());
        rig.engine.lock().add_tap(recorder);
        rig.connect(&sent);
        rig.engine.lock().finish().unwrap();
        recording.finish().unwrap();

        let mut received = Vec::<u8>::new();
        let mut keep = |record: &Record<'_>| {
            if let Record::Data {
                direction: Direction::In,
                bytes,
                ..
            } = *record
            {
                received.extend(bytes);
            }
            ControlFlow::Continue(())
        };
        Input::open(path.as_ref(), None)
            .unwrap()
            .replay(&mut keep)
            .unwrap();
        assert!(received == sent, "{path}");
    }
}

#[test]
fn the_wait_for_a_stalled_disk_can_be_cut_short() {
    let (_never_read, pipe) = std::io::pipe().unwrap();
    let (recorder, recording) = Recording::start(pipe, drop).unwrap();
    let mut rig = Rig::new(Live::default());
    rig.engine.lock().add_tap(recorder);
    rig.connect(&[hello(), capture(1, &[(4, 1)]).repeat(100_000)].concat());

    let why = recording
        .finish_within(Duration::from_millis(20))
        .unwrap_err();
    assert_eq!(why.to_string(), "nothing could be written for 20ms");
}
