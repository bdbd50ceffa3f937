//! Measures a local process and its children from outside, through `/proc` and the kernel's perf interface.
//!
//! A sampler writes packets to one end of a socket pair, and the service reads the other end like any
//! connection. So what it measures is stored, recorded and replayed as everything else is. It has up to three
//! threads, so that a slow sensor or a large debug file never delays the reading of the kernel's records:
//!
//! - `meter.rs` reads the counters, and takes the host's requests.
//! - `tracer.rs` reads switch records and call stacks, and unwinds the stacks.
//! - `places.rs` names the functions in those stacks.

mod address_space;
mod counters;
mod hardware;
mod invocation;
mod meter;
mod perf;
mod places;
pub(crate) mod proc;
mod records;
mod ring;
mod schedule;
mod sensors;
mod streams;
mod tracer;
mod tree;
mod unwind;

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use nix::libc::rusage;
use nix::time::ClockId;
use parking_lot::Mutex;

use self::meter::Meter;
use crate::model::{Attachment, ProcessId, ProgramExit, Timestamp};
use crate::wire::process::Note;

/// What a sampler does until the user asks for something else.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The time between two values of a counter.
    pub period: Duration,
    /// Follow each thread on and off the cores.
    pub switches: bool,
    /// Sample call stacks. This needs the switches too, and switches them on.
    pub stacks: bool,
    /// Where to look for debug files.
    pub symbol_folders: Vec<PathBuf>,
}

/// How a launched program ended, from `wait4`.
pub(crate) struct Reaped {
    pub(crate) exit: ProgramExit,
    pub(crate) usage: rusage,
}

/// A sampler that has opened its perf events, and has yet to read `/proc`.
pub(crate) struct Prepared {
    meter: Meter,
    socket: UnixStream,
    service_end: UnixStream,
}

/// A running sampler. Dropping it asks it to finish.
pub(crate) struct Sampler {
    meter: Arc<Mutex<Meter>>,
    socket: UnixStream,
}

impl Sampler {
    /// A launched process must be waiting to call `exec`, which is what starts its events. `command` is then its command line.
    pub(crate) fn prepare(
        process: ProcessId,
        attachment: Attachment,
        command: Option<Vec<String>>,
        plan: Plan,
    ) -> io::Result<Prepared> {
        let (socket, service_end) = UnixStream::pair()?;
        let output = Output(Arc::new(Mutex::new(socket.try_clone()?)));
        let meter = Meter::new(process, attachment, command, plan, output)?;
        Ok(Prepared {
            meter,
            socket,
            service_end,
        })
    }

    /// Reads the last figures of a program that has ended. They vanish when it is reaped.
    pub(crate) fn look_at_zombie(&self) {
        self.meter.lock().look_at_zombie();
    }

    /// Has the sampler send its last packets and close its socket, with the news of how the program ended.
    pub(crate) fn finish_with(self, reaped: Reaped) {
        self.meter.lock().reaped = Some(reaped);
    }
}

impl Prepared {
    /// Returns the sampler, and the socket on which its packets arrive.
    pub(crate) fn start(self) -> io::Result<(Sampler, UnixStream)> {
        let socket = self.socket;
        let requests = socket.try_clone()?;
        let meter = Arc::new(Mutex::new(self.meter));
        let shared = Arc::clone(&meter);
        std::thread::Builder::new()
            .name("meter".into())
            .spawn(move || meter::run(&shared, requests))?;
        Ok((Sampler { meter, socket }, self.service_end))
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // The meter takes the end of its requests as the order to finish.
        _ = self.socket.shutdown(Shutdown::Read);
    }
}

/// The sampler's end of the socket pair, which its threads share.
#[derive(Clone)]
struct Output(Arc<Mutex<UnixStream>>);

impl Output {
    /// `packets` must be whole. A write fails only once the console is leaving, and then nobody wants them.
    fn send(&self, packets: &[u8]) {
        _ = self.0.lock().write_all(packets);
    }

    fn note(&self, note: &Note) {
        self.send(&note.encode());
    }
}

fn read_clock(clock: ClockId) -> Timestamp {
    let time = clock.now().map_or(Duration::ZERO, Duration::from);
    Timestamp(time.as_nanos() as i64)
}

/// The time on the clock that every packet uses.
fn now() -> Timestamp {
    read_clock(ClockId::CLOCK_MONOTONIC)
}
