//! Series as the charts get them: rates, backlogs, spikes and eviction.

use gatorscope::engine::Engine;
use gatorscope::model::{Channel, Timestamp};
use gatorscope::store::{Column, Retention, Window};
use proptest::prelude::*;

use crate::support::packets::{capture, encoder, hello};
use crate::support::{Console, HISTORY, only, receive, seeded};

const SMALL: Retention = Retention::History { memory: 1 << 20, spill: None };

fn sampled(packets: impl IntoIterator<Item = Vec<u8>>, retention: Retention) -> Engine {
    let bytes: Vec<_> = hello().into_iter().chain(packets.into_iter().flatten()).collect();
    receive(Channel::Armnn, bytes.chunks(1 << 16), retention)
}

fn plot(engine: &Engine, (start, end): (i64, i64), columns: usize) -> Vec<Option<Column>> {
    let window = Window { start: Timestamp(start * 1_000_000), end: Timestamp(end * 1_000_000) };
    only(engine).histories[4].plot(window, columns).columns
}

#[test]
fn a_backlog_counts_in_the_total_but_not_in_the_rate() {
    let echo = |micros, uids: &[u16]| encoder().periodic_selection(micros, uids).take();
    let run = |start: i64, backlog| {
        (0..10).map(move |tick| capture(start + 100 * tick, &[(4, if tick == 0 { backlog } else { 2 })]))
    };
    let stream = [echo(100_000, &[4])]
        .into_iter()
        .chain(run(0, 5000))
        .chain([echo(0, &[]), echo(100_000, &[4])])
        .chain(run(5000, 700));
    let engine = sampled(stream, HISTORY);
    let stats = only(&engine).target.stats[4];
    assert_eq!((stats.sum, stats.mean_rate(), stats.shown()), (5736, Some(20.0), Some(20.0)));
    let columns = plot(&engine, (0, 6000), 60);
    assert!(columns.iter().flatten().all(|column| (column.min, column.max) == (20.0, 20.0)));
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
    let engine = sampled((0..100_000).map(|tick| capture(tick, &[(0, u32::MAX), (4, 1)])), SMALL);
    let stats = &only(&engine).target.stats;
    assert_eq!((stats[0].sum, stats[4].count), (100_000 * i128::from(u32::MAX), 100_000));
    let mut console = Console::new(&engine.into_shared(), 100, 24);
    console.shows("evicted").press(":3\r").shows("packet #3 has been evicted");
}

#[test]
fn zooming_into_the_past_reads_the_samples_again() {
    let engine = sampled(
        (0..60_000).map(|tick| capture(10 * tick, &[(4, tick as u32)])),
        Retention::History { memory: 4 << 20, spill: None },
    );
    assert!(
        only(&engine).histories[4]
            .plot(Window { start: Timestamp(0), end: Timestamp(100_000_000) }, 140)
            .is_coarse
    );
    // Thirteen halvings leave 73 ms, whose middle is in the period that the fourth delta covers.
    Console::new(&engine.into_shared(), 80, 24)
        .press("2+++++++++++++gl")
        .shows("Inferences run  400 inferences/s");
}

#[test]
fn the_latest_rate_is_steady_when_most_samples_are_empty() {
    let engine = sampled((0..203).map(|tick| capture(10 * tick, &[(4, u32::from(tick % 5 == 0))])), HISTORY);
    assert_eq!(only(&engine).target.stats[4].shown(), Some(20.0));
}

#[test]
fn a_flood_keeps_its_spikes_and_its_mean() {
    let value = |tick| if tick == 250_000 { 1000 } else { 1 };
    let engine = sampled((0..300_000).map(|tick| capture(10 * tick, &[(4, value(tick))])), HISTORY);
    let window = Window { start: Timestamp(2_499_900_000_000), end: Timestamp(2_500_100_000_000) };
    assert!(only(&engine).histories[4].plot(window, 100).is_coarse, "only summaries were kept");
    let columns: Vec<_> = plot(&engine, (10, 2_999_990), 50).into_iter().map(Option::unwrap).collect();
    assert_eq!((columns[41].max, columns[30].max, columns[30].mean.round()), (100_000.0, 100.0, 100.0));
}
