//! The console: an event becomes an action, `update` applies it, and a frame is drawn from the state.

mod app;
mod background;
mod choice;
mod commands;
mod cursor;
mod data;
mod draw;
mod event_loop;
mod jobs;
pub mod keymap;
mod mouse;
mod panes;
mod prompt;
mod recall;
mod terminal;
mod theme;
mod update;

pub use app::{App, Effect, Source};
pub use commands::VERBS;
pub use data::Query;
pub(crate) use event_loop::{Console, Remote};
pub(crate) use jobs::Loaded;
pub(crate) use terminal::release_terminal;
pub use terminal::restore_terminal;
pub use theme::Theme;
