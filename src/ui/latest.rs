//! A result that is costly to compute from a growing capture, and so is refreshed by one job at a time.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::data::Data;
use super::pace::pause_after_job;
use crate::model::Phase;

/// The newest `T` that has been computed, and the request `R` for the next.
#[derive(Debug)]
pub(crate) struct Latest<T, R> {
    /// While a job runs, this may still answer an earlier request.
    pub(crate) newest: Option<Arc<T>>,
    /// When `newest` was computed; `None` if the next need not wait.
    computed_at: Option<Instant>,
    /// The CPU time that its job took.
    cost: Duration,
    wanted: Option<R>,
    is_running: bool,
}

impl<T, R> Default for Latest<T, R> {
    fn default() -> Self {
        Self {
            newest: None,
            computed_at: None,
            cost: Duration::ZERO,
            wanted: None,
            is_running: false,
        }
    }
}

impl<T, R> Latest<T, R> {
    /// Whether an outdated result is too recent to compute again. If so, the console draws another frame later.
    pub(crate) fn must_wait(&self, interval: Duration, data: &Data) -> bool {
        // A costly job runs less often, but the final figures of a target or a file should not keep the user waiting.
        let is_growing = data.is_live && data.target().is_some_and(|it| it.phase != Phase::Closed);
        let interval = match is_growing {
            true => interval.max(pause_after_job(self.cost)),
            false => interval,
        };
        let must_wait = self.computed_at.is_some_and(|at| at.elapsed() < interval);
        if must_wait {
            data.is_behind.set(true);
        }
        must_wait
    }

    /// Lets the next computation start without waiting for the interval.
    pub(crate) fn hurry(&mut self) {
        self.computed_at = None;
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_running
    }

    /// Asks for a job, unless one is running. The caller asks again at the next frame if it still needs one.
    pub(crate) fn request(&mut self, request: R) {
        self.wanted = (!self.is_running).then_some(request);
    }

    /// The request that a job must now run, and whose result it must hand to [`finish`](Self::finish).
    pub(crate) fn start(&mut self) -> Option<R> {
        self.is_running |= self.wanted.is_some();
        self.wanted.take()
    }

    pub(crate) fn finish(&mut self, result: Option<Arc<T>>, cost: Duration) {
        *self = Self {
            newest: result,
            computed_at: Some(Instant::now()),
            cost,
            ..Self::default()
        };
    }
}
