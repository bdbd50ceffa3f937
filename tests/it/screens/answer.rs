//! The screens put the answer where it is seen first, and say what their pictures mean.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use gatorscope::capture::Input;
use gatorscope::engine::{Engine, Live};
use gatorscope::model::{Channel, Timestamp};
use gatorscope::ui::{App, Source, Theme};
use gatorscope::wire::apc::{Block, FrameType};
use gatorscope::wire::packed;
use gatorscope::wire::tflite::Model;

use crate::annotate::greeting;
use crate::apc::frames::{MS, frame, read_frames, summary};
use crate::support::*;

fn camera() -> String {
    data("sampler/camera-root.pcapng.gz")
}

/// The console as `open` leaves it once the file has loaded.
fn opened(files: &[String], width: u16, height: u16) -> Console {
    let source = Source {
        loading: Some((Arc::new(AtomicU64::new(u64::MAX)), 1)),
        ..Source::default()
    };
    let theme = Theme {
        colour: true,
        ascii: false,
        blocks: false,
    };
    let app = App::new(load(files, HISTORY).into_shared(), source, theme, Rig::now);
    Console::of(app, width, height)
}

/// The layers of a network that has an inference for each row of nanoseconds, with the waterfall filling the screen.
fn waterfall(layers: &[impl AsRef<str>], rows: &[Vec<u64>]) -> Console {
    let engine = receive(
        Channel::Armnn,
        [&packets::timeline(layers, rows)[..]],
        HISTORY,
    );
    let mut console = Console::new(&engine.into_shared(), 80, 24);
    console.press("3\tz");
    console
}

