//! Replaying an `.apc` folder: first its XML files, framed as gatord would send them, and then its data file.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use super::{Halt, Out, Source, for_each_block};
use crate::engine::Record;
use crate::model::{Arrival, Channel, Closer, ConnId, Connection, Direction, FindingKind};
use crate::wire::MAX_PACKET;
use crate::wire::apc::live;

pub(crate) const DATA_FILE: &str = "0000000000";
const DOCUMENTS: ConnId = ConnId(0);
const DATA: ConnId = ConnId(1);

/// Where a capture's files are.
pub(super) trait Folder {
    fn document(&mut self, name: &str) -> io::Result<Vec<u8>>;

    /// Gives `take` the data file, a block at a time.
    fn data(self, take: &mut dyn FnMut(&[u8]) -> Result<(), Halt>) -> Result<(), Halt>;
}

/// A data file, with the folder that may hold its XML.
pub(super) struct OnDisk<S> {
    pub(super) folder: Option<PathBuf>,
    pub(super) data: S,
}

impl<S: Source> Folder for OnDisk<S> {
    fn document(&mut self, name: &str) -> io::Result<Vec<u8>> {
        let folder = self.folder.as_ref().ok_or(io::ErrorKind::NotFound)?;
        read_document(File::open(folder.join(name))?)
    }

    fn data(self, take: &mut dyn FnMut(&[u8]) -> Result<(), Halt>) -> Result<(), Halt> {
        for_each_block(self.data, take)
    }
}

pub(super) fn replay(name: &str, mut folder: impl Folder, out: &mut Out<'_>) -> Result<(), Halt> {
    let at = Arrival::UNKNOWN;
    out.open(DOCUMENTS, at, &Connection::new(Channel::ApcDocuments, name))?;
    out.open(DATA, at, &Connection::new(Channel::ApcData, name))?;
    // A missing file is not reported here. The host reports it, so that a recording of this replay gets the same
    // finding.
    for file in ["events.xml", "captured.xml"] {
        match folder.document(file) {
            Ok(xml) if xml.is_empty() => {}
            Ok(xml) => out.give(Record::data(
                DOCUMENTS,
                at,
                Direction::In,
                &live::message(live::XML, &xml),
            ))?,
            Err(why) if why.kind() == io::ErrorKind::NotFound => {}
            Err(why) => out.flaw(
                FindingKind::Missing,
                &format!("{file} cannot be read: {why}"),
            )?,
        }
    }
    folder.data(&mut |bytes| out.give(Record::data(DATA, at, Direction::In, bytes)))?;

    out.close(DATA, at, Closer::Peer)?;
    out.close(DOCUMENTS, at, Closer::Peer)
}

pub(super) fn read_document(file: impl Read) -> io::Result<Vec<u8>> {
    let mut xml = Vec::new();
    let limit = MAX_PACKET - live::HEADER_LEN;
    file.take(limit as u64 + 1).read_to_end(&mut xml)?;

    if xml.len() > limit {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    Ok(xml)
}
