//! The plain data that every layer shares.

mod command;
mod connection;
mod counter;
mod fact;
mod finding;
mod ids;
pub(crate) mod layer_name;
mod namesakes;
mod operator;
mod part;
mod process;
mod quantity;
pub(crate) mod text;
mod timeline;
pub(crate) mod units;

pub(crate) use command::{Abilities, Pick};
pub use command::{Command, RawPacket, Refusal, Selection};
pub(crate) use connection::Protocol;
pub use connection::{Channel, Closer, Connection, Credentials, Direction};
pub use counter::{Class, CounterInfo, Observation, Sample, Spread};
pub(crate) use counter::{Counter, CounterSet, Interpolation};
pub(crate) use fact::{DeclaredKind, Fact, Identity, Kind};
pub use fact::{Listing, Phase};
pub(crate) use finding::{Cause, FindingKind, Report};
pub use ids::{Arrival, ConnId, CounterId, NetworkId, PacketNo, SeriesId, TargetId, Timestamp};
pub use ids::{LayerId, ProcessId, ThreadId};
pub use layer_name::LayerKind;
pub(crate) use namesakes::Namesakes;
pub(crate) use operator::Arithmetic;
pub use operator::{Operator, Shape};
pub use part::Part;
pub(crate) use process::{Activity, KERNEL_BIT, Mapping};
pub use process::{MappedFile, Task};
pub(crate) use quantity::Quantity;
pub(crate) use timeline::{Inference, KernelRun, LayerInfo, Mark, Measure, Preparation};
pub use timeline::{LayerRun, Span};
