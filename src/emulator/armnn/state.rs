//! The four states of Arm NN's profiling service.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Uninitialised,
    NotConnected,
    WaitingForAck,
    Active,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot go from {from:?} to {to:?}")]
pub struct IllegalTransition {
    pub(crate) from: State,
    pub(crate) to: State,
}

impl State {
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
