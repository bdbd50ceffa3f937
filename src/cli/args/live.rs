//! The arguments of the subcommands that meet a live target.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{ExplainArgs, ViewArgs, listen_address, socket_name, with_default};
use crate::model::units;
use crate::net::{self, Address};
use crate::script::{self, Pattern};

#[derive(Debug, Args)]
pub(crate) struct ArmnnArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Abstract socket name", net::ARMNN_NAME))]
    pub(crate) namespace: Option<String>,
    /// Also listen on TCP, for `gatorscope relay`; ADDR is loopback by default
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = listen_address)]
    pub(crate) tcp: Option<Address>,
    /// Time every inference and every layer
    #[arg(long)]
    pub(crate) timeline: bool,
    /// Sample call stacks 1,000 times a second; this works without Arm NN too
    #[arg(long)]
    pub(crate) stacks: bool,
    /// Measure a process that is already running, with its children
    #[arg(long, value_name = "PID", conflicts_with_all = ["program", "demo"], value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pub(crate) pid: Option<u32>,
    /// Also show what the program reports through Arm's annotate library
    #[arg(long)]
    pub(crate) annotate: bool,
    /// Don't acknowledge a connection until you give the ACK command
    #[arg(long)]
    pub(crate) no_ack: bool,
    /// Don't preload the library that switches the program's profiling on
    #[arg(long)]
    pub(crate) no_preload: bool,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// The program to profile, and its arguments. Quitting gatorscope ends it
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct ExecArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Abstract socket name", net::ARMNN_NAME))]
    pub(crate) namespace: Option<String>,
    /// Time every inference and every layer
    #[arg(long)]
    pub(crate) timeline: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct RelayArgs {
    /// The address where `gatorscope --tcp` listens
    #[arg(value_name = "HOST:PORT", value_parser = listen_address)]
    pub(crate) console: Address,
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Abstract socket name", net::ARMNN_NAME))]
    pub(crate) namespace: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct ProxyArgs {
    /// Where the host listens: an abstract socket name, or HOST:PORT
    #[arg(long, value_name = "NAME", value_parser = host_address, default_value = net::ARMNN_NAME)]
    pub(crate) to: Address,
    /// The abstract socket name that applications connect to [default: a private one]
    #[arg(short, long, value_name = "NAME", value_parser = socket_name)]
    pub(crate) namespace: Option<String>,
    /// Time every inference and every layer, even if the host does not ask for that
    #[arg(long)]
    pub(crate) timeline: bool,
    /// Don't preload the library that switches the program's profiling on; needs -n gatord_namespace
    #[arg(long)]
    pub(crate) no_preload: bool,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// The program to watch. Quitting gatorscope ends it. Without a program, give -n
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct AnnotateArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Listen on NAME and NAME-parent", net::ANNOTATE_NAME))]
    pub(crate) namespace: Option<String>,
    /// Also listen on this TCP port and the one below it; Arm's library uses 8083
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = listen_address)]
    pub(crate) tcp: Option<Address>,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// A program to start. Quitting gatorscope ends it
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct DriverArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Connect to NAME-setup, and listen on NAME-startup", net::DRIVER_NAME))]
    pub(crate) namespace: Option<String>,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// A program to start. Quitting gatorscope ends it
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
#[command(mut_arg("period", |period| period.default_value_if("stacks", "true", "1ms")))]
pub(crate) struct ConnectArgs {
    /// Where gatord runs; the port is 8080 unless given
    #[arg(value_name = "HOST[:PORT]", value_parser = gatord_address, required_unless_present = "demo", conflicts_with = "demo")]
    pub(crate) address: Option<Address>,
    /// Capture the counters of this configuration.xml, not those that gatord has configured
    #[arg(long, value_name = "FILE", conflicts_with = "select")]
    pub(crate) config: Option<PathBuf>,
    /// Ask for call stacks; the period is then 1ms unless given
    #[arg(long)]
    pub(crate) stacks: bool,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
}

#[derive(Debug, Args)]
pub(crate) struct LiveArgs {
    /// Try gatorscope on a built-in example
    #[arg(long)]
    pub(crate) demo: bool,
    /// Counters to sample from the start: ids, names, globs or @SET, separated by commas, or "all"
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = pattern)]
    pub(crate) select: Vec<Pattern>,
    /// Time between samples, such as 10ms; a bare number is microseconds
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = period)]
    pub(crate) period: Duration,
    /// Stop after this long, such as 10s, and end the program given after --
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) duration: Option<Duration>,
    /// Leave out each network's first N inferences; a recording still has them
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub(crate) skip: u64,
    /// Record to a pcapng file
    #[arg(short, long, value_name = "FILE")]
    pub(crate) write: Option<PathBuf>,
    /// Replace an existing recording
    #[arg(long, requires = "write")]
    pub(crate) force: bool,
    /// Run this file of commands for each application that connects; implies --plain
    #[arg(short, long, value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) explain: ExplainArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
}

fn gatord_address(text: &str) -> Result<Address, &'static str> {
    Address::parse_tcp(text, Some(net::GATORD_PORT)).ok_or("expected HOST or HOST:PORT")
}

/// A leading @ makes it a socket name, even if it has a colon.
fn host_address(text: &str) -> Result<Address, String> {
    match Address::parse_tcp(text, None) {
        Some(address) if !text.starts_with('@') => Ok(address),
        _ => socket_name(text).map(Address::Padded),
    }
}

fn pattern(text: &str) -> Result<Pattern, script::SyntaxError> {
    Pattern::parse(text.trim())
}

fn period(text: &str) -> Result<Duration, String> {
    match units::parse_time(text).map_err(|why| why.to_string())? {
        period if (1..=u32::MAX.into()).contains(&period.as_micros()) => Ok(period),
        _ => Err("a period is from 1us to about 71 minutes".into()),
    }
}

pub(super) fn duration(text: &str) -> Result<Duration, String> {
    // A bare number would be microseconds, as a period is, and nobody means that.
    if text.trim().parse::<f64>().is_ok() {
        return Err(format!("give it a unit, as in {}s", text.trim()));
    }
    units::parse_time(text).map_err(|why| why.to_string())
}
