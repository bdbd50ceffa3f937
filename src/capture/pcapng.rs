//! The recording format: pcapng with an interface per connection. `docs/recordings.md` describes it.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Duration;

use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::interface_statistics::{InterfaceStatisticsBlock, InterfaceStatisticsOption};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};
use pcap_file::pcapng::{Block, PcapNgParseError, PcapNgParser, PcapNgWriteError, PcapNgWriter};
use pcap_file::{DataLink, Endianness};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Halt, Out, Source, for_each_block};
use crate::engine::Record;
use crate::model::{Arrival, Closer, ConnId, Connection, Direction, FindingKind, text};
use crate::wire::ByteOrder;

/// Every later release must go on reading each of these.
pub const FORMAT: u32 = 1;
const FORMAT_COMMENT: &str = "gatorscope recording format ";
const MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
/// Wireshark's exported-PDU tags: use the dissector named `data`, then no more tags.
const PDU_TAGS: &[u8] = b"\0\x0c\0\x04data\0\0\0\0";
/// tshark refuses a block of over 256 KiB.
const MAX_PAYLOAD: usize = 128 << 10;
const MAX_BLOCK: usize = 1 << 20;
const INBOUND: u32 = 1;
const OUTBOUND: u32 = 2;
const CLOSERS: [(Closer, &str); 2] = [(Closer::Peer, "closed by the peer"), (Closer::Us, "closed by us")];

/// An interface's description, as JSON.
#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    connection: Connection,
    opened_ns: Arrival,
}

/// `None` if `head` is not pcapng, and `Some(None)` if it is someone else's.
pub(super) fn format_of(head: &[u8]) -> Option<Option<u32>> {
    let version = |option: &SectionHeaderOption<'_>| match option {
        SectionHeaderOption::Common(CommonOption::Comment(comment)) => {
            comment.strip_prefix(FORMAT_COMMENT)?.parse().ok()
        }
        _ => None,
    };
    head.starts_with(&MAGIC)
        .then(|| PcapNgParser::new(head).ok()?.1.section().options.iter().find_map(version))
}

pub struct Writer<W: Write> {
    file: PcapNgWriter<W>,
    interfaces: FxHashMap<ConnId, u32>,
    /// Packets missed before there was an interface to say so on.
    missing: u64,
    payload: Vec<u8>,
}

fn io_error(error: PcapNgWriteError) -> io::Error {
    match error {
        PcapNgWriteError::Io(error) => error,
        other => io::Error::other(other),
    }
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let options = vec![
            SectionHeaderOption::UserApplication(concat!("gatorscope ", env!("CARGO_PKG_VERSION")).into()),
            SectionHeaderOption::Common(CommonOption::Comment(format!("{FORMAT_COMMENT}{FORMAT}").into())),
        ];
        let section =
            SectionHeaderBlock { endianness: Endianness::Little, options, ..SectionHeaderBlock::default() };
        let file = PcapNgWriter::with_section_header(out, section).map_err(io_error)?;
        Ok(Self { file, interfaces: FxHashMap::default(), missing: 0, payload: Vec::new() })
    }

    pub fn get_mut(&mut self) -> &mut W {
        self.file.get_mut()
    }

    pub fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        match *record {
            Record::Open { conn, at, connection } => {
                let description =
                    serde_json::to_string(&Description { connection: connection.clone(), opened_ns: at })?;
                let options = vec![
                    InterfaceDescriptionOption::IfName(connection.address.as_str().into()),
                    InterfaceDescriptionOption::IfDescription(description.into()),
                    InterfaceDescriptionOption::IfTsResol(
                        InterfaceTsResolution::new(false, 9).map_err(io::Error::other)?,
                    ),
                ];
                self.interfaces.insert(conn, self.file.interfaces().len() as u32);
                let interface = InterfaceDescriptionBlock {
                    linktype: DataLink::WIRESHARK_UPPER_PDU,
                    snaplen: 0,
                    options,
                };
                self.file.write_pcapng_block(interface).map_err(io_error)?;
                self.write(&Record::Missing { at, packets: 0 })
            }
            Record::Data { conn, at, direction, bytes, .. } => {
                let Some(&interface_id) = self.interfaces.get(&conn) else { return Ok(()) };
                for part in bytes.chunks(MAX_PAYLOAD) {
                    self.payload.clear();
                    self.payload.extend_from_slice(PDU_TAGS);
                    self.payload.extend_from_slice(part);
                    let block = EnhancedPacketBlock {
                        interface_id,
                        timestamp: Duration::from_nanos(at.0),
                        original_len: self.payload.len() as u32,
                        data: Cow::Borrowed(&self.payload),
                        options: vec![EnhancedPacketOption::Flags(if direction == Direction::In {
                            INBOUND
                        } else {
                            OUTBOUND
                        })],
                    };
                    self.file.write_pcapng_block(block).map_err(io_error)?;
                }
                Ok(())
            }
            Record::Close { conn, at, by } => {
                let comment =
                    InterfaceStatisticsOption::Common(CommonOption::Comment(CLOSERS[by as usize].1.into()));
                self.interfaces
                    .remove(&conn)
                    .map_or(Ok(()), |interface| self.statistics(interface, at, comment))
            }
            Record::Missing { at, packets } => {
                self.missing += packets;
                if self.missing == 0 || self.file.interfaces().is_empty() {
                    return Ok(());
                }
                let dropped = InterfaceStatisticsOption::IsbOsDrop(std::mem::take(&mut self.missing));
                self.statistics(0, at, dropped)
            }
            Record::Flaw { .. } => Ok(()),
        }
    }

    fn statistics(
        &mut self,
        interface_id: u32,
        at: Arrival,
        option: InterfaceStatisticsOption<'_>,
    ) -> io::Result<()> {
        let block = InterfaceStatisticsBlock {
            interface_id,
            timestamp: Duration::from_nanos(at.0),
            options: vec![option],
        };
        self.file.write_pcapng_block(block).map(drop).map_err(io_error)
    }
}

