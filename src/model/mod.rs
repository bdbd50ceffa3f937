//! The plain data that every layer shares.

mod command;
mod connection;
mod counter;
mod fact;
mod finding;
mod ids;
pub mod text;
mod timeline;
pub mod units;

pub use command::{Abilities, Command, Pick, RawPacket, Refusal, Selection};
pub use connection::{Channel, Closer, Connection, Credentials, Direction, Protocol};
pub use counter::{
    Class, Counter, CounterInfo, CounterSet, Interpolation, Observation, Sample, Spread,
};
pub use fact::{DeclaredKind, Fact, Identity, Kind, Listing, Phase};
pub use finding::{Cause, FindingKind, Report};
pub use ids::{
    Arrival, ConnId, CounterId, LayerId, NetworkId, PacketNo, SeriesId, TargetId, Timestamp,
};
pub use timeline::{Inference, LayerInfo, Mark, Measure, Span};
