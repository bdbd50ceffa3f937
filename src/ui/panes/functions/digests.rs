//! Keeping the digest up to date. All the work is a job's, and there is one job at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::query::Portion;
use crate::query::functions::{Digest, Request, Scope};
use crate::symbols::Symbols;
use crate::ui::data::Data;

/// New samples are taken in no more often than this.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
enum Work {
    #[default]
    Idle,
    Wanted(Request),
    Running,
}

/// The newest digest that there is, and the work on the next.
#[derive(Debug, Default)]
pub(crate) struct Digests {
    /// While the next is being worked out, it may be of other samples than are wanted.
    pub(super) newest: Option<Arc<Digest>>,
    read_at: Option<Instant>,
    work: Work,
    symbols: Arc<Mutex<Option<Symbols>>>,
}

impl Digests {
    /// Sees to it that `newest` will be up to date. False while it is of another range or scope.
    pub(super) fn refresh(
        &mut self,
        portion: Option<&Arc<Portion>>,
        scope: &Scope,
        data: &Data,
    ) -> bool {
        let Some((target, edition)) =
            data.with_target(|stored| Some((stored.target.id, stored.stacks.edition())))
        else {
            return true;
        };

        let mut earlier = self
            .newest
            .clone()
            .filter(|newest| newest.portion.as_ref().map(Arc::as_ptr) == portion.map(Arc::as_ptr));
        let is_current = earlier
            .as_ref()
            .is_some_and(|earlier| earlier.scope == *scope);
        let can_grow = portion.is_none() && data.frozen.is_none();
        if can_grow
            && earlier
                .as_ref()
                .is_some_and(|earlier| earlier.named.edition != edition)
        {
            if self.read_at.is_some_and(|at| at.elapsed() < INTERVAL) {
                data.is_behind.set(true);
            } else {
                earlier = None;
            }
        }

        let is_done = is_current && earlier.is_some();
        if !is_done && !matches!(self.work, Work::Running) {
            self.work = Work::Wanted(Request {
                target,
                portion: portion.cloned(),
                scope: scope.clone(),
                earlier,
                symbols: Arc::clone(&self.symbols),
            });
        }
        is_current
    }

    /// What a job must run, and hand to [`finish`](Self::finish).
    pub(crate) fn take_wanted(&mut self) -> Option<Request> {
        match std::mem::replace(&mut self.work, Work::Running) {
            Work::Wanted(request) => Some(request),
            other => {
                self.work = other;
                None
            }
        }
    }

    pub(crate) fn finish(&mut self, digest: Option<Arc<Digest>>) {
        self.newest = digest;
        self.read_at = Some(Instant::now());
        self.work = Work::Idle;
    }
}
