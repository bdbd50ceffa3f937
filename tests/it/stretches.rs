//! CPU time and preempted time of layers, spans and threads, from schedules that the tests make up.

mod scene;
mod waits;
mod workers;

use gatorscope::engine::Engine;
use gatorscope::store::Retention;
use serde_json::{Value, json};

use self::scene::*;
use crate::support::*;

/// Ten frames of 20 ms. The main thread is preempted for 3 of the 10 ms of `conv`, and sleeps for 1.
/// A span covers each inference and the 5 ms of work before it.
fn preempted_frames() -> Scene {
    let mut scene = Scene::default();
    for frame in 0..10 {
        let at = frame * 20 * MS;
        scene.infer(MAIN, at + 5 * MS, [100 * US, 10 * MS, 2 * MS, 100 * US]);
        scene.span("frame", at, at + 18 * MS);
        scene.turn(MAIN, at, at + 7 * MS, PREEMPTED);
        scene.turn(MAIN, at + 10 * MS, at + 12 * MS, SLEPT);
        scene.turn(MAIN, at + 13 * MS, at + 14 * MS, STAYED);
        scene.turn(MAIN, at + 14 * MS, at + 19 * MS, SLEPT);
    }
    scene
}

fn times(row: &Value) -> Value {
    json!([row["cpu_ns"], row["preempted_ns"], row["cpu_partial"]])
}

#[test]
fn layers_spans_and_threads_have_their_times_in_whatever_order_records_arrive() {
    for order in [Order::ByTime, Order::TimelineFirst, Order::TurnsBackwards] {
        let ours = preempted_frames().in_order(order).report(&[]);
        assert_eq!(
            times(layer(&ours, "conv")),
            json!([60 * MS, 30 * MS, false])
        );
        assert_eq!(times(layer(&ours, "softmax")), json!([20 * MS, 0, false]));
        assert_eq!(layer(&ours, "conv")["samples"], 60);
        assert_eq!(layer(&ours, "conv")["threads"], 1);
        assert_eq!(times(&ours["spans"][0]), json!([140 * MS, 30 * MS, false]));
        assert_eq!(times(&ours["threads"][0]), json!([150 * MS, 30 * MS, null]));
    }
}

#[test]
fn a_part_counts_the_whole_of_each_run_that_starts_in_it() {
    let scene = preempted_frames();
    let skipped = scene.report(&["--skip", "4"]);
    assert_eq!(
        times(layer(&skipped, "conv")),
        json!([36 * MS, 18 * MS, false])
    );

    // The part ends in the middle of the fourth frame's wait for a core.
    let part = scene.report(&["--from", "39ms", "--to", "68ms"]);
    assert_eq!(times(layer(&part, "conv")), json!([12 * MS, 6 * MS, false]));
    assert_eq!(times(&part["spans"][0]), json!([28 * MS, 6 * MS, false]));
    assert_eq!(times(&part["threads"][0]), json!([22 * MS, 4 * MS, null]));
}

#[test]
fn without_switch_records_there_are_no_such_columns() {
    let mut scene = preempted_frames();
    scene.turns.clear();
    let ours = scene.report(&[]);
    assert_eq!(layer(&ours, "conv").get("cpu_ns"), None);
    assert_eq!(ours["spans"][0].get("cpu_ns"), None);
    assert!(!scene.text().contains("preempted"));
    scene
        .console(150, 40)
        .press("2")
        .lacks("preempted")
        .press("3")
        .lacks("preempted");
}

