//! The annotate stream: a greeting, then counter values, markers, text and jobs.

mod dialect;
pub mod encode;
mod greeting;
mod message;
mod shortcut;

pub(crate) use dialect::Dialect;
pub use greeting::Greeting;
pub(super) use greeting::cut_greeting;
pub(crate) use greeting::{GREETING_START, greeting};
pub(crate) use message::Job;
pub(crate) use message::Reading;
pub(super) use message::kind_of;
pub use message::{Definition, Message, read};
pub(crate) use shortcut::take_values;
