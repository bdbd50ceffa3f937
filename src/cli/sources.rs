//! What each live subcommand sets up: its sockets, its demo, and what to tell the user while waiting.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::args::{AnnotateArgs, ArmnnArgs, ConnectArgs, DriverArgs, LiveArgs, ProxyArgs};
use super::{Failure, remark};
use crate::emulator;
use crate::host::{FirstCapture, GatordOptions, Handshake};
use crate::model::{Channel, Connection, ProcessId, Protocol};
use crate::net::{self, Address, AnnotateSockets, DriverSockets};
use crate::sampler::Plan;
use crate::service::{Listener, Preload, Program, ProgramOutput, Purpose, is_listening, listen};
use crate::wire::apc::xml::UserConfiguration;

/// The configuration is sent as one command, and gatord refuses a command of over 1 MiB.
const MAX_CONFIGURATION: u64 = 1 << 20;

type Demo = Box<dyn FnOnce() -> io::Result<()> + Send>;

/// The program after `--`, if there is one. Its output goes to the log, unless plain mode changes that.
fn program(words: &[OsString], speaks: Protocol) -> Option<Program> {
    let (name, arguments) = words.split_first()?;
    Some(Program {
        name: name.clone(),
        arguments: arguments.into(),
        output: ProgramOutput::Log,
        speaks,
        preload: None,
    })
}

