//! Where and why a packet could not be read.

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field} at byte {offset} {problem}")]
pub struct WireError {
    /// From the start of the packet, header included.
    pub(crate) offset: usize,
    pub(crate) field: &'static str,
    pub(crate) problem: Problem,
}

impl WireError {
    #[inline]
    pub(crate) fn new(offset: usize, field: &'static str, problem: Problem) -> Self {
        Self {
            offset,
            field,
            problem,
        }
    }
}

/// What is wrong with a field. Its message continues a sentence that names the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    /// The packet, or the part that holds the field, ends too soon.
    #[error("needs {need} bytes, but {left} are left")]
    Short {
        /// The field's size in bytes.
        need: usize,
        /// How many bytes remain.
        left: usize,
    },
    /// The field cannot have this value.
    #[error("is {0}, which is out of range")]
    OutOfRange(i64),
    /// A code that may be valid, but whose layout we do not know.
    #[error("is {0}, which is not known")]
    Unknown(i64),
    /// Text does not end where it must.
    #[error("has no terminating NUL")]
    Unterminated,
    /// Anything else, in words.
    #[error("{0}")]
    Invalid(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, WireError>;
