//! `gatorscope target`: an emulated peer, for testing any host.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Instant;

use super::args::TargetArgs;
use super::{CommandResult, Failure, remark, unless_pipe_closed};
use crate::emulator::armnn::Options;
use crate::emulator::flood::{self, Flood, Sent};
use crate::emulator::{annotate, armnn, discard_pending, driver, gatord, hang_up};
use crate::net::{self, Address, AnnotateSockets, DriverSockets};
use crate::service::listen;
use crate::wire::ByteOrder;

/// As many as Arm NN's runtime has.
const FLOOD_COUNTERS: u16 = 5;

pub(crate) fn run(args: &TargetArgs) -> CommandResult {
    let name = |usual| args.namespace.as_deref().unwrap_or(usual);
    let flood = args.flood.map(|count| Flood {
        count,
        write_size: args.write_size,
        layers: args.layers.into(),
    });
    let counters = args.counters.unwrap_or(if flood.is_some() {
        FLOOD_COUNTERS
    } else {
        Options::MEASURED
    });
    let dial = |address: &Address| {
        address
            .connect()
            .map_err(|why| Failure::Failed(format!("no host is listening on {address}: {why}")))
    };
    let start = Instant::now();
    let line = if args.driver {
        let sockets = DriverSockets::named(name(net::DRIVER_NAME));
        let listener = listen(&sockets.setup)?;
        remark(format_args!(
            "a counter driver is listening on {}",
            sockets.setup
        ));
        driver::serve(&listener, &sockets).map(|()| String::new())
    } else if args.gatord {
        let address = args
            .tcp
            .clone()
            .unwrap_or(Address::loopback(net::GATORD_PORT));
        let listener = listen(&address)?;
        remark(format_args!(
            "a gatord is listening on {}",
            listener
                .local_addr()?
                .as_socket()
                .map_or(address, Address::from)
        ));
        gatord::serve(&listener, &gatord::default_configuration()).map(|()| String::new())
    } else if args.annotate {
        let sockets = AnnotateSockets::named(name(net::ANNOTATE_NAME));
        let parent = dial(&sockets.parent)?;
        let data = dial(&sockets.data)?;
        let line = match flood {
            Some(flood) => flood::annotate(&data, counters, flood).map(|sent| totals(&sent, start)),
            None => Ok(ran(annotate::run(&data, args.inferences))),
        };
        hang_up(&data);
        discard_pending(&parent);
        line
    } else {
        let socket = dial(
            &args
                .tcp
                .clone()
                .unwrap_or_else(|| Address::Padded(name(net::ARMNN_NAME).into())),
        )?;
        let order = if args.big_endian {
            ByteOrder::Big
        } else {
            ByteOrder::Little
        };
        let process = args.name.clone().unwrap_or(Options::default().process);
        let options = Options {
            process,
            order,
            counters,
            timeline: args.timeline,
            inferences: args.inferences,
        };
        match flood {
            Some(flood) => {
                let line = flood::armnn(&socket, &options, flood).map(|sent| totals(&sent, start));
                hang_up(&socket);
                line
            }
            None => armnn::run(&socket, &options).map(ran),
        }
    };
    let line =
        line.map_err(|why| Failure::Failed(format!("the connection to the host failed: {why}")))?;
    unless_pipe_closed(writeln!(io::stdout(), "{line}"))?;
    Ok(ExitCode::SUCCESS)
}

fn ran(inferences: u64) -> String {
    serde_json::json!({ "inferences": inferences }).to_string()
}

fn totals(sent: &Sent, start: Instant) -> String {
    serde_json::json!({ "packets": sent.packets, "bytes": sent.bytes, "sums": sent.sums, "seconds": start.elapsed().as_secs_f64() }).to_string()
}
