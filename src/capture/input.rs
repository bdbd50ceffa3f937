//! Opening a capture. The format is detected from the file's content, not from its name.

use std::fs::File;
use std::io::{self, Cursor, IsTerminal, Read};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use flate2::read::MultiGzDecoder;

use super::archive::{self, Archive};
use super::folder::{self, OnDisk};
use super::profile::Profiles;
use super::{DATA_FILE, Receiver, Source, dump, pcapng};
use crate::model::{Channel, Connection, FindingKind, text};
use crate::wire::{Cut, Framing, FramingError, MAX_PACKET, annotate, apc};

/// How much of a file is looked at to tell what it is.
const HEAD: u64 = 64 << 10;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
/// gatord never writes a larger frame, so a file that claims one is not an APC data file.
const LARGEST_FRAME: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error(
        "{} {what}. gatorscope opens its own pcapng recordings, Arm NN's JSON profile, its outgoing dump (its incoming dump may \
         follow), the output of LiteRT's benchmark_model, .apc folders, zips or data files, a stream saved from gatord, and raw annotate streams",
        path.display()
    )]
    Unknown { path: PathBuf, what: &'static str },
    #[error("{} is in recording format {version}; this gatorscope reads up to format {}, so upgrade it", path.display(), pcapng::FORMAT)]
    Newer { path: PathBuf, version: u32 },
    #[error("{} cannot be the host's side: {}", .0.display(), .1)]
    HostDump(PathBuf, &'static str),
}

/// The bytes of a file, from its start, unpacked if it was gzipped.
type Stream = Box<dyn Read + Send>;

enum Content {
    Recording(Stream),
    /// One connection's bytes, with the host's side if there is one.
    Dump {
        channel: Channel,
        framing: Option<Framing>,
        stream: Stream,
        requests: Vec<u8>,
    },
    Apc(OnDisk<Stream>),
    ZippedApc(Archive),
    Profiles(Profiles),
}

/// A capture file or folder whose format is known, ready to be replayed once.
pub struct Input {
    pub(crate) name: String,
    /// The input's size in bytes, or 0 for a pipe.
    pub(crate) size: u64,
    /// How much has been read so far.
    pub(crate) progress: Arc<AtomicU64>,
    content: Content,
    /// The gzip error that ended the input early, if there has been one.
    damage: Arc<OnceLock<io::Error>>,
}

/// `-` is the standard input.
fn open_file(path: &Path) -> io::Result<File> {
    if path != Path::new("-") {
        return File::open(path);
    }
    if io::stdin().is_terminal() {
        return Err(io::Error::other(
            "the standard input is a terminal; pipe a capture into it",
        ));
    }
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// The first bytes of `source`, and a stream that gives them again.
fn peek(mut source: impl Source) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    (&mut source).take(HEAD).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(source))))
}

impl Input {
    /// Tells the format from the first bytes. `host_dump` is the host's side of a raw stream.
    pub fn open(path: &Path, host_dump: Option<&Path>) -> Result<Self, OpenError> {
        let data = if path.is_dir() {
            path.join(DATA_FILE)
        } else {
            path.into()
        };
        if path.is_dir() && !data.exists() {
            return Err(OpenError::Unknown {
                path: path.into(),
                what: "is a folder without a data file named 0000000000",
            });
        }
        let unreadable = |why| OpenError::Unreadable(data.clone(), why);
        let file = open_file(&data).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;

        let progress = Arc::<AtomicU64>::default();
        let damage = Arc::<OnceLock<io::Error>>::default();
        let inner = file.try_clone().map_err(unreadable)?;
        let (mut head, mut stream) = peek(Counted {
            inner,
            progress: Arc::clone(&progress),
        })
        .map_err(unreadable)?;
        if head.starts_with(GZIP_MAGIC) {
            let inner = MultiGzDecoder::new(stream);
            (head, stream) = peek(UntilDamaged {
                inner,
                damage: Arc::clone(&damage),
            })
            .map_err(unreadable)?;
        }

        let mut size = metadata.len();
        let mut content = if head.starts_with(archive::MAGIC) {
            // A zip's index is at its end, so a zip from a pipe is first copied to a temporary file.
            let file = if metadata.is_file() {
                Ok(file)
            } else {
                spooled(stream)
            };
            let mut archive = file
                .and_then(|file| Archive::open(file, Arc::clone(&progress)))
                .map_err(unreadable)?;
            size = archive.data_size().map_err(unreadable)?;
            progress.store(0, Ordering::Relaxed);
            Content::ZippedApc(archive)
        } else {
            Content::of(path, &data, &head, stream).map_err(|why| match (why, damage.get()) {
                (_, Some(damage)) => {
                    unreadable(io::Error::other(format!("it cannot be unpacked: {damage}")))
                }
                (OpenError::Unknown { path, .. }, _) if host_dump.is_some() => OpenError::Unknown {
                    path,
                    what: "is not a target's stream, which comes before the host's",
                },
                (why, _) => why,
            })?
        };
        if let Some(host) = host_dump {
            content.add_requests(host)?;
        }

        let name = match path.to_str() {
            Some("-") => "standard input".into(),
            _ => text::clean(
                path.file_name()
                    .unwrap_or(path.as_os_str())
                    .as_encoded_bytes(),
            ),
        };
        Ok(Self {
            name,
            size,
            progress,
            content,
            damage,
        })
    }

