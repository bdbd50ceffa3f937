//! Time goes to the right layer, or to none.

use std::collections::{BTreeMap, BTreeSet};

use gatorscope::emulator::armnn::Reporter;
use gatorscope::engine::{Engine, Shared};
use gatorscope::model::{Channel, NetworkId, PacketNo, Timestamp};
use gatorscope::store::Retention;
use gatorscope::wire::Framing;
use gatorscope::wire::armnn::timeline::{Guid, LinkKind, Message, Relationship, ThreadIdSize};
use proptest::prelude::*;

use crate::support::packets::{self, encoder, hello};
use crate::support::{Console, HISTORY, findings, known_name, only, receive, seeded};

fn decode(packets: &[Vec<u8>]) -> Engine {
    receive(Channel::Armnn, packets.iter().map(Vec::as_slice), HISTORY)
}

/// Each execution of a whole inference that was given a layer, by when it started.
fn attributions(engine: &Engine) -> BTreeMap<Timestamp, String> {
    let profile = &only(engine).profile;
    let spans = profile
        .recent()
        .iter()
        .flat_map(|inference| &inference.runs);
    spans
        .filter_map(|span| Some((span.start, known_name(profile, span)?.into())))
        .collect()
}

fn names(count: usize) -> Vec<String> {
    (0..count).map(|layer| format!("layer_{layer}")).collect()
}

/// Layer k starts at `start` + 1000 k and takes k + 1 ns.
fn times(start: i64, count: usize) -> Vec<(Timestamp, Timestamp)> {
    (0..count as i64)
        .map(|layer| {
            (
                Timestamp(start + 1000 * layer),
                Timestamp(start + 1001 * layer + 1),
            )
        })
        .collect()
}

