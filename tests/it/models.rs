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

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    #[ignore = "needs the shared models"]
    fn a_damaged_model_never_panics(damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..40), kept: prop::sample::Index) {
        let mut file = read(model("kws_ref_model"));
        let len = file.len();
        for (place, byte) in damage {
            file[8 + place.index(len - 8)] = byte;
        }
        for len in [len, kept.index(len)] {
            _ = Model::parse("damaged", &file[..len]).map(|model| model.macs());
        }
    }
}
