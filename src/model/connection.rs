//! What a connection is: its channel, its peer and its two directions.

use serde::{Deserialize, Serialize};

use super::RunNo;

/// The protocol that one source of a target speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Protocol {
    Armnn,
    Annotate,
    Driver,
    Apc,
    /// Our own sampler, which measures a local process from outside.
    Process,
    /// Not a live protocol, but a file with Arm NN's own JSON profile.
    ArmnnProfile,
    /// Nor is this one: a file with the output of LiteRT's benchmark.
    LitertProfile,
}

impl Protocol {
    /// What to call a source of this protocol, for the user.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Armnn | Self::ArmnnProfile => "Arm NN",
            Self::LitertProfile => "LiteRT",
            Self::Annotate => "annotate",
            Self::Driver => "driver",
            Self::Apc => "gator",
            Self::Process => "process",
        }
    }
}

/// What a single connection or file carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Channel {
    /// Arm NN's profiling pipe.
    Armnn,
    /// One thread's annotate stream, or a counter driver's values.
    Annotate,
    /// The setup socket of an external counter driver.
    DriverSetup,
    /// A connection without bytes, by which a driver says that it has started.
    DriverKnock,
    /// gatord's live protocol.
    Gatord,
    /// The XML files of an `.apc` folder, framed as gatord sends them.
    ApcDocuments,
    /// The data file of an `.apc` folder.
    ApcData,
    /// The packets of our own sampler.
    Process,
    /// Arm NN's own JSON profile, turned into packets.
    ArmnnProfile,
    /// The output of LiteRT's benchmark, turned into the same packets.
    LitertProfile,
}

/// Which way bytes travel.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    /// From the target.
    In,
    /// From the host.
    Out,
}

impl Direction {
    pub(crate) const BOTH: [Self; 2] = [Self::In, Self::Out];

    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

/// Who ended a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closer {
    /// The other end.
    Peer,
    /// This program, or the end of a file that left it open.
    Us,
}

/// Who the kernel says is at the other end of a Unix socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    /// The process that made the connection.
    pub pid: i32,
    /// Its effective user.
    pub uid: u32,
    /// Its effective group.
    pub gid: u32,
}

/// A process on the machine that we run on. Sources that name the same one are one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalProcess {
    /// Its pid in our pid namespace.
    pub pid: i32,
    /// The pid in the process's own namespace, which is the pid that it reports in its packets.
    pub own_pid: u32,
    /// When it started, in clock ticks since boot. This tells it from a later process with the same pid.
    pub started: u64,
}

/// What is known of an Arm NN connection that an earlier host had. Its first packets are copies of those with which
/// the application introduced itself to that host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TakenOver {
    /// The application had switched its timeline on by itself.
    pub has_timeline: bool,
    /// The application runs with the preloaded library.
    pub has_library: bool,
}

/// What is known of a connection when it opens. Recordings keep it as JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Connection {
    /// What it carries, which decides how its bytes are framed.
    pub channel: Channel,
    /// A socket name, a TCP address or a file name.
    pub address: String,
    /// Present only for a Unix socket.
    pub credentials: Option<Credentials>,
    /// The process that the connection profiles, if it is local and was still running when the connection opened.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process: Option<LocalProcess>,
    /// The sampled ancestor whose target that process joins, such as the script that started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_by: Option<LocalProcess>,
    /// The run of the launched program that it comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunNo>,
    /// Present if we took it over from the keeper, and so have not seen its beginning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub taken_over: Option<TakenOver>,
    /// The host that we forward it to. Absent if we are its host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forwarded_to: Option<String>,
    /// Which recording it is from, in a file of several joined with `cat`. Two never share a target.
    #[serde(skip)]
    pub recording: u32,
}

impl Connection {
    /// A connection without credentials, in the first recording.
    pub fn new(channel: Channel, address: impl Into<String>) -> Self {
        Self {
            channel,
            address: address.into(),
            credentials: None,
            process: None,
            started_by: None,
            run: None,
            taken_over: None,
            forwarded_to: None,
            recording: 0,
        }
    }
}
