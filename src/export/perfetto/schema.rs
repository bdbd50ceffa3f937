//! The few fields of Perfetto's schema that we use.

use prost::bytes::Bytes;

/// The field of `Trace` that holds its packets.
pub(crate) const PACKET: u32 = 1;
// The values of `TrackEvent.Type`.
pub(crate) const SLICE_BEGIN: i32 = 1;
pub(crate) const SLICE_END: i32 = 2;
pub(crate) const INSTANT: i32 = 3;
pub(crate) const COUNTER: i32 = 4;
// The bits of `TracePacket.sequence_flags`.
pub(crate) const STATE_CLEARED: u32 = 1;
pub(crate) const NEEDS_STATE: u32 = 2;
// The values of `Profiling.CpuMode`.
pub(crate) const MODE_KERNEL: i32 = 1;
pub(crate) const MODE_USER: i32 = 2;

#[derive(prost::Message)]
pub(crate) struct TracePacket {
    #[prost(uint64, optional, tag = "8")]
    pub(crate) timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub(crate) trusted_packet_sequence_id: u32,
    #[prost(message, optional, tag = "11")]
    pub(crate) track_event: Option<TrackEvent>,
    #[prost(message, optional, boxed, tag = "12")]
    pub(crate) interned_data: Option<Box<InternedData>>,
    #[prost(uint32, tag = "13")]
    pub(crate) sequence_flags: u32,
    #[prost(message, optional, boxed, tag = "60")]
    pub(crate) track_descriptor: Option<Box<TrackDescriptor>>,
    #[prost(message, optional, tag = "66")]
    pub(crate) perf_sample: Option<PerfSample>,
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
    #[prost(message, optional, tag = "4")]
    pub(crate) thread: Option<ThreadDescriptor>,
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

#[derive(prost::Message)]
pub(crate) struct ThreadDescriptor {
    #[prost(int32, tag = "1")]
    pub(crate) pid: i32,
    #[prost(int32, tag = "2")]
    pub(crate) tid: i32,
    #[prost(string, tag = "5")]
    pub(crate) thread_name: String,
}

#[derive(prost::Message)]
pub(crate) struct PerfSample {
    #[prost(uint32, tag = "2")]
    pub(crate) pid: u32,
    #[prost(uint32, tag = "3")]
    pub(crate) tid: u32,
    #[prost(uint64, tag = "4")]
    pub(crate) callstack_iid: u64,
    #[prost(int32, tag = "5")]
    pub(crate) cpu_mode: i32,
}

/// What later packets of the same sequence refer to by id. Ids start at 1.
#[derive(prost::Message)]
pub(crate) struct InternedData {
    #[prost(message, repeated, tag = "5")]
    pub(crate) function_names: Vec<InternedString>,
    #[prost(message, repeated, tag = "6")]
    pub(crate) frames: Vec<Frame>,
    #[prost(message, repeated, tag = "7")]
    pub(crate) callstacks: Vec<Callstack>,
    #[prost(message, repeated, tag = "17")]
    pub(crate) mapping_paths: Vec<InternedString>,
    #[prost(message, repeated, tag = "19")]
    pub(crate) mappings: Vec<Mapping>,
}

#[derive(prost::Message)]
pub(crate) struct InternedString {
    #[prost(uint64, tag = "1")]
    pub(crate) iid: u64,
    #[prost(string, tag = "2")]
    pub(crate) text: String,
}

#[derive(prost::Message)]
pub(crate) struct Frame {
    #[prost(uint64, tag = "1")]
    pub(crate) iid: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) function_name_id: u64,
    #[prost(uint64, tag = "3")]
    pub(crate) mapping_id: u64,
    #[prost(uint64, tag = "4")]
    pub(crate) rel_pc: u64,
}

/// Its frames are outermost first.
#[derive(prost::Message)]
pub(crate) struct Callstack {
    #[prost(uint64, tag = "1")]
    pub(crate) iid: u64,
    #[prost(uint64, repeated, packed = "false", tag = "2")]
    pub(crate) frame_ids: Vec<u64>,
}

#[derive(prost::Message)]
pub(crate) struct Mapping {
    #[prost(uint64, tag = "1")]
    pub(crate) iid: u64,
    #[prost(uint64, repeated, packed = "false", tag = "7")]
    pub(crate) path_string_ids: Vec<u64>,
}
