//! Generates a small image classifier as a `.tflite` file, so that no model needs to be committed.
//!
//! The file is a FlatBuffer. The order of fields and the numbers of operators are those of TfLite's schema.

/// A FlatBuffer value. Every scalar takes four bytes, of which a shorter field reads the first.
enum Value {
    Scalar(u32),
    /// The fields, in the schema's order.
    Table(Vec<Value>),
    Tables(Vec<Value>),
    /// The number of elements, and their bytes.
    Vector(usize, Vec<u8>),
}

use Value::{Scalar, Table, Tables, Vector};

/// An operator's builtin code, and the type of its options.
type Kind = (u32, u32);
const AVERAGE_POOL: Kind = (1, 5);
const CONV: Kind = (3, 1);
const DEPTHWISE: Kind = (4, 2);
const FULLY_CONNECTED: Kind = (9, 8);
const SOFTMAX: Kind = (25, 9);
const KINDS: [Kind; 5] = [AVERAGE_POOL, CONV, DEPTHWISE, FULLY_CONNECTED, SOFTMAX];

const SAME_PADDING: u32 = 0;
const VALID_PADDING: u32 = 1;
const RELU: u32 = 1;
const FLOAT32: u32 = 0;
const CHANNELS: u32 = 8;
const CLASSES: u32 = 10;

fn words(words: &[u32]) -> Value {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes());
    Vector(words.len(), bytes.collect())
}

fn text(text: &str) -> Value {
    Vector(text.len(), [text.as_bytes(), b"\0"].concat())
}

/// Appends a table or a vector, and points the offset at byte `from` to it. What it refers to comes after it.
fn append(file: &mut Vec<u8>, from: usize, value: &Value) {
    let pad = |file: &mut Vec<u8>| file.resize(file.len().next_multiple_of(4), 0);
    pad(file);
    let vtable = file.len();
    if let Table(fields) = value {
        // The vtable has its own size, the table's size, and each field's place in the table.
        let count = fields.len() as u16;
        let sizes = [4 + 2 * count, 4 + 4 * count].into_iter();
        let places = (1..=count).map(|nth| 4 * nth);
        file.extend(sizes.chain(places).flat_map(u16::to_le_bytes));
        pad(file);
    }

    let start = file.len();
    file[from..from + 4].copy_from_slice(&((start - from) as u32).to_le_bytes());
    let (head, bytes, items) = match value {
        Table(fields) => (start - vtable, &[][..], &fields[..]),
        Tables(tables) => (tables.len(), &[][..], &tables[..]),
        Vector(len, bytes) => (*len, &bytes[..], &[][..]),
        Scalar(_) => unreachable!("a scalar is stored in its table"),
    };
    file.extend((head as u32).to_le_bytes());
    file.extend(bytes);
    file.resize(file.len() + 4 * items.len(), 0);
    for (slot, item) in (start + 4..).step_by(4).zip(items) {
        match item {
            Scalar(word) => file[slot..slot + 4].copy_from_slice(&word.to_le_bytes()),
            _ => append(file, slot, item),
        }
    }
}

/// A chain of operators, each of which takes the newest tensor.
struct Graph {
    tensors: Vec<Value>,
    buffers: Vec<Value>,
    operators: Vec<Value>,
}

impl Graph {
    /// Buffer 0 is empty, and stands for a tensor that is computed.
    fn tensor(&mut self, name: &str, shape: &[u32], buffer: usize) -> u32 {
        let buffer = Scalar(buffer as u32);
        self.tensors.push(Table(vec![
            words(shape),
            Scalar(FLOAT32),
            buffer,
            text(name),
        ]));
        self.tensors.len() as u32 - 1
    }

    fn constant(&mut self, shape: &[u32]) -> u32 {
        let weights = (0..shape.iter().product()).map(|nth: u32| (nth % 7) as f32 / 50.0 - 0.06);
        let bytes: Vec<_> = weights.flat_map(f32::to_le_bytes).collect();
        self.buffers.push(Table(vec![Vector(bytes.len(), bytes)]));
        let buffer = self.buffers.len() - 1;
        self.tensor(&format!("weights_{buffer}"), shape, buffer)
    }

    /// An operator with `weights` also gets a bias for each channel of its output.
    fn operator(&mut self, kind: Kind, options: &[u32], weights: &[u32], output: &[u32]) {
        let mut inputs = vec![self.tensors.len() as u32 - 1];
        if !weights.is_empty() {
            inputs.push(self.constant(weights));
            inputs.push(self.constant(&output[output.len() - 1..]));
        }
        let name = match kind {
            SOFTMAX => "scores".into(),
            _ => format!("tensor_{}", self.operators.len()),
        };
        let output = self.tensor(&name, output, 0);
        self.operators.push(Table(vec![
            Scalar(KINDS.iter().position(|known| *known == kind).unwrap() as u32),
            words(&inputs),
            words(&[output]),
            Scalar(kind.1),
            Table(options.iter().copied().map(Scalar).collect()),
        ]));
    }
}

/// A classifier of square images: a convolution, `blocks` pairs of a depthwise and a pointwise convolution,
/// an average pool, a fully connected layer and a softmax. The same arguments give the same bytes.
pub fn classifier(side: u32, blocks: usize) -> Vec<u8> {
    let mut graph = Graph {
        tensors: Vec::new(),
        buffers: vec![Table(Vec::new())],
        operators: Vec::new(),
    };
    graph.tensor("image", &[1, side, side, 3], 0);
    let features = [1, side, side, CHANNELS];
    // The options start with the padding and the two strides. The depthwise one then has its multiplier.
    let conv = [SAME_PADDING, 1, 1, RELU];
    let depthwise = [SAME_PADDING, 1, 1, 1, RELU];
    let pool = [VALID_PADDING, 1, 1, side, side];
    graph.operator(CONV, &conv, &[CHANNELS, 3, 3, 3], &features);
    for _ in 0..blocks {
        graph.operator(DEPTHWISE, &depthwise, &[1, 3, 3, CHANNELS], &features);
        graph.operator(CONV, &conv, &[CHANNELS, 1, 1, CHANNELS], &features);
    }
    graph.operator(AVERAGE_POOL, &pool, &[], &[1, 1, 1, CHANNELS]);
    graph.operator(FULLY_CONNECTED, &[], &[CLASSES, CHANNELS], &[1, CLASSES]);
    graph.operator(SOFTMAX, &[1_f32.to_bits()], &[], &[1, CLASSES]);

    // An operator code has its number twice: as one byte for old readers, and after its name and version.
    let codes = KINDS.map(|(code, _)| Table(vec![Scalar(code), text(""), Scalar(1), Scalar(code)]));
    let output = graph.tensors.len() as u32 - 1;
    let subgraph = Table(vec![
        Tables(graph.tensors),
        words(&[0]),
        words(&[output]),
        Tables(graph.operators),
    ]);
    let model = Table(vec![
        Scalar(3), // The schema's version.
        Tables(codes.into()),
        Tables(vec![subgraph]),
        text("generated for gatorscope's tests"),
        Tables(graph.buffers),
    ]);
    let mut file = b"\0\0\0\0TFL3".to_vec();
    append(&mut file, 0, &model);
    file
}
