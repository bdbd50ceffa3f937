//! The recording format: pcapng with an interface per connection. `docs/recordings.md` describes it.

mod read;
mod write;

use pcap_file::pcapng::PcapNgParser;
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::SectionHeaderOption;
use serde::{Deserialize, Serialize};

pub(super) use read::replay;
pub use write::Writer;

use crate::model::{Arrival, Closer, Connection};

/// The version of the recording format. Later releases must keep reading every earlier version.
pub(crate) const FORMAT: u32 = 2;
const FORMAT_COMMENT: &str = "gatorscope recording format ";
/// The comment of a statistics block that holds a reading of our clocks, before the JSON.
const CLOCKS_COMMENT: &str = "clocks ";
const MAGIC: [u8; 4] = [0x0a, 0x0d, 0x0d, 0x0a];
/// Wireshark's exported-PDU tags: use the dissector named `data`, then no more tags.
const PDU_TAGS: &[u8] = b"\0\x0c\0\x04data\0\0\0\0";
/// Writers and readers remember a section's interfaces, so after this many a new one starts.
const SECTION_INTERFACES: usize = 1024;
/// The type of a block that holds a model. pcapng leaves the types with the top bit set to each program.
const MODEL_BLOCK: u32 = 0x8000_6773;
/// No block of ours is longer, so a longer one is damage.
const MAX_BLOCK: usize = 1 << 20;
/// The direction, in the low two bits of a packet block's flags.
const INBOUND: u32 = 1;
const OUTBOUND: u32 = 2;
const CLOSERS: [(Closer, &str); 2] = [
    (Closer::Peer, "closed by the peer"),
    (Closer::Us, "closed by us"),
];

/// An interface's description, as JSON.
#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    connection: Connection,
    opened_ns: Arrival,
}

/// The format version in a file's first bytes. `None` if `head` is not pcapng, and `Some(None)` if another
/// program wrote it.
pub(super) fn format_of(head: &[u8]) -> Option<Option<u32>> {
    let version = |option: &SectionHeaderOption<'_>| match option {
        SectionHeaderOption::Common(CommonOption::Comment(comment)) => {
            comment.strip_prefix(FORMAT_COMMENT)?.parse().ok()
        }
        _ => None,
    };

    if !head.starts_with(&MAGIC) {
        return None;
    }
    let Ok((_, parser)) = PcapNgParser::new(head) else {
        return Some(None);
    };
    Some(parser.section().options.iter().find_map(version))
}
