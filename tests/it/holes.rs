//! A timeline with a hole says so beside its numbers, and one that reads differently is read rightly.

use gatorscope::emulator::armnn::Reporter;
use gatorscope::model::{Channel, Class, Timestamp};
use gatorscope::store::Retention;
use gatorscope::wire::armnn::timeline::{Guid, LinkKind, Message, Relationship, ThreadIdSize};
use serde_json::{Value, json};

use crate::support::packets::{encoder, hello};
use crate::support::*;

fn path(name: &str) -> String {
    data(&format!("armnn-models/{name}"))
}

fn recorded(name: &str) -> Value {
    report(&[path(name)]).remove(0)
}

fn message(connection: &Value) -> &str {
    connection["findings"][0]["message"].as_str().unwrap()
}

fn of_each<'a>(rows: &'a Value, field: &str) -> Vec<&'a Value> {
    items(rows).iter().map(|row| &row[field]).collect()
}

fn layers_screen(file: &str) -> Console {
    let mut console = Console::new(&load(&[file], HISTORY).into_shared(), 80, 24);
    console.press("3");
    console
}

#[test]
fn healthy_models_give_no_finding() {
    for (name, inferences) in [
        ("vww-23.08.target.bin", 6),
        ("slow-first-inference.pcapng", 10),
        ("async-kws-23.08.target.bin", 6),
        ("twice.pcapng", 10),
        ("back-to-back.pcapng", 15),
    ] {
        let connection = recorded(name);
        let numbers = [
            &connection["inferences"],
            &connection["unattributed_ns"],
            &connection["findings"],
        ];
        assert_eq!(json!(numbers), json!([inferences, 0, []]), "{name}");
    }
}

#[test]
fn an_asynchronous_inference_lasts_until_its_last_workload_ends() {
    assert_eq!(
        recorded("async-kws-23.08.target.bin")["networks"][0]["mean_ns"],
        28_522_441
    );
    // It is known to be over without waiting for the next, or for the end of the stream.
    let mut rig = Rig::new(Default::default());
    rig.connect(&read(path("async-kws-23.08.target.bin")));
    assert_eq!(rig.target().inferences, 6);
}

#[test]
fn one_that_lacks_its_last_workloads_has_no_time_and_a_finding() {
    let cut = recorded("async-cut-kws-23.08.target.bin");
    assert_eq!(
        (finding_kinds(&cut), &cut["networks"][0]["incomplete"]),
        (vec!["missing-runs"], &6.into())
    );
    assert!(message(&cut).contains("asynchronous") && cut["inferences"] == 0);
}

#[test]
fn two_networks_from_one_graph_stay_apart() {
    let twice = recorded("twice.pcapng");
    assert_eq!(json!(of_each(&twice["networks"], "runs")), json!([3, 7]));
    let mut runs: Vec<_> = of_each(&twice["layers"], "runs")
        .iter()
        .map(|runs| runs.as_u64().unwrap())
        .collect();
    runs.sort_unstable();
    assert_eq!(runs, [3, 3, 3, 7, 7, 7]);
}

#[test]
fn a_workload_without_a_name_has_a_row_by_position() {
    for (name, runs, unnamed) in [
        ("late-kws-20.08.pcapng", 7, 8),
        ("lost-race-kws-20.08.pcapng", 1, 9),
    ] {
        let late = recorded(name);
        assert!(
            finding_kinds(&late) == ["unnamed-workloads"] && message(&late).contains("cut short")
        );
        assert_eq!(
            json!(of_each(&late["layers"], "runs")),
            json!(vec![runs; 24])
        );
        let rows: Vec<_> = items(&late["layers"])
            .iter()
            .filter(|row| row["named"] == false)
            .collect();
        let total: u64 = rows
            .iter()
            .map(|row| row["total_ns"].as_u64().unwrap())
            .sum();
        assert_eq!(
            json!([rows.len(), rows[0]["name"], total]),
            json!([unnamed, "workload 18 of 24", late["unattributed_ns"]])
        );
    }
}

#[test]
fn layers_without_runs_and_a_network_that_never_ran_are_named() {
    let lossy = recorded("lost-packets-23.08.pcapng");
    assert!(
        finding_kinds(&lossy) == ["missing-runs"]
            && message(&lossy).starts_with("16 of the 387 layers")
    );
    let failed = recorded("failed-load-23.08.pcapng");
    assert!(
        finding_kinds(&failed) == ["never-ran"]
            && message(&failed).contains("221 layers, and never ran")
    );
}

#[test]
fn a_hole_and_its_remedy_stand_beside_the_numbers() {
    let file = path("late-kws-20.08.pcapng");
    insta::assert_snapshot!(layers_screen(&file).text());
    let text = succeed(&["report", &file]);
    let table = text
        .split_once("Network 0x30: ")
        .unwrap()
        .1
        .split_once("  layer  ")
        .unwrap()
        .0;
    assert!(
        table.contains("! network 0x30 has 8 workloads with no layer name")
            && table.contains("--timeline"),
        "{table}"
    );
    let scratch = Scratch::new();
    let exported = run(&["export", &file, "-o", &scratch.path("out.pftrace")]);
    let trace = String::from_utf8_lossy(&read(scratch.path("out.pftrace"))).into_owned();
    assert!(
        trace.contains("what these numbers lack")
            && trace.contains("8 workloads with no layer name")
    );
    assert!(
        exported.errors.contains("8 workloads with no layer name"),
        "{}",
        exported.errors
    );
}

