//! `gatorscope bench`: records two commands in turn, and compares them.
//!
//! Each run is a console of its own, started as a user would start it, so that no run leaves anything to the next.

use std::fs::{self, File, Permissions};
use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};

use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::signal::{SigHandler, Signal, kill, signal};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::args::BenchArgs;
use super::compare::{Reading, compare, conclude};
use super::{CommandResult, Failure, remark};
use crate::model::text::clean;
use crate::query::compare::{ENOUGH_PROCESSES, Flaw, Gate};
use crate::service::{USUAL_ENDINGS, is_ignored};

/// Without `--runs`, each command runs again while a doubt remains, up to this many times.
const MOST_RUNS: u32 = 20;
/// How many of its last lines a failed command gets to say why.
const LAST_LINES: usize = 10;
const SIDES: [&str; 2] = ["before", "after"];

/// The console that is recording now, or 0.
static RECORDER: AtomicI32 = AtomicI32::new(0);
static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// The console ends its program, and we then remove our temporary files.
extern "C" fn interrupt(_: i32) {
    IS_INTERRUPTED.store(true, Ordering::SeqCst);
    if let pid @ 1.. = RECORDER.load(Ordering::SeqCst) {
        _ = kill(Pid::from_raw(pid), Signal::SIGTERM);
    }
}

/// Sets what the signals that usually end a program do, but for those that are ignored, as under nohup.
fn on_endings(handler: SigHandler) -> nix::Result<()> {
    for ending in USUAL_ENDINGS
        .into_iter()
        .filter(|it| !is_ignored(*it as i32))
    {
        // SAFETY: our one handler only uses atomics and calls `kill`, which is safe in a handler.
        unsafe { signal(ending, handler) }?;
    }
    Ok(())
}

/// Records one run of a command. Returns the end of its standard error if it failed.
fn record(command: &str, recording: &Path, args: &BenchArgs) -> Result<Option<String>, Failure> {
    let log = recording.with_extension("log");
    let name = format!("gatorscope-bench-{}", std::process::id());
    let mut console = Command::new(std::env::current_exe()?);
    console
        .args(["--no-config", "--plain", "--timeline", "--force", "-w"])
        .arg(recording);
    console.args(["-n", args.namespace.as_ref().unwrap_or(&name)]);
    console.args(args.stacks.then_some("--stacks"));
    console.args(args.annotate.then_some("--annotate"));
    console.args(
        args.duration
            .map(|time| format!("--duration={}us", time.as_micros())),
    );
    for folder in &args.gate.explain.symbols {
        console.arg("--symbols").arg(folder);
    }
    // Without `pipefail`, a crash in `./app | tee log` would go unseen. Debian's `sh` does not have it.
    match which::which("bash") {
        Ok(_) => console.args(["--", "bash", "-o", "pipefail", "-c", command]),
        Err(_) => console.args(["--", "sh", "-c", command]),
    };
    // In a group of its own it hears of Ctrl-C only from us. A second signal would make it leave in a hurry.
    console
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null());

    let mut console = console.stderr(File::create(&log)?).spawn()?;
    RECORDER.store(console.id() as i32, Ordering::SeqCst);
    if IS_INTERRUPTED.load(Ordering::SeqCst) {
        interrupt(0);
    }
    let status = console.wait()?;
    RECORDER.store(0, Ordering::SeqCst);

    if IS_INTERRUPTED.load(Ordering::SeqCst) {
        return Err(Failure::Failed(
            "interrupted, so nothing was compared".into(),
        ));
    } else if status.success() {
        return Ok(None);
    }
    let errors = fs::read(log)?;
    let mut lines = Vec::from_iter(
        errors
            .trim_ascii_end()
            .rsplit(|byte| *byte == b'\n')
            .take(LAST_LINES),
    );
    lines.reverse();
    Ok(Some(
        lines
            .into_iter()
            .map(|line| format!("\n  {}", clean(line)))
            .collect(),
    ))
}

/// The drafts of the files of `--keep`, with their paths. They are made before anything runs, so that a mistake costs no time.
fn kept_files(args: &BenchArgs) -> Result<Vec<(NamedTempFile, PathBuf)>, Failure> {
    let Some(folder) = &args.keep else {
        return Ok(Vec::new());
    };
    let paths = SIDES.map(|side| folder.join(format!("{side}.pcapng")));
    if let Some(path) = paths.iter().find(|path| path.exists() && !args.force) {
        let path = path.display();
        return Err(Failure::Failed(format!(
            "{path} exists; --force replaces it"
        )));
    }
    let create = |path| {
        fs::create_dir_all(folder)?;
        // The umask then applies, as it does to any new file.
        let mode = Permissions::from_mode(0o666);
        Ok((
            tempfile::Builder::new()
                .permissions(mode)
                .tempfile_in(folder)?,
            path,
        ))
    };
    let files = paths.into_iter().map(create).collect::<io::Result<_>>();
    files.map_err(|why| Failure::Failed(format!("cannot write in {}: {why}", folder.display())))
}

fn progress_bar() -> ProgressBar {
    if !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} [{wide_bar}] {pos}/{len} runs, {eta} left")
        .expect("the template is valid");
    let bar = ProgressBar::new(0).with_style(style.progress_chars("=> "));
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}

pub(super) fn run(args: &BenchArgs) -> CommandResult {
    let settings = args.gate.explain.settings(args.gate.part.part()?)?;
    let commands = [&args.before, &args.after];
    let mut sides = commands.map(|command| Reading::named(clean(command.as_bytes())));
    let mut kept = kept_files(args)?;
    on_endings(SigHandler::Handler(interrupt))?;
    let scratch = tempfile::tempdir()?;
    let bar = progress_bar();

    let least = args.runs.unwrap_or(ENOUGH_PROCESSES as u32);
    let mut has_failed = false;
    'rounds: for round in 1..=args.runs.unwrap_or(MOST_RUNS) {
        bar.set_length(2 * u64::from(round.max(least)));
        // Each takes its turn at going first, so that a machine's drift favours neither.
        for side in [[1, 0], [0, 1]][round as usize % 2] {
            let more = if round > least {
                ", again because the result is unsure"
            } else {
                ""
            };
            bar.set_message(format!("{:6}{more}", SIDES[side]));
            let recording = scratch.path().join(format!("{}.pcapng", SIDES[side]));
            let failure = record(commands[side], &recording, args)?;
            if let Some(errors) = &failure {
                bar.finish_and_clear();
                remark(format!(
                    "run {round} of {} failed:{errors}",
                    sides[side].name
                ));
            }
            if let Some((file, _)) = kept.get_mut(side) {
                io::copy(&mut File::open(&recording)?, file)?;
            }
            sides[side].add(&recording, &settings)?;
            bar.inc(1);
            has_failed = failure.is_some();
            if has_failed {
                break 'rounds;
            }
        }

        let comparison = compare(&sides, &args.gate);
        let is_hopeless = comparison.warnings.iter().any(|it| it.flaw == Flaw::Empty);
        if is_hopeless || round >= least && !comparison.needs_more_processes() {
            break;
        }
    }
    drop((bar, scratch));
    for (file, path) in kept {
        file.persist(path)?;
    }
    on_endings(SigHandler::SigDfl)?;

    let status = conclude(sides, &args.gate, &settings)?;
    Ok(if has_failed {
        (Gate::Flawed as u8).into()
    } else {
        status
    })
}
