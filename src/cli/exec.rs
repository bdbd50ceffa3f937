//! `gatorscope exec`: become the program, with the preloaded library.

use std::os::unix::process::CommandExt;
use std::process::Command;

use super::args::ExecArgs;
use super::{CommandResult, Failure, leaving, remark};
use crate::net::{self, Address};
use crate::service::{Preload, keeper, pass_on_sigpipe};

pub(crate) fn run(args: &ExecArgs) -> CommandResult {
    let (program, arguments) = args.program.split_first().expect("clap requires a program");
    let name = args.namespace.as_deref().unwrap_or(net::ARMNN_NAME);
    let mut command = Command::new(program);
    Preload::install(name, args.timeline)?.apply(command.args(arguments));

    let address = Address::Padded(name.into());
    match keeper::stand_in_for_host(name) {
        Ok(false) => {}
        Ok(true) => {
            remark(format_args!(
                "nothing listens on {address}, so a background process will hold the connection"
            ));
            remark(format_args!(
                "to attach, run: {}",
                leaving::console_command(name)
            ));
        }
        Err(why) => remark(format_args!(
            "nothing listens on {address}, and the program's connection cannot be held for a later console: {why}"
        )),
    }
    let why = pass_on_sigpipe(&mut command).exec();
    Err(Failure::Failed(format!(
        "cannot start {}: {why}",
        program.display()
    )))
}
