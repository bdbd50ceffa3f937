//! Records into blocks.

use std::io::{self, Write};
use std::time::Duration;

use pcap_file::pcapng::blocks::ENHANCED_PACKET_BLOCK;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption, InterfaceTsResolution,
};
use pcap_file::pcapng::blocks::interface_statistics::{
    InterfaceStatisticsBlock, InterfaceStatisticsOption,
};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};
use pcap_file::pcapng::{PcapNgWriteError, PcapNgWriter};
use pcap_file::{DataLink, Endianness};
use rustc_hash::FxHashMap;

use crate::engine::Record;
use crate::model::{Arrival, ConnId, Direction};

use super::{
    CLOSERS, Description, FORMAT, FORMAT_COMMENT, INBOUND, OUTBOUND, PDU_TAGS, SECTION_INTERFACES,
};

/// tshark refuses a block of over 256 KiB.
const MAX_PAYLOAD: usize = 128 << 10;
/// A file can have any number of flaws before its first usable interface.
const MAX_HELD_FLAWS: usize = 32;

/// Writes a recording, a record at a time.
pub struct Writer<W: Write> {
    file: PcapNgWriter<W>,
    interfaces: FxHashMap<ConnId, u32>,
    /// Packets missed before there was an interface to say so on.
    missing: u64,
    /// Which of several joined recordings the section holds.
    recording: u32,
    /// The same for the comments that state flaws.
    flaws: Vec<String>,
    /// The latest time so far, as a flaw has none of its own.
    last: Arrival,
}

fn io_error(error: PcapNgWriteError) -> io::Error {
    match error {
        PcapNgWriteError::Io(error) => error,
        other => io::Error::other(other),
    }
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
                self.state_losses(at)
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
                let comment = InterfaceStatisticsOption::Common(CommonOption::Comment(
                    CLOSERS[by as usize].1.into(),
                ));
                self.interfaces
                    .remove(&conn)
                    .map_or(Ok(()), |interface| self.statistics(interface, at, comment))
            }
            Record::Missing { at, packets } => {
                self.missing = self.missing.saturating_add(packets);
                self.state_losses(at)
            }
            Record::Flaw { kind, message } => {
                if self.flaws.len() < MAX_HELD_FLAWS {
                    self.flaws.push(format!("flaw {}: {message}", kind.name()));
                }
                self.state_losses(self.last)
            }
        }
    }

    /// An enhanced packet block. The library wants its data copied into one slice, and writes a field at a time,
    /// each of which would lock a recording's queue.
    fn packet(
        &mut self,
        interface: u32,
        at: Arrival,
        direction: Direction,
        bytes: &[u8],
    ) -> io::Result<()> {
        /// The option's code, and its length.
        const FLAGS_OPTION: u32 = 2 | 4 << 16;
        const END_OF_OPTIONS: u32 = 0;
        const OTHER_WORDS: usize = 11;

        let len = PDU_TAGS.len() + bytes.len();
        let padding = len.next_multiple_of(4) - len;
        let block_len = (4 * OTHER_WORDS + len + padding) as u32;
        let (time_high, time_low) = ((at.0 >> 32) as u32, at.0 as u32);
        let flags = match direction {
            Direction::In => INBOUND,
            Direction::Out => OUTBOUND,
        };
        let head = [
            ENHANCED_PACKET_BLOCK,
            block_len,
            interface,
            time_high,
            time_low,
            len as u32,
            len as u32,
        ];
        // It starts with a word for the padding.
        let tail = [0, FLAGS_OPTION, flags, END_OF_OPTIONS, block_len];

        let out = self.file.get_mut();
        out.write_all(head.map(u32::to_le_bytes).as_flattened())?;
        out.write_all(PDU_TAGS)?;
        out.write_all(bytes)?;
        out.write_all(&tail.map(u32::to_le_bytes).as_flattened()[4 - padding..])
    }

    /// Writes the holes and flaws so far, if there is an interface to say them on.
    fn state_losses(&mut self, at: Arrival) -> io::Result<()> {
        if self.file.interfaces().is_empty() {
            return Ok(());
        }
        if self.missing > 0 {
            let dropped = InterfaceStatisticsOption::IsbOsDrop(std::mem::take(&mut self.missing));
            self.statistics(0, at, dropped)?;
        }
        for flaw in std::mem::take(&mut self.flaws) {
            self.statistics(
                0,
                at,
                InterfaceStatisticsOption::Common(CommonOption::Comment(flaw.into())),
            )?;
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
