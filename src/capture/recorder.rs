//! Recording a live capture to a file.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Inlet, Outlet, Priority, pcapng};
use crate::engine::{Record, Tap};
use crate::model::{Arrival, ConnId, Direction};

/// Several seconds of the heaviest real traffic.
const QUEUE: usize = 32 << 20;
/// How long our exit waits for a disk that has stalled.
const PATIENCE: Duration = Duration::from_secs(30);

/// The tap that feeds a [`Recording`].
pub struct Recorder {
    writer: pcapng::Writer<Vec<u8>>,
    inlet: Inlet,
    /// Packets that the queue had no room for: since the last that it took, and in all.
    unsaid: u64,
    dropped: Arc<AtomicU64>,
    trouble: Trouble,
    last: Arrival,
    /// How many more runs belong to each connection's opening.
    openings: FxHashMap<ConnId, u8>,
}

pub struct Recording {
    outlet: Outlet,
    dropped: Arc<AtomicU64>,
}

/// Hears, on any thread, that the recording has stopped or has a hole.
type Trouble = Arc<dyn Fn(String) + Send + Sync>;

impl Recording {
    pub fn start(
        file: impl Write + Send + 'static,
        trouble: impl Fn(String) + Send + Sync + 'static,
    ) -> io::Result<(Recorder, Self)> {
        let trouble: Trouble = Arc::new(trouble);
        let stopped = Arc::clone(&trouble);
        let (inlet, outlet) =
            Outlet::open(file, QUEUE, move |why| stopped(format!("the recording has stopped: {why}")));
        let dropped = Arc::<AtomicU64>::default();
        let writer = pcapng::Writer::new(Vec::new())?;
        let mut recorder = Recorder {
            writer,
            inlet,
            unsaid: 0,
            dropped: Arc::clone(&dropped),
            trouble,
            last: Arrival::UNKNOWN,
            openings: FxHashMap::default(),
        };
        recorder.offer(Priority::Event);
        Ok((recorder, Self { outlet, dropped }))
    }

    /// Fails unless the file holds everything.
    pub fn finish(self) -> io::Result<()> {
        self.outlet.close(Some(PATIENCE)).unwrap_or(Err(io::ErrorKind::TimedOut.into()))?;
        match self.dropped.load(Ordering::Relaxed) {
            0 => Ok(()),
            dropped => Err(io::Error::other(format!("the disk was too slow for {dropped} packets"))),
        }
    }
}

impl Recorder {
    fn offer(&mut self, priority: Priority) -> bool {
        let is_taken = self.inlet.offer(self.writer.get_mut(), priority);
        self.writer.get_mut().clear();
        self.writer.get_mut().shrink_to(1 << 20);
        is_taken
    }

    /// What later packets cannot be read without goes before the bulk.
    fn priority(&mut self, record: &Record<'_>) -> Priority {
        /// Enough for a greeting or metadata, the directories and a network's structure.
        const OPENING_RUNS: u8 = 16;
        match *record {
            Record::Open { conn, .. } => _ = self.openings.insert(conn, OPENING_RUNS),
            Record::Close { conn, .. } => _ = self.openings.remove(&conn),
            _ => {}
        }
        let Record::Data { conn, direction, .. } = *record else { return Priority::Vital };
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
        // Our blocks are valid and go to memory, so only a bug could fail here.
        if let Err(why) = self.writer.write(record) {
            (self.trouble)(format!("a block could not be recorded: {why}"));
        }
    }
}

impl Tap for Recorder {
    fn record(&mut self, record: &Record<'_>) {
        if self.unsaid > 0 {
            self.write(&Record::Missing { at: self.last, packets: self.unsaid });
        }
        self.write(record);
        let packets = if let Record::Data { packets, .. } = record { u64::from(*packets) } else { 0 };
        let priority = self.priority(record);
        if self.offer(priority) {
            (self.unsaid, self.last) = (0, record.at().unwrap_or(self.last));
        } else {
            self.unsaid += packets;
            if self.dropped.fetch_add(packets, Ordering::Relaxed) == 0 {
                (self.trouble)("the disk is too slow, so the recording is missing packets".into());
            }
        }
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}
