//! The console: an event becomes an action, `update` applies it, `prepare` readies the
//! state for the next frame, and `draw` only reads it.

mod answers;
mod app;
mod background;
mod choice;
mod clipboard;
mod compare;
mod cursor;
mod data;
mod draw;
mod event_loop;
mod interface;
mod jobs;
pub mod keymap;
mod layout;
mod mouse;
mod pace;
mod panes;
mod prompt;
mod range;
mod search;
mod send;
mod table;
mod terminal;
mod theme;
mod update;
mod verbs;

pub use app::{App, Effect, Source};
pub use compare::CompareScreen;
pub use verbs::verbs;

pub(crate) use event_loop::{Console, Remote};
pub(crate) use interface::Interface;
pub(crate) use jobs::Loaded;
pub(crate) use terminal::release_terminal;
pub use terminal::restore_terminal;
pub use theme::Theme;
