//! Which threads count as a layer's workers.

use serde_json::{Value, json};

use super::scene::*;
use crate::support::apps::{Load, app};
use crate::support::*;

const FRAMES: i64 = 40;
const OTHER: u32 = MAIN + 9;

/// Frames of this length. The main thread sleeps through most of the 10 ms of `conv`, in which two workers run for 8 each.
/// They then spin until `spin` after the layer's end.
fn pool(frames: i64, period: i64, softmax: i64, spin: Option<i64>) -> Scene {
    let mut scene = Scene::default();
    for frame in 0..frames {
        let at = 100 * MS + frame * period;
        scene.infer(MAIN, at, [10 * US, 10 * MS - 10 * US, softmax, 10 * US]);
        scene.turn(MAIN, at, at + MS, SLEPT);
        scene.turn(MAIN, at + 9 * MS, at + period, STAYED);
        for worker in [MAIN + 1, MAIN + 2] {
            let end = spin.map_or(at + 9 * MS, |spin| at + 10 * MS + spin);
            scene.turn(worker, at + MS, end, SLEPT);
        }
    }
    let end = 100 * MS + frames * period;
    scene.turn(MAIN, end, end + MS, SLEPT);
    scene
}

/// The threads and samples of `conv`, and its CPU time in whole milliseconds.
fn conv(report: &Value) -> Value {
    let row = layer(report, "conv");
    let cpu_ms = (row["cpu_ns"].as_f64().unwrap() / MS as f64).round() as i64;
    json!([row["threads"], row["samples"], cpu_ms])
}

fn of_three_threads(frames: i64) -> Value {
    json!([3, 18 * frames, 18 * frames])
}

#[test]
fn workers_count_in_their_layer_whatever_they_did_at_start_up() {
    let mut scene = pool(FRAMES, 20 * MS, 2 * MS, None);
    scene.turn(MAIN + 1, 0, 99 * MS, SLEPT);
    let gator = report(&[Scratch::new().write("capture", scene.gator())]).remove(0);
    for ours in [scene.report(&[]), gator] {
        assert_eq!(conv(&ours), of_three_threads(FRAMES));
        assert_eq!(layer(&ours, "conv")["functions"][0]["self"], 18 * FRAMES);
        // A run's own time is the 8 ms of its busiest thread.
        assert_eq!(layer(&ours, "conv")["preempted_ns"], FRAMES * 1990 * US);
        assert_eq!(layer(&ours, "softmax")["threads"], 1);
    }
    let mut lost = pool(100, 20 * MS, 2 * MS, None);
    lost.lost_at = Some(1500 * MS);
    assert_eq!(
        conv(&lost.report(&[])),
        json!([3, 18 * 50 + 2 * 50, 18 * 50])
    );

    let skipped = scene.report(&["--skip", "30"]);
    assert_eq!(conv(&skipped), of_three_threads(10));
    let second_worker = items(&skipped["threads"])
        .iter()
        .find(|row| row["tid"] == MAIN + 2);
    assert_eq!(second_worker.unwrap()["samples"], 80);
}

#[test]
fn workers_count_in_a_single_inference_and_in_one_layer_that_fills_all_the_time() {
    assert_eq!(
        conv(&pool(1, 20 * MS, 2 * MS, None).report(&[])),
        of_three_threads(1)
    );
    let full = pool(FRAMES, 10 * MS + 30 * US, 10 * US, None).report(&[]);
    assert_eq!(layer(&full, "conv")["threads"], 3);
}

#[test]
fn a_pool_that_spins_briefly_counts_and_a_thread_that_goes_on_working_does_not() {
    let brief = pool(FRAMES, 20 * MS, 6 * MS, Some(200 * US)).report(&[]);
    assert_eq!(conv(&brief), json!([3, 20 * FRAMES, 20 * FRAMES]));
    assert_eq!(layer(&brief, "softmax")["cpu_ns"], FRAMES * 6400 * US);
    assert_eq!(layer(&brief, "softmax")["threads"], 1);

    let long = pool(FRAMES, 20 * MS, 6 * MS, Some(3 * MS)).report(&[]);
    assert_eq!(conv(&long), json!([1, 2 * FRAMES, 2 * FRAMES]));
}

#[test]
fn unrelated_threads_are_left_out_however_much_of_the_time_the_inferences_fill() {
    // Each is a thread's period, and how long it then runs.
    let unrelated = [
        (7130 * US, 2 * MS),
        (1070 * US, 150 * US),
        (1930 * US, MS),
        (23 * MS, 12 * MS),
        (9700 * US, 300 * US),
        (3 * MS, 3 * MS - 10 * US),
    ];
    for (period, softmax) in [
        (20 * MS, 2 * MS),
        (12_030 * US, 2 * MS),
        (10_030 * US, 10 * US),
    ] {
        let mut scene = pool(FRAMES, period, softmax, None);
        let alone = scene.report(&[]);
        let end = 100 * MS + FRAMES * period;
        for (thread, (every, nanos)) in (OTHER + 2..).zip(unrelated) {
            for start in (0..end).step_by(every as usize) {
                scene.turn(thread, start, start + nanos, SLEPT);
            }
        }
        // One thread never sleeps, and another wakes in each run of `conv` to send a packet, as Arm NN's does.
        for start in (103 * MS..end).step_by(period as usize) {
            scene.turn(OTHER, start, start + 4 * MS, PREEMPTED);
            scene.turn(OTHER + 1, start, start + 150 * US, SLEPT);
        }

        let ours = scene.report(&[]);
        for name in ["conv", "softmax"] {
            for field in ["cpu_ns", "preempted_ns", "samples", "threads"] {
                assert_eq!(
                    layer(&ours, name)[field],
                    layer(&alone, name)[field],
                    "{period} {name} {field}"
                );
            }
        }
        assert_eq!(layer(&ours, "conv")["threads"], 3);
    }
}

