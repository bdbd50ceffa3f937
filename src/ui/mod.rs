//! The console. A key becomes an action, which the focused pane or the console applies. `prepare` then readies the
//! state for the next frame, and `draw` only reads it. No files here import each other in a circle.

mod action;
mod app;
mod background;
mod choice;
mod cursor;
mod data;
mod draw;
mod event_loop;
mod footer;
mod header;
mod help;
mod jobs;
mod keyboard;
mod keymap;
mod latest;
mod layout;
mod mouse;
mod pace;
mod pane;
mod panes;
mod prompt;
mod range;
mod rebinding;
mod registry;
mod runs;
mod screen;
mod search;
mod send;
mod terminal;
mod theme;
mod update;
mod verbs;
mod widgets;

pub use app::{App, Effect, Source};
pub use keymap::Keymap;
pub use rebinding::RebindError;
pub use terminal::restore_terminal;
pub use theme::Theme;
pub use verbs::verbs;

pub(crate) use event_loop::{Console, Remote};
pub(crate) use jobs::Loaded;
pub(crate) use terminal::release_terminal;
pub(crate) use verbs::expand_home;
