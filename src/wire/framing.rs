//! Cutting byte streams into packets, for every protocol.

use super::cut::may_start;
use super::{ByteOrder, Cut, FramingError, annotate, apc, armnn, process, profile, setup};
use crate::model::{Arrival, Channel, ConnId, Direction, Kind, PacketNo};

/// The largest packet accepted, header included.
pub const MAX_PACKET: usize = 16 << 20;
/// No protocol's greeting line comes near this.
const MAX_LINE: usize = 64;

/// How to find the end of the next packet. It is all the state that framing has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// An Arm NN stream whose byte order is not known yet.
    ArmnnStart,
    /// Arm NN packets in little-endian order.
    ArmnnLittle,
    /// Arm NN packets in big-endian order.
    ArmnnBig,
    /// The 20 bytes that open an annotate stream.
    AnnotateGreeting,
    /// A type byte, then the body's length.
    Annotate,
    /// The line that opens a driver's setup connection.
    SetupGreeting,
    /// A type byte, then the length with the header.
    Setup,
    /// The lines that open either direction of a connection to gatord.
    GatorGreeting,
    /// gatord's commands and responses: a type byte, then the body's length.
    Gator,
    /// The frames of a data file: a length before each.
    ApcFile,
    /// What a JSON profile is turned into: a type byte, then the body's length.
    Profile,
    /// The packets of our own sampler: a type byte, then the body's length.
    Process,
    /// Bytes that are not packets: framing was lost, or the stream ended inside one.
    Raw,
}

impl Framing {
    pub(crate) const ALL: [Self; 13] = [
        Self::ArmnnStart,
        Self::ArmnnLittle,
        Self::ArmnnBig,
        Self::AnnotateGreeting,
        Self::Annotate,
        Self::SetupGreeting,
        Self::Setup,
        Self::GatorGreeting,
        Self::Gator,
        Self::ApcFile,
        Self::Profile,
        Self::Process,
        Self::Raw,
    ];

    pub(crate) fn at_start(channel: Channel, direction: Direction) -> Self {
        match (channel, direction) {
            (Channel::Armnn, Direction::In) => Self::ArmnnStart,
            (Channel::Armnn, Direction::Out) => Self::ArmnnLittle,
            (Channel::Annotate, Direction::In) => Self::AnnotateGreeting,
            (Channel::DriverSetup, Direction::In) => Self::Setup,
            (Channel::DriverSetup, Direction::Out) => Self::SetupGreeting,
            (Channel::Gatord, _) => Self::GatorGreeting,
            (Channel::ApcDocuments, _) => Self::Gator,
            (Channel::ApcData, _) => Self::ApcFile,
            (Channel::ArmnnProfile | Channel::LitertProfile, _) => Self::Profile,
            (Channel::Process, _) => Self::Process,
            (Channel::Annotate, Direction::Out) | (Channel::DriverKnock, _) => Self::Raw,
        }
    }

    /// The framing of an Arm NN stream whose byte order is known.
    pub fn armnn(order: ByteOrder) -> Self {
        match order {
            ByteOrder::Little => Self::ArmnnLittle,
            ByteOrder::Big => Self::ArmnnBig,
        }
    }

    /// The byte order of the stream's numbers. Only Arm NN's can be big-endian.
    #[inline]
    pub fn order(self) -> ByteOrder {
        if self == Self::ArmnnBig {
            ByteOrder::Big
        } else {
            ByteOrder::Little
        }
    }

    /// The framing of both directions, once `bytes` reveal the byte order.
    pub fn revealed_by(self, bytes: &[u8]) -> Option<Self> {
        match self {
            Self::ArmnnStart => armnn::order_of(bytes).map(Self::armnn),
            _ => None,
        }
    }

    /// The framing that follows `packet`, which differs only after a greeting.
    #[inline]
    #[must_use]
    pub(crate) fn after(self, packet: &[u8]) -> Self {
        match self {
            Self::AnnotateGreeting => Self::Annotate,
            Self::SetupGreeting => Self::Setup,
            Self::GatorGreeting if !packet.starts_with(b"VERSION") => Self::Gator,
            same => same,
        }
    }

    /// Where the packet at the start of `bytes` ends. None is longer than [`MAX_PACKET`], unless raw.
    ///
    /// It is always inlined, so that loops over packets choose the framing once. A timeline flood needs that.
    #[inline(always)]
    pub fn cut(self, bytes: &[u8]) -> Cut {
        let word_at = |offset| ByteOrder::Little.word_at(bytes, offset);
        let (header, total) = match self {
            Self::ArmnnLittle | Self::ArmnnBig => (8, armnn::packet_len(bytes, self.order())),
            Self::Annotate | Self::Gator | Self::Profile | Self::Process => {
                (5, word_at(1).map(|body| u64::from(body) + 5))
            }
            Self::Setup => (5, word_at(1).map(u64::from)),
            Self::ApcFile => (4, word_at(0).map(|body| u64::from(body) + 4)),
            Self::ArmnnStart => return armnn::cut_start(bytes),
            Self::AnnotateGreeting => return annotate::cut_greeting(bytes),
            Self::SetupGreeting => return line(bytes, &[setup::GREETING], "ANNOTATE_SETUP 1"),
            Self::GatorGreeting => {
                return line(
                    bytes,
                    &[b"GATOR ", b"STREAMLINE", b"VERSION "],
                    "gatord's greeting",
                );
            }
            Self::Raw => return Cut::Whole(bytes.len()),
        };

        match total {
            None => Cut::Need(header),
            Some(total) if total > MAX_PACKET as u64 => Cut::Lost(FramingError::TooLong(total)),
            Some(total) if total < header as u64 => Cut::Lost(FramingError::TooShort(total as u32)),
            Some(total) if total as usize > bytes.len() => Cut::Need(total as usize),
            Some(total) => Cut::Whole(total as usize),
        }
    }