#[test]
fn on_a_busy_machine_a_worker_wakes_once_a_run_and_a_timer_more_often_in_a_longer_run() {
    let (mut scene, mut at) = (Scene::default(), 0);
    for frame in 0..FRAMES {
        // The worker waits for a core for most of each run, which the records do not show.
        let end = at + (40 + frame * 14 % 60) * MS;
        scene.infer(MAIN, at, [10 * US, end - at - 30 * US, 10 * US, 10 * US]);
        scene.turn(MAIN, at, at + MS, SLEPT);
        // Now and then it is preempted on its way to sleep, and is still awake for the next run.
        let departure = if frame % 5 == 0 { PREEMPTED } else { SLEPT };
        scene.turn(MAIN + 1, end - 4 * MS, end - MS, departure);
        scene.turn(MAIN, end - MS, end, STAYED);
        at = end;
    }
    for (thread, every) in [(OTHER, 69_100 * US), (OTHER + 1, 9100 * US)] {
        for start in (2 * MS..at).step_by(every as usize) {
            scene.turn(thread, start, start + 3 * MS, SLEPT);
        }
    }
    assert_eq!(
        conv(&scene.report(&[])),
        json!([2, 5 * FRAMES, 5 * FRAMES - 1])
    );
}

#[test]
fn two_threads_that_run_inferences_share_a_pool_and_are_not_each_others_workers() {
    let mut scene = Scene::default();
    for frame in 0..FRAMES {
        let at = frame * 30 * MS;
        // The second thread wakes, and has all of its inference, inside the first one's `softmax`.
        for (runner, start, softmax) in [(MAIN, at, 15 * MS), (OTHER, at + 8 * MS, MS)] {
            scene.infer(runner, start, [10 * US, 6 * MS - 10 * US, softmax, 10 * US]);
            scene.turn(runner, start, start + MS, SLEPT);
            scene.turn(MAIN + 1, start + MS, start + 5 * MS, SLEPT);
            scene.turn(runner, start + 5 * MS, start + 6100 * US + softmax, SLEPT);
        }
    }
    let ours = scene.report(&[]);
    assert_eq!(conv(&ours), json!([2, 12 * FRAMES, 12 * FRAMES - 1]));
    assert_eq!(layer(&ours, "softmax")["cpu_ns"], FRAMES * 16 * MS);
}

#[test]
#[ignore = "needs Arm NN"]
fn a_real_pool_is_counted_beside_a_busy_thread_a_periodic_thread_and_other_processes() {
    let program = app("tests/programs/pool_app.cpp", "20.08").remove(0);
    for is_loaded in [false, true] {
        let _load = is_loaded.then(Load::start);
        let scratch = Scratch::new();
        let (recording, truth) = (scratch.path("run.pcapng"), scratch.path("truth"));
        let name = unique_name();
        succeed(&[
            "-n",
            &name,
            "--plain",
            "--timeline",
            "--stacks",
            "-w",
            &recording,
            "--",
            &program,
            &truth,
        ]);

        let ours = report(&[recording]).remove(0);
        let with_workers = items(&ours["layers"])
            .iter()
            .filter(|row| row["threads"] != 1);
        let [row] = Vec::from_iter(with_workers)[..] else {
            panic!("{}", ours["layers"])
        };
        assert_eq!(row["threads"], 3);
        let pool_ns = json(truth).as_f64().unwrap();
        assert!(
            (row["cpu_ns"].as_f64().unwrap() / pool_ns - 1.0).abs() < 0.1,
            "{pool_ns} {row}"
        );
        assert!(
            (row["samples"].as_f64().unwrap() * 1e6 / pool_ns - 1.0).abs() < 0.2,
            "{pool_ns} {row}"
        );
    }
}

#[test]
fn a_busy_thread_outside_the_inferences_is_named_and_a_worker_is_not() {
    let mut scene = pool(FRAMES, 20 * MS, 2 * MS, None);
    assert!(!scene.text().contains("no inference"));

    scene.names.push((OTHER, "encoder"));
    scene.turn(OTHER, 100 * MS, 700 * MS, SLEPT);
    let sentence = "Thread encoder (tid 4251) runs no inference, but used 75% of a core (600 ms).";
    assert!(scene.text().contains(sentence), "{}", scene.text());
    assert!(scene.text().contains("(600 ms). Its top function is "));
    scene.console(80, 24).press("3").shows(sentence);

    // Short threads of one name add up.
    for nth in 0..FRAMES {
        let (thread, at) = (OTHER + 1 + nth as u32, 113 * MS + nth * 20 * MS);
        scene.names.push((thread, "upload"));
        scene.turn(thread, at, at + 6 * MS, SLEPT);
    }
    let sentence = "40 threads named upload run no inference, but used 30% of a core (240 ms).";
    assert!(scene.text().contains(sentence), "{}", scene.text());
}

#[test]
fn a_busy_thread_is_named_even_if_other_processes_leave_it_little_of_a_core() {
    let said = |own_ms: i64, other_ms: i64| {
        let mut scene = Scene::default();
        for frame in 0..FRAMES {
            let at = frame * 100 * MS;
            scene.infer(MAIN, at, [US, own_ms * MS / 2, US, US]);
            scene.turn(MAIN, at, at + own_ms * MS, PREEMPTED);
            scene.turn(OTHER, at + 80 * MS, at + (80 + other_ms) * MS, PREEMPTED);
        }
        scene.text().contains("runs no inference")
    };
    assert_eq!(
        [said(25, 15), said(75, 15), said(10, 5)],
        [true, false, false]
    );
}
