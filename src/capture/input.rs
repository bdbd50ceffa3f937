//! Opening a capture: what a file is, is told by its content.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{DATA_FILE, Receiver, dump, folder, pcapng};
use crate::model::{Channel, Connection, text};
use crate::wire::{Cut, Framing, FramingError, MAX_PACKET, annotate, apc};

/// How much of a file is looked at to tell what it is.
const HEAD: u64 = 64 << 10;
/// gatord writes none larger.
const LARGEST_FRAME: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot read {}: {why}", path.display())]
    Unreadable { path: PathBuf, why: io::Error },
    #[error(
        "{} {what}. gatorscope opens its own pcapng recordings, Arm NN's outgoing dump (its incoming dump may follow), \
         .apc folders or their data file, a stream saved from gatord, and raw annotate streams",
        path.display()
    )]
    Unknown { path: PathBuf, what: &'static str },
    #[error("{} is in recording format {version}; this gatorscope reads up to format {}, so upgrade it", path.display(), pcapng::FORMAT)]
    Newer { path: PathBuf, version: u32 },
    #[error("{} cannot be the host's side: {why}", path.display())]
    HostDump { path: PathBuf, why: &'static str },
}

enum Format {
    Recording,
    /// One connection's bytes, with the host's side if there is one.
    Dump(Channel, Vec<u8>),
    /// With the folder that may hold its XML.
    ApcData(Option<PathBuf>),
}

/// A capture file or folder whose format is known, ready to be replayed once.
pub struct Input {
    pub(crate) name: String,
    /// 0 for a pipe.
    pub(crate) size: u64,
    /// How much has been read so far.
    pub(crate) progress: Arc<AtomicU64>,
    format: Format,
    head: Vec<u8>,
    rest: File,
}

fn read_up_to(path: &Path, limit: u64) -> Result<(Vec<u8>, File), OpenError> {
    let unreadable = |why| OpenError::Unreadable {
        path: path.into(),
        why,
    };
    let file = File::open(path).map_err(unreadable)?;

    let mut head = Vec::new();
    (&file)
        .take(limit)
        .read_to_end(&mut head)
        .map_err(unreadable)?;
    Ok((head, file))
}

impl Input {
    /// Tells the format from the first bytes. `host_dump` is the host's side of a raw stream.
    pub fn open(path: &Path, host_dump: Option<&Path>) -> Result<Self, OpenError> {
        let unknown = |what| OpenError::Unknown {
            path: path.into(),
            what,
        };
        let data = if path.is_dir() {
            path.join(DATA_FILE)
        } else {
            path.into()
        };
        if path.is_dir() && !data.exists() {
            return Err(unknown("is a folder without a data file named 0000000000"));
        }

        let (head, rest) = read_up_to(&data, HEAD)?;
        let dump = |channel| Format::Dump(channel, Vec::new());
        let mut format = match pcapng::format_of(&head) {
            Some(Some(version)) if version > pcapng::FORMAT => {
                return Err(OpenError::Newer {
                    path: path.into(),
                    version,
                });
            }
            Some(Some(_)) => Format::Recording,
            Some(None) => return Err(unknown("is a pcapng file, but not a whole one of ours")),
            None if data.ends_with(DATA_FILE) => Format::ApcData(data.parent().map(Into::into)),
            None if head.is_empty() => return Err(unknown("is empty")),
            None if Framing::ArmnnStart.revealed_by(&head).is_some() => dump(Channel::Armnn),
            None if head.starts_with(annotate::GREETING_START) => dump(Channel::Annotate),
            None if head.starts_with(apc::live::SERVER_GREETING_START) => dump(Channel::Gatord),
            None if looks_like_frames(&head) => Format::ApcData(None),
            None if host_dump.is_some() => {
                return Err(unknown(
                    "is not a target's stream, which comes before the host's",
                ));
            }
            None => return Err(unknown("is not a capture")),
        };

        if let Some(host) = host_dump {
            let refuse = |why| {
                Err(OpenError::HostDump {
                    path: host.into(),
                    why,
                })
            };
            let Format::Dump(Channel::Armnn | Channel::Gatord, requests) = &mut format else {
                return refuse("only Arm NN's and gatord's raw streams come as two files");
            };
            *requests = read_up_to(host, MAX_PACKET as u64 + 1)?.0;
            if requests.len() > MAX_PACKET {
                return refuse("it is larger than 16 MiB");
            }
            if Framing::ArmnnStart.revealed_by(requests).is_some() {
                return refuse("it starts with stream metadata, which only a target sends");
            }
        }

        let name = text::clean(
            path.file_name()
                .unwrap_or(path.as_os_str())
                .as_encoded_bytes(),
        );
        let size = rest.metadata().map_or(0, |metadata| metadata.len());
        Ok(Self {
            name,
            size,
            progress: Arc::default(),
            format,
            head,
            rest,
        })
    }

    /// Gives every record to `receiver` in order, until the end or until it halts.
    pub fn replay(self, receiver: Receiver<'_>) -> io::Result<()> {
        let Self {
            name,
            progress,
            format,
            head,
            rest,
            ..
        } = self;

        let framing = Framing::ArmnnStart.revealed_by(&head);
        let source = Counted {
            inner: Cursor::new(head).chain(rest),
            progress,
        };
        super::replay(receiver, |out| match format {
            Format::Recording => pcapng::replay(source, out),
            Format::ApcData(folder) => folder::replay(&name, folder.as_deref(), source, out),
            Format::Dump(channel, requests) => dump::replay(
                &Connection::new(channel, name),
                source,
                framing,
                &requests,
                out,
            ),
        })
    }
}

/// An APC data file has no magic, but its first frames are of few types and chain by their lengths.
fn looks_like_frames(head: &[u8]) -> bool {
    use apc::FrameType;
    let is_known = |bytes: &[u8]| bytes.get(4).is_none_or(|code| (1..=15).contains(code));
    let whole: Vec<_> = Framing::ApcFile.packets(head).take(4).collect();
    let next = &head[whole.iter().map(|frame| frame.len()).sum()..];

    let first_types = [
        FrameType::SUMMARY,
        FrameType::PERF_ATTRS,
        FrameType::EXTERNAL,
    ];
    let starts_well = head
        .get(4)
        .is_some_and(|code| first_types.contains(&FrameType(*code)));
    let is_cut_short = whole.is_empty() && head.len() as u64 != HEAD;
    let all_known = whole.iter().all(|frame| frame.len() > 4 && is_known(frame));
    if !starts_well || is_cut_short || !all_known {
        return false;
    }

    let next_is_too_long = matches!(Framing::ApcFile.cut(next), Cut::Lost(FramingError::TooLong(len)) if len > LARGEST_FRAME);
    whole.len() > 1 || is_known(next) && !next_is_too_long
}

struct Counted<R> {
    inner: R,
    progress: Arc<AtomicU64>,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        self.progress.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}
