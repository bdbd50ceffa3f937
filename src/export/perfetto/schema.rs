//! The few fields of Perfetto's schema that we use.

use prost::bytes::Bytes;

/// The field of `Trace` that holds its packets.
pub(crate) const PACKET: u32 = 1;
// The values of `TrackEvent.Type`.
pub(crate) const SLICE_BEGIN: i32 = 1;
pub(crate) const SLICE_END: i32 = 2;
pub(crate) const INSTANT: i32 = 3;
pub(crate) const COUNTER: i32 = 4;

#[derive(prost::Message)]
pub(crate) struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    pub(crate) timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub(crate) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    pub(crate) track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = "60")]
    pub(crate) track_descriptor: Option<Box<TrackDescriptor>>,
}

#[derive(prost::Message)]
pub(crate) struct TrackEvent {
    /// `DebugAnnotation`s, each encoded already.
    #[prost(bytes = "bytes", repeated, tag = "4")]
    pub(crate) debug_annotations: Vec<Bytes>,
    #[prost(int32, tag = "9")]
    pub(crate) r#type: i32,
    #[prost(uint64, tag = "11")]
    pub(crate) track_uuid: u64,
    #[prost(string, tag = "23")]
    pub(crate) name: String,
    #[prost(int64, optional, tag = "30")]
    pub(crate) counter_value: Option<i64>,
    #[prost(double, optional, tag = "44")]
    pub(crate) double_counter_value: Option<f64>,
}

#[derive(prost::Message)]
pub(crate) struct DebugAnnotation {
    #[prost(uint64, optional, tag = "3")]
    pub(crate) uint_value: Option<u64>,
    #[prost(string, optional, tag = "6")]
    pub(crate) string_value: Option<String>,
    #[prost(string, tag = "10")]
    pub(crate) name: String,
}

#[derive(prost::Message)]
pub(crate) struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub(crate) uuid: u64,
    #[prost(string, tag = "2")]
    pub(crate) name: String,
    #[prost(message, optional, tag = "3")]
    pub(crate) process: Option<ProcessDescriptor>,
    #[prost(uint64, tag = "5")]
    pub(crate) parent_uuid: u64,
    #[prost(message, optional, tag = "8")]
    pub(crate) counter: Option<CounterDescriptor>,
}

#[derive(prost::Message)]
pub(crate) struct ProcessDescriptor {
    #[prost(int32, tag = "1")]
    pub(crate) pid: i32,
    #[prost(string, tag = "6")]
    pub(crate) process_name: String,
}

#[derive(prost::Message)]
pub(crate) struct CounterDescriptor {
    #[prost(string, tag = "6")]
    pub(crate) unit_name: String,
}
