//! A rate is over the time that was observed: in reports, on charts, and after an export.

use gatorscope::engine::{Engine, Record};
use gatorscope::model::{
    Arrival, Channel, ConnId, Connection, CounterInfo, Direction, Observation, Sample, SeriesId,
    Spread, Timestamp,
};
use gatorscope::query::compare::{Comparison, Side};
use gatorscope::store::{Column, SeriesExcerpt, Window};
use gatorscope::wire::apc::{Block, FrameType};
use serde_json::{Value, json};

use super::frames::{MS, frame, perf_data, polled, read_frames, summary};
use crate::support::*;

const CLOCK: u64 = 0;
const PAGE_FAULTS: u64 = 2;
/// Sample types: an identifier, a thread, a time, and one of these.
const WITH_PERIOD: u64 = 0x1_0106;
const WITH_TOTAL: u64 = 0x1_0016;

/// Describes key 44, a software event that is counted for each thread.
fn attrs(config: u64, sample_type: u64) -> Vec<u8> {
    let attribute = [
        96 << 32 | 1,
        config,
        0,
        sample_type,
        0,
        1 << 1,
        0,
        0,
        0,
        0,
        0,
        0,
    ]
    .map(u64::to_le_bytes);
    let mut block = Block::default();
    block.attribute(&attribute.concat(), 44).keys(&[(7, 44)]);
    frame(FrameType::PERF_ATTRS, &[&[0], block.bytes()].concat())
}

/// Each is a thread, a time in microseconds, and a period or total.
fn samples(all: impl IntoIterator<Item = (i64, i64, i64)>) -> Vec<u8> {
    perf_data(
        all.into_iter()
            .flat_map(|(tid, micros, value)| [40 << 48 | 9, 7, tid << 32, micros * 1000, value]),
    )
}

/// 76 page faults in the first 3 ms of a capture of two seconds.
fn burst() -> Vec<Vec<u8>> {
    let faults = samples([(1, 2000, 1), (1, 2010, 33), (1, 2300, 42)]);
    vec![
        summary(),
        attrs(PAGE_FAULTS, WITH_PERIOD),
        faults,
        polled(2000, 0),
    ]
}

fn chart(engine: &Engine, series: SeriesId, columns: usize) -> Vec<Column> {
    let target_data = only(engine);
    let plot = target_data.histories[series.index()].plot(target_data.window().unwrap(), columns);
    plot.columns
        .into_iter()
        .map(|column| column.expect("the chart has no hole"))
        .collect()
}

fn peak(columns: &[Column]) -> f64 {
    columns.iter().map(|column| column.max).fold(0.0, f64::max)
}

fn mean(columns: &[Column]) -> f64 {
    columns.iter().map(|column| column.mean).sum::<f64>() / columns.len() as f64
}

#[test]
fn a_burst_is_rated_over_the_whole_capture_and_charted_where_it_happened() {
    let engine = read_frames(&burst());
    let stats = only(&engine).target.stats[0];
    assert_eq!(
        (stats.sum, stats.mean_rate(), stats.shown()),
        (76, Some(38.0), Some(0.0))
    );

    let columns = chart(&engine, SeriesId(0), 200);
    assert_eq!(
        (columns[0].mean, mean(&columns), peak(&columns[2..])),
        (7600.0, 38.0, 0.0)
    );
}

#[test]
fn an_excerpt_charts_a_burst_from_just_before_its_window() {
    let window = Window {
        start: Timestamp(5 * MS),
        end: Timestamp(25 * MS),
    };
    let mut excerpt = SeriesExcerpt::new(window, &CounterInfo::named("Test", "faults"));
    excerpt.observe(Observation::Began(
        Timestamp(0),
        Spread {
            shortest_ns: 10_000_000,
            is_clock: false,
        },
    ));
    for (millis, raw) in [(2, 34), (3, 42)] {
        excerpt.add(Sample {
            series: SeriesId(0),
            time: Timestamp(millis * MS),
            raw,
        });
    }
    excerpt.observe(Observation::Ended(Timestamp(2000 * MS)));

    let means = excerpt
        .history
        .plot(window, 4)
        .columns
        .into_iter()
        .map(|column| column.unwrap().mean);
    assert_eq!(means.collect::<Vec<_>>(), [7600.0, 0.0, 0.0, 0.0]);
}

