//! A module for each pane, with its `prepare`, `draw` and `handle`. No pane asks which protocol it is showing.

pub(super) mod charts;
pub(super) mod compare;
pub(super) mod echo;
pub(super) mod findings;
pub(super) mod functions;
pub(super) mod inspector;
pub(super) mod layers;
pub(super) mod log;
pub(super) mod packets;
pub(super) mod picker;
pub(super) mod target;
pub(super) mod versions;
