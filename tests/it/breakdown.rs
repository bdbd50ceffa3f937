//! Which layer is slow: kinds, the first inference, parts of a capture, and the report's forms.

use serde_json::json;

use crate::support::*;

fn vww() -> String {
    model_capture("vww-23.08.target.bin")
}

#[test]
fn kinds_add_up_as_the_reference_decoder_found() {
    let vww = &report(&[vww()])[0];
    for (kind, layers, total_ns) in [
        ("Conv2D", 14, 236_979_385),
        ("DepthwiseConv2D", 13, 27_329_003),
        ("RELU", 27, 22_227_909),
        ("Constant", 56, 490_497),
    ] {
        let row = item_with(&vww["kinds"], "kind", kind);
        assert_eq!(
            json!([row["layers"], row["total_ns"]]),
            json!([layers, total_ns])
        );
    }
    assert_eq!(vww["networks"][0]["first_ns"], 59_727_757);
    assert_eq!(vww["networks"][0]["min_ns"], 45_561_894);
    assert_eq!(
        vww["networks"][0]["title"],
        "input_1_int8 to Identity_int8, 115 layers on CpuRef"
    );
    assert_eq!(vww["backends"][0]["layers"], 115);
}

#[test]
fn a_delegates_fused_layers_add_up_under_the_parsers_kinds() {
    let fused = &report(&[data("cases/fused-delegate.bin.gz")])[0];
    let kinds = &fused["kinds"];
    assert_eq!(
        json!([kinds[0]["kind"], kinds[0]["layers"]]),
        json!(["Conv2D", 14])
    );
    assert!((0.82..0.83).contains(&kinds[0]["share"].as_f64().unwrap()));
    assert_eq!(item_with(kinds, "kind", "DepthwiseConv2D")["layers"], 13);
    assert_eq!(item_with(kinds, "kind", "RELU")["layers"], 27);
}

/// The layers that are named as slowest in each recording of a noise set.
fn slowest_in_each_run(set: &str) -> Vec<Vec<String>> {
    let mut reader = csv::Reader::from_path(data(&format!("noise/{set}.csv"))).unwrap();
    let names = Vec::from_iter(reader.headers().unwrap().iter().skip(2).map(String::from));
    let records = Vec::from_iter(reader.records().map(Result::unwrap));
    let scratch = Scratch::new();
    let slowest = |run: &[csv::StringRecord]| {
        let times = |record: &csv::StringRecord| {
            record
                .iter()
                .skip(2)
                .map(|nanos| nanos.parse().unwrap())
                .collect()
        };
        let file = scratch.write(
            "run",
            packets::timeline(&names, &Vec::from_iter(run.iter().map(times))),
        );
        serde_json::from_value(report(&[file])[0]["networks"][0]["slowest_layers"].clone()).unwrap()
    };
    records.chunk_by(|a, b| a[0] == b[0]).map(slowest).collect()
}

#[test]
fn recordings_of_one_model_name_the_same_slowest_layers() {
    // The last figure is how many recordings name fewer: in those, one layer was interrupted in every run.
    for (set, count, exceptions) in [
        ("kws-23.08", 4, 0),
        ("kws-20.08", 4, 0),
        ("resnet-20.08", 4, 0),
        ("vww-23.08", 8, 0),
        ("resnet-23.08", 4, 1),
        ("iris-23.08", 18, 3),
    ] {
        let runs = slowest_in_each_run(set);
        assert_eq!(runs[0].len(), count, "{set}");
        let others = Vec::from_iter(runs.iter().filter(|named| **named != runs[0]));
        assert!(others.len() <= exceptions, "{set}: {others:?}");
        assert!(
            others
                .into_iter()
                .flatten()
                .all(|name| runs[0].contains(name)),
            "{set}"
        );
    }
}

#[test]
fn the_slowest_layer_is_ranked_by_the_figure_that_is_quoted() {
    let scratch = Scratch::new();
    let said = |rows: &[Vec<u64>]| {
        let file = scratch.write("in", packets::timeline(&["in", "a", "b", "out"], rows));
        succeed(&["report", &file])
    };
    let text = said(&[vec![1, 500, 100, 1], vec![1, 600, 9000, 1]]);
    assert!(
        text.contains(
            "The slowest layer is a, with 10.2% of inference time. Its fastest run took 500 ns."
        ),
        "{text}"
    );
    assert!(text.contains("b takes more in all, 84.2%"), "{text}");
    let text = said(&[vec![1, 480, 500, 1]]);
    assert!(
        text.contains(
            "2 layers tie for slowest, with 76.4% of inference time: a, b. Their fastest runs took 480 ns to 500 ns"
        ),
        "{text}"
    );
}

