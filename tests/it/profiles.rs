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
    insta::assert_snapshot!(succeed(&[
        "report",
        &model_capture("synthetic-gpu.txt"),
        "--full"
    ]));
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
fn different_profiles_in_a_file_are_different_networks() {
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

fn case(name: &str) -> String {
    String::from_utf8(read(data(&format!("cases/{name}")))).unwrap()
}

fn runs(connection: &Value) -> Value {
    let networks = items(&connection["networks"]).iter();
    networks.map(|network| network["runs"].clone()).collect()
}

/// The three profiles of one network, printed after its first, second and third inference.
fn reprints() -> Vec<String> {
    let whole = case("printed-each-time.txt");
    let profiles = whole.split("\"ArmNN\"").skip(1);
    profiles.map(|rest| format!("\"ArmNN\"{rest}")).collect()
}

#[test]
fn a_profile_that_is_printed_after_each_inference_counts_each_once() {
    let all = of_text(case("printed-each-time.txt"));
    assert_eq!(json!([runs(&all), all["findings"]]), json!([[3], []]));
    assert_eq!(all["layers"], of_text(&reprints()[2])["layers"]);
    assert_eq!(item_with(&all["kinds"], "kind", "RELU")["layers"], 2);
}

#[test]
fn the_reprints_of_several_networks_may_interleave() {
    let first = reprints();
    // The same layers and durations, a second later: the same model, loaded twice.
    let second = Vec::from_iter(first.iter().map(|text| text.replace("\t59507", "\t59607")));
    let text = [&first[0], &second[0], &first[1], &second[1], &first[2]].map(String::as_str);
    let scratch = Scratch::new();
    let file = scratch.write("interleaved", text.concat());
    let both = report(&[&file]).remove(0);
    assert_eq!(json!([runs(&both), both["findings"]]), json!([[3, 2], []]));

    let saved = scratch.path("saved.pcapng");
    succeed(&["export", &file, "-o", &saved]);
    assert_eq!(report(&[saved])[0]["layers"], both["layers"]);
}

#[test]
fn a_reprint_that_is_cut_off_counts_nothing_twice() {
    let profiles = reprints();
    for place in ["(Start)", "PrepareInputs", "ReLu:1"] {
        let cut = &profiles[2][..profiles[2].find(place).unwrap()];
        let connection = of_text(profiles[..2].concat() + cut);
        assert_eq!(runs(&connection), json!([2]), "{place}");
        assert_eq!(finding_kinds(&connection), ["cut-off"]);
    }
}

#[test]
fn times_are_read_in_any_locale() {
    let comma = case("decimal-comma.json");
    let number = regex::Regex::new(r"(\d),(\d)").unwrap();
    let point = number.replace_all(&comma, "$1.$2").into_owned();
    let expected = of_text(&point);
    let network = &expected["networks"][0];
    assert_eq!(
        json!([network["runs"], network["total_ns"]]),
        json!([10, 189_041])
    );

    for (text, separator) in [
        (&comma, ""),
        (&comma, "."),
        (&comma, "\u{202f}"),
        (&comma, " "),
        (&point, ","),
    ] {
        let grouped = text.replace("\t1111034", &["\t1", "111", "034", ""].join(separator));
        for text in [grouped.replace('\n', "\r\n"), grouped] {
            assert_eq!(of_text(text), expected, "{separator:?}");
        }
    }

    let one_line = of_text(comma.replace(['\n', '\t'], ""));
    assert!(one_line["findings"].to_string().contains("decimal comma"));
    assert_eq!(one_line["inferences"], 0);
}

#[test]
fn values_that_a_one_time_kernel_shifted_are_moved_back() {
    let shifted = case("shifted-columns.json");
    let connection = of_text(&shifted);
    let layer = item_with(&connection["layers"], "kind", "FullyConnected");
    assert_eq!(
        json!([
            layer["first_ns"],
            layer["median_ns"],
            layer["runs"],
            connection["findings"]
        ]),
        json!([1_310_000, 905_000, 3, []])
    );
    let kernels = items(&layer["kernels"])
        .iter()
        .map(|kernel| &kernel["total_ns"]);
    assert_eq!(json!(Vec::from_iter(kernels)), json!([400_000, 2_700_000]));

    let mut sorted: Value = serde_json::from_str(&shifted).unwrap();
    sorted.sort_all_objects();
    assert_eq!(of_text(sorted.to_string()), connection);

    // Values that fit nowhere are dropped, with a finding.
    let connection = of_text(shifted.replace("905.000000,\n", "500.000000,\n"));
    let layer = item_with(&connection["layers"], "kind", "FullyConnected");
    assert_eq!(layer["total_ns"], 1_310_000);
    assert_eq!(finding_kinds(&connection), ["missing-runs"]);
}

#[test]
fn a_block_of_nul_bytes_is_named_wherever_it_falls() {
    let connection = report(&[data("cases/nul-block.json.gz")]).remove(0);
    assert_eq!(finding_kinds(&connection), ["malformed"]);
    assert!(connection["findings"].to_string().contains("NUL bytes"));

    let scratch = Scratch::new();
    let whole = case("vendor-backend.json").into_bytes();
    for start in (20..whole.len() - 80).step_by(23) {
        let mut damaged = whole.clone();
        damaged[start..start + 64].fill(0);
        let engine = load(&[scratch.write("damaged", damaged)], Retention::Totals);
        let found = findings(only(&engine));
        assert!(found.contains(&"malformed"), "at {start}: {found:?}");
    }
}

#[test]
fn a_vendors_backend_is_read_from_its_workloads_names() {
    let connection = of_text(case("vendor-backend.json"));
    assert_eq!(
        connection["networks"][0]["title"],
        "4 layers on Acme and CpuRef"
    );
    for (kind, backend) in [
        ("Conv2D", "Acme"),
        ("Constant", "Acme"),
        ("Softmax", "CpuRef"),
    ] {
        assert_eq!(
            item_with(&connection["layers"], "kind", kind)["backend"],
            backend
        );
    }
    assert_eq!(finding_kinds(&connection), ["fallback"]);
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
