//! A file per pane. No pane asks which protocol it is showing.

mod canvas;
mod charts;
pub(crate) mod echo;
pub(crate) mod findings;
pub(crate) mod footer;
pub(crate) mod header;
pub(crate) mod help;
mod hex;
mod inspector;
mod layers;
mod log;
pub(crate) mod packets;
mod picker;
mod plot;
pub(crate) mod target;
pub(crate) mod versions;
pub(crate) mod waiting;

pub(crate) use canvas::Canvas;
pub(crate) use charts::Charts;
pub(crate) use inspector::Inspector;
pub(crate) use layers::Layers;
pub(crate) use log::Log;
pub(crate) use picker::Picker;
