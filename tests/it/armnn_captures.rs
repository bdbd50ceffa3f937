//! Every real Arm NN capture gives its expected values.

use gatorscope::model::NetworkId;
use gatorscope::wire::armnn::timeline::{self, MESSAGE_NAMES, ThreadIdSize};
use gatorscope::wire::armnn::{self, Layout, counters};
use gatorscope::wire::{Framing, Reader};
use serde_json::{Value, json};

use crate::support::{
    HISTORY, captures, data, dumps, finding_kinds, items, json, known_name, load, name_on_wire,
    only, read, report, succeed,
};

fn expected(name: &str) -> Value {
    json(data(&format!("armnn/{name}.expected.json")))
}

fn each_report(check: impl Fn(&str, &Value, &Value)) {
    for name in captures() {
        let [connection] = &report(&dumps(&name))[..] else {
            panic!("{name}")
        };
        check(&name, connection, &expected(&name));
    }
}

#[test]
fn reports_have_the_metadata_and_the_packet_counts() {
    each_report(|name, ours, expected| {
        let (metadata, stated) = (&ours["metadata"], &expected["metadata"]);
        assert_eq!(
            (&ours["process"], &ours["pid"]),
            (&stated["process_name"], &stated["pid"]),
            "{name}"
        );
        for (ours, theirs) in [
            ("software", "info"),
            ("software_version", "software_version"),
            ("hardware", "hardware_version"),
            ("stream", "version"),
        ] {
            assert_eq!(metadata[ours], stated[theirs], "{name}");
        }
        assert_eq!(metadata["max_data"], stated["max_data_length"].to_string());
        assert_eq!(
            metadata["byte_order"],
            format!("{}-endian", expected["byte_order"].as_str().unwrap())
        );
        let kinds = items(&ours["packet_kinds"]);
        let table = kinds
            .iter()
            .filter(|kind| !kind["version"].is_null())
            .map(|k| json!({"family": k["family"], "id": k["id"], "version": k["version"]}));
        assert_eq!(Value::from_iter(table), stated["packet_versions"], "{name}");
        let counts = kinds
            .iter()
            .filter(|kind| kind["packets_in"] != 0)
            .map(|kind| {
                (
                    kind["name"].as_str().unwrap().replace(' ', "_"),
                    kind["packets_in"].clone(),
                )
            });
        assert_eq!(
            Value::from_iter(counts),
            expected["packets_by_kind"],
            "{name}"
        );
        assert_eq!(
            ours["packets_out"],
            items(&expected["host_packets"]).len(),
            "{name}"
        );
    });
}

#[test]
fn reports_have_every_counter_and_its_values() {
    each_report(|name, ours, expected| {
        let (directory, mut rows) = (&expected["directory"], items(&ours["counters"]).iter());
        let group = |list: &str, uid: &Value| {
            items(&directory[list])
                .iter()
                .find(|group| group["uid"] == *uid)
                .cloned()
                .unwrap_or_default()
        };
        for record in items(&directory["counters"]) {
            for uid in record["uid"].as_u64().unwrap()..=record["max_uid"].as_u64().unwrap() {
                let (row, values) = (
                    rows.next().unwrap(),
                    &expected["raw_values_by_uid"][uid.to_string()],
                );
                for field in [
                    "name",
                    "category",
                    "description",
                    "units",
                    "class",
                    "interpolation",
                    "multiplier",
                ] {
                    assert_eq!(row[field], record[field], "{name} {uid} {field}");
                }
                let set = group("counter_sets", &record["counter_set"]);
                assert_eq!(
                    [&row["device"], &row["set"]["name"], &row["set"]["slots"]],
                    [
                        &group("devices", &record["device"])["name"],
                        &set["name"],
                        &set["count"]
                    ]
                );
                assert_eq!(
                    (&row["id"], &row["first"][1], &row["last"][1]),
                    (&json!(uid), &values["first"], &values["last"]),
                    "{name}"
                );
                assert_eq!(
                    [&row["samples"], &row["raw_sum"]].map(Value::as_u64),
                    [&values["count"], &values["sum"]].map(|n| n.as_u64().or(Some(0))),
                    "{name} {uid}"
                );
            }
        }
        assert_eq!(rows.next(), None);
    });
}

