//! The packets with which an application introduces itself. Arm NN sends its metadata only to its first host.

use serde::{Deserialize, Serialize};

use super::{HEADER_LEN, Layout};

/// A larger packet is not kept. Arm NN's have at most 4,096 bytes.
const MAX_KEPT: usize = 1 << 20;

/// An application's first stream metadata and its latest counter directory. Each is a whole packet, or empty if none
/// has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) metadata: Vec<u8>,
    pub(crate) directory: Vec<u8>,
}

impl Greeting {
    /// Keeps a packet from the application, if it is part of the greeting.
    pub(crate) fn note(&mut self, layout: Option<Layout>, packet: &[u8]) {
        let place = match layout {
            Some(Layout::Metadata) if self.metadata.is_empty() => &mut self.metadata,
            Some(Layout::Directory) => &mut self.directory,
            _ => return,
        };
        if (HEADER_LEN + 1..=MAX_KEPT).contains(&packet.len()) {
            *place = packet.into();
        }
    }

    /// How many bytes it holds.
    pub(crate) fn weight(&self) -> usize {
        self.metadata.len() + self.directory.len()
    }
}
