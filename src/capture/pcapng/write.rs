//! Writing records as pcapng blocks.

use std::io::{self, Write};
use std::time::Duration;

use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::interface_statistics::{
    InterfaceStatisticsBlock, InterfaceStatisticsOption,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};
use pcap_file::pcapng::blocks::unknown::UnknownBlock;
use pcap_file::pcapng::{PcapNgWriteError, PcapNgWriter};
use pcap_file::{DataLink, Endianness};
use rustc_hash::FxHashMap;

use crate::engine::Record;
use crate::model::{Arrival, ConnId, Direction};

use super::{
    CLOCKS_COMMENT, CLOSERS, Description, FORMAT, FORMAT_COMMENT, INBOUND, MAX_BLOCK, MODEL_BLOCK,
    OUTBOUND, PDU_TAGS, SECTION_INTERFACES,
};

/// tshark refuses a block of over 256 KiB.
const MAX_PAYLOAD: usize = 128 << 10;
/// Flaws wait in memory until there is an interface to attach them to. A damaged input can have any number.
const MAX_HELD_FLAWS: usize = 32;

/// Writes a recording, a record at a time.
pub struct Writer<W: Write> {
    file: PcapNgWriter<W>,
    interfaces: FxHashMap<ConnId, u32>,
    /// Lost packets that are not written yet. pcapng can state a loss only on an interface.
    missing: u64,
    /// Comments about flaws, which wait for an interface too.
    flaws: Vec<String>,
    /// The comment with the newest reading of the clocks, which also waits for an interface.
    clocks: Option<String>,
    /// Which of several joined recordings the section holds.
    recording: u32,
    /// The latest time so far, as a flaw has none of its own.
    last: Arrival,
}

fn io_error(error: PcapNgWriteError) -> io::Error {
    match error {
        PcapNgWriteError::Io(error) => error,
        other => io::Error::other(other),
    }
}

fn comment(text: &str) -> InterfaceStatisticsOption<'_> {
    InterfaceStatisticsOption::Common(CommonOption::Comment(text.into()))
}

fn section() -> SectionHeaderBlock<'static> {
    let options = vec![
        SectionHeaderOption::UserApplication(
            concat!("gatorscope ", env!("CARGO_PKG_VERSION")).into(),
        ),
        SectionHeaderOption::Common(CommonOption::Comment(
            format!("{FORMAT_COMMENT}{FORMAT}").into(),
        )),
    ];
    SectionHeaderBlock {
        endianness: Endianness::Little,
        options,
        ..SectionHeaderBlock::default()
    }
}

impl<W: Write> Writer<W> {
    /// Writes the section header at once.
    pub fn new(out: W) -> io::Result<Self> {
        let file = PcapNgWriter::with_section_header(out, section()).map_err(io_error)?;
        Ok(Self {
            file,
            interfaces: FxHashMap::default(),
            missing: 0,
            recording: 0,
            flaws: Vec::new(),
            clocks: None,
            last: Arrival::UNKNOWN,
        })
    }

    /// The output.
    pub fn get_mut(&mut self) -> &mut W {
        self.file.get_mut()
    }

    /// Appends the record's blocks. Data of a connection that is not open is skipped.
    pub fn write(&mut self, record: &Record<'_>) -> io::Result<()> {
        self.last = record.at().unwrap_or(self.last);
        match *record {
            Record::Open {
                conn,
                at,
                connection,
            } => {
                let is_joined = std::mem::replace(&mut self.recording, connection.recording)
                    != connection.recording;
                if self.interfaces.is_empty()
                    && (is_joined || self.file.interfaces().len() >= SECTION_INTERFACES)
                {
                    self.file.write_pcapng_block(section()).map_err(io_error)?;
                }
                let description = serde_json::to_string(&Description {
                    connection: connection.clone(),
                    opened_ns: at,
                })?;
                let options = vec![
                    InterfaceDescriptionOption::IfName(connection.address.as_str().into()),
                    InterfaceDescriptionOption::IfDescription(description.into()),
                    InterfaceDescriptionOption::IfTsResol(
                        InterfaceTsResolution::new(false, 9).map_err(io::Error::other)?,
                    ),
                ];
                self.interfaces
                    .insert(conn, self.file.interfaces().len() as u32);
                let interface = InterfaceDescriptionBlock {
                    linktype: DataLink::WIRESHARK_UPPER_PDU,
                    snaplen: 0,
                    options,
                };
                self.file.write_pcapng_block(interface).map_err(io_error)?;
                self.write_statistics(at)
            }
            Record::Data {
                conn,
                at,
                direction,
                bytes,
                ..
            } => {
                let Some(&interface_id) = self.interfaces.get(&conn) else {
                    return Ok(());
                };
                for part in bytes.chunks(MAX_PAYLOAD) {
                    self.packet(interface_id, at, direction, part)?;
                }
                Ok(())
            }
            Record::Close { conn, at, by } => {
                let comment = comment(CLOSERS[by as usize].1);
                self.interfaces
                    .remove(&conn)
                    .map_or(Ok(()), |interface| self.statistics(interface, at, comment))
            }
            Record::Clocks { at, reading } => {
                let json = serde_json::to_string(&reading)?;
                self.clocks = Some(format!("{CLOCKS_COMMENT}{json}"));
                self.write_statistics(at)
            }
            Record::Missing { at, packets } => {
                self.missing = self.missing.saturating_add(packets);
                self.write_statistics(at)
            }
            Record::Model(model) => {
                /// The block's type and its length, which stands at both ends.
                const FRAME_BYTES: usize = 12;
                let mut bytes = model.to_recorded()?;
                bytes.resize(bytes.len().next_multiple_of(4), 0);
                let len = bytes.len() + FRAME_BYTES;
                if len < MAX_BLOCK {
                    let block = UnknownBlock::new(MODEL_BLOCK, len as u32, &bytes);
                    self.file.write_pcapng_block(block).map_err(io_error)?;
                }
                Ok(())
            }
            Record::Flaw { kind, message } => {
                if self.flaws.len() < MAX_HELD_FLAWS {
                    self.flaws.push(format!("flaw {}: {message}", kind.name()));
                }
                self.write_statistics(self.last)
            }
        }
    }

    fn packet(
        &mut self,
        interface_id: u32,
        at: Arrival,
        direction: Direction,
        bytes: &[u8],
    ) -> io::Result<()> {
        let flags = match direction {
            Direction::In => INBOUND,
            Direction::Out => OUTBOUND,
        };
        let data = [PDU_TAGS, bytes].concat();
        let block = EnhancedPacketBlock {
            interface_id,
            timestamp: Duration::from_nanos(at.0),
            original_len: data.len() as u32,
            data: data.into(),
            options: vec![EnhancedPacketOption::Flags(flags)],
        };
        self.file.write_pcapng_block(block).map_err(io_error)?;
        Ok(())
    }

    /// Writes the waiting losses, flaws and clocks as statistics of the first interface, if there is one.
    fn write_statistics(&mut self, at: Arrival) -> io::Result<()> {
        if self.file.interfaces().is_empty() {
            return Ok(());
        }
        if self.missing > 0 {
            let dropped = InterfaceStatisticsOption::IsbOsDrop(std::mem::take(&mut self.missing));
            self.statistics(0, at, dropped)?;
        }
        let flaws = std::mem::take(&mut self.flaws);
        for text in flaws.into_iter().chain(self.clocks.take()) {
            self.statistics(0, at, comment(&text))?;
        }
        Ok(())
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
        self.file
            .write_pcapng_block(block)
            .map(drop)
            .map_err(io_error)
    }
}