#[test]
fn reports_have_the_layer_times() {
    each_report(|name, ours, expected| {
        let timeline = &expected["timeline"];
        assert_eq!(
            ours["inferences"].as_u64(),
            timeline["inference_count"].as_u64().or(Some(0)),
            "{name}"
        );
        let named: Vec<_> = items(&ours["layers"])
            .iter()
            .filter(|layer| layer["named"] == true)
            .collect();
        assert_eq!(
            named
                .first()
                .map(|layer| &layer["name"])
                .unwrap_or_default(),
            &timeline["slowest_layer"],
            "{name}"
        );
        let mut totals = serde_json::Map::new();
        for layer in named {
            let total = totals
                .entry(name_on_wire(layer["name"].as_str().unwrap()))
                .or_insert(0.into());
            *total = (total.as_u64().unwrap() + layer["total_ns"].as_u64().unwrap()).into();
            assert_eq!(layer["backend"], timeline["backends"][0]);
        }
        assert_eq!(
            totals,
            timeline["layer_total_ns"]
                .as_object()
                .cloned()
                .unwrap_or_default(),
            "{name}"
        );
        assert_eq!(ours["unattributed_ns"] != 0, name == "late-ack-20.08");
    });
}

#[test]
fn only_the_unhealthy_captures_have_findings() {
    each_report(|name, ours, _| {
        let wanted: &[&str] = match name {
            "slow-reader-23.08" => &["gap"],
            "late-ack-20.08" => &["unnamed-workloads"],
            "odd-selections-23.08" => &["period-raised", "counters-dropped", "unlisted-packet"],
            _ => &[],
        };
        assert_eq!(finding_kinds(ours), wanted, "{name}");
    });
    let findings = &report(&dumps("odd-selections-23.08"))[0]["findings"];
    assert_eq!(
        (&findings[0]["packet"], &findings[1]["count"]),
        (&json!(5), &json!(2))
    );
}

#[test]
fn each_inference_has_its_own_time_and_layers() {
    for (name, expected) in captures()
        .iter()
        .map(|name| (name, expected(name)["timeline"].clone()))
        .filter(|(_, timeline)| !timeline.is_null())
    {
        let engine = load(&dumps(name), HISTORY);
        let profile = &only(&engine).profile;
        let durations = profile
            .recent()
            .iter()
            .map(|inference| inference.whole.unwrap().1);
        assert_eq!(
            Value::from_iter(durations),
            expected["inference_durations_ns"],
            "{name}"
        );
        let first = profile.recent()[0]
            .runs
            .iter()
            .map(|span| json!([known_name(profile, span), span.nanos]));
        assert_eq!(
            Value::from_iter(first),
            expected["first_inference"]["layers"],
            "{name}"
        );
        assert_eq!(
            profile.network_name(NetworkId(0)),
            format!(
                "network {}",
                expected["first_inference"]["network"].as_str().unwrap()
            )
        );
    }
}

#[test]
fn echoes_declarations_and_messages_decode_as_expected() {
    for name in captures() {
        let (bytes, expected) = (read(&dumps(&name)[0]), expected(&name));
        let framing = Framing::ArmnnStart.revealed_by(&bytes).unwrap();
        let (mut echoes, mut messages) = (Vec::new(), [0; 5]);
        for packet in framing.packets(&bytes) {
            let r = &mut Reader::quiet(packet, framing.order());
            match Layout::of(armnn::header(r).unwrap()).unwrap() {
                Layout::PeriodicSelection => {
                    let echo = counters::periodic_selection(r).unwrap();
                    echoes.push(json!({"period_us": echo.period.as_micros() as u64, "uids": echo.ids().collect::<Vec<_>>()}));
                }
                Layout::TimelineDirectory => {
                    let text = |bytes| str::from_utf8(bytes).unwrap();
                    let declarations = timeline::directory(r).unwrap().declarations.into_iter().map(|d| {
                        let names: Vec<_> = text(d.argument_names).split(',').collect();
                        json!({"id": d.id, "name": text(d.name), "ui_name": text(d.display_name), "arg_types": text(d.argument_types), "arg_names": names})
                    });
                    assert_eq!(
                        Value::from_iter(declarations),
                        expected["timeline_directory"]["declarations"],
                        "{name}"
                    );
                }
                Layout::TimelineMessages => {
                    while !r.is_empty() {
                        messages
                            [timeline::message(r, ThreadIdSize::Four).unwrap().id() as usize] += 1;
                    }
                }
                _ => {}
            }
        }
        assert_eq!(Value::from(echoes), expected["selection_echoes"], "{name}");
        let wanted = MESSAGE_NAMES.map(|kind| {
            expected["timeline"]["messages_by_type"][kind.replace(' ', "_")]
                .as_u64()
                .unwrap_or(0)
        });
        assert_eq!(messages, wanted, "{name}");
    }
}

#[test]
fn the_text_report_is_aligned() {
    let text = |name| {
        let [target, host] = dumps(name);
        succeed(&["report", "--full", &target, &host])
    };
    insta::assert_snapshot!(
        [
            "backend-counters-23.08",
            "timeline-20.08",
            "odd-selections-23.08"
        ]
        .map(text)
        .join("\n")
    );
}
