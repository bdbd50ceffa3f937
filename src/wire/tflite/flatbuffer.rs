//! As much of FlatBuffers as a model needs, with every offset checked.

use super::ModelError;

type Result<T> = std::result::Result<T, ModelError>;

fn bytes_at<const N: usize>(file: &[u8], at: usize) -> Result<[u8; N]> {
    let bytes = file.get(at..).and_then(<[u8]>::first_chunk);
    bytes.copied().ok_or(ModelError::Damaged(at))
}

/// Reads the offset at `at`, and returns the position that it points to.
fn follow(file: &[u8], at: usize) -> Result<usize> {
    Ok(at.saturating_add(u32::from_le_bytes(bytes_at(file, at)?) as usize))
}

/// A table, whose fields go by their number in the schema.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    file: &'a [u8],
    at: usize,
}

impl<'a> Table<'a> {
    pub(super) fn root(file: &'a [u8]) -> Result<Self> {
        Ok(Self {
            file,
            at: follow(file, 0)?,
        })
    }

    /// A field's position in the file, unless it was left at its default. A table starts with the distance
    /// back to its vtable, which holds its own size, the table's size, and then each field's offset.
    fn field(self, number: usize) -> Result<Option<usize>> {
        let back = i32::from_le_bytes(bytes_at(self.file, self.at)?);
        let vtable = self
            .at
            .checked_add_signed((back as isize).wrapping_neg())
            .ok_or(ModelError::Damaged(self.at))?;
        let word =
            |offset| bytes_at(self.file, vtable.saturating_add(offset)).map(u16::from_le_bytes);
        let slot = 4 + 2 * number;
        if slot >= word(0)?.into() {
            return Ok(None);
        }
        Ok(match word(slot)? {
            0 => None,
            offset => Some(self.at + usize::from(offset)),
        })
    }

    fn scalar<const N: usize>(self, number: usize) -> Result<[u8; N]> {
        self.field(number)?
            .map_or(Ok([0; N]), |at| bytes_at(self.file, at))
    }

    pub(super) fn u8(self, number: usize) -> Result<u8> {
        self.scalar(number).map(u8::from_le_bytes)
    }

    pub(super) fn u32(self, number: usize) -> Result<u32> {
        self.scalar(number).map(u32::from_le_bytes)
    }

    pub(super) fn table(self, number: usize) -> Result<Option<Self>> {
        let Some(at) = self.field(number)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            at: follow(self.file, at)?,
            ..self
        }))
    }

    /// Where a vector's items start, and the items, each of `N` bytes.
    fn vector<const N: usize>(self, number: usize) -> Result<(usize, &'a [[u8; N]])> {
        let Some(at) = self.field(number)? else {
            return Ok((0, &[]));
        };
        let at = follow(self.file, at)?;
        let len = u32::from_le_bytes(bytes_at(self.file, at)?) as usize;
        let items = self.file[at + 4..].as_chunks().0.get(..len);
        Ok((at + 4, items.ok_or(ModelError::Damaged(at))?))
    }

    pub(super) fn text(self, number: usize) -> Result<&'a [u8]> {
        Ok(self.vector::<1>(number)?.1.as_flattened())
    }

    pub(super) fn words(
        self,
        number: usize,
    ) -> Result<impl ExactSizeIterator<Item = u32> + use<'a>> {
        Ok(self
            .vector(number)?
            .1
            .iter()
            .copied()
            .map(u32::from_le_bytes))
    }

    pub(super) fn tables(
        self,
        number: usize,
    ) -> Result<impl ExactSizeIterator<Item = Self> + use<'a>> {
        let (start, offsets) = self.vector(number)?;
        Ok(offsets.iter().enumerate().map(move |(nth, offset)| Self {
            at: (start + 4 * nth).saturating_add(u32::from_le_bytes(*offset) as usize),
            ..self
        }))
    }
}
