//! Which perf events' samples are counted as call stacks.

use gatorscope::wire::apc::{Block, FrameType};
use serde_json::{Value, json};

use super::frames::{MS, frame, perf_data, summary};
use super::functions::{BASE, IDS, attributes, record, sample, sideband, text};
use crate::support::*;

/// An event's type and config.
type Event = (u64, u64);
const CPU_CLOCK: Event = (1, 0);
const PAGE_FAULTS: Event = (1, 2);
const SWITCHES: Event = (1, 3);
const OWN: i32 = i32::MAX;

fn report_of(frames: &[Vec<u8>]) -> Value {
    report(&[Scratch::new().write("capture", frames.concat())]).remove(0)
}

/// The samples that count and their event, when the first key takes 1 sample, the next 10, and the next 100.
fn counted(keys: &[(i32, Event)]) -> Value {
    let mut block = Block::default();
    let mut records = Vec::new();
    for (id, &(key, (kind, config))) in (0..).zip(keys) {
        let attribute = [48 << 32 | kind, config, 1000, 0x1_0027, 0, 0];
        block
            .attribute(attribute.map(u64::to_le_bytes).as_flattened(), key)
            .keys(&[(id.into(), key)]);
        for tick in 0..10_i64.pow(id) {
            records.extend(record(9, 2, &[id.into(), BASE, IDS, tick * MS, 0]));
        }
    }
    let declared = frame(FrameType::PERF_ATTRS, &[&[0], block.bytes()].concat());
    let ours = report_of(&[summary(), declared, perf_data(records)]);
    json!([ours["samples"], ours["sampled_on"]])
}

#[test]
fn every_cluster_is_counted_and_no_time_is_counted_twice() {
    let clusters = [(OWN, CPU_CLOCK), (OWN - 1, CPU_CLOCK), (4, CPU_CLOCK)];
    assert_eq!(counted(&clusters), json!([11, "CPU time"]));
    let users = [(6, PAGE_FAULTS), (4, CPU_CLOCK), (OWN, SWITCHES)];
    assert_eq!(counted(&users), json!([10, "CPU time"]));
}

#[test]
fn without_a_clock_the_samples_are_of_one_other_event() {
    // Each cluster's PMU has a type of its own.
    let cycles = [(4, (8, 0x11)), (6, PAGE_FAULTS), (8, (9, 0x11))];
    assert_eq!(counted(&cycles), json!([101, "cycles"]));
    let faults = [(OWN, SWITCHES), (6, PAGE_FAULTS)];
    assert_eq!(counted(&faults), json!([10, "an unnamed event"]));
    assert_eq!(counted(&[(OWN, SWITCHES)]), json!([0, null]));
}

#[test]
fn the_samples_of_a_lone_event_count_without_an_id() {
    let (kind, config) = CPU_CLOCK;
    let attribute = [48 << 32 | kind, config, 1000, 0x27, 0, 0].map(u64::to_le_bytes);
    let mut block = Block::default();
    block.attribute(attribute.as_flattened(), OWN);
    let declared = frame(FrameType::PERF_ATTRS, &[&[0], block.bytes()].concat());
    let records = (0..3).flat_map(|tick| record(9, 2, &[BASE, IDS, tick * MS, 0]));
    let ours = report_of(&[summary(), declared, perf_data(Vec::from_iter(records))]);
    assert_eq!(ours["samples"], 3);
}

#[test]
fn kernel_frames_do_not_hide_that_a_program_has_no_frame_pointers() {
    let mapping = [&[IDS, BASE, 0x1000, 0][..], &text("/nowhere")].concat();
    let caveats = |user: &[i64]| {
        let records = [
            sideband(1, 0, &mapping, 1),
            sample(2, &[&[-512], user].concat()),
            sample(3, &[&[-128, -9000, -8000, -512], user].concat()),
            sample(4, &[-128, -9000, -8000]),
        ];
        report_of(&[summary(), attributes(), perf_data(records.concat())])["function_caveats"]
            .to_string()
    };
    assert!(caveats(&[BASE]).contains("2 of 2 samples in programs have no callers"));
    assert!(!caveats(&[BASE, BASE + 9]).contains("no callers"));
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn two_clusters_and_cycles_give_all_the_samples() {
    let symbols = project("../shared/captures/profiles/bin");
    for (name, event) in [
        ("two-clusters", "CPU time"),
        ("sampled-on-cycles", "cycles"),
    ] {
        let capture = project(&format!("../shared/cases/{name}.apc"));
        let ours = report(&[&capture, "--symbols", &symbols]).remove(0);
        let first = &ours["functions"][0];
        assert_eq!(
            json!([
                ours["samples"],
                ours["sampled_on"],
                first["name"],
                first["self"]
            ]),
            json!([1540, event, "burn_a", 688])
        );
        let text = succeed(&["report", &capture]);
        assert_eq!(text.contains("samples are of cycles"), event == "cycles");
    }
}