    /// Gives every record to `receiver` in order, until the end or until it halts.
    pub fn replay(self, receiver: Receiver<'_>) -> io::Result<()> {
        let name = self.name;
        super::replay(receiver, |out| {
            match self.content {
                Content::Recording(stream) => pcapng::replay(stream, out)?,
                Content::Apc(folder) => folder::replay(&name, folder, out)?,
                Content::ZippedApc(archive) => folder::replay(&name, archive, out)?,
                Content::Profiles(profiles) => profiles.replay(&name, out)?,
                Content::Dump {
                    channel,
                    framing,
                    stream,
                    requests,
                } => {
                    dump::replay(
                        &Connection::new(channel, name),
                        stream,
                        framing,
                        &requests,
                        out,
                    )?;
                }
            }
            let Some(why) = self.damage.get() else {
                return Ok(());
            };
            let message =
                &format!("the gzip file is damaged or cut short, so its end is missing: {why}");
            out.flaw(FindingKind::CutOff, message)
        })
    }
}

fn spooled(mut stream: Stream) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream, &mut file)?;
    Ok(file)
}

impl Content {
    /// Detects the format. `head` and `stream` come from the file `data`, which is `path` unless `path` is a folder.
    fn of(path: &Path, data: &Path, head: &[u8], stream: Stream) -> Result<Self, OpenError> {
        let unknown = |what| OpenError::Unknown {
            path: path.into(),
            what,
        };
        let framing = Framing::ArmnnStart.revealed_by(head);
        let dump = |channel, stream| Self::Dump {
            channel,
            framing,
            stream,
            requests: Vec::new(),
        };
        let apc = |folder: Option<&Path>, data| {
            Self::Apc(OnDisk {
                folder: folder.map(Into::into),
                data,
            })
        };
        Ok(match pcapng::format_of(head) {
            Some(Some(version)) if version > pcapng::FORMAT => {
                return Err(OpenError::Newer {
                    path: path.into(),
                    version,
                });
            }
            Some(Some(_)) => Self::Recording(stream),
            Some(None) => return Err(unknown("is a pcapng file, but not a whole one of ours")),
            None if data.ends_with(DATA_FILE) => apc(data.parent(), stream),
            None if head.is_empty() => return Err(unknown("is empty")),
            None if framing.is_some() => dump(Channel::Armnn, stream),
            None if head.starts_with(annotate::GREETING_START) => dump(Channel::Annotate, stream),
            None if head.starts_with(apc::live::SERVER_GREETING_START) => {
                dump(Channel::Gatord, stream)
            }
            None if looks_like_frames(head) => apc(None, stream),
            None if head.get(4..8) == Some(b"TFL3") => {
                return Err(unknown("is a model, which goes after --model"));
            }
            // A program that prints profiles holds their headings, so it must not be searched for one.
            None if head.starts_with(b"\x7fELF") => {
                return Err(unknown("is a program, which goes after --"));
            }
            None => {
                let found = Profiles::find(stream)
                    .map_err(|why| OpenError::Unreadable(path.into(), why))?;
                Self::Profiles(found.ok_or_else(|| unknown("is not a capture"))?)
            }
        })
    }

    fn add_requests(&mut self, host: &Path) -> Result<(), OpenError> {
        let refuse = |why| Err(OpenError::HostDump(host.into(), why));
        let Self::Dump {
            channel: Channel::Armnn | Channel::Gatord,
            requests,
            ..
        } = self
        else {
            return refuse("only Arm NN's and gatord's raw streams come as two files");
        };
        let read = File::open(host)
            .and_then(|file| file.take(MAX_PACKET as u64 + 1).read_to_end(requests));
        read.map_err(|why| OpenError::Unreadable(host.into(), why))?;

        if requests.len() > MAX_PACKET {
            return refuse("it is larger than 16 MiB");
        }
        if Framing::ArmnnStart.revealed_by(requests).is_some() {
            return refuse("it starts with stream metadata, which only a target sends");
        }
        Ok(())
    }
}

/// Recognises an APC data file, which has no magic number. Its first frames must have known types, and each frame's
/// length must lead to the next frame.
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

/// A reader that turns an error into the end of the file, so that everything before the damage can still be used.
struct UntilDamaged<R> {
    inner: R,
    damage: Arc<OnceLock<io::Error>>,
}

impl<R: Read> Read for UntilDamaged<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.damage.get().is_some() {
            return Ok(0);
        }
        self.inner.read(buffer).or_else(|why| {
            self.damage.get_or_init(|| why);
            Ok(0)
        })
    }
}
