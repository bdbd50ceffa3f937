//! Encoding the messages that go inside an APC frame.

use super::frame::{CORE_KEY, CORE_NAME_MESSAGE, SUMMARY_MESSAGE, THREAD_KEY, TIME_KEY};
use super::{CANARY, Summary, attrs};
use crate::model::Timestamp;
use crate::wire::packed::{encode, encode_all, encode_cstr};

/// Encoded messages that must stay together. The [ring buffer](super::ring) accepts or drops a block as a whole.
#[derive(Clone, Debug, Default)]
pub struct Block {
    bytes: Vec<u8>,
}

impl Block {
    /// The messages so far, without a frame's header.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Empties it, and keeps its allocation.
    pub fn clear(&mut self) -> &mut Self {
        self.bytes.clear();
        self
    }

    /// The message that starts a capture, for a summary frame.
    pub fn summary(&mut self, summary: &Summary<'_>) -> &mut Self {
        encode(&mut self.bytes, SUMMARY_MESSAGE);
        self.string(CANARY);
        encode_all(
            &mut self.bytes,
            [summary.wall_ns, summary.uptime_ns, summary.origin_ns],
        );
        encode_all(&mut self.bytes, summary.monotonic_ns);
        for (key, value) in &summary.attributes {
            self.string(key).string(value);
        }
        self.string(b"")
    }

    /// Says what kind of processor a core is, for a summary frame.
    pub fn core_name(&mut self, core: i32, cpuid: i32, name: &[u8]) -> &mut Self {
        encode_all(
            &mut self.bytes,
            [CORE_NAME_MESSAGE, core.into(), cpuid.into()],
        );
        self.string(name)
    }

    /// The time of the values that follow. A block of counters starts with this.
    #[inline]
    pub fn time(&mut self, time: Timestamp) -> &mut Self {
        self.value(TIME_KEY as i32, time.0)
    }

    /// The thread of the values that follow, until the next time.
    pub fn thread(&mut self, tid: i32) -> &mut Self {
        self.value(THREAD_KEY as i32, tid)
    }

    /// The core of the values that follow.
    pub fn core(&mut self, core: u32) -> &mut Self {
        self.value(CORE_KEY as i32, core)
    }

    /// A 32- or 64-bit value: a number has the same bytes at either width.
    #[inline]
    pub fn value(&mut self, key: i32, value: impl Into<i64>) -> &mut Self {
        encode(&mut self.bytes, key.into());
        encode(&mut self.bytes, value.into());
        self
    }

    /// `attribute` is a raw `perf_event_attr`.
    pub fn attribute(&mut self, attribute: &[u8], key: i32) -> &mut Self {
        encode(&mut self.bytes, attrs::ATTRIBUTE);
        self.bytes.extend_from_slice(attribute);
        encode(&mut self.bytes, key.into());
        self
    }

    /// Pairs of perf id and key.
    pub fn keys(&mut self, ids: &[(u64, i32)]) -> &mut Self {
        encode_all(&mut self.bytes, [attrs::KEYS, ids.len() as i64]);
        encode_all(
            &mut self.bytes,
            ids.iter().flat_map(|(id, key)| [*id as i64, (*key).into()]),
        );
        self
    }

    /// `group_read` is what perf returns for the group, in the order of `keys`.
    pub fn old_keys(&mut self, keys: &[i32], group_read: &[u8]) -> &mut Self {
        encode_all(&mut self.bytes, [attrs::OLD_KEYS, keys.len() as i64]);
        encode_all(&mut self.bytes, keys.iter().copied().map(i64::from));
        self.bytes.extend_from_slice(group_read);
        self
    }

    /// A tracepoint's format file, for a perf attrs frame.
    pub fn format(&mut self, format: &[u8]) -> &mut Self {
        self.texts(&[attrs::FORMAT], &[format])
    }

    /// A process's `/proc/PID/maps`, for a perf attrs frame.
    pub fn maps(&mut self, pid: i32, tid: i32, maps: &[u8]) -> &mut Self {
        self.texts(&[attrs::MAPS, pid.into(), tid.into()], &[maps])
    }

    /// A thread's executable and name, for a perf attrs frame.
    pub fn comm(&mut self, pid: i32, tid: i32, image: &[u8], name: &[u8]) -> &mut Self {
        self.texts(&[attrs::COMM, pid.into(), tid.into()], &[image, name])
    }

    fn texts(&mut self, numbers: &[i64], texts: &[&[u8]]) -> &mut Self {
        encode_all(&mut self.bytes, numbers.iter().copied());
        for text in texts {
            encode_cstr(&mut self.bytes, text);
        }
        self
    }

    fn string(&mut self, text: &[u8]) -> &mut Self {
        encode(&mut self.bytes, text.len() as i64);
        self.bytes.extend_from_slice(text);
        self
    }
}