#[test]
fn the_report_leads_with_the_answer_and_fits_120_columns() {
    let text = succeed(&["report", &vww(), "--full"]);
    assert!(
        text.lines().nth(2) == Some("Whole run")
            && text.contains("_int8\n  Conv2D takes 82.2% of inference time (60.9% of the run)"),
        "{text}"
    );
    assert!(
        text.contains("(56 constants)")
            && !text.contains("Constant:")
            && !text.contains("Network loads")
    );

    let long_names = Scratch::new();
    let names = [&"long".repeat(70), "b"];
    let file = long_names.write(
        "long",
        packets::timeline(&names, &vec![vec![500, 100]; 120]),
    );
    for file in [
        vww(),
        file,
        model_capture("lost-packets-23.08.pcapng"),
        model_capture("kws-23.08.json"),
    ] {
        let text = succeed(&["report", &file]);
        assert!(
            text.lines().all(|line| line.chars().count() <= 120),
            "{text}"
        );
    }
}

#[test]
fn top_and_markdown_fit_a_pull_request() {
    insta::assert_snapshot!(succeed(&["report", &vww(), "--markdown", "--top", "3"]));
    assert_eq!(
        items(&report(&[&vww(), "--top", "3"])[0]["layers"]).len(),
        3
    );
}

#[test]
fn the_first_inference_stands_apart_and_can_be_skipped() {
    let file = model_capture("slow-first-inference.pcapng");
    assert!(
        succeed(&["report", &file])
            .contains("10 inferences. The first took 536 ms. The rest: mean 30.8 ms")
    );

    let whole = &report(&[&file])[0]["networks"][0];
    let skipped = &report(&[&file, "--skip", "1"])[0]["networks"][0];
    assert_eq!(skipped["mean_ns"].as_u64().unwrap() / 10_000, 3076);
    for field in ["runs", "total_ns", "min_ns", "median_ns"] {
        assert_eq!(skipped[field], whole["steady"][field]);
    }
}

#[test]
fn skipping_counts_each_network_by_itself() {
    let twice = &report(&[&model_capture("twice.pcapng"), "--skip", "2"])[0];
    assert_eq!(
        json!([twice["networks"][0]["runs"], twice["networks"][1]["runs"]]),
        json!([1, 5])
    );
}

#[test]
fn two_parts_make_the_whole() {
    let [target, host] = dumps("timeline-20.08");
    let figures = |options: &[&str]| {
        let connection = &report(&[&[target.as_str(), &host], options].concat())[0];
        let counter = counter(connection, "Inferences run");
        [
            &connection["inferences"],
            &connection["networks"][0]["total_ns"],
            &counter["samples"],
            &counter["raw_sum"],
        ]
        .map(|figure| figure.as_u64().unwrap())
    };
    let [whole, early, late] = [&[][..], &["--to", "200ms"], &["--from", "200ms"]].map(figures);
    assert!(
        early.iter().chain(&late).all(|figure| *figure > 0),
        "{early:?} {late:?}"
    );
    assert_eq!(whole, std::array::from_fn(|nth| early[nth] + late[nth]));

    assert!(fail(&["report", &target, "--from", "2s", "--to", "1s"], 2).contains("leaves nothing"));
    assert!(fail(&["report", &target, "--from", "2"], 2).contains("as in 2s"));
    assert!(
        fail(
            &[
                "export", &target, "-o", "-", "--format", "jsonl", "--skip", "1"
            ],
            2
        )
        .contains("cannot cut")
    );
}

#[test]
fn the_layers_export_has_a_row_for_each_execution() {
    let text = succeed(&[
        "export",
        &vww(),
        "-o",
        "-",
        "--format",
        "layers",
        "--skip",
        "2",
    ]);
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let rows: Vec<std::collections::HashMap<String, String>> =
        reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 4 * 115);
    assert_eq!(
        [&rows[0]["inference"], &rows[0]["kind"], &rows[0]["backend"]],
        ["3", "Input", "CpuRef"]
    );

    let convolutions = rows.iter().filter(|row| row["kind"] == "Conv2D");
    let total: u64 = convolutions
        .map(|row| row["duration_ns"].parse::<u64>().unwrap())
        .sum();
    assert_eq!(
        total,
        report(&[&vww(), "--skip", "2"])[0]["kinds"][0]["total_ns"]
    );
}

