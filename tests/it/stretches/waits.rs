//! A wait is shared out by time among the phases, layers and spans that it covers.

use gatorscope::model::{LayerId, ThreadId};
use gatorscope::query::functions::{Functions, Metric, Tasks, Within};
use gatorscope::store::{Retention, RunPhase};

use super::scene::*;
use crate::support::*;

const IDLE: u32 = MAIN + 1;
const CONV: LayerId = LayerId(1);

/// Frames of 20 ms, with an inference from 5 to 17 ms, `conv` from 6 to 16, and a span from 10 to 18.
/// The main thread waits from 14 ms to 1 ms into the next frame. Another thread sleeps throughout, in pieces of `piece`.
fn frames(count: i64, piece: i64) -> Scene {
    let mut scene = Scene::default();
    for at in (0..count).map(|frame| frame * 20 * MS) {
        scene.infer(MAIN, at + 5 * MS, [MS, 10 * MS, 500 * US, 500 * US]);
        scene.span("late", at + 10 * MS, at + 18 * MS);
        scene.turn(MAIN, at + MS, at + 14 * MS, SLEPT);
        scene.waits.push((MAIN, at + 14 * MS, at + 21 * MS));
        if at % piece == 0 {
            scene.waits.push((IDLE, at, at + piece));
        }
    }
    scene
}

#[test]
fn each_phase_layer_and_span_has_its_own_part_of_a_wait() {
    // The longer run has more events than the store keeps unsettled.
    for (count, piece) in [(10, 200 * MS), (15_000, 1000 * MS)] {
        let engine = frames(count, piece).engine(Retention::Totals);
        let functions = Functions::of(only(&engine));
        let waited_ms = |thread, within| {
            let within = Within {
                metric: Metric::Waits,
                tasks: Tasks::Thread(ThreadId(thread)),
                ..within
            };
            let rows = functions.rows(&within);
            rows.iter().map(|row| row.own as f64).sum::<f64>() / MS as f64
        };
        let by_phase = |thread| {
            [
                RunPhase::Startup,
                RunPhase::Inference,
                RunPhase::Between,
                RunPhase::After,
            ]
            .map(|phase| {
                let phase = Some(phase);
                waited_ms(
                    thread,
                    Within {
                        phase,
                        ..Within::default()
                    },
                )
            })
        };
        let count = count as f64;
        assert_eq!(
            by_phase(IDLE),
            [5.0, 12.0 * count, 8.0 * (count - 1.0), 3.0]
        );
        assert_eq!(by_phase(MAIN), [0.0, 3.0 * count, 4.0 * (count - 1.0), 4.0]);

        let in_conv = || Within {
            layer: Some(CONV),
            ..Within::default()
        };
        assert_eq!(
            [MAIN, IDLE].map(|thread| waited_ms(thread, in_conv())),
            [2.0 * count, 0.0]
        );
        let span = Some("late".into());
        assert_eq!(
            waited_ms(
                MAIN,
                Within {
                    span,
                    ..Within::default()
                }
            ),
            4.0 * count
        );
    }
}

#[test]
fn a_part_of_the_capture_has_only_its_own_part_of_a_wait() {
    let mut scene = frames(10, 200 * MS);
    scene.waits.retain(|(thread, ..)| *thread == IDLE);
    let part = scene.report(&["--from", "50ms", "--to", "80ms"]);
    assert_eq!(part["functions"][0]["wait_ns"], 30 * MS);
}
