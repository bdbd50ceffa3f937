//! Functions, threads and spans on the screen.

use crossterm::event::{MouseButton, MouseEventKind};
use gatorscope::wire::apc::{Block, FrameType};
use gatorscope::wire::packed;
use proptest::prelude::*;

use crate::apc::frames::{MS, frame, perf_data, read_frames, summary};
use crate::support::*;

const CLICK: MouseEventKind = MouseEventKind::Down(MouseButton::Left);
const KERNEL: i64 = 0xffff_ffff_8100_0000_u64 as i64;
const NAMES: [&str; 7] = [
    "main",
    "decode",
    "_ZN5codec7inflateEPKhm",
    "draw",
    "blend",
    "copy",
    "end",
];
/// A thread, a stack from the outside in, and for how many milliseconds it runs.
const WORK: [(i64, &[i64], i64); 5] = [
    (8, &[0, 1, 2], 50),
    (8, &[0, 1, 5], 10),
    (8, &[0, 3, 4], 25),
    (8, &[0, 3, 5], 5),
    (9, &[5], 10),
];

/// 100 samples, one to each millisecond, with the spans `load` and `paint` inside `frame`.
fn frames() -> Vec<Vec<u8>> {
    let attribute = [48 << 32 | 1, 0, MS, 0x1_0027, 0, 1 << 26 | 1 << 18]
        .map(i64::to_le_bytes)
        .concat();
    let mut block = Block::default();
    block.attribute(&attribute, i32::MAX).keys(&[(1, i32::MAX)]);
    block
        .comm(8, 8, b"/viewer", b"viewer")
        .comm(8, 9, b"/viewer", b"saver");
    let symbols = (0..)
        .zip(NAMES)
        .map(|(nth, name)| format!("{:x} T {name}\n", KERNEL + 256 * nth));
    let attrs = [
        &[0],
        block.bytes(),
        &[9],
        String::from_iter(symbols).as_bytes(),
        &[0],
    ]
    .concat();
    let mut frames = vec![summary(), frame(FrameType::PERF_ATTRS, &attrs)];

    let mut now = 0;
    for (tid, stack, millis) in WORK {
        let ids = tid << 32 | 8;
        let chain = Vec::from_iter(stack.iter().rev().map(|nth| KERNEL + 256 * nth + 8));
        let depth = chain.len() as i64;
        let mut words = vec![32 << 48 | 14, ids, now, 1];
        for _ in 0..millis {
            words.extend([
                (56 + 8 * depth) << 48 | 9,
                1,
                chain[0],
                ids,
                now + MS / 2,
                depth + 1,
                -128,
            ]);
            words.extend(&chain);
            now += MS;
        }
        words.extend([32 << 48 | 0x2000 << 32 | 14, ids, now, 1]);
        frames.push(perf_data(words));
    }

    let mut stream = [&[8][..], b"ANNOTATE 5\n", &[8, 0, 0, 0, 8, 0, 0, 0, 0]].concat();
    for (millis, channel, text) in [
        (0, 1, "frame"),
        (0, 2, "load"),
        (60, 2, "paint"),
        (90, 2, ""),
        (90, 1, ""),
    ] {
        packed::envelope(&mut stream, 1, |body| {
            packed::encode_all(body, [millis * MS, channel]);
            body.extend(text.bytes());
        });
    }
    frames.push(frame(FrameType::EXTERNAL, &stream));
    frames
}

fn console(width: u16, height: u16) -> Console {
    Console::new(&read_frames(&frames()).into_shared(), width, height)
}

#[test]
fn functions_threads_the_flame_graph_and_spans_look_as_they_did() {
    for (width, height) in [(80, 24), (150, 40)] {
        let mut console = console(width, height);
        for (name, keys) in [
            ("table", "6j"),
            ("threads", "b"),
            ("flame", "bFjjj"),
            ("spans", "2h"),
        ] {
            insta::assert_snapshot!(
                format!("{name}_{width}x{height}"),
                console.press(keys).text()
            );
        }
    }
}

