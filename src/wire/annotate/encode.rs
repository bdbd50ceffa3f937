//! Writing the annotate messages that our emulated targets send.

use super::message::{ACTIVITY, DEFINITION, MARKER, TEXT, VALUE};
use super::{Definition, GREETING_START, Greeting};
use crate::model::{Class, Timestamp};
use crate::wire::packed::{encode_all, encode_cstr, envelope};

/// Appends the 20 bytes that open a stream.
pub fn greeting(out: &mut Vec<u8>, greeting: Greeting) {
    out.extend_from_slice(GREETING_START);
    out.extend([b'0' + greeting.version, b'\n']);
    out.extend(greeting.tid.to_le_bytes());
    out.extend(greeting.pid.to_le_bytes());
    out.push(greeting.global_keys.into());
}

/// Appends one raw value of the counter `key`.
pub fn value(out: &mut Vec<u8>, time: Timestamp, core: i64, key: i64, value: i64) {
    envelope(out, VALUE, |out| {
        encode_all(out, [time.0, core, key, value])
    });
}

pub(crate) fn activity(out: &mut Vec<u8>, time: Timestamp, core: i64, key: i64, activity: i64) {
    envelope(out, ACTIVITY, |out| {
        encode_all(out, [time.0, core, key, activity, -1])
    });
}

pub(crate) fn marker(out: &mut Vec<u8>, time: Timestamp, text: &[u8]) {
    envelope(out, MARKER, |out| {
        encode_all(out, [time.0]);
        out.extend_from_slice(text);
    });
}

pub(crate) fn text(out: &mut Vec<u8>, time: Timestamp, channel: i64, text: &[u8]) {
    envelope(out, TEXT, |out| {
        encode_all(out, [time.0, channel]);
        out.extend_from_slice(text);
    });
}

/// Appends a counter's definition, with default hints for how to draw it.
pub fn definition(out: &mut Vec<u8>, d: &Definition<'_>) {
    let (class, display) = match d.class {
        Class::Delta => (1, 2),
        Class::Absolute => (2, 4),
        Class::Activity => (3, 1),
    };
    envelope(out, DEFINITION, |out| {
        encode_all(out, [d.key, d.per_cpu.into(), class, display, d.modifier]);
        // Stacked, filled, three flags off, no activities, no cores, automatic colour.
        out.extend([1, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        for text in [d.title, d.name, d.units] {
            encode_cstr(out, text);
        }
        out.extend_from_slice(d.description);
    });
}
