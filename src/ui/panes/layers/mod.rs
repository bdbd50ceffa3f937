//! The Layers screen: how long each layer of a network takes.

pub(crate) mod detail;
mod inference;
pub(crate) mod latency;
mod latency_chart;
pub(crate) mod layer_table;
mod lead;
mod listing;
mod open_layer;
mod rows;
mod spread;
mod state;
pub(crate) mod waterfall;

pub(crate) use self::state::Layers;
