//! Which layer owns which workload, in a network that was described after it had loaded.
//!
//! In such a description every layer claims *every* workload. Both come in execution order, so the
//! k-th layer that claims owns the k-th workload, but only as far as no packet was lost on the way.
//! A network that runs asynchronously has no workloads for its constants, which claim all the same.

use rustc_hash::FxHashMap;

use crate::model::LayerId;
use crate::wire::armnn::timeline::Guid;

/// How a network's inferences are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// By `EnqueueWorkload`, as is assumed until one is seen not to be.
    Blocking,
    /// By `Execute`.
    Asynchronous,
}

/// The claims of one description.
#[derive(Debug, Default)]
pub(crate) struct Pairing {
    claimers: Vec<LayerId>,
    /// The indices in `claimers` of the layers that are not constants.
    computing: Vec<usize>,
    /// Each workload's position in execution order.
    places: FxHashMap<Guid, usize>,
    last_workload: Option<Guid>,
    claims: usize,
    /// How many claimers and workloads had arrived when a packet may first have been lost.
    trusted: Option<(usize, usize)>,
}

impl Pairing {
    /// For a description whose start was lost.
    pub(crate) fn without_start() -> Self {
        Self {
            trusted: Some((0, 0)),
            ..Self::default()
        }
    }

    pub(crate) fn claim(&mut self, layer: LayerId, is_constant: bool, workload: Guid) {
        if self.claimers.last() != Some(&layer) {
            if !is_constant {
                self.computing.push(self.claimers.len());
            }
            self.claimers.push(layer);
        }
        let next = self.places.len();
        self.places.entry(workload).or_insert(next);
        self.last_workload = Some(workload);
        self.claims += 1;
    }

    /// Packets may have been lost just now.
    pub(crate) fn interrupt(&mut self) {
        self.trusted
            .get_or_insert((self.claimers.len(), self.places.len()));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.claims == 0
    }

    pub(crate) fn has(&self, workload: Guid) -> bool {
        self.places.contains_key(&workload)
    }

    /// The last layer with its workload, if every layer so far has claimed every workload.
    pub(crate) fn last_pair(&self, mode: Mode) -> Option<(LayerId, Guid)> {
        let count = self.claimers.len();
        let owners = match mode {
            Mode::Blocking => count,
            Mode::Asynchronous => self.computing.len(),
        };
        let is_whole = self.places.len() == owners && self.claims == count * owners;
        // Without the start, a single claimer may be the last of many.
        let has_head = self.trusted != Some((0, 0)) || count > 1;
        if is_whole && has_head {
            self.claimers.last().copied().zip(self.last_workload)
        } else {
            None
        }
    }

    /// The workload's layer; absent if a lost packet may have shifted the positions.
    pub(crate) fn owner(&self, workload: Guid, mode: Mode) -> Option<LayerId> {
        let place = *self.places.get(&workload)?;
        let claimer = match mode {
            Mode::Blocking => place,
            Mode::Asynchronous => *self.computing.get(place)?,
        };
        let is_trusted = self
            .trusted
            .is_none_or(|(claimers, places)| claimer < claimers && place < places);
        if is_trusted || self.last_pair(mode).is_some() {
            self.claimers.get(claimer).copied()
        } else {
            None
        }
    }

    pub(crate) fn weight(&self) -> usize {
        self.places.len() * size_of::<(Guid, usize)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each of four layers claims workloads 10 to 13, less the claims in `lost`.
    fn owners(lost: std::ops::Range<u32>, is_suspect: bool) -> [Option<u32>; 4] {
        let mut pairing = Pairing::default();
        for claim in 0..16 {
            if claim == lost.start && is_suspect {
                pairing.interrupt();
            }
            if !lost.contains(&claim) {
                pairing.claim(LayerId(claim / 4), false, Guid((10 + claim % 4).into()));
            }
        }
        [10, 11, 12, 13].map(|workload| {
            pairing
                .owner(Guid(workload), Mode::Blocking)
                .map(|layer| layer.0)
        })
    }

    #[test]
    fn a_whole_description_pairs_all_even_after_a_false_alarm() {
        assert_eq!(owners(0..0, false), [0, 1, 2, 3].map(Some));
        assert_eq!(owners(5..5, true), [0, 1, 2, 3].map(Some));
    }

    #[test]
    fn constants_own_nothing_in_an_asynchronous_network() {
        let mut pairing = Pairing::default();
        for (layer, is_constant) in (0..).zip([true, true, false, true, false]) {
            for workload in [10, 11] {
                pairing.claim(LayerId(layer), is_constant, Guid(workload));
            }
        }
        let owners = [10, 11].map(|workload| pairing.owner(Guid(workload), Mode::Asynchronous));
        assert_eq!(owners, [Some(LayerId(2)), Some(LayerId(4))]);
        assert_eq!(
            pairing.last_pair(Mode::Asynchronous),
            Some((LayerId(4), Guid(11)))
        );
    }

    #[test]
    fn no_layer_after_a_loss_is_paired() {
        assert_eq!(owners(4..8, true), [Some(0), None, None, None]);
        assert_eq!(owners(9..16, true), [Some(0), Some(1), Some(2), None]);
    }
}
