//! How fast the machine was in each process, judging by the layers of one network.
//!
//! A virtual machine or a hot board can be half as fast from one second to the next, and the kernel does not count
//! that as waiting. It slows all layers alike, whereas a change to the program seldom does.

use super::figure::{Figure, median, typical};

/// With fewer layers, one that has changed would pass for the machine.
const FEWEST_LAYERS: usize = 3;

/// The machine's speed in one pair of networks.
#[derive(Default)]
pub(super) struct Speeds {
    /// For each side, each process's [`Figure::drag`].
    drags: [Vec<f64>; 2],
    /// The ratio of after to before that most layers share, with the machine at its best.
    pub(super) shift: Option<f64>,
}

impl Speeds {
    /// Each of `layers` has its figures on the two sides. They must be long enough to be timed well.
    pub(super) fn of(layers: &[[&[Figure]; 2]]) -> Self {
        if layers.len() < FEWEST_LAYERS {
            return Self::default();
        }
        let drags = [0, 1].map(|side| {
            let values = |layer: &[&[Figure]; 2]| {
                Vec::from_iter(layer[side].iter().map(|it| it.value.max(1.0)))
            };
            let layers = Vec::from_iter(layers.iter().map(values));
            let usual = Vec::from_iter(layers.iter().map(|values| median(values.iter().copied())));
            let slowness = |process: usize| {
                median(
                    layers
                        .iter()
                        .zip(&usual)
                        .map(|(values, usual)| values[process] / usual),
                )
            };
            let slownesses = Vec::from_iter((0..layers[0].len()).map(slowness));
            let best = slownesses.iter().copied().fold(f64::INFINITY, f64::min);
            Vec::from_iter(slownesses.iter().map(|slowness| slowness / best - 1.0))
        });

        let mut speeds = Self { drags, shift: None };
        let ratio = |layer: &[&[Figure]; 2]| {
            let [before, after] = speeds
                .mark(layer.map(<[Figure]>::to_vec))
                .map(|side| typical(&side));
            after.max(1.0) / before.max(1.0)
        };
        speeds.shift = Some(median(layers.iter().map(ratio)));
        speeds
    }

    /// Gives each process's figure that process's drag.
    pub(super) fn mark(&self, mut sides: [Vec<Figure>; 2]) -> [Vec<Figure>; 2] {
        for (figures, drags) in sides.iter_mut().zip(&self.drags) {
            for (figure, drag) in figures.iter_mut().zip(drags) {
                figure.drag = *drag;
            }
        }
        sides
    }
}