    /// The whole packets at the start of `bytes`.
    #[inline]
    pub fn packets(self, bytes: &[u8]) -> Packets<'_> {
        Packets {
            framing: self,
            bytes,
        }
    }

    /// A number that is equal for packets of one kind, and cheaper to get than the kind.
    #[inline]
    pub fn tag(self, packet: &[u8]) -> u32 {
        // 0x100 stands for a missing byte, and `u32::MAX` for an empty Arm NN packet, whose header is all zeros.
        let byte = |offset| packet.get(offset).map_or(0x100, |byte| u32::from(*byte));
        match self {
            Self::ArmnnLittle | Self::ArmnnBig => match self.order().word_at(packet, 0) {
                Some(0) if packet.len() == 8 => u32::MAX,
                word => word.unwrap_or(0) >> 16,
            },
            Self::Gator if byte(0) == u32::from(apc::live::FRAME) => byte(5) << 8 | byte(0),
            Self::Annotate | Self::Setup | Self::Gator | Self::Profile | Self::Process => byte(0),
            Self::ApcFile => byte(4),
            _ => 0,
        }
    }
}

/// An iterator over whole packets. It ends at the first that is unfinished or cannot be framed.
pub struct Packets<'a> {
    framing: Framing,
    bytes: &'a [u8],
}

impl<'a> Iterator for Packets<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let Cut::Whole(len @ 1..) = self.framing.cut(self.bytes) else {
            return None;
        };
        self.bytes.split_off(..len)
    }
}

/// A run's packets, each with its number.
pub struct Numbered<'a> {
    packets: Packets<'a>,
    direction: Direction,
    next: PacketNo,
}

impl<'a> Iterator for Numbered<'a> {
    type Item = (PacketNo, Packet<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let packet = Packet {
            framing: self.packets.framing,
            direction: self.direction,
            bytes: self.packets.next()?,
        };
        self.next.0 += 1;
        Some((PacketNo(self.next.0 - 1), packet))
    }
}

/// Frames a greeting: a line that must begin with one of `starts`. `expected` names it in the error.
fn line(bytes: &[u8], starts: &[&[u8]], expected: &'static str) -> Cut {
    let plausible = starts.iter().any(|start| may_start(bytes, start));
    match memchr::memchr(b'\n', &bytes[..bytes.len().min(MAX_LINE)]) {
        Some(end) if plausible => Cut::Whole(end + 1),
        None if plausible && bytes.len() < MAX_LINE => Cut::Need(bytes.len() + 1),
        _ => Cut::Lost(FramingError::BadStart(expected)),
    }
}

/// One whole packet, with what is needed to read it.
#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub(crate) framing: Framing,
    pub(crate) direction: Direction,
    pub bytes: &'a [u8],
}

impl Packet<'_> {
    pub(crate) fn kind(&self) -> Kind {
        let byte = |offset| self.bytes.get(offset).copied();
        match self.framing {
            Framing::ArmnnStart | Framing::ArmnnLittle | Framing::ArmnnBig => {
                armnn::kind_of(self.bytes, self.framing.order())
            }
            Framing::AnnotateGreeting | Framing::SetupGreeting | Framing::GatorGreeting => {
                Kind::unnumbered("greeting")
            }
            Framing::Annotate => annotate::kind_of(byte(0).unwrap_or(0)),
            Framing::Setup => setup::kind_of(byte(0).unwrap_or(0)),
            Framing::Gator => apc::live::kind_of(self.direction, self.bytes),
            Framing::ApcFile => apc::frame_kind(byte(4)),
            Framing::Process => process::kind_of(byte(0).unwrap_or(0)),
            Framing::Profile => profile::kind_of(byte(0).unwrap_or(0)),
            Framing::Raw => Kind::unnumbered("raw bytes"),
        }
    }
}

impl<'a> Packet<'a> {
    /// A packet from the target.
    #[inline]
    pub(crate) fn inbound(framing: Framing, bytes: &'a [u8]) -> Self {
        Self {
            framing,
            direction: Direction::In,
            bytes,
        }
    }

    /// A reader at the packet's first byte, in the packet's byte order.
    #[inline]
    pub(crate) fn reader<S: super::Sink>(self, sink: S) -> super::Reader<'a, S> {
        super::Reader::new(self.bytes, self.framing.order(), sink)
    }
}

/// Whole packets that arrived together. It is the unit of storage and of recording.
#[derive(Clone, Copy, Debug)]
pub struct Run<'a> {
    pub(crate) first: PacketNo,
    pub(crate) count: u32,
    pub(crate) at: Arrival,
    pub(crate) conn: ConnId,
    pub(crate) direction: Direction,
    pub framing: Framing,
    pub(crate) bytes: &'a [u8],
}

impl<'a> Run<'a> {
    #[inline]
    pub fn packets(&self) -> Numbered<'a> {
        Numbered {
            packets: self.framing.packets(self.bytes),
            direction: self.direction,
            next: self.first,
        }
    }

    /// The number after the last packet's.
    pub(crate) fn end(&self) -> PacketNo {
        self.first.plus(self.count.into())
    }
}
