//! How quickly the screen answers: under a flood, over a full history, and on a large file.

use std::time::{Duration, Instant};

use crate::inputs::{Input, Kind, MB};
use crate::process::{BINARY, Piped, Terminal, status_of, unique_name};
use crate::{heading, median, row};

fn console(arguments: &[&str]) -> Terminal {
    Terminal::run(&[&[BINARY], arguments].concat(), 120, 40)
}

/// Milliseconds from `keys` until the screen has `text`.
fn paint_time(terminal: &mut Terminal, keys: &str, text: &str) -> f64 {
    let start = Instant::now();
    terminal.press(keys).shows(text);
    start.elapsed().as_secs_f64() * 1e3
}

/// How often its threads have been run at all.
fn wake_ups(pid: u32) -> u64 {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    let tids = threads.map(|thread| {
        thread
            .unwrap()
            .file_name()
            .to_str()
            .unwrap()
            .parse()
            .unwrap()
    });
    tids.map(|tid| {
        status_of(tid, "voluntary_ctxt_switches") + status_of(tid, "nonvoluntary_ctxt_switches")
    })
    .sum()
}

pub fn run() {
    heading(&["What", "Measured"]);
    let name = unique_name();
    let mut terminal = console(&["-n", &name]);
    terminal.shows("Listening");
    let flood = Piped::start(&["target", "-n", &name, "--flood", "100000000000"]);
    terminal.shows("evicted");
    let screens = [("2", "╭ Charts"), ("4", "╭ Bytes"), ("1", "╭ Hex echo")];
    let keys = screens.iter().cycle().take(600).map(|(key, text)| {
        std::thread::sleep(Duration::from_millis(7));
        paint_time(&mut terminal, key, text)
    });
    let mut times: Vec<_> = keys.collect();
    times.sort_by(f64::total_cmp);
    row(&[
        "A key under a flood",
        &format!(
            "median {:.1} ms, 99th percentile {:.1} ms",
            times[300], times[594]
        ),
    ]);
    drop(flood);
    terminal.shows("closed");
    row(&[
        "Peak memory after that flood, at the default 256 MiB",
        &format!("{} MiB", status_of(terminal.pid(), "VmHWM") / 1024),
    ]);

    terminal.press("4").shows("╭ Bytes");
    for query in ["len>100", "counter:9", "counter:4", "dir:in needle"] {
        let took = median(|| {
            terminal
                .press("\x1b")
                .until(|screen| !screen.contains(" match "));
            let start = Instant::now();
            terminal
                .press(&format!("/{query}\r"))
                .until(|screen| screen.contains(" match ") && !screen.contains("… match"));
            start.elapsed().as_secs_f64() * 1e3
        });
        row(&[
            &format!("Filter `{query}` over the full history"),
            &format!("{took:.0} ms"),
        ]);
    }
    terminal
        .press("\x1b")
        .until(|screen| !screen.contains(" match "));
    for text in ["needle", "de ad be ef"] {
        let took = median(|| {
            paint_time(
                terminal.press("k").shows("? keys"),
                &format!("/{text}\r"),
                "no packet has",
            )
        });
        row(&[
            &format!("Search for `{text}`, which is not there"),
            &format!("{took:.0} ms"),
        ]);
    }
    std::thread::sleep(Duration::from_millis(300));
    let before = wake_ups(terminal.pid());
    std::thread::sleep(Duration::from_secs(3));
    row(&[
        "Wake-ups in 3 idle seconds",
        &(wake_ups(terminal.pid()) - before).to_string(),
    ]);
}

/// Each key of the Layers screen, with what it puts on the screen. They end where they began.
const LAYER_KEYS: [(&str, &str); 15] = [
    ("v", "╭ By kind"),
    ("b", "╭ By backend"),
    ("b", "╭ Layers"),
    ("O", "total↑"),
    ("O", "total↓"),
    ("w", "G newest"),
    // The first row is the time outside layers, which Enter cannot open.
    ("j\r", "╭ Distribution"),
    ("\t", "╭ Latency"),
    ("/", "Enter keeps"),
    ("1", "/1 ─"),
    ("\x7f", "layers on "),
    ("\r", "? keys"),
    ("G", "─ newest"),
    ("1", "╭ Hex echo"),
    ("3", "╭ Latency"),
];

/// Keys on a network of 5,000 layers, with enough inferences for each to keep a histogram.
pub fn layers() {
    heading(&["What", "Measured"]);
    let input = Input::of(Kind::Timeline(5000), 400 * MB);
    let mut terminal = console(&["open", input.path()]);
    // The file opens on the Layers screen. Go back, to time the way there.
    terminal.shows("╭ Layers").press("1").shows("╭ Hex echo");
    let first = paint_time(&mut terminal, "3", "╭ Layers");
    let numbers = first + paint_time(&mut terminal, "", "slowest");
    row(&[
        "Going to 5,000 layers",
        &format!("painted in {first:.1} ms, added up in {numbers:.0} ms"),
    ]);

    let mut times = vec![Vec::new(); LAYER_KEYS.len()];
    for _ in 0..21 {
        for ((key, text), times) in LAYER_KEYS.iter().zip(&mut times) {
            std::thread::sleep(Duration::from_millis(7));
            times.push(paint_time(&mut terminal, key, text));
        }
    }
    for times in &mut times {
        times.sort_by(f64::total_cmp);
    }
    let slowest = |rank: usize| times.iter().map(|times| times[rank]).fold(0.0, f64::max);
    row(&[
        "The slowest key on 5,000 layers",
        &format!("median {:.1} ms, worst {:.1} ms", slowest(10), slowest(20)),
    ]);
}

pub fn open() {
    heading(&["Input", "First screen", "All loaded", "Peak memory, MiB"]);
    let inputs: [fn() -> Input; 4] = [
        || Input::of(Kind::Counters(5), MB),
        || Input::of(Kind::Counters(5), 1000 * MB).recorded(),
        || Input::of(Kind::Counters(5), 2000 * MB),
        || Input::of(Kind::Timeline(400), 1000 * MB),
    ];
    for input in inputs.map(std::sync::LazyLock::new) {
        let path = input.path();
        let mut loaded = 0.0;
        let mut peak = 0;
        let first = median(|| {
            let start = Instant::now();
            let mut terminal = console(&["open", path]);
            let first = paint_time(&mut terminal, "", "Inferences run")
                .max(start.elapsed().as_secs_f64() * 1e3);
            // A file goes to the screen that has its answer once it has loaded.
            terminal.until(|screen| screen.contains("╭ Charts") || screen.contains("╭ Layers"));
            loaded = start.elapsed().as_secs_f64();
            peak = status_of(terminal.pid(), "VmHWM") / 1024;
            first
        });
        row(&[
            &input.name,
            &format!("{first:.0} ms"),
            &format!("{loaded:.2} s"),
            &peak.to_string(),
        ]);
    }
}
