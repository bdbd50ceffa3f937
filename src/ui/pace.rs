//! How soon new data may be painted. The console runs on boards and over ssh, so costly frames come seldom.

use std::cell::Cell;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// The shortest pause between frames that no key asked for.
pub(super) const FRAME: Duration = Duration::from_millis(33);
/// However costly the frames are, the screen must look alive.
const LONGEST_PAUSE: Duration = Duration::from_millis(750);
const BYTES_PER_SECOND: f64 = 40_000.0;
/// Of one core. Reading the sockets takes about as much again.
const CPU_SHARE: f64 = 0.008;

/// A writer that counts its bytes for a [`Pace`].
pub(super) struct Counting<W> {
    writer: W,
    written: Rc<Cell<usize>>,
}

impl<W: Write> Write for Counting<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = self.writer.write(bytes)?;
        self.written.set(self.written.get() + len);
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Measures what frames cost.
#[derive(Default)]
pub(super) struct Pace {
    written: Rc<Cell<usize>>,
    /// The thread's time at the end of the last frame. Waking for the next is part of its cost.
    paid: Cell<Duration>,
}

impl Pace {
    pub(super) fn count<W>(&self, writer: W) -> Counting<W> {
        Counting {
            writer,
            written: Rc::clone(&self.written),
        }
    }

    /// Paints a frame, and returns the pause that pays for it.
    pub(super) fn paint(&self, paint: impl FnOnce() -> io::Result<()>) -> io::Result<Duration> {
        self.written.set(0);
        paint()?;
        let used = cpu_time();
        Ok(pause(
            self.written.get(),
            used.saturating_sub(self.paid.replace(used)),
        ))
    }
}

/// This thread's own, so that a busy machine does not slow the screen twice.
fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

fn pause(bytes: usize, cpu: Duration) -> Duration {
    let for_bytes = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
    for_bytes
        .max(cpu.div_f64(CPU_SHARE))
        .clamp(FRAME, LONGEST_PAUSE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dearer_cost_sets_the_pause() {
        let frames = [(100, 100), (10_000, 100), (100, 1000), (1 << 20, 1000)];
        let pauses =
            frames.map(|(bytes, micros)| pause(bytes, Duration::from_micros(micros)).as_millis());
        assert_eq!(pauses, [33, 250, 125, 750]);
    }
}