#[test]
fn totals_that_the_records_cover_only_in_part_say_so() {
    let mut late = preempted_frames();
    late.traced_from = 68 * MS;
    late.turns.retain(|turn| turn.start >= 68 * MS);
    let ours = late.report(&[]);
    assert_eq!(times(layer(&ours, "conv")), json!([36 * MS, 18 * MS, true]));
    assert_eq!(layer(&ours, "conv")["cpu_runs"], 6);
    let text = late.text();
    for wanted in [
        ">36.0 ms",
        "cover only 26 of 40 runs of layers",
        "cover only 6 of 10 spans",
    ] {
        assert!(text.contains(wanted), "no {wanted} in {text}");
    }
    late.console(150, 40)
        .press("3")
        .shows(">36.0 ms")
        .shows("marked > are too low");

    let mut lost = preempted_frames();
    lost.lost_at = Some(50 * MS);
    assert_eq!(
        times(layer(&lost.report(&[]), "conv")),
        json!([42 * MS, 21 * MS, true])
    );

    // The records are of another thread, as when the application's ids are those of a container.
    let mut other = preempted_frames();
    for turn in &mut other.turns {
        turn.thread += 1;
    }
    assert_eq!(
        times(layer(&other.report(&[]), "conv")),
        json!([null, null, true])
    );
    assert!(other.text().contains("There are no CPU times"));
}

#[test]
fn a_gator_capture_has_the_same_times() {
    let ours = report(&[Scratch::new().write("capture", preempted_frames().gator())]).remove(0);
    assert_eq!(
        times(layer(&ours, "conv")),
        json!([60 * MS, 30 * MS, false])
    );

    // gatord's long turns are cut into pieces, and the last piece must keep the reason for the switch.
    let mut long = Scene::default();
    long.turn(MAIN, 0, 500 * MS, PREEMPTED);
    long.turn(MAIN, 600 * MS, 700 * MS, SLEPT);
    let ours = report(&[Scratch::new().write("capture", long.gator())]).remove(0);
    assert_eq!(
        times(&ours["threads"][0]),
        json!([600 * MS, 100 * MS, null])
    );
}

#[test]
fn a_range_and_a_reset_on_the_screen_count_only_their_own_runs() {
    let mut console = preempted_frames().console(150, 40);
    console.press("3").shows("60.0 ms").shows("30.0 ms");
    // The middle half of the capture has five inferences.
    console
        .press("2+m")
        .shows("70.0 ms")
        .press("3")
        .lacks("60.0 ms")
        .shows("15.0 ms");

    let (rig, scene) = (Rig::new(Default::default()), preempted_frames());
    connect(&rig);
    let packets = scene.packets();
    let (early, late) =
        packets.split_at(packets.partition_point(|packet| packet.time < 139_500 * US));
    feed(&rig, early);
    let mut console = Console::new(&rig.engine, 150, 40);
    console.press("3c");
    feed(&rig, late);
    rig.pass(1000);
    console.shows("18.0 ms").shows("9.00 ms").lacks("too low");
}

#[test]
fn each_thread_has_a_lane_and_a_hundred_leave_room_for_the_charts() {
    let mut scene = preempted_frames();
    scene.names.push((MAIN, "camera"));
    for nth in 1..100 {
        let start = i64::from(nth) * MS;
        scene.turn(MAIN + nth, start, start + 100 * MS - start / 2, SLEPT);
    }
    let mut console = scene.console(80, 24);
    insta::assert_snapshot!("thread_lanes_80x24", console.press("2").text());
    console
        .press("\t\tG")
        .shows("of 100")
        .shows(&format!("tid {}", MAIN + 99));
    console
        .press("g")
        .shows("camera · tid 4242")
        .shows("preempted 30.0 ms");

    let ascii = gatorscope::ui::Theme {
        colour: false,
        ascii: true,
        blocks: false,
    };
    let mut console = Console::themed(&scene.engine(HISTORY).into_shared(), 80, 24, ascii);
    console
        .press("2++")
        .shows("# running  - partly  x preempted  . asleep")
        .shows("##xxxx");
}

#[test]
fn tab_goes_straight_to_the_lanes_if_there_are_no_spans() {
    let mut scene = Scene::default();
    scene.turn(MAIN, 0, 9 * MS, SLEPT);
    scene.turn(MAIN + 1, 0, MS, SLEPT);
    scene.console(80, 24).press("2\tj").shows("tid 4243");
}

