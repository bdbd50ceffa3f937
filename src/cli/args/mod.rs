//! The arguments. An option means the same under every subcommand that has it.

mod compare;
mod files;
mod live;
mod target;
mod view;

use std::io::{self, Write};

use clap::{CommandFactory, Parser};

pub(super) use compare::{BenchArgs, CompareArgs, GateArgs};
pub(super) use files::{
    ExplainArgs, ExportArgs, FormArgs, InputArgs, OpenArgs, PartArgs, ReportArgs,
};
pub(super) use live::{
    AnnotateArgs, ArmnnArgs, ConnectArgs, DriverArgs, ExecArgs, LiveArgs, ProxyArgs, RelayArgs,
};
pub(super) use target::TargetArgs;
pub(super) use view::ViewArgs;

use crate::net::{self, Address};
use crate::service::keeper;

/// Profile Arm NN applications from a terminal.
///
/// You don't need to rebuild the application, or to run Arm's gatord daemon. Give the program after --, or leave it out to wait for applications that start later.
#[derive(Debug, Parser)]
#[command(
    version,
    max_term_width = 100,
    args_conflicts_with_subcommands = true,
    arg = no_config(),
    mut_arg("symbols", hide),
    after_help = "Examples:
  gatorscope --demo                        try it on a built-in application
  gatorscope -- ./app                      watch an application live
  gatorscope --plain --timeline -- ./app   print where its time goes"
)]
pub struct Cli {
    #[command(subcommand)]
    pub(super) subcommand: Option<Subcommand>,
    #[command(flatten)]
    pub(super) armnn: ArmnnArgs,
}

#[derive(Debug, clap::Subcommand)]
pub(crate) enum Subcommand {
    /// Run a program with profiling on, for a gatorscope or gatord that you start separately
    #[command(after_help = "Example:\n  gatorscope exec --timeline -- ./app")]
    Exec(ExecArgs),
    /// Forward Arm NN's connections from a board or phone to `gatorscope --tcp` on another machine
    #[command(after_help = "Example:\n  gatorscope relay localhost:4242")]
    Relay(RelayArgs),
    /// Watch an Arm NN application talk to gatord or another host, without changing a byte
    #[command(
        mut_arg("symbols", hide),
        mut_arg("demo", hide),
        mut_arg("file", hide),
        mut_arg("period", hide),
        mut_arg("select", |select| select.help("Counters to chart, of those that the host selects")),
        after_help = "Example:\n  gatorscope proxy -w both.pcapng -- ./app"
    )]
    Proxy(ProxyArgs),
    /// Explore a recording, a JSON profile, a raw dump or an .apc capture
    #[command(after_help = "Example:\n  gatorscope open run.pcapng")]
    Open(OpenArgs),
    /// Print where a capture's time went, with its counters and findings
    #[command(after_help = "Example:\n  gatorscope report run.pcapng --json")]
    Report(ReportArgs),
    /// Say what got slower or faster between two captures
    #[command(
        after_help = "Example:\n  gatorscope compare before.pcapng after.pcapng --fail-over 10%"
    )]
    Compare(CompareArgs),
    /// Run two commands in turn, several times each, and say what got slower or faster
    #[command(after_help = "Example:\n  gatorscope bench './app-old' './app-new' --fail-over 10%")]
    Bench(BenchArgs),
    /// Convert a capture to CSV, JSON lines, a Perfetto trace, a recording or an .apc folder
    #[command(after_help = "Example:\n  gatorscope export run.pcapng -o run.pftrace")]
    Export(ExportArgs),
    /// Listen to programs that use Arm's annotate library
    #[command(
        mut_arg("symbols", hide),
        mut_arg("model", hide),
        mut_arg("skip", hide),
        after_help = "Example:\n  gatorscope annotate -- ./annotated-program"
    )]
    Annotate(AnnotateArgs),
    /// Read the counters of an external (Mali Utgard) driver
    #[command(
        mut_arg("symbols", hide),
        mut_arg("model", hide),
        mut_arg("skip", hide),
        after_help = "Example:\n  gatorscope driver --select '*_Frequency,*_VP_0_cnt0=0x1' --period 10ms"
    )]
    Driver(DriverArgs),
    /// Connect to a running gatord, and capture from it
    #[command(after_help = "Example:\n  gatorscope connect board.local --select 'Memory: *'")]
    Connect(ConnectArgs),
    /// Emulate an Arm NN application, a driver or gatord, to test a profiling tool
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

/// `--no-config`, which every subcommand takes.
fn no_config() -> clap::Arg {
    clap::Arg::new("no-config")
        .long("no-config")
        .action(clap::ArgAction::SetTrue)
        .global(true)
        .display_order(900)
        .help("Ignore the settings files; to undo one setting, use --no-OPTION")
}

/// Hides a shared option from the help of a subcommand that does not use it.
fn hide(option: clap::Arg) -> clap::Arg {
    option.hide(true)
}

fn with_default(help: &str, default: &str) -> String {
    format!("{help} [default: {default}]")
}

fn socket_name(text: &str) -> Result<String, String> {
    // `ss` and our own messages print an abstract name with a leading @, so accept that form too.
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

/// The manual page's section on settings files, in roff.
const FILES_SECTION: &str = r#".SH FILES
.TP
.I $XDG_CONFIG_HOME/gatorscope/config.toml
Your settings, usually in \fI~/.config\fR. A setting has its option's name, as in "timeline = true".
Named sets of counters go under [sets], and key bindings under [keys].
.TP
.I ./gatorscope.toml
A project's settings, which override yours. This file cannot start a program, write a file, open a socket or change keys.
.PP
The command line overrides both files. They are ignored if GATORSCOPE_NO_CONFIG is set to 1.
"#;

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
    out.write_all(FILES_SECTION.as_bytes())?;

    // `.nf` keeps each example on one line, and a plain hyphen could become a dash that no shell accepts.
    let examples = command.get_after_help().unwrap_or_default().to_string();
    let (_heading, examples) = examples.split_once('\n').unwrap_or_default();
    writeln!(
        out,
        ".SH EXAMPLES\n.nf\n{}\n.fi",
        examples.replace('-', "\\-")
    )
}

/// If the unexpected argument is an existing path, suggests `open` or `--`, which the user probably forgot.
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
