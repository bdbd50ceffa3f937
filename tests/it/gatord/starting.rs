//! What `connect` captures first: gatord's own counters, a user's file, and call stacks.

use serde_json::Value;

use super::*;

const THEIRS: &str = r#"<?xml version="1.0"?>
<configurations revision="3">
  <configuration counter="Process_resident"/>
  <configuration counter="Elsewhere_cnt0" event="0x8"/>
</configurations>"#;

const MINE: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- <configuration counter="Process_resident"/> -->
<Configurations revision="3">

  <configuration counter="process_CNT1" event="0" count="0"/>
  <configuration counter="ARMv8_Cortex_A53_cnt0" event="1b"/>
  <spe id="arm_spe_0"/>
</Configurations>
"#;

/// Starts plain mode, and returns it once it is capturing.
fn capturing(address: &str, options: &[&str]) -> Piped {
    let client = Piped::start(&[&["connect", address, "--plain"], options].concat());
    client.prints("granted");
    client
}

/// The documents with this root that a recording shows us delivering.
fn delivered(recording: &str, root: &str) -> Vec<String> {
    let lines = json_lines(&succeed(&[
        "export", recording, "-o", "-", "--format", "jsonl",
    ]));
    let text = |line: &Value| {
        let hex = line["hex"].as_str().unwrap();
        let bytes = (10..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
        String::from_utf8(bytes.collect()).unwrap()
    };
    lines
        .iter()
        .filter(|line| line["kind"] == "deliver")
        .map(text)
        .filter(|xml| xml.contains(root))
        .collect()
}

#[test]
fn with_nothing_selected_gatords_own_counters_are_captured_and_its_file_is_not_written() {
    let ((address, configuration), scratch) = (emulated(), Scratch::new());
    *configuration.lock() = THEIRS.into();
    let recording = scratch.path("run.pcapng");

    let client = capturing(&address, &["-w", &recording]);
    client.prints("granted 9.9ms, counter 0");
    assert!(client.interrupt().status.success());
    assert_eq!(delivered(&recording, "<configurations"), [""; 0]);
    assert!(delivered(&recording, "<session")[0].contains(r#"call_stack_unwinding="no""#));
    assert!(finding_kinds(&report(&[recording])[0]).is_empty());
}

#[test]
fn the_picker_shows_gatords_own_counters_as_chosen_and_says_where_arm_nns_are() {
    let (address, _) = emulated();
    Terminal::start(&["connect", &address])
        .shows("[x]  0 Process: Resident")
        .shows("gatord lists Arm NN's counters")
        .shows("safe.");
}

#[test]
fn a_script_alone_decides_when_to_capture() {
    let ((address, _), scratch) = (emulated(), Scratch::new());
    let script = scratch.write("script", "WAIT 50ms\nSET 1ms *switches\nWAIT 1000s\n");
    let out = capturing(&address, &["-f", &script]).interrupt().out;
    assert!(
        out.matches("granted").count() == 1 && out.contains("granted 991"),
        "{out}"
    );
}

#[test]
fn a_users_file_is_taken_however_it_was_saved_and_gatords_own_is_put_back() {
    let ((address, configuration), scratch) = (emulated(), Scratch::new());
    *configuration.lock() = THEIRS.into();
    let windows = format!("\u{feff}{}", MINE.replace('\n', "\r\n"));
    let saved = [
        MINE.into(),
        MINE.replace('\n', "\r").into_bytes(),
        windows.clone().into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows
            .encode_utf16()
            .flat_map(u16::to_be_bytes)
            .collect::<Vec<_>>(),
    ];

    for bytes in saved {
        let (file, recording) = (scratch.write("mine.xml", bytes), scratch.path("run.pcapng"));
        let finished =
            capturing(&address, &["--config", &file, "-w", &recording, "--force"]).interrupt();
        assert!(
            finished.status.success() && finished.errors.contains("line 7: <spe> is left out"),
            "{}",
            finished.errors
        );
        assert!(
            finished
                .out
                .contains("gatord lacks them: ARMv8_Cortex_A53_cnt0")
        );

        let delivered = delivered(&recording, "<configurations");
        // While gatord is still ending the capture, it turns a restore away, and that is sent again.
        let [ours, .., restored] = &delivered[..] else {
            panic!("{delivered:?}")
        };
        assert!(
            ours.contains(r#"counter="Process_cnt1" event="0x0""#)
                && ours.matches("counter=").count() == 1,
            "{ours}"
        );
        assert_eq!(restored, THEIRS);
        assert_eq!(*configuration.lock(), THEIRS.as_bytes());
    }
}

#[test]
fn a_bad_file_is_refused_with_its_line_before_gatord_is_dialled() {
    let scratch = Scratch::new();
    let inside = |lines: &str| format!("<configurations>\r\n{lines}\r\n</configurations>");
    let cases = [
        (String::new(), "line 1: it has no <configurations>"),
        (
            "\n<session/>".into(),
            "line 2: expected <configurations>, not <session>",
        ),
        ("<\0c\0".into(), "line 1: this is not text"),
        (
            inside("<configuration event='1'/>"),
            "line 2: <configuration> needs counter=",
        ),
        (
            inside("\n<configuration counter='a' event='0xg'/>"),
            "line 3: event=\"0xg\" is not a number",
        ),
        (
            inside("<configuration counter='a' count='many'/>"),
            "line 2: count=\"many\" is not a number",
        ),
        (inside("<configuration counter=a/>"), "line 2: "),
        (
            inside(
                "<configuration counter='a' event='10'/>\n<configuration counter='A' event='0xa'/>",
            ),
            "line 3: A is set otherwise on line 2",
        ),
        (" ".repeat((1 << 20) + 1), "larger than 1 MiB"),
    ];

    let (address, _) = emulated();
    for (text, words) in cases {
        let errors = fail(
            &[
                "connect",
                &address,
                "--config",
                &scratch.write("bad.xml", text),
            ],
            2,
        );
        assert!(
            errors.contains("bad.xml") && errors.contains(words),
            "{errors}"
        );
    }
    assert!(
        fail(
            &["connect", &address, "--config", &scratch.path("none.xml")],
            2
        )
        .contains("cannot read")
    );
}

#[test]
fn a_file_for_other_hardware_ends_plain_mode_and_is_never_recorded_over() {
    let ((address, configuration), scratch) = (emulated(), Scratch::new());
    let original = configuration.lock().clone();
    let text =
        "<configurations><configuration counter='a'/><configuration counter='b'/></configurations>";
    let file = scratch.write("other.xml", text);

    let errors = fail(&["connect", &address, "--config", &file], 1);
    assert!(
        errors.contains("gatord has none of its counters: a b"),
        "{errors}"
    );
    assert_eq!(*configuration.lock(), original);

    fail(
        &[
            "connect", &address, "--config", &file, "-w", &file, "--force",
        ],
        1,
    );
    assert_eq!(read(file), text.as_bytes());
}

#[test]
fn stacks_are_asked_for_with_or_without_counters() {
    let ((address, configuration), scratch) = (emulated(), Scratch::new());
    *configuration.lock() = b"<configurations revision='3'/>".into();
    let script = scratch.write("script", "WAIT 50ms\n");
    let cases: [(&[&str], _, _); 3] = [
        (&[], "normal", "no counters"),
        (
            &["--select", "*memory", "--period", "10ms"],
            "low",
            "counter 0",
        ),
        (&["-f", &script], "normal", "sampling is off"),
    ];

    for (options, rate, words) in cases {
        let recording = scratch.path("run.pcapng");
        let client = capturing(
            &address,
            &[&["--stacks", "-w", &recording, "--force"], options].concat(),
        );
        client.prints(words);
        assert!(client.interrupt().status.success());

        let [session] = &delivered(&recording, "<session")[..] else {
            panic!()
        };
        assert!(
            session.contains(r#"call_stack_unwinding="yes""#)
                && session.contains(&format!("sample_rate=\"{rate}\"")),
            "{session}"
        );
    }
}
