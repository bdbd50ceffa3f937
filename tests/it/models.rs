//! `--model`: what each layer computes.

use gatorscope::wire::tflite::Model;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::apps::model;
use crate::support::*;

fn macs(connection: &Value) -> u64 {
    items(&connection["layers"])
        .iter()
        .filter_map(|layer| layer["macs"].as_u64())
        .sum()
}

#[test]
#[ignore = "needs the shared models"]
fn each_model_has_its_published_multiply_accumulates() {
    for (name, macs) in [
        ("kws_ref_model", 2_656_768),
        ("pretrainedResnet", 12_501_632),
        ("vww_96_int8", 7_489_664),
    ] {
        assert_eq!(Model::parse(name, &read(model(name))).unwrap().macs(), macs);
    }
}

#[test]
#[ignore = "needs the shared models"]
fn a_timeline_and_a_profile_are_joined_to_their_operators() {
    let vww = &report(&[
        &model_capture("vww-23.08.target.bin"),
        "--model",
        &model("vww_96_int8"),
    ])[0];
    assert_eq!(macs(vww), 7_489_664);
    let first = item_with(&vww["layers"], "name", "Conv2D:0:0");
    assert_eq!(
        json!([
            first["input_shape"],
            first["output_shape"],
            first["data_type"],
            first["kernel"],
            first["stride"]
        ]),
        json!([[1, 96, 96, 3], [1, 48, 48, 8], "int8", [3, 3], [2, 2]])
    );

    let kws = &report(&[
        &model_capture("kws-23.08.json"),
        "--model",
        &model("kws_ref_model"),
    ])[0];
    assert_eq!(macs(kws), 2_656_768);
    assert_eq!(
        item_with(&kws["layers"], "name", "AveragePool2D:0:9")["kernel"],
        json!([25, 5])
    );
}

#[test]
#[ignore = "needs the shared models"]
fn a_layer_that_is_slow_for_its_size_is_named() {
    let mut names = vec!["input_1".to_owned()];
    names.extend((0..9).map(|nth| format!("{}:0:{nth}", ["Conv2D", "DepthwiseConv2D"][nth % 2])));
    names.extend(["FullyConnected:0:11", "Identity"].map(Into::into));
    // The convolution is the slowest, but the depthwise layer is the one that is slower than its like.
    let row = vec![1, 2000, 400, 3000, 1500, 3000, 400, 3000, 400, 3000, 10, 1];
    let scratch = Scratch::new();
    let file = scratch.write("kws", packets::timeline(&names, &vec![row; 5]));
    let text = succeed(&["report", &file, "--model", &model("kws_ref_model")]);
    assert!(
        text.matches("slow for its size").count() == 1
            && text.contains("DepthwiseConv2D:0:3 is slow for its size"),
        "{text}"
    );
}

#[test]
#[ignore = "needs the shared models"]
fn a_model_that_does_not_match_is_refused_with_the_reason() {
    for (capture, name, reason) in [
        (
            "vww-23.08.target.bin",
            "kws_ref_model",
            "DepthwiseConv2D:0:9 is of an operator that is AveragePool2D",
        ),
        ("kws-23.08.json", "vww_96_int8", "gives 1x25x5x64"),
        (
            "async-kws-23.08.target.bin",
            "pretrainedResnet",
            "is Conv2D in the model",
        ),
        (
            "kws-20.08.json",
            "kws_ref_model",
            "none of its layers is named after an operator",
        ),
    ] {
        let refused = run(&["report", &model_capture(capture), "--model", &model(name)]);
        assert!(
            refused.status.code() == Some(1)
                && refused.out.is_empty()
                && refused.errors.contains(reason),
            "{}",
            refused.errors
        );
    }
}

