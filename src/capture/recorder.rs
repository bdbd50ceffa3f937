//! Recording a live capture to a file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::backlog::BUFFER;
use super::{Priority, QueueWriter, WriteQueue, pcapng};
use crate::engine::{Record, Tap};
use crate::model::{Arrival, Channel, ConnId, Direction, units};

/// How far the disk may fall behind before packets are lost: half a minute of a real application.
const QUEUE: usize = 32 << 20;
/// How long our exit waits for a disk that takes nothing.
const PATIENCE: Duration = Duration::from_secs(30);

/// The most that is held back from an old file while only our sampler has sent anything.
const MAX_HELD: usize = 1 << 20;

/// The tap that feeds a [`Recording`].
pub struct Recorder {
    /// Encodes one record at a time, which is then moved to `queue`.
    writer: pcapng::Writer<Vec<u8>>,
    queue: WriteQueue,
    /// Packets that the queue had no room for, and that the file does not mention yet.
    unreported: u64,
    /// All packets that the queue had no room for.
    dropped: Arc<AtomicU64>,
    trouble: Trouble,
    last: Arrival,
    /// For each connection, how many more of its runs count as its opening. See [`Self::priority`].
    openings: FxHashMap<ConnId, u8>,
    has_begun: Arc<AtomicBool>,
}

/// A recording under way. An old file keeps its content until a target connects, or until [`finish`](Self::finish).
/// Our sampler's packets wait until then, so that a program that fails at once does not cost the user a recording.
pub struct Recording {
    queue_writer: QueueWriter,
    dropped: Arc<AtomicU64>,
    keeps_old: Arc<AtomicBool>,
    has_begun: Arc<AtomicBool>,
}

/// The file, owned by the writer thread.
struct Destination {
    file: File,
    /// The start of the new recording, for as long as the file still has its old content.
    held: Option<Vec<u8>>,
    keeps_old: Arc<AtomicBool>,
    /// What the user wants recorded has begun, so the old content must go.
    has_begun: Arc<AtomicBool>,
}

impl Destination {
    fn replace_old_content(&mut self) -> io::Result<()> {
        let Some(held) = self.held.take() else {
            return Ok(());
        };
        self.file.set_len(0)?;
        self.file.write_all(&held)
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(held) = &mut self.held
            && held.len() < MAX_HELD
            && !self.has_begun.load(Ordering::Relaxed)
        {
            return held.write(bytes);
        }
        self.replace_old_content()?;
        self.file.write(bytes)
    }

    /// The queue flushes only when it is closed.
    fn flush(&mut self) -> io::Result<()> {
        if self.keeps_old.load(Ordering::Relaxed) {
            Ok(())
        } else {
            self.replace_old_content()
        }
    }
}

/// Called, on any thread, with a message when the recording stops or loses packets.
type Trouble = Arc<dyn Fn(String) + Send + Sync>;

