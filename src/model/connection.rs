//! What a connection is: its channel, its peer and its two directions.

use serde::{Deserialize, Serialize};

/// The conversation a target holds with us.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protocol {
    Armnn,
    Annotate,
    Driver,
    Apc,
}

/// What a single connection or file carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    Armnn,
    Annotate,
    /// The setup socket of an external counter driver.
    DriverSetup,
    /// A driver's "I am here": it connects and says nothing.
    DriverKnock,
    Gatord,
    /// The XML files of an `.apc` folder, framed as gatord sends them.
    ApcDocuments,
    /// The data file of an `.apc` folder.
    ApcData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From the target.
    In,
    /// From the host.
    Out,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::In, Self::Out];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::In => "in",
            Self::Out => "out",
        }
    }
}

/// Who ended a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closer {
    Peer,
    Us,
}

/// Who the kernel says is at the other end of a Unix socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    pub pid: i32,
    pub uid: u32,
    pub gid: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connection {
    pub channel: Channel,
    /// A socket name, a TCP address or a file name.
    pub address: String,
    pub credentials: Option<Credentials>,
    /// Which recording it is from, in a file of several joined with `cat`. Two never share a target.
    #[serde(skip)]
    pub recording: u32,
}

impl Connection {
    pub fn new(channel: Channel, address: impl Into<String>) -> Self {
        Self {
            channel,
            address: address.into(),
            credentials: None,
            recording: 0,
        }
    }
}
