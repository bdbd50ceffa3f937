//! The arguments. An option means the same under every subcommand that has it.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, value_parser};

use crate::export::Format;
use crate::model::units;
use crate::net::{self, Address};
use crate::script::{self, Pattern};
use crate::service::keeper;

/// A terminal console for Arm's profiling protocols.
///
/// Without a subcommand it plays gatord for Arm NN applications: the one after --, or any that start later.
#[derive(Debug, Parser)]
#[command(
    version,
    max_term_width = 100,
    args_conflicts_with_subcommands = true,
    after_help = "Examples:
  gatorscope --demo                        try it, with a built-in target
  gatorscope -- ./app                      profile an application in the console
  gatorscope --plain --timeline -- ./app   print how long each of its layers takes"
)]
pub struct Cli {
    #[command(subcommand)]
    pub(super) subcommand: Option<Subcommand>,
    #[command(flatten)]
    pub(super) armnn: ArmnnArgs,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Become a program, with Arm NN's profiling switched on, for a console or a gatord that runs elsewhere
    #[command(after_help = "Example:\n  gatorscope exec --timeline -- ./app")]
    Exec(ExecArgs),
    /// On a board or a phone, carry Arm NN's connections to a console's --tcp
    #[command(after_help = "Example:\n  gatorscope relay localhost:4242")]
    Relay(RelayArgs),
    /// Show a recording, a raw dump or an .apc folder in the console
    #[command(after_help = "Example:\n  gatorscope open run.pcapng")]
    Open(OpenArgs),
    /// Print a capture's metadata, counters, layers and findings
    #[command(after_help = "Example:\n  gatorscope report run.pcapng --json")]
    Report(ReportArgs),
    /// Turn a capture into CSV, JSON lines, a Perfetto trace, a recording or an .apc folder
    #[command(after_help = "Example:\n  gatorscope export run.pcapng -o run.pftrace")]
    Export(ExportArgs),
    /// Listen to programs that use Arm's annotate library
    #[command(after_help = "Example:\n  gatorscope annotate -- ./annotated-program")]
    Annotate(AnnotateArgs),
    /// Drive an external (Mali Utgard) counter driver
    #[command(
        after_help = "Example:\n  gatorscope driver --select '*_Frequency,*_VP_0_cnt0=0x1' --period 10ms"
    )]
    Driver(DriverArgs),
    /// Drive a real gatord
    #[command(after_help = "Example:\n  gatorscope connect board.local --select 'Memory: *'")]
    Connect(ConnectArgs),
    /// Be an Arm NN application, or another peer, for testing any host
    #[command(after_help = "Example:\n  gatorscope target --big-endian --counters 20 --timeline")]
    Target(TargetArgs),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(gatorscope completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Print the manual page
    #[command(
        visible_alias = "man",
        after_help = "Example:\n  gatorscope manpage | man -l -"
    )]
    Manpage,
    #[command(name = keeper::SUBCOMMAND, hide = true)]
    Keep { sockets: Vec<i32> },
}

#[derive(Debug, Args)]
pub(crate) struct ArmnnArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Abstract socket name", net::ARMNN_NAME))]
    pub(crate) namespace: Option<String>,
    /// Also listen on TCP, for a relay; on loopback unless ADDR is given
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = listen_address)]
    pub(crate) tcp: Option<Address>,
    /// Switch layer timings on from the start
    #[arg(long)]
    pub(crate) timeline: bool,
    /// Hold the acknowledgement back until the ACK command
    #[arg(long)]
    pub(crate) no_ack: bool,
    /// Start the program without the library that switches its profiling on
    #[arg(long)]
    pub(crate) no_preload: bool,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// A program to profile, which needs no change; it is ended when we quit
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct ExecArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Abstract socket name", net::ARMNN_NAME))]
    pub(crate) namespace: Option<String>,
    /// Switch layer timings on from the start
    #[arg(long)]
    pub(crate) timeline: bool,
    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct RelayArgs {
    /// Where the console listens
    #[arg(value_name = "HOST:PORT", value_parser = listen_address)]
    pub(crate) console: Address,
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Abstract socket name", net::ARMNN_NAME))]
    pub(crate) namespace: Option<String>,
}

