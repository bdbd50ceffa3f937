//! Recording a live capture to a file.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::disk::Disk;
use super::{Packing, Priority, QueueWriter, WriteQueue, pcapng};
use crate::engine::{Record, Tap};
use crate::model::{Arrival, ConnId, Direction, units};

/// Many seconds of the heaviest real traffic, and in a flood a pause of the disk of 50 ms.
const QUEUE: usize = 128 << 20;
/// How long our exit waits for a disk that takes nothing.
const PATIENCE: Duration = Duration::from_secs(30);

/// The tap that feeds a [`Recording`].
pub struct Recorder {
    writer: pcapng::Writer<WriteQueue>,
    /// Packets that the queue had no room for: since the last that it took, and in all.
    unreported: u64,
    dropped: Arc<AtomicU64>,
    trouble: Trouble,
    last: Arrival,
    /// How many more runs belong to each connection's opening.
    openings: FxHashMap<ConnId, u8>,
}

/// A recording under way. An old file keeps its content until the first connection is recorded,
/// or until [`finish`](Self::finish).
pub struct Recording {
    queue_writer: QueueWriter,
    dropped: Arc<AtomicU64>,
    keeps_old: Arc<AtomicBool>,
}

/// The file, as the writer's thread has it.
struct Destination {
    disk: Disk,
    /// Present while the file still has its old content.
    held_header: Option<HeldHeader>,
    keeps_old: Arc<AtomicBool>,
}

/// As much of the section header as has come, and its whole length.
struct HeldHeader {
    bytes: Vec<u8>,
    len: usize,
}

impl Destination {
    fn replace_old_content(&mut self) -> io::Result<()> {
        let Some(header) = self.held_header.take() else {
            return Ok(());
        };
        self.disk.empty()?;
        self.disk.write_all(&header.bytes)
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        if let Some(header) = &mut self.held_header
            && let missing @ 1.. = header.len - header.bytes.len()
            && let Some(first) = slices.first()
        {
            return header.bytes.write(&first[..missing.min(first.len())]);
        }
        self.replace_old_content()?;
        self.disk.write_vectored(slices)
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

/// Hears, on any thread, that the recording has stopped or has a hole.
type Trouble = Arc<dyn Fn(String) + Send + Sync>;

impl Recording {
    /// Records to a file from [`create_new`](super::create_new), or to a pipe.
    pub fn start(
        file: impl Into<OwnedFd>,
        trouble: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<(Recorder, Self)> {
        let file = File::from(file.into());
        let metadata = file.metadata()?;
        let mut held_header = None;
        if metadata.is_file() && metadata.len() > 0 {
            held_header = Some(HeldHeader {
                bytes: Vec::new(),
                len: pcapng::Writer::new(Vec::new())?.get_mut().len(),
            });
        }
        let keeps_old = Arc::<AtomicBool>::default();
        let destination = Destination {
            disk: Disk::new(file)?,
            held_header,
            keeps_old: Arc::clone(&keeps_old),
        };

        let trouble: Trouble = Arc::new(trouble);
        let stopped = Arc::clone(&trouble);
        let (queue, queue_writer) =
            QueueWriter::open(destination, QUEUE, Packing::Pages, move |why| {
                stopped(format!("the recording has stopped: {why}"))
            });
        let dropped = Arc::<AtomicU64>::default();
        let recorder = Recorder {
            writer: pcapng::Writer::new(queue)?,
            unreported: 0,
            dropped: Arc::clone(&dropped),
            trouble,
            last: Arrival::UNKNOWN,
            openings: FxHashMap::default(),
        };
        Ok((
            recorder,
            Self {
                queue_writer,
                dropped,
                keeps_old,
            },
        ))
    }

    /// Fails unless the file holds everything.
    pub fn finish(self) -> io::Result<()> {
        self.finish_within(PATIENCE)
    }

    /// For a run that has failed: unless a connection was recorded all the same, an old file stays as it was.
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
    /// What later packets cannot be read without goes before the bulk.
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
        // Our blocks are valid and go to the queue, so only a bug could fail here.
        if let Err(why) = self.writer.write(record) {
            (self.trouble)(format!("a block could not be recorded: {why}"));
        }
    }
}

impl Tap for Recorder {
    fn record(&mut self, record: &Record<'_>) {
        let priority = self.priority(record);
        if let Record::Data { bytes, packets, .. } = *record
            && !self.writer.get_mut().has_room(bytes.len(), priority)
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
