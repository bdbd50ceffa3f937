//! Functions from our own sampler: what ran between inferences, what caused page faults, and where threads waited.

use std::process::Command;

use gatorscope::capture::Input;
use gatorscope::engine::Engine;
use gatorscope::query::functions::{Functions, Within};
use gatorscope::ui::Theme;
use serde_json::Value;

use crate::support::*;

/// A camera pipeline with a slow resize, a leak and a lock stall, as `root` or as an ordinary `user`.
fn recording(who: &str) -> String {
    data(&format!("sampler/camera-{who}.pcapng.gz"))
}

fn console(who: &str, width: u16, height: u16) -> Console {
    Console::new(
        &load(&[recording(who)], HISTORY).into_shared(),
        width,
        height,
    )
}

#[track_caller]
fn assert_near(ours: &Value, factor: f64, truth: &Value) {
    let ratio = ours.as_f64().unwrap() * factor / truth.as_f64().unwrap();
    assert!((0.9..1.1).contains(&ratio), "{ours} against {truth}");
}

#[test]
fn functions_have_the_costs_that_the_program_measured_itself() {
    for who in ["root", "user"] {
        let truth = json(data(&format!("sampler/camera-{who}.json")));
        let ours = report(&[recording(who)]).remove(0);
        let function = |name| item_with(&ours["functions"], "short_name", name);

        assert_near(
            &function("resize_frame")["total"],
            1e6,
            &truth["resize_cpu_ns"],
        );
        assert_near(
            &function("pool_kernel")["total"],
            1e6,
            &truth["pool_cpu_ns"],
        );
        // Each of 30 frames keeps 512 KiB.
        assert_near(
            &function("keep_frame")["page_faults"],
            4096.0,
            &(30 * 512 * 1024).into(),
        );
        match who {
            "root" => assert_near(&function("publish")["wait_ns"], 1.0, &truth["publish_ns"]),
            _ => assert_eq!(function("main")["wait_ns"], Value::Null),
        }

        let blend = item_with(&ours["functions"], "name", "blend");
        assert_eq!(blend["inlined"], true);
        assert_eq!(blend["file"], "camera_app.cpp");
        assert_eq!(blend["line"], 60);
        assert_eq!(function("resize_frame")["inlined"], false);
        assert!(function("resize_frame")["self"].as_u64().unwrap() < 5);
        assert!(
            !ours["function_caveats"]
                .to_string()
                .contains("frame-pointer")
        );
    }
}

#[test]
fn the_report_leads_with_each_cause() {
    let first_row = |text: &str, heading: &str| {
        let (_, section) = text.split_once(&format!("\n{heading}\n")).unwrap();
        let row = section.lines().nth(3).unwrap().split_whitespace();
        Vec::from_iter(row.take(4)).join(" ")
    };
    let text = succeed(&["report", &recording("root"), "--full"]);
    for (heading, row) in [
        (
            "What ran between inferences",
            "blend (inlined) camera_app.cpp:60 resize_frame",
        ),
        (
            "What caused page faults",
            "keep_frame camera_app.cpp:77 main camera-app",
        ),
        (
            "Where threads waited between inferences",
            "publish camera_app.cpp:85 main camera-app",
        ),
    ] {
        assert_eq!(first_row(&text, heading), row, "{text}");
    }
    assert!(succeed(&["report", &recording("user")]).contains("That needs root"));
}

#[test]
fn each_ranking_and_the_flame_graph_look_as_they_did() {
    for (width, height) in [(80, 24), (150, 40)] {
        let mut console = console("root", width, height);
        for (name, keys) in [
            ("between", "6w"),
            ("faults", "0c"),
            ("waits", "c"),
            ("flame", "cF"),
        ] {
            insta::assert_snapshot!(
                format!("{name}_{width}x{height}"),
                console.press(keys).text()
            );
        }
    }
}

#[test]
fn keys_choose_the_metric_the_phase_the_code_and_the_threads() {
    let mut console = console("root", 120, 24);
    let mut first_after = |keys: &str| {
        console.press(keys).press("y");
        console.copied.pop().unwrap()
    };
    assert_eq!(first_after("6w"), "blend");
    assert!(first_after("0c").contains("keep_frame"));
    assert!(first_after("u").contains("memset"));
    assert!(first_after("c").contains("publish"));
    // Among all threads, the idle ones have waited longest.
    assert!(!first_after("\x1b").contains("publish"));

    console
        .press("0www")
        .shows("start-up")
        .press("/pool_kernel\r")
        .shows("No function matches");
    console
        .press("0/module:[kernel]\r")
        .lacks("No function matches");
    console
        .press("u")
        .shows("without the kernel")
        .shows("No function matches");
    console
        .press("0cb")
        .shows("page faults")
        .press("0P")
        .shows("Processes");
    console.press("\r").shows("process camera-app[");
}

#[test]
fn the_applications_view_has_no_rows_of_zeros_and_says_what_it_charges() {
    let mut console = console("root", 80, 24);
    console.press("6").shows("c rank  w phase  u which code");
    console
        .press("c")
        .shows("About 4.44k page faults. Library time counts for its callers.")
        .lacks(" 0.0%");
    console.press("/__libc_start_main\r").shows("libc.so.6");
    // A sentence that is too long for one line is wrapped.
    console.press("\x1buu").shows("callers.");
}

#[test]
fn an_ordinary_user_is_told_what_waits_need() {
    console("user", 80, 24)
        .press("6cc")
        .shows("That needs root")
        .press("c")
        .shows("by CPU time");
}