impl Recording {
    /// Records to a file from [`create_new`](super::create_new), or to a pipe.
    pub fn start(
        file: impl Into<OwnedFd>,
        trouble: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<(Recorder, Self)> {
        let file = File::from(file.into());
        let metadata = file.metadata()?;
        let mut writer = pcapng::Writer::new(Vec::new())?;
        let has_old_content = metadata.is_file() && metadata.len() > 0;
        let held = has_old_content.then(|| std::mem::take(writer.get_mut()));
        let [keeps_old, has_begun] = <[Arc<AtomicBool>; 2]>::default();
        let destination = Destination {
            file,
            held,
            has_begun: Arc::clone(&has_begun),
            keeps_old: Arc::clone(&keeps_old),
        };

        let trouble: Trouble = Arc::new(trouble);
        let stopped = Arc::clone(&trouble);
        let (queue, queue_writer) = QueueWriter::open(destination, QUEUE, move |why| {
            stopped(format!("the recording has stopped: {why}"))
        });
        let dropped = Arc::<AtomicU64>::default();
        let mut recorder = Recorder {
            writer,
            queue,
            unreported: 0,
            dropped: Arc::clone(&dropped),
            trouble,
            last: Arrival::UNKNOWN,
            openings: FxHashMap::default(),
            has_begun: Arc::clone(&has_begun),
        };
        recorder.queue_blocks();
        Ok((
            recorder,
            Self {
                queue_writer,
                dropped,
                keeps_old,
                has_begun,
            },
        ))
    }

    /// Call this if the sampler's packets are what the user wants. An old file is then replaced by the first of them.
    pub(crate) fn begin_with_sampler(&self) {
        self.has_begun.store(true, Ordering::Relaxed);
    }

    /// Fails unless the file holds everything.
    pub fn finish(self) -> io::Result<()> {
        self.finish_within(PATIENCE)
    }

    /// Call this when the run has failed. If no connection was recorded, an old file then keeps its content.
    pub fn keep_old_unless_replaced(&self) {
        self.keeps_old.store(true, Ordering::Relaxed);
    }

    /// As [`finish`](Self::finish), but gives up once the file has taken nothing for `patience`.
    /// A disk that is only slow is waited for.
    pub fn finish_within(self, patience: Duration) -> io::Result<()> {
        let Some(written) = self.queue_writer.close_unless_stalled(patience) else {
            let why = format!("nothing could be written for {}", units::period(patience));
            return Err(io::Error::new(io::ErrorKind::TimedOut, why));
        };
        written?;

        match self.dropped.load(Ordering::Relaxed) {
            0 => Ok(()),
            dropped => Err(io::Error::other(format!(
                "the disk was too slow for {dropped} packets"
            ))),
        }
    }
}

impl Recorder {
    /// A nearly full queue drops ordinary data first. It keeps what we sent and each connection's first runs
    /// for longer, because later packets cannot be decoded without them.
    fn priority(&mut self, record: &Record<'_>) -> Priority {
        /// Enough for a greeting or metadata, the directories and a network's structure.
        const OPENING_RUNS: u8 = 16;
        match *record {
            Record::Open { conn, .. } => _ = self.openings.insert(conn, OPENING_RUNS),
            Record::Close { conn, .. } => _ = self.openings.remove(&conn),
            _ => {}
        }

        let Record::Data {
            conn, direction, ..
        } = *record
        else {
            return Priority::Vital;
        };

        match self.openings.get_mut(&conn) {
            _ if direction == Direction::Out => Priority::Event,
            Some(left @ 1..) => {
                *left -= 1;
                Priority::Event
            }
            _ => Priority::Bulk,
        }
    }

    fn write(&mut self, record: &Record<'_>) {
        // Our blocks are valid and are written to memory, so only a bug could fail here.
        if let Err(why) = self.writer.write(record) {
            (self.trouble)(format!("a block could not be recorded: {why}"));
        }
        self.queue_blocks();
    }

    fn queue_blocks(&mut self) {
        // The queue never splits an offer, so only small ones fill its buffers well.
        for part in self.writer.get_mut().chunks(BUFFER / 8) {
            self.queue.offer(part, Priority::Vital);
        }
        self.writer.get_mut().clear();
        self.writer.get_mut().shrink_to(4 * BUFFER);
    }
}

impl Tap for Recorder {
    fn record(&mut self, record: &Record<'_>) {
        if matches!(record, Record::Open { connection, .. } if connection.channel != Channel::Process)
        {
            self.has_begun.store(true, Ordering::Relaxed);
        }
        let priority = self.priority(record);
        if let Record::Data { bytes, packets, .. } = *record
            && !self.queue.has_room(bytes.len(), priority)
        {
            self.unreported += u64::from(packets);
            if self.dropped.fetch_add(packets.into(), Ordering::Relaxed) == 0 {
                (self.trouble)("the disk is too slow, so the recording is missing packets".into());
            }
            return;
        }

        if self.unreported > 0 {
            let packets = std::mem::take(&mut self.unreported);
            self.write(&Record::Missing {
                at: self.last,
                packets,
            });
        }
        self.write(record);
        self.last = record.at().unwrap_or(self.last);
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
