//! What a layer computes, as a model file or a detailed profile tells it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A tensor's dimensions, outermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TensorShape(pub Vec<u32>);

impl TensorShape {
    /// No real tensor has more dimensions.
    pub(crate) const MAX_RANK: usize = 16;

    fn elements(&self) -> u64 {
        product(&self.0)
    }

    /// The innermost dimension, as a divisor.
    fn width(&self) -> u64 {
        self.0.last().map_or(1, |width| u64::from(*width).max(1))
    }
}

fn product(sizes: &[u32]) -> u64 {
    sizes
        .iter()
        .fold(1, |all, size| all.saturating_mul((*size).into()))
}

impl fmt::Display for TensorShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<_> = self.0.iter().map(u32::to_string).collect();
        f.pad(&if sizes.is_empty() {
            "scalar".into()
        } else {
            sizes.join("x")
        })
    }
}

/// One layer's tensors and work.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Operator {
    /// The shape of the data input, not of the weights.
    pub input_shape: TensorShape,
    /// The shape of the first output.
    pub output_shape: TensorShape,
    /// The first output's type, spelled as in the model or the profile.
    pub data_type: String,
    /// The kernel's height and width.
    pub kernel: Option<[u32; 2]>,
    /// The vertical and the horizontal stride.
    pub stride: Option<[u32; 2]>,
    /// Multiply-accumulates in one run; 0 for an operator whose work is of another sort.
    pub macs: u64,
    /// The output's axes that the application may resize. If there are any, the shapes and `macs`
    /// are only the model's defaults.
    pub dynamic_axes: Vec<usize>,
}

impl Operator {
    /// Works out `macs`, and a convolution's kernel, from the shapes. `kind` is the TfLite parser's
    /// name, and `weights` are the inputs after the first, in TfLite's layouts.
    pub(crate) fn count_macs(&mut self, kind: &str, weights: &[TensorShape]) {
        let [inputs, outputs] = [&self.input_shape, &self.output_shape].map(TensorShape::elements);
        let filter = weights.first().map_or(&[][..], |first| &first.0);
        let (elements, macs_each) = match (kind, filter) {
            // Output channels, height, width, input channels.
            ("Conv2D", [_, rest @ ..]) => (outputs, product(rest)),
            // Depth, height, width, input channels, output channels.
            ("Conv3D", [rest @ .., _]) => (outputs, product(rest)),
            // 1, height, width, channels.
            ("DepthwiseConv2D", [_, window @ .., _]) => (outputs, product(window)),
            // The input channels come last, and each input element is spread over the rest.
            ("TransposeConv" | "TransposeConv3D", [rest @ .., _]) => (inputs, product(rest)),
            // Either dimension of the matrix may be the output's width, as it can be transposed.
            ("FullyConnected" | "BatchMatMul", [.., rows, columns]) => (
                outputs,
                product(&[*rows, *columns]) / self.output_shape.width(),
            ),
            // Each time step of each batch is multiplied by every weight matrix.
            ("Lstm" | "UnidirectionalSequenceLSTM", _) => {
                let matrices = weights.iter().filter(|shape| shape.0.len() == 2);
                let macs_each = matrices
                    .map(TensorShape::elements)
                    .fold(0, u64::saturating_add);
                (inputs / self.input_shape.width(), macs_each)
            }
            _ => (0, 0),
        };
        self.macs = elements.saturating_mul(macs_each);
        if let ("Conv2D" | "DepthwiseConv2D" | "TransposeConv", [_, height, width, _]) =
            (kind, filter)
        {
            self.kernel = Some([*height, *width]);
        }
    }

    /// The size of the input or of the output, whichever is larger. It measures the work of an operator without MACs.
    pub(crate) fn elements(&self) -> u64 {
        self.input_shape
            .elements()
            .max(self.output_shape.elements())
    }

    /// The kernel and stride as text: `3x3/2` for a 3 by 3 kernel with a stride of 2.
    pub(crate) fn window(&self) -> Option<String> {
        let [height, width] = self.kernel?;
        Some(match self.stride {
            None | Some([1, 1]) => format!("{height}x{width}"),
            Some([down, across]) if down == across => format!("{height}x{width}/{down}"),
            Some([down, across]) => format!("{height}x{width}/{down},{across}"),
        })
    }
}
