//! A `.tflite` model, as far as it says what each operator computes. Weights are never read.

mod table;

use self::table::Table;
use crate::model::{Arithmetic, Operator, Shape, text};

/// Of subgraphs, and of operators and tensors in all. Large real models have some thousands.
const MAX_ITEMS: usize = 1 << 18;

/// The builtin operators whose layers the TfLite parser always gives one name, with that name.
const KINDS: [(u32, &str, Option<Arithmetic>); 16] = [
    (0, "Add", None),
    (1, "AveragePool2D", None),
    (2, "Concatenation", None),
    (3, "Conv2D", Some(Arithmetic::Convolution)),
    (4, "DepthwiseConv2D", Some(Arithmetic::Depthwise)),
    (6, "Dequantize", None),
    (9, "FullyConnected", Some(Arithmetic::FullyConnected)),
    (17, "MaxPool2D", None),
    (18, "Mul", None),
    (25, "Softmax", None),
    (40, "Mean", None),
    (54, "Prelu", None),
    (67, "TransposeConv", Some(Arithmetic::TransposedConvolution)),
    (114, "Quantize", None),
    (126, "BatchMatMul", Some(Arithmetic::MatrixProduct)),
    (132, "Conv3D", None),
];

/// By their number in the schema.
const DATA_TYPES: [&str; 19] = [
    "float32",
    "float16",
    "int32",
    "uint8",
    "int64",
    "string",
    "bool",
    "int16",
    "complex64",
    "int8",
    "float64",
    "complex128",
    "uint64",
    "resource",
    "variant",
    "uint32",
    "uint16",
    "int4",
    "bfloat16",
];

/// Why a file cannot be used as a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// It lacks the format's identifier.
    #[error("it is not a .tflite model: bytes 4 to 7 are not TFL3")]
    NotAModel,
    /// An offset or length near this byte leads nowhere.
    #[error("it is damaged or cut short: something at byte {0} is not in the file")]
    Damaged(usize),
    /// An operator names an operator code or a tensor that is not there.
    #[error("it is damaged: operator {0} names a tensor or a code that the model does not have")]
    BadOperator(usize),
    /// It is over the limit.
    #[error("it has more than {MAX_ITEMS} operators and tensors")]
    TooLarge,
}

/// A model's operators and the names of its inputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Model {
    /// What to call it.
    pub(crate) name: String,
    pub(crate) subgraphs: Vec<Subgraph>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subgraph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) outputs: Vec<Tensor>,
}

/// One operator of a subgraph.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Node {
    /// What its layer's name starts with, if that is certain.
    pub(crate) kind: Option<&'static str>,
    pub(crate) operator: Operator,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Tensor {
    pub(crate) name: String,
    pub(crate) shape: Shape,
    pub(crate) data_type: &'static str,
}

/// Whether a layer of this kind can only come from the operator of the same name.
pub(crate) fn is_certain_kind(kind: &str) -> bool {
    KINDS.iter().any(|(_, known, _)| *known == kind)
}

impl Model {
    /// Reads a whole file. `name` is what messages and titles will call it.
    pub fn parse(name: &str, file: &[u8]) -> Result<Self, ModelError> {
        if file.get(4..8) != Some(b"TFL3") {
            return Err(ModelError::NotAModel);
        }
        // Tables can be shared, so a small file could otherwise stand for a vast model.
        let mut room = MAX_ITEMS;
        let root = Table::root(file)?;

        let mut codes = Vec::new();
        for code in counted(root.tables(1)?, &mut room)? {
            // The code was one byte until there were more than 127.
            codes.push(code.u32(3)?.max(code.u8(0)?.into()));
        }
        let mut subgraphs = Vec::new();
        for subgraph in counted(root.tables(2)?, &mut room)? {
            subgraphs.push(Subgraph::parse(subgraph, &codes, &mut room)?);
        }
        Ok(Self {
            name: text::clean(name.as_bytes()),
            subgraphs,
        })
    }

