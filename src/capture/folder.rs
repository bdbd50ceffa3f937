//! An `.apc` folder: its XML as gatord would send it, and then its frames.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{Halt, Out, Source, for_each_block};
use crate::engine::Record;
use crate::model::{Arrival, Channel, Closer, ConnId, Connection, Direction, FindingKind};
use crate::wire::MAX_PACKET;
use crate::wire::apc::live;

pub(crate) const DATA_FILE: &str = "0000000000";
const DOCUMENTS: ConnId = ConnId(0);
const DATA: ConnId = ConnId(1);

pub(super) fn replay(
    name: &str,
    folder: Option<&Path>,
    data: impl Source,
    out: &mut Out<'_>,
) -> Result<(), Halt> {
    let at = Arrival::UNKNOWN;
    out.give(Record::Open {
        conn: DOCUMENTS,
        at,
        connection: &Connection::new(Channel::ApcDocuments, name),
    })?;
    out.give(Record::Open {
        conn: DATA,
        at,
        connection: &Connection::new(Channel::ApcData, name),
    })?;
    // The host says what is lost without a document, so that a recording of this says it too.
    for file in ["events.xml", "captured.xml"] {
        let Some(folder) = folder else { break };
        match read_document(&folder.join(file)) {
            Ok(xml) if xml.is_empty() => {}
            Ok(xml) => out.give(Record::data(
                DOCUMENTS,
                at,
                Direction::In,
                &live::message(live::XML, &xml),
            ))?,
            Err(why) if why.kind() == io::ErrorKind::NotFound => {}
            Err(why) => {
                let message = &format!("{file} cannot be read: {why}");
                out.give(Record::Flaw {
                    kind: FindingKind::Missing,
                    message,
                })?;
            }
        }
    }
    for_each_block(data, |bytes| {
        out.give(Record::data(DATA, at, Direction::In, bytes))
    })?;

    for conn in [DATA, DOCUMENTS] {
        out.give(Record::Close {
            conn,
            at,
            by: Closer::Peer,
        })?;
    }
    Ok(())
}

fn read_document(path: &Path) -> io::Result<Vec<u8>> {
    let mut xml = Vec::new();
    let limit = MAX_PACKET - live::HEADER_LEN;
    File::open(path)?
        .take(limit as u64 + 1)
        .read_to_end(&mut xml)?;

    if xml.len() > limit {
        return Err(io::Error::other("it is larger than 16 MiB"));
    }
    Ok(xml)
}
