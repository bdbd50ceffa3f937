//! Each screen at 80x24 and wide, and the picker as a person uses it.

mod answer;

use crossterm::event::{MouseButton, MouseEventKind};
use gatorscope::emulator::armnn::{Emulator, Profile};
use gatorscope::engine::{Live, Shared};
use gatorscope::model::ConnId;
use gatorscope::ui::Theme;
use gatorscope::wire::armnn::directory;
use gatorscope::wire::{ByteOrder, Reader};
use proptest::prelude::*;
use ratatui::style::Color;

use crate::support::packets::{self, encoder, hello};
use crate::support::*;

const CLICK: MouseEventKind = MouseEventKind::Down(MouseButton::Left);

/// A live target with a real backend's directory, and a console on it.
struct Bench {
    rig: Rig,
    emulator: Emulator,
    console: Console,
}

impl Bench {
    fn new(width: u16, height: u16) -> Self {
        let real = packets::of("backend-counters-23.08");
        let directory =
            directory::read(&mut Reader::quiet(&real[1][8..], ByteOrder::Little)).unwrap();
        let mut rig = Rig::new(Live::default());
        let mut emulator = Emulator::new(&Profile {
            process: "npu-demo",
            pid: 31887,
            directory,
            ..Profile::default()
        });
        emulator.connected().unwrap();
        // The emulator's own metadata names this machine's architecture, which a snapshot must not.
        rig.connect(&real[0]);
        let mut bench = Self {
            console: Console::new(&rig.engine, width, height),
            rig,
            emulator,
        };
        bench.pass(5);
        bench
    }

    fn pass(&mut self, millis: u64) -> &mut Console {
        self.rig
            .converse(ConnId(0), &mut self.emulator, millis, |uid, millis| {
                u32::from(uid) * (100 + (millis / 40 % 23) as u32)
            });
        self.console.buffer();
        &mut self.console
    }
}

fn file(name: &str) -> Shared {
    load(&dumps(name), HISTORY).into_shared()
}

#[test]
fn every_screen_looks_as_it_did() {
    for (width, height) in [(80, 24), (150, 40)] {
        let mut bench = Bench::new(width, height);
        bench.console.press("jjjj jjj jjj p1ms\r");
        let live = ["1", "2", "5", "1?"].map(|keys| bench.pass(500).press(keys).text());
        let mut console = Console::new(&file("timeline-23.08"), width, height);
        let recorded = ["3w", "4:goto 4\r\tjjjjjjjjjjjjjj"].map(|keys| console.press(keys).text());
        for (name, text) in ["console", "charts", "log", "help", "layers", "traffic"]
            .into_iter()
            .zip(live.into_iter().chain(recorded))
        {
            insta::assert_snapshot!(format!("{name}_{width}x{height}"), text);
        }
    }
}

#[test]
fn a_counter_goes_from_offered_to_receiving() {
    let mut bench = Bench::new(100, 30);
    bench
        .console
        .press("/inf run\r")
        .shows("[ ]  4 Inferences run")
        .lacks("Network loads")
        .shows("not picked");
    bench
        .console
        .press(" ")
        .shows("[+]  4")
        .shows("Enter sends this packet: 00 00 04 00 06 00 00 00 a0 86");
    bench
        .console
        .press("p1ms\r")
        .shows("[~]  4")
        .shows("asked 1ms, no answer yet");
    assert_eq!(
        bench.rig.writes(),
        [encoder().periodic_selection(1000, &[4]).take()]
    );
    bench.rig.feed(
        ConnId(0),
        &encoder().periodic_selection(10_000, &[4]).take(),
    );
    bench
        .console
        .shows("[=]  4")
        .shows("period 10ms (asked 1ms)")
        .shows("1 finding");
    bench.rig.feed(
        ConnId(0),
        &[
            packets::capture(0, &[(4, 90)]),
            packets::capture(10, &[(4, 2)]),
        ]
        .concat(),
    );
    bench
        .console
        .shows("[x]  4")
        .shows("total 92 inferences")
        .shows("200/s")
        .press(" ")
        .shows("[-]  4")
        .press("\x1b")
        .shows("Network loads");
}

