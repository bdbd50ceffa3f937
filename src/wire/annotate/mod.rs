//! The annotate stream: a greeting, then counter values, markers, text and jobs.

mod dialect;
pub mod encode;
mod fast_path;
mod greeting;
mod message;

pub(crate) use dialect::Dialect;
pub(crate) use fast_path::take_values;
pub use greeting::Greeting;
pub(super) use greeting::cut_greeting;
pub(crate) use greeting::{GREETING_START, greeting};
pub(crate) use message::Job;
pub(crate) use message::Reading;
pub(super) use message::kind_of;
pub use message::{Definition, Message, read};
