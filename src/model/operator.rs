//! What a layer computes, as a model file or a detailed profile tells it.

use std::fmt;

use serde::Serialize;

/// A tensor's dimensions, outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Shape(pub Vec<u32>);

impl Shape {
    /// No real tensor has more dimensions.
    pub(crate) const MAX_RANK: usize = 16;

    fn elements(&self) -> u64 {
        product(&self.0)
    }
}

fn product(sizes: &[u32]) -> u64 {
    sizes
        .iter()
        .fold(1, |all, size| all.saturating_mul((*size).into()))
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.0.iter().map(u32::to_string).collect();
        f.pad(&if sizes.is_empty() {
            "scalar".into()
        } else {
            sizes.join("x")
        })
    }
}

/// The operators whose work is counted in multiply-accumulates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    /// Its weights' first dimension is the output's channels.
    Convolution,
    /// Its weights are 1 x height x width x channels.
    Depthwise,
    /// As a convolution, but each *input* element meets the weights.
    TransposedConvolution,
    FullyConnected,
    /// Its second input stands for the weights.
    MatrixProduct,
}

/// One layer's tensors and work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Operator {
    /// Of the tensor that it works on, not of its weights.
    pub input_shape: Shape,
    /// Of its first output.
    pub output_shape: Shape,
    /// Of that output, in the words of the file that told it.
    pub data_type: String,
    /// Height and width.
    pub kernel: Option<[u32; 2]>,
    /// Down and across.
    pub stride: Option<[u32; 2]>,
    /// Multiply-accumulates in one run; 0 for an operator whose work is of another sort.
    pub macs: u64,
}

impl Operator {
    /// Works out `macs` from the shapes.
    pub(crate) fn count_macs(&mut self, arithmetic: Arithmetic, weights: &Shape) {
        let outputs = self.output_shape.elements();
        let output_width = self
            .output_shape
            .0
            .last()
            .map_or(1, |width| u64::from(*width).max(1));
        let (elements, each) = match (arithmetic, weights.0.as_slice()) {
            (Arithmetic::Convolution, [_, rest @ ..]) => (outputs, product(rest)),
            (Arithmetic::Depthwise, [_, window @ .., _]) => (outputs, product(window)),
            (Arithmetic::TransposedConvolution, [rest @ .., _]) => {
                (self.input_shape.elements(), product(rest))
            }
            (Arithmetic::FullyConnected, all) => (outputs, product(all) / output_width),
            (Arithmetic::MatrixProduct, [.., rows, columns]) => {
                (outputs, product(&[*rows, *columns]) / output_width)
            }
            _ => (0, 0),
        };
        self.macs = elements.saturating_mul(each);
    }

    /// Its window, as in `3x3/2` for a 3 by 3 kernel with a stride of 2.
    pub(crate) fn window(&self) -> Option<String> {
        let [height, width] = self.kernel?;
        Some(match self.stride {
            None | Some([1, 1]) => format!("{height}x{width}"),
            Some([down, across]) if down == across => format!("{height}x{width}/{down}"),
            Some([down, across]) => format!("{height}x{width}/{down},{across}"),
        })
    }
}
