//! The two figures that no command shows by itself.

use std::hint::black_box;
use std::time::{Duration, Instant};

use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, CounterInfo, Direction, Timestamp};
use gatorscope::store::Retention;
use gatorscope::ui::{App, Source, Theme};
use gatorscope::wire::apc::ring::{Config, Destination, ring};
use gatorscope::wire::apc::xml::write;
use gatorscope::wire::apc::{Block, FrameType, Revision, live};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use crate::{heading, median, row};

pub fn run() {
    heading(&["What", "Measured"]);
    row(&[
        "The frame ring, blocks of 8 values, drained",
        &format!("{:.0} million values/s", median(ring_rate) / 1e6),
    ]);
    let info = |nth| {
        CounterInfo {
        description:
            "Counts one of the many things that a processor does, and is described at about the usual length."
                .into(),
        symbol: Some(format!("Counter_{nth}_total")),
        ..CounterInfo::named(format!("Category {}", nth / 200), format!("Group {}: Event {nth}", nth / 10))
    }
    };
    let infos: Vec<_> = (0..14_000).map(info).collect();
    let events = write::events(infos.iter().map(|info| (info, None)));
    let available = write::available(infos.iter().filter_map(|info| info.symbol.as_deref()));
    let what = format!(
        "An events file of {:.1} MB into the picker, all 14,000 on offer",
        events.len() as f64 / 1e6
    );
    row(&[
        &what,
        &format!(
            "{:.0} ms",
            median(|| picker_time(&available, &events)) * 1e3
        ),
    ]);
}

fn ring_rate() -> f64 {
    const BLOCKS: i64 = 5_000_000;
    let frame = FrameType::BLOCK_COUNTER;
    let destination = Destination::Live;
    let config = Config {
        size: 1 << 20,
        frame,
        core: 0,
        revision: Revision::WRITTEN,
        destination,
        live_rate: Duration::from_millis(100),
    };
    let (mut producer, mut consumer) = ring(config).unwrap();
    let mut block = Block::default();
    let mut out = Vec::new();
    let start = Instant::now();
    for tick in 0..BLOCKS {
        let time = Timestamp(tick * 99_930);
        block.clear().time(time);
        for counter in 2..10 {
            block.value(
                2 * counter,
                black_box((tick * 7919) >> ((tick + i64::from(counter)) % 32)),
            );
        }
        assert!(producer.push(&block));
        if producer.check(time) {
            out.clear();
            consumer.drain(black_box(&mut out));
        }
    }
    8.0 * BLOCKS as f64 / start.elapsed().as_secs_f64()
}

fn picker_time(available: &str, events: &str) -> f64 {
    let bytes = [
        b"GATOR 950\n".to_vec(),
        live::message(live::XML, available.as_bytes()),
        live::message(live::XML, events.as_bytes()),
    ]
    .concat();
    let mut screen = Terminal::new(TestBackend::new(120, 40)).unwrap();
    let start = Instant::now();
    let mut engine = Engine::new(
        Retention::History {
            memory: 256 << 20,
            spill: None,
        },
        None,
    );
    engine.apply(&Record::Open {
        conn: ConnId(0),
        at: Arrival::UNKNOWN,
        connection: &Connection::new(Channel::Gatord, "board"),
    });
    engine.apply(&Record::data(
        ConnId(0),
        Arrival::UNKNOWN,
        Direction::In,
        &bytes,
    ));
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
    screen
        .draw(|frame| {
            app.prepare(frame.area());
            app.draw(frame);
        })
        .unwrap();
    let took = start.elapsed().as_secs_f64();
    assert!(screen.backend().to_string().contains("Event 7"));
    took
}
