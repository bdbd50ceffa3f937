//! Stream metadata (0/0): who the target is, and which packet versions it speaks.

use super::{Header, Version};
use crate::wire::reader::Pointer;
use crate::wire::{Problem, Reader, Result, Sink, Value};

/// The size of the part before the strings.
pub(super) const FIXED_LEN: usize = 40;

/// A target's first packet. Its text is raw bytes, not yet safe to print, and is empty where absent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Metadata<'a> {
    /// The version of this packet's own layout.
    pub version: Version,
    /// The size of the target's send buffers, in bytes.
    pub max_data_length: u32,
    /// The target's process id, as it sees it.
    pub pid: u32,
    /// The library's name, such as `ArmNN`.
    pub software_info: &'a [u8],
    /// The target's own description of its hardware.
    pub hardware_version: &'a [u8],
    /// The library's release.
    pub software_version: &'a [u8],
    /// The application's name.
    pub process_name: &'a [u8],
    /// The version of each packet that it speaks.
    pub packet_versions: Vec<(Header, Version)>,
}

/// What a metadata packet turned out to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Introduction<'a> {
    /// Major version 1, read whole.
    Known(Metadata<'a>),
    /// A later layout, of which only the version can be read.
    UnknownVersion(Version),
}

/// Reads a metadata packet's body, from the pipe magic on.
pub fn read<'a, S: Sink>(r: &mut Reader<'a, S>) -> Result<Introduction<'a>> {
    let body = r.position();
    r.u32_as("pipe magic", |magic| Value::Hex(magic.into()))?;
    let version = Version(r.u32_as("version", Value::Version)?);
    if version.major() != 1 {
        r.rest("body");
        return Ok(Introduction::UnknownVersion(version));
    }

    let max_data_length = r.u32("max_data_length")?;
    let pid = r.u32("pid")?;
    let info = r.pointer("software info offset")?;
    let hardware = r.pointer("hardware version offset")?;
    let software = r.pointer("software version offset")?;
    let process = r.pointer("process name offset")?;
    let table = r.pointer("version table offset")?;
    r.u32("reserved")?;
    let [
        software_info,
        hardware_version,
        software_version,
        process_name,
    ] = r.group("string pool", |r| {
        let mut text = |at, name| optional(r, body, at, |r| r.cstr(name));
        Ok([
            text(info, "software info")?,
            text(hardware, "hardware version")?,
            text(software, "software version")?,
            text(process, "process name")?,
        ])
    })?;

    Ok(Introduction::Known(Metadata {
        version,
        max_data_length,
        pid,
        software_info,
        hardware_version,
        software_version,
        process_name,
        packet_versions: optional(r, body, table, |r| r.group("version table", version_table))?,
    }))
}

/// Follows a pointer that old encoders leave at 0 for "absent".
fn optional<'a, S: Sink, T: Default>(
    r: &mut Reader<'a, S>,
    body: usize,
    pointer: Pointer,
    read: impl FnOnce(&mut Reader<'a, S>) -> Result<T>,
) -> Result<T> {
    match pointer.offset as usize {
        0 => Ok(T::default()),
        1..FIXED_LEN => Err(pointer.error(Problem::Invalid("points into the fixed fields"))),
        _ => r.follow(body, pointer, read),
    }
}

fn version_table<S: Sink>(r: &mut Reader<'_, S>) -> Result<Vec<(Header, Version)>> {
    let (count, _) = r.halves("count", "reserved")?;
    let entry = |r: &mut Reader<'_, S>| {
        let [family, id, _] = r.bits(
            "packet",
            [("family", 31, 26), ("id", 25, 16), ("reserved", 15, 0)],
        )?;
        let header = Header {
            family: family as u8,
            id: id as u16,
        };
        Ok((header, Version(r.u32_as("version", Value::Version)?)))
    };
    (0..count).map(|_| r.group("entry", entry)).collect()
}
