//! A terminal console for Arm's profiling protocols.
//!
//! Each module imports only from those listed before it; `docs/architecture.md` has the tour.

#![warn(missing_docs, unreachable_pub)]

#[path = "preload/contract.rs"]
mod preload;

pub mod model;

pub mod wire;

pub mod script;

pub mod host;

pub mod store;

pub mod engine;

pub mod capture;

pub mod symbols;

pub mod sampler;

pub mod query;

pub mod export;

pub mod net;

pub mod emulator;

pub mod service;

pub mod ui;

pub mod cli;
