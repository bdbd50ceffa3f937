//! `gatorscope relay`: carry applications' connections to a console on another machine.

use std::process::ExitCode;

use super::args::RelayArgs;
use super::{CommandResult, leaving, remark};
use crate::net::{self, Address};
use crate::service::{Service, listen};

pub(crate) fn run(args: &RelayArgs) -> CommandResult {
    let (service, _) = Service::new()?;
    let address = Address::Padded(args.namespace.as_deref().unwrap_or(net::ARMNN_NAME).into());
    let listener = listen(&address)?;
    remark(format_args!(
        "relaying Arm NN applications from {address} to {}",
        args.console
    ));
    leaving::report_hand_over(
        service.relay(listener, args.console.clone(), |line| remark(line)),
        None,
    )?;
    Ok(ExitCode::SUCCESS)
}