#[derive(Debug, Args)]
pub(crate) struct AnnotateArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Listen on NAME and NAME-parent", net::ANNOTATE_NAME))]
    pub(crate) namespace: Option<String>,
    /// Also listen on TCP, with the parent socket on the port below; Arm's library dials 8083
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = listen_address)]
    pub(crate) tcp: Option<Address>,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// A program to start once listening; it is ended when we quit
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct DriverArgs {
    #[arg(short, long, value_name = "NAME", value_parser = socket_name, help = with_default("Dial NAME-setup, and listen on NAME-startup", net::DRIVER_NAME))]
    pub(crate) namespace: Option<String>,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
    /// A program to start once listening; it is ended when we quit
    #[arg(last = true)]
    pub(crate) program: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct ConnectArgs {
    /// Where gatord runs; the port is 8080 unless given
    #[arg(value_name = "HOST[:PORT]", value_parser = gatord_address, required_unless_present = "demo", conflicts_with = "demo")]
    pub(crate) address: Option<Address>,
    #[command(flatten)]
    pub(crate) live: LiveArgs,
}

#[derive(Debug, Args)]
pub(crate) struct LiveArgs {
    /// Run with a built-in target, on a private address
    #[arg(long)]
    pub(crate) demo: bool,
    /// Counters to select on connect: ids, names or globs, comma-separated, or "all"
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = pattern)]
    pub(crate) select: Vec<Pattern>,
    /// Time between samples, such as 10ms; a bare number is microseconds
    #[arg(long, value_name = "TIME", default_value = "100ms", value_parser = period)]
    pub(crate) period: Duration,
    /// Record to a pcapng file
    #[arg(short, long, value_name = "FILE")]
    pub(crate) write: Option<PathBuf>,
    /// Replace an existing recording
    #[arg(long, requires = "write")]
    pub(crate) force: bool,
    /// Run a command file for each target; implies --plain
    #[arg(short, long, value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) explain: ExplainArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ViewArgs {
    /// Print lines instead of showing a screen; the default when stdout is not a terminal
    #[arg(long)]
    pub(crate) plain: bool,
    /// Also print every packet, decoded and in hex; implies --plain
    #[arg(short, long)]
    pub(crate) echo: bool,
    /// Print JSON lines; implies --plain
    #[arg(long)]
    pub(crate) json: bool,
    /// How much history the screen keeps
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = memory)]
    pub(crate) memory: usize,
    /// Leave the mouse to the terminal
    #[arg(long)]
    pub(crate) no_mouse: bool,
    /// Draw with ASCII only; the default in a locale that is not UTF-8
    #[arg(long)]
    pub(crate) ascii: bool,
}

#[derive(Debug, Args)]
pub(crate) struct InputArgs {
    /// A recording, Arm NN's JSON profile or outgoing dump, an .apc folder or zip, or a raw gatord or annotate stream; - is the standard input
    pub(crate) file: PathBuf,
    /// The other direction of a raw dump
    #[arg(value_name = "HOST-DUMP")]
    pub(crate) host_dump: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) part: PartArgs,
    #[command(flatten)]
    pub(crate) explain: ExplainArgs,
}

#[derive(Debug, Args)]
pub(crate) struct PartArgs {
    /// Leave out each network's first N inferences
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    pub(crate) skip: u64,
    /// Leave out what starts before this time into the capture, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(crate) from: Option<Duration>,
    /// Leave out what starts after this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(crate) to: Option<Duration>,
}

#[derive(Debug, Default, Args)]
pub(crate) struct ExplainArgs {
    /// Say what each layer computes, from the model that it was parsed from; may be repeated
    #[arg(long, value_name = "FILE.tflite")]
    pub(crate) model: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct FormArgs {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub(crate) markdown: bool,
    /// List only the first N of each ranking
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) top: Option<u32>,
}

#[derive(Debug, Args)]
pub(crate) struct OpenArgs {
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) view: ViewArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ReportArgs {
    #[command(flatten)]
    pub(crate) input: InputArgs,
    #[command(flatten)]
    pub(crate) form: FormArgs,
}

#[derive(Debug, Args)]
pub(crate) struct ExportArgs {
    #[command(flatten)]
    pub(crate) input: InputArgs,
    /// Where to write; - is the standard output
    #[arg(short, long, value_name = "OUT")]
    pub(crate) output: PathBuf,
    /// The format, if OUT does not end in .csv, .jsonl, .pftrace, .pcapng or .apc
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<Format>,
    /// Replace OUT if it exists
    #[arg(long)]
    pub(crate) force: bool,
}

