//! Reading pcapng blocks as records, up to the point where the file is damaged or cut off.

use std::collections::BTreeSet;
use std::time::Duration;

use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketOption;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption;
use pcap_file::pcapng::blocks::interface_statistics::InterfaceStatisticsOption;
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::{Block, PcapNgParseError, PcapNgParser};

use crate::capture::{Halt, Out, Source, for_each_block};
use crate::engine::Record;
use crate::model::{Arrival, Closer, ConnId, Direction, FindingKind, text};
use crate::wire::ByteOrder;
use crate::wire::tflite::Model;

use super::{
    CLOCKS_COMMENT, CLOSERS, Description, MAX_BLOCK, MODEL_BLOCK, OUTBOUND, PDU_TAGS,
    SECTION_INTERFACES,
};

pub(in crate::capture) fn replay(source: impl Source, out: &mut Out<'_>) -> Result<(), Halt> {
    let mut parser = None::<PcapNgParser>;
    let mut buffer = Vec::new();
    let mut offset = 0;
    let mut replay = Replay::default();
    for_each_block(source, |bytes| {
        buffer.extend_from_slice(bytes);
        let mut rest = buffer.as_slice();
        let stop = loop {
            let step = match &mut parser {
                None => PcapNgParser::new(rest).map(|(after, new)| {
                    parser = Some(new);
                    (after, None)
                }),
                Some(parser) => parser
                    .next_block(rest)
                    .map(|(after, block)| (after, Some(block))),
            };
            match step {
                Ok((after, block)) => {
                    if let Some(block) = block {
                        replay.block(&block, out)?;
                    }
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
        let message =
            format!("the recording is damaged at byte {offset}, and is read only up to there");
        out.flaw(FindingKind::Malformed, &message)?;
        Err(Halt::Asked)
    })?;
    if !buffer.is_empty() {
        replay.salvage(&buffer, out)?;
        let message = format!(
            "the recording is cut off at byte {}; it is read up to its last whole packet",
            offset + buffer.len()
        );
        out.flaw(FindingKind::CutOff, &message)?;
    }
    Ok(())
}

#[derive(Default)]
struct Replay {
    /// How many interfaces the file has had so far. Each is a connection, numbered in this order.
    opened: u32,
    /// How many of those were in earlier sections. pcapng numbers interfaces from 0 in each section.
    earlier: u32,
    last: Arrival,
    unclosed: BTreeSet<ConnId>,
    /// The current recording, by the number of its first connection.
    recording: u32,
    /// A model comes before any connection, and a finding needs a target.
    has_damaged_model: bool,
}

impl Replay {
    fn place(&mut self, interface: u32, time: Duration) -> (ConnId, Arrival) {
        self.last = Arrival::UNKNOWN.plus(time);
        (ConnId(self.earlier.wrapping_add(interface)), self.last)
    }

    /// Our writer starts a new section when the last is full and has no open connection.
    /// Any other new section is the start of another recording, as in files joined with `cat`.
    fn start_section(&mut self, out: &mut Out<'_>) -> Result<(), Halt> {
        let interfaces = self.opened - std::mem::replace(&mut self.earlier, self.opened);
        if interfaces as usize >= SECTION_INTERFACES && self.unclosed.is_empty() {
            return Ok(());
        }

        self.recording = self.opened;
        for conn in std::mem::take(&mut self.unclosed) {
            out.close(conn, self.last, Closer::Us)?;
        }
        Ok(())
    }

    fn block(&mut self, block: &Block<'_>, out: &mut Out<'_>) -> Result<(), Halt> {
        match block {
            Block::SectionHeader(_) => self.start_section(out)?,
            Block::Unknown(block) if block.type_ == MODEL_BLOCK => {
                match Model::from_recorded(&block.value) {
                    Some(model) => out.give(Record::Model(&model.into()))?,
                    None => self.has_damaged_model = true,
                }
            }
            Block::InterfaceDescription(interface) => {
                let conn = ConnId(self.opened);
                self.opened += 1;
                let description = interface.options.iter().find_map(|option| match option {
                    InterfaceDescriptionOption::IfDescription(json) => {
                        serde_json::from_str::<Description>(json).ok()
                    }
                    _ => None,
                });
                let Some(Description {
                    mut connection,
                    opened_ns: at,
                }) = description
                else {
                    let message = format!(
                        "interface {conn} does not say what it carries, so its packets are skipped"
                    );
                    return out.flaw(FindingKind::Malformed, &message);
                };
                connection.address = text::clean(connection.address.as_bytes());
                connection.recording = self.recording;
                self.unclosed.insert(conn);
                out.open(conn, at, &connection)?;
                if std::mem::take(&mut self.has_damaged_model) {
                    let message = "the model in this recording is damaged; give it with --model";
                    out.flaw(FindingKind::Malformed, message)?;
                }
            }
            Block::EnhancedPacket(packet) => {
                let (conn, at) = self.place(packet.interface_id, packet.timestamp);
                let is_out = |option: &_| matches!(option, EnhancedPacketOption::Flags(flags) if flags & 3 == OUTBOUND);
                let direction = if packet.options.iter().any(is_out) {
                    Direction::Out
                } else {
                    Direction::In
                };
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
                            out.give(Record::Missing {
                                at,
                                packets: *packets,
                            })?
                        }
                        InterfaceStatisticsOption::Common(CommonOption::Comment(comment)) => {
                            if let Some((by, _)) =
                                CLOSERS.iter().find(|(_, words)| words == comment)
                            {
                                self.unclosed.remove(&conn);
                                out.close(conn, at, *by)?;
                            }
                            if let Some(json) = comment.strip_prefix(CLOCKS_COMMENT)
                                && let Ok(reading) = serde_json::from_str(json)
                            {
                                out.give(Record::Clocks { at, reading })?;
                            }
                            if let Some((kind, message)) = flaw_in(comment) {
                                out.flaw(kind, &message)?;
                            }
                        }
                        _ => {}
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Recovers the data of a packet block whose end is cut off. The direction is stored at the end, so it is
    /// lost. A block of 256 bytes or more is taken to be from the target, as our own packets are short.
    fn salvage(&self, block: &[u8], out: &mut Out<'_>) -> Result<(), Halt> {
        const ENHANCED_PACKET: u32 = 6;
        const DATA_AT: usize = 28;
        // The words at 0, 8 and 20 are the block's type, its interface and the length of its data.
        let word = |offset| ByteOrder::Little.word_at(block, offset);
        let (Some(ENHANCED_PACKET), Some(interface), Some(len @ 256..)) =
            (word(0), word(8), word(20))
        else {
            return Ok(());
        };
        let payload = block
            .get(DATA_AT + PDU_TAGS.len()..block.len().min(DATA_AT.saturating_add(len as usize)));
        out.give(Record::data(
            ConnId(self.earlier.wrapping_add(interface)),
            self.last,
            Direction::In,
            payload.unwrap_or_default(),
        ))
    }
}

/// Reads `flaw KIND: MESSAGE`. A kind that we do not know still says that something is wrong.
fn flaw_in(comment: &str) -> Option<(FindingKind, String)> {
    let (name, message) = comment.strip_prefix("flaw ")?.split_once(": ")?;
    let kinds = [
        FindingKind::Missing,
        FindingKind::CutOff,
        FindingKind::Limit,
    ];
    let kind = kinds
        .into_iter()
        .find(|kind| kind.name() == name)
        .unwrap_or(FindingKind::Malformed);
    Some((kind, text::clean(message.as_bytes())))
}
