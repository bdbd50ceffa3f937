//! What each screen costs at a real application's load: CPU time, and bytes to the terminal.

use std::time::{Duration, Instant};

use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::apps::{TFLITE_APP, app, model, releases};
use crate::process::{BINARY, Terminal, unique_name};
use crate::{heading, row};

const SETTLING: Duration = Duration::from_secs(1);
const MEASURING: Duration = Duration::from_secs(10);

/// The application runs a model of 115 layers without a pause, with every counter and the timeline on.
pub fn run() {
    heading(&[
        "Period",
        "Screen, 160x50",
        "Of a core",
        "kB a second",
        "A key, median",
    ]);
    let program = app(TFLITE_APP, releases().last().unwrap()).remove(0);
    let (model, name) = (model("vww_96_int8"), unique_name());
    for period in ["100ms", "10ms"] {
        let options = ["--timeline", "--select", "all", "--period", period, "--"];
        let program = [&program, "-n", "1000000", "--pause-ms", "0", &model];
        let words = [&[BINARY, "-n", &name], &options[..], &program].concat();
        let mut terminal = Terminal::run(&words, 160, 50);
        terminal.shows("inference ");
        let screens = ["Console", "Charts", "Layers", "Traffic", "Log"];
        for (key, screen) in (1..).zip(screens) {
            terminal.press(&key.to_string());
            measure(&mut terminal, period, screen);
        }
        // Stacks are sampled for a while, and then only shown.
        terminal.press("6S").shows("samples");
        measure(&mut terminal, period, "Functions, while sampling");
        terminal.press("S");
        measure(&mut terminal, period, "Functions");
        terminal.press("q").exit_code();
    }
}

fn measure(terminal: &mut Terminal, period: &str, screen: &str) {
    let clock = clock_getcpuclockid(Pid::from_raw(terminal.pid() as i32)).unwrap();
    let used = || {
        let cpu = Duration::from(clock_gettime(clock).unwrap());
        (Instant::now(), cpu, terminal.inspect(|_, all| all.len()))
    };
    std::thread::sleep(SETTLING);
    let (start, cpu_before, bytes_before) = used();
    std::thread::sleep(MEASURING);
    let (end, cpu, bytes) = used();

    let mut keys = Vec::new();
    for _ in 0..15 {
        let start = Instant::now();
        terminal.press(":xyzzy").shows("xyzzy");
        keys.push(start.elapsed());
        terminal
            .press("\x1b")
            .until(|screen| !screen.contains("xyzzy"));
    }
    keys.sort();

    let seconds = (end - start).as_secs_f64();
    row(&[
        period,
        screen,
        &format!("{:.2}%", 100.0 * (cpu - cpu_before).as_secs_f64() / seconds),
        &format!("{:.1}", (bytes - bytes_before) as f64 / 1e3 / seconds),
        &format!("{:.1} ms", keys[keys.len() / 2].as_secs_f64() * 1e3),
    ]);
}