/// Feeds one connection, which stays open. `None` is a hole.
fn unfinished(parts: impl IntoIterator<Item = Option<Vec<u8>>>) -> Engine {
    let (mut engine, conn, at) = (Engine::new(HISTORY, None), ConnId(0), Arrival::UNKNOWN);
    engine.apply(&Record::Open {
        conn,
        at,
        connection: &Connection::new(Channel::ApcData, "peer"),
    });
    for part in parts {
        match part {
            Some(bytes) => engine.apply(&Record::data(conn, at, Direction::In, &bytes)),
            None => engine.apply(&Record::Missing { at, packets: 1 }),
        }
    }
    engine
}

/// The row for key 44 on all cores, when two captures of these frames are compared.
fn compared(before: &[Vec<u8>], after: &[Vec<u8>]) -> Value {
    let [before, after] = [before, after].map(|frames| {
        let (conn, at) = (ConnId(0), Arrival::UNKNOWN);
        let connection = &Connection::new(Channel::ApcData, "peer");
        let side = Side::read(Engine::new(HISTORY, None), |engine| {
            engine.apply(&Record::Open {
                conn,
                at,
                connection,
            });
            engine.apply(&Record::data(conn, at, Direction::In, &frames.concat()));
            std::io::Result::Ok(())
        });
        side.unwrap()
    });
    let comparison = json!(Comparison::of(&before, &after, 0.1));
    let row = item_with(&comparison["counters"], "name", "key 44 [all]");
    json!(["figure", "before", "after", "change", "after_total", "note"].map(|field| &row[field]))
}

#[test]
fn captures_of_different_lengths_are_compared_by_rate_and_estimates_are_marked() {
    let capture = |sample_type, seconds: i64| {
        let faults = samples([(1, 1000, 100 * seconds)]);
        [
            summary(),
            attrs(PAGE_FAULTS, sample_type),
            faults,
            polled(1000 * seconds, 0),
        ]
    };
    let short = capture(WITH_TOTAL, 2);
    assert_eq!(
        compared(&short, &short),
        json!(["total", 200.0, 200.0, 0.0, 200.0, null])
    );
    assert_eq!(
        compared(&short, &capture(WITH_TOTAL, 8)),
        json!(["rate", 100.0, 100.0, 0.0, 800.0, null])
    );

    let estimated = capture(WITH_PERIOD, 2);
    assert_eq!(
        compared(&estimated, &estimated),
        json!(["total", 200.0, 200.0, 0.0, 200.0, "estimate"])
    );
    assert_eq!(
        compared(&short, &estimated),
        json!([
            "total",
            200.0,
            200.0,
            null,
            200.0,
            "before: exact; after: estimate"
        ])
    );
}