/// Sixteen threads, of which four are workers, each with a sample and a switch every millisecond.
fn busy_second(second: i64) -> Scene {
    let mut scene = Scene::default();
    for frame in 0..100 {
        let at = second * 1000 * MS + frame * 10 * MS;
        scene.infer(MAIN, at, [100 * US, 5 * MS, 4 * MS, 100 * US]);
        let drift = frame * 7 * US;
        for tick in 0..10 {
            let at = at + tick * MS;
            scene.turn(MAIN, at, at + 900 * US, PREEMPTED);
            for nth in 1..16 {
                match nth {
                    1..=4 if tick < 5 => scene.turn(MAIN + nth, at + 200 * US, at + MS, SLEPT),
                    1..=4 => {}
                    _ => scene.turn(MAIN + nth, at + drift, at + drift + 300 * US, SLEPT),
                }
            }
        }
    }
    scene
}

#[test]
fn a_long_run_keeps_exact_totals_in_flat_memory() {
    const SECONDS: i64 = 36;
    let rig = Rig::new(Default::default());
    *rig.engine.lock() = Engine::new(Retention::Totals, None);
    connect(&rig);
    let (mut writer, mut weights) = (PacketWriter::default(), Vec::new());
    for second in 0..SECONDS {
        let mut scene = busy_second(second);
        if second == SECONDS - 1 {
            scene.span("whole run", 0, SECONDS * 1000 * MS - MS);
        }
        feed(&rig, &writer.packets(&scene));
        weights.push(only(&rig.engine.lock()).weight());
    }
    // The buffers are full after 11 s.
    let (early, last) = (weights[17], weights[SECONDS as usize - 1]);
    assert!(last < 32 << 20 && last < early + early / 4, "{weights:?}");

    let engine = rig.engine.lock();
    let table = only(&engine).network_tables().remove(0);
    let conv = table.layers[1].cpu.unwrap();
    let runs = 100 * SECONDS;
    assert_eq!(
        (conv.runs as i64, conv.threads, conv.is_short),
        (runs, 5, false)
    );
    assert_eq!(conv.cpu_ns as i64, runs * (4500 + 4 * 4000) * US);

    // The span began long before the oldest turn that is still kept.
    let span = only(&engine).span_totals()[0].cpu.unwrap();
    assert!(!span.is_short);
    assert!(
        (span.cpu_ns as f64 / (SECONDS * 900 * MS) as f64 - 1.0).abs() < 0.002,
        "{span:?}"
    );
}

#[test]
fn threads_that_add_up_to_more_than_their_process_say_why() {
    const WHY: &str = "add up to 3.00 ms more than the process's";
    // The thread's turns last 150 ms.
    for (process_ms, is_said) in [(147, true), (150, false), (153, false)] {
        let mut scene = preempted_frames();
        scene.process_cpu_ns = Some(process_ms * MS);
        let screen = scene.console(150, 40).press("6b").text();
        for view in [scene.full_text(), screen] {
            assert_eq!(
                [view.contains(WHY), view.contains("steal time")],
                [is_said; 2],
                "{view}"
            );
        }
    }
}

#[test]
fn start_up_and_the_time_between_inferences_have_their_times() {
    // Each gap lasts 10 ms. The thread runs for 3 of them, is preempted for 4, and sleeps for 3.
    let mut scene = Scene::default();
    for at in (0..5).map(|frame| frame * 20 * MS) {
        scene.infer(MAIN, at, [MS, 7 * MS, MS, MS]);
        scene.turn(MAIN, at, at + 12 * MS, PREEMPTED);
        scene.turn(MAIN, at + 16 * MS, at + 17 * MS, SLEPT);
    }
    let phases = &scene.report(&[])["phases"];
    assert_eq!(
        json!([
            phases["between_ns"],
            phases["between_cpu_ns"],
            phases["between_preempted_ns"]
        ]),
        json!([40 * MS, 12 * MS, 16 * MS])
    );
    scene.lost_at = Some(35 * MS);
    assert_eq!(scene.report(&[])["phases"].get("between_cpu_ns"), None);

    let real = &report(&[data("sampler/camera-user.pcapng.gz")])[0]["phases"];
    let [wall, cpu, preempted] = ["ns", "cpu_ns", "preempted_ns"]
        .map(|name| real[format!("startup_{name}")].as_u64().unwrap());
    assert!(cpu > wall / 10 && cpu + preempted <= wall, "{real}");
}
