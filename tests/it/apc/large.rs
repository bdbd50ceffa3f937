//! Frames and annotate messages of over 16 MiB, which are stepped over.

use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction};
use gatorscope::store::Retention;
use gatorscope::wire::apc::{FrameType, live};
use gatorscope::wire::{Framing, MAX_PACKET, Splitter};

use super::frames::{frame, messages, polled, summary};
use crate::annotate::{definition, greeting, value};
use crate::support::*;

/// Values of 5 and 7 around a kallsyms message of 17 MiB.
fn frames() -> [Vec<u8>; 4] {
    let kallsyms = [&[0, 9][..], &vec![b'k'; 17 << 20], &[0]].concat();
    [
        summary(),
        polled(0, 5),
        frame(FrameType::PERF_ATTRS, &kallsyms),
        polled(100, 7),
    ]
}

fn live_stream() -> Vec<u8> {
    let frames = frames().map(|frame| [&[live::FRAME][..], &frame].concat());
    [b"GATOR 900\n".to_vec(), frames.concat()].concat()
}

#[test]
fn what_follows_is_read_and_a_recording_replays_alike() {
    let image = live::message(5, &vec![0; MAX_PACKET]);
    let annotated = [
        greeting(1, 1),
        definition("x"),
        value(0, 0, 5),
        image,
        value(1, 0, 7),
    ]
    .concat();
    let (scratch, requests) = (
        Scratch::new(),
        [live::CLIENT_GREETING, &live::message(live::START, &[])].concat(),
    );
    let inputs = [
        (
            vec![scratch.write("file", frames().concat())],
            "perf attrs: 17.8 MB is over",
        ),
        (
            vec![scratch.write("live", live_stream())],
            "perf attrs: 17.8 MB is over",
        ),
        (
            vec![scratch.path("live"), scratch.write("requests", requests)],
            "perf attrs: 17.8 MB is over",
        ),
        (
            vec![scratch.write("annotated", annotated)],
            "image: 16.8 MB is over",
        ),
    ];
    for (files, words) in inputs {
        let ours = report(&files).remove(0);
        assert_eq!(ours["counters"][0]["raw_sum"], 12);
        assert!(
            messages(&ours).last().unwrap().starts_with(words),
            "{:?}",
            messages(&ours)
        );

        let out = scratch.path("out.pcapng");
        let names = files.iter().map(String::as_str);
        succeed(
            &["export", "--force", "-o", &out]
                .into_iter()
                .chain(names)
                .collect::<Vec<_>>(),
        );
        assert_eq!(report(&[out]), [ours]);
    }
}

#[test]
fn little_is_held_and_any_split_gives_the_same_packets() {
    let stream = live_stream();
    let mut splitter = Splitter::new(Framing::GatorGreeting);
    for piece in stream.chunks(50_001) {
        splitter.feed(piece, |_| {});
        assert!(splitter.partial().len() <= 64 << 10);
    }

    let (head, rest) = stream.split_at(200);
    let split = receive(
        Channel::Gatord,
        head.chunks(1).chain(rest.chunks(50_001)),
        Retention::Totals,
    );
    let whole = receive(Channel::Gatord, [&stream[..]], Retention::Totals);
    assert_eq!(
        format!("{:?}", only(&split).target),
        format!("{:?}", only(&whole).target)
    );
    assert_eq!(only(&split).target.stats[0].sum, 12);
}

#[test]
fn a_stream_that_ends_inside_one_is_cut_off() {
    let engine = receive(Channel::Gatord, [&live_stream()[..1 << 20]], HISTORY);
    assert_eq!(findings(only(&engine)), ["limit", "cut-off"]);
}

#[test]
fn a_save_after_its_start_was_evicted_reads_on_after_it() {
    let mut engine = Engine::new(
        Retention::History {
            memory: 4 << 20,
            spill: None,
        },
        None,
    );
    let (conn, at) = (ConnId(0), Arrival(1));
    engine.apply(&Record::Open {
        conn,
        at,
        connection: &Connection::new(Channel::Gatord, "board"),
    });
    engine.apply(&Record::data(conn, at, Direction::In, &live_stream()));

    let mut replayed = Engine::new(Retention::Totals, None);
    gatorscope::capture::replay_history(&engine.into_shared(), &[], &mut |record| {
        replayed.replay(record)
    })
    .unwrap();
    let target_data = only(&replayed);
    assert_eq!(
        (findings(target_data), target_data.target.stats[0].sum),
        (vec!["missing", "limit"], 7)
    );
}

#[test]
fn one_inside_an_external_source_is_stepped_over_too() {
    let image = live::message(5, &vec![0; MAX_PACKET]);
    let source = [greeting(1, 1), definition("x"), image, value(1, 0, 7)].concat();
    let frames = source
        .chunks(1 << 20)
        .map(|part| frame(FrameType::EXTERNAL, &[&[0], part].concat()));
    let engine = super::frames::read_frames(&frames.collect::<Vec<_>>());
    assert_eq!(
        (
            findings(only(&engine)).pop(),
            only(&engine).target.stats[0].sum
        ),
        (Some("limit"), 7)
    );
}
