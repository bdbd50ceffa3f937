//! A program that annotates its work, as one linked with Arm's library would.

use std::io::Write;
use std::time::Duration;

use super::greeting;
use super::now;
use super::toy::Toy;
use super::usage::{Meter, Usage};
use crate::model::Class;
use crate::wire::annotate::{Definition, encode};

const INFERENCES: i64 = 0xa0;
const LATENCY: i64 = 0xa1;
const FIRST_USAGE: i64 = 0xb0;

/// Runs the toy network `inferences` times, or until the console disconnects. Returns the number of runs.
pub(crate) fn run(mut data: impl Write, inferences: Option<u64>) -> u64 {
    let mut out = greeting(5, false);

    let inferences_run = Definition {
        key: INFERENCES,
        modifier: 1,
        title: b"Toy",
        name: b"Inferences",
        description: b"Runs of the toy network",
        ..Definition::default()
    };
    let latency = Definition {
        key: LATENCY,
        class: Class::Absolute,
        modifier: 1000,
        name: b"Latency",
        units: b"us",
        description: b"How long the latest run took",
        ..inferences_run
    };
    encode::definition(&mut out, &inferences_run);
    encode::definition(&mut out, &latency);
    for (key, usage) in (FIRST_USAGE..).zip(Usage::ALL) {
        let (units, multiplier) = usage.units();
        let definition = Definition {
            key,
            per_cpu: false,
            class: usage.class(),
            modifier: multiplier.recip().max(1.0) as i64,
            title: b"Process",
            name: usage.name().as_bytes(),
            units: units.as_bytes(),
            description: usage.description().as_bytes(),
        };
        encode::definition(&mut out, &definition);
    }

    let mut toy = Toy::new();
    let mut meter = Meter::default();
    let mut slowest = 0;
    for ran in 0..inferences.unwrap_or(u64::MAX) {
        let start = now();
        toy.run();
        let end = now();
        let took = now().since(start);
        encode::value(&mut out, end, 0, INFERENCES, 1);
        encode::value(&mut out, end, 0, LATENCY, took);
        for (key, usage) in (FIRST_USAGE..).zip(Usage::ALL) {
            encode::value(
                &mut out,
                end,
                0,
                key,
                meter.read(usage) * usage.units().1.max(1.0) as i64,
            );
        }
        if ran % 50 == 0 {
            encode::marker(
                &mut out,
                start,
                format!("batch {}", ran / 50 + 1).as_bytes(),
            );
        }
        if took > slowest {
            slowest = took;
            encode::text(&mut out, end, 0, b"slowest run so far");
        }
        if data.write_all(&std::mem::take(&mut out)).is_err() {
            return ran;
        }
        std::thread::sleep(Duration::from_nanos(toy.pause_ns() as u64));
    }
    inferences.unwrap_or_default()
}
