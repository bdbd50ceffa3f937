//! The arguments of `compare` and `bench`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, value_parser};

use super::live::duration;
use super::{ExplainArgs, FormArgs, PartArgs, socket_name};

#[derive(Debug, Args)]
pub(crate) struct CompareArgs {
    /// The earlier capture
    pub(crate) before: PathBuf,
    /// The later capture
    pub(crate) after: PathBuf,
    #[command(flatten)]
    pub(crate) gate: GateArgs,
}

#[derive(Debug, Args)]
pub(crate) struct BenchArgs {
    /// The shell command that runs the program before your change
    pub(crate) before: String,
    /// The shell command that runs it after your change
    pub(crate) after: String,
    /// Run each command exactly N times [default: 5, or up to 20 if the result is unsure]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    pub(crate) runs: Option<u32>,
    /// Keep the recordings, as before.pcapng and after.pcapng in this folder
    #[arg(long, value_name = "DIR")]
    pub(crate) keep: Option<PathBuf>,
    /// Replace recordings that were kept earlier
    #[arg(long, requires = "keep")]
    pub(crate) force: bool,
    /// Sample call stacks, to compare functions too
    #[arg(long)]
    pub(crate) stacks: bool,
    /// Listen for Arm's annotate library, to compare spans too
    #[arg(long)]
    pub(crate) annotate: bool,
    /// End each run after this long, such as 10s
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub(crate) duration: Option<Duration>,
    /// Abstract socket name, for a program that switches profiling on itself [default: a private one]
    #[arg(short, long, value_name = "NAME", value_parser = socket_name)]
    pub(crate) namespace: Option<String>,
    #[command(flatten)]
    pub(crate) gate: GateArgs,
}

#[derive(Debug, Args)]
pub(crate) struct GateArgs {
    /// Exit 3 if anything is slower by more than this, 4 if that cannot be judged, and 1 if a program failed or data is missing
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    pub(crate) fail_over: Option<f64>,
    /// Print every row and every table, not only the rows that have changed
    #[arg(long)]
    pub(crate) full: bool,
    /// Print text instead of showing a screen; the default when stdout is not a terminal
    #[arg(long)]
    pub(crate) plain: bool,
    /// Don't use the mouse, so that the terminal can select text
    #[arg(long)]
    pub(crate) no_mouse: bool,
    /// Draw with ASCII only; the default in a locale that is not UTF-8
    #[arg(long)]
    pub(crate) ascii: bool,
    #[command(flatten)]
    pub(crate) form: FormArgs,
    #[command(flatten)]
    pub(crate) part: PartArgs,
    #[command(flatten)]
    pub(crate) explain: ExplainArgs,
}

/// Parses `--fail-over`. The `%` is required, since 0.1 could mean either 10% or 0.1%.
fn percentage(text: &str) -> Result<f64, String> {
    match text
        .trim()
        .strip_suffix('%')
        .map(|number| number.trim().parse::<f64>())
    {
        Some(Ok(percent)) if percent > 0.0 && percent.is_finite() => Ok(percent / 100.0),
        _ => Err("expected a percentage above 0, with its sign, such as 10%".into()),
    }
}
