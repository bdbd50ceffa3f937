//! The few lines that stay in the terminal after the user has quit the screen.

use crate::engine::Engine;
use crate::model::{RunNo, units};
use crate::{append, export};

/// The most targets that are summarised.
const MOST_TARGETS: usize = 3;

/// The answer for the program's last run or, without a program, for the newest targets. Empty if there was no target.
pub(super) fn of(engine: &Engine) -> String {
    let last_run = engine.last_run();
    let mut targets = Vec::from_iter(engine.targets.iter());
    targets.retain(|data| data.target.connection.run == last_run);
    let older = targets.len().saturating_sub(MOST_TARGETS);

    let columns = crossterm::terminal::size().map_or(usize::MAX, |(columns, _)| columns.into());
    let mut text = String::new();
    if let Some(run) = last_run.filter(|run| *run > RunNo::FIRST) {
        append!(text, "Run {run}, the last:\n");
    }
    if older > 0 {
        append!(
            text,
            "Not shown: {}.\n",
            units::count(older, "earlier target")
        );
    }
    for data in &targets[older..] {
        text += &export::answer(data, columns);
    }
    text
}