#[test]
fn callers_lead_to_their_own_rows_and_the_whole_name_is_copied() {
    let mut console = console(80, 24);
    console
        .press("6y")
        .shows("codec::inflate(unsigned char const*, unsigned long)");
    assert_eq!(
        console.copied,
        ["codec::inflate(unsigned char const*, unsigned long)"]
    );
    console
        .press("\r\r")
        .shows("self 0, total 60.0 ms")
        .shows("from main")
        .shows("to   copy");
}

#[test]
fn a_thread_a_module_and_a_filter_each_narrow_the_table() {
    let mut console = console(80, 24);
    console
        .press("6bj\r")
        .shows("thread saver")
        .shows("10 samples of 100")
        .lacks("inflate");
    console
        .press("\x1bv\r")
        .shows("/module:[kernel]")
        .shows("inflate");
    console
        .press("/BLEND\r")
        .shows("from draw")
        .lacks("inflate");
    console.press("/nonesuch\r").shows("No function matches");
}

#[test]
fn the_flame_graph_zooms_and_searches_by_keys_and_mouse() {
    let mut console = console(80, 24);
    console
        .press("6F")
        .point(CLICK, "draw")
        .shows("30.0 ms (30.0%)")
        .shows("inflate");
    console
        .point(CLICK, "draw")
        .shows("zoomed to draw")
        .lacks("inflate");
    console.press("/copy\r").shows("25.0% match");
    console
        .press("n")
        .shows("self 10.0 ms: copy")
        .lacks("zoomed");
    console
        .press("\x1bgjj")
        .shows("90.0 ms (90.0%), self 0: main");
    console
        .press("G+")
        .shows("zoomed to codec::inflate")
        .press("-")
        .shows("zoomed to decode");
}

#[test]
fn one_key_shows_the_functions_of_a_span_and_esc_goes_back() {
    let mut console = console(80, 24);
    console
        .press("2\tG\r")
        .shows("span paint")
        .shows("30 samples of 100")
        .lacks("inflate");
    console.press("\x1bw").shows("paint 30");
    console.press("6").shows("100 samples (100 ms):");
}

#[test]
fn a_filter_narrows_the_threads_and_the_modules_where_they_are() {
    let mut console = console(80, 24);
    console
        .press("6b/SAV")
        .shows("Threads ─ /SAV")
        .lacks("viewer");
    console.press("\r\x1b").shows("Threads").shows("viewer");
    console
        .press("o")
        .shows("Threads")
        .shows("totals cannot be sorted");
    console
        .press("/sav\rF")
        .shows("Flame graph")
        .lacks("/sav")
        .press("F");
    console.press("/nonesuch\r").shows("No thread matches");
    console
        .press("\x1b/9\r\r")
        .shows("thread saver")
        .lacks("/9");
    console.press("0v/nonesuch").shows("No module matches");
    console.press("\x1b/kern\r\r").shows("/module:[kernel]");
}

/// A console on jobs that an annotated program reports whole: each one's track, name, start and end in ms.
fn jobs(jobs: &[(i64, &str, i64, i64)], height: u16) -> Console {
    let mut stream = [&[8][..], b"ANNOTATE 5\n", &[8, 0, 0, 0, 8, 0, 0, 0, 0]].concat();
    for (job, (track, name, start, end)) in (1..).zip(jobs) {
        packed::envelope(&mut stream, 12, |body| {
            let nanos = (end - start) * MS;
            packed::encode_all(body, [1, job, *track, start * MS, nanos]);
            // A colour, and no dependencies.
            body.extend([0; 4]);
            packed::encode_all(body, [-1, 0]);
            body.extend(name.bytes());
        });
    }
    let mut frames = frames();
    *frames.last_mut().unwrap() = frame(FrameType::EXTERNAL, &stream);
    let mut console = Console::new(&read_frames(&frames).into_shared(), 100, height);
    console.press("2");
    console
}

#[test]
fn the_functions_are_those_of_the_span_that_was_zoomed_to_or_clicked() {
    let spans = [
        (1, "other", 0, 90),
        (2, "outer", 10, 80),
        (2, "inner", 30, 60),
        (2, "later", 82, 88),
    ];
    for (keys, name) in [("\twF", "other"), ("\tjwF", "outer"), ("\tjjwF", "inner")] {
        jobs(&spans, 24).press(keys).shows(&format!("span {name}"));
    }
    for name in ["other", "outer", "inner"] {
        let mut console = jobs(&spans, 24);
        console.point(CLICK, &format!("▏{name}")).press("F");
        console.shows(&format!("span {name}"));
    }
    // The cursor leaves `later`, and stays in its lane.
    let mut console = jobs(&spans, 24);
    console
        .point(CLICK, "▏later")
        .press("hhhhhF")
        .shows("span outer");
}

