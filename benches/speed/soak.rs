//! Floods from clients that come and go, under a small memory cap. `SOAK_SECONDS` makes it longer.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::process::{BINARY, Piped, Terminal, eventually, status_of, unique_name};
use crate::{heading, row};

const LOADS: [&str; 5] = [
    "--flood 300000",
    "--flood 2000 --counters 600",
    "--flood 3000 --timeline",
    "--flood 20000 --write-size 1",
    "--flood 50 --timeline --layers 400",
];

fn descriptors(pid: u32) -> usize {
    std::fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .count()
}

fn keepers() -> usize {
    let names = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|process| std::fs::read(process.path().join("cmdline")).unwrap_or_default());
    names
        .filter(|name| name.starts_with(b"gatorscope\0keep-connections"))
        .count()
}

/// Runs a client of each kind at once, and returns the sum of every value that they sent.
fn visit(name: &str) -> u64 {
    let clients = LOADS.map(|load| {
        Piped::spawn(
            Command::new(BINARY)
                .args(["target", "-n", name])
                .args(load.split(' '))
                .stdout(std::process::Stdio::piped()),
        )
    });
    let sent = clients
        .map(|client| serde_json::from_str::<serde_json::Value>(&client.finish().out).unwrap());
    sent.iter()
        .flat_map(|sent| sent["sums"].as_array().unwrap())
        .map(|sum| sum.as_u64().unwrap())
        .sum()
}

pub fn run() {
    let length = Duration::from_secs(
        std::env::var("SOAK_SECONDS").map_or(60, |seconds| seconds.parse().unwrap()),
    );
    heading(&["After", "Clients", "Memory, MiB", "Descriptors", "Threads"]);
    let name = unique_name();
    let plain_name = unique_name();
    let keepers_before = keepers();
    let mut terminal = Terminal::run(&[BINARY, "-n", &name, "--memory", "32MiB"], 120, 40);
    let plain = Piped::start(&["-n", &plain_name, "--json"]);
    terminal.shows("Listening");
    plain.prints("Listening");
    let start = Instant::now();
    let pid = terminal.pid();
    let mut rounds = 0;
    let mut sent = 0;
    for quarter in 1..=4 {
        while start.elapsed() < length * quarter / 4 {
            terminal.press(["1", "2", "3", "4", "5"][rounds % 5]);
            visit(&name);
            sent += if rounds % 4 == 0 {
                visit(&plain_name)
            } else {
                0
            };
            rounds += 1;
        }
        std::thread::sleep(Duration::from_millis(200));
        let figures = [
            rounds * LOADS.len(),
            status_of(pid, "VmRSS") as usize / 1024,
            descriptors(pid),
            status_of(pid, "Threads") as usize,
        ];
        let [clients, memory, descriptors, threads] = figures.map(|figure| figure.to_string());
        row(&[
            &format!("{} s", start.elapsed().as_secs()),
            &clients,
            &memory,
            &descriptors,
            &threads,
        ]);
    }
    let peak = status_of(pid, "VmHWM") / 1024;
    assert!(peak <= 32 + 64, "peak memory was {peak} MiB");

    let out = plain.interrupt().out;
    let summaries = out
        .lines()
        .filter(|line| line.starts_with(r#"{"event":"summary""#))
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let counted: u64 = summaries
        .map(|summary| {
            let sums = crate::recording::sent_sums(&summary);
            let sums = sums.as_array().unwrap().iter();
            sums.map(|sum| sum.as_u64().unwrap()).sum::<u64>()
        })
        .sum();
    assert_eq!(counted, sent);

    let staying = Piped::start(&["target", "-n", &name, "--name", "staying"]);
    assert_eq!(
        terminal.press("1").shows("staying").press("q").exit_code(),
        0
    );
    eventually("the keeper starts", || {
        (keepers() > keepers_before).then_some(())
    });
    drop(staying);
    eventually("the keeper leaves", || {
        (keepers() == keepers_before).then_some(())
    });
    println!(
        "\nPeak memory {peak} MiB. Plain mode's totals were exact, and the keeper left with its target."
    );
}
