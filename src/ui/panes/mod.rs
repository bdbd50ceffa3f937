//! A file per pane. No pane asks which protocol it is showing.

mod canvas;
mod charts;
pub mod echo;
pub mod findings;
pub mod footer;
pub mod header;
pub mod help;
mod hex;
mod inspector;
mod layers;
mod log;
pub mod packets;
mod picker;
mod plot;
pub mod target;
pub mod versions;
pub mod waiting;

pub use canvas::Canvas;
pub use charts::Charts;
pub use inspector::Inspector;
pub use layers::Layers;
pub use log::Log;
pub use picker::Picker;
