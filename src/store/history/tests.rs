//! A history by itself, with few enough points that eviction comes soon.

use super::*;

const DEPTH: usize = 64;

fn history(segment: Segment, points: impl IntoIterator<Item = (i64, f64)>) -> History {
    let mut history = History {
        segment,
        ..History::default()
    };
    for (time, value) in points {
        history.push(Timestamp(time), value, DEPTH);
    }
    history
}

fn columns(history: &History, start: i64, end: i64, count: usize) -> Vec<Option<Column>> {
    let window = Window {
        start: Timestamp(start),
        end: Timestamp(end),
    };
    history.plot(window, count).columns
}

fn means(history: &History, end: i64, count: usize) -> Vec<Option<f64>> {
    let columns = columns(history, 0, end, count);
    columns
        .iter()
        .map(|column| column.map(|column| column.mean))
        .collect()
}

#[test]
fn a_rate_covers_the_time_before_its_point_and_a_level_the_time_after() {
    let points = [(0, 0.0), (100, 10.0), (200, 30.0)];
    assert_eq!(
        means(&history(Segment::Rate, points), 200, 2),
        [Some(10.0), Some(30.0)]
    );
    assert_eq!(
        means(&history(Segment::Step, points), 200, 2),
        [Some(0.0), Some(10.0)]
    );
    assert_eq!(
        means(&history(Segment::Linear, points), 200, 2),
        [Some(5.0), Some(20.0)]
    );
}

#[test]
fn nothing_is_drawn_across_a_gap() {
    let mut history = history(Segment::Step, [(0, 1.0), (90, 1.0)]);
    history.push_gap(Timestamp(95), DEPTH);
    history.push(Timestamp(210), 2.0, DEPTH);
    history.push(Timestamp(300), 2.0, DEPTH);
    assert_eq!(means(&history, 300, 3), [Some(1.0), None, Some(2.0)]);
}

#[test]
fn a_spike_outlives_its_point_in_bounded_memory() {
    let value = |nth| if nth == 90_000 { 99.0 } else { 1.0 };
    let history = history(
        Segment::Step,
        (0..100_000).map(|nth| (nth * 10, value(nth))),
    );
    assert_eq!(history.points.len(), DEPTH);
    assert!(
        history
            .coarser
            .iter()
            .all(|level| level.closed.len() <= DEPTH / LEVEL_SHARE)
    );

    let peaks: Vec<_> = columns(&history, 0, 999_990, 4)
        .iter()
        .map(|column| column.unwrap().max)
        .collect();
    assert_eq!(peaks, [1.0, 1.0, 1.0, 99.0]);
}

#[test]
fn shrinking_keeps_the_newest_points_and_the_whole_window() {
    let mut history = history(Segment::Step, (0..60).map(|nth| (nth, nth as f64)));
    let window = history.window();
    history.shrink(8);
    assert_eq!(history.window(), window);
    assert_eq!(
        history.recent(100, Timestamp(59)),
        Vec::from_iter((52..60).map(|nth| Some(f64::from(nth))))
    );
}

#[test]
fn the_reading_of_a_rate_is_its_mean_over_half_a_second() {
    let every_tenth = |nth| if nth % 10 == 0 { 100.0 } else { 0.0 };
    let points = || (0..=105).map(|nth| (nth * 10_000_000, every_tenth(nth)));
    assert_eq!(history(Segment::Rate, points()).reading(), 10.0);
    assert_eq!(history(Segment::Step, points()).reading(), 0.0);
}
