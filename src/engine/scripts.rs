//! What each new target starts with: its first selection and its script.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::script_runner::ScriptRunner;
use crate::host::{GatordOptions, Handshake};
use crate::model::Selection;
use crate::script::{Pattern, Step};
use crate::store::Target;

/// The most applications whose selections are remembered.
const MAX_REMEMBERED: usize = 256;

/// What to do with each target that connects during a live run.
#[derive(Clone, Debug, Default)]
pub struct Live {
    /// How to answer its metadata, if it is Arm NN.
    pub handshake: Handshake,
    /// What to ask of it, if it is a gatord.
    pub gatord: GatordOptions,
    /// The first selection, unless the application had one before it restarted.
    pub opening: Option<Step>,
    /// Run for each target, after which sampling stops.
    pub script: Option<Arc<[Step]>>,
}

/// A selection could not be remembered.
#[derive(Debug, thiserror::Error)]
#[error("{MAX_REMEMBERED} selections are remembered already, so a restart will not get this one")]
pub(super) struct TooManyRemembered;

pub(super) struct Scripts {
    /// Absent if targets come from a file.
    for_newcomers: Option<Live>,
    /// Each application's last selection, by process name, for when it starts again.
    remembered: FxHashMap<String, Step>,
}

impl Scripts {
    pub(super) fn new(for_newcomers: Option<Live>) -> Self {
        Self {
            for_newcomers,
            remembered: FxHashMap::default(),
        }
    }

    pub(super) fn handshake(&self) -> Handshake {
        self.for_newcomers
            .as_ref()
            .map(|live| live.handshake)
            .unwrap_or_default()
    }

    pub(super) fn gatord_options(&self) -> GatordOptions {
        self.for_newcomers
            .as_ref()
            .map(|live| live.gatord.clone())
            .unwrap_or_default()
    }

    /// The runner of the first selection and the script, for a target that has just become able to take them.
    pub(super) fn runner(&self) -> ScriptRunner {
        let live = self.for_newcomers.as_ref();
        ScriptRunner::new(live.and_then(|live| live.script.clone()))
    }

    /// Whether every target runs the same script, so that its steps are not the user's own choices.
    pub(super) fn has_script(&self) -> bool {
        self.for_newcomers
            .as_ref()
            .is_some_and(|live| live.script.is_some())
    }

    /// The selection that this target should start with.
    pub(super) fn opening(&self, target: &Target) -> Option<&Step> {
        self.remembered
            .get(target.name())
            .or(self.for_newcomers.as_ref()?.opening.as_ref())
    }

    /// Makes this the opening selection of the next target that has the same name.
    pub(super) fn remember(
        &mut self,
        target: &Target,
        selection: &Selection,
    ) -> Result<(), TooManyRemembered> {
        self.remembered.remove(target.name());
        if !selection.is_sampling() {
            return Ok(());
        }
        if self.remembered.len() >= MAX_REMEMBERED {
            return Err(TooManyRemembered);
        }

        let step = Step::Set {
            period: selection.period,
            counters: Pattern::remember(selection, &target.counters),
        };
        self.remembered.insert(target.name().into(), step);
        Ok(())
    }

    /// From here on, a target that connects gets no selection, script or timeline.
    pub(super) fn clear(&mut self) {
        if let Some(live) = &mut self.for_newcomers {
            *live = Live::default();
        }
        self.remembered.clear();
    }
}
