//! A folder's XML, as people save it and as it goes wrong.

use serde_json::{Value, json};

use super::frames::{messages, perf_data, polled, summary};
use crate::support::*;

const EVENTS: &str = r#"<?xml version="1.0"?>
<events>
<category name="Memory">
<event counter="used" title="Memory" name="Used" class="absolute" units="B" multiplier="1024" per_cpu="no"/>
<event counter="absent" class="nonsense"/>
</category>
</events>"#;
const CAPTURED: &str = r#"<?xml version="1.0"?>
<captured type="Perf" protocol="900">
<counters><counter key="0x4" type="used"/></counters>
</captured>"#;

/// Sixteen readings of one level, with these documents. A recording of the folder must say the same.
fn open(events: impl AsRef<[u8]>, captured: impl AsRef<[u8]>) -> Value {
    let scratch = Scratch::new();
    let frames = [summary(), perf_data([])]
        .into_iter()
        .chain((0..16).map(|tick| polled(100 * tick, 1 << 20)));
    scratch.write("0000000000", frames.collect::<Vec<_>>().concat());
    scratch.write("events.xml", events);
    scratch.write("captured.xml", captured);

    let (ours, recording) = (
        report(&[scratch.path("")]).remove(0),
        scratch.path("copy.pcapng"),
    );
    succeed(&["export", &scratch.path(""), "-o", &recording]);
    assert_eq!(report(&[recording])[0], ours);
    ours
}

/// The class, units, mean and total of the counter with values.
fn reading(connection: &Value) -> Value {
    let row = items(&connection["counters"])
        .iter()
        .find(|row| row["samples"] == 16)
        .unwrap();
    json!(["class", "units", "mean", "total"].map(|field| &row[field]))
}

#[test]
fn letter_case_line_endings_and_encodings_change_nothing() {
    let utf16 = |text: &str| {
        format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()
    };
    let forms: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        utf16,
        |text| {
            text.replace("absolute", " Absolute")
                .replace("Perf", "perf")
                .replace("\"no", "\"NO")
                .into()
        },
        |text| {
            text.replace("class", "Class")
                .replace("event", "Event")
                .replace("key", "KEY")
                .into()
        },
    ];
    for form in forms {
        let ours = open(form(EVENTS), form(CAPTURED));
        assert_eq!(
            (reading(&ours), messages(&ours)),
            (json!(["absolute", "B", 1_073_741_824.0, null]), vec![])
        );
    }
}

#[test]
fn what_a_document_fails_to_say_is_a_finding_and_leaves_values_as_they_came() {
    let in_events = |from, to| (EVENTS.replace(from, to), CAPTURED.to_string());
    let in_captured = |from, to| (EVENTS.to_string(), CAPTURED.replace(from, to));
    let cases = [
        (in_events(EVENTS, ""), "events.xml is missing or empty"),
        (
            in_events(EVENTS, "\u{feff}\r\n"),
            "events.xml is missing or empty",
        ),
        (
            in_events(EVENTS, "<events/>"),
            "events.xml is missing or empty",
        ),
        (
            in_events(EVENTS, "<html/>"),
            "events.xml is missing or empty",
        ),
        (
            in_events("\"used", "\"other"),
            "events.xml does not describe used",
        ),
        (
            in_events("1024", "1,024"),
            "multiplier=\"1,024\" of \"Memory: Used\"",
        ),
        (in_events("1024", "0"), "multiplier=\"0\""),
        (
            in_events("multiplier=\"1024", "modifier=\"x"),
            "modifier=\"x\"",
        ),
        (
            in_captured(CAPTURED, ""),
            "captured.xml is missing or empty",
        ),
        (
            in_captured(CAPTURED, "<captured type=\"Perf\"/>"),
            "captured.xml does not name key 4",
        ),
        (in_captured("0x4", "four"), "captured.xml: key=\"four\""),
    ];
    for ((events, captured), words) in cases {
        let ours = open(events, captured);
        assert_eq!(
            reading(&ours),
            json!(["absolute", null, 1_048_576.0, null]),
            "{words}"
        );
        assert!(
            messages(&ours)
                .iter()
                .any(|message| message.contains(words)),
            "{words}: {:?}",
            messages(&ours)
        );
    }
}

#[test]
fn an_unknown_class_is_a_finding_and_gives_no_total() {
    let ours = open(
        EVENTS
            .replace("absolute", "absolut")
            .replace("\"no", "\"never"),
        CAPTURED,
    );
    assert_eq!(
        reading(&ours),
        json!(["absolute", "B", 1_073_741_824.0, null])
    );
    assert!(
        matches!(messages(&ours)[..], [class, flag] if class.contains("\"absolut\"") && flag.contains("never")),
        "{ours}"
    );
}

#[test]
fn the_old_modifier_divides() {
    let ours = open(EVENTS.replace("multiplier", "modifier"), CAPTURED);
    assert_eq!(reading(&ours), json!(["absolute", "B", 1024.0, null]));
}

#[test]
fn perf_data_is_not_skipped_in_silence() {
    let ours = open(EVENTS, CAPTURED.replace("type=\"Perf\"", ""));
    assert!(
        matches!(messages(&ours)[..], [said] if said.starts_with("perf data is skipped")),
        "{ours}"
    );
}
