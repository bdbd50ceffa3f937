//! Which target a connection belongs to, and which host follows it.

use std::sync::Arc;

use super::{GatordOptions, Handshake, Host, annotate, apc, armnn, driver, process, profile};
use crate::model::{Channel, Connection, Protocol};
use crate::wire::{self, ByteOrder, Dissector, Framing, Reader, Run};

/// What the connections of one target have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    Driver,
    Gator,
    Process {
        /// The pid by which the process knows itself. In a container it is the same on every run.
        own_pid: u32,
        /// The pid by which our kernel knows the peer. Absent over TCP.
        pid: Option<i32>,
        /// When the peer started. Absent over TCP, and if it had exited before we could look.
        started: Option<u64>,
    },
}

impl Affinity {
    /// For a connection that speaks of the process at its other end, and knows itself by `own_pid`.
    /// A forwarder such as socat passes on another process's pid, so it never matches the forwarder's own.
    fn of_process(own_pid: u32, connection: &Connection) -> Self {
        let (own_pid, process) = match (connection.process, connection.started_by) {
            (Some(process), Some(root)) if process.own_pid == own_pid => (root.own_pid, Some(root)),
            (process, _) => (own_pid, process),
        };
        let peer = connection.credentials.map(|peer| peer.pid);
        Self::Process {
            own_pid,
            pid: process.map(|process| process.pid).or(peer),
            started: process.map(|process| process.started),
        }
    }

    /// Whether a target of this affinity can take in a connection of the `newcomer`'s.
    pub(crate) fn admits(mut self, newcomer: Self) -> bool {
        if let Self::Process { started, .. } = &mut self
            && !newcomer.has_start_time()
        {
            *started = None;
        }
        self == newcomer
    }

    /// Whether it can tell a process from a later one that is given the same pid.
    pub(crate) fn has_start_time(self) -> bool {
        matches!(self, Self::Process { started, .. } if started.is_some())
    }
}

/// Where a connection leads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    pub(crate) protocol: Protocol,
    /// Absent if the connection has a target to itself.
    pub(crate) affinity: Option<Affinity>,
}

impl Route {
    const DRIVER: Self = Self {
        protocol: Protocol::Driver,
        affinity: Some(Affinity::Driver),
    };

    /// Absent if only the connection's first packet can tell: see [`by_first_packet`](Self::by_first_packet).
    pub(crate) fn of(connection: &Connection) -> Option<Self> {
        let process = connection
            .process
            .map(|process| Affinity::of_process(process.own_pid, connection));
        let (protocol, affinity) = match connection.channel {
            Channel::Armnn => (Protocol::Armnn, process),
            Channel::DriverSetup | Channel::DriverKnock => return Some(Self::DRIVER),
            Channel::Gatord | Channel::ApcDocuments | Channel::ApcData => {
                (Protocol::Apc, Some(Affinity::Gator))
            }
            Channel::Process => (Protocol::Process, process),
            Channel::ArmnnProfile => (Protocol::ArmnnProfile, None),
            Channel::LitertProfile => (Protocol::LitertProfile, None),
            Channel::Annotate => return None,
        };
        Some(Self { protocol, affinity })
    }

    /// An annotate connection belongs to its process or, if it uses our keys and we have one, to our driver.
    pub(crate) fn by_first_packet(
        connection: &Connection,
        first: Option<&Run<'_>>,
        has_driver: impl Fn() -> bool,
    ) -> Self {
        let greeting = first
            .filter(|run| run.framing == Framing::AnnotateGreeting)
            .and_then(|run| {
                wire::annotate::greeting(&mut Reader::quiet(run.bytes, ByteOrder::Little)).ok()
            });
        match greeting {
            Some(greeting) if greeting.global_keys && has_driver() => Self::DRIVER,
            _ => Self {
                protocol: Protocol::Annotate,
                affinity: greeting.map(|greeting| Affinity::of_process(greeting.pid, connection)),
            },
        }
    }

    /// Whether several connections can make up one source. Each Arm NN connection is a runtime of its own.
    pub(crate) fn shares_source(self) -> bool {
        !matches!(self.protocol, Protocol::Armnn | Protocol::Process)
    }

    /// Which block of its target's counter ids the source has. In block 0, it keeps its own ids.
    ///
    /// A source that takes selections must have the same block whether or not it `is_alone`, because
    /// the user's picks would not follow a move.
    pub(crate) fn counter_block(self, is_alone: bool) -> u8 {
        match self.protocol {
            Protocol::Annotate if !is_alone => 1,
            Protocol::Process => 2,
            _ => 0,
        }
    }

    /// A host for a new source at the end of this route.
    pub(crate) fn host(self, handshake: Handshake, options: GatordOptions) -> Box<dyn Host> {
        match self.protocol {
            Protocol::Armnn => Box::new(armnn::Armnn::new(handshake)),
            Protocol::Annotate => Box::<annotate::Annotate>::default(),
            Protocol::Driver => Box::<driver::Driver>::default(),
            Protocol::Apc => Box::new(apc::Apc::new(options)),
            Protocol::Process => Box::<process::Process>::default(),
            Protocol::ArmnnProfile | Protocol::LitertProfile => {
                Box::<profile::ProfileHost>::default()
            }
        }
    }
}

/// Reads the packets of a target that is gone, without any of its names.
pub(crate) fn bare_dissector(framing: Framing) -> Arc<dyn Dissector> {
    match framing {
        Framing::Process => Arc::new(wire::process::Dialect::default()),
        Framing::Profile => Arc::new(wire::profile::Dialect),
        Framing::GatorGreeting | Framing::Gator | Framing::ApcFile => {
            Arc::new(wire::apc::Dialect::default())
        }
        Framing::ArmnnStart | Framing::ArmnnLittle | Framing::ArmnnBig => {
            Arc::new(wire::armnn::Dialect::default())
        }
        Framing::AnnotateGreeting
        | Framing::Annotate
        | Framing::SetupGreeting
        | Framing::Setup
        | Framing::Raw => Arc::new(wire::annotate::Dialect::default()),
    }
}
