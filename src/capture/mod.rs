//! Captures in and out: recordings, raw dumps, `.apc` folders, and the history held in memory.

mod archive;
mod backlog;
mod draft;
mod dump;
mod folder;
mod history;
mod input;
mod output;
pub mod pcapng;
mod profile;
mod recorder;
mod write_queue;

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::sync::mpsc;

pub(crate) use draft::Draft;
pub(crate) use folder::DATA_FILE;
pub(crate) use history::Flaw;
pub use history::replay_history;
pub use input::Input;
pub use output::create_new;
pub(crate) use output::{Inputs, OutputError, is_open_as, is_special, is_stdout, is_terminal};
pub use recorder::Recording;
pub(crate) use write_queue::{Priority, QueueWriter, WriteQueue};

use crate::engine::Record;
use crate::model::{Arrival, Closer, ConnId, Connection, FindingKind};

/// A callback that takes a capture's records in order. It returns `Break` to stop the replay.
pub(crate) type Receiver<'a> = &'a mut dyn FnMut(&Record<'_>) -> ControlFlow<()>;

/// Large enough to make system calls rare, small enough to stay in cache.
const READ_SIZE: usize = 256 << 10;

trait Source: Read + Send + 'static {}
impl<R: Read + Send + 'static> Source for R {}

/// Why a replay ended early.
enum Halt {
    Asked,
    Failed(io::Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

/// Wraps a [`Receiver`], so that its request to stop becomes an error that `?` can pass up.
struct Out<'a>(Receiver<'a>);

impl Out<'_> {
    fn give(&mut self, record: Record<'_>) -> Result<(), Halt> {
        if (self.0)(&record).is_break() {
            Err(Halt::Asked)
        } else {
            Ok(())
        }
    }

    fn open(&mut self, conn: ConnId, at: Arrival, connection: &Connection) -> Result<(), Halt> {
        self.give(Record::Open {
            conn,
            at,
            connection,
        })
    }

    fn close(&mut self, conn: ConnId, at: Arrival, by: Closer) -> Result<(), Halt> {
        self.give(Record::Close { conn, at, by })
    }

    fn flaw(&mut self, kind: FindingKind, message: &str) -> Result<(), Halt> {
        self.give(Record::Flaw { kind, message })
    }
}

fn replay(
    receiver: Receiver<'_>,
    produce: impl FnOnce(&mut Out<'_>) -> Result<(), Halt>,
) -> io::Result<()> {
    match produce(&mut Out(receiver)) {
        Ok(()) | Err(Halt::Asked) => Ok(()),
        Err(Halt::Failed(error)) => Err(error),
    }
}

/// Gives `take` each block of `source`. Another thread reads ahead, because reading a file costs half as much as
/// decoding it.
fn for_each_block(
    mut source: impl Source,
    mut take: impl FnMut(&[u8]) -> Result<(), Halt>,
) -> Result<(), Halt> {
    const AHEAD: usize = 8;
    let (filled, blocks) = mpsc::sync_channel(AHEAD);
    let (emptied, spares) = mpsc::channel::<Vec<u8>>();

    std::thread::spawn(move || {
        loop {
            let mut buffer = spares.try_recv().unwrap_or_else(|_| vec![0; READ_SIZE]);
            let outcome = source.read(&mut buffer);
            if matches!(outcome, Ok(0)) || filled.send(outcome.map(|len| (buffer, len))).is_err() {
                return;
            }
        }
    });
    for block in blocks {
        let (buffer, len) = block?;
        take(&buffer[..len])?;
        // Sending fails once the reader thread has reached the end, and then the buffer is not needed.
        emptied.send(buffer).unwrap_or_default();
    }
    Ok(())
}
