//! The tables that the screen, the text and Markdown reports and the JSON share. Each is defined once, as a
//! [`Schema`] in the file of its subject, so adding a column is one edit.

pub(crate) mod activity;
pub(crate) mod changes;
pub(crate) mod counters;
pub(crate) mod cpu;
pub(crate) mod layers;
mod schema;

pub(crate) use schema::{CellKind, JsonRow, Schema, TableColumn, text};
