//! What is saved is all that there is, and says what there is not.

use std::fs::File;
use std::io::Write;

use gatorscope::capture::pcapng;
use gatorscope::engine::Record;
use gatorscope::model::{Arrival, Channel, Closer, ConnId, Connection, Direction};
use nix::sys::stat::Mode;

use crate::support::packets::{capture, hello};
use crate::support::*;

fn captures(ticks: std::ops::Range<i64>) -> Vec<u8> {
    ticks.flat_map(|tick| capture(tick, &[(4, 1)])).collect()
}

/// A console on a file of which 5,000 samples have come, and the way to send the rest.
fn half_loaded(scratch: &Scratch) -> (Terminal, File) {
    let path = scratch.path("pipe");
    nix::unistd::mkfifo(path.as_str(), Mode::S_IRWXU).unwrap();
    let mut terminal = Terminal::run(&[BINARY, "open", &path], 200, 24);
    let mut pipe = File::create(path).unwrap();
    pipe.write_all(&[hello(), captures(0..5000)].concat())
        .unwrap();
    terminal.shows("Inferences run").shows("loading");
    (terminal, pipe)
}

fn samples(path: &str) -> u64 {
    counter(&report(&[path])[0], "Inferences run")["samples"]
        .as_u64()
        .unwrap()
}

#[test]
fn a_save_while_the_file_is_loading_has_all_of_it() {
    let scratch = Scratch::new();
    let ((mut terminal, mut pipe), saved) = (half_loaded(&scratch), scratch.path("saved.pcapng"));
    terminal
        .press(&format!(":save {saved}\r"))
        .shows("once the file has loaded");
    pipe.write_all(&captures(5000..9000)).unwrap();
    drop(pipe);

    terminal.shows("from 9002 packets");
    assert_eq!(samples(&saved), 9000);
}

#[test]
fn quitting_waits_for_a_save_and_says_how_it_went() {
    let scratch = Scratch::new();
    let ((mut terminal, mut pipe), saved) = (half_loaded(&scratch), scratch.path("saved.pcapng"));
    terminal
        .press(&format!(":save {saved}\rq"))
        .shows("still writing");
    pipe.write_all(&captures(5000..9000)).unwrap();
    drop(pipe);

    assert_eq!(terminal.shows("from 9002 packets").exit_code(), 0);
    assert_eq!(samples(&saved), 9000);
}

/// Seven packets, and holes of 1,000 and 234, of which the last is where no target is open.
fn with_holes() -> Vec<u8> {
    let (mut writer, conn, at) = (
        pcapng::Writer::new(Vec::new()).unwrap(),
        ConnId(0),
        Arrival(1),
    );
    let (first, second) = ([hello(), captures(0..2)].concat(), captures(2..5));
    let records = [
        Record::Open {
            conn,
            at,
            connection: &Connection::new(Channel::Armnn, "@test"),
        },
        Record::data(conn, at, Direction::In, &first),
        Record::Missing { at, packets: 1000 },
        Record::data(conn, at, Direction::In, &second),
        Record::Close {
            conn,
            at,
            by: Closer::Peer,
        },
        Record::Missing { at, packets: 234 },
    ];
    for record in records {
        writer.write(&record).unwrap();
    }
    std::mem::take(writer.get_mut())
}

#[test]
fn every_export_states_all_that_is_missing_and_a_recording_keeps_it() {
    const HOLES: &str = "missing: 1234 of 1241 packets";
    let scratch = Scratch::new();
    let input = scratch.write("holes", with_holes());
    for out in [
        "out.csv",
        "out.jsonl",
        "out.pftrace",
        "out.apc",
        "out.pcapng",
    ] {
        let errors = run(&["export", &input, "-o", &scratch.path(out)]).errors;
        assert!(
            errors.contains(HOLES) && errors.lines().count() == 1,
            "{out}: {errors}"
        );
    }

    let mut console = Console::new(&load(&[&input], HISTORY).into_shared(), 200, 24);
    console
        .press(&format!(":save {}\r", scratch.path("saved.pcapng")))
        .shows(HOLES);
    for copy in ["out.pcapng", "saved.pcapng"].map(|name| scratch.path(name)) {
        assert!(run(&["export", &copy, "-o", "-"]).errors.contains(HOLES));
        assert_eq!(report(&[copy]), report(&[&input]));
    }
}

#[test]
fn the_flaws_of_a_file_go_into_its_copies() {
    let scratch = Scratch::new();
    let [folder, exported, saved] =
        ["run.apc", "exported.pcapng", "saved.pcapng"].map(|name| scratch.path(name));
    succeed(&["export", &dumps("counters-20.08")[0], "-o", &folder]);
    std::fs::remove_file(format!("{folder}/events.xml")).unwrap();
    let cut = scratch.write("cut", [read(data("format-1.pcapng")), vec![6, 0]].concat());

    for (input, kind, flaw) in [
        (folder, "missing", "events.xml is missing"),
        (cut, "cut-off", "the recording is cut off"),
    ] {
        assert!(
            run(&["export", &input, "-o", &exported, "--force"])
                .errors
                .contains(flaw)
        );
        let mut terminal = Terminal::run(&[BINARY, "open", &input], 300, 24);
        terminal.until(|screen| screen.contains("╭ Charts") || screen.contains("╭ Layers"));
        terminal
            .press(&format!(":save {saved} --force\r"))
            .shows(&format!("packets; {flaw}"));

        for copy in [&exported, &saved] {
            let findings = |path: &str| report(&[path]).remove(0)["findings"].clone();
            assert_eq!(
                (findings(copy), &findings(copy)[0]["kind"]),
                (findings(&input), &kind.into())
            );
        }
    }
}

#[test]
fn a_loss_is_stated_even_when_its_target_is_long_gone() {
    let scratch = Scratch::new();
    let (mut writer, conn, at) = (
        pcapng::Writer::new(Vec::new()).unwrap(),
        ConnId(0),
        Arrival(1),
    );
    let cut = [hello(), captures(0..1)[..11].to_vec()].concat();
    super::record_visit(&mut writer, conn, at, &cut);
    let input = scratch.write(
        "many",
        [
            std::mem::take(writer.get_mut()),
            super::of_many_connections(),
        ]
        .concat(),
    );

    assert!(
        run(&["export", &input, "-o", "-"])
            .errors
            .contains("the stream ends inside a packet")
    );
}

#[test]
fn a_hole_that_ends_anywhere_in_an_inference_is_not_blamed_on_the_application() {
    /// Up to here, the packets describe the network.
    const DESCRIBED: usize = 17;
    let stream = read(model_capture("vww-23.08.target.bin"));
    let packets = Vec::from_iter(gatorscope::wire::Framing::ArmnnLittle.packets(&stream));
    let (conn, at, scratch) = (ConnId(0), Arrival(1), Scratch::new());
    for end in DESCRIBED + 1..DESCRIBED + 14 {
        let (before, after) = (packets[..DESCRIBED].concat(), packets[end..].concat());
        let mut writer = pcapng::Writer::new(Vec::new()).unwrap();
        for record in [
            Record::Open {
                conn,
                at,
                connection: &Connection::new(Channel::Armnn, "@test"),
            },
            Record::data(conn, at, Direction::In, &before),
            Record::Missing {
                at,
                packets: (end - DESCRIBED) as u64,
            },
            Record::data(conn, at, Direction::In, &after),
        ] {
            writer.write(&record).unwrap();
        }
        let file = scratch.write("holed", writer.get_mut());
        assert_eq!(finding_kinds(&report(&[file])[0]), ["missing"], "{end}");
    }
}
