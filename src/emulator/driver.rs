//! An emulated external counter driver. It uses a Mali-4xx's counter names, but reports this process's resource usage.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use socket2::Socket;

use super::greeting;
use super::usage::{Meter, Usage};
use super::{Packets, now};
use crate::net::{Address, DriverSockets};
use crate::wire::annotate::encode;
use crate::wire::setup::{self, Message, Offer};
use crate::wire::{ByteOrder, Framing, Reader};

const SHORTEST_PERIOD: Duration = Duration::from_millis(1);

#[derive(Clone, Copy)]
enum Source {
    Fixed(Usage),
    /// A configurable counter, whose event number picks one of `SLOT_EVENTS`.
    Slot,
    /// Busy in each period in which the process took a page fault.
    Activity,
}

/// A real gatord offers a driver's counters only if its events.xml has their names.
const COUNTERS: [(&str, i32, Source); 5] = [
    ("ARM_Mali-4xx_VP_0_cnt0", -1, Source::Slot),
    ("ARM_Mali-4xx_VP_0_cnt1", -1, Source::Slot),
    ("ARM_Mali-4xx_SW_0", -1, Source::Fixed(Usage::CpuMicros)),
    ("ARM_Mali-4xx_vertex", 1, Source::Activity),
    (
        "ARM_Mali-4xx_Total_alloc_pages",
        -1,
        Source::Fixed(Usage::ResidentKib),
    ),
];
const SLOT_EVENTS: [Usage; 3] = [Usage::ContextSwitches, Usage::PageFaults, Usage::CpuMicros];

/// For each enabled counter: its key, what it measures, and whether it is sent as an activity.
type Enabled = Vec<(i64, Usage, bool)>;

/// Connects to the startup socket to announce the driver, and then serves one console after another.
pub(crate) fn serve(listener: &Socket, sockets: &DriverSockets) -> io::Result<()> {
    // This fails if no console is running yet. That is fine, because a console dials us when it starts.
    _ = sockets.startup.connect();
    loop {
        let (setup, _) = listener.accept()?;
        // A console that goes away only ends its own dialogue.
        converse(&setup, &sockets.annotate.data).unwrap_or_default();
    }
}

fn converse(mut socket: &Socket, data: &Address) -> io::Result<()> {
    let mut packets = Packets::new(socket, Framing::SetupGreeting);
    // The sampler runs until its sender is dropped.
    let mut enabled = Enabled::new();
    let mut sampler = None;

    while let Some((framing, packet)) = packets.next()? {
        let reply = match setup::read(&mut Reader::quiet(&packet, ByteOrder::Little)) {
            _ if framing == Framing::SetupGreeting => continue,
            Ok(Message::RequestCounters) => Message::Counters(
                COUNTERS
                    .map(|(name, cores, _)| Offer {
                        name: name.as_bytes(),
                        cores,
                    })
                    .into(),
            ),
            Ok(Message::Enable(counters)) => {
                let known = counters.iter().filter_map(|counter| {
                    let (_, _, source) = COUNTERS
                        .iter()
                        .find(|(name, ..)| name.as_bytes() == counter.name)?;
                    let usage = match source {
                        Source::Fixed(usage) => *usage,
                        Source::Slot => {
                            SLOT_EVENTS[counter.event.max(0) as usize % SLOT_EVENTS.len()]
                        }
                        Source::Activity => Usage::PageFaults,
                    };
                    Some((
                        counter.key.into(),
                        usage,
                        matches!(source, Source::Activity),
                    ))
                });
                enabled = known.collect();
                sampler.take();
                Message::Ack
            }
            Ok(Message::Start { period_ns, .. }) => {
                let (running, stopped) = mpsc::channel::<()>();
                let period = Duration::from_nanos(period_ns.max(0) as u64).max(SHORTEST_PERIOD);
                let enabled = enabled.clone();
                let data = data.clone();
                std::thread::spawn(move || {
                    sample(&data, &enabled, || {
                        stopped.recv_timeout(period) == Err(RecvTimeoutError::Timeout)
                    })
                });
                sampler.replace(running);
                Message::Ack
            }
            _ => Message::Error(b"not a request that this driver knows"),
        };
        socket.write_all(&reply.encode())?;
    }
    Ok(())
}

/// `wait` sleeps for a period, and says whether to go on.
fn sample(data: &Address, enabled: &Enabled, wait: impl Fn() -> bool) -> io::Result<()> {
    let mut meters: Vec<Meter> = enabled.iter().map(|_| Meter::default()).collect();
    for (meter, (_, usage, _)) in meters.iter_mut().zip(enabled) {
        meter.read(*usage);
    }

    let mut socket = None;
    let mut out = Vec::new();
    while wait() {
        // gatord opens its data socket only after the start, so it may take a few tries.
        if socket.is_none() {
            socket = data.connect().ok();
            out = greeting(3, true);
        }
        for (meter, &(key, usage, is_activity)) in meters.iter_mut().zip(enabled) {
            match meter.read(usage) {
                value if is_activity => {
                    encode::activity(&mut out, now(), 0, key, (value > 0).into())
                }
                value => encode::value(&mut out, now(), 0, key, value),
            }
        }
        if let Some(socket) = &mut socket {
            socket.write_all(&std::mem::take(&mut out))?;
        }
    }
    Ok(())
}