#[test]
fn the_flame_graph_merges_threads_and_narrow_boxes_and_needs_no_colour() {
    let theme = Theme {
        colour: false,
        ascii: true,
        blocks: false,
    };
    let engine = load(&[recording("root")], HISTORY).into_shared();
    let mut console = Console::themed(&engine, 200, 24, theme);
    let text = console.press("6F").text();
    assert_eq!(text.matches("|worker (thread)").count(), 1, "{text}");
    console
        .shows("*resize_frame")
        .shows("|start_thread")
        .shows("#kernel");

    // A search reaches a box that was merged.
    console.press("/malloc\rn").shows("zoomed to");
}

#[test]
fn a_stack_is_whole_before_its_places_have_arrived() {
    let mut engine = Engine::new(HISTORY, None);
    let mut deepest_unnamed = 0;
    let input = Input::open(recording("root").as_ref(), None).unwrap();
    let replayed = input.replay(&mut |record| {
        let flow = engine.replay(record);
        if deepest_unnamed == 0
            && let Some(data) = engine.targets.iter().next()
        {
            let functions = Functions::of(data);
            let all = Within::default();
            let is_unknown = |id| &*functions.function(id).name == "[unknown]";
            if functions.rows(&all).iter().all(|row| is_unknown(row.id)) {
                let flame = functions.flame(&all, &data.threads);
                deepest_unnamed = flame.iter().map(|node| node.depth).max().unwrap();
            }
        }
        flow
    });
    replayed.unwrap();
    assert!(deepest_unnamed > 5, "{deepest_unnamed}");
}

/// Half of its time is in `work`, and half in the kernel.
const PROGRAM: &str = "#include <time.h>
#include <sys/random.h>
static volatile unsigned long sink;
static inline __attribute__((always_inline)) void step(void) { for (int i = 0; i < 1000000; i++) sink += i; }
static __attribute__((noinline)) void work(void) { while (clock() < CLOCKS_PER_SEC / 5) step(); }
int main(void) {
    static char bytes[1 << 20];
    work();
    while (clock() < 2 * CLOCKS_PER_SEC / 5) sink += getrandom(bytes, sizeof bytes, 0);
}
";

#[test]
#[ignore = "needs g++"]
fn a_stripped_program_is_named_later_by_its_build_id() {
    let (scratch, folder) = (Scratch::new(), Scratch::new());
    let (source, program) = (scratch.write("p.c", PROGRAM), scratch.path("prog"));
    output(Command::new("gcc").args(["-O2", "-g", &source, "-o", &folder.path("prog")]));
    output(Command::new("strip").args([&folder.path("prog"), "-o", &program]));
    let path = scratch.path("run.pcapng");
    succeed(&[&["--stacks"], &recording_over(&path, &[&program])[..]].concat());
    std::fs::remove_file(&program).unwrap();

    let bare = report(&[&path]).remove(0);
    let caveats = bare["function_caveats"].to_string();
    assert!(
        caveats.contains("Symbols are missing from prog"),
        "{caveats}"
    );
    // The system's debug files are too slow to read while the program runs.
    assert_eq!(
        item_with(&bare["functions"], "module", "libc.so.6")["line"],
        Value::Null
    );
    let has_kernel = items(&bare["functions"])
        .iter()
        .any(|row| row["module"] == "[kernel]");
    assert_eq!(
        caveats.contains("not sampled for an ordinary user"),
        !has_kernel,
        "{caveats}"
    );

    let named = report(&[&path, "--symbols", &folder.path("")]).remove(0);
    let step = item_with(&named["functions"], "name", "step");
    assert_eq!((&step["inlined"], &step["line"]), (&true.into(), &4.into()));
    assert_near(
        &item_with(&named["functions"], "name", "work")["total"],
        1.0,
        &200.into(),
    );
}

#[test]
#[ignore = "needs g++"]
fn a_key_starts_and_stops_sampling() {
    let scratch = Scratch::new();
    let source = scratch.write(
        "p.c",
        "void spin_here(void) { for (;;); } int main(void) { spin_here(); }",
    );
    let program = scratch.path("prog");
    output(Command::new("gcc").args([&source, "-o", &program]));
    Terminal::start(&["-n", &unique_name(), "--", &program])
        .shows("Process")
        .press("6")
        .shows("Press S to start or stop")
        .press("S")
        .shows("spin_here")
        .press("S")
        .shows("stopped sampling")
        .press("q")
        .exit_code();
}

#[test]
#[ignore = "needs Python's perfetto package"]
fn a_trace_has_the_threads_and_the_stacks_of_the_folded_export() {
    let scratch = Scratch::new();
    let (input, trace) = (recording("root"), scratch.path("out.pftrace"));
    succeed(&["export", &input, "-o", &trace]);
    let python = std::env::var("PERFETTO_PYTHON").unwrap_or("python3".into());
    let found = output(Command::new(python).args([&project("tests/read_trace.py"), &trace]));
    let found: Value = serde_json::from_str(&found).unwrap();

    let folded = succeed(&["export", &input, "--format", "folded", "-o", "-"]);
    assert!(folded.contains(";main;resize_frame;blend "), "{folded}");
    let stacks = folded.lines().map(|line| {
        let (stack, samples) = line.rsplit_once(' ').unwrap();
        (stack, samples.parse::<u64>().unwrap())
    });
    assert_eq!(found["samples"], Value::from_iter(stacks));
    let threads = found["threads"].as_object().unwrap();
    assert_eq!(threads.values().filter(|name| *name == "worker").count(), 2);
}