#[derive(Debug, Args)]
pub(crate) struct TargetArgs {
    /// Be an external counter driver instead
    #[arg(long, group = "peer", conflicts_with_all = ["tcp", "flood", "inferences", "counters"])]
    pub(crate) driver: bool,
    /// Be a program that uses the annotate library instead
    #[arg(long, group = "peer", conflicts_with = "tcp")]
    pub(crate) annotate: bool,
    /// Be a gatord instead, listening on --tcp or on loopback port 8080
    #[arg(long, group = "peer", conflicts_with_all = ["namespace", "flood", "inferences", "counters"])]
    pub(crate) gatord: bool,
    /// Abstract socket name, as for the host [default: the real peer's]
    #[arg(short, long, value_name = "NAME", value_parser = socket_name)]
    pub(crate) namespace: Option<String>,
    /// Use TCP; loopback unless ADDR is given
    #[arg(long, value_name = "[ADDR:]PORT", value_parser = listen_address, conflicts_with = "namespace")]
    pub(crate) tcp: Option<Address>,
    /// The process name to give
    #[arg(long, value_name = "NAME", conflicts_with = "peer")]
    pub(crate) name: Option<String>,
    /// Speak big-endian
    #[arg(long, conflicts_with = "peer")]
    pub(crate) big_endian: bool,
    /// How many counters to have; past 11 they are a test pattern [default: 11, or 5 in a flood]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=8192))]
    pub(crate) counters: Option<u16>,
    /// Send layer timings unasked, as m_TimelineEnabled does
    #[arg(long, conflicts_with = "peer")]
    pub(crate) timeline: bool,
    /// Leave after this many inferences, instead of when the host does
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

fn with_default(help: &str, default: &str) -> String {
    format!("{help} [default: {default}]")
}

fn socket_name(text: &str) -> Result<String, String> {
    // The @ is how tools print an abstract name, and how we do.
    let name = text.strip_prefix('@').unwrap_or(text);
    (1..=net::MAX_NAME)
        .contains(&name.len())
        .then(|| name.into())
        .ok_or(format!("a socket name has 1 to {} bytes", net::MAX_NAME))
}

fn listen_address(text: &str) -> Result<Address, &'static str> {
    text.parse()
        .ok()
        .map(Address::loopback)
        .or_else(|| Address::parse_tcp(text, None))
        .ok_or("expected PORT or ADDR:PORT")
}

fn gatord_address(text: &str) -> Result<Address, &'static str> {
    Address::parse_tcp(text, Some(net::GATORD_PORT)).ok_or("expected HOST or HOST:PORT")
}

fn pattern(text: &str) -> Result<Pattern, script::SyntaxError> {
    Pattern::parse(text.trim())
}

/// A bare number would be taken for seconds by some, and it is microseconds in a period.
fn moment(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(0.0) => Ok(Duration::ZERO),
        Ok(_) => Err(format!("give it a unit, as in {text}s or {text}ms")),
        Err(_) => {
            units::parse_time(text).map_err(|_| "expected a time such as 1.5s or 200ms".into())
        }
    }
}

fn period(text: &str) -> Result<Duration, String> {
    match units::parse_time(text).map_err(|why| why.to_string())? {
        period if (1..=u32::MAX.into()).contains(&period.as_micros()) => Ok(period),
        _ => Err("a period is from 1us to about 71 minutes".into()),
    }
}

fn memory(text: &str) -> Result<usize, &'static str> {
    let size = text
        .parse::<bytesize::ByteSize>()
        .map_err(|_| "expected a size such as 64MiB or 1GB")?;
    usize::try_from(size.0)
        .ok()
        .filter(|size| *size >= 1_000_000)
        .ok_or("the least is 1MB")
}

/// One manual page, with a section for each subcommand.
pub(crate) fn manual(out: &mut impl Write) -> io::Result<()> {
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let page = clap_mangen::Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    for subcommand in command
        .get_subcommands()
        .filter(|subcommand| !subcommand.is_hide_set())
    {
        let page = clap_mangen::Man::new(subcommand.clone());
        let mut body = Vec::new();
        page.render_description_section(&mut body)?;
        page.render_synopsis_section(&mut body)?;
        page.render_options_section(&mut body)?;
        let body = String::from_utf8_lossy(&body)
            .replace(".SH DESCRIPTION\n", "")
            .replace(".SH", ".SS");
        write!(
            out,
            ".SH \"GATORSCOPE {}\"\n{body}",
            subcommand.get_name().to_uppercase()
        )?;
    }
    page.render_extra_section(out)
}

/// A path alone is a capture or a program that lacks the word before it.
pub(crate) fn with_tip(mut error: clap::Error) -> clap::Error {
    use clap::error::{ContextKind, ContextValue};
    let word = error
        .get(ContextKind::InvalidArg)
        .or(error.get(ContextKind::InvalidSubcommand));
    if let Some(path) = word
        .map(ToString::to_string)
        .filter(|word| std::path::Path::new(word).exists())
    {
        let tip = format!(
            "'gatorscope open {path}' shows a capture, and 'gatorscope -- {path}' runs a program"
        );
        error.insert(
            ContextKind::Suggested,
            ContextValue::StyledStrs(vec![tip.into()]),
        );
    }
    error
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(clap::builder::PossibleValue::new(self.name()).help(self.description()))
    }
}