#[test]
fn a_file_that_is_no_model_is_refused_at_once() {
    let capture = model_capture("twice.pcapng");
    assert!(fail(&["report", &capture, "--model", "/dev/zero"], 1).contains("not a .tflite model"));
    let cut = Scratch::new();
    let cut = cut.write("cut.tflite", b"\x1c\0\0\0TFL3");
    assert!(
        fail(&["-n", &unique_name(), "--model", &cut], 1)
            .contains("damaged or cut short: something at byte 28")
    );
}

/// Each layer that has multiply-accumulates, as its name, kind and count, by name.
fn working_layers(capture: &str, model: &str) -> Value {
    let connection = report(&[capture, "--model", model]).remove(0);
    let layers = items(&connection["layers"]).iter();
    let mut layers = Vec::from_iter(layers.filter(|layer| layer["macs"].as_u64() > Some(0)));
    layers.sort_by_key(|layer| layer["name"].as_str());
    let brief = |layer: &Value| json!([layer["name"], layer["kind"], layer["macs"]]);
    layers.into_iter().map(brief).collect()
}

#[test]
fn a_delegates_layers_are_joined_in_a_timeline_and_in_a_profile() {
    for capture in ["cases/delegate-names.pcapng", "cases/printed-each-time.txt"] {
        assert_eq!(
            working_layers(&data(capture), &data("cases/two-convs.tflite")),
            json!([
                ["Convolution2d:0", "Conv2D", 36_864],
                ["Convolution2d:1", "Conv2D", 4096]
            ])
        );
        let kinds = &report(&[data(capture)])[0]["kinds"];
        for kind in ["Conv2D", "RELU", "Constant"] {
            assert_eq!(item_with(kinds, "kind", kind)["layers"], 2);
        }
    }
}

fn timeline(scratch: &Scratch, names: &[&str]) -> String {
    scratch.write(
        "timeline",
        packets::timeline(names, &[vec![100; names.len()]]),
    )
}

#[test]
fn a_delegate_may_take_part_of_a_model_but_not_another_model() {
    let scratch = Scratch::new();
    let model = data("cases/two-convs.tflite");
    let fused = "fused-ReLu:1-into-Convolution2d:1";
    let part = timeline(&scratch, &["<Unnamed>", fused, "<Unnamed>"]);
    assert_eq!(
        working_layers(&part, &model),
        json!([[fused, "Conv2D", 4096]])
    );

    for (name, reason) in [
        ("FullyConnected:1", "is Conv2D in the model"),
        ("Convolution2d:2", "the model does not have"),
        ("Block:1", "none of its layers is named after an operator"),
        ("<Unnamed>", "their graph is not the model's"),
    ] {
        let other = timeline(&scratch, &["<Unnamed>", name, "<Unnamed>"]);
        let errors = fail(&["report", &other, "--model", &model], 1);
        assert!(errors.contains(reason), "{errors}");
    }
}

#[test]
fn unnamed_layers_go_by_position_and_with_a_model_by_operator() {
    let capture = data("cases/unnamed.pcapng");
    let layers = report(&[&capture]).remove(0)["layers"].take();
    let names = items(&layers).iter().map(|layer| layer["name"].as_str());
    assert_eq!(
        std::collections::BTreeSet::from_iter(names).len(),
        items(&layers).len()
    );

    let model = data("cases/two-convs.tflite");
    assert_eq!(
        working_layers(&capture, &model),
        json!([
            ["unnamed #4 (Conv2D:0:0)", "Conv2D", 36_864],
            ["unnamed #6 (Conv2D:0:1)", "Conv2D", 4096]
        ])
    );
    let scratch = Scratch::new();
    let fused = timeline(
        &scratch,
        &["<Unnamed>", "fused--into-", "fused--into-", "<Unnamed>"],
    );
    assert_eq!(working_layers(&fused, &model)[1][2], 4096);
}

