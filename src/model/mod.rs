//! The plain data that every layer shares.

mod clock;
mod command;
mod connection;
mod counter;
mod fact;
mod finding;
mod ids;
mod invocation;
pub(crate) mod layer_name;
mod namesakes;
mod operator;
mod part;
mod process;
mod quantity;
mod sample_table;
pub(crate) mod text;
mod timeline;
pub(crate) mod units;

pub use clock::ClockReading;
pub(crate) use clock::{KernelClock, TimeBase};
pub(crate) use command::{Abilities, Pick};
pub use command::{Command, RawPacket, Refusal, Selection};
pub(crate) use connection::Protocol;
pub use connection::{
    Channel, Closer, Connection, Credentials, Direction, LocalProcess, TakenOver,
};
pub use counter::{Class, CounterInfo, Observation, Sample, Spread};
pub(crate) use counter::{Counter, CounterSet, Interpolation};
pub(crate) use fact::{DeclaredKind, Fact, Identity, Kind};
pub use fact::{Listing, Phase};
pub(crate) use finding::{Cause, FindingKind, Report};
pub use ids::{Arrival, ConnId, CounterId, NetworkId, PacketNo, SeriesId, TargetId, Timestamp};
pub use ids::{LayerId, ProcessId, RunNo, ThreadId};
pub(crate) use invocation::{Attachment, Invocation, ProgramExit, Tracing, Usage};
pub use layer_name::LayerKind;
pub(crate) use namesakes::Namesakes;
pub use operator::{Operator, TensorShape};
pub use part::CountedPart;
pub(crate) use process::{
    Activity, CPU_TIME, Cost, Departure, KERNEL_BIT, Machine, Mapping, Place, Processor, Sampling,
};
pub use process::{MappedFile, SourceFrame, Task};
pub(crate) use quantity::Quantity;
pub(crate) use sample_table::{LANES, Lanes, SampleTable};
pub(crate) use timeline::{Averages, Inference, KernelRun, LayerInfo, Mark, Measure, Preparation};
pub use timeline::{LayerRun, Span};