#[test]
fn a_layer_name_is_no_formula_in_the_export() {
    let scratch = Scratch::new();
    let file = scratch.write(
        "in",
        packets::timeline(&["a", "=cmd(\"x\",1)", "b"], &[vec![1, 2, 3]]),
    );
    assert!(
        succeed(&["export", &file, "-o", "-", "--format", "layers"])
            .contains(r#","'=cmd(""x"",1)","#)
    );
}

#[test]
fn layers_that_fell_back_to_the_reference_backend_are_named() {
    let profile = String::from_utf8(read(model_capture("kws-23.08.json"))).unwrap();
    let mixed = profile
        .replace("_Ref", "_Neon")
        .replace("12_NeonSoftmax", "12_RefSoftmax");
    let scratch = Scratch::new();
    let mixed = &report(&[scratch.write("mixed", mixed)])[0];
    assert_eq!(finding_kinds(mixed), ["fallback"]);
    let message = mixed["findings"][0]["message"].as_str().unwrap();
    assert!(
        message.starts_with("1 layer fell back from CpuAcc to CpuRef")
            && message.contains("Softmax:0:12"),
        "{message}"
    );
    assert_eq!(
        item_with(&mixed["backends"], "backend", "CpuAcc")["layers"],
        41
    );
}

#[test]
fn a_real_accelerated_network_has_a_finding_only_where_a_layer_fell_back() {
    let [whole, mixed] = ["kws-cpuacc-20.08.pcapng.gz", "fallback-20.08.pcapng.gz"]
        .map(|name| report(&[model_capture(name)]).remove(0));
    assert!(finding_kinds(&whole).is_empty());
    assert_eq!(
        item_with(&whole["backends"], "backend", "CpuAcc")["layers"],
        24
    );

    assert_eq!(finding_kinds(&mixed), ["fallback"]);
    let message = mixed["findings"][0]["message"].as_str().unwrap();
    assert!(
        message.starts_with("1 layer fell back") && message.contains(": root."),
        "{message}"
    );
    assert_eq!(item_with(&mixed["kinds"], "kind", "MemCopy")["layers"], 2);
}

#[test]
#[ignore = "needs captures with gator's XML"]
fn a_cores_use_is_cut_to_the_part() {
    let capture = project("../shared/captures/profiles/hot-9.7.2.apc");
    for (from, to, nanos) in [
        ("200ms", "250ms", 50_000_000),
        ("250ms", "290ms", 40_000_000),
    ] {
        let connection = &report(&[&capture, "--from", from, "--to", to])[0];
        let cores = items(&connection["counters"])
            .iter()
            .filter(|counter| counter["name"] == "Core use");
        let used: Vec<_> = cores
            .map(|core| core["raw_sum"].as_u64().unwrap())
            .collect();
        let threads = items(&connection["threads"])
            .iter()
            .filter_map(|thread| thread["cpu_ns"].as_u64());
        assert!(used.iter().all(|used| *used <= nanos), "{used:?}");
        assert_eq!(used.iter().sum::<u64>(), threads.sum::<u64>());
    }
}

#[test]
#[ignore = "needs captures with gator's XML"]
fn a_target_that_learns_its_name_late_keeps_one_in_csv() {
    let capture = project("../shared/captures/profiles/cnn-9.7.2.apc");
    let csv = succeed(&["export", &capture, "-o", "-"]);
    let names = csv.lines().skip(1).map(|row| row.split(',').nth(2));
    assert_eq!(std::collections::BTreeSet::from_iter(names).len(), 1);
}

#[test]
#[ignore = "needs captures with gator's XML"]
fn totals_of_a_threads_whole_life_are_left_out_of_a_part() {
    let capture = project("../shared/captures/profiles/hot-9.7.2.apc");
    assert!(succeed(&["report", &capture, "--full"]).contains("CPU Clock [1]"));
    let part = succeed(&[
        "report", &capture, "--full", "--from", "500ms", "--to", "750ms",
    ]);
    assert!(
        !part.contains("CPU Clock [") && part.contains("Left out, because gatord gives only"),
        "{part}"
    );
}

#[test]
fn an_export_that_the_part_leaves_empty_says_so() {
    let errors = fail(
        &[
            "export",
            &vww(),
            "--skip",
            "99",
            "--format",
            "layers",
            "-o",
            "-",
        ],
        1,
    );
    assert!(
        errors.contains("no layer timings when counted without the first 99"),
        "{errors}"
    );
}

#[test]
#[ignore = "needs captures with gator's XML"]
fn a_data_file_that_is_joined_to_itself_keeps_its_rates() {
    let scratch = Scratch::new();
    let folder = shared("local-9.7.2.apc");
    for name in ["captured.xml", "events.xml"] {
        scratch.write(name, read(format!("{folder}/{name}")));
    }
    let joined = scratch.write("0000000000", read(format!("{folder}/0000000000")).repeat(2));
    let [once, twice] = [folder, joined].map(|capture| {
        let counters = report(&[capture])[0]["counters"].clone();
        items(&counters)
            .iter()
            .filter_map(|counter| counter["rate_per_s"].as_f64())
            .collect::<Vec<_>>()
    });
    assert!(once.iter().any(|rate| *rate > 0.0) && once.len() == twice.len());
    for (once, twice) in once.iter().zip(twice) {
        assert!((twice - once).abs() <= 0.1 * once, "{once} {twice}");
    }
}

#[test]
fn a_timeline_without_a_network_says_so() {
    let stream = read(vww());
    let opening = gatorscope::wire::Framing::ArmnnLittle
        .packets(&stream)
        .take(4);
    let scratch = Scratch::new();
    let file = scratch.write("opening", opening.collect::<Vec<_>>().concat());
    assert!(succeed(&["report", &file]).contains("described no network"));
    assert!(!succeed(&["report", &vww()]).contains("described no network"));
}