fn packet(messages: &[Message<'_>]) -> Vec<u8> {
    encoder()
        .timeline_messages(messages, ThreadIdSize::Four, 4096)
        .take()
}

/// Each layer takes 10 ns, but the last, which takes `last_ns`.
fn inference(reporter: &mut Reporter, layers: i64, start: i64, last_ns: i64) -> Vec<Vec<u8>> {
    let times = (0..layers).map(|layer| {
        let begins = Timestamp(start + 10 * layer);
        (
            begins,
            begins.plus(if layer == layers - 1 { last_ns } else { 10 }),
        )
    });
    reporter
        .inference(&times.collect::<Vec<_>>())
        .iter()
        .map(|messages| packet(messages))
        .collect()
}

fn network(layers: &[&str]) -> (Reporter, Vec<u8>) {
    let mut reporter = Reporter::new(layers.iter().map(ToString::to_string).collect(), 1);
    let opening = [
        hello(),
        packet(&Reporter::well_known()),
        packet(&reporter.structure()),
    ]
    .concat();
    (reporter, opening)
}

#[test]
fn inferences_of_which_nothing_came_are_counted() {
    let (mut reporter, mut stream) = network(&["in", "act", "out"]);
    for run in 0..20 {
        let packets = inference(&mut reporter, 3, 1000 * run, 10);
        if !(10..14).contains(&run) {
            stream.extend(packets.concat());
        }
    }
    let lossy = &report(&[Scratch::new().write("lossy", stream)])[0];
    assert!(lossy["inferences"] == 16 && finding_kinds(lossy) == ["lost-packets"]);
    assert!(
        message(lossy).starts_with("packets of 4 inferences of"),
        "{}",
        message(lossy)
    );
}

#[test]
fn a_layer_that_throws_is_named_and_is_no_loss() {
    let threw = &report(&[data("cases/layer-throws.pcapng")])[0];
    assert_eq!(finding_kinds(threw), ["layer-threw"]);
    let message = message(threw);
    assert!(
        message.starts_with("3 inferences of") && message.contains(" in conv."),
        "{message}"
    );
}

#[test]
fn an_exception_that_arm_nn_catches_is_no_loss_either() {
    let (mut reporter, opening) = network(&["in", "act", "out"]);
    let times = [0, 10].map(|start| (Timestamp(start), Timestamp(start + 10)));
    let mut messages = reporter.inference(&times).concat();
    // The last four are two events, each with its link: the end of `act`, and of the inference.
    messages.drain(messages.len() - 4..messages.len() - 2);
    let threw = &report(&[Scratch::new().write("threw", [opening, packet(&messages)].concat())])[0];
    assert_eq!(finding_kinds(threw), ["layer-threw"]);
    assert!(message(threw).contains("exception, act."), "{threw}");
}

#[test]
fn a_lost_packet_is_never_taken_for_an_exception() {
    let stream = read(path("vww-23.08.target.bin"));
    let packets = Vec::from_iter(gatorscope::wire::Framing::ArmnnLittle.packets(&stream));
    // These are the packets of the last inferences. Some follow one that ends as a layer starts.
    for lost in (packets.len() - 30..packets.len()).filter(|lost| packets[lost - 1].len() > 4000) {
        for rest in [
            &packets[lost + 1..],
            &packets[(lost + 12).min(packets.len())..],
        ] {
            let kept = packets[..lost].iter().chain(rest).copied();
            let engine = receive(Channel::Armnn, kept, Retention::Totals);
            let found = findings(only(&engine));
            let is_loss = !found.is_empty() || only(&engine).target.inferences < 6;
            assert!(
                is_loss && !found.contains(&"layer-threw"),
                "{lost}: {found:?}"
            );
        }
    }
}

#[test]
fn a_late_description_names_the_inferences_that_ran_while_it_was_coming() {
    let packets = packets::of("late-activate-23.08");
    let decode = |packets: &[Vec<u8>]| {
        let engine = receive(Channel::Armnn, packets.iter().map(Vec::as_slice), HISTORY);
        (
            only(&engine).profile.tables().collect::<Vec<_>>(),
            findings(only(&engine)),
        )
    };
    // The description is the run of full packets. Its second half goes after the first two inferences.
    let middle = 2 + packets
        .iter()
        .position(|packet| packet.len() > 4000)
        .unwrap();
    let end = middle
        + 1
        + packets[middle..]
            .iter()
            .position(|packet| packet.len() <= 4000)
            .unwrap();
    let overtaken = [
        &packets[..middle],
        &packets[end..end + 6],
        &packets[middle..end],
        &packets[end + 6..],
    ]
    .concat();
    assert_eq!(decode(&overtaken), decode(&packets));
    assert!(decode(&packets).0[0].layers.iter().all(|row| row.is_named));
}

#[test]
fn gpu_times_are_called_enqueue_times_and_the_output_copy_is_not_ranked() {
    let (mut reporter, opening) = network(&["image", "conv", "softmax", "scores"]);
    let stream = [opening, inference(&mut reporter, 4, 0, 1_000_000).concat()].concat();
    // The emulator's backend is "Toy". A name of three letters keeps every length as it is.
    let toy = regex::bytes::Regex::new("Toy\0").unwrap();
    let scratch = Scratch::new();
    let file = scratch.write("gpu", toy.replace_all(&stream, b"Gpu\0"));

    let gpu = &report(&[&file])[0];
    assert_eq!(finding_kinds(gpu), ["enqueue-times"]);
    assert_eq!(
        json!(of_each(&gpu["layers"], "measures")),
        json!(["enqueue", "enqueue", "enqueue", "wait"])
    );
    assert_eq!(
        json!([gpu["layers"][3]["name"], gpu["layers"][3]["share"]]),
        json!(["scores", 0.0])
    );
    assert!(succeed(&["report", &file, "--full"]).contains("Gpu (waits for GPU)"));
    layers_screen(&file)
        .shows("only that of enqueueing")
        .shows("enqueue times")
        .shows("waits")
        .shows("wait: ");
    succeed(&["export", &file, "-o", &scratch.path("out.pftrace")]);
    let trace = String::from_utf8_lossy(&read(scratch.path("out.pftrace"))).into_owned();
    assert!(trace.contains("conv (enqueue)") && trace.contains("scores (waits for GPU)"));
}

#[test]
fn an_npus_counters_take_the_time_around_them_and_its_live_counts_are_levels() {
    let engine = load(&[data("cases/npu-counters.bin")], HISTORY);
    let target_data = only(&engine);
    assert_eq!(findings(target_data), ["no-timestamps"]);
    let [stock, npu] = &target_data.target.stats[..] else {
        panic!()
    };
    assert_eq!(
        (npu.first.0, npu.last.0, npu.count),
        (stock.first.0, stock.last.0, 300)
    );
    assert_eq!(
        (target_data.target.counters[1].info.class, npu.shown()),
        (Class::Absolute, Some(3.0))
    );
    assert_eq!(target_data.window().unwrap().nanos(), 2_990_000_000);
}

#[test]
fn an_npus_named_entities_are_not_layers() {
    let well_known = Reporter::well_known();
    let Message::Label { guid: name, .. } = well_known[0] else {
        panic!()
    };
    let entities = (0..140_000).flat_map(|nth| {
        let (head, tail) = (Guid(1 << 32 | nth), Guid(1 << 62));
        let link = Relationship {
            link: LinkKind::Label,
            guid: head,
            head,
            tail,
            attribute: name,
        };
        [
            Message::Entity(head),
            Message::Label {
                guid: tail,
                text: b"Buffer",
            },
            Message::Relationship(link),
        ]
    });
    let (mut reporter, opening) = network(&["in", "act", "out"]);
    let stream = [
        hello(),
        packet(&well_known),
        packet(&entities.collect::<Vec<_>>()),
        opening[hello().len()..].into(),
    ];
    let stream = [stream.concat(), inference(&mut reporter, 3, 0, 10).concat()];
    let engine = receive(
        Channel::Armnn,
        stream.iter().map(Vec::as_slice),
        Retention::Totals,
    );
    let table = only(&engine).profile.tables().next().unwrap();
    let rows: Vec<_> = table
        .layers
        .iter()
        .map(|row| (&*row.name, row.timing.runs))
        .collect();
    assert_eq!(
        (rows, findings(only(&engine)).len()),
        (vec![("in", 1), ("act", 1), ("out", 1)], 0)
    );
}

#[test]
fn networks_past_the_limit_keep_their_time() {
    let (mut reporter, opening) = network(&["in", "act", "out"]);
    let times = [0, 10, 20].map(|start| (Timestamp(start), Timestamp(start + 10)));
    let run = reporter.inference(&times).concat();
    let mut stream = vec![opening];
    for network in 0..16_400 {
        let moved = run.iter().map(|message| match *message {
            Message::Relationship(link) if link.head == Guid(6) => {
                Message::Relationship(Relationship {
                    head: Guid(1000 + network),
                    ..link
                })
            }
            other => other,
        });
        stream.push(packet(&moved.collect::<Vec<_>>()));
    }
    let engine = receive(
        Channel::Armnn,
        stream.iter().map(Vec::as_slice),
        Retention::Totals,
    );
    let total: u64 = only(&engine)
        .profile
        .tables()
        .flat_map(|table| table.layers)
        .map(|row| row.timing.total_ns)
        .sum();
    assert!(
        total == 16_400 * 30 && findings(only(&engine)).contains(&"limit"),
        "{total}"
    );
}
