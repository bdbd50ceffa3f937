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
    #[inline(always)]
    pub(crate) fn new(offset: usize, field: &'static str, problem: Problem) -> Self {
        Self {
            offset,
            field,
            problem,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("needs {need} bytes, but {left} are left")]
    Short { need: usize, left: usize },
    #[error("is {0}, which is out of range")]
    OutOfRange(i64),
    #[error("is {0}, which is not known")]
    Unknown(i64),
    #[error("has no terminating NUL")]
    Unterminated,
    #[error("{0}")]
    Invalid(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, WireError>;
