//! Every feature through the interface that users call, each beside its baseline in the same run.
//!
//! `cargo bench` runs them all, and `cargo bench -- WORD` those whose group has that word.

mod application;
#[allow(unused, reason = "the tests use the rest")]
#[path = "../../tests/it/support/apps.rs"]
mod apps;
mod daily;
mod files;
mod functions;
mod gate;
mod inputs;
mod library;
mod live;
mod peers;
#[path = "../../tests/it/support/process.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod process;
mod profiles;
mod recording;
mod sampling;
mod screen;
mod soak;
mod steady;

/// Each figure is the median of this many runs.
const RUNS: usize = 3;

fn median(mut measure: impl FnMut() -> f64) -> f64 {
    let mut figures: Vec<_> = (0..RUNS).map(|_| measure()).collect();
    figures.sort_by(f64::total_cmp);
    figures[RUNS / 2]
}

/// Runs a command with its output discarded.
fn run_quietly(words: &[&str]) {
    let mut command = std::process::Command::new(words[0]);
    let output = command
        .args(&words[1..])
        .stdout(std::process::Stdio::null());
    let finished = output.output().unwrap();
    assert!(finished.status.success(), "{finished:?}");
}

/// A row of a Markdown table, as `docs/performance.md` has them.
fn row(cells: &[&str]) {
    println!("| {} |", cells.join(" | "));
}

fn heading(cells: &[&str]) {
    println!();
    row(cells);
    row(&vec!["---"; cells.len()]);
}

fn main() {
    let wanted: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let groups: [(&str, fn()); _] = [
        ("live", live::run),
        ("recording", recording::run),
        ("screen", screen::run),
        ("steady", steady::run),
        ("layers", screen::layers),
        ("report", files::report),
        ("functions", functions::run),
        ("json", profiles::json),
        ("compare", profiles::compare),
        ("export", files::export),
        ("scaling", files::scaling),
        ("open", screen::open),
        ("application", application::run),
        ("daily", daily::run),
        ("library", library::run),
        ("sampling", sampling::run),
        ("peers", peers::run),
        ("gate", gate::run),
        ("soak", soak::run),
    ];
    let chosen = groups
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|word| name.contains(word)));
    for (_, run) in chosen {
        run();
    }
}
