//! Did it get worse, on the screen.

use std::io;

use crossterm::event::Event;
use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction};
use gatorscope::query::compare::{Comparison, Side};
use gatorscope::store::Retention;
use gatorscope::ui::{CompareScreen, Theme};
use nix::sys::signal::Signal;
use proptest::prelude::*;
use ratatui::backend::TestBackend;

use crate::support::*;

/// Between them, the two have each verdict. `Softmax` has the same fastest run, and a slow typical one.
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
    let mut later = vec![vec![500_000, 300_000, 120_000, 200_000, 9000]; 9];
    later[0][3] = 100_000;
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

/// The screen after these keys.
fn screen(keys: &str, (width, height): (u16, u16), ascii: bool) -> String {
    let [before, after] = captures().map(side);
    let names = ["before.pcapng", "after.pcapng"].map(String::from);
    let mut screen = CompareScreen::new(
        Comparison::of(&before, &after, 0.1),
        names,
        Theme {
            colour: true,
            ascii,
            blocks: false,
        },
    );

    let mut terminal = ratatui::Terminal::new(TestBackend::new(width, height)).unwrap();
    // The first key does nothing but bring a frame.
    for key in "x".chars().chain(keys.chars()) {
        screen.handle(&Event::Key(exercise::key_code(key).into()));
        terminal
            .draw(|frame| {
                screen.prepare(frame.area());
                screen.draw(frame);
            })
            .unwrap();
    }
    let rows = terminal
        .backend()
        .buffer()
        .content()
        .chunks(usize::from(width).max(1));
    rows.map(|row| {
        String::from_iter(row.iter().map(|cell| cell.symbol()))
            .trim_end()
            .to_owned()
            + "\n"
    })
    .collect()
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
