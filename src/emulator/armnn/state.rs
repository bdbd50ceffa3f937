//! The four states of Arm NN's profiling service.

/// How far the profiling service has come with its host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Profiling has not been configured.
    #[default]
    Uninitialised,
    /// There is no host. Any state may lead here.
    NotConnected,
    /// The metadata is repeated until the host acknowledges it.
    WaitingForAck,
    /// Commands are obeyed, and counters sampled.
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot go from {from:?} to {to:?}")]
pub struct IllegalTransition {
    pub(crate) from: State,
    pub(crate) to: State,
}

impl State {
    /// Changes to the state `to`. Fails, and changes nothing, if Arm NN has no such transition.
    pub fn go_to(&mut self, to: Self) -> Result<(), IllegalTransition> {
        use State::{Active, NotConnected, WaitingForAck};
        match (*self, to) {
            (from, to) if from == to => {}
            (_, NotConnected) | (NotConnected, WaitingForAck) | (WaitingForAck, Active) => {
                *self = to
            }
            (from, to) => return Err(IllegalTransition { from, to }),
        }
        Ok(())
    }
}
