//! Exports a gator capture as an `.apc` folder by copying gatord's own frames and XML.
//!
//! That is not always possible: a folder holds one capture, it cannot show that packets are missing, and its
//! frames cannot be cut at a given time. The export then falls back to writing only counters.

use std::fs::File;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::capture::{DATA_FILE, Draft, Inputs};
use crate::engine::{Engine, Record, Tap};
use crate::export::ExportError;
use crate::export::sink::Sink;
use crate::model::{Channel, ConnId, Direction, TargetId, units};
use crate::store::{Target, TargetData};
use crate::wire::apc::xml::Document;
use crate::wire::apc::{FrameType, live};
use crate::wire::{ByteOrder, Dissector, Framing, Run};

/// The documents that we skip when we read a folder. No record carries them, so they are copied from the input's files.
const UNREAD_DOCUMENTS: [&str; 2] = ["counters.xml", "session.xml"];

/// Documents by file name.
type Documents = FxHashMap<&'static str, Arc<[u8]>>;

/// Which folder the export should publish.
pub(in crate::export) enum Verdict {
    /// The copy of gatord's frames.
    Whole(Draft),
    /// The folder that holds only counters, with a warning if that leaves something out.
    Counters(Option<String>),
}

/// Copies one capture while the input is read. Whether the copy can be used is known only at the end.
pub(in crate::export) struct SessionCopy {
    draft: Draft,
    copier: Arc<Mutex<Copier>>,
    /// Those of [`UNREAD_DOCUMENTS`] that are beside the input.
    beside: Vec<(&'static str, PathBuf)>,
}

impl SessionCopy {
    pub(in crate::export) fn attach(
        engine: &mut Engine,
        draft: Draft,
        inputs: &Inputs,
    ) -> Result<Self, ExportError> {
        let data = draft.open(DATA_FILE).map_err(|why| draft.error(why))?;
        let copier = Arc::new(Mutex::new(Copier {
            data: Sink::new(data),
            chosen: None,
            is_cut: !engine.settings.part.is_whole(),
            streams: FxHashMap::default(),
            latest: FxHashMap::default(),
            copied: None,
            captures: 0,
            has_hole: false,
            has_other_source: false,
            has_more_than_counters: false,
        }));
        engine.add_tap(CopierTap(Arc::clone(&copier)));

        let beside = UNREAD_DOCUMENTS
            .into_iter()
            .filter_map(|name| Some((name, inputs.file_named(name)?.into())))
            .collect();
        Ok(Self {
            draft,
            copier,
            beside,
        })
    }

    /// Copies this capture of the input, counting from 1, and leaves the rest out.
    pub(in crate::export) fn choose(&self, capture: NonZeroUsize) {
        self.copier.lock().chosen = Some(capture);
    }

    /// Fails if a capture was chosen that cannot be copied.
    pub(in crate::export) fn finish(self) -> Result<Verdict, ExportError> {
        let mut copier = self.copier.lock();
        let captures = units::count(copier.captures, "gator capture");
        let copied = match (copier.chosen, copier.copied.take()) {
            (Some(_), None) => {
                return Err(ExportError::NoRows(format!("the input has {captures}")));
            }
            (Some(nth), Some(copied)) if copied.has_hole => {
                let why =
                    format!("capture {nth} lacks packets, which a folder's frames cannot show");
                return Err(ExportError::NoRows(why));
            }
            (Some(_), Some(copied)) => copied,
            (None, None) => return Ok(Verdict::Counters(None)),
            (None, Some(copied)) => match copier.obstacle() {
                None => copied,
                Some(_) if !copier.has_more_than_counters => return Ok(Verdict::Counters(None)),
                Some(why) => {
                    let loss = "the folder can hold only counters, not gatord's other frames";
                    return Ok(Verdict::Counters(Some(format!("{loss}, since {why}"))));
                }
            },
        };

        let has_own_folder = copied.channel == Channel::ApcData && copier.captures == 1;
        let written = copier
            .data
            .finish()
            .and_then(|()| self.write_documents(&copied.documents, has_own_folder));
        written.map_err(|why| self.draft.error(why))?;
        Ok(Verdict::Whole(self.draft))
    }

    fn write_documents(&self, documents: &Documents, has_own_folder: bool) -> io::Result<()> {
        for (name, xml) in documents {
            self.draft.open(name)?.write_all(xml)?;
        }
        for (name, path) in &self.beside {
            if has_own_folder && !documents.contains_key(name) {
                io::copy(&mut File::open(path)?, &mut self.draft.open(name)?)?;
            }
        }
        Ok(())
    }
}

/// An open connection of gator's.
struct Stream {
    channel: Channel,
    has_frames: bool,
    /// The bytes still to come of an oversized live frame, which arrives in raw pieces. `None` once framing is lost.
    raw_left: Option<usize>,
    has_hole: bool,
}

/// The capture that is being copied.
struct Copied {
    conn: ConnId,
    channel: Channel,
    documents: Documents,
    has_hole: bool,
}

struct Copier {
    data: Sink,
    chosen: Option<NonZeroUsize>,
    /// Whether `--skip`, `--from` or `--to` was given.
    is_cut: bool,
    streams: FxHashMap<ConnId, Stream>,
    /// The documents that each target's next capture would have.
    latest: FxHashMap<TargetId, Documents>,
    copied: Option<Copied>,
    captures: usize,
    has_hole: bool,
    has_other_source: bool,
    has_more_than_counters: bool,
}

impl Copier {
    /// Why the first capture cannot stand for the whole input.
    fn obstacle(&self) -> Option<String> {
        Some(if self.is_cut {
            "--skip, --from and --to cannot cut those".into()
        } else if self.captures > 1 {
            let captures = self.captures;
            format!(
                "the input has {captures} captures; export --capture N writes one of them whole"
            )
        } else if self.has_hole {
            "those cannot show where packets are missing".into()
        } else if self.has_other_source {
            "the input has other sources too; export --capture 1 writes gatord's whole".into()
        } else {
            return None;
        })
    }

