//! What each screen costs at a real application's load: CPU time, and bytes to the terminal.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use gatorscope::emulator::armnn::Options;
use gatorscope::model::Timestamp;
use gatorscope::net::Address;
use gatorscope::wire::Framing;
use nix::time::{clock_getcpuclockid, clock_gettime};
use nix::unistd::Pid;

use crate::process::{BINARY, Terminal, unique_name};
use crate::{heading, row};

const LAYERS: i64 = 115;
const PERIOD: Duration = Duration::from_millis(10);
const PERIODS_PER_INFERENCE: u32 = 5;
const INFERENCES_UID: u16 = 4;
const SETTLING: Duration = Duration::from_secs(1);
const MEASURING: Duration = Duration::from_secs(5);

pub fn run() {
    heading(&[
        "Screen, 160x50",
        "Of a core",
        "kB a second",
        "A key, median",
    ]);
    let name = unique_name();
    let options = ["--timeline", "--select", "all", "--period", "10ms"];
    let mut terminal = Terminal::run(&[&[BINARY, "-n", &name], &options[..]].concat(), 160, 50);
    terminal.shows("Listening");

    let is_over = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| application(&name, &is_over));
        terminal.shows("inference ");
        let screens = ["Console", "Charts", "Layers", "Traffic", "Log"];
        for (key, screen) in (1..).zip(screens) {
            terminal.press(&key.to_string());
            measure(&mut terminal, screen);
        }
        is_over.store(true, Ordering::Relaxed);
    });
}

fn measure(terminal: &mut Terminal, screen: &str) {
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
        screen,
        &format!("{:.2}%", 100.0 * (cpu - cpu_before).as_secs_f64() / seconds),
        &format!("{:.1}", (bytes - bytes_before) as f64 / 1e3 / seconds),
        &format!("{:.1} ms", keys[keys.len() / 2].as_secs_f64() * 1e3),
    ]);
}

/// Five counters every 10 ms, and 115 layers twenty times a second. As in Arm NN, each packet is a write.
fn application(name: &str, is_over: &AtomicBool) {
    let options = Options {
        counters: 5,
        ..Options::default()
    };
    let mut emulator = options.emulator((0..LAYERS).map(|nth| format!("Conv2D:0:{nth}")).collect());
    let mut socket = Address::Padded(name.into()).connect().unwrap();
    socket
        .set_read_timeout(Some(Duration::from_micros(1)))
        .unwrap();
    emulator.connected().unwrap();

    let start = Instant::now();
    let mut commands = [0; 4096];
    let mut unreported = 0;
    for tick in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        std::thread::sleep((PERIOD * tick).saturating_sub(start.elapsed()));
        let now = Timestamp((PERIOD * tick).as_nanos() as i64);
        let len = socket.read(&mut commands).unwrap_or(0);
        for command in Framing::ArmnnLittle.packets(&commands[..len]) {
            emulator.receive(command).unwrap();
        }

        if tick % PERIODS_PER_INFERENCE == 0 {
            emulator.inference(&layer_times(now, tick));
            unreported += 1;
        }
        emulator.poll(now, |uid| {
            if uid == INFERENCES_UID {
                std::mem::take(&mut unreported)
            } else {
                0
            }
        });
        for packet in Framing::ArmnnLittle.packets(&emulator.take()) {
            socket.write_all(packet).unwrap();
        }
    }
}

/// Times that differ between layers and between inferences, so that every number on the screen moves.
fn layer_times(mut now: Timestamp, tick: u32) -> Vec<(Timestamp, Timestamp)> {
    let times = (0..LAYERS).map(|layer| {
        let start = now;
        now =
            now.plus(20_000 * (1 + layer % 17) + (i64::from(tick) + layer).pow(2) * 7919 % 30_000);
        (start, now)
    });
    times.collect()
}
