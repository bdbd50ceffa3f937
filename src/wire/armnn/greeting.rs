//! The packets with which an application introduces itself. Arm NN sends its metadata only to its first host.

use serde::{Deserialize, Serialize};

use super::{HEADER_LEN, Layout};

/// The most bytes that are kept of each part. Arm NN's packets have at most 4,096, and a layer takes about 500.
const MAX_KEPT: usize = 1 << 20;

/// What an application has said about itself. Each part has whole packets, and is empty if none has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(crate) metadata: Vec<u8>,
    /// The latest counter directory.
    pub(crate) directory: Vec<u8>,
    /// The timeline packets that described networks as they loaded. Arm NN can describe a network again, but without
    /// the preloaded library it then runs out of buffers after about 16 layers.
    #[serde(default)]
    pub(crate) networks: Vec<u8>,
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

    /// Keeps a timeline packet that describes a network as it loads, if there is room.
    pub(crate) fn note_network(&mut self, packet: &[u8]) {
        if self.networks.len() + packet.len() <= MAX_KEPT {
            self.networks.extend_from_slice(packet);
        }
    }

    /// How many bytes it holds.
    pub(crate) fn weight(&self) -> usize {
        self.metadata.len() + self.directory.len() + self.networks.len()
    }
}