fn packets_of(messages: &[Message<'_>], size: usize) -> Vec<Vec<u8>> {
    Framing::ArmnnLittle
        .packets(
            &encoder()
                .timeline_messages(messages, ThreadIdSize::Four, size)
                .take(),
        )
        .map(Vec::from)
        .collect()
}

/// The structure that Arm NN sends after a late activation, made from the one it sends at load time.
fn late(structure: &[Message<'_>], layers: u64) -> Vec<Vec<u8>> {
    let mut messages = Vec::new();
    for message in structure {
        match *message {
            Message::Event { .. }
            | Message::Relationship(Relationship {
                link: LinkKind::Execution,
                ..
            }) => {}
            Message::Relationship(claim)
                if claim.link == LinkKind::Retention && claim.tail.0 == claim.head.0 + layers =>
            {
                messages.extend((1..layers - 1).map(|workload| {
                    Message::Relationship(Relationship {
                        tail: Guid(layers + workload),
                        ..claim
                    })
                }));
            }
            other => messages.push(other),
        }
    }
    let links = messages.iter_mut().filter_map(|message| {
        if let Message::Relationship(link) = message {
            Some(link)
        } else {
            None
        }
    });
    for (link, guid) in links.zip(1 << 20..) {
        link.guid = Guid(guid);
    }
    packets_of(&messages, 4096)
}

/// A late structure of which only some packets arrive, and then an inference. Returns the layers that were named.
fn named_after_late_activation(layers: usize, arrives: impl Fn(usize) -> bool) -> BTreeSet<i64> {
    let mut reporter = Reporter::new(names(layers), 1);
    let structure = late(&reporter.structure(), layers as u64)
        .into_iter()
        .enumerate()
        .filter(|(nth, _)| arrives(*nth));
    let mut stream = [
        vec![hello()],
        packets_of(&Reporter::well_known(), 4096),
        structure.map(|(_, packet)| packet).collect(),
    ]
    .concat();
    stream.extend(
        reporter
            .inference(&times(0, layers))
            .iter()
            .flat_map(|messages| packets_of(messages, 4096)),
    );
    let named = attributions(&decode(&stream));
    for (start, name) in &named {
        assert_eq!(*name, format!("layer_{}", start.0 / 1000));
    }
    named.keys().map(|start| start.0 / 1000).collect()
}

#[test]
fn a_late_structure_names_every_layer_when_whole_and_the_first_ones_when_cut_short() {
    assert_eq!(named_after_late_activation(60, |_| true), (0..60).collect());
    assert_eq!(
        named_after_late_activation(60, |packet| packet < 15),
        (0..24).collect()
    );
    assert_eq!(
        named_after_late_activation(400, |packet| packet < 2),
        (0..2).collect()
    );
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_late_structure_with_holes_never_names_a_wrong_layer(layers in 4_usize..50, lost: u32, mask: u32) {
        let named = named_after_late_activation(layers, |packet| (lost & mask) >> (packet % 32) & 1 == 0);
        prop_assert!(named.len() <= layers);
    }

    #[test]
    fn lost_packets_of_real_captures_never_move_time_to_a_wrong_layer(
        name in prop::sample::select(vec!["timeline-23.08", "late-activate-20.08", "late-activate-23.08"]),
        lost in prop::collection::btree_set(4_usize..44, 1..8),
    ) {
        let all = packets::of(name);
        let truth = attributions(&decode(&all));
        let some: Vec<_> = all.into_iter().enumerate().filter(|(nth, _)| !lost.contains(nth)).map(|(_, packet)| packet).collect();
        for (start, layer) in attributions(&decode(&some)) {
            prop_assert_eq!(truth.get(&start), Some(&layer));
        }
    }
}

#[test]
fn networks_whose_packets_interleave_keep_their_own_layers_of_the_same_name() {
    // Another guid range is another network, with the same names.
    let shifted = |messages: &[Message<'_>], by: u64| {
        let shift = |guid: Guid| {
            if guid.0 >> 63 == 0 {
                Guid(guid.0 + by)
            } else {
                guid
            }
        };
        let moved = messages.iter().map(|message| match *message {
            Message::Entity(guid) => Message::Entity(shift(guid)),
            Message::Event { time, thread, guid } => Message::Event {
                time,
                thread: thread + by,
                guid: shift(guid),
            },
            Message::Relationship(r) => Message::Relationship(Relationship {
                guid: shift(r.guid),
                head: shift(r.head),
                tail: shift(r.tail),
                ..r
            }),
            other => other,
        });
        // One message a packet, so that the two threads take turns between any two.
        packets_of(&moved.collect::<Vec<_>>(), 1)
    };
    let mut stream = [vec![hello()], packets_of(&Reporter::well_known(), 4096)].concat();
    let runs = [0, 1 << 30].map(|by| {
        let mut reporter = Reporter::new(names(5), 1);
        stream.extend(shifted(&reporter.structure(), by));
        (0..3)
            .flat_map(|run| shifted(&reporter.inference(&times(run << 20, 5)).concat(), by))
            .collect::<Vec<_>>()
    });
    stream.extend(
        runs[0]
            .iter()
            .zip(&runs[1])
            .flat_map(|(a, b)| [a.clone(), b.clone()]),
    );
    let engine = decode(&stream);
    for network in [0, 1] {
        let table = only(&engine).profile.table(NetworkId(network)).unwrap();
        let rows: Vec<_> = table
            .layers
            .iter()
            .map(|row| (row.name.to_string(), row.timing.runs, row.timing.total_ns))
            .collect();
        assert_eq!(
            rows,
            (0..5)
                .map(|layer| (format!("layer_{layer}"), 3, 3 * (layer + 1)))
                .collect::<Vec<_>>()
        );
        assert_eq!((table.inferences.runs, table.inferences.mean_ns), (3, 4005));
    }
}

#[test]
fn finished_inferences_are_folded_away() {
    let mut reporter = Reporter::new(names(3), 1);
    let mut stream = vec![hello()];
    stream.extend(
        [
            packets_of(&Reporter::well_known(), 4096),
            packets_of(&reporter.structure(), 4096),
        ]
        .concat(),
    );
    // More fresh input and output workloads than a connection may hold at once.
    for run in 0..20_000 {
        let mut times = times(run << 20, 3);
        times[1].1 = times[1].0.plus(run % 1000 + 1);
        stream.extend(packets_of(&reporter.inference(&times).concat(), 4096));
    }
    let engine = receive(
        Channel::Armnn,
        stream.iter().map(Vec::as_slice),
        Retention::Totals,
    );
    let target_data = only(&engine);
    let table = only(&engine).profile.table(NetworkId(0)).unwrap();
    assert_eq!(
        (
            findings(target_data).len(),
            table.layers.len(),
            table.layers[0].timing.runs
        ),
        (0, 3, 20_000)
    );
    assert!(target_data.weight() < 128 << 10, "{}", target_data.weight());
    let timing = table.layers[1].timing;
    assert_eq!((timing.total_ns, timing.worst_ns), (20 * 500_500, 1000));
    assert!(
        timing.median_ns.abs_diff(500) <= 5 && timing.p99_ns.abs_diff(990) <= 9,
        "{timing:?}"
    );
}

/// 900 inferences of 12 layers. In the n-th, `layer_1` takes n ns. The 500th is the slowest.
fn numbered_inferences(memory: usize, start_of: fn(i64) -> i64) -> Shared {
    let mut reporter = Reporter::new(names(12), 1);
    let mut stream = vec![hello()];
    stream.extend(packets_of(&Reporter::well_known(), 4096));
    stream.extend(packets_of(&reporter.structure(), 4096));
    for number in 1..=900 {
        let mut times = times(start_of(number), 12);
        times[1].1 = times[1].0.plus(number);
        times[11].1 = times[11].1.plus(if number == 500 { 5000 } else { 0 });
        stream.extend(packets_of(&reporter.inference(&times).concat(), 4096));
    }

    let retention = Retention::History {
        memory,
        spill: None,
    };
    let mut engine = receive(Channel::Armnn, stream.iter().map(Vec::as_slice), retention);
    engine.check_memory();
    engine.into_shared()
}

/// The number in the waterfall's title, and the nanoseconds of its `layer_1`.
fn waterfall(console: &mut Console) -> Option<(u64, u64)> {
    let text = console.text();
    let word_after = |text: &str, start| {
        text.split_once(start)?
            .1
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let title = text.find("Inference ")?;
    let row = text[title..]
        .lines()
        .find(|line| line.contains("layer_1 ") && line.contains('·'))?;
    Some((
        word_after(&text[title..], "Inference ")?,
        word_after(&row[row.rfind("layer_1 ")?..], "layer_1 ")?,
    ))
}

#[test]
fn any_inference_can_be_shown_even_after_the_store_has_let_it_go() {
    let engine = numbered_inferences(5 << 20, |number| number << 20);
    assert!(only(&engine.lock()).profile.recent()[0].number > 10);
    assert_eq!(engine.lock().store.packets.extent().first, PacketNo::FIRST);

    let mut console = Console::new(&engine, 100, 50);
    let shown =
        ["3", "h", ":inference 7\r", "h", "w", "G"].map(|keys| waterfall(console.press(keys)));
    assert_eq!(
        shown,
        [900, 899, 7, 6, 500, 900].map(|number| Some((number, number)))
    );
}

#[test]
fn after_eviction_an_inference_is_shown_under_its_own_number_or_not_at_all() {
    let engine = numbered_inferences(3 << 20, |number| number << 20);
    let oldest_whole = only(&engine.lock()).profile.recent()[0].number;
    assert!(engine.lock().store.packets.extent().first > PacketNo::FIRST);

    let mut console = Console::new(&engine, 100, 50);
    let mut read_again = 0;
    for number in (7..oldest_whole).step_by(37) {
        match waterfall(console.press(&format!(":inference {number}\r"))) {
            Some(shown) => {
                assert_eq!(shown, (number, number));
                read_again += 1;
            }
            None => {
                assert_eq!(read_again, 0, "only the oldest are evicted");
                console.shows("That inference has been evicted");
            }
        }
    }
    assert!(read_again > 1, "{read_again} up to {oldest_whole}");
    assert_eq!(waterfall(console.press(":inference 7\r")), None);
}

#[test]
fn an_inference_stamped_an_hour_ahead_leaves_the_latency_chart_as_it_was() {
    let [sound, with_outlier] = [
        |number| number << 20,
        |number| (number << 20) + i64::from(number == 40) * 3_600_000_000_000,
    ]
    .map(|start_of: fn(i64) -> i64| {
        let text = Console::new(&numbered_inferences(64 << 20, start_of), 100, 50)
            .press("3")
            .text();
        text.split_once("Latency").unwrap().1.to_owned()
    });
    assert_eq!(sound, with_outlier);
}

/// The runs and the shortest and longest nanoseconds of `layer_1`, which is then open.
fn runs_of_layer_1(console: &mut Console) -> [u64; 3] {
    let text = console.press("/layer_1\rOO").text();
    assert!(text.contains("layer_1 "), "{text}");
    let text = console.press("\r").text();
    let line = text
        .lines()
        .find(|line| line.contains(" runs: first"))
        .unwrap();
    let words: Vec<_> = line.trim_start_matches('│').split_whitespace().collect();
    let after = |word| words[words.iter().position(|known| *known == word).unwrap() + 1];
    let numbers = [words[0], after("min"), after("worst")].map(|number| number.parse().unwrap());
    console.press("\x1b\x1b");
    numbers
}

#[test]
fn a_range_counts_exactly_its_inferences_even_those_that_the_store_has_let_go() {
    let engine = numbered_inferences(5 << 20, |number| number << 20);
    assert!(only(&engine.lock()).profile.recent()[0].number > 10);
    let mut console = Console::new(&engine, 100, 50);
    console.press("3").lacks("only ");

    // The chart has 30 cells, so ten of them are a third of the capture.
    console
        .press("mmlllllllllm")
        .shows("only 0.00s to 0.31s")
        .shows("300 inferences")
        .lacks("evicted");
    assert_eq!(runs_of_layer_1(&mut console), [300, 1, 300]);
    assert_eq!(waterfall(&mut console), Some((300, 300)));

    assert_eq!(runs_of_layer_1(console.press("LL")), [300, 301, 600]);
    assert_eq!(waterfall(console.press("w")), Some((500, 500)));
    assert_eq!(
        runs_of_layer_1(console.press("\x1b").lacks("only ")),
        [900, 1, 900]
    );
}

#[test]
fn a_range_says_when_its_packets_have_gone_and_keeps_the_numbers_of_the_rest() {
    let engine = numbered_inferences(3 << 20, |number| number << 20);
    let mut console = Console::new(&engine, 100, 50);

    console.press("3mGmhhm").lacks("have been evicted");
    assert_eq!(runs_of_layer_1(&mut console), [90, 811, 900]);
    assert_eq!(waterfall(&mut console), Some((900, 900)));

    console
        .press("0mmGhm")
        .shows("! packets of this range have been evicted");
    let [runs, _, last] = runs_of_layer_1(&mut console);
    assert!(
        (100..800).contains(&runs) && last == 870,
        "{runs} up to {last}"
    );
    assert_eq!(waterfall(&mut console), Some((870, 870)));
}

#[test]
fn a_drag_on_the_latency_chart_chooses_a_range_and_a_click_does_not() {
    use crossterm::event::MouseButton::Left;
    use crossterm::event::MouseEventKind::{Down, ScrollDown, Up};

    let mut console = Console::new(
        &numbered_inferences(64 << 20, |number| number << 20),
        100,
        50,
    );
    console
        .press("3")
        .point_at(Down(Left), 19, 40)
        .point_at(Up(Left), 19, 40)
        .lacks("only ");
    console
        .point_at(Down(Left), 28, 40)
        .point_at(Up(Left), 19, 40)
        .shows("only 0.31s to 0.63s");
    console.point_at(ScrollDown, 19, 40).shows("600 inferences");
    console
        .point_at(ScrollDown, 19, 40)
        .shows("900 inferences")
        .lacks("only ");
}
