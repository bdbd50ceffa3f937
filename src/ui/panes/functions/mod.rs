//! The Functions screen: where the sampled threads spent their time.

pub(crate) mod calls;
pub(crate) mod flame;
mod flame_graph;
pub(crate) mod function_table;
mod lead;
mod listing;
mod state;

pub(crate) use self::state::FunctionsState;
