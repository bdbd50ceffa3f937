//! The output of LiteRT's `benchmark_model`, in each of its layouts.

use gatorscope::store::Retention;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

const REGULAR: &str = "Operator-wise Profiling Info for Regular Benchmark Runs:\n";

fn sample(name: &str) -> String {
    data(&format!("litert/{name}.txt"))
}

fn text(name: &str) -> String {
    String::from_utf8(read(sample(name))).unwrap()
}

fn of_text(text: impl AsRef<[u8]>) -> Value {
    report(&[Scratch::new().write("log", text)]).remove(0)
}

/// Each layer's name, kind, backend and microseconds, in run order, as the export of layers has them.
fn layers(text: &str) -> Vec<String> {
    let scratch = Scratch::new();
    let exported = run(&[
        "export",
        &scratch.write("log", text),
        "-o",
        "-",
        "--format",
        "layers",
    ]);
    assert!(
        exported.errors.contains("only each layer's average"),
        "{}",
        exported.errors
    );
    let rows = csv::Reader::from_reader(exported.out.as_bytes()).into_records();
    let line = |row: csv::StringRecord| {
        let micros = row[10].parse::<f64>().unwrap() / 1e3;
        format!("{} | {} | {} | {micros:.0}", &row[3], &row[4], &row[5])
    };
    rows.map(|row| line(row.unwrap())).collect()
}

fn notes(connection: &Value) -> &str {
    item_with(&connection["findings"], "kind", "averages")["message"]
        .as_str()
        .unwrap()
}

/// A graph's tables as releases 2.10 to 2.20 print them. A row is its type, milliseconds a call, calls and name.
fn tables(runs: u64, rows: &[(&str, f64, u64, &str)]) -> String {
    let total: f64 = rows
        .iter()
        .map(|(_, ms, calls, _)| ms * *calls as f64)
        .sum();
    let mut table = String::from(
        "\t[node type]\t  [first]\t [avg ms]\t     [%]\t  [cdf%]\t  [mem KB]\t[times called]\t[Name]\n",
    );
    let mut cdf = 0.0;
    for (kind, ms, calls, name) in rows {
        let percent = 100.0 * ms * *calls as f64 / total;
        cdf += percent;
        table += &format!(
            "\t{kind:>40}\t{ms:9.3}\t{ms:9.3}\t{percent:7.3}%\t{cdf:7.3}%\t     0.000\t{calls:9}\t{name}\n"
        );
    }
    let (bar, count, micros) = ("=".repeat(30), rows.len(), total * 1e3);
    format!(
        "{bar} Run Order {bar}\n{table}\n{bar} Top by Computation Time {bar}\n{table}\n\
         Number of nodes executed: {count}\n{bar} Summary by node type {bar}\n\
         \t[Node type]\t[count]\t[avg ms]\t[avg %]\t[cdf %]\t[mem KB]\t[times called]\n\
         \t{}\t1\t{total:.3}\t100.000%\t100.000%\t0.000\t1\n\n\
         Timings (microseconds): count={runs} curr={micros:.0}(all same)\nMemory (bytes): count=0\n{count} nodes observed\n\n",
        rows[0].0
    )
}

#[test]
fn text_and_csv_give_a_convolution_of_3_ms_and_a_softmax_of_1_ms() {
    let case =
        |name| String::from_utf8(read(data(&format!("cases/litert-operators.{name}")))).unwrap();
    let softmax = "scores | Softmax | LiteRT | 1000";
    assert_eq!(
        layers(&case("txt")),
        ["stem | Conv2D | LiteRT | 3000", softmax]
    );
    assert_eq!(
        layers(&case("csv")),
        [
            "Convolution (NHWC, F32) IGEMM #0 | Conv2D | XNNPACK | 3000",
            softmax
        ]
    );
    assert_eq!(of_text(case("txt"))["networks"][0]["runs"], 50);

    let quoted = case("csv").replace(',', "\",\"");
    for saved in [quoted, case("csv").replace(',', "\t")] {
        assert_eq!(layers(&saved), layers(&case("csv")));
    }

    let csv = of_text(case("csv"));
    assert_eq!(
        json!([csv["networks"][0]["runs"], csv["networks"][0]["mean_ns"]]),
        json!([null, 4_000_000])
    );
    assert!(notes(&csv).contains("an unknown number of runs"));
}