#[test]
fn categories_all_and_stop_work_on_whole_selections() {
    let mut bench = Bench::new(100, 30);
    let granted = |bench: &mut Bench, keys| {
        bench.console.press(keys);
        bench.pass(5);
        bench
            .rig
            .target()
            .granted
            .unwrap()
            .ids()
            .map(|id| id.0)
            .collect::<Vec<_>>()
    };
    assert_eq!(granted(&mut bench, "ll \r"), [11, 12]);
    assert_eq!(granted(&mut bench, "a\r"), (0..=12).collect::<Vec<_>>());
    assert_eq!(granted(&mut bench, "s"), [0; 0]);
    assert_eq!(granted(&mut bench, ":set 20ms \"sram\t\r"), [12]);
    assert_eq!(granted(&mut bench, "s:↑\r"), [12]);
    bench
        .pass(100)
        .press("G")
        .shows("×1024")
        .press("2")
        .shows("SRAM in use");
}

#[test]
fn without_a_directory_counters_are_picked_by_id() {
    let mut rig = Rig::new(Live::default());
    let conn = rig.connect(&packets::of("counters-20.08")[0]);
    rig.pass(2500);
    let mut console = Console::new(&rig.engine, 80, 24);
    console
        .shows("No counter directory came")
        .press("i4 99\r\r");
    assert_eq!(
        rig.writes()[1],
        encoder().periodic_selection(100_000, &[4, 99]).take()
    );
    rig.feed(
        conn,
        &[
            encoder().periodic_selection(100_000, &[4]).take(),
            packets::capture(0, &[(4, 9)]),
        ]
        .concat(),
    );
    console
        .shows("[x]  4 counter 4")
        .shows("[!] 99 dropped by the target");
}

#[test]
fn a_mistake_at_a_prompt_is_explained_and_sends_nothing() {
    let mut bench = Bench::new(80, 24);
    bench
        .console
        .press("\r")
        .shows("nothing is picked")
        .press("psoon\r")
        .shows("expected a time such as")
        .shows("Period: soon");
    bench
        .console
        .press("\x1b:set 1ms nonesuch\r")
        .shows("no counter matches \"nonesuch\"")
        .press(":frob\r")
        .shows("no such command");
    assert_eq!(bench.rig.writes().len(), 0);
}

#[test]
fn a_sourced_file_runs_for_the_current_target() {
    let mut bench = Bench::new(80, 24);
    let scratch = Scratch::new();
    bench.console.press(&format!(
        ":source {}\r",
        scratch.write("f", "WAIT 1s\nSET 10ms Utilisation")
    ));
    bench.pass(900).lacks("period 10ms");
    bench.pass(200).shows("period 10ms");
}

#[test]
fn a_closed_target_stays_until_another_comes() {
    let mut rig = Rig::new(Live::default());
    let first = rig.connect(&[hello(), packets::capture(0, &[(0, 77)])].concat());
    let mut console = Console::new(&rig.engine, 80, 24);
    rig.hang_up(first);
    console
        .shows("closed")
        .shows("total at least 77 networks")
        .press(" \r")
        .shows("the target has closed its connection");
    rig.connect(&encoder().metadata(&packets::metadata(b"second")).take());
    console.shows("Target 2/2").shows("second");
    rig.connect(&encoder().metadata(&packets::metadata(b"third")).take());
    console
        .shows("Target 2/3")
        .press("[")
        .shows("total at least 77 networks");
}

#[test]
fn the_mouse_picks_scrolls_and_switches() {
    let mut bench = Bench::new(80, 24);
    bench
        .console
        .point(CLICK, "[ ]  3")
        .shows("[+]  3")
        .point(MouseEventKind::ScrollDown, "Network loads");
    bench
        .console
        .shows("Cycles in which the core was busy")
        .point(CLICK, "4 Traffic")
        .point(CLICK, "connection ack")
        .shows("#2 connection ack");
}

#[test]
fn the_layer_table_sorts_and_empty_screens_say_what_to_do() {
    let mut console = Console::new(&file("timeline-20.08"), 100, 30);
    let first_row = |console: &mut Console| {
        let text = console.text();
        let mut table = text.lines().skip_while(|line| !line.starts_with("│layer"));
        table.nth(1).unwrap()[3..12].trim().to_owned()
    };
    assert_eq!(
        ["3", "O", "oooooo", "o"].map(|keys| first_row(console.press(keys))),
        ["conv_wide", "scores", "image", "(outside"]
    );
    Bench::new(80, 24)
        .console
        .press("3")
        .shows("Press t")
        .press("2")
        .shows("pick counters with Space");
}

