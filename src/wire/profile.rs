//! The packets that Arm NN's JSON profile and LiteRT's benchmark are turned into, so that they are stored, shown and
//! saved as any capture is.
//!
//! Each has gator's envelope, and packed numbers. Recordings hold them, so a layout here never changes.

use super::{
    ByteOrder, Coverage, Dissector, Packet, Problem, Reader, Result, Sink, Value, WireError, packed,
};
use crate::append;
use crate::model::text::clean;
use crate::model::{Averages, Measure, Operator, Preparation, TensorShape, Timestamp, units};

/// The most networks that one file may have.
pub(crate) const MAX_NETWORKS: usize = 16_384;
/// The most layers and kernels that one file may have, counted together.
pub(crate) const MAX_ROWS: usize = 131_072;

message_types! {
    NETWORK = 1, "profiled network";
    LAYER = 2, "profiled layer";
    INFERENCE = 3, "profiled inference";
    RESUME = 4, "resumed network";
    BENCHMARK = 5, "benchmarked network";
}
/// The measures, by their number on the wire.
const MEASURES: [Measure; 4] = [
    Measure::Work,
    Measure::Kernels,
    Measure::Enqueue,
    Measure::Wait,
];
/// Stands for a number that is not known.
const ABSENT: i64 = -1;

/// Layers and inferences belong to the network that was last begun or resumed.
pub(crate) enum Message {
    Network(Preparation),
    /// Begins a network whose one inference is an average.
    Benchmark(Box<Benchmark>),
    /// More inferences of an earlier network follow. Networks are numbered from 0.
    Resume(usize),
    Layer(Box<Layer>),
    /// The rest of the packet is the inference's runs, which [`run`] reads.
    Inference {
        start: Timestamp,
        nanos: Option<u64>,
    },
}

/// What LiteRT's benchmark says of a network, apart from its operators.
pub(crate) struct Benchmark {
    /// The model's file name, or nothing.
    pub(crate) model: String,
    pub(crate) preparation: Preparation,
    pub(crate) averages: Averages,
    /// Sentences that qualify the numbers, or nothing.
    pub(crate) notes: String,
}

/// One workload of a profile.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Layer {
    pub(crate) name: String,
    pub(crate) kind: String,
    /// Empty if the backend is not known.
    pub(crate) backend: String,
    pub(crate) measure: Measure,
    pub(crate) kernels: Vec<String>,
    pub(crate) operator: Option<Operator>,
}

/// One run of a layer, without its kernels' times.
pub(crate) struct Run {
    /// The layer's index in its network.
    pub(crate) layer: usize,
    /// When the run began, counted from the inference's start.
    pub(crate) offset_ns: i64,
    pub(crate) nanos: u64,
}

fn time<S: Sink>(r: &mut Reader<'_, S>, name: &'static str) -> Result<Option<u64>> {
    Ok(r.packed_as(name, Value::Nanos)?.try_into().ok())
}

fn amount<S: Sink>(r: &mut Reader<'_, S>, name: &'static str) -> Result<Option<u64>> {
    Ok(r.packed(name)?.try_into().ok())
}

fn number<S: Sink, T: TryFrom<i64>>(r: &mut Reader<'_, S>, name: &'static str) -> Result<T> {
    r.packed_into(name, Value::Signed)
}

fn sizes<S: Sink>(r: &mut Reader<'_, S>, name: &'static str) -> Result<Vec<u32>> {
    r.group(name, |r| {
        (0..r.packed_count("count")?.min(TensorShape::MAX_RANK))
            .map(|_| number(r, "size"))
            .collect()
    })
}

/// Reads a message up to its runs, if it has any.
pub(crate) fn read<S: Sink>(r: &mut Reader<'_, S>) -> Result<Message> {
    Ok(match r.envelope("size", |code| kind_of(code).name)? {
        NETWORK => Message::Network(preparation(r)?),
        BENCHMARK => Message::Benchmark(Box::new(benchmark(r)?)),
        RESUME => Message::Resume(number(r, "network")?),
        LAYER => Message::Layer(Box::new(layer(r)?)),
        INFERENCE => Message::Inference {
            start: Timestamp(r.packed_as("start", Value::Time)?),
            nanos: time(r, "duration")?,
        },
        code => return Err(WireError::new(0, "type", Problem::OutOfRange(code.into()))),
    })
}