#[test]
fn zooming_to_the_worst_span_scrolls_to_its_own_lane() {
    let mut spans = Vec::from_iter((1..9).map(|track| (track, "work", 0, 10)));
    spans.push((9, "work", 20, 50));
    jobs(&spans, 18)
        .lacks("track 9")
        .press("\tw")
        .shows("track 9  work 30");
}

#[test]
fn spans_take_as_many_rows_as_they_overlap_in_whatever_order_they_come() {
    let mut spans = Vec::new();
    for worker in 0..4 {
        spans.extend([0, 30, 60].map(|start| (1, "work", start + worker, start + worker + 25)));
    }
    jobs(&spans, 24).shows("12 spans").lacks("too deeply");
    spans.push((1, "work", 10, 15));
    jobs(&spans, 24).shows("13 spans · 1 overlap too deeply");
}

#[test]
fn a_span_has_one_style_wherever_the_cursor_is() {
    // With the focus in the table, `short` is dimmed.
    for (keys, name) in [("h", "▸long"), ("h\t", "▏short")] {
        let mut console = jobs(&[(1, "long", 0, 90), (2, "short", 0, 20)], 24);
        let text = console.press(keys).text();
        let row = text.lines().position(|line| line.contains(name)).unwrap();
        let (before, _) = text.lines().nth(row).unwrap().split_once(name).unwrap();
        let cells = &console.buffer().content()[100 * row..][before.chars().count()..99];
        let styles = Vec::from_iter(cells.iter().map(|cell| cell.style()));
        let width = if name == "▸long" { 80 } else { 15 };
        assert!(styles[..width].iter().all(|style| *style == styles[0]));
        assert_eq!(cells[0].fg, ratatui::style::Color::Reset, "{name}");
    }
}

#[test]
fn the_charts_choose_a_range_that_functions_follow() {
    let mut console = console(80, 24);
    console
        .press("2+m6")
        .shows("range 0.0250s to 0.0750s")
        .shows("50 samples (50.0 ms):");
    console
        .press("0")
        .shows("100 samples (100 ms):")
        .lacks("range");
}

#[test]
fn an_empty_screen_says_how_to_get_samples() {
    let engine = load(&dumps("timeline-23.08"), HISTORY).into_shared();
    Console::new(&engine, 80, 24)
        .press("6")
        .shows("connect HOST --stacks");
    Console::new(&engine, 80, 24)
        .press("3F")
        .shows("connect HOST --stacks");
}

#[test]
fn the_demo_has_live_functions_and_threads() {
    Terminal::start(&["connect", "--demo"])
        .shows("emulated board")
        .press("6")
        .shows("aes_encrypt")
        .press("b")
        .shows("uploader")
        .press("F")
        .shows("sys_sendto");
}

#[test]
#[ignore = "needs captures that hold gator's XML"]
fn one_key_shows_the_functions_of_a_layer() {
    let path = project("../shared/captures/profiles/cnn-sampled-9.7.2.apc");
    let ours = report(&[&path]).remove(0);
    let samples = &item_with(&ours["layers"], "name", "conv_wide")["samples"];

    let mut console = Console::new(&load(&[path], HISTORY).into_shared(), 80, 24);
    console
        .press("3/conv_wide\rF")
        .shows("layer conv_wide")
        .shows(&format!("{samples} samples of"));
    console
        .press("2m6")
        .shows("range")
        .shows(&format!("{samples} samples of"));
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn no_keys_panic_on_functions_and_spans(
        keys in "[266FFjjklhgGzfownNHL0+/vbmycuPS \t\r\r\x1b⇞⇟-]{80}",
        size in (0_u16..160, 0_u16..50),
    ) {
        exercise::press(read_frames(&frames()), &format!("6{keys}"), size);
    }
}
