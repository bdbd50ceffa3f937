//! Call stacks as flame-graph tools read them: a line for each, with its frames between semicolons.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use parking_lot::Mutex;

use super::contents::Contents;
use super::report::activity::caveats;
use super::sink::Sink;
use crate::engine::Tap;
use crate::query::functions::Functions;
use crate::store::TargetData;

pub(super) struct Folded {
    pub(super) sink: Sink,
    /// Collects the warnings, such as those about missing symbols, that are printed after the export.
    pub(super) contents: Arc<Mutex<Contents>>,
}

impl Tap for Folded {
    fn retire(&mut self, data: &TargetData) {
        let functions = Functions::of(data);
        let caveats = caveats(data, &functions);
        self.contents.lock().caveats.extend(caveats);

        let mut lines = BTreeMap::<String, u64>::new();
        for (task, path, samples) in functions.all_paths() {
            let mut line = match data.threads.name(task.thread) {
                Some(name) => name.replace(';', ":"),
                None => format!("thread {}", task.thread),
            };
            for frame in path {
                line.push(';');
                line += &functions
                    .function(frame.function)
                    .short_name
                    .replace(';', ":");
            }
            *lines.entry(line).or_default() += samples;
        }
        for (line, samples) in lines {
            // The sink remembers a write error, and `finish` returns it.
            _ = writeln!(self.sink, "{line} {samples}");
        }
    }

    fn is_done(&self) -> bool {
        self.sink.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.sink.finish()
    }
}
