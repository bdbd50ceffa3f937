//! Series as the charts get them: rates, backlogs, spikes and eviction.

use std::ops::Range;

use gatorscope::engine::Engine;
use gatorscope::model::{Channel, Sample, SeriesId, Timestamp};
use gatorscope::store::{Column, Columns, Retention, Window};
use gatorscope::wire::armnn::Header;
use proptest::prelude::*;

use crate::support::packets::{capture, encoder, hello};
use crate::support::{Console, HISTORY, data, load, only, receive, seeded};

const SMALL: Retention = Retention::History {
    memory: 1 << 20,
    spill: None,
};

fn sampled(packets: impl IntoIterator<Item = Vec<u8>>, retention: Retention) -> Engine {
    let bytes: Vec<_> = hello()
        .into_iter()
        .chain(packets.into_iter().flatten())
        .collect();
    receive(Channel::Armnn, bytes.chunks(1 << 16), retention)
}

fn plot(engine: &Engine, (start, end): (i64, i64), columns: usize) -> Vec<Option<Column>> {
    let window = Window {
        start: Timestamp(start * 1_000_000),
        end: Timestamp(end * 1_000_000),
    };
    only(engine).histories[4].plot(window, columns).columns
}

#[test]
fn a_backlog_counts_in_the_total_but_not_in_the_rate() {
    let echo = |micros, uids: &[u16]| encoder().periodic_selection(micros, uids).take();
    let run = |start: i64, backlog| {
        (0..10).map(move |tick| {
            capture(
                start + 100 * tick,
                &[(4, if tick == 0 { backlog } else { 2 })],
            )
        })
    };
    let stream = [echo(100_000, &[4])]
        .into_iter()
        .chain(run(0, 5000))
        .chain([echo(0, &[]), echo(100_000, &[4])])
        .chain(run(5000, 700));
    let engine = sampled(stream, HISTORY);
    let stats = only(&engine).target.stats[4];
    assert_eq!(
        (stats.sum, stats.mean_rate(), stats.shown()),
        (5736, Some(20.0), Some(20.0))
    );
    let columns = plot(&engine, (0, 6000), 60);
    assert!(
        columns
            .iter()
            .flatten()
            .all(|column| (column.min, column.max) == (20.0, 20.0))
    );
    assert!(
        columns[10..50].iter().all(Option::is_none) && columns[..9].iter().all(Option::is_some),
        "the pause is a gap"
    );
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_spike_shows_in_any_window_that_holds_it(spike in 1_i64..60_000, windows in prop::collection::vec((0_u32..17, 0_u32..17, 1_usize..300), 30)) {
        let engine = sampled((0..60_000).map(|tick| capture(10 * tick, &[(4, if tick == spike { 1000 } else { 1 })])), SMALL);
        for (before, after, columns) in windows {
            let window = (10 * (spike - (1 << before)), 10 * (spike + (1 << after)));
            let peak = plot(&engine, window, columns).into_iter().flatten().map(|column| column.max).reduce(f64::max);
            prop_assert_eq!(peak, Some(100_000.0), "{:?} in {} columns", window, columns);
        }
        prop_assert!(plot(&engine, (10, 599_990), 200).iter().all(Option::is_some), "the overview has no holes");
    }
}

#[test]
fn eviction_is_shown_and_leaves_the_totals_exact() {
    let engine = sampled(
        (0..100_000).map(|tick| capture(tick, &[(0, u32::MAX), (4, 1)])),
        SMALL,
    );
    let stats = &only(&engine).target.stats;
    assert_eq!(
        (stats[0].sum, stats[4].count),
        (100_000 * i128::from(u32::MAX), 100_000)
    );
    let mut console = Console::new(&engine.into_shared(), 100, 24);
    console
        .shows("evicted")
        .press(":3\r")
        .shows("packet #3 has been evicted");
}

#[test]
fn zooming_into_the_past_reads_the_samples_again() {
    let engine = sampled(
        (0..60_000).map(|tick| capture(10 * tick, &[(4, tick as u32)])),
        Retention::History {
            memory: 4 << 20,
            spill: None,
        },
    );
    assert!(
        only(&engine).histories[4]
            .plot(
                Window {
                    start: Timestamp(0),
                    end: Timestamp(100_000_000)
                },
                140
            )
            .is_coarse
    );
    // Thirteen halvings leave 73 ms, whose middle is in the period that the fourth delta covers.
    Console::new(&engine.into_shared(), 80, 24)
        .press("2+++++++++++++gl")
        .shows("Inferences run  400 inferences/s");
}

#[test]
fn the_latest_rate_is_steady_when_most_samples_are_empty() {
    let engine = sampled(
        (0..203).map(|tick| capture(10 * tick, &[(4, u32::from(tick % 5 == 0))])),
        HISTORY,
    );
    assert_eq!(only(&engine).target.stats[4].shown(), Some(20.0));
}

/// A file is a flood from 32 MiB on, so this puts more than that before the packets.
fn flooded(packets: impl Iterator<Item = Vec<u8>>) -> Engine {
    let padding = encoder()
        .raw(Header { family: 9, id: 9 }, &[0; 1 << 20])
        .take();
    let retention = Retention::History {
        memory: 256 << 20,
        spill: None,
    };
    sampled(std::iter::repeat_n(padding, 34).chain(packets), retention)
}

