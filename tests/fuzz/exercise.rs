//! What the fuzzers and the property tests do with arbitrary bytes: everything that a user can.

use std::io;

use crossterm::event::{Event, KeyCode};
use gatorscope::engine::{Engine, Live, Record};
use gatorscope::export::{Detail, Form, Reporter};
use gatorscope::model::{Arrival, Channel, Closer, ConnId, Connection, Direction};
use gatorscope::script::{Step, parse_patterns};
use gatorscope::store::Retention;
use gatorscope::ui::{App, Effect, Source, Theme};
use gatorscope::wire::{self, FieldTree};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

pub fn engine(is_live: bool) -> Engine {
    let opening = Step::Set {
        period: std::time::Duration::from_millis(10),
        counters: parse_patterns(&["all"]).unwrap(),
    };
    let live = is_live.then(|| Live {
        opening: Some(opening),
        ..Live::default()
    });
    let mut engine = Engine::new(
        Retention::History {
            memory: 8 << 20,
            spill: None,
        },
        live,
    );
    for form in [Form::Text, Form::Markdown, Form::Json] {
        engine.add_tap(Reporter::new(
            io::sink(),
            form,
            Detail {
                is_full: true,
                top: None,
            },
        ));
    }
    engine.add_tap(Reporter::new(io::sink(), Form::Text, Detail::default()));
    engine
}

/// A peer sends `bytes` to a live host.
pub fn stream(channel: Channel, bytes: &[u8]) {
    let mut engine = engine(true);
    let conn = ConnId(0);
    engine.apply(&Record::Open {
        conn,
        at: Arrival(1),
        connection: &Connection::new(channel, "peer"),
    });
    for (nth, piece) in (1..).zip(bytes.chunks(997)) {
        engine.apply(&Record::data(
            conn,
            Arrival(nth * 700_000_000),
            Direction::In,
            piece,
        ));
    }
    engine.apply(&Record::Close {
        conn,
        at: engine.now(),
        by: Closer::Peer,
    });
    inspect(engine);
}

/// Reports on what an engine holds, dissects every packet, and looks at every screen.
pub fn inspect(mut engine: Engine) {
    engine.finish().unwrap();
    let mut next = engine.store.packets.extent().first;
    let mut summary = String::new();
    while let Some(chunk) = engine
        .store
        .packets
        .chunk(next)
        .map(|handle| handle.load().unwrap())
    {
        for (target, run) in chunk.runs() {
            let dissector = engine.dissector(target, run.framing);
            for (_, packet) in run.packets() {
                wire::describe(dissector.as_ref(), packet, &mut summary);
                assert!(!summary.contains(char::is_control), "{summary:?}");
                for field in FieldTree::of(dissector.as_ref(), packet).fields {
                    assert!(
                        field.range.end <= packet.bytes.len()
                            && !field.value.contains(char::is_control),
                        "{field:?}"
                    );
                }
            }
        }
        next = chunk.numbers.end;
    }
    // Drawing costs far more than decoding, so a fuzzer does it for only some inputs.
    if cfg!(test) || engine.store.packets.bytes.is_multiple_of(16) {
        press(engine, "2+hm\tw3wh\rl\x1bv+4G\tjj56j\r\rFj+", (64, 16));
    }
}

/// Draws after each key, with every background job run to its end.
pub fn press(engine: Engine, keys: &str, (width, height): (u16, u16)) {
    let mut app = App::new(
        engine.into_shared(),
        Source::default(),
        Theme {
            colour: true,
            ascii: false,
            blocks: false,
        },
        Arrival::default,
    );
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    for key in ['1'].into_iter().chain(keys.chars()) {
        let mut effects = app.handle(&Event::Key(key_code(key).into()));
        terminal
            .draw(|frame| {
                app.prepare(frame.area());
                app.draw(frame);
            })
            .unwrap();
        effects.extend(app.start_background_work());
        while let Some(effect) = effects.pop() {
            match effect {
                Effect::Start(job) if !job.is_writer() => effects.extend(app.finish_job(job.run())),
                _ => {}
            }
        }
        let cells = terminal.backend().buffer().content();
        assert!(
            cells
                .iter()
                .all(|cell| !cell.symbol().contains(char::is_control))
        );
    }
}

pub fn key_code(key: char) -> KeyCode {
    match key {
        '\t' => KeyCode::Tab,
        '\r' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        '\x08' => KeyCode::Backspace,
        '↑' => KeyCode::Up,
        '↓' => KeyCode::Down,
        '⇞' => KeyCode::PageUp,
        '⇟' => KeyCode::PageDown,
        other if other.is_control() => KeyCode::Null,
        other => KeyCode::Char(other),
    }
}