fn preparation<S: Sink>(r: &mut Reader<'_, S>) -> Result<Preparation> {
    Ok(Preparation {
        optimise_ns: time(r, "optimise")?,
        load_ns: time(r, "load")?,
    })
}

fn benchmark<S: Sink>(r: &mut Reader<'_, S>) -> Result<Benchmark> {
    Ok(Benchmark {
        preparation: preparation(r)?,
        averages: Averages {
            runs: amount(r, "runs")?.filter(|runs| *runs > 0),
            mean_ns: time(r, "mean")?.unwrap_or(0),
            first_ns: time(r, "first")?,
            min_ns: time(r, "min")?,
            median_ns: time(r, "median")?,
            worst_ns: time(r, "worst")?,
            std_ns: time(r, "standard deviation")?,
            peak_memory_bytes: amount(r, "peak memory")?,
            memory_growth_bytes: amount(r, "memory growth")?,
        },
        model: clean(r.cstr("model")?),
        notes: clean(r.cstr("notes")?),
    })
}

fn layer<S: Sink>(r: &mut Reader<'_, S>) -> Result<Layer> {
    let mut layer = Layer {
        name: clean(r.cstr("name")?),
        kind: clean(r.cstr("kind")?),
        backend: clean(r.cstr("backend")?),
        measure: MEASURES[usize::from(r.u8("measure")?) % MEASURES.len()],
        ..Layer::default()
    };
    for _ in 0..r.packed_count("kernels")? {
        layer.kernels.push(clean(r.cstr("kernel")?));
    }
    if !r.is_empty() {
        layer.operator = Some(Operator {
            input_shape: TensorShape(sizes(r, "input shape")?),
            output_shape: TensorShape(sizes(r, "output shape")?),
            kernel: sizes(r, "window")?.try_into().ok(),
            stride: sizes(r, "stride")?.try_into().ok(),
            data_type: clean(r.cstr("data type")?),
            macs: number(r, "multiply-accumulates")?,
            dynamic_axes: Vec::new(),
        });
    }
    Ok(layer)
}

/// Reads an inference's next run. `kernel` is given the layer, the place and the time of each of its kernels.
#[inline]
pub(crate) fn run<S: Sink>(
    r: &mut Reader<'_, S>,
    mut kernel: impl FnMut(usize, usize, u64),
) -> Result<Run> {
    r.group("run", |r| {
        let run = Run {
            layer: number(r, "layer")?,
            offset_ns: r.packed_as("start", Value::Nanos)?,
            nanos: time(r, "duration")?.unwrap_or(0),
        };
        for nth in 0..r.packed_count("kernels")? {
            if let Some(nanos) = time(r, "kernel")? {
                kernel(run.layer, nth, nanos);
            }
        }
        Ok(run)
    })
}

fn or_absent(nanos: Option<u64>) -> i64 {
    nanos.map_or(ABSENT, |nanos| nanos as i64)
}

pub(crate) fn encode_network(out: &mut Vec<u8>, preparation: Preparation) {
    packed::envelope(out, NETWORK, |out| {
        packed::encode_all(
            out,
            [preparation.optimise_ns, preparation.load_ns].map(or_absent),
        )
    });
}

pub(crate) fn encode_benchmark(out: &mut Vec<u8>, benchmark: &Benchmark) {
    let Benchmark {
        preparation,
        averages,
        ..
    } = benchmark;
    let numbers = [
        preparation.optimise_ns,
        preparation.load_ns,
        averages.runs,
        Some(averages.mean_ns),
        averages.first_ns,
        averages.min_ns,
        averages.median_ns,
        averages.worst_ns,
        averages.std_ns,
        averages.peak_memory_bytes,
        averages.memory_growth_bytes,
    ];
    packed::envelope(out, BENCHMARK, |out| {
        packed::encode_all(out, numbers.map(or_absent));
        packed::encode_cstr(out, benchmark.model.as_bytes());
        packed::encode_cstr(out, benchmark.notes.as_bytes());
    });
}