pub(super) fn replay(source: impl Source, out: &mut Out<'_>) -> Result<(), Halt> {
    let (mut parser, mut buffer, mut offset) = (None::<PcapNgParser>, Vec::new(), 0);
    let mut replay = Replay::default();
    for_each_block(source, |bytes| {
        buffer.extend_from_slice(bytes);
        let mut rest = buffer.as_slice();
        let stop = loop {
            let step = match &mut parser {
                None => PcapNgParser::new(rest).map(|(after, new)| (after, parser.replace(new).and(None))),
                Some(parser) => parser.next_block(rest).map(|(after, block)| (after, Some(block))),
            };
            match step {
                Ok((after, block)) => {
                    block.map_or(Ok(()), |block| replay.block(&block, out))?;
                    rest = after;
                }
                Err(error) => break error,
            }
        };
        let used = buffer.len() - rest.len();
        offset += used;
        buffer.drain(..used);
        if matches!(stop, PcapNgParseError::IncompleteBuffer(..)) && buffer.len() < MAX_BLOCK {
            return Ok(());
        }
        let message = format!("the recording is damaged at byte {offset}, and is read only up to there");
        out.give(Record::Flaw { kind: FindingKind::Malformed, message: &message }).and(Err(Halt::Asked))
    })?;
    if !buffer.is_empty() {
        replay.salvage(&buffer, out)?;
        let message = format!(
            "the recording is cut off at byte {}; it is read up to its last whole packet",
            offset + buffer.len()
        );
        out.give(Record::Flaw { kind: FindingKind::CutOff, message: &message })?;
    }
    Ok(())
}

#[derive(Default)]
struct Replay {
    /// Each interface is a connection. Those of earlier sections, in files joined with `cat`, come first.
    opened: u32,
    earlier: u32,
    last: Arrival,
}

impl Replay {
    fn place(&mut self, interface: u32, time: Duration) -> (ConnId, Arrival) {
        self.last = Arrival::UNKNOWN.plus(time);
        (ConnId(self.earlier.wrapping_add(interface)), self.last)
    }

    fn block(&mut self, block: &Block<'_>, out: &mut Out<'_>) -> Result<(), Halt> {
        match block {
            Block::SectionHeader(_) => self.earlier = self.opened,
            Block::InterfaceDescription(interface) => {
                let conn = ConnId(self.opened);
                self.opened += 1;
                let description = interface.options.iter().find_map(|option| match option {
                    InterfaceDescriptionOption::IfDescription(json) => {
                        serde_json::from_str::<Description>(json).ok()
                    }
                    _ => None,
                });
                let Some(Description { mut connection, opened_ns: at }) = description else {
                    let message =
                        format!("interface {conn} does not say what it carries, so its packets are skipped");
                    return out.give(Record::Flaw { kind: FindingKind::Malformed, message: &message });
                };
                connection.address = text::clean(connection.address.as_bytes());
                out.give(Record::Open { conn, at, connection: &connection })?;
            }
            Block::EnhancedPacket(packet) => {
                let (conn, at) = self.place(packet.interface_id, packet.timestamp);
                let is_out = |option: &_| matches!(option, EnhancedPacketOption::Flags(flags) if flags & 3 == OUTBOUND);
                let direction =
                    if packet.options.iter().any(is_out) { Direction::Out } else { Direction::In };
                out.give(Record::data(
                    conn,
                    at,
                    direction,
                    packet.data.get(PDU_TAGS.len()..).unwrap_or_default(),
                ))?;
            }
            Block::InterfaceStatistics(statistics) => {
                let (conn, at) = self.place(statistics.interface_id, statistics.timestamp);
                for option in &statistics.options {
                    match option {
                        InterfaceStatisticsOption::IsbOsDrop(packets) => {
                            out.give(Record::Missing { at, packets: *packets })?
                        }
                        InterfaceStatisticsOption::Common(CommonOption::Comment(comment)) => {
                            let closer = CLOSERS.iter().find(|(_, words)| words == comment);
                            closer.map_or(Ok(()), |(by, _)| out.give(Record::Close { conn, at, by: *by }))?;
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Takes what it can from a packet block whose end is cut off. Its direction went with the
    /// end, but only a target sends so much at once.
    fn salvage(&self, block: &[u8], out: &mut Out<'_>) -> Result<(), Halt> {
        const ENHANCED_PACKET: u32 = 6;
        const DATA_AT: usize = 28;
        let word = |offset| ByteOrder::Little.word_at(block, offset);
        let (Some(ENHANCED_PACKET), Some(interface), Some(len @ 256..)) = (word(0), word(8), word(20)) else {
            return Ok(());
        };
        let payload =
            block.get(DATA_AT + PDU_TAGS.len()..block.len().min(DATA_AT.saturating_add(len as usize)));
        out.give(Record::data(
            ConnId(self.earlier.wrapping_add(interface)),
            self.last,
            Direction::In,
            payload.unwrap_or_default(),
        ))
    }
}