#[test]
fn the_text_report_has_each_sum_over_cores_whatever_the_order_of_categories() {
    let scratch = Scratch::new();
    let keys = [(4, "A"), (6, "B"), (8, "A")];
    let events = keys.map(|(key, category)| {
        format!(r#"<category name="{category}" per_cpu="yes"><event counter="c{key}" title="T" name="{category}{key}"/></category>"#)
    });
    let counters = keys.map(|(key, _)| format!(r#"<counter key="0x{key}" type="c{key}"/>"#));
    scratch.write(
        "events.xml",
        format!("<events>{}</events>", events.concat()),
    );
    scratch.write(
        "captured.xml",
        format!(
            r#"<captured type="Perf" protocol="900"><counters>{}</counters></captured>"#,
            counters.concat()
        ),
    );
    let mut block = Block::default();
    for core in 1..3 {
        block
            .time(Timestamp(MS))
            .core(core)
            .value(4, 1)
            .value(6, 1)
            .value(8, 1);
    }
    let values = frame(FrameType::BLOCK_COUNTER, &[&[0], block.bytes()].concat());
    scratch.write("0000000000", [summary(), values].concat());

    let text = succeed(&["report", &scratch.path("")]);
    assert_eq!(text.matches("[all]").count(), 3, "{text}");

    // As when each CPU cluster has a counter of cycles.
    scratch.write(
        "events.xml",
        format!("<events>{}</events>", events.concat().replace("B6", "A4")),
    );
    let text = succeed(&["report", &scratch.path("")]);
    assert!(
        text.contains("A4 [all] (A)") && text.contains("A4 [all] (B)"),
        "{text}"
    );
}

#[test]
fn a_rate_falls_while_a_capture_goes_on_without_samples() {
    let engine = unfinished(burst().into_iter().chain([polled(4000, 0)]).map(Some));
    let stats = only(&engine).target.stats[0];
    assert_eq!((stats.mean_rate(), stats.shown()), (Some(19.0), Some(0.0)));
}

#[test]
fn neither_the_time_nor_the_events_of_a_hole_are_in_a_rate() {
    // Two threads with 1000 events a second each.
    let second = |start: i64| {
        samples((start..=start + 1000).flat_map(|ms| [(1, 1000 * ms, ms), (2, 1000 * ms, ms)]))
    };
    let parts = [
        Some(summary()),
        Some(attrs(PAGE_FAULTS, WITH_TOTAL)),
        Some(second(0)),
        None,
        Some(second(9000)),
    ];
    assert_eq!(
        only(&unfinished(parts)).target.stats[0].mean_rate(),
        Some(2000.0)
    );
}

/// Three threads take turns on a core for this long, and their samples come close together.
fn busy_core(millis: i64) -> Vec<Vec<u8>> {
    let turn = |turn: i64| [1, 2, 3].map(|tid| (tid, 3000 * turn + 2520 + 160 * tid, MS));
    let frames = (0..millis / 3)
        .step_by(500)
        .map(|start| samples((start..start + 500).flat_map(turn)));
    [summary(), attrs(CLOCK, WITH_PERIOD)]
        .into_iter()
        .chain(frames)
        .collect()
}

#[test]
fn a_cores_clock_never_charts_faster_than_time() {
    let engine = read_frames(&busy_core(1500));
    let columns = chart(&engine, SeriesId(0), 100);
    assert_eq!(
        (peak(&columns), only(&engine).target.stats[0].mean_rate()),
        (1e9, Some(1e9))
    );
    assert!(mean(&columns) > 0.99e9);
}

#[test]
fn a_whole_cores_clock_is_not_taken_to_stop_at_its_last_sample() {
    // Thread 0's totals are the core's.
    let totals = samples([(0, 10_000, 10 * MS), (0, 500_000, 500 * MS)]);
    let engine = read_frames(&[summary(), attrs(CLOCK, WITH_TOTAL), totals, polled(2000, 0)]);
    let stats = only(&engine).target.stats[0];
    assert_eq!((stats.mean_rate(), stats.shown()), (Some(1e9), Some(1e9)));
}

#[test]
fn a_cores_clock_never_charts_faster_than_time_in_a_large_file() {
    let mut frames = busy_core(21_000);
    frames.splice(2..2, vec![frame(FrameType(7), &vec![0; 12 << 20]); 3]);
    let engine = receive(Channel::ApcData, frames.iter().map(Vec::as_slice), HISTORY);
    let columns = chart(&engine, SeriesId(0), 100);
    assert!(
        only(&engine).histories[0]
            .plot(only(&engine).window().unwrap(), 100)
            .is_coarse
    );
    assert!(
        peak(&columns) == 1e9 && mean(&columns) > 0.99e9,
        "{columns:?}"
    );
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn a_real_programs_page_faults_and_clocks_have_possible_rates() {
    let engine = load(&[shared("../profiles/hot-7.8.0.apc")], HISTORY);
    let rates = |name: &str| {
        let named = only(&engine)
            .target
            .series()
            .filter(|(_, counter, _)| counter.info.name.contains(name));
        named
            .map(|(series, _, stats)| (stats.mean_rate().unwrap(), chart(&engine, series, 100)))
            .collect::<Vec<_>>()
    };
    // The capture's last sample is at 1.1415 s.
    let faults: f64 = rates("Page Faults").iter().map(|(rate, _)| rate).sum();
    assert!((faults - 76.0 / 1.1415).abs() < 0.1, "{faults}");

    let clocks = rates("Clock: ");
    assert_eq!(clocks.len(), 4);
    for (rate, columns) in clocks {
        assert!(
            peak(&columns) <= 1e9 && (mean(&columns) / rate - 1.0).abs() < 0.02,
            "{rate} {columns:?}"
        );
    }
}

pub fn sampled(connections: &[Value]) -> impl Iterator<Item = &Value> {
    connections
        .iter()
        .flat_map(|connection| items(&connection["counters"]))
        .filter(|row| row["samples"] != 0)
}

/// Each sampled counter's rate, and its first and last time and value, in an order of their own.
///
/// Times count from the capture's start, or from a value that is earlier still.
pub fn rates_and_times(connections: &[Value]) -> Vec<String> {
    let time = |sample: &Value| sample[0].as_i64().unwrap();
    let origin = sampled(connections)
        .map(|row| time(&row["first"]))
        .fold(0, i64::min);
    let line = |row: &Value| {
        let [first, last] =
            ["first", "last"].map(|end| format!("[{},{}]", time(&row[end]) - origin, row[end][1]));
        format!("{} {first} {last}", row["rate_per_s"])
    };
    let mut lines: Vec<_> = sampled(connections).map(line).collect();
    lines.sort();
    lines
}

/// The reports of an input and of its export as an `.apc` folder.
fn round_trip(input: &[String]) -> [Vec<Value>; 2] {
    let scratch = Scratch::new();
    let out = scratch.path("out.apc");
    // With a part, a gator capture's counters are written anew, and not copied.
    let arguments: Vec<_> = ["export", "--skip", "1", "-o", &out]
        .into_iter()
        .chain(input.iter().map(String::as_str))
        .collect();
    succeed(&arguments);
    [report(input), report(&[out])]
}

#[test]
fn every_arm_nn_capture_keeps_its_rates_in_an_apc_folder() {
    let rates = |connections: Vec<Value>| {
        let mut rates: Vec<_> = sampled(&connections)
            .map(|row| row["rate_per_s"].to_string())
            .collect();
        rates.sort();
        rates
    };
    for name in captures()
        .into_iter()
        .filter(|name| !rates(report(&dumps(name))).is_empty())
    {
        let [before, after] = round_trip(&dumps(&name)).map(rates);
        assert_eq!(after, before, "{name}");
        assert!(
            name != "slow-reader-23.08" || after.iter().any(|rate| rate.starts_with("57.")),
            "{after:?}"
        );
    }
}

#[test]
fn perf_rates_and_a_captures_times_survive_an_apc_folder() {
    let scratch = Scratch::new();
    let mut frames = burst();
    frames.insert(1, polled(100, 0));
    let [before, after] = round_trip(&[scratch.write("data", frames.concat())]);
    assert_eq!(rates_and_times(&after), rates_and_times(&before));
    let faults = counter(&after[0], "key 44 (estimate)");
    assert_eq!(
        (faults["rate_per_s"].as_f64(), faults["first"][0].as_i64()),
        (Some(38.0), Some(2 * MS))
    );
}

#[test]
fn a_folders_times_start_with_the_earliest_value_even_if_that_comes_late() {
    use crate::annotate::{definition, greeting, value};
    let stream = [
        greeting(1, 1),
        definition("late"),
        value(900, 0, 1),
        value(500, 1, 1),
    ]
    .concat();
    let [_, after] = round_trip(&[Scratch::new().write("stream", stream)]);
    assert_eq!(
        sampled(&after)
            .map(|row| &row["first"][0])
            .collect::<Vec<_>>(),
        [400 * MS, 0]
    );
}