#[test]
fn ascii_and_no_colour_hold_on_every_screen() {
    let annotated = load(&[data("gator/v5.annotate.bin")], HISTORY).into_shared();
    for engine in [
        file("timeline-23.08"),
        file("odd-selections-23.08"),
        annotated,
    ] {
        let mut console = Console::themed(
            &engine,
            100,
            30,
            Theme {
                colour: false,
                ascii: true,
                blocks: false,
            },
        );
        for keys in ["1", "2h", "3h", "4\tj\t", "5"] {
            let text = console.press(keys).text();
            // Only a peer's own text may lack a stand-in.
            assert!(
                text.is_ascii() && text.replace("caf?", "").matches('?').count() == 1,
                "{text}"
            );
            assert!(
                console
                    .buffer()
                    .content()
                    .iter()
                    .all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset))
            );
        }
    }
}

#[test]
fn no_size_panics() {
    let engine = file("timeline-23.08");
    for (width, height) in [0, 1, 2, 3, 9, 12, 30, 59, 60, 130, 400]
        .into_iter()
        .flat_map(|width| [0, 1, 2, 3, 4, 5, 15, 16, 90].map(|height| (width, height)))
    {
        let text = Console::new(&engine, width, height)
            .press("\t\t\t2h3\t4\t\t5\t?\x1b:x\rp1")
            .text();
        assert!(
            width < 60 || height < 3 || text.contains("1 Console"),
            "{text}"
        );
    }
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn no_keys_panic_on_the_layers_screen(
        keys in "[3FjklhgGzfoOwnNHL0+/vbmmc \t\r\r\x1b⇞⇟-]{60}",
        size in (0_u16..140, 0_u16..45),
        name in prop::sample::select(vec!["twice.pcapng", "kws-23.08.json", "synthetic-gpu.txt", "lost-packets-23.08.pcapng"]),
        is_live: bool,
    ) {
        let mut engine = exercise::engine(is_live);
        let input = gatorscope::capture::Input::open(model_capture(name).as_ref(), None).unwrap();
        input.replay(&mut |record| engine.replay(record)).unwrap();
        exercise::press(engine, &format!("3{keys}"), size);
    }

    #[test]
    fn no_keys_panic(keys in "[1-6FjklhgGzaiepstrfyoOwnNvbmcHL0+/:?\\[\\] \t\r\x1b\x08⇞⇟↑↓-]{120}", size in (0_u16..140, 0_u16..45), is_live: bool) {
        let mut engine = exercise::engine(is_live);
        let input = gatorscope::capture::Input::open(dumps("timeline-23.08")[0].as_ref(), None).unwrap();
        input.replay(&mut |record| if matches!(record, gatorscope::engine::Record::Close { .. }) { std::ops::ControlFlow::Break(()) } else { engine.replay(record) }).unwrap();
        exercise::press(engine, &keys, size);
    }
}

#[test]
fn a_long_paste_goes_in_at_the_cursor_whole_or_not_at_all() {
    let paste = |text: &str| format!("\x1b[200~{text}\x1b[201~");
    let mut terminal = Terminal::start(&["open", &data("format-1.pcapng")]);
    terminal
        .shows("╭ Layers")
        .press("1:goto 2é\x1b[D")
        .press(&paste(&"9".repeat(100_000)));
    terminal.shows("that does not fit").shows(":goto 2é");

    terminal
        .press("\x1b[D")
        .press(&paste(&format!("{}1", " \n".repeat(25_000))));
    terminal.press("\x1b[F\x7f\r").shows("#12 ");
}

#[test]
fn a_long_paste_that_comes_as_keys_is_read_to_its_end() {
    let mut terminal = Terminal::start(&["open", &data("format-1.pcapng")]);
    terminal
        .shows("╭ Layers")
        .press(&format!("1:goto{}12\r", " ".repeat(3000)))
        .shows("#12 ");
}
