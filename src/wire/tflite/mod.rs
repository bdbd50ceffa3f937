//! A `.tflite` model, as far as it says what each operator computes. Weights are never read.

mod flatbuffer;
mod recorded;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use self::flatbuffer::Table;
use crate::model::{Operator, TensorShape, text};

/// The most subgraphs, operators and tensors, counted together. Large real models have some thousands.
const MAX_ITEMS: usize = 1 << 18;

/// Builtin operator codes, with the kind that the operator's own layer always has.
const KINDS: [(u32, &str); 19] = [
    (0, "Add"),
    (1, "AveragePool2D"),
    (2, "Concatenation"),
    (3, "Conv2D"),
    (4, "DepthwiseConv2D"),
    (6, "Dequantize"),
    (9, "FullyConnected"),
    (16, "Lstm"),
    (17, "MaxPool2D"),
    (18, "Mul"),
    (25, "Softmax"),
    (40, "Mean"),
    (44, "UnidirectionalSequenceLSTM"),
    (54, "Prelu"),
    (67, "TransposeConv"),
    (114, "Quantize"),
    (126, "BatchMatMul"),
    (132, "Conv3D"),
    (141, "TransposeConv3D"),
];
/// An LSTM's weight matrices are among its first 17 inputs. The later ones are its state.
const MAX_INPUTS: usize = 17;
/// The fields of an operator that list its tensors.
const INPUTS: usize = 1;
const OUTPUTS: usize = 2;

/// Tensor types, by their number in the schema.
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
    /// The file lacks the format's identifier.
    #[error("it is not a .tflite model: bytes 4 to 7 are not TFL3")]
    NotAModel,
    /// An offset or length near this byte leads nowhere.
    #[error("it is damaged or cut short: something at byte {0} is not in the file")]
    Damaged(usize),
    /// An operator names an operator code or a tensor that is not there.
    #[error("it is damaged: operator {0} names a tensor or a code that the model does not have")]
    BadOperator(usize),
    /// The model is over our limit.
    #[error("it has more than {MAX_ITEMS} operators and tensors")]
    TooLarge,
}

/// A kind or a data type from one of the tables above.
type Word = &'static str;

/// A model's operators and the names of its inputs. Recordings hold it as JSON, so its fields keep their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Model {
    /// The file's name, for titles and messages.
    pub(crate) name: String,
    pub(crate) subgraphs: Vec<Subgraph>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Subgraph {
    pub(crate) nodes: Vec<Node>,
    pub(crate) inputs: Vec<Tensor>,
    pub(crate) outputs: Vec<Tensor>,
}

/// One operator of a subgraph.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Node {
    /// The kind of the operator's own layer, if it is in `KINDS`.
    #[serde(deserialize_with = "recorded::optional_word")]
    pub(crate) kind: Option<Word>,
    pub(crate) operator: Operator,
    /// The kind of the activation inside the operator, which Arm NN runs as a second layer.
    #[serde(deserialize_with = "recorded::optional_word")]
    pub(crate) activation: Option<Word>,
    /// The operator is a Reshape, Squeeze or ExpandDims, whose layer newer releases optimise away.
    pub(crate) is_reshape: bool,
    /// The places of the earlier operators whose outputs this one reads.
    pub(crate) producers: Vec<usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tensor {
    pub(crate) name: String,
    pub(crate) shape: TensorShape,
    #[serde(deserialize_with = "recorded::word")]
    pub(crate) data_type: Word,
    pub(crate) dynamic_axes: Vec<usize>,
}

/// Whether a layer of this kind can only come from the operator of the same name.
pub(crate) fn is_certain_kind(kind: &str) -> bool {
    KINDS.iter().any(|(_, known)| *known == kind)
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
        let mut written_by = FxHashMap::default();
        for (index, table) in counted(subgraph.tables(3)?, room)?.enumerate() {
            let mut node = Node::parse(table, index, codes, &tensors)?;
            let read = table.words(INPUTS)?.take(MAX_INPUTS);
            node.producers
                .extend(read.filter_map(|tensor| written_by.get(&tensor)));
            written_by.extend(counted(table.words(OUTPUTS)?, room)?.map(|tensor| (tensor, index)));
            nodes.push(node);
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
        // The shape's signature has -1 for each axis that can be resized.
        let signature = tensor.words(7)?.take(TensorShape::MAX_RANK).enumerate();
        Ok(Self {
            name: text::clean(tensor.text(3)?),
            shape: TensorShape(tensor.words(0)?.take(TensorShape::MAX_RANK).collect()),
            data_type: DATA_TYPES
                .get(usize::from(tensor.u8(1)?))
                .unwrap_or(&"other"),
            dynamic_axes: signature
                .filter_map(|(axis, size)| (size == u32::MAX).then_some(axis))
                .collect(),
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
        let known = KINDS.iter().find(|(known, _)| known == code);
        let kind = known.map(|(_, kind)| *kind);
        let name = kind.unwrap_or_default();

        // A transposed convolution's inputs are the output's shape, the weights, and then the data.
        let is_transposed = name.starts_with("TransposeConv");
        let input = tensor(INPUTS, if is_transposed { 2 } else { 0 })?;
        let output = tensor(OUTPUTS, 0)?;
        let mut operator = Operator {
            input_shape: input.shape,
            output_shape: output.shape,
            data_type: output.data_type.into(),
            dynamic_axes: output.dynamic_axes,
            ..Operator::default()
        };
        let weights = (1..MAX_INPUTS).map(|nth| Ok(tensor(INPUTS, nth)?.shape));
        operator.count_macs(name, &weights.collect::<Result<Vec<_>, _>>()?);

        let mut activation = None;
        if let Some(options) = node.table(4)? {
            // The options of every 2D window start alike: padding, then the strides.
            if name.ends_with("Pool2D") {
                operator.kernel = Some([options.u32(4)?, options.u32(3)?]);
            }
            if operator.kernel.is_some() {
                operator.stride = Some([options.u32(2)?, options.u32(1)?]);
            }
            if let Some(field) = activation_field(*code) {
                activation = match options.u8(field)? {
                    1 => Some("RELU"),
                    2 | 3 => Some("RELU6"),
                    4 => Some("TANH"),
                    _ => None,
                };
            }
        }
        Ok(Self {
            kind,
            operator,
            activation,
            is_reshape: matches!(code, 22 | 43 | 70),
            producers: Vec::new(),
        })
    }
}

/// Which field of a builtin operator's options holds its fused activation.
fn activation_field(code: u32) -> Option<usize> {
    match code {
        // Add, FullyConnected, Mul, Sub and Div.
        0 | 9 | 18 | 41 | 42 => Some(0),
        // Concatenation.
        2 => Some(1),
        // Conv2D and TransposeConv.
        3 | 67 => Some(3),
        // DepthwiseConv2D and Conv3D.
        4 | 132 => Some(4),
        // The poolings.
        1 | 12 | 17 => Some(5),
        _ => None,
    }
}
