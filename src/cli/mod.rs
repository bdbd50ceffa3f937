//! The command line: its arguments, and the code that assembles the other layers for each subcommand.

mod args;
mod bench;
mod compare;
mod config;
mod emulate;
mod exec;
mod files;
mod leaving;
mod live;
mod plain;
mod recording;
mod relay;
mod screen;
mod settings;
mod sources;
mod summary;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::CommandFactory;

pub use args::Cli;
pub use config::command;

use self::args::Subcommand;
use crate::service::keeper;

/// Why a run did not succeed. None of these is a bug, so none gets a backtrace.
#[derive(Debug)]
enum Failure {
    /// The options are invalid. The exit status is 2.
    Usage(String),
    Failed(String),
}

impl<E: std::error::Error> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.to_string())
    }
}

type CommandResult = Result<ExitCode, Failure>;

/// Prints a line on the standard error. Failure is ignored, because the terminal may have closed.
fn remark(text: impl std::fmt::Display) {
    writeln!(io::stderr(), "gatorscope: {text}").unwrap_or_default();
}

/// Treats a broken pipe as success: the reader, such as `head`, simply wants no more.
fn unless_pipe_closed(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(why) if why.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Does what the command line and the settings files say.
pub fn run() -> ExitCode {
    let (why, status) = match config::parse().and_then(dispatch) {
        Ok(status) => return status,
        Err(Failure::Usage(why)) => (why, 2),
        Err(Failure::Failed(why)) => (why, 1),
    };
    remark(why);
    ExitCode::from(status)
}

fn dispatch(cli: Cli) -> CommandResult {
    let print = |write: &dyn Fn(&mut Vec<u8>) -> io::Result<()>| -> CommandResult {
        let mut text = Vec::new();
        unless_pipe_closed(write(&mut text).and_then(|()| io::stdout().write_all(&text)))?;
        Ok(ExitCode::SUCCESS)
    };
    match cli.subcommand {
        None => live::run(&cli.armnn.live, || sources::armnn(&cli.armnn)),
        Some(Subcommand::Exec(args)) => exec::run(&args),
        Some(Subcommand::Relay(args)) => relay::run(&args),
        Some(Subcommand::Proxy(args)) => live::run(&args.live, || sources::proxy(&args)),
        Some(Subcommand::Annotate(args)) => live::run(&args.live, || sources::annotate(&args)),
        Some(Subcommand::Driver(args)) => live::run(&args.live, || sources::driver(&args)),
        Some(Subcommand::Connect(args)) => live::run(&args.live, || sources::gatord(&args)),
        Some(Subcommand::Open(args)) => files::open(&args),
        Some(Subcommand::Report(args)) => files::report(&args),
        Some(Subcommand::Compare(args)) => compare::run(&args),
        Some(Subcommand::Bench(args)) => bench::run(&args),
        Some(Subcommand::Export(args)) => files::export(&args),
        Some(Subcommand::Target(args)) => emulate::run(&args),
        Some(Subcommand::Manpage) => print(&|text| args::manual(text)),
        Some(Subcommand::Completions { shell }) => print(&|text| {
            clap_complete::generate(shell, &mut Cli::command(), env!("CARGO_PKG_NAME"), text);
            Ok(())
        }),
        Some(Subcommand::Keep { sockets }) => keeper::keep(&sockets)
            .map(|()| ExitCode::SUCCESS)
            .map_err(Into::into),
    }
}
