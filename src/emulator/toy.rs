//! A small convolutional network that is really run, so that the demo's timings are real.

use std::hint::black_box;

use super::now;
use crate::model::Timestamp;

const SIDE: usize = 16;
const CLASSES: usize = 10;
/// Scales the scores before the softmax. Untrained weights would otherwise give every class almost the same score.
const SHARPNESS: f32 = 200.0;

type Layer = fn(&Toy, &[f32]) -> Vec<f32>;

/// In execution order, named as Arm NN's TfLite parser would: kind, subgraph, operator and any fused activation.
const LAYERS: [(&str, Layer); 22] = [
    ("image", |toy, _| toy.image()),
    ("Constant:stem/weights", constant),
    ("Conv2D:0:0", |toy, x| toy.convolve(x, 3, 4)),
    ("Conv2D:0:0:RELU", relu),
    ("Constant:block1/depthwise", constant),
    ("DepthwiseConv2D:0:1", |toy, x| toy.convolve_each(x, 3)),
    ("DepthwiseConv2D:0:1:RELU6", relu6),
    ("Conv2D:0:2", |toy, x| toy.convolve(x, 1, 4)),
    ("Add:0:3", |toy, x| {
        x.iter()
            .zip(&toy.weights)
            .map(|(value, bias)| value + bias)
            .collect()
    }),
    ("Constant:block2/weights", constant),
    ("Conv2D:0:4", |toy, x| toy.convolve(x, 5, 6)),
    ("Conv2D:0:4:RELU", relu),
    ("DepthwiseConv2D:0:5", |toy, x| toy.convolve_each(x, 3)),
    ("DepthwiseConv2D:0:5:RELU6", relu6),
    ("Conv2D:0:6", |toy, x| toy.convolve(x, 1, 6)),
    ("MaxPool2D:0:7", |_, x| {
        x.chunks(4)
            .map(|four| four.iter().copied().fold(f32::MIN, f32::max))
            .collect()
    }),
    ("Reshape:0:8", |_, x| x.to_vec()),
    ("Constant:classifier/weights", constant),
    ("FullyConnected:0:9", |toy, x| {
        toy.weights
            .chunks(x.len())
            .take(CLASSES)
            .map(|row| dot(row, x))
            .collect()
    }),
    ("Mul:0:10", |_, x| {
        x.iter().map(|value| value * SHARPNESS).collect()
    }),
    ("Softmax:0:11", |_, x| {
        let most = x.iter().copied().fold(f32::MIN, f32::max);
        let sum: f32 = x.iter().map(|value| (value - most).exp()).sum();
        x.iter().map(|value| (value - most).exp() / sum).collect()
    }),
    ("scores", |_, x| x.to_vec()),
];

/// A constant layer has no work to do, so it just passes the tensor on.
fn constant(_: &Toy, input: &[f32]) -> Vec<f32> {
    input.to_vec()
}

fn relu(_: &Toy, input: &[f32]) -> Vec<f32> {
    input.iter().map(|value| value.max(0.0)).collect()
}

fn relu6(_: &Toy, input: &[f32]) -> Vec<f32> {
    input.iter().map(|value| value.clamp(0.0, 6.0)).collect()
}

/// The pixel under one tap of a kernel. The image wraps around.
fn under(pixel: usize, tap: usize, kernel: usize) -> usize {
    (pixel / SIDE + tap / kernel) % SIDE * SIDE + (pixel % SIDE + tap % kernel) % SIDE
}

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

    /// The input image: a wave pattern that shifts a little with each inference.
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
            let channel = at % channels;
            let taps = (0..kernel * kernel).map(|tap| {
                let pixel = under(at / channels, tap, kernel);
                dot(
                    &input[pixel * depth..][..depth],
                    &self.weights[(channel * kernel * kernel + tap) * depth..],
                )
            });
            taps.sum()
        });
        output.collect()
    }

    /// Convolves each channel by itself.
    fn convolve_each(&self, input: &[f32], kernel: usize) -> Vec<f32> {
        let depth = input.len() / (SIDE * SIDE);
        let output = (0..input.len()).map(|at| {
            let channel = at % depth;
            let taps = (0..kernel * kernel).map(|tap| {
                input[under(at / depth, tap, kernel) * depth + channel]
                    * self.weights[tap * depth + channel]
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

    /// The pause before the next inference: 35 to 145 ms, varying slowly so that the demo's charts move.
    pub(crate) fn pause_ns(&self) -> i64 {
        (90e6 + 55e6 * (self.runs as f32 * 0.07).sin()) as i64
    }
}
