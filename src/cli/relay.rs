//! `gatorscope relay`: carry applications' connections to a console on another machine.

use super::args::RelayArgs;
use super::{CommandResult, leaving, remark};
use crate::engine::{Engine, Live, Tap};
use crate::model::Channel;
use crate::net::{self, Address};
use crate::service::{Listener, Purpose, Service, ServiceConfig};
use crate::store::{Entry, Retention, Target, Topic};

/// Prints the lines of the log that are about connections. The console shows everything else.
struct ConnectionLog;

impl Tap for ConnectionLog {
    fn entry(&mut self, _: Option<&Target>, entry: &Entry) {
        let target = entry.target.map(|id| format!("[{id}] "));
        if let Topic::Connected | Topic::Closed | Topic::Warning = entry.topic {
            let (target, topic) = (target.unwrap_or_default(), entry.topic.name());
            remark(format_args!("{target}{topic}: {}", entry.text));
        }
    }
}

pub(crate) fn run(args: &RelayArgs) -> CommandResult {
    let (service, _) = Service::new()?;
    let name = args.namespace.as_deref().unwrap_or(net::ARMNN_NAME);
    let purpose = Purpose::Carries(Channel::Armnn);
    let listener = Listener::bind(Address::Padded(name.into()), purpose)?;
    remark(format_args!(
        "relaying Arm NN applications from {} to {}",
        listener.address, args.console
    ));

    let mut engine = Engine::new(Retention::Totals, Some(Live::default()));
    engine.add_tap(ConnectionLog);
    let config = ServiceConfig {
        listeners: vec![listener],
        armnn_name: Some(name.into()),
        forward_to: Some(args.console.clone()),
        on_leaving: Some(leaving::explain_leaving(None)),
        ..ServiceConfig::default()
    };
    let exit = service.run(engine.into_shared(), config, |_| {})?;
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    let same_command = shlex::try_join(words.iter().map(String::as_str)).ok();
    leaving::exit_status(exit, None, same_command)
}