#[test]
fn a_real_log_gives_its_inferences_load_time_and_memory_and_each_operator_once() {
    let connection = report(&[sample("mobilenet-2.8")]).remove(0);
    let expected = json!({
        "name": "network 1, mobilenet_v1_1.0_224.tflite", "title": "31 layers on LiteRT", "only_averages": true,
        "runs": 50, "mean_ns": 2_950_340_000_u64, "min_ns": 2_727_568_000_u64, "worst_ns": 3_189_954_000_u64,
        "std_ns": 109_798_000, "first_ns": 3_512_391_000_u64, "load_ns": 17_187_000, "memory_growth_bytes": 48_324_568,
        "median_ns": null, "p99_ns": null, "steady": null, "peak_memory_bytes": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(connection["networks"][0].get(field), Some(value), "{field}");
    }
    assert_eq!(
        json!([connection["protocol"], connection["inferences"]]),
        json!(["litert-profile", 50])
    );
    assert_eq!(finding_kinds(&connection), ["averages"]);

    // LiteRT's own summary by type has 15 of these, with 2651.853 ms.
    let kind = item_with(&connection["kinds"], "kind", "Conv2D");
    assert_eq!(kind["layers"], 15);
    assert!((kind["total_ns"].as_u64().unwrap() / 50).abs_diff(2_651_853_000) < 15_000);

    let slowest = &connection["layers"][0];
    assert_eq!(
        json!([slowest["name"], slowest["mean_ns"], slowest["runs"]]),
        json!([
            "MobilenetV1/MobilenetV1/Conv2d_5_pointwise/Relu6",
            277_374_000,
            50
        ])
    );
    for unknown in ["first_ns", "min_ns", "median_ns", "p99_ns", "worst_ns"] {
        assert_eq!(slowest.get(unknown), None);
    }
}

#[test]
fn neither_the_report_nor_the_screen_shows_a_spread_that_the_log_lacks() {
    let file = sample("mobilenet-2.8");
    let mut views = vec![succeed(&["report", &file])];
    let mut console = Console::new(&load(&[&file], HISTORY).into_shared(), 150, 40);
    views.push(console.press("3").shows("Average inference").text());
    views.push(console.press("\r").shows("50 runs: mean 277 ms.").text());
    for view in views {
        assert!(
            view.contains("only each layer's average, over 50 runs"),
            "{view}"
        );
        for word in ["median", "p99", "fastest run", "Distribution"] {
            assert!(!view.contains(word), "{word} in {view}");
        }
    }
    let mut console = Console::new(&load(&[&file], HISTORY).into_shared(), 80, 24);
    insta::assert_snapshot!(console.press("3").text());
    console.press("ooooooooooooOwm+l0vb").shows("By backend");
}

#[test]
fn litert_2_sums_its_calls_over_all_runs() {
    let built_in = layers(&text("kws-2.3"));
    assert_eq!(built_in.len(), 13);
    assert_eq!(
        built_in[..2],
        [
            "Conv2D:0:0 | Conv2D | LiteRT | 33",
            "DepthwiseConv2D:0:1 | DepthwiseConv2D | LiteRT | 38"
        ]
    );

    let xnnpack = layers(&text("kws-xnnpack-2.3"));
    assert_eq!(
        xnnpack[0],
        "Convolution (NHWC, QC8) IGEMM #0 | Conv2D | XNNPACK | 91"
    );
    // This row is of two operators, which took 7 us on average.
    assert_eq!(
        xnnpack[2],
        "Fully Connected (NC, QS8, QC8W) GEMM #2 | FullyConnected | XNNPACK | 13"
    );
    let connection = report(&[sample("kws-xnnpack-2.3")]).remove(0);
    assert_eq!(connection["networks"][0]["runs"], 50);
    assert!(
        notes(&connection).contains("XNNPACK runs, here in 1 layer"),
        "{}",
        notes(&connection)
    );

    let results = "INFO: count=9 first=900 curr=170 min=160 max=900 avg=250 std=200 p5=160 median=171 p95=900\n\
                   INFO: count=41 first=170 curr=170 min=160 max=300 avg=180 std=20 p5=161 median=172 p95=250\n\
                   ========== BENCHMARK RESULTS ==========\nINFO: [benchmark_litert_model.h:119] Peak memory:          12.50 MB\n";
    let network = &of_text(results.to_owned() + &text("kws-xnnpack-2.3"))["networks"][0];
    assert_eq!(
        json!([
            network["runs"],
            network["first_ns"],
            network["median_ns"],
            network["peak_memory_bytes"]
        ]),
        json!([41, 900_000, 172_000, 13_107_200])
    );
}

#[test]
fn a_loops_operators_take_its_place() {
    let real = layers(&text("loop-2.3"));
    assert!(
        real.len() == 8 && !real.concat().contains("While"),
        "{real:?}"
    );
    assert_eq!(
        real[5],
        "Fully Connected (NC, F32) GEMM #1 | FullyConnected | XNNPACK | 514"
    );

    let subgraph = |index, tables: String| {
        format!(
            "Subgraph (index: {index}) profile:\n{}",
            tables.replace("Timings", &format!("Subgraph (index: {index}) Timings"))
        )
    };
    let log = [
        "Profiling Info for Benchmark Initialization:\nPrimary graph profile:\n".into(),
        tables(1, &[("AllocateTensors", 9.0, 1, "AllocateTensors/0")]),
        subgraph(
            1,
            tables(1, &[("AllocateTensors", 9.0, 1, "AllocateTensors/1")]),
        ),
        format!("INFO: {REGULAR}Primary graph profile:\n"),
        tables(
            50,
            &[
                ("ADD", 1.0, 1, "[a]:0"),
                ("WHILE", 7.0, 1, "[b, c]:1"),
                ("TANH", 2.0, 1, "[d]:2"),
            ],
        ),
        subgraph(1, tables(50, &[("MUL", 0.5, 10, "[body]:0")])),
        subgraph(2, tables(10, &[("SUB", 5.0, 1, "[rare branch]:0")])),
    ]
    .concat();
    assert_eq!(
        layers(&log),
        [
            "a | Add | LiteRT | 1000",
            "body | Mul | LiteRT | 5000",
            "rare branch | Sub | LiteRT | 1000",
            "d | TANH | LiteRT | 2000"
        ]
    );
    let connection = of_text(log);
    let [network] = items(&connection["networks"]) else {
        panic!("{connection}");
    };
    assert_eq!(
        json!([network["mean_ns"], network["outside_layers_ns"]]),
        json!([10_000_000, 50_000_000])
    );
}

#[test]
fn a_delegates_own_rows_take_the_place_of_its_nodes() {
    let node = |ms, name| ("TfLiteXNNPackDelegate", ms, 1, name);
    let graph = tables(
        50,
        &[
            node(3.0, "[x]:9"),
            ("PACK", 1.0, 1, "[p]:3"),
            node(2.0, "[y]:10"),
        ],
    );
    let with_section = |scale: f64| {
        let rows = [
            (
                "DelegateOpInvoke",
                2.0 * scale,
                1,
                "Delegate/Convolution (NHWC, F32) IGEMM:0",
            ),
            (
                "DelegateOpInvoke",
                0.9 * scale,
                1,
                "Delegate/Convolution (NHWC, F32) DWConv:1",
            ),
            (
                "DelegateOpInvoke",
                1.9 * scale,
                1,
                "Delegate/Softmax (NC, F32):0",
            ),
        ];
        format!("{REGULAR}{graph}Delegate internal: \n{}", tables(50, &rows))
    };
    assert_eq!(
        layers(&with_section(1.0)),
        [
            "Convolution (NHWC, F32) IGEMM #0 | Conv2D | XNNPACK | 2000",
            "Convolution (NHWC, F32) DWConv #1 | DepthwiseConv2D | XNNPACK | 900",
            "p | Pack | LiteRT | 1000",
            "Softmax (NC, F32) #0 | Softmax | XNNPACK | 1900",
        ]
    );
    assert_eq!(
        of_text(with_section(1.0))["networks"][0]["mean_ns"],
        6_000_000
    );

    // A delegate that counts cycles keeps its nodes.
    assert_eq!(
        layers(&with_section(800.0))[0],
        "x | TfLiteXNNPackDelegate | XNNPACK | 3000"
    );
    assert!(notes(&of_text(with_section(800.0))).contains("own table is left out"));

    let add = ("Add (ND, QS8)", 0.7, 4, "Delegate/Add (ND, QS8):0");
    let both = tables(50, &[node(3.0, "[x]:9"), add]);
    assert_eq!(layers(&both), ["Add (ND, QS8) #0 | Add | XNNPACK | 2800"]);
    assert_eq!(of_text(both)["networks"][0]["mean_ns"], 2_800_000);
}

#[test]
fn the_oldest_layout_has_no_calls_and_percentages_that_do_not_add_up() {
    let log = "count=1 curr=9000\n\ncount=50 first=5100 curr=5000 min=4900 max=6000 avg=5000 std=80\n\n\
               ============================== Run Order ==============================\n\
               \t[node type]\t[start]\t[first]\t[avg ms]\t[%]\t[cdf%]\t[mem KB]\t[times called]\t[Name]\n\
               \tCONV_2D\t0.000\t4.000\t4.000\t1.600%\t1.600%\t0.000\t0\t[net/Relu6]\n\
               \tSOFTMAX\t4.000\t1.000\t1.000\t0.400%\t2.000%\t0.000\t0\t[net/out:0]\n\n\
               Timings (microseconds): count=50 first=5100 curr=5000 min=4900 max=6000 avg=5000 std=80\n\n\
               Average inference timings in us: Warmup: 9000, Init: 700, no stats: 5000\n";
    assert_eq!(
        layers(log),
        [
            "net/Relu6 | Conv2D | LiteRT | 4000",
            "net/out:0 | Softmax | LiteRT | 1000"
        ]
    );
    let network = &of_text(log)["networks"][0];
    assert_eq!(
        json!([network["load_ns"], network["first_ns"]]),
        json!([700_000, 9_000_000])
    );
}

#[test]
fn it_reads_alike_however_it_was_saved() {
    let clean = text("mobilenet-2.8");
    let expected = of_text(&clean);
    let prefixed =
        |prefix| String::from_iter(clean.lines().map(|line| format!("{prefix}{line}\n")));
    let as_csv = |separator| {
        let lines = clean.lines().map(|line| match line.strip_prefix('\t') {
            Some(row) if row.contains("[node type]") => {
                "node type, start, first, avg_ms, %, cdf%, mem KB, times called, name"
                    .replace(", ", separator)
            }
            Some(row) => Vec::from_iter(row.split('\t').map(str::trim)).join(separator),
            None => line.into(),
        });
        Vec::from_iter(lines).join("\n")
    };
    let utf16 = format!("\u{feff}{clean}");
    let variants = [
        clean.replace('\n', "\r\n").into_bytes(),
        clean.replace('\t', "    ").into_bytes(),
        prefixed("05-31 10:31:13.006 21767 21767 I tflite  : ").into_bytes(),
        as_csv(", ").into_bytes(),
        as_csv(";").into_bytes(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        ("100% of 5%\n".repeat(30_000) + &clean).into_bytes(),
    ];
    for (nth, variant) in variants.into_iter().enumerate() {
        assert_eq!(of_text(variant), expected, "variant {nth}");
    }

    let scratch = Scratch::new();
    let saved = scratch.path("saved.pcapng");
    succeed(&["export", &scratch.write("log", &clean), "-o", &saved]);
    assert_eq!(report(&[saved])[0], expected);
}

#[test]
fn each_benchmark_in_a_log_is_a_network_even_without_operators() {
    let whole = text("mobilenet-2.8");
    let (unprofiled, _) = whole.split_once("Profiling Info").unwrap();
    let (failed, _) = whole
        .split_once("Running benchmark for at least 50")
        .unwrap();
    let connection = of_text([&whole, failed, unprofiled, &whole, &text("kws-2.3")].concat());
    let titles = items(&connection["networks"])
        .iter()
        .map(|network| &network["title"]);
    assert_eq!(
        json!(Vec::from_iter(titles)),
        json!([
            "31 layers on LiteRT",
            "0 layers",
            "31 layers on LiteRT",
            "13 layers on LiteRT"
        ])
    );
    assert!(
        connection["findings"][1]["message"]
            .as_str()
            .unwrap()
            .contains("--enable_op_profiling")
    );
    assert!(fail(&["report", &Scratch::new().write("log", failed)], 1).contains("LiteRT"));
}

#[test]
fn a_table_that_lacks_rows_says_so() {
    let whole = text("mobilenet-2.8");
    let row = whole.lines().find(|line| line.ends_with("]:7")).unwrap();
    for (damaged, kinds) in [
        (
            whole[..whole.find(row).unwrap()].to_owned(),
            &["cut-off"][..],
        ),
        (whole.replace(row, ""), &["missing"]),
        (
            whole.replace(row, &row.replace("19.039", "oops")),
            &["malformed", "missing"],
        ),
        (
            whole.replace("Note:", "Warning: Dropping ProfileBuffer event.\n"),
            &["missing"],
        ),
    ] {
        let connection = of_text(damaged);
        assert_eq!(finding_kinds(&connection)[1..], *kinds);
    }
    let moved = of_text(
        "node type, avg_ms, first, %, cdf%, mem KB, times called, name\nADD, 1, 2, 100%, 100%, 0, 1, [a]:0",
    );
    assert_eq!(
        json!([finding_kinds(&moved), moved["layers"]]),
        json!([["malformed"], []])
    );
}

#[test]
fn it_is_a_side_of_a_comparison_whatever_is_skipped() {
    let [armnn, litert] = [model_capture("kws-23.08.json"), sample("kws-2.3")];
    let compared = succeed(&["compare", &armnn, &litert, "--skip", "1", "--json"]);
    assert!(compared.contains("DepthwiseConv2D:0:1"), "{compared}");
    for litert in ["kws-2.3", "kws-xnnpack-2.3"].map(sample) {
        let compared = succeed(&["compare", &armnn, &litert, "--json"]);
        let compared: Value = serde_json::from_str(&compared).unwrap();
        let layers = items(&compared["networks"][0]["layers"]).iter();
        let paired = layers.filter(|it| it["before_ns"].is_u64() && it["after_ns"].is_u64());
        let old_name = |it: &Value| {
            it["before_name"]
                .as_str()
                .or(it["name"].as_str())
                .unwrap()
                .to_owned()
        };
        let convolutions = paired
            .map(old_name)
            .filter(|name| name.contains("Conv2D") && !name.ends_with("RELU"));
        assert_eq!(convolutions.count(), 9, "{compared}");
    }
    assert_eq!(
        report(&[&litert, "--skip", "1", "--from", "1s"])[0]["layers"],
        report(&[litert])[0]["layers"]
    );
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_damage_causes_a_panic(
        name in prop::sample::select(vec!["mobilenet-2.8", "loop-2.3"]),
        damage in prop::collection::vec((any::<prop::sample::Index>(), "[%\\[\\]:,;\n\t0-9e.-]{0,4}|e300|é"), 1..40),
    ) {
        let mut text = text(name).into_bytes();
        for (place, insertion) in damage {
            let at = place.index(text.len());
            text.splice(at..=at, insertion.into_bytes());
        }
        text.extend(read(data("cases/litert-operators.txt")));
        let scratch = Scratch::new();
        let engine = load(&[scratch.write("damaged", text)], Retention::Totals);
        for table in only(&engine).profile.tables() {
            prop_assert!(table.layers.len() <= 64);
        }
    }
}
