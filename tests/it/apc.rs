//! Real gatord captures. They hold gator's XML, so they are not in this repository.

mod documents;
mod fields;
pub mod frames;
mod functions;
mod inlined;
mod joined;
mod large;
mod profiles;
mod rates;
mod revisions;
mod samplers;
mod spans;
mod symbols;

use std::collections::BTreeMap;

use gatorscope::wire::apc::{Block, FrameType, Summary};
use gatorscope::wire::packed;
use serde_json::{Value, json};

use crate::support::*;

/// Each capture that has frames, with what is expected of it.
fn captures() -> Vec<(String, Value)> {
    let Value::Object(all) = json(shared("expected.json")) else {
        panic!()
    };
    let with_frames: Vec<_> = all
        .into_iter()
        .filter(|(_, expected)| expected.get("frames").is_some())
        .collect();
    assert_eq!(with_frames.len(), 10);
    with_frames
}

/// Samples and sum by key. A running total's increases add up to its last value.
fn expected_totals(expected: &Value) -> BTreeMap<i64, (i64, i64)> {
    let mut totals = BTreeMap::new();
    for series in items(&expected["series"]) {
        let (samples, sum): &mut (i64, i64) =
            totals.entry(series["key"].as_i64().unwrap()).or_default();
        *samples += series["samples"].as_i64().unwrap();
        *sum += series["sum"]
            .as_i64()
            .or(series["last"][1].as_i64())
            .unwrap();
    }
    totals
}

