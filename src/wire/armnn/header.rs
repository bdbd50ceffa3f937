//! The two words before every packet, and the packets they can name.

use std::fmt;

use crate::model::Kind;
use crate::wire::{ByteOrder, Cut, FieldRole, FramingError, Reader, Result, Sink};

pub(crate) const HEADER_LEN: usize = 8;
pub(crate) const PIPE_MAGIC: u32 = 0x4549_5434;
const TIMELINE_FAMILY: u8 = 1;
const CAPTURE_FAMILY: u8 = 3;
/// In the timeline family, this bit of the length word announces a sequence number.
const SEQUENCED: u32 = 1 << 24;

/// What word 0 says a packet is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    /// Bits 31 to 26: 0 for control, 1 for the timeline, 3 for captures.
    pub family: u8,
    /// Bits 25 to 16: the packet within its family.
    pub id: u16,
}

impl Header {
    /// Ignores the low 16 bits.
    pub const fn from_word(word: u32) -> Self {
        Self {
            family: (word >> 26) as u8,
            id: (word >> 16 & 0x3ff) as u16,
        }
    }

    /// Word 0, with its low 16 bits clear.
    pub const fn word(self) -> u32 {
        (self.family as u32 & 0x3f) << 26 | (self.id as u32 & 0x3ff) << 16
    }

    /// The id's upper seven bits, in the families that divide it.
    pub fn class(self) -> u16 {
        self.id >> 3
    }

    /// The id's lower three bits, in the families that divide it.
    pub fn packet_type(self) -> u16 {
        self.id & 7
    }

    pub(crate) fn kind(self) -> Kind {
        let name = Layout::of(self).map_or("unknown", Layout::name);
        Kind {
            family: Some(self.family),
            id: Some(self.id),
            name,
        }
    }
}

macro_rules! layouts {
    ($($layout:ident = $family:literal / $id:literal, $name:literal;)*) => {
        /// The packets that we can read and write, at major version 1.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Layout {
            $(
                #[doc = concat!("Packet ", $family, "/", $id, ": ", $name, ".")]
                $layout
            ),*
        }

        impl Layout {
            /// In the order of Arm NN's own version table.
            pub const ALL: [Self; 13] = [$(Self::$layout),*];

            /// `None` for a packet that we do not know.
            #[inline]
            pub fn of(header: Header) -> Option<Self> {
                match (header.family, header.id) {
                    $(($family, $id) => Some(Self::$layout),)*
                    _ => None,
                }
            }

            /// The family and id that name it on the wire.
            pub const fn header(self) -> Header {
                match self { $(Self::$layout => Header { family: $family, id: $id }),* }
            }

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$layout => $name),* }
            }
        }
    };
}

layouts! {
    Metadata = 0 / 0, "stream metadata";
    Ack = 0 / 1, "connection ack";
    Directory = 0 / 2, "counter directory";
    RequestDirectory = 0 / 3, "request directory";
    PeriodicSelection = 0 / 4, "periodic selection";
    JobSelection = 0 / 5, "per-job selection";
    ActivateTimeline = 0 / 6, "activate timeline";
    DeactivateTimeline = 0 / 7, "deactivate timeline";
    PeriodicCapture = 3 / 0, "periodic capture";
    PreJobCapture = 3 / 8, "pre-job capture";
    PostJobCapture = 3 / 9, "post-job capture";
    TimelineDirectory = 1 / 0, "timeline directory";
    TimelineMessages = 1 / 1, "timeline messages";
}

/// A version as one word: 10 bits of major, 10 of minor and 12 of patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub u32);

impl Version {
    /// 1.0.0, the version of everything that we write.
    pub const ONE: Self = Self::new(1, 0, 0);

    /// Each part is cut to the bits that it has.
    pub const fn new(major: u32, minor: u32, patch: u32) -> Self {
        Self((major & 0x3ff) << 22 | (minor & 0x3ff) << 12 | patch & 0xfff)
    }

    pub(crate) fn major(self) -> u32 {
        self.0 >> 22
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}.{}.{}",
            self.major(),
            self.0 >> 12 & 0x3ff,
            self.0 & 0xfff
        )
    }
}

/// Reads the header, leaving the reader at the body.
#[inline]
pub fn header<S: Sink>(r: &mut Reader<'_, S>) -> Result<Header> {
    r.group_as(FieldRole::Header, "header", |r| {
        let header = Header::from_word(r.order().word_at(r.peek(), 0).unwrap_or(0));
        let family = ("family", 31, 26);
        let id = ("id", 25, 16);
        let class = ("class", 25, 19);
        let packet_type = ("type", 18, 16);
        match header.family {
            TIMELINE_FAMILY => {
                r.bits(
                    "word 0",
                    [
                        family,
                        id,
                        class,
                        packet_type,
                        ("reserved", 15, 8),
                        ("stream", 7, 0),
                    ],
                )?;
                let [sequenced, _] =
                    r.bits("length", [("sequenced", 24, 24), ("length", 23, 0)])?;
                if sequenced == 1 {
                    r.u32("sequence number")?;
                }
                return Ok(header);
            }
            CAPTURE_FAMILY => {
                r.bits(
                    "word 0",
                    [family, id, class, packet_type, ("reserved", 15, 0)],
                )?;
            }
            _ => {
                r.bits("word 0", [family, id, ("reserved", 15, 0)])?;
            }
        }
        r.u32("length")?;
        Ok(header)
    })
}

/// The size of the packet that `bytes` start with, once its header is there.
#[inline]
pub(crate) fn packet_len(bytes: &[u8], order: ByteOrder) -> Option<u64> {
    let mut body = order.word_at(bytes, 4)?;
    if body >> 24 == 1 && Header::from_word(order.word_at(bytes, 0)?).family == TIMELINE_FAMILY {
        body = body - SEQUENCED + 4;
    }
    Some(u64::from(body) + HEADER_LEN as u64)
}

/// The byte order of a stream that starts with metadata.
pub(crate) fn order_of(bytes: &[u8]) -> Option<ByteOrder> {
    let is_metadata = |order: &ByteOrder| {
        order.word_at(bytes, HEADER_LEN) == Some(PIPE_MAGIC)
            && order.word_at(bytes, 0).map(Header::from_word) == Some(Layout::Metadata.header())
    };
    [ByteOrder::Little, ByteOrder::Big]
        .into_iter()
        .find(is_metadata)
}

/// Frames the start of a stream, before the magic number has shown its byte order. Only an all-zero empty packet can be
/// framed without that.
pub(crate) fn cut_start(bytes: &[u8]) -> Cut {
    if bytes.len() < HEADER_LEN {
        return Cut::Need(HEADER_LEN);
    }
    if bytes[..HEADER_LEN] == [0; HEADER_LEN] {
        return Cut::Whole(HEADER_LEN);
    }
    match ByteOrder::Big.word_at(bytes, HEADER_LEN) {
        Some(magic) if magic != PIPE_MAGIC && magic != PIPE_MAGIC.swap_bytes() => {
            Cut::Lost(FramingError::BadMagic(magic))
        }
        Some(_) if order_of(bytes).is_none() => {
            Cut::Lost(FramingError::BadStart("stream metadata"))
        }
        _ => Cut::Need(HEADER_LEN + 4),
    }
}

pub(crate) fn kind_of(packet: &[u8], order: ByteOrder) -> Kind {
    match order.word_at(packet, 0).unwrap_or(0) {
        0 if packet.len() == HEADER_LEN => Kind::unnumbered("empty packet"),
        word => Header::from_word(word).kind(),
    }
}
