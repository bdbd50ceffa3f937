//! The places in code that stacks refer to, each with its file, its offset there, and its function's name.
//!
//! A name or a path is written once and referred to by number afterwards, in any later packet.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::threads::{encode_place, read_place};
use super::{Type, number};
use crate::model::text::clean;
use crate::model::{MappedFile, Place, SourceFrame};
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError, packed};

/// The most functions that are kept of one place: the one that holds it, and those inlined into that.
const MAX_FRAMES: usize = 64;
/// The most bytes of names and paths that a reader keeps.
const MAX_TEXT: usize = 64 << 20;

#[derive(Default)]
pub(crate) struct PlaceWriter {
    texts: FxHashMap<Box<[u8]>, i64>,
    body: Vec<u8>,
}

impl PlaceWriter {
    pub(crate) fn add(&mut self, address: u64, place: &Place) {
        encode_place(&mut self.body, address);
        self.text(place.file.path.as_os_str().as_bytes());
        self.text(place.file.build_id.as_deref().unwrap_or_default());
        let frames = &place.frames[place.frames.len().saturating_sub(MAX_FRAMES)..];
        let numbers = [
            place.offset,
            place.mapped.start,
            place.mapped.end,
            frames.len() as u64,
        ];
        packed::encode_all(&mut self.body, numbers.map(|number| number as i64));
        for frame in frames {
            self.text(frame.function.as_bytes());
            self.text(frame.file.as_deref().unwrap_or_default().as_bytes());
            packed::encode(&mut self.body, frame.line.unwrap_or(0).into());
        }
    }

    /// Writes a text's number. The first time, it writes the number's complement and then the text.
    fn text(&mut self, text: &[u8]) {
        if let Some(number) = self.texts.get(text) {
            return packed::encode(&mut self.body, *number);
        }
        let number = self.texts.len() as i64;
        self.texts.insert(text.into(), number);
        packed::encode_all(&mut self.body, [!number, text.len() as i64]);
        self.body.extend_from_slice(text);
    }

    pub(crate) fn len(&self) -> usize {
        self.body.len()
    }

    /// A packet of the places that were added since the last.
    pub(crate) fn take_packet(&mut self) -> Vec<u8> {
        let mut out = Vec::new();
        packed::envelope(&mut out, Type::Places as u8, |out| {
            out.append(&mut self.body)
        });
        out
    }
}

/// One text, with what it has been turned into, so that places share that.
struct Text {
    raw: Box<[u8]>,
    clean: Arc<str>,
}

/// Remembers the texts of earlier packets. One that it never saw reads as empty.
#[derive(Default)]
pub(crate) struct PlaceReader {
    texts: FxHashMap<i64, Text>,
    files: FxHashMap<(i64, i64), Arc<MappedFile>>,
    weight: usize,
}

impl PlaceReader {
    /// Reads the body of a [`Type::Places`], and gives each place to `visit` with the address that stands for it.
    pub(crate) fn read<S: Sink>(
        &mut self,
        r: &mut Reader<'_, S>,
        mut visit: impl FnMut(u64, Place),
    ) -> Result<()> {
        while !r.is_empty() {
            r.group("place", |r| {
                let address = read_place(r)?;
                visit(address, self.place(r)?);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn place<S: Sink>(&mut self, r: &mut Reader<'_, S>) -> Result<Place> {
        let (path, build_id) = (self.text(r, "file")?, self.text(r, "build id")?);
        let mut offset = |name| r.packed_as(name, |offset| Value::Hex(offset as u64));
        let mut place = Place {
            file: self.file(path, build_id),
            offset: offset("offset")? as u64,
            mapped: offset("mapped from")? as u64..offset("mapped to")? as u64,
            frames: Vec::new(),
        };
        for _ in 0..r.packed_count("functions")?.min(MAX_FRAMES) {
            let (function, file) = (self.text(r, "function")?, self.text(r, "source")?);
            let line = number(r, "line")?;
            let clean = |number| self.texts.get(&number).map(|text| Arc::clone(&text.clean));
            // Without its name, the place is shown as an offset.
            if let Some(function) = clean(function) {
                place.frames.push(SourceFrame {
                    function,
                    file: clean(file).filter(|file| !file.is_empty()),
                    line: (line > 0).then_some(line),
                });
            }
        }
        Ok(place)
    }

    fn file(&mut self, path: i64, build_id: i64) -> Arc<MappedFile> {
        let raw = |number| self.texts.get(&number).map_or(&[][..], |text| &text.raw);
        let file = self.files.entry((path, build_id)).or_insert_with(|| {
            let (path, build_id) = (raw(path), raw(build_id));
            self.weight += size_of::<MappedFile>() + path.len() + build_id.len();
            Arc::new(MappedFile {
                path: Path::new(OsStr::from_bytes(path)).into(),
                build_id: (!build_id.is_empty()).then(|| build_id.into()),
            })
        });
        Arc::clone(file)
    }

    /// Returns the text's number.
    fn text<S: Sink>(&mut self, r: &mut Reader<'_, S>, name: &'static str) -> Result<i64> {
        let start = r.position();
        if self.weight > MAX_TEXT {
            return Err(WireError::new(
                start,
                name,
                Problem::Invalid("is past the limit of 64 MiB of names"),
            ));
        }
        let number = r.packed_as(name, |number| Value::Signed(number.max(!number)))?;
        if number >= 0 {
            return Ok(number);
        }
        let raw = r.counted_text(name)?;
        self.weight += size_of::<Text>() + 2 * raw.len();
        let text = Text {
            raw: raw.into(),
            clean: clean(raw).into(),
        };
        self.texts.insert(!number, text);
        Ok(!number)
    }

    pub(crate) fn weight(&self) -> usize {
        self.weight
    }
}
