//! The arguments of `gatorscope target`.

use clap::{Args, value_parser};

use super::{listen_address, socket_name};
use crate::net::Address;

#[derive(Debug, Args)]
pub(crate) struct TargetArgs {
    /// Emulate an external counter driver instead
    #[arg(long, group = "peer", conflicts_with_all = ["tcp", "flood", "inferences", "counters"])]
    pub(crate) driver: bool,
    /// Emulate a program that uses the annotate library instead
    #[arg(long, group = "peer", conflicts_with = "tcp")]
    pub(crate) annotate: bool,
    /// Emulate gatord instead, listening on --tcp or on loopback port 8080
    #[arg(long, group = "peer", conflicts_with_all = ["namespace", "flood", "inferences", "counters"])]
    pub(crate) gatord: bool,
    /// Abstract socket name [default: the name that the real program uses]
    #[arg(short, long, value_name = "NAME", value_parser = socket_name)]
    pub(crate) namespace: Option<String>,
    /// Use TCP; loopback unless ADDR is given
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = listen_address, conflicts_with = "namespace")]
    pub(crate) tcp: Option<Address>,
    /// The process name to report
    #[arg(long, value_name = "NAME", conflicts_with = "peer")]
    pub(crate) name: Option<String>,
    /// Use big-endian byte order
    #[arg(long, conflicts_with = "peer")]
    pub(crate) big_endian: bool,
    /// The number of counters; all after the seventh give a test pattern [default: 7, or 5 in a flood]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=8192))]
    pub(crate) counters: Option<u16>,
    /// Send layer timings from the start, as m_TimelineEnabled does
    #[arg(long, conflicts_with = "peer")]
    pub(crate) timeline: bool,
    /// Exit after this many inferences, instead of when the host disconnects
    #[arg(long, value_name = "N")]
    pub(crate) inferences: Option<u64>,
    /// Send N captures (with --timeline, inferences) as fast as the host reads, and print the totals
    #[arg(long, value_name = "N", conflicts_with = "inferences")]
    pub(crate) flood: Option<u64>,
    /// The most bytes in one write of a flood; 1 is a packet at a time, as Arm NN sends
    #[arg(long, value_name = "BYTES", default_value_t = 4096, requires = "flood")]
    pub(crate) write_size: usize,
    /// The layers in each inference of a flood
    #[arg(long, value_name = "N", default_value_t = 8, requires = "flood", value_parser = value_parser!(u16).range(2..=8192))]
    pub(crate) layers: u16,
}
