//! The drawing code that the panes share.

pub(super) mod canvas;
pub(super) mod grid;
pub(super) mod hex;
pub(super) mod plot;