#[test]
#[ignore = "needs the shared models"]
fn a_real_network_without_its_names_is_matched_though_its_reshape_is_gone() {
    // What fusing unnamed layers leaves, at the length of each real name.
    let blank = |name: &regex::bytes::Captures<'_>| format!("{:x>1$}", "-into-", name[0].len());
    let names = regex::bytes::Regex::new(r"[A-Z][A-Za-z2]+:0:\d+(:RELU)?").unwrap();
    let named = model_capture("vww-23.08.target.bin");
    let scratch = Scratch::new();
    let unnamed = scratch.write("unnamed", names.replace_all(&read(&named), blank));
    let [named, unnamed] = [named, unnamed].map(|capture| {
        let connection = report(&[&capture, "--model", &model("vww_96_int8")]).remove(0);
        let brief = |layer: &Value| json!([layer["kind"], layer["macs"], layer["output_shape"]]);
        Vec::from_iter(items(&connection["layers"]).iter().map(brief))
    });
    assert_eq!(unnamed, named);
}

/// A FlatBuffers value, for writing small models.
enum Flat {
    Word(u32),
    Words(Vec<u32>),
    Table(Vec<(usize, Flat)>),
    Tables(Vec<Flat>),
}

impl Flat {
    /// Stores the value in the four bytes at `slot`, or appends it and stores the offset to it.
    fn write(&self, file: &mut Vec<u8>, slot: usize) {
        let mut start = file.len();
        match self {
            Self::Word(word) => return file[slot..slot + 4].copy_from_slice(&word.to_le_bytes()),
            Self::Words(words) => {
                let all = [&[words.len() as u32], &words[..]].concat();
                file.extend(all.iter().flat_map(|word| word.to_le_bytes()));
            }
            Self::Tables(tables) => {
                file.extend((tables.len() as u32).to_le_bytes());
                file.resize(file.len() + 4 * tables.len(), 0);
                for (nth, table) in tables.iter().enumerate() {
                    table.write(file, start + 4 + 4 * nth);
                }
            }
            Self::Table(fields) => {
                // A vtable for eight fields, and then the table, which starts with the way back to it.
                let mut vtable = [20, 36, 0, 0, 0, 0, 0, 0, 0, 0_u16];
                for (number, _) in fields {
                    vtable[2 + number] = 4 + 4 * *number as u16;
                }
                file.extend(vtable.iter().flat_map(|word| word.to_le_bytes()));
                start = file.len();
                file.extend(20_u32.to_le_bytes());
                file.resize(start + 36, 0);
                for (number, value) in fields {
                    value.write(file, start + 4 + 4 * number);
                }
            }
        }
        Self::Word((start - slot) as u32).write(file, slot);
    }
}

/// A model of one builtin operator. The last shape is the output's, and -1 is a dynamic size, stored as 1.
fn one_operator(code: u32, shapes: &[&[i32]]) -> Vec<u8> {
    let tensor = |shape: &&[i32]| {
        let sizes =
            |of: fn(i32) -> i32| Flat::Words(shape.iter().map(|size| of(*size) as u32).collect());
        Flat::Table(vec![(0, sizes(i32::abs)), (7, sizes(|size| size))])
    };
    let output = shapes.len() as u32 - 1;
    let operator = Flat::Table(vec![
        (1, Flat::Words((0..output).collect())),
        (2, Flat::Words(vec![output])),
    ]);
    let subgraph = Flat::Table(vec![
        (0, Flat::Tables(shapes.iter().map(tensor).collect())),
        (3, Flat::Tables(vec![operator])),
    ]);
    let codes = Flat::Tables(vec![Flat::Table(vec![(3, Flat::Word(code))])]);
    let mut file = b"\0\0\0\0TFL3".to_vec();
    Flat::Table(vec![(1, codes), (2, Flat::Tables(vec![subgraph]))]).write(&mut file, 0);
    file
}

