//! A gatord session as an `.apc` folder: whole where it can be, and otherwise with a warning.

use std::fs::File;
use std::path::Path;

use gatorscope::capture::Recording;
use gatorscope::engine::Record;
use gatorscope::wire::apc::FrameType;

use super::*;
use crate::apc::frames::{frame, polled, summary};

const EVENTS: &str =
    "<!-- gatord's own --><events><category><event counter='c'/></category></events>";
const COUNTERS: &str = "<counters><counter name='c'/></counters>";

fn captured(name: &str) -> String {
    format!(
        "<captured protocol='900' type='Perf'><target name='{name}'/><counters><counter key='0x4' type='c'/></counters></captured>"
    )
}

/// Two values, around a frame that is not a counter's.
fn frames(value: i64) -> [Vec<u8>; 4] {
    [
        summary(),
        polled(100, value),
        frame(FrameType::EXTERNAL, b"\x01FTRACE 2\n"),
        polled(200, value),
    ]
}

/// What gatord sends on a connection, up to the end of these frames.
fn stream(name: &str, frames: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = b"GATOR 900\n".to_vec();
    for xml in [COUNTERS, EVENTS, &captured(name)] {
        bytes.extend(live::message(live::XML, xml.as_bytes()));
    }
    bytes.extend(live_frames(frames));
    bytes
}

fn live_frames(frames: &[Vec<u8>]) -> Vec<u8> {
    frames
        .iter()
        .flat_map(|frame| live::message(live::FRAME, &frame[4..]))
        .collect()
}

/// A recording of one capture or of two. The first may have a hole.
fn recorded(scratch: &Scratch, captures: usize, has_hole: bool) -> String {
    let path = scratch.path("run.pcapng");
    let (recorder, recording) =
        Recording::start(File::create(&path).unwrap(), |trouble| panic!("{trouble}")).unwrap();
    let mut rig = Rig::new(Live::default());
    rig.engine.lock().add_tap(recorder);
    for (name, value) in [("first", 1), ("second", 10)].into_iter().take(captures) {
        let (conn, frames) = (rig.open(Channel::Gatord), frames(value));
        rig.feed(conn, &stream(name, &frames[..3]));
        if has_hole && name == "first" {
            rig.engine.lock().apply(&Record::Missing {
                at: Rig::now(),
                packets: 3,
            });
        }
        rig.feed(
            conn,
            &[live_frames(&frames[3..]), live::message(live::FRAME, &[])].concat(),
        );
        rig.hang_up(conn);
    }

    rig.engine.lock().finish().unwrap();
    recording.finish().unwrap();
    path
}

/// Returns the folder and the warnings.
fn export(scratch: &Scratch, input: &str, options: &[&str]) -> (String, String) {
    let out = scratch.path("out.apc");
    let finished = run(&[&["export", input, "-o", &out, "--force"], options].concat());
    assert!(finished.status.success(), "{}", finished.errors);
    (out, finished.errors)
}

fn file(folder: &str, name: &str) -> Vec<u8> {
    read(Path::new(folder).join(name))
}

fn total(folder: &str) -> i64 {
    report(&[folder])[0]["counters"][0]["raw_sum"]
        .as_i64()
        .unwrap()
}

#[test]
fn a_raw_stream_keeps_every_frame_and_its_own_xml() {
    let scratch = Scratch::new();
    let bytes = [stream("board", &frames(1)), live::message(live::FRAME, &[])].concat();
    let (out, warnings) = export(&scratch, &scratch.write("stream.bin", bytes), &[]);

    assert_eq!(
        (file(&out, "0000000000"), warnings.as_str()),
        (frames(1).concat(), "")
    );
    for (name, xml) in [
        ("events.xml", EVENTS),
        ("counters.xml", COUNTERS),
        ("captured.xml", &captured("board")),
    ] {
        assert_eq!(file(&out, name), xml.as_bytes());
    }
}