#[test]
fn a_file_opens_on_the_screen_that_has_its_answer() {
    let scratch = Scratch::new();
    for (files, pane) in [
        (vec![camera()], "╭ Layers"),
        (vec![model_capture("vww-23.08.target.bin")], "╭ Layers"),
        (vec![data("cases/text-span.annotate.bin")], "╭ Charts"),
        (dumps("counters-23.08").into(), "╭ Charts"),
        (vec![scratch.write("hello", packets::hello())], "╭ Hex echo"),
    ] {
        opened(&files, 80, 24).shows(pane);
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn call_stacks_without_layers_open_on_their_functions() {
    opened(&[shared("local-9.7.2.apc")], 80, 24).shows("╭ Functions");
}

#[test]
fn a_live_run_stays_on_the_console_when_layers_come() {
    let mut rig = Rig::new(Live::default());
    let mut console = Console::new(&rig.engine, 80, 24);
    rig.connect(&packets::timeline(
        &["in", "conv", "out"],
        &[vec![1, 500, 1]],
    ));
    console.shows("╭ Hex echo").press("3").shows("conv");
}

#[test]
fn the_slowest_layer_is_named_at_80x24_whatever_else_there_is_to_say() {
    opened(&[camera()], 80, 24)
        .shows("Memory grew steadily")
        .shows("The slowest layer is DebugLayerAfterframe");
    for name in [
        "lost-packets-23.08.pcapng",
        "late-kws-20.08.pcapng",
        "fallback-20.08.pcapng.gz",
    ] {
        opened(&[model_capture(name)], 80, 24).shows(" fastest");
    }
}

#[test]
fn the_waterfall_folds_what_is_too_short_to_see_but_not_a_spike() {
    let layers = [
        "in",
        "Reshape:1",
        "Reshape:2",
        "conv",
        "Reshape:3",
        "pool",
        "out",
    ];
    let usual = vec![300, 90, 80, 5_000_000, 70, 900_000, 200];
    let mut spike = usual.clone();
    spike[4] = 2_000_000;
    let mut console = waterfall(&layers, &[usual.clone(), spike, usual]);
    let rows = console.text();
    let rows = Vec::from_iter(rows.lines().skip(2).take(3));
    assert!(
        rows[0].starts_with("│conv ") && rows[1].starts_with("│pool "),
        "{rows:?}"
    );
    assert!(
        rows[2].starts_with("│(5 short layers)") && rows[2].contains(" 740 ns "),
        "{rows:?}"
    );

    console
        .press("jj\r")
        .shows("│Reshape:1")
        .lacks("short layers");
    console
        .press("\x1b")
        .lacks("Reshape")
        .shows("(5 short layers)");
    console
        .press("w")
        .shows("│Reshape:3")
        .shows("(4 short layers)");
}

#[test]
fn many_equal_layers_are_not_folded_away() {
    let layers = Vec::from_iter((0..400).map(|nth| format!("conv_{nth}")));
    waterfall(&layers, &[vec![10_000; 400]])
        .shows("│conv_1 ")
        .press("G")
        .lacks("short layers");

    // Nor does one long layer hide the many that take most of the time between them.
    let mut nanos = vec![10_000; 400];
    nanos[7] = 600_000;
    waterfall(&layers, &[nanos])
        .press("G")
        .lacks("short layers");
}

#[test]
fn a_wide_screen_shows_shapes_and_a_layer_without_macs_has_a_rate() {
    let model = Model::parse("two-convs.tflite", &read(data("cases/two-convs.tflite"))).unwrap();
    let mut engine = Engine::new(HISTORY, None);
    engine.settings.models.push(Arc::new(model));
    let input = Input::open(data("cases/delegate-names.pcapng").as_ref(), None).unwrap();
    input.replay(&mut |record| engine.replay(record)).unwrap();

    let mut console = Console::new(&engine.into_shared(), 180, 26);
    insta::assert_snapshot!(
        console
            .press("3")
            .shows("1x16x16x4")
            .shows(" elem/s")
            .text()
    );
    console
        .press("/ReLu:0\r\r")
        .shows("1.02k elements at 155M elem/s.");
}

#[test]
fn the_processs_main_counters_are_in_sight_at_80x24() {
    let mut console = opened(&[camera()], 80, 24);
    console
        .press("1")
        .shows("Inferences run")
        .shows("Page faults");
    insta::assert_snapshot!(console.text());
}

#[test]
fn cpu_use_is_a_percentage_and_lanes_have_thread_ids() {
    let mut console = opened(&[camera()], 80, 24);
    console.press("2").shows("%┤").lacks("ms/s");
    insta::assert_snapshot!(console.text());
    let workers = report(&[camera()]).remove(0)["threads"].take();
    for worker in items(&workers).iter().filter(|row| row["name"] == "worker") {
        console.shows(&format!("│worker   {} ", worker["tid"]));
    }
}

#[test]
fn a_level_that_barely_moves_has_two_different_labels() {
    let mut frames = vec![summary()];
    for nth in 0..50 {
        let mut block = Block::default();
        block
            .time(Timestamp(nth * MS))
            .value(4, 24_100_000_000 + nth * 1000);
        frames.push(frame(
            FrameType::BLOCK_COUNTER,
            &[&[0], block.bytes()].concat(),
        ));
    }
    let mut console = Console::new(&read_frames(&frames).into_shared(), 80, 24);
    let text = console
        .press("2")
        .shows("+49000┤")
        .shows("varies by 49000")
        .text();
    assert_eq!(text.matches("24.1G┤").count(), 1, "{text}");
}

/// 500 frames of 10 ms, each with 2 ms of `decode` and 3 of `render`, and then one `flush` of a second.
fn frames_of_spans() -> Console {
    let mut bytes = greeting(7, 7);
    let mut text = |millis: i64, text: &str| {
        packed::envelope(&mut bytes, 1, |out| {
            packed::encode_all(out, [millis * MS, 0]);
            out.extend(text.bytes());
        });
    };
    for start in (0..5000).step_by(10) {
        text(start, "decode");
        text(start + 2, "render");
        text(start + 5, "");
    }
    text(5000, "flush");
    text(6000, "");
    let engine = receive(Channel::Annotate, [&bytes[..]], HISTORY);
    let mut console = Console::new(&engine.into_shared(), 100, 16);
    console.press("2");
    console
}

#[test]
fn crowded_spans_are_drawn_as_their_share_of_time_with_a_legend() {
    let mut console = frames_of_spans();
    console
        .shows(&"▄".repeat(60))
        .shows("█ flush")
        .shows("time in short spans");
    insta::assert_snapshot!(console.text());

    // The table's cursor goes to `decode`, which takes a fifth of the time.
    console
        .press("\tj")
        .shows("▂▂")
        .lacks("▄")
        .shows("█ decode");
    console
        .press("w")
        .lacks("time in short spans")
        .shows("█ render");
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn the_targets_counters_come_before_our_own() {
    let mut console = opened(&[shared("../profiles/frames-7.8.0.apc")], 120, 70);
    for screen in ["2", "1"] {
        let text = console.press(screen).text();
        assert!(
            text.find("App: Frames").unwrap() < text.find("Core use").unwrap(),
            "{text}"
        );
    }
}
