//! Did it get worse, on the screen.

use std::io;

use crossterm::event::{MouseButton, MouseEventKind};
use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction};
use gatorscope::query::compare::{Comparison, Side};
use gatorscope::store::Retention;
use gatorscope::ui::{App, Theme};
use nix::sys::signal::Signal;
use proptest::prelude::*;

use crate::support::*;

/// Between them, the two have each verdict. `Softmax` is slower by less than one process's luck.
fn captures() -> [Vec<u8>; 2] {
    let names = |last| {
        [
            "Conv2D:0:0",
            "Conv2D:0:1",
            "DepthwiseConv2D:0:2",
            "Softmax:0:3",
            last,
        ]
    };
    let later = vec![vec![500_000, 300_000, 120_000, 113_000, 9000]; 9];
    [
        packets::timeline(
            &names("Pad:0:4"),
            &vec![vec![400_000, 300_000, 200_000, 100_000, 8000]; 9],
        ),
        packets::timeline(&names("Mean:0:4"), &later),
    ]
}

fn side(bytes: Vec<u8>) -> Side {
    let side = Side::read(Engine::new(Retention::Totals, None), |engine| {
        let connection = &Connection::new(Channel::Armnn, "peer");
        engine.apply(&Record::Open {
            conn: ConnId(0),
            at: Arrival::UNKNOWN,
            connection,
        });
        engine.apply(&Record::data(
            ConnId(0),
            Arrival::UNKNOWN,
            Direction::In,
            &bytes,
        ));
        io::Result::Ok(())
    });
    side.unwrap()
}

const CLICK: MouseEventKind = MouseEventKind::Down(MouseButton::Left);

fn comparison() -> (Comparison, [String; 2]) {
    let [before, after] = captures().map(side);
    let names = ["before.pcapng", "after.pcapng"].map(String::from);
    (Comparison::of(&before, &after, 0.1), names)
}

fn console((width, height): (u16, u16), ascii: bool) -> Console {
    let (comparison, names) = comparison();
    let theme = Theme {
        colour: true,
        ascii,
        blocks: false,
    };
    Console::of(App::of_comparison(comparison, names, theme), width, height)
}

/// The screen after these keys.
fn screen(keys: &str, size: (u16, u16), ascii: bool) -> String {
    console(size, ascii).press(keys).text()
}

#[test]
fn the_mouse_selects_and_the_keys_of_a_capture_do_nothing() {
    let mut console = console((80, 40), false);
    let first = console.text();
    for key in ["1", "3", ":", "p", "s", "t", "f", "y", "z", "]"] {
        assert_eq!(console.press(key).text(), first, "{key}");
    }
    console.point(CLICK, "Pad:0:4").shows("│removed: only");
    console
        .point(CLICK, "│removed: only")
        .shows("│removed: only");
    console
        .point(MouseEventKind::ScrollUp, "Pad:0:4")
        .shows("│faster: it has shrunk");
}

#[test]
fn a_console_with_a_capture_has_the_screen_only_once_it_has_a_comparison() {
    let engine = load(&dumps("timeline-23.08"), HISTORY).into_shared();
    let mut console = Console::new(&engine, 120, 200);
    console
        .lacks("Compare")
        .press("?")
        .lacks("Verdicts")
        .press("\x1b");

    let (comparison, names) = comparison();
    console.app.show_comparison(comparison, names);
    console
        .shows("Slower: Conv2D:0:0")
        .press("4")
        .shows("╭ Packets");
    console
        .point(CLICK, "Compare")
        .shows("╭ Changes")
        .press("?")
        .shows("Verdicts");
}

#[test]
fn the_comparison_looks_as_it_did() {
    insta::assert_snapshot!("compare_80x24", screen("", (80, 24), false));
    insta::assert_snapshot!("compare_150x40", screen("g\t\t", (150, 40), false));
    insta::assert_snapshot!("compare_help", screen("?", (80, 24), false));
}

#[test]
fn a_filter_finds_what_is_unsure_and_the_reason_is_given() {
    let text = screen("/UNSURE\rG", (80, 24), true);
    assert!(text.is_ascii() && !text.contains("Depthwise"), "{text}");
    assert!(
        text.contains("|Softmax:0:3") && text.contains("|unsure: "),
        "{text}"
    );
    assert!(screen("/unsure\r\x1b", (80, 24), false).contains("Depthwise"));
}

proptest! {
    #![proptest_config(seeded(32))]

    #[test]
    fn no_keys_panic(keys in "[jkgG/?ac \t\r\x1b\x08⇞⇟↑↓]{30}", size in (0_u16..100, 0_u16..30)) {
        prop_assert_eq!(screen(&keys, size, false).lines().count(), if size.0 == 0 { 0 } else { size.1.into() });
    }
}

fn compare(options: &[&str]) -> (Scratch, Terminal) {
    let folder = Scratch::new();
    let [before, after] = captures();
    let files = [folder.write("before", before), folder.write("after", after)];
    let terminal = Terminal::start(&[&["compare", &files[0], &files[1]], options].concat());
    (folder, terminal)
}

fn is_on_screen(terminal: &Terminal) -> bool {
    terminal.inspect(|screen, _| screen.alternate_screen())
}

#[test]
fn a_terminal_gets_the_screen_and_is_given_back_however_it_ends() {
    for signal in [None, Some(Signal::SIGTERM), Some(Signal::SIGHUP)] {
        let (_folder, mut terminal) = compare(&["--no-mouse"]);
        terminal.shows("Slower: Conv2D:0:0").shows("q quit");
        assert!(is_on_screen(&terminal));
        assert_eq!(
            terminal.inspect(|screen, _| screen.mouse_protocol_mode()),
            vt100::MouseProtocolMode::None
        );

        terminal.press("\x1a");
        let state = format!("/proc/{}/status", terminal.pid());
        eventually("it stops", || {
            std::fs::read_to_string(&state)
                .unwrap()
                .contains("(stopped)")
                .then_some(())
        });
        terminal.until(|screen| !screen.contains("q quit"));
        send_signal(terminal.pid(), Signal::SIGCONT);
        terminal.shows("q quit");

        match signal {
            Some(signal) => send_signal(terminal.pid(), signal),
            None => _ = terminal.press("q"),
        }
        assert_eq!(terminal.exit_code(), 0);
        eventually("the terminal is restored", || {
            (!is_on_screen(&terminal)).then_some(())
        });
    }
}

#[test]
fn asking_for_text_or_for_a_gate_gives_no_screen() {
    for (option, status) in [
        ("--plain", 0),
        ("--json", 0),
        ("--markdown", 0),
        ("--fail-over=10%", 3),
    ] {
        let (_folder, mut terminal) = compare(&[option]);
        assert_eq!(terminal.exit_code(), status, "{option}");
    }
}
