//! Every integration test, in one binary so that it links once.

mod annotate;
mod apc;
mod armnn_captures;
mod armnn_host;
mod armnn_wire;
mod charts;
mod clients;
mod commands;
mod docs;
mod driver;
mod emulator;
mod exports;
mod gatord;
mod layers;
mod leaving;
mod plain;
mod properties;
mod real_peers;
mod recordings;
mod ring;
mod screens;
mod support;
mod traffic;