#[derive(Default)]
pub(crate) struct LiveSource {
    pub(crate) listeners: Vec<Listener>,
    pub(crate) dial: Option<(Connection, Address)>,
    pub(crate) handshake: Handshake,
    pub(crate) gatord: GatordOptions,
    /// The files that it has read, which a recording must not replace.
    pub(crate) inputs: Vec<PathBuf>,
    pub(crate) program: Option<Program>,
    /// The name that Arm NN dials, if this source is for Arm NN.
    pub(crate) armnn_name: Option<String>,
    /// The host that a proxy forwards to.
    pub(crate) forward_to: Option<Address>,
    /// What to measure of local applications, and a running one to measure.
    pub(crate) sampling: Option<Plan>,
    pub(crate) attach: Option<ProcessId>,
    pub(crate) label: String,
    /// The text that the screen shows until a target connects. Plain mode prints only its first line.
    pub(crate) waiting: Vec<String>,
    /// The built-in demo target, and the counters to select if `--select` is not given.
    pub(crate) demo: Option<(Demo, &'static str)>,
}

/// The name to use: the user's, or for a demo one that no real application will dial.
fn name(given: Option<&String>, is_demo: bool, usual: &str) -> String {
    given.cloned().unwrap_or_else(|| {
        if is_demo {
            format!("demo-{}", std::process::id())
        } else {
            usual.into()
        }
    })
}

fn bind(
    addresses: impl IntoIterator<Item = Address>,
    purpose: Purpose,
) -> Result<Vec<Listener>, Failure> {
    Ok(addresses
        .into_iter()
        .map(|address| Listener::bind(address, purpose))
        .collect::<Result<_, _>>()?)
}

fn addresses(listeners: &[Listener]) -> String {
    listeners
        .iter()
        .map(|listener| listener.address.to_string())
        .collect::<Vec<_>>()
        .join(" and ")
}

fn lines(first: String, rest: &str) -> Vec<String> {
    [first]
        .into_iter()
        .chain(rest.lines().map(Into::into))
        .collect()
}

pub(crate) fn armnn(args: &ArmnnArgs) -> Result<LiveSource, Failure> {
    let name = name(args.namespace.as_ref(), args.live.demo, net::ARMNN_NAME);
    let address = Address::Padded(name.clone());
    let mut program = program(&args.program, Protocol::Armnn);
    if let Some(program) = &mut program
        && !args.no_preload
    {
        program.preload = Some(Preload::install(&name, args.timeline)?);
    }
    let mut listeners = bind(
        [address.clone()].into_iter().chain(args.tcp.clone()),
        Purpose::Carries(Channel::Armnn),
    )?;
    let mut first_line = format!(
        "Listening for Arm NN applications on {}",
        addresses(&listeners)
    );
    let annotate = args
        .annotate
        .then(|| AnnotateSockets::beside(&name, net::ARMNN_NAME));
    if let Some(sockets) = &annotate {
        let (more, names) = annotate_listeners(sockets, None)?;
        listeners.extend(more);
        first_line += &format!(", and for annotations on {names}");
    }

    if let Some(pid) = args.pid {
        first_line += &format!(", and measuring process {pid}");
    }

    // A program or a process that we are given is a target at once.
    let advice = match program.is_some() || args.pid.is_some() {
        true => "",
        false => {
            "
Start your application now, in another terminal:

    gatorscope exec --timeline -- ./your-application

If it sets m_EnableProfiling itself, you can start it as usual.
Next time, you can start gatorscope and the application together:

    gatorscope --timeline -- ./your-application

To try gatorscope on a built-in example:

    gatorscope --demo"
        }
    };
    let waiting = lines(first_line, advice);
    let label = address.to_string();
    let options = emulator::armnn::Options {
        timeline: true,
        ..Default::default()
    };
    let demo: Demo = Box::new(move || {
        if let Some(sockets) = annotate {
            let data = sockets.data.connect()?;
            std::thread::spawn(move || emulator::annotate::run(data, None));
        }
        emulator::armnn::run(&address.connect()?, &options).map(drop)
    });
    Ok(LiveSource {
        listeners,
        handshake: Handshake {
            hold_ack: args.no_ack,
            timeline: args.timeline,
        },
        program,
        armnn_name: Some(name),
        sampling: Some(Plan {
            // The process's counters start at once, unless the user has chosen which counters to have.
            period: match args.live.select.is_empty() && args.live.file.is_none() {
                true => args.live.period,
                false => Duration::ZERO,
            },
            switches: args.timeline,
            stacks: args.stacks,
            symbol_folders: args.live.explain.symbols.clone(),
        }),
        attach: args.pid.map(ProcessId),
        label,
        waiting,
        demo: args
            .live
            .demo
            .then_some((demo, "Inferences run,Latency,Confidence,Process/*")),
        ..LiveSource::default()
    })
}

/// Refuses the options with which a proxy would have to send something, or could never see anything.
pub(super) fn check_proxy(args: &ProxyArgs) -> Result<(), Failure> {
    let is_usual_name = args.namespace.as_deref() == Some(net::ARMNN_NAME);
    let why = if args.live.demo || args.live.file.is_some() {
        "the proxy only watches, so it takes neither --demo nor --file"
    } else if args.program.is_empty() && args.namespace.is_none() {
        "give a program after --, or use -n to name the socket that applications will connect to"
    } else if args.no_preload && !is_usual_name {
        "without the library, Arm NN connects only to gatord_namespace. Give that name to -n, and another to the host"
    } else if args.namespace.clone().map(Address::Padded).as_ref() == Some(&args.to) {
        "the proxy and its host need different socket names; change -n or --to"
    } else {
        return Ok(());
    };
    Err(Failure::Usage(why.into()))
}

pub(crate) fn proxy(args: &ProxyArgs) -> Result<LiveSource, Failure> {
    let private_name = || format!("proxy-{}", std::process::id());
    let name = args.namespace.clone().unwrap_or_else(private_name);
    let (address, host) = (Address::Padded(name.clone()), &args.to);
    check_proxy(args)?;

    let mut program = program(&args.program, Protocol::Armnn);
    if let Some(program) = &mut program {
        if matches!(host, Address::Padded(_)) && !is_listening(host) {
            return Err(Failure::Failed(format!(
                "nothing listens on {host}. Start gatord or another host first, or name its socket with --to"
            )));
        }
        if !args.no_preload {
            program.preload = Some(Preload::install(&name, args.timeline)?);
        }
    }
    Ok(LiveSource {
        listeners: bind([address.clone()], Purpose::Carries(Channel::Armnn))?,
        program,
        armnn_name: Some(name),
        forward_to: Some(host.clone()),
        label: format!("proxy to {host}"),
        waiting: vec![format!("Listening on {address}, and forwarding to {host}")],
        ..LiveSource::default()
    })
}

/// Binds the annotate sockets. The data socket comes first, because the library dials it as soon as the parent socket
/// accepts.
fn annotate_listeners(
    sockets: &AnnotateSockets,
    tcp: Option<Address>,
) -> Result<(Vec<Listener>, String), Failure> {
    let mut listeners = bind(
        [sockets.data.clone()].into_iter().chain(tcp),
        Purpose::Carries(Channel::Annotate),
    )?;
    let names = addresses(&listeners);
    listeners.extend(bind([sockets.parent.clone()], Purpose::AnnotateParent)?);
    // Arm's TCP build of the library dials 8082 before it will use 8083.
    if let Some(Listener {
        address: Address::Tcp(host, port),
        ..
    }) = listeners.get(1)
    {
        match Listener::bind(
            Address::Tcp(host.clone(), port - 1),
            Purpose::AnnotateParent,
        ) {
            Ok(parent) => listeners.push(parent),
            // Only a warning: a stream that is forwarded over TCP needs just the data port.
            Err(why) => remark(format_args!(
                "warning: the library's TCP build will not find its parent: {why}"
            )),
        }
    }
    Ok((listeners, names))
}

pub(crate) fn annotate(args: &AnnotateArgs) -> Result<LiveSource, Failure> {
    let sockets = AnnotateSockets::named(&name(
        args.namespace.as_ref(),
        args.live.demo,
        net::ANNOTATE_NAME,
    ));
    let (listeners, names) = annotate_listeners(&sockets, args.tcp.clone())?;
    let waiting = lines(
        format!("Listening for annotated programs on {names}"),
        "
Any program that is linked with Arm's streamline_annotate.c and calls
ANNOTATE_SETUP connects by itself, even if it is running already.

Start one, or let gatorscope start it:

    gatorscope annotate -- ./your-program

To try gatorscope on a built-in example:

    gatorscope annotate --demo",
    );
    let label = sockets.data.to_string();
    let demo: Demo = Box::new(move || {
        sockets
            .data
            .connect()
            .map(|data| emulator::annotate::run(data, None))
            .map(drop)
    });
    Ok(LiveSource {
        listeners,
        program: program(&args.program, Protocol::Annotate),
        label,
        waiting,
        demo: args.live.demo.then_some((demo, "")),
        ..LiveSource::default()
    })
}

pub(crate) fn driver(args: &DriverArgs) -> Result<LiveSource, Failure> {
    let sockets = DriverSockets::named(&name(
        args.namespace.as_ref(),
        args.live.demo,
        net::DRIVER_NAME,
    ));
    let (mut listeners, _) = annotate_listeners(&sockets.annotate, None)?;
    listeners.extend(bind(
        [sockets.startup.clone()],
        Purpose::Carries(Channel::DriverKnock),
    )?);
    let label = sockets.setup.to_string();
    let setup = sockets.setup.clone();
    let demo = args.live.demo.then(|| listen(&setup)).transpose()?;
    let demo = demo
        .map(|listener| -> Demo { Box::new(move || emulator::driver::serve(&listener, &sockets)) });
    Ok(LiveSource {
        listeners,
        dial: Some((Connection::new(Channel::DriverSetup, &label), setup)),
        program: program(&args.program, Protocol::Driver),
        waiting: vec![format!("Dialling the counter driver at {label}")],
        label,
        demo: demo.map(|demo| (demo, "all")),
        ..LiveSource::default()
    })
}

fn load_configuration(path: &Path) -> Result<Arc<UserConfiguration>, Failure> {
    let name = path.display();
    let mut bytes = Vec::new();
    let size = File::open(path)
        .and_then(|file| file.take(MAX_CONFIGURATION + 1).read_to_end(&mut bytes))
        .map_err(|why| Failure::Usage(format!("cannot read {name}: {why}")))?;
    if size as u64 > MAX_CONFIGURATION {
        return Err(Failure::Usage(format!(
            "{name} is larger than 1 MiB, the limit for a configuration"
        )));
    }

    let file =
        UserConfiguration::parse(&bytes).map_err(|why| Failure::Usage(format!("{name}, {why}")))?;
    for skipped in &file.skipped {
        remark(format_args!("warning: {name}, {skipped}"));
    }
    if file.choices.is_empty() {
        remark(format_args!("warning: {name} names no counter"));
    }
    Ok(Arc::new(file))
}

fn gatord_options(args: &ConnectArgs) -> Result<GatordOptions, Failure> {
    let LiveArgs {
        demo,
        select,
        file: script,
        period,
        ..
    } = &args.live;
    let file = args.config.as_deref().map(load_configuration).transpose()?;
    // With a script, no capture starts until the script selects, unless `--stacks` or `--config` asks for one.
    let waits_for_script = script.is_some() && !args.stacks;
    let has_usual_selection = *demo && script.is_none();
    let begins = file.is_some() || (select.is_empty() && !waits_for_script && !has_usual_selection);

    Ok(GatordOptions {
        has_stacks: args.stacks,
        first: begins.then_some(FirstCapture {
            period: *period,
            file,
        }),
    })
}

pub(crate) fn gatord(args: &ConnectArgs) -> Result<LiveSource, Failure> {
    let plan = gatord_options(args)?;
    let (address, demo) = match args.address.clone() {
        Some(address) => (address, None),
        None => {
            let Listener {
                address, socket, ..
            } = Listener::bind(Address::loopback(0), Purpose::Carries(Channel::Gatord))?;
            let demo: Demo = Box::new(move || {
                emulator::gatord::serve(&socket, &emulator::gatord::default_configuration())
            });
            let usual = match args.config {
                Some(_) => "",
                None => "*CPU time,*memory,*switches",
            };
            (address, Some((demo, usual)))
        }
    };
    let label = address.to_string();
    let dial = Some((Connection::new(Channel::Gatord, &label), address));
    Ok(LiveSource {
        dial,
        gatord: plan,
        inputs: Vec::from_iter(args.config.clone()),
        waiting: vec![format!("Dialling gatord at {label}")],
        label,
        demo,
        ..LiveSource::default()
    })
}