    /// The multiply-accumulates of one inference.
    pub fn macs(&self) -> u64 {
        let nodes = self.subgraphs.iter().flat_map(|subgraph| &subgraph.nodes);
        nodes.fold(0, |all, node| all.saturating_add(node.operator.macs))
    }
}

fn counted<I: ExactSizeIterator>(items: I, room: &mut usize) -> Result<I, ModelError> {
    *room = room.checked_sub(items.len()).ok_or(ModelError::TooLarge)?;
    Ok(items)
}

impl Subgraph {
    fn parse(subgraph: Table<'_>, codes: &[u32], room: &mut usize) -> Result<Self, ModelError> {
        let tensors: Vec<_> = counted(subgraph.tables(0)?, room)?.collect();
        let mut edge = |field| -> Result<Vec<Tensor>, ModelError> {
            let indices = counted(subgraph.words(field)?, room)?;
            indices
                .filter_map(|index| tensors.get(index as usize))
                .map(|tensor| Tensor::parse(*tensor))
                .collect()
        };
        let inputs = edge(1)?;
        let outputs = edge(2)?;

        let mut nodes = Vec::new();
        for (index, node) in counted(subgraph.tables(3)?, room)?.enumerate() {
            nodes.push(Node::parse(node, index, codes, &tensors)?);
        }
        Ok(Self {
            nodes,
            inputs,
            outputs,
        })
    }
}

impl Tensor {
    fn parse(tensor: Table<'_>) -> Result<Self, ModelError> {
        Ok(Self {
            name: text::clean(tensor.text(3)?),
            shape: Shape(tensor.words(0)?.take(Shape::MAX_RANK).collect()),
            data_type: DATA_TYPES
                .get(usize::from(tensor.u8(1)?))
                .unwrap_or(&"other"),
        })
    }
}

impl Node {
    fn parse(
        node: Table<'_>,
        index: usize,
        codes: &[u32],
        tensors: &[Table<'_>],
    ) -> Result<Self, ModelError> {
        const INPUTS: usize = 1;
        const OUTPUTS: usize = 2;
        let tensor = |field, nth| match node.words(field)?.nth(nth) {
            None | Some(u32::MAX) => Ok(Tensor::default()),
            Some(number) => Tensor::parse(
                *tensors
                    .get(number as usize)
                    .ok_or(ModelError::BadOperator(index))?,
            ),
        };
        let code = codes
            .get(node.u32(0)? as usize)
            .ok_or(ModelError::BadOperator(index))?;
        let known = KINDS.iter().find(|(known, ..)| known == code);
        let kind = known.map(|(_, kind, _)| *kind);
        let arithmetic = known.and_then(|(.., arithmetic)| *arithmetic);

        let is_transposed = arithmetic == Some(Arithmetic::TransposedConvolution);
        let output = tensor(OUTPUTS, 0)?;
        let mut operator = Operator {
            input_shape: tensor(INPUTS, if is_transposed { 2 } else { 0 })?.shape,
            output_shape: output.shape,
            data_type: output.data_type.into(),
            ..Operator::default()
        };
        if let Some(arithmetic) = arithmetic {
            let weights = tensor(INPUTS, 1)?.shape;
            operator.count_macs(arithmetic, &weights);
            if let ([_, height, width, _], false) =
                (&weights.0[..], arithmetic == Arithmetic::MatrixProduct)
            {
                operator.kernel = Some([*height, *width]);
            }
        }

        // The options of every operator with a window start alike: padding, then the strides.
        if let Some(options) = node.table(4)? {
            if matches!(kind, Some("AveragePool2D" | "MaxPool2D")) {
                operator.kernel = Some([options.u32(4)?, options.u32(3)?]);
            }
            if operator.kernel.is_some() {
                operator.stride = Some([options.u32(2)?, options.u32(1)?]);
            }
        }
        Ok(Self { kind, operator })
    }
}