    fn record(&mut self, record: &Record<'_>) {
        match *record {
            Record::Open {
                conn, connection, ..
            } => match connection.channel {
                channel @ (Channel::Gatord | Channel::ApcDocuments | Channel::ApcData) => {
                    let stream = Stream {
                        channel,
                        has_frames: false,
                        raw_left: Some(0),
                        has_hole: false,
                    };
                    self.streams.insert(conn, stream);
                }
                _ => self.has_other_source = true,
            },
            Record::Close { conn, .. } => _ = self.streams.remove(&conn),
            Record::Missing { .. } => {
                self.has_hole = true;
                for stream in self.streams.values_mut() {
                    stream.has_hole = true;
                }
                if let Some(copied) = &mut self.copied {
                    copied.has_hole |= self.streams.contains_key(&copied.conn);
                }
            }
            Record::Data { .. }
            | Record::Clocks { .. }
            | Record::Model(_)
            | Record::Flaw { .. } => {}
        }
    }

    fn packets(&mut self, target: TargetId, run: &Run<'_>) {
        let Some(stream) = self.streams.get(&run.conn) else {
            return;
        };
        match (run.framing, run.direction) {
            (Framing::Raw, Direction::In) if stream.channel == Channel::Gatord => {
                self.raw_live_bytes(target, run)
            }
            (Framing::Raw, Direction::In) if stream.channel == Channel::ApcData => {
                self.has_more_than_counters = true;
                self.frames(target, run.conn, run.bytes);
            }
            (Framing::ApcFile, _) => {
                for (_, packet) in run.packets() {
                    self.note_kind(&packet.bytes[4..]);
                }
                self.frames(target, run.conn, run.bytes);
            }
            (Framing::Gator, _) => {
                for (_, packet) in run.packets() {
                    self.message(target, run, packet.bytes);
                }
            }
            _ => {}
        }
    }

    fn message(&mut self, target: TargetId, run: &Run<'_>, message: &[u8]) {
        let body = &message[live::HEADER_LEN..];
        match (run.direction, message[0]) {
            // The empty frame that ends a live capture has no place in a file.
            (Direction::In, live::FRAME) if !body.is_empty() => {
                self.note_kind(body);
                self.frames(target, run.conn, &message[1..]);
            }
            (Direction::In, live::XML) | (Direction::Out, live::DELIVER) => {
                self.document(target, run.conn, body)
            }
            _ => {}
        }
    }

    fn note_kind(&mut self, frame: &[u8]) {
        let kind = frame.first().copied().map(FrameType);
        if !matches!(
            kind,
            None | Some(FrameType::SUMMARY | FrameType::BLOCK_COUNTER)
        ) {
            self.has_more_than_counters = true;
        }
    }

    fn document(&mut self, target: TargetId, conn: ConnId, xml: &[u8]) {
        let name = match Document::parse(xml).0 {
            Document::Events(_) => "events.xml",
            Document::Available(_) => "counters.xml",
            Document::Captured(_) => "captured.xml",
            Document::Session(_) => "session.xml",
            _ => return,
        };

        let xml = Arc::from(xml);
        // Where the two directions were dumped apart, what we sent can come after the frames.
        if let Some(copied) = &mut self.copied
            && copied.conn == conn
        {
            copied.documents.insert(name, Arc::clone(&xml));
        }
        self.latest.entry(target).or_default().insert(name, xml);
    }

    /// Takes frames in the layout of a data file. A connection's first frame begins a new capture.
    fn frames(&mut self, target: TargetId, conn: ConnId, bytes: &[u8]) {
        if let Some(stream) = self.streams.get_mut(&conn)
            && !std::mem::replace(&mut stream.has_frames, true)
        {
            self.captures += 1;
            if self.captures == self.chosen.map_or(1, NonZeroUsize::get) {
                self.copied = Some(Copied {
                    conn,
                    channel: stream.channel,
                    documents: self.latest.get(&target).cloned().unwrap_or_default(),
                    has_hole: stream.has_hole,
                });
            }
        }

        if !self.is_cut && matches!(&self.copied, Some(copied) if copied.conn == conn) {
            self.data.bytes.extend_from_slice(bytes);
            self.data.write_if_full();
        }
    }

    /// The parts of a frame that is too large to read, or the start of one that was cut off.
    fn raw_live_bytes(&mut self, target: TargetId, run: &Run<'_>) {
        let Some(stream) = self.streams.get_mut(&run.conn) else {
            return;
        };
        let (bytes, left) = match (stream.raw_left, run.bytes) {
            (Some(0), [live::FRAME, frame @ ..]) => {
                let len = ByteOrder::Little.word_at(frame, 0).unwrap_or(0);
                (frame, 4 + len as usize)
            }
            (Some(left @ 1..), bytes) => (bytes, left),
            _ => {
                stream.raw_left = None;
                return;
            }
        };

        stream.raw_left = left.checked_sub(bytes.len());
        self.has_more_than_counters = true;
        self.frames(target, run.conn, bytes);
    }
}

struct CopierTap(Arc<Mutex<Copier>>);

impl Tap for CopierTap {
    fn record(&mut self, record: &Record<'_>) {
        self.0.lock().record(record);
    }

    fn packets(&mut self, target: &Target, run: &Run<'_>, _: &dyn Dissector) {
        self.0.lock().packets(target.id, run);
    }

    fn retire(&mut self, target_data: &TargetData) {
        self.0.lock().latest.remove(&target_data.target.id);
    }
}