#[test]
fn a_flood_keeps_its_spikes_and_its_mean() {
    let value = |tick| if tick == 250_000 { 1000 } else { 1 };
    let engine = flooded((0..300_000).map(|tick| capture(10 * tick, &[(4, value(tick))])));
    let newest = Window {
        start: Timestamp(2_999_000_000_000),
        end: Timestamp(2_999_990_000_000),
    };
    assert!(
        only(&engine).histories[4].plot(newest, 100).is_coarse,
        "not even the newest points were kept"
    );

    let columns: Vec<_> = plot(&engine, (10, 2_999_990), 50)
        .into_iter()
        .map(Option::unwrap)
        .collect();
    assert_eq!(
        (columns[41].max, columns[30].max, columns[30].mean.round()),
        (100_000.0, 100.0, 100.0)
    );
}

const HOUR: i64 = 3_600_000;

/// A sample of a delta and of a level each 10 ms, which go from 1 to 3 halfway. Some are off by `error` ms.
fn with_outliers(count: i64, outliers: Range<i64>, error: i64) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(move |tick| {
        let value = if tick < count / 2 { 1 } else { 3 };
        capture(
            10 * tick + if outliers.contains(&tick) { error } else { 0 },
            &[(4, value), (9, value)],
        )
    })
}

#[test]
fn a_few_wrong_timestamps_leave_the_rest_of_the_chart() {
    let echo = encoder().periodic_selection(10_000, &[4, 9]).take();
    let cases = [
        (0..1, HOUR),
        (100..101, HOUR),
        (255..256, HOUR),
        (256..257, HOUR),
        (100..104, HOUR),
        (100..101, -HOUR),
    ];
    for (outliers, error) in cases {
        // Whether the period is known, and whether the points are still there.
        for (start, retention) in [
            (vec![], HISTORY),
            (vec![], SMALL),
            (echo.clone(), HISTORY),
            (echo.clone(), SMALL),
        ] {
            let engine = sampled(
                [start]
                    .into_iter()
                    .chain(with_outliers(4000, outliers.clone(), error)),
                retention,
            );
            let window = Window {
                start: Timestamp(0),
                end: Timestamp(39_990_000_000),
            };
            for (series, unit) in [(4, 100.0), (5, 1.0)] {
                let history = &only(&engine).histories[series];
                let columns = history.plot(window, 10).columns;
                let means: Vec<_> = columns
                    .iter()
                    .map(|column| column.map(|c| (c.mean / unit).round()))
                    .collect();
                assert_eq!(
                    means,
                    [[Some(1.0); 5], [Some(3.0); 5]].concat(),
                    "{outliers:?} off by {error}"
                );
                assert!(
                    columns
                        .iter()
                        .flatten()
                        .all(|column| error < 0 || column.min >= unit),
                    "{outliers:?}: {columns:?}"
                );
            }
            Console::new(&engine.into_shared(), 100, 24)
                .press("2")
                .shows("40.0 s of 40.0 s")
                .shows("300 inferences/s");
        }
    }
}

#[test]
fn a_timestamp_an_hour_ahead_leaves_the_rest_of_a_flood() {
    let engine = flooded(with_outliers(100_000, 20_000..20_001, HOUR));
    let columns = plot(&engine, (0, 999_990), 10);
    assert_eq!(
        [1, 2, 8].map(|nth| columns[nth].unwrap().mean.round()),
        [100.0, 100.0, 300.0]
    );
}

#[test]
fn a_long_pause_is_not_taken_for_a_wrong_timestamp() {
    let times = (0..100)
        .map(|tick| 10 * tick)
        .chain((0..100).map(|tick| HOUR + 10 * tick))
        .chain([2000]);
    let engine = sampled(times.map(|time| capture(time, &[(4, 1)])), HISTORY);
    assert!(
        plot(&engine, (HOUR + 20, HOUR + 980), 10)
            .iter()
            .all(|column| column.unwrap().max == 100.0)
    );
}

#[test]
fn zooming_in_reads_on_past_a_timestamp_an_hour_ahead() {
    let packets = (0..60_000).map(|tick| {
        capture(
            10 * tick + if tick == 1 { HOUR } else { 0 },
            &[(4, tick as u32)],
        )
    });
    let engine = sampled(
        packets,
        Retention::History {
            memory: 4 << 20,
            spill: None,
        },
    );
    Console::new(&engine.into_shared(), 80, 24)
        .press("2+++++++++++++gl")
        .shows("Inferences run  400 inferences/s");
}

#[test]
fn any_multiplier_gives_a_minimum_below_the_maximum_and_short_numbers() {
    let mut console = Console::new(
        &load(&[data("cases/multipliers.bin")], HISTORY).into_shared(),
        120,
        50,
    );
    console
        .press("2")
        .shows("min -4.29G · max -1")
        .shows("min 1.0e308 · max 4.3e317")
        .shows("4.3e317┤");
    console
        .shows("min 1.0e-300 · max 4.3e-291")
        .lacks("inf")
        .press("0h")
        .shows("m3  -4.29G to -");
}

#[test]
fn a_timestamp_an_hour_ahead_is_taken_back_though_no_host_noticed_it() {
    for is_flooded in [false, true] {
        let mut engine = sampled([], HISTORY);
        let depths = engine.store.depths(is_flooded);
        let target_data = engine.targets.iter_mut().next().unwrap();
        let sample = |tick: i64| {
            let time = Timestamp(1_000_000 * (10 * tick + if tick == 109 { HOUR } else { 0 }));
            Sample {
                series: SeriesId(4),
                time,
                raw: if tick < 2000 { 1 } else { 3 },
            }
        };
        for batch in (0..4000).map(sample).collect::<Vec<_>>().chunks(20) {
            target_data.add_samples(batch, depths, &mut Columns::default());
        }

        let columns = plot(&engine, (0, 39_990), 10);
        assert_eq!(
            [2, 8].map(|nth| columns[nth].unwrap().mean.round()),
            [100.0, 300.0],
            "{is_flooded}"
        );
    }
}
