//! One selection for several sources: it is split on the way out, and their answers are merged on the way in.

use crate::model::{CounterId, Listing, Pick, Selection};

/// The range of a target's counter ids that belongs to one source. Block 0 leaves the source's ids as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct CounterBlock(pub(super) u8);

impl CounterBlock {
    /// More than Arm NN's 16-bit uids need, and round, so that annotate key 7 can be recognised as 100007.
    const LEN: i64 = 100_000;

    fn start(self) -> i64 {
        i64::from(self.0) * Self::LEN
    }

    pub(super) fn to_target(self, own: CounterId) -> CounterId {
        if self.0 == 0 || (0..Self::LEN).contains(&own.0) {
            return CounterId(self.start() + own.0);
        }
        // An annotate key may be any 32-bit number. One that does not fit goes far above all the blocks.
        CounterId((i64::from(self.0) << 32) + i64::from(own.0 as u32))
    }

    /// The source's own id, if `id` is in this block.
    pub(super) fn to_source(self, id: CounterId) -> Option<CounterId> {
        let own = id.0.checked_sub(self.start())?;
        (0..Self::LEN).contains(&own).then_some(CounterId(own))
    }
}

/// One source's part in its target's counters. The selections hold the target's ids.
#[derive(Default)]
pub(super) struct Share {
    pub(super) block: CounterBlock,
    pub(super) listing: Listing,
    pub(super) asked: Option<Selection>,
    pub(super) granted: Option<Selection>,
    /// Whether `asked` came after `granted`.
    pub(super) is_unanswered: bool,
    /// The source has gone for good. Its selections stay part of the target's until the next is made.
    pub(super) is_closed: bool,
}

impl Share {
    pub(super) fn ask(&mut self, own: &Selection) {
        self.asked = Some(with_ids(own, |id| Some(self.block.to_target(id))));
        self.is_unanswered = true;
    }

    pub(super) fn grant(&mut self, own: &Selection) {
        self.granted = Some(with_ids(own, |id| Some(self.block.to_target(id))));
        self.is_unanswered = false;
    }
}

/// The selection with each id replaced, and without the picks for which there is no replacement.
fn with_ids(selection: &Selection, replace: impl Fn(CounterId) -> Option<CounterId>) -> Selection {
    let picks = selection.picks.iter().filter_map(|pick| {
        Some(Pick {
            id: replace(pick.id)?,
            ..*pick
        })
    });
    Selection {
        period: selection.period,
        picks: picks.collect(),
    }
}

/// What to ask of the source that has `block`, in its own ids. If none of the picks are its own, that is a stop.
///
/// `is_only` says that the target has no other source that takes a selection. If such a source keeps its own ids,
/// it is also given those outside its block.
pub(super) fn share_of(selection: &Selection, block: CounterBlock, is_only: bool) -> Selection {
    let takes_all = is_only && block.0 == 0;
    let share = with_ids(selection, |id| {
        block.to_source(id).or(takes_all.then_some(id))
    });
    if share.picks.is_empty() && !selection.picks.is_empty() {
        return Selection::default();
    }
    share
}

/// The picks of all the `shares` that sample, at the period of the first. If none samples, the first share.
pub(super) fn merge<'a>(mut shares: impl Iterator<Item = &'a Selection>) -> Selection {
    let mut merged = shares.next().cloned().unwrap_or_default();
    for share in shares.filter(|share| share.is_sampling()) {
        if merged.is_sampling() {
            merged.picks.extend(&share.picks);
        } else {
            merged.clone_from(share);
        }
    }
    merged
}
