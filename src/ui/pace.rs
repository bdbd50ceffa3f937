//! Limits how often new data is painted. The console runs on small boards and over ssh, so after each frame it pauses
//! in proportion to the CPU time and the bytes that the frame cost.

use std::cell::Cell;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

/// The shortest pause between frames that no key asked for.
pub(super) const FRAME: Duration = Duration::from_millis(33);
/// The longest pause for CPU time, however costly the frames are, so that the screen never looks stuck.
const LONGEST_PAUSE: Duration = Duration::from_millis(750);
/// The most that frames may send to the terminal on average, which leaves room on a slow ssh link.
const BYTES_PER_SECOND: f64 = 40_000.0;
/// The share of one core that painting may use. That is about eight frames a second at 160x50.
const CPU_SHARE: f64 = 0.0045;
/// The same for the jobs that refresh a live table, and the longest pause after one of them.
const JOB_SHARE: f64 = 0.002;
const LONGEST_JOB_PAUSE: Duration = Duration::from_secs(5);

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
    /// The thread's CPU time at the end of the last frame. The work between frames counts towards the next one.
    paid: Cell<Duration>,
}

impl Pace {
    pub(super) fn count<W>(&self, writer: W) -> Counting<W> {
        Counting {
            writer,
            written: Rc::clone(&self.written),
        }
    }

    /// Paints a frame, and returns how long to pause to keep within the limits.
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

/// This thread's CPU time. Wall time would make frames look costly on a busy machine, and slow the screen further.
pub(super) fn cpu_time() -> Duration {
    clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map_or(Duration::ZERO, Duration::from)
}

/// How long to wait before running a job again that took this much CPU time.
pub(super) fn pause_after_job(cpu: Duration) -> Duration {
    cpu.div_f64(JOB_SHARE).min(LONGEST_JOB_PAUSE)
}

fn pause(bytes: usize, cpu: Duration) -> Duration {
    let for_bytes = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
    // The pause for bytes has no cap: frames that came sooner would only queue up on a slow link.
    for_bytes.max(cpu.div_f64(CPU_SHARE).clamp(FRAME, LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dearer_cost_sets_the_pause() {
        let frames = [
            (100, 100),
            (10_000, 100),
            (100, 900),
            (100, 50_000),
            (60_000, 1000),
        ];
        let pauses =
            frames.map(|(bytes, micros)| pause(bytes, Duration::from_micros(micros)).as_millis());
        assert_eq!(pauses, [33, 250, 200, 750, 1500]);
    }
}
