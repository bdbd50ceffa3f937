//! The arguments of the subcommands that read captures.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use super::ViewArgs;
use crate::export::Format;
use crate::model::units;

#[derive(Debug, Args)]
pub(crate) struct InputArgs {
    /// A recording, Arm NN's JSON profile or outgoing dump, an .apc folder or zip, or a raw gatord or annotate stream; - is the standard input
    pub(crate) file: PathBuf,
    /// If the first file is a raw dump, the dump of what the host sent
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
    /// Read each layer's shapes and operations from this model; may be repeated
    #[arg(long, value_name = "FILE.tflite")]
    pub(crate) model: Vec<PathBuf>,
    /// Also search this folder for the profiled programs, libraries and debug files; may be repeated
    #[arg(long, value_name = "DIR")]
    pub(crate) symbols: Vec<PathBuf>,
}

#[derive(Debug, Args)]
pub(crate) struct FormArgs {
    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    pub(crate) markdown: bool,
    /// List the first N rows of each ranking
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
    /// Print every row and every table, not only the answer and the top rows
    #[arg(long)]
    pub(crate) full: bool,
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
    /// The format [default: chosen by the extension of OUT]
    #[arg(long, ignore_case = true)]
    pub(crate) format: Option<Format>,
    /// Write only the Nth capture of a gatord session to the .apc folder, counting from 1
    #[arg(long, value_name = "N", conflicts_with_all = ["skip", "from", "to"])]
    pub(crate) capture: Option<NonZeroUsize>,
    /// Replace OUT if it exists
    #[arg(long)]
    pub(crate) force: bool,
}

/// Parses `--from` or `--to`. A unit is required, since a bare number could mean seconds or, as in `--period`,
/// microseconds.
fn moment(text: &str) -> Result<Duration, String> {
    match text.trim().parse::<f64>() {
        Ok(0.0) => Ok(Duration::ZERO),
        Ok(_) => Err(format!("give it a unit, as in {text}s or {text}ms")),
        Err(_) => {
            units::parse_time(text).map_err(|_| "expected a time such as 1.5s or 200ms".into())
        }
    }
}

impl clap::ValueEnum for Format {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<clap::builder::PossibleValue> {
        Some(clap::builder::PossibleValue::new(self.name()).help(self.description()))
    }
}