#[test]
fn a_recording_of_connect_becomes_a_folder_which_is_copied_as_it_is() {
    let ((address, _), scratch) = (emulated(), Scratch::new());
    let recording = scratch.path("run.pcapng");
    let mut terminal = Terminal::start(&["connect", &address, "--stacks", "-w", &recording]);
    assert_eq!(terminal.shows("[x]  0").press("q").exit_code(), 0);

    let (out, _) = export(&scratch, &recording, &[]);
    assert_eq!(
        crate::exports::values(&report(&[&out])),
        crate::exports::values(&report(&[recording]))
    );
    assert!(
        String::from_utf8(file(&out, "session.xml"))
            .unwrap()
            .contains(r#"unwinding="yes""#)
    );

    let copy = scratch.path("copy.apc");
    succeed(&["export", &out, "-o", &copy]);
    for name in [
        "0000000000",
        "events.xml",
        "captured.xml",
        "counters.xml",
        "session.xml",
    ] {
        assert_eq!(file(&copy, name), file(&out, name), "{name}");
    }
}

#[test]
fn a_capture_without_counter_values_and_a_frame_too_large_to_read_are_kept() {
    let scratch = Scratch::new();
    let frames = [
        summary(),
        frame(FrameType::PERF_ATTRS, &vec![live::FRAME; 17 << 20]),
        frame(FrameType::EXTERNAL, b"\x01"),
    ];
    let (out, _) = export(
        &scratch,
        &scratch.write("stream.bin", stream("board", &frames)),
        &[],
    );
    assert!(file(&out, "0000000000") == frames.concat());
}

#[test]
fn a_stream_that_is_cut_off_gives_a_folder_that_says_so() {
    let (scratch, bytes) = (Scratch::new(), stream("board", &frames(1)));
    let (out, warnings) = export(
        &scratch,
        &scratch.write("stream.bin", &bytes[..bytes.len() - 2]),
        &[],
    );
    assert!(warnings.contains("ends inside a packet"), "{warnings}");
    assert_eq!(finding_kinds(&report(&[out])[0]), ["cut-off"]);
}

#[test]
fn of_several_captures_one_is_written_whole_or_all_as_counters() {
    let scratch = Scratch::new();
    let input = recorded(&scratch, 2, false);
    let (out, warnings) = export(&scratch, &input, &[]);
    assert!(
        warnings.contains("only counters") && warnings.contains("2 captures; export --capture N"),
        "{warnings}"
    );
    assert_eq!(total(&out), 22);

    for (nth, name, value) in [("1", "first", 1), ("2", "second", 10)] {
        let (out, warnings) = export(&scratch, &input, &["--capture", nth]);
        assert_eq!(
            (file(&out, "0000000000"), warnings.as_str()),
            (frames(value).concat(), "")
        );
        assert_eq!(file(&out, "captured.xml"), captured(name).as_bytes());
    }

    let refusal = |out, status| {
        fail(
            &["export", &input, "-o", &scratch.path(out), "--capture", "3"],
            status,
        )
    };
    assert!(refusal("third.apc", 1).contains("the input has 2 gator captures"));
    assert!(refusal("third.csv", 2).contains("only for an .apc"));
}

#[test]
fn a_capture_with_a_hole_is_never_written_as_if_it_were_whole() {
    let scratch = Scratch::new();
    let input = recorded(&scratch, 2, true);
    let errors = fail(
        &[
            "export",
            &input,
            "-o",
            &scratch.path("out.apc"),
            "--capture",
            "1",
        ],
        1,
    );
    assert!(errors.contains("capture 1 lacks packets"), "{errors}");

    let (out, _) = export(&scratch, &input, &["--capture", "2"]);
    assert_eq!(file(&out, "0000000000"), frames(10).concat());

    let (out, warnings) = export(&scratch, &recorded(&scratch, 1, true), &[]);
    assert!(
        warnings.contains("only counters") && warnings.contains("where packets are missing"),
        "{warnings}"
    );
    assert_ne!(file(&out, "0000000000"), frames(1).concat());
}

#[test]
fn a_part_has_only_its_counters_and_a_warning() {
    let scratch = Scratch::new();
    let input = scratch.write("stream.bin", stream("board", &frames(1)));
    for (part, expected) in [
        (["--from", "150ms"], 1),
        (["--to", "150ms"], 1),
        (["--skip", "1"], 2),
    ] {
        let (out, warnings) = export(&scratch, &input, &part);
        assert!(
            warnings.contains("only counters") && warnings.contains(part[0]),
            "{warnings}"
        );
        assert_eq!(total(&out), expected);
    }
}