#[test]
fn each_operator_that_multiplies_has_its_count() {
    let lstm = [
        &[&[1, 7, 3][..]][..],
        &[&[5, 3][..]; 4],
        &[&[5, 5][..]; 4],
        &[&[5], &[1, 7, 5]],
    ]
    .concat();
    let operators: [(&str, u32, &[&[i32]], u64); 7] = [
        (
            "Conv3D",
            132,
            &[&[1, 8, 8, 8, 2], &[3, 3, 3, 2, 5], &[1, 6, 6, 6, 5]],
            216 * 5 * 27 * 2,
        ),
        (
            "3D transposed",
            141,
            &[&[5], &[3, 3, 3, 5, 2], &[1, 4, 4, 4, 2], &[1, 6, 6, 6, 5]],
            64 * 2 * 27 * 5,
        ),
        (
            "transposed",
            67,
            &[&[4], &[5, 3, 3, 2], &[1, 4, 4, 2], &[1, 8, 8, 5]],
            16 * 2 * 9 * 5,
        ),
        (
            "grouped",
            3,
            &[&[1, 4, 4, 6], &[4, 1, 1, 3], &[1, 4, 4, 4]],
            16 * 4 * 3,
        ),
        (
            "BatchMatMul",
            126,
            &[&[2, 3, 4], &[2, 5, 4], &[2, 3, 5]],
            2 * 3 * 4 * 5,
        ),
        (
            "FullyConnected",
            9,
            &[&[2, 3, 4], &[5, 4], &[2, 3, 5]],
            6 * 4 * 5,
        ),
        ("LSTM", 44, &lstm, 7 * 4 * (15 + 25)),
    ];
    for (name, code, shapes, macs) in operators {
        assert_eq!(
            Model::parse(name, &one_operator(code, shapes))
                .unwrap()
                .macs(),
            macs,
            "{name}"
        );
    }
}

#[test]
fn a_model_with_dynamic_shapes_says_so_beside_its_macs() {
    let scratch = Scratch::new();
    let capture = timeline(&scratch, &["<Unnamed>", "Convolution2d:0", "<Unnamed>"]);
    for side in [-1, 1] {
        let image: &[i32] = &[1, side, side, 4];
        let model = scratch.write("model", one_operator(3, &[image, &[4, 1, 1, 4], image]));
        let text = succeed(&["report", &capture, "--model", &model]);
        assert_eq!(text.contains("dynamic shapes"), side < 0, "{text}");
        let layers = &report(&[&capture, "--model", &model])[0]["layers"];
        assert_eq!(
            item_with(layers, "kind", "Conv2D")["dynamic_axes"] != json!([]),
            side < 0
        );
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_damaged_model_never_panics(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..40), kept: prop::sample::Index) {
        let mut file = tflite::classifier(4, 2);
        let len = file.len();
        for (place, byte) in damage {
            file[8 + place.index(len - 8)] = byte;
        }
        for len in [len, kept.index(len)] {
            _ = Model::parse("damaged", &file[..len]).map(|model| model.macs());
        }
    }
}

#[test]
fn a_recording_holds_what_its_model_said() {
    let scratch = Scratch::new();
    let (capture, model) = (
        data("cases/delegate-names.pcapng"),
        data("cases/two-convs.tflite"),
    );
    let (first, second) = (scratch.path("first.pcapng"), scratch.path("second.pcapng"));
    succeed(&["export", &capture, "--model", &model, "-o", &first]);
    succeed(&["export", &first, "-o", &second]);

    let expected = &report(&[&capture, "--model", &model])[0];
    assert_eq!(macs(expected), 36_864 + 4_096);
    for recording in [&first, &second] {
        assert_eq!(report(&[recording])[0]["layers"], expected["layers"]);
    }

    let mut damaged = read(&first);
    let gzip = damaged
        .windows(3)
        .position(|bytes| bytes == [0x1f, 0x8b, 8])
        .unwrap();
    damaged[gzip + 30] ^= 0xff;
    let without = &report(&[scratch.write("damaged.pcapng", damaged)])[0];
    assert_eq!(
        (macs(without), finding_kinds(without)),
        (0, vec!["malformed"])
    );
    assert_eq!(without["inferences"], expected["inferences"]);
}
