//! A file per pane, each with its `HANDLERS`. No pane asks which protocol it is showing.

pub(super) mod canvas;
pub(super) mod grid;
mod hex;
pub(super) mod plot;

pub(super) mod charts;
pub(super) mod echo;
pub(super) mod findings;
pub(super) mod footer;
pub(super) mod functions;
pub(super) mod header;
pub(super) mod help;
pub(super) mod inspector;
pub(super) mod layers;
pub(super) mod log;
pub(super) mod packets;
pub(super) mod picker;
pub(super) mod target;
pub(super) mod versions;
pub(super) mod waiting;

pub(super) use canvas::Canvas;
