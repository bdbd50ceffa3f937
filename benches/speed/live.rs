//! Floods over a socket, against a host that only reads and discards.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Instant;

use gatorscope::net::{Address, AnnotateSockets};
use gatorscope::wire::armnn::Layout;
use gatorscope::wire::armnn::encode::Encoder;
use serde_json::Value;

use crate::process::{BINARY, Piped, Terminal, await_listener, unique_name};
use crate::recording::recorded_sums;
use crate::{heading, row};

/// What is sent: the emulated target's arguments, from this many targets at once.
#[derive(Clone, Copy)]
struct Load {
    name: &'static str,
    arguments: &'static str,
    targets: usize,
}

#[derive(Clone, Copy)]
enum Host {
    /// The console, with these keys pressed before the flood.
    Screen(&'static str),
    Plain(&'static str),
    Recording,
}

/// A flood's rate and totals, as its senders report them.
struct Sent {
    bytes_per_second: f64,
    packet_size: f64,
    /// The sum of each of the first sender's counters.
    sums: Value,
}

const CONSOLE: Host = Host::Screen("1");
const PLAIN: Host = Host::Plain("--plain");
/// The floor: with the screen live, we must take at least this percentage of what the baseline takes.
const FLOOR: f64 = 50.0;
const PAIRS: usize = 9;
const TCP_PORT: &str = "127.0.0.1:28471";

pub fn run() {
    let load = |name, arguments| Load {
        name,
        arguments,
        targets: 1,
    };
    let five = load("5 counters, 4 KiB writes", "--flood 20000000");
    let cases = [
        (
            five,
            &[
                CONSOLE,
                Host::Screen("2"),
                Host::Screen("4"),
                Host::Screen("5"),
                PLAIN,
                Host::Plain("--json"),
            ][..],
        ),
        (
            load("The same, five times as long", "--flood 100000000"),
            &[CONSOLE],
        ),
        (
            load("5 counters, 4 KiB writes", "--flood 4000000"),
            &[Host::Plain("-e"), Host::Plain("-e --json")],
        ),
        (
            load(
                "5 counters, a packet a write",
                "--flood 1000000 --write-size 1",
            ),
            &[CONSOLE, PLAIN, Host::Recording],
        ),
        (
            load("1 counter, 4 KiB writes", "--flood 30000000 --counters 1"),
            &[CONSOLE, PLAIN],
        ),
        (
            load("600 counters", "--flood 200000 --counters 600"),
            &[CONSOLE, PLAIN],
        ),
        (
            Load {
                targets: 200,
                ..load("200 targets, 5 counters", "--flood 200000")
            },
            &[CONSOLE, PLAIN],
        ),
        (
            load("5 counters over TCP", "--flood 20000000 --tcp"),
            &[CONSOLE, PLAIN],
        ),
        (
            load("timeline, 8 layers", "--flood 300000 --timeline"),
            &[Host::Screen("3"), PLAIN],
        ),
        (
            load(
                "timeline, 400 layers",
                "--flood 8000 --timeline --layers 400",
            ),
            &[Host::Screen("3"), PLAIN],
        ),
        (
            load("annotate values", "--flood 50000000 --annotate"),
            &[CONSOLE, PLAIN],
        ),
    ];
    let wanted = std::env::var("LOAD").unwrap_or_default();
    heading(&[
        "Load",
        "Host",
        "Baseline, MB/s",
        "Ours, MB/s",
        "Million packets/s",
        "Share of baseline",
        "Floor",
    ]);
    for (load, hosts) in cases
        .into_iter()
        .filter(|(load, _)| load.name.contains(&wanted))
    {
        for host in hosts {
            // The baseline drifts by a third within minutes, so each run has its own just before it.
            let mut pairs: Vec<_> = (0..PAIRS)
                .map(|_| (discard(load), serve(load, *host)))
                .collect();
            let share = |(baseline, ours): &(f64, Sent)| ours.bytes_per_second / baseline;
            pairs.sort_by(|a, b| share(a).total_cmp(&share(b)));
            let (baseline, ours) = &pairs[PAIRS / 2];
            let [low, middle, high] =
                [0, PAIRS / 2, PAIRS - 1].map(|nth| 100.0 * share(&pairs[nth]));
            let name = match host {
                Host::Screen(key) => format!("screen {key}"),
                Host::Plain(options) => format!("`{options}`"),
                Host::Recording => "screen 1, `-w`".into(),
            };
            let [base, rate, packets] = [
                format!("{:.0}", baseline / 1e6),
                format!("{:.0}", ours.bytes_per_second / 1e6),
                format!("{:.2}", ours.bytes_per_second / ours.packet_size / 1e6),
            ];
            let floor = match host {
                Host::Plain(_) => "-",
                _ if middle >= FLOOR => "met",
                _ => "missed",
            };
            row(&[
                load.name,
                &name,
                &base,
                &rate,
                &packets,
                &format!("{middle:.0}% ({low:.0} to {high:.0})"),
                floor,
            ]);
        }
    }
}

impl Load {
    fn is_annotate(self) -> bool {
        self.arguments.contains("--annotate")
    }

    fn is_tcp(self) -> bool {
        self.arguments.ends_with("--tcp")
    }

    fn send(self, name: &str) -> Sent {
        let place = if self.is_tcp() {
            vec![TCP_PORT]
        } else {
            vec!["-n", name]
        };
        let arguments: Vec<_> = ["target"]
            .into_iter()
            .chain(self.arguments.split(' '))
            .chain(place)
            .collect();
        let start = Instant::now();
        let senders: Vec<_> = (0..self.targets)
            .map(|_| {
                Command::new(BINARY)
                    .args(&arguments)
                    .stdout(Stdio::piped())
                    .spawn()
                    .unwrap()
            })
            .collect();
        let outputs = senders
            .into_iter()
            .map(|sender| sender.wait_with_output().unwrap().stdout);
        let sent: Vec<Value> = outputs
            .map(|out| serde_json::from_slice(&out).unwrap())
            .collect();
        let total = |field: &str| {
            sent.iter()
                .map(|sent| sent[field].as_f64().unwrap())
                .sum::<f64>()
        };
        let seconds = if self.targets == 1 {
            total("seconds")
        } else {
            start.elapsed().as_secs_f64()
        };
        Sent {
            bytes_per_second: total("bytes") / seconds,
            packet_size: total("bytes") / total("packets"),
            sums: sent[0]["sums"].clone(),
        }
    }
}

fn discard(load: Load) -> f64 {
    let name = unique_name();
    let sockets = AnnotateSockets::named(&name);
    let address = match load {
        _ if load.is_tcp() => Address::parse_tcp(TCP_PORT, None).unwrap(),
        _ if load.is_annotate() => sockets.data,
        _ => Address::Padded(name.clone()),
    };
    let listener = address.listen().unwrap();
    let _parent = sockets.parent.listen().unwrap();
    std::thread::scope(|threads| {
        threads.spawn(|| {
            for _ in 0..load.targets {
                let (mut socket, _) = listener.accept().unwrap();
                threads.spawn(move || {
                    socket
                        .write_all(&Encoder::default().bare(Layout::Ack).take())
                        .unwrap();
                    let mut buffer = vec![0; 256 << 10];
                    while let Ok(1..) = socket.read(&mut buffer) {}
                });
            }
        });
        load.send(&name).bytes_per_second
    })
}

fn serve(load: Load, host: Host) -> Sent {
    let name = unique_name();
    let folder = tempfile::tempdir().unwrap();
    let recording = folder.path().join("flood.pcapng");
    let mut arguments = Vec::from_iter(load.is_annotate().then_some("annotate"));
    arguments.extend(["-n", &name]);
    arguments.extend(["--tcp", TCP_PORT].into_iter().filter(|_| load.is_tcp()));
    if let Host::Plain(options) = host {
        let host = Piped::spawn(
            Command::new(BINARY)
                .args(arguments)
                .args(options.split(' '))
                .stdout(File::create("/dev/null").unwrap()),
        );
        await_listener(&name);
        std::thread::sleep(std::time::Duration::from_millis(50));
        let sent = load.send(&name);
        let finished = host.interrupt();
        assert!(
            finished.status.success() && !finished.errors.contains("dropped"),
            "{}",
            finished.errors
        );
        return sent;
    }
    arguments.extend(
        ["-w", recording.to_str().unwrap()]
            .into_iter()
            .filter(|_| matches!(host, Host::Recording)),
    );
    let mut terminal = Terminal::run(&[&[BINARY], &arguments[..]].concat(), 120, 40);
    terminal
        .shows("Listening")
        .press(if let Host::Screen(key) = host {
            key
        } else {
            "1"
        });
    let sent = load.send(&name);
    assert_eq!(terminal.press("q").exit_code(), 0);
    if let Host::Recording = host {
        assert_eq!(recorded_sums(&recording), sent.sums);
    }
    sent
}
