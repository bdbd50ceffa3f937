//! The smaller features of daily use, each on a small and on a large input.

use std::fmt::Write as _;
use std::time::Instant;

use crate::apps::camera_app;
use crate::files::seconds;
use crate::process::{BINARY, Piped, Terminal, await_listener, unique_name};
use crate::{heading, median, row};

const LITERT_LOG: &str = include_str!("../../tests/data/litert/kws-2.3.txt");

pub fn run() {
    heading(&["What", "Small", "Large"]);
    let line = |title: &str, sizes: [usize; 2], seconds: &dyn Fn(usize) -> f64| {
        let [small, large] = sizes.map(|size| format!("{size}: {:.0} ms", 1e3 * seconds(size)));
        row(&[title, &small, &large]);
    };
    line(
        "`report` on LiteRT's log, by operators",
        [13, 50_000],
        &litert,
    );
    line(
        "Starting with a settings file, by sets of counters",
        [1, 1500],
        &settings,
    );
    line("`bench true true`, by runs", [2, 20], &|runs| {
        seconds(
            BINARY,
            &["bench", "true", "true", "--runs", &runs.to_string()],
        )
    });
    line(
        "`--pid --stacks --duration 100ms`, by threads",
        [1, 1000],
        &attach,
    );
    line(
        "Taking applications back from the keeper, by applications",
        [1, 200],
        &|count| median(|| take_back(count)),
    );
    line(
        "`C` after `R`, by inferences in a run",
        [60, 50_000],
        &|frames| median(|| compare_runs(frames)),
    );
    line("A flood through `proxy`, by MB", [1, 900], &|size| {
        flood(size, true)
    });
    line("The same flood with no proxy", [1, 900], &|size| {
        flood(size, false)
    });
}

/// A real log, in which one operator's row is repeated until there are this many.
fn litert(operators: usize) -> f64 {
    let line = LITERT_LOG
        .lines()
        .find(|line| line.contains("CONV_2D"))
        .unwrap();
    let text = LITERT_LOG.replacen(line, &vec![line; operators - 12].join("\n"), 1);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    seconds(BINARY, &["report", file.path().to_str().unwrap()])
}

fn settings(sets: usize) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    let mut text = String::from("[sets]\n");
    for nth in 0..sets {
        writeln!(text, r#"set{nth} = ["CPU time", "Page faults"]"#).unwrap();
    }
    std::fs::write(folder.path().join("gatorscope.toml"), text).unwrap();
    let folder = folder.path().to_str().unwrap();
    let environment = ["-u", "GATORSCOPE_NO_CONFIG", "-C", folder];
    let command = [
        BINARY,
        "-n",
        &unique_name(),
        "--select",
        "@set0",
        "--",
        "true",
    ];
    seconds("env", &[&environment[..], &command].concat())
}

fn attach(threads: usize) -> f64 {
    let script = format!(
        "import threading, time\n\
         for _ in range({threads} - 1): threading.Thread(target=time.sleep, args=[600]).start()\n\
         print('ready', flush=True); time.sleep(600)"
    );
    let mut python = std::process::Command::new("python3");
    let program = Piped::spawn(
        python
            .args(["-c", &script])
            .stdout(std::process::Stdio::piped()),
    );
    program.prints("ready");
    let pid = program.child.id().to_string();
    let options = ["--stacks", "--duration", "100ms"];
    seconds(
        BINARY,
        &[&["-n", &unique_name(), "--pid", &pid], &options[..]].concat(),
    )
}

/// From starting a second console until it shows all the applications that the first one left.
fn take_back(count: usize) -> f64 {
    let name = unique_name();
    let first = Piped::start(&["-n", &name]);
    await_listener(&name);
    let _targets = Vec::from_iter((0..count).map(|_| Piped::start(&["target", "-n", &name])));
    let shows_all = |out: &str| out.matches(" directory ").count() >= count;
    first.until(shows_all);
    first.interrupt();

    let start = Instant::now();
    let second = Piped::start(&["-n", &name]);
    second.until(shows_all);
    start.elapsed().as_secs_f64()
}

fn compare_runs(frames: usize) -> f64 {
    let (camera, frames) = (camera_app("20.08"), frames.to_string());
    let options = [BINARY, "-n", &unique_name(), "--timeline", "--stacks", "--"];
    let program = [&camera, "--width", "60", "--frames", &frames];
    let mut terminal = Terminal::run(&[&options[..], &program].concat(), 120, 40);
    terminal
        .press("5")
        .shows("the program has ended")
        .press("R");
    terminal.until(|screen| screen.matches("the program has ended").count() > 1);

    let start = Instant::now();
    terminal.press("C").shows("median inference");
    start.elapsed().as_secs_f64()
}

fn flood(megabytes: usize, is_proxied: bool) -> f64 {
    let [name, host_name] = [(); 2].map(|()| unique_name());
    let _host = Piped::start(&["-n", &host_name]);
    await_listener(&host_name);
    let captures = (megabytes * 1_000_000 / 46).to_string();
    let proxy: &[&str] = if is_proxied {
        &["proxy", "--to", &host_name]
    } else {
        &[]
    };
    let target = [
        "-n", &name, "--", BINARY, "target", "-n", &name, "--flood", &captures,
    ];
    seconds(BINARY, &[proxy, &target].concat())
}
