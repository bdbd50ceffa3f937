//! `gatorscope exec`: become the program, with the preloaded library.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::args::ExecArgs;
use super::{CommandResult, Failure, remark};
use crate::net::{self, Address};
use crate::service::{Preload, is_listening, pass_on_sigpipe};

pub(crate) fn run(args: &ExecArgs) -> CommandResult {
    let (program, arguments) = args.program.split_first().expect("clap requires a program");
    let name = args.namespace.as_deref().unwrap_or(net::ARMNN_NAME);
    let mut command = Command::new(program);
    Preload::install(name, args.timeline)?.apply(command.args(arguments));

    let address = Address::Padded(name.into());
    if !is_listening(&address) {
        remark(format_args!(
            "nothing listens on {address}; unless a console or a gatord does by the time that the program \
             creates its runtime, it runs unprofiled"
        ));
    }
    let why = pass_on_sigpipe(&mut command).exec();
    Err(Failure::Failed(format!(
        "cannot start {}: {why}",
        program.display()
    )))
}
