//! Arm NN's side of the pipe.

mod application;
mod emulator;
mod handlers;
mod state;
mod timeline;

pub use application::{Options, run};
pub use emulator::{Emulator, Profile};
pub use handlers::{Registry, SelectionHolder};
pub(crate) use state::IllegalTransition;
pub use state::State;
pub use timeline::Reporter;