pub(crate) fn encode_resume(out: &mut Vec<u8>, network: usize) {
    packed::envelope(out, RESUME, |out| packed::encode(out, network as i64));
}

/// The layer's names must have been through [`clean`], so that they hold no NUL.
pub(crate) fn encode_layer(out: &mut Vec<u8>, layer: &Layer) {
    packed::envelope(out, LAYER, |out| {
        for text in [&layer.name, &layer.kind, &layer.backend] {
            packed::encode_cstr(out, text.as_bytes());
        }
        out.extend(
            MEASURES
                .iter()
                .position(|measure| *measure == layer.measure)
                .map(|code| code as u8),
        );
        packed::encode(out, layer.kernels.len() as i64);
        for kernel in &layer.kernels {
            packed::encode_cstr(out, kernel.as_bytes());
        }

        let Some(operator) = &layer.operator else {
            return;
        };
        let [window, stride] =
            [operator.kernel, operator.stride].map(|pair| pair.map(Vec::from).unwrap_or_default());
        for sizes in [
            &operator.input_shape.0,
            &operator.output_shape.0,
            &window,
            &stride,
        ] {
            packed::encode(out, sizes.len() as i64);
            packed::encode_all(out, sizes.iter().map(|size| i64::from(*size)));
        }
        packed::encode_cstr(out, operator.data_type.as_bytes());
        packed::encode(out, operator.macs.try_into().unwrap_or(i64::MAX));
    });
}

/// `runs` appends each run with [`encode_run`].
pub(crate) fn encode_inference(
    out: &mut Vec<u8>,
    start: Timestamp,
    nanos: Option<u64>,
    runs: impl FnOnce(&mut Vec<u8>),
) {
    packed::envelope(out, INFERENCE, |out| {
        packed::encode_all(out, [start.0, or_absent(nanos)]);
        runs(out);
    });
}

#[inline]
pub(crate) fn encode_run(
    out: &mut Vec<u8>,
    run: &Run,
    kernels: impl ExactSizeIterator<Item = Option<u64>>,
) {
    packed::encode_all(
        out,
        [
            run.layer as i64,
            run.offset_ns,
            run.nanos as i64,
            kernels.len() as i64,
        ],
    );
    packed::encode_all(out, kernels.map(or_absent));
}

/// Describes these packets. It has no state, since each packet can be read alone.
pub(crate) struct Dialect;

fn read_all(packet: Packet<'_>, sink: impl Sink) -> Result<(Message, usize)> {
    let r = &mut Reader::new(packet.bytes, ByteOrder::Little, sink);
    let message = read(r)?;
    let mut runs = 0;
    while matches!(message, Message::Inference { .. }) && !r.is_empty() {
        run(r, |_, _, _| {})?;
        runs += 1;
    }
    r.finish()?;
    Ok((message, runs))
}

impl Dissector for Dialect {
    fn dissect(&self, packet: Packet<'_>, sink: &mut dyn Sink) -> Result<()> {
        read_all(packet, sink).map(drop)
    }

    fn summarise(&self, packet: Packet<'_>, out: &mut String) -> Result<Coverage> {
        let (message, runs) = read_all(packet, ())?;
        match message {
            Message::Network(_) => out.push_str("a network from Arm NN's own profile"),
            Message::Benchmark(_) => out.push_str("a network from LiteRT's benchmark"),
            Message::Resume(network) => append!(out, "more of network {}", network + 1),
            Message::Layer(layer) => append!(out, "{}, a {}", layer.name, layer.kind),
            Message::Inference { nanos, .. } => {
                out.push_str(&units::count(runs, "layer"));
                if let Some(nanos) = nanos {
                    append!(out, " in {}", units::time(nanos as f64));
                }
            }
        }
        Ok(Coverage::Part)
    }

    fn mentions(&self, _: Packet<'_>, _: &mut dyn FnMut(i64) -> bool) -> bool {
        false
    }

    fn counter_name(&self, _: i64) -> Option<&str> {
        None
    }
}
