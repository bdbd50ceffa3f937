//! Our clock: the wall clock at start, moved on by the monotonic one, so it never jumps.

use std::sync::LazyLock;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use crate::model::Arrival;

static START: LazyLock<(Instant, Arrival)> = LazyLock::new(|| {
    // A board without a battery may think that it is 1970; 0 would mean "no time at all".
    (
        Instant::now(),
        Arrival(1).plus(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default(),
        ),
    )
});

pub(crate) fn now() -> Arrival {
    START.1.plus(START.0.elapsed())
}
