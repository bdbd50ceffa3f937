//! Finding the inference to show: among the newest, the slowest, or those read again.

use super::Layers;
use crate::model::{Inference, NetworkId};
use crate::query::{Recall, RecallKind, Way};
use crate::store::{NetworkTable, TargetData};
use crate::ui::data::Data;

impl Layers {
    /// Sets `shown`. If the inference is not at hand, returns what must be read again.
    pub(super) fn look_up(&mut self, table: &NetworkTable, data: &Data) -> Option<Recall> {
        let newest = table.numbers.map(|(_, last)| (last, Way::Back));
        let (Some((number, way)), Some(target)) = (self.inference.or(newest), data.target()) else {
            self.shown = None;
            return None;
        };

        if let Some(shown) = &self.shown
            && shown.network == table.id
            && shown.number == number
        {
            return None;
        }

        let recalled = self
            .recalled
            .as_ref()
            .and_then(|(_, inferences)| nearest(inferences.iter(), table.id, (number, way)));
        self.shown = match recalled {
            Some(inference) => Some(inference.clone()),
            None => {
                data.with_target(|target_data| stored(target_data, table.id, number, way).cloned())
            }
        };
        if let Some(shown) = &self.shown {
            if let Some((pinned, _)) = &mut self.inference {
                *pinned = shown.number;
            }
            return None;
        }

        let recall = Recall {
            target: target.id,
            what: RecallKind::Inferences(table.id, number),
        };
        match &self.recalled {
            Some((done, _)) if *done == recall => None,
            _ => Some(recall),
        }
    }
}

/// As [`nearest`], among those that the store still has.
fn stored(
    target_data: &TargetData,
    network: NetworkId,
    number: u64,
    way: Way,
) -> Option<&Inference> {
    for profile in [&target_data.profile, target_data.profile.counted()] {
        if let Some(slowest) = profile.slowest(network)
            && slowest.number == number
        {
            return Some(slowest);
        }
    }

    let recent = target_data.profile.recent();
    let place = recent.partition_point(|inference| inference.number < number);
    let near = match way {
        Way::Forth => recent.range(place.saturating_sub(1)..),
        Way::Back => recent.range(..recent.len().min(place + 1)),
    };
    nearest(near, network, (number, way))
}

/// The network's inference at `number` or, failing that, the nearest on that side; if `all` reaches so far.
fn nearest<'a>(
    all: impl DoubleEndedIterator<Item = &'a Inference> + Clone,
    network: NetworkId,
    (number, way): (u64, Way),
) -> Option<&'a Inference> {
    let reaches = all.clone().next()?.number <= number && number <= all.clone().next_back()?.number;
    if !reaches {
        return None;
    }

    let mut own = all.filter(|inference| inference.network == network);
    if way == Way::Forth {
        own.find(|inference| inference.number >= number)
    } else {
        own.rfind(|inference| inference.number <= number)
    }
}
