//! Which layer is slow, and why, on the screen.

use gatorscope::engine::Live;
use gatorscope::model::NetworkId;

use crate::support::*;

fn layers_of(name: &str, width: u16, height: u16) -> Console {
    let mut console = Console::new(
        &load(&[model_capture(name)], HISTORY).into_shared(),
        width,
        height,
    );
    console.press("3");
    console
}

#[test]
fn the_answer_its_totals_and_one_layer_look_as_they_did() {
    for (width, height) in [(80, 24), (150, 40)] {
        let mut console = layers_of("vww-23.08.target.bin", width, height);
        for (name, keys) in [("answer", ""), ("kinds", "v"), ("layer", "v\r")] {
            insta::assert_snapshot!(
                format!("{name}_{width}x{height}"),
                console.press(keys).text()
            );
        }
    }
    insta::assert_snapshot!("gpu_80x24", layers_of("synthetic-gpu.txt", 80, 24).text());
}

#[test]
fn constants_are_one_row_until_they_are_asked_for() {
    let mut console = layers_of("vww-23.08.target.bin", 80, 24);
    console
        .press("\tG\r")
        .shows("constants)")
        .lacks("Constant:");
    console
        .press("gj\r")
        .shows("/kind:Constant")
        .shows("Constant:");
}

#[test]
fn a_filter_and_a_total_each_list_their_layers() {
    let mut console = layers_of("vww-23.08.target.bin", 80, 24);
    console
        .press("z/DEPTHWISE\r")
        .shows("│DepthwiseConv2D:0:13 ")
        .lacks("│Conv2D:0:6 ");
    console.press("/nonesuch\r").shows("No layer matches");
    console
        .press("\x1bv\r")
        .shows("/kind:Conv2D")
        .shows("│Conv2D:0:2 ")
        .lacks("│Depthwise");
    console.press("b").shows("By backend").shows("100.0%");
}

#[test]
fn a_filter_narrows_the_totals_where_they_are() {
    let mut console = layers_of("vww-23.08.target.bin", 80, 24);
    console
        .press("zv/depth")
        .shows("By kind ─ /depth")
        .lacks("│Conv2D  ");
    console.press("\r\x1b").shows("By kind").shows("│Conv2D  ");
    console
        .press("o")
        .shows("By kind")
        .shows("totals cannot be sorted");
    console.press("/nonesuch\r").shows("No kind matches");
    console
        .press("\x1b/depth\r\r")
        .shows("/kind:DepthwiseConv2D");
}

#[test]
fn an_open_layer_leads_to_its_neighbours() {
    let mut console = layers_of("vww-23.08.target.bin", 80, 24);
    console
        .press("/Conv2D:0:10\r\r")
        .shows("│Conv2D:0:10 ")
        .shows("from   DepthwiseConv2D:0:9");
    console
        .press("l")
        .shows("│Conv2D:0:10:RELU ")
        .press("l")
        .shows("│DepthwiseConv2D:0:11 ");
    console
        .press("h\r")
        .shows("│Conv2D:0:10 ")
        .press("\x1b")
        .shows("╭ Latency");
}

#[test]
fn starting_afresh_leaves_the_capture_whole() {
    let rows = |count| vec![vec![10, 2000, 30]; count];
    let [early, all] = [5, 8].map(|count| packets::timeline(&["in", "work", "out"], &rows(count)));
    let mut rig = Rig::new(Live::default());
    let conn = rig.connect(&early);
    let mut console = Console::new(&rig.engine, 100, 30);
    console
        .press("3")
        .shows("5 inferences")
        .press("c")
        .shows("since the reset")
        .shows("0 inferences");

    rig.feed(conn, &all[early.len()..]);
    console
        .shows("3 inferences")
        .press(":inference 2\r")
        .shows("Inference 2 ");
    let stored = only(&rig.engine.lock())
        .profile
        .table(NetworkId(0))
        .unwrap();
    assert_eq!(stored.inferences.runs, 8);
    console
        .press("0")
        .shows("8 inferences")
        .lacks("since the reset");
}

#[test]
fn a_network_too_large_for_a_keystroke_is_added_up_by_a_job() {
    let names = Vec::from_iter((0..700).map(|layer| format!("layer_{layer}")));
    let rows = [3, 1, 2].map(|times| Vec::from_iter((0..700).map(|layer| times * layer)));
    let mut rig = Rig::new(Live::default());
    rig.connect(&packets::timeline(&names, &rows));
    Console::new(&rig.engine, 100, 30)
        .press("3")
        .shows("to 699 ns.");
}

#[test]
fn a_profile_opens_on_its_layers() {
    let mut terminal = Terminal::start(&["open", &model_capture("kws-23.08.json")]);
    terminal
        .shows("layers tie for slowest")
        .press("z")
        .shows("Optimised in")
        .press("z");
    assert_eq!(
        terminal
            .press("\r")
            .shows("Distribution")
            .press("q")
            .exit_code(),
        0
    );
}

#[test]
fn a_part_is_shown_and_exports_keep_to_it_while_recordings_keep_everything() {
    let folder = Scratch::new();
    let [csv, recording] = ["rows.csv", "all.pcapng"].map(|name| folder.path(name));
    let mut terminal = Terminal::start(&[
        "open",
        "--skip",
        "2",
        &model_capture("vww-23.08.target.bin"),
    ]);
    terminal
        .shows("╭ Layers")
        .shows("without the first 2 inferences");
    terminal.press("3").shows("4 inferences at");
    terminal
        .press("+")
        .shows("only ")
        .press("-")
        .until(|screen| !screen.contains("only "));
    terminal
        .press(&format!(":export {csv} --format layers\r"))
        .shows("rows.csv from");
    terminal
        .press(&format!(":save {recording}\r"))
        .shows("all.pcapng from");

    let mut reader = csv::Reader::from_path(&csv).unwrap();
    let column = reader
        .headers()
        .unwrap()
        .iter()
        .position(|name| name == "inference")
        .unwrap();
    let mut numbers = Vec::from_iter(reader.records().map(|row| row.unwrap()[column].to_owned()));
    numbers.dedup();
    assert_eq!(numbers, ["3", "4", "5", "6"]);
    assert_eq!(report(&[recording])[0]["inferences"], 6);
}

#[test]
#[ignore = "needs the shared models"]
fn a_model_says_what_a_layer_computes() {
    let model = project("../shared/models/vww_96_int8.tflite");
    let mut terminal = Terminal::start(&[
        "open",
        "--model",
        &model,
        &model_capture("vww-23.08.target.bin"),
    ]);
    terminal.shows("vww_96_int8").shows("rate");
    terminal
        .press("/Conv2D:0:0\r\r")
        .shows("1x96x96x3 to 1x48x48x8")
        .shows("kernel 3x3, stride 2x2")
        .shows("498k MACs at");
}
