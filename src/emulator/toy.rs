//! A small convolutional network that is really run, so that the demo's timings are real.

use std::hint::black_box;

use super::now;
use crate::model::Timestamp;

const SIDE: usize = 16;
const CLASSES: usize = 10;

type Layer = fn(&Toy, &[f32]) -> Vec<f32>;

/// In execution order. The first is the input and the last the output.
const LAYERS: [(&str, Layer); 8] = [
    ("image", |toy, _| toy.image()),
    ("conv_stem", |toy, x| toy.convolve(x, 3, 4)),
    ("relu", |_, x| {
        x.iter().map(|value| value.max(0.0)).collect()
    }),
    ("conv_wide", |toy, x| toy.convolve(x, 5, 6)),
    ("max_pool", |_, x| {
        x.chunks(4)
            .map(|four| four.iter().copied().fold(f32::MIN, f32::max))
            .collect()
    }),
    ("classifier", |toy, x| {
        toy.weights
            .chunks(x.len())
            .take(CLASSES)
            .map(|row| dot(row, x))
            .collect()
    }),
    ("softmax", |_, x| {
        let sum: f32 = x.iter().map(|value| value.exp()).sum();
        x.iter().map(|value| value.exp() / sum).collect()
    }),
    ("scores", |_, x| x.to_vec()),
];

pub(crate) struct Toy {
    weights: Vec<f32>,
    runs: u32,
}

/// When each layer of one inference started and ended, and how sure the answer was.
pub(crate) struct Prediction {
    pub(crate) layers: Vec<(Timestamp, Timestamp)>,
    pub(crate) confidence: f32,
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl Toy {
    pub(crate) fn new() -> Self {
        Self {
            weights: (0..4096)
                .map(|n| (n as f32 * 12.9898).sin() * 0.15)
                .collect(),
            runs: 0,
        }
    }

    pub(crate) fn layer_names() -> Vec<String> {
        LAYERS.iter().map(|(name, _)| (*name).into()).collect()
    }

    /// Ripples that drift from one inference to the next.
    fn image(&self) -> Vec<f32> {
        let phase = self.runs as f32 * 0.05;
        (0..SIDE * SIDE)
            .map(|at| {
                ((at % SIDE) as f32 * (1.0 + phase.sin()) + (at / SIDE) as f32 * 0.4 + phase).sin()
            })
            .collect()
    }

    fn convolve(&self, input: &[f32], kernel: usize, channels: usize) -> Vec<f32> {
        let depth = input.len() / (SIDE * SIDE);
        let output = (0..SIDE * SIDE * channels).map(|at| {
            let x = at / channels % SIDE;
            let y = at / channels / SIDE;
            let channel = at % channels;
            let taps = (0..kernel * kernel).map(|tap| {
                let pixel = (y + tap / kernel) % SIDE * SIDE + (x + tap % kernel) % SIDE;
                dot(
                    &input[pixel * depth..][..depth],
                    &self.weights[(channel * kernel * kernel + tap) * depth..],
                )
            });
            taps.sum()
        });
        output.collect()
    }

    pub(crate) fn run(&mut self) -> Prediction {
        self.runs = self.runs.wrapping_add(1);
        let mut tensor = Vec::new();
        let timed = LAYERS.iter().map(|(_, layer)| {
            let start = now();
            tensor = black_box(layer(self, &tensor));
            (start, now())
        });
        Prediction {
            layers: timed.collect(),
            confidence: tensor.iter().copied().fold(0.0, f32::max),
        }
    }

    /// How long to rest before the next inference. It swells and ebbs, as a real load does.
    pub(crate) fn pause_ns(&self) -> i64 {
        (90e6 + 55e6 * (self.runs as f32 * 0.07).sin()) as i64
    }
}