fn totals(connection: &Value, keys: &BTreeMap<i64, (i64, i64)>) -> BTreeMap<i64, (i64, i64)> {
    let mut totals = BTreeMap::new();
    // The expected values leave out activities, which are the annotated program's 208 and the GPU's 226,
    // the cores' use, and what is counted only as threads end.
    let is_at_exit = |row: &Value| {
        row["description"]
            .as_str()
            .unwrap()
            .contains("threads that ended")
    };
    for row in items(&connection["counters"]).iter().filter(|row| {
        row["samples"] != 0
            && ![208, 226, -1].map(Value::from).contains(&row["id"])
            && !is_at_exit(row)
    }) {
        let (samples, sum): &mut (i64, i64) =
            totals.entry(row["id"].as_i64().unwrap()).or_default();
        (*samples, *sum) = (
            *samples + row["samples"].as_i64().unwrap(),
            *sum + row["raw_sum"].as_i64().unwrap(),
        );
    }
    assert!(
        totals.keys().all(|key| keys.contains_key(key)),
        "{totals:?}"
    );
    totals
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn every_capture_gives_its_expected_values_on_one_time_base() {
    for (name, expected) in captures() {
        let [ours] = &report(&[shared(&name)])[..] else {
            panic!("{name}")
        };
        let wanted = expected_totals(&expected);
        assert_eq!(
            (totals(ours, &wanted), finding_kinds(ours).len()),
            (wanted, 0),
            "{name}"
        );
        assert_eq!(
            (&ours["metadata"]["protocol"], &ours["metadata"]["uname"]),
            (
                &expected["protocol"].to_string().into(),
                &expected["summary"]["uname"]
            )
        );
        assert_eq!(
            ours["metadata"]["cores_0-1"]
                .as_str()
                .is_some_and(|cores| cores.starts_with("Cortex-A53")),
            expected.get("cores").is_some()
        );
        let frames = items(&ours["packet_kinds"])
            .iter()
            .filter(|kind| kind["family"] == 3);
        assert_eq!(
            Value::from_iter(frames.map(|kind| (
                kind["name"].as_str().unwrap().replace(' ', "_"),
                kind["packets_in"].clone()
            ))),
            expected["frames"],
            "{name}"
        );

        let origin = [
            &expected["summary"]["origin_ns"],
            &expected["summary"]["uptime_ns"],
        ]
        .map(|clock| clock.as_i64().unwrap())
        .into_iter()
        .find(|clock| *clock != 0)
        .unwrap();
        for series in items(&expected["series"]) {
            let first = series["first"][0].as_i64().unwrap()
                - if series["carrier"] == "block" {
                    0
                } else {
                    origin
                };
            let row = items(&ours["counters"])
                .iter()
                .find(|row| row["id"] == series["key"] && row["first"][0] == first);
            let row = row.unwrap_or_else(|| panic!("{name}: {series}"));
            assert_eq!(row["estimate"], series["carrier"] == "perf_period");
            assert!(
                [&row["symbol"], &row["name"]].contains(&&series["name"]),
                "{name}: {row}"
            );
        }
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn names_classes_units_and_multipliers_come_from_the_xml() {
    let [old, new] =
        ["local-5.23.apc", "local-9.7.2.apc"].map(|name| report(&[shared(name)]).remove(0));
    let facts = |connection, name| {
        ["id", "class", "units", "multiplier"]
            .map(|field| counter(connection, name)[field].to_string())
            .join(" ")
    };
    assert_eq!(
        facts(&old, "Mali-4xx VP: Active cycles"),
        r#"116 "delta" null 1.0"#
    );
    assert_eq!(facts(&old, "Memory: Free"), r#"44 "absolute" "B" 1.0"#);
    assert_eq!(facts(&new, "Clock: CPU Clock"), r#"30 "delta" "s" 1e-9"#);
    assert!(
        items(&old["counters"])
            .iter()
            .any(|row| row["id"] == 122
                && row["name"].as_str().unwrap().starts_with("Mali-4xx FP0: "))
    );
    Console::new(
        &load(&[shared("local-7.8.0.apc")], HISTORY).into_shared(),
        150,
        50,
    )
    .shows("Cortex-A53")
    .shows("Linux target 6.1.0")
    .shows("Faults [1]")
    .shows("≈1328");
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn a_data_file_alone_has_keys_for_names_and_the_same_values() {
    let scratch = Scratch::new();
    for (name, expected) in captures()
        .into_iter()
        .filter(|(name, _)| name.ends_with(".apc"))
    {
        let ours = report(&[scratch.write("alone", read(shared(&format!("{name}/0000000000"))))])
            .remove(0);
        let (wanted, mut found) = (expected_totals(&expected), ours.clone());
        // Nothing says that gatord's own tracepoints were not chosen by the user.
        found["counters"]
            .as_array_mut()
            .unwrap()
            .retain(|row| wanted.contains_key(&row["id"].as_i64().unwrap()));
        // Only captured.xml names a driver's keys.
        let mut kinds = finding_kinds(&ours);
        kinds.retain(|kind| *kind != "unknown-counter");
        assert_eq!(
            (totals(&found, &wanted), &kinds[..]),
            (wanted.clone(), &["missing"; 2][..]),
            "{name}"
        );
        assert_eq!(
            counter(&ours, &format!("key {}", wanted.keys().next().unwrap()))["category"],
            "Unnamed"
        );
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn a_damaged_folder_opens_as_far_as_it_is_whole() {
    let file = |name: &str| read(shared(&format!("local-9.7.2.apc/{name}")));
    let open = |change: &str, bytes: Vec<u8>| {
        let scratch = Scratch::new();
        for name in ["0000000000", "events.xml", "captured.xml"] {
            scratch.write(
                name,
                if name == change {
                    bytes.clone()
                } else {
                    file(name)
                },
            );
        }
        let connection = report(&[scratch.path("")]).remove(0);
        (
            finding_kinds(&connection).join(" "),
            counter(&connection, "Memory: Free")["samples"]
                .as_u64()
                .unwrap(),
        )
    };
    let data = file("0000000000");
    assert!(
        matches!(open("0000000000", data[..data.len() - 100].to_vec()), (kinds, 1..16) if kinds == "cut-off")
    );
    let mut converted = data.clone();
    converted[memchr::memmem::find(&data, b"1\n2\r\n3").unwrap() + 3] = b'\n';
    assert_eq!(open("0000000000", converted), ("malformed".into(), 16));
    assert_eq!(
        open("events.xml", file("events.xml")[..1500].to_vec()),
        ("malformed unknown-counter unknown-counter".into(), 16)
    );
    let windows = format!(
        "\u{feff}{}",
        String::from_utf8(file("captured.xml"))
            .unwrap()
            .replace('\n', "\r\n")
    );
    assert_eq!(
        open("captured.xml", windows.into_bytes()),
        (String::new(), 16)
    );
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn captures_survive_our_own_folders_and_recordings() {
    for (name, _) in captures() {
        let (scratch, before) = (Scratch::new(), report(&[shared(&name)]));
        // With a part, the counters are written anew, and not copied.
        for (out, skip) in [("copy.apc", "0"), ("anew.apc", "1"), ("out.pcapng", "0")] {
            let (is_anew, out) = (skip == "1", scratch.path(out));
            succeed(&["export", &shared(&name), "-o", &out, "--skip", skip]);
            let after = report(&[out]);
            assert_eq!(
                crate::exports::values(&after),
                crate::exports::values(&before),
                "{name}"
            );
            assert_eq!(
                rates::rates_and_times(&after),
                rates::rates_and_times(&before),
                "{name}"
            );
            assert!(
                !is_anew || rates::sampled(&after).all(|row| row["first"][0].as_i64() >= Some(0)),
                "{name}"
            );
        }
        exercise::inspect(load(&[shared(&name)], HISTORY));
    }
}

/// As gatord 7.8 lays out a system-wide capture: an identifier, a thread and a time, and nothing to count.
#[test]
fn a_bare_perf_sample_stands_for_its_attributes_period() {
    let frame = |kind: FrameType, body: &[u8]| {
        [&(1 + body.len() as u32).to_le_bytes(), &[kind.0][..], body].concat()
    };
    let attribute =
        |flags: u64| [96 << 32, 0, 16, 0x1_0006, 0, flags, 0, 0, 0, 0, 0, 0].map(u64::to_le_bytes);
    let (by_count, by_frequency) = (attribute(0).concat(), attribute(1 << 10).concat());
    let mut attrs = Block::default();
    attrs
        .attribute(&by_count, 44)
        .attribute(&by_frequency, 46)
        .keys(&[(374, 44), (375, 46)]);
    let mut samples = Vec::new();
    for (id, time) in [(374, 10), (375, 20), (374, 30), (374, 40)] {
        packed::encode_all(&mut samples, [32 << 48 | 9, id, 72, time]);
    }
    let file = [
        frame(
            FrameType::SUMMARY,
            Block::default().summary(&Summary::default()).bytes(),
        ),
        frame(FrameType::PERF_ATTRS, &[&[0], attrs.bytes()].concat()),
        frame(
            FrameType::PERF_DATA,
            &[&[0][..], &(samples.len() as u32).to_le_bytes(), &samples].concat(),
        ),
    ];
    let ours = report(&[Scratch::new().write("data", file.concat())]).remove(0);
    let [counted] = items(&ours["counters"]) else {
        panic!("{}", ours["counters"])
    };
    assert_eq!(
        [&counted["id"], &counted["raw_sum"], &counted["estimate"]],
        [&json!(44), &json!(48), &json!(true)]
    );
}
