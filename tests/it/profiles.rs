//! Arm NN's own JSON profile, in each of its forms.

use gatorscope::store::Retention;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

fn profile(name: &str) -> Value {
    report(&[model_capture(name)]).remove(0)
}

fn of_text(text: impl AsRef<[u8]>) -> Value {
    report(&[Scratch::new().write("profile", text)]).remove(0)
}

fn text(name: &str) -> String {
    String::from_utf8(read(model_capture(name))).unwrap()
}

fn totals(connection: &Value) -> Value {
    items(&connection["layers"])
        .iter()
        .map(|layer| layer["total_ns"].clone())
        .collect()
}

#[test]
fn both_releases_give_their_inferences_to_the_nanosecond() {
    for (name, times) in [
        ("kws-20.08.json", [64_577_471, 45_179_648, 45_110_117]),
        ("kws-23.08.json", [15_886_610, 15_698_356, 15_811_128]),
    ] {
        let connection = profile(name);
        let network = &connection["networks"][0];
        assert_eq!(
            json!([network["runs"], network["first_ns"], network["total_ns"]]),
            json!([3, times[0], times.iter().sum::<u64>()])
        );
        assert_eq!(
            json!([
                connection["kinds"][0]["kind"],
                connection["kinds"][0]["layers"]
            ]),
            json!(["Conv2D", 5])
        );
        assert_eq!(connection["findings"], json!([]));
    }
}

#[test]
fn the_newer_release_has_names_shapes_and_the_time_to_get_ready() {
    let connection = profile("kws-23.08.json");
    let layer = item_with(&connection["layers"], "name", "Conv2D:0:0");
    assert_eq!(
        json!([
            layer["output_shape"],
            layer["kernel"],
            layer["stride"],
            layer["macs"],
            layer["backend"]
        ]),
        json!([[1, 25, 5, 64], [10, 4], [2, 2], 320_000, "CpuRef"])
    );
    assert_eq!(
        item_with(&connection["layers"], "name", "DepthwiseConv2D:0:1")["macs"],
        72_000
    );
    assert_eq!(connection["networks"][0]["optimise_ns"], 642_064);
    assert!(
        succeed(&["report", &model_capture("kws-23.08.json")])
            .contains("Optimised in 642 us, and loaded in ")
    );
}

#[test]
fn a_gpu_is_ranked_by_its_kernels() {
    let gpu = profile("synthetic-gpu.txt");
    assert_eq!(totals(&gpu), json!([11_000_000, 3_000_000, 15_400_000]));
    assert_eq!(
        gpu["layers"][0]["kernels"][0]["name"],
        "example_gemm GWS[4,4,1]"
    );
    assert_eq!(gpu["layers"][2]["measures"], "wait");
    insta::assert_snapshot!(succeed(&["report", &model_capture("synthetic-gpu.txt")]));
}

#[test]
fn gpu_timers_that_read_zero_leave_enqueue_times_and_say_so() {
    let timer = regex::Regex::new(r#"(OpenClKernelTimer[^{]*\{[^\[]*)\[[^\]]*\]"#).unwrap();
    let gpu = of_text(&*timer.replace_all(&text("synthetic-gpu.txt"), "$1[0.0, 0.0]"));
    assert_eq!(finding_kinds(&gpu), ["enqueue-times"]);
    assert_eq!(totals(&gpu), json!([300_000, 200_000, 15_400_000]));
}

#[test]
fn the_oldest_form_keeps_the_rows_that_share_a_key() {
    let old = profile("synthetic-old.json");
    assert_eq!(totals(&old), json!([600_000, 300_000, 90_000]));
    assert_eq!(old["networks"][0]["total_ns"], 1_000_000);
}

#[test]
fn it_reads_alike_however_it_was_saved() {
    let clean = text("kws-20.08.json");
    let expected = of_text(&clean)["layers"].clone();
    let utf16: Vec<_> = format!("\u{feff}{clean}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let mut sorted: Value = serde_json::from_str(&clean).unwrap();
    sorted.sort_all_objects();
    let variants = [
        sorted.to_string().into_bytes(),
        clean.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}\n\n{clean}").into_bytes(),
        utf16,
        clean.replace(['\n', '\t'], "").into_bytes(),
        format!(
            "{}Info: \"ArmNN\" v33\n{clean}Info: done {{\n",
            "0.25 ".repeat(200_000)
        )
        .into_bytes(),
        clean.replace("\t2332", "\t-2332").into_bytes(),
    ];
    for (nth, variant) in variants.into_iter().enumerate() {
        assert_eq!(of_text(variant)["layers"], expected, "variant {nth}");
    }
}

#[test]
fn a_name_may_hold_any_bytes() {
    let odd = regex::bytes::Regex::new("RefActivationFloat32").unwrap();
    let connection = of_text(odd.replace(
        &read(model_capture("synthetic-old.json")),
        &b"a\"b\\\xff\x1b_RefActivation"[..],
    ));
    assert_eq!(connection["layers"][2]["name"], "a\"b\\\u{fffd}\\u{1b}");
}

#[test]
fn each_profile_in_a_file_is_a_network() {
    let both = of_text(text("kws-20.08.json") + "Info: next\n" + &text("synthetic-old.json"));
    assert_eq!(
        json!([both["networks"][0]["runs"], both["networks"][1]["runs"]]),
        json!([3, 1])
    );
}

#[test]
fn a_damaged_profile_keeps_what_came_before_and_names_the_line() {
    let whole = text("kws-20.08.json");
    let at = whole.find("\"RefSoftmaxWorkload").unwrap();
    let line = whole[..at].lines().count();
    let layers = items(&of_text(&whole)["layers"]).len();
    for (damaged, kind) in [
        (whole[..at].to_owned(), "cut-off"),
        (format!("{}oops{}", &whole[..at], &whole[at..]), "malformed"),
    ] {
        let connection = of_text(damaged);
        assert_eq!(finding_kinds(&connection), [kind]);
        assert!(
            connection["findings"][0]["message"]
                .as_str()
                .unwrap()
                .starts_with(&format!("line {line}: ")),
            "{}",
            connection["findings"]
        );
        assert_eq!(items(&connection["layers"]).len(), layers - 2);
    }
}

#[test]
fn a_recording_of_a_profile_reports_the_same() {
    let scratch = Scratch::new();
    for name in ["kws-23.08.json", "synthetic-gpu.txt"] {
        let saved = scratch.path(&format!("{name}.pcapng"));
        succeed(&["export", &model_capture(name), "-o", &saved]);
        assert_eq!(report(&[saved])[0], profile(name));
    }
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_damage_causes_a_panic(damage in prop::collection::vec((any::<prop::sample::Index>(), "[\\[\\]{}\":,0-9e.-]{0,4}"), 1..6)) {
        let mut text = text("synthetic-gpu.txt");
        for (place, insertion) in damage {
            let at = 60 + place.index(text.len() - 61);
            text.replace_range(at..=at, &insertion);
        }
        let scratch = Scratch::new();
        let engine = load(&[scratch.write("damaged", text)], Retention::Totals);
        prop_assert!(only(&engine).profile.tables().count() <= 1);
    }
}
