//! Which target a connection belongs to, and which host follows it.

use std::sync::Arc;

use super::{GatordOptions, Handshake, Host, annotate, apc, armnn, driver, profile};
use crate::model::{Channel, Connection, Protocol};
use crate::wire::{self, ByteOrder, Dissector, Framing, Reader, Run};

/// What the connections of one target have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Affinity {
    Driver,
    Gator,
    /// The pid that it gives, and the kernel's: in a container the first is the same on every run.
    Process(u32, Option<i32>),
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
    const GATOR: Self = Self {
        protocol: Protocol::Apc,
        affinity: Some(Affinity::Gator),
    };

    /// Absent if only the connection's first packet can tell: see [`by_first_packet`](Self::by_first_packet).
    pub(crate) fn of(channel: Channel) -> Option<Self> {
        match channel {
            Channel::Armnn => Some(Self {
                protocol: Protocol::Armnn,
                affinity: None,
            }),
            Channel::DriverSetup | Channel::DriverKnock => Some(Self::DRIVER),
            Channel::Gatord | Channel::ApcDocuments | Channel::ApcData => Some(Self::GATOR),
            Channel::ArmnnProfile => Some(Self {
                protocol: Protocol::ArmnnProfile,
                affinity: None,
            }),
            Channel::Annotate => None,
        }
    }

    /// An annotate connection belongs to its process or, if it uses our keys, to our driver.
    /// `is_known` says whether a target has that affinity already.
    pub(crate) fn by_first_packet(
        connection: &Connection,
        first: Option<&Run<'_>>,
        is_known: impl Fn(Affinity) -> bool,
    ) -> Self {
        let greeting = first
            .filter(|run| run.framing == Framing::AnnotateGreeting)
            .and_then(|run| {
                wire::annotate::greeting(&mut Reader::quiet(run.bytes, ByteOrder::Little)).ok()
            });
        let peer = connection.credentials.map(|peer| peer.pid);
        match greeting {
            Some(greeting) if greeting.global_keys && is_known(Affinity::Driver) => Self::DRIVER,
            _ => Self {
                protocol: Protocol::Annotate,
                affinity: greeting.map(|greeting| Affinity::Process(greeting.pid, peer)),
            },
        }
    }

    /// A host for a new target at the end of this route.
    pub(crate) fn host(self, handshake: Handshake, options: GatordOptions) -> Box<dyn Host> {
        match self.protocol {
            Protocol::Armnn => Box::new(armnn::Armnn::new(handshake)),
            Protocol::Annotate => Box::<annotate::Annotate>::default(),
            Protocol::Driver => Box::<driver::Driver>::default(),
            Protocol::Apc => Box::new(apc::Apc::new(options)),
            Protocol::ArmnnProfile => Box::<profile::ProfileHost>::default(),
        }
    }
}

/// Reads the packets of a target that is gone, without any of its names.
pub(crate) fn bare_dissector(framing: Framing) -> Arc<dyn Dissector> {
    match framing {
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
