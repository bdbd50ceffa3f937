//! A model as a recording holds it: the gzipped JSON of its operators, with no weights.

use std::io::{self, Read};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Deserializer, de};

use super::{DATA_TYPES, KINDS, Model, Node, Word};
use crate::model::TensorShape;
use crate::model::text::clean;

/// About 100,000 operators.
const MAX_JSON: u64 = 32 << 20;
/// The words that are in neither `KINDS` nor `DATA_TYPES`.
const OTHER_WORDS: [Word; 5] = ["", "other", "RELU", "RELU6", "TANH"];

pub(super) fn word<'de, D: Deserializer<'de>>(from: D) -> Result<Word, D::Error> {
    optional_word(from).map(Option::unwrap_or_default)
}

pub(super) fn optional_word<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Word>, D::Error> {
    let known = |text: String| {
        let mut words = KINDS
            .iter()
            .map(|(_, kind)| *kind)
            .chain(DATA_TYPES)
            .chain(OTHER_WORDS);
        words
            .find(|word| *word == text)
            .ok_or(de::Error::custom("an unknown kind or type"))
    };
    Option::<String>::deserialize(from)?.map(known).transpose()
}

impl Model {
    pub(crate) fn to_recorded(&self) -> io::Result<Vec<u8>> {
        let mut packer = io::BufWriter::new(GzEncoder::new(Vec::new(), Compression::default()));
        serde_json::to_writer(&mut packer, self)?;
        packer.into_inner()?.finish()
    }

    /// Absent unless `bytes` hold a model that [`parse`](Self::parse) could have given.
    pub(crate) fn from_recorded(bytes: &[u8]) -> Option<Self> {
        let json = io::BufReader::new(GzDecoder::new(bytes).take(MAX_JSON));
        let mut model: Self = serde_json::from_reader(json).ok()?;
        let make_safe = |text: &mut String, shapes: &mut [&mut TensorShape]| {
            *text = clean(text.as_bytes());
            for shape in shapes {
                shape.0.truncate(TensorShape::MAX_RANK);
            }
        };

        make_safe(&mut model.name, &mut []);
        for subgraph in &mut model.subgraphs {
            for tensor in subgraph.inputs.iter_mut().chain(&mut subgraph.outputs) {
                make_safe(&mut tensor.name, &mut [&mut tensor.shape]);
            }
            for (
                place,
                Node {
                    operator,
                    producers,
                    ..
                },
            ) in subgraph.nodes.iter_mut().enumerate()
            {
                make_safe(
                    &mut operator.data_type,
                    &mut [&mut operator.input_shape, &mut operator.output_shape],
                );
                if producers.iter().any(|producer| *producer >= place) {
                    return None;
                }
            }
        }
        Some(model)
    }
}
