//! What the event loop needs of whatever it shows: the console, or a comparison.

use std::sync::{Arc, OnceLock};

use crossterm::event::Event;
use ratatui::Frame;

use super::jobs::{Done, Loaded};
use super::{App, Effect};

/// A state that events change and frames show. One that starts no jobs needs only the first two methods.
pub(crate) trait Interface {
    fn handle(&mut self, event: &Event) -> Vec<Effect>;

    /// Readies a frame, and draws it.
    fn paint(&mut self, frame: &mut Frame<'_>);

    /// `loaded` will be set once the file that is being read is all in.
    fn await_file(&mut self, _loaded: &Arc<OnceLock<Loaded>>) {}

    /// The last frame was not quite up to date, so another is due even if nothing happens.
    fn is_behind(&self) -> bool {
        false
    }

    fn start_background_work(&mut self) -> Vec<Effect> {
        Vec::new()
    }

    fn finish_job(&mut self, _done: Done) -> Vec<Effect> {
        Vec::new()
    }
}

impl Interface for App {
    fn handle(&mut self, event: &Event) -> Vec<Effect> {
        Self::handle(self, event)
    }

    fn paint(&mut self, frame: &mut Frame<'_>) {
        self.prepare(frame.area());
        self.draw(frame);
    }

    fn await_file(&mut self, loaded: &Arc<OnceLock<Loaded>>) {
        if self.source.loading.is_some() {
            self.loaded = Arc::clone(loaded);
        }
    }

    fn is_behind(&self) -> bool {
        self.data.is_behind.get()
    }

    fn start_background_work(&mut self) -> Vec<Effect> {
        Self::start_background_work(self)
    }

    fn finish_job(&mut self, done: Done) -> Vec<Effect> {
        Self::finish_job(self, done)
    }
}
