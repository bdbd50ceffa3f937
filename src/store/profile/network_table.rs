//! One network's totals at one moment, as screens and reports read them.

use std::cmp::Reverse;
use std::sync::Arc;

use super::{Layer, Network, Profile, Timing, Timings};
use crate::model::layer_name::is_unnamed;
use crate::model::{
    Averages, LayerId, LayerKind, Measure, NetworkId, Operator, Preparation, text, units,
};
use crate::store::{CpuTime, Window};

/// A network and its layers. Every figure covers every inference that was counted, unless it says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkTable {
    pub(crate) id: NetworkId,
    /// A name that is unique among the target's networks, such as `network 0x30`.
    pub(crate) name: String,
    /// A description for headings: the model or the input and output, the size and the backends.
    pub(crate) title: String,
    pub(crate) heading: String,
    /// The times of the inferences that arrived whole.
    pub inferences: Timing,
    /// The same without the first inference, which loads weights and warms caches.
    pub(crate) steady: Timing,
    pub(crate) incomplete: u64,
    pub(crate) preparation: Preparation,
    /// Present if the times are only averages. Of each [`Timing`], only `runs`, `total_ns` and `mean_ns` may then be
    /// shown: the other figures repeat the mean.
    pub(crate) averages: Option<Averages>,
    pub(crate) window: Option<Window>,
    pub(crate) numbers: Option<(u64, u64)>,
    /// In the network's own order, then the unattributed time if there is any.
    pub layers: Vec<LayerRow>,
    /// All the constants among `layers` as one, if there are several.
    pub(crate) constants: Option<LayerRow>,
    /// The time inside whole inferences during which no layer was running, if there was any.
    pub(crate) outside: Option<LayerRow>,
}

/// One layer's totals.
#[derive(Clone, Debug, PartialEq, Default)]
pub struct LayerRow {
    /// Absent for the rows of all constants, of unattributed time, and of the time outside every layer.
    pub(crate) id: Option<LayerId>,
    /// The layer's full name, never shortened.
    pub name: Arc<str>,
    /// False for a workload whose layer is not known, and for the row of unattributed time.
    pub is_named: bool,
    pub(crate) kind: LayerKind,
    pub(crate) backend: Option<Arc<str>>,
    pub(crate) measure: Measure,
    pub(crate) operator: Option<Arc<Operator>>,
    /// The times of the layer's runs.
    pub timing: Timing,
    /// Absent without switch records, and in a table that comes straight from the [`Profile`].
    pub cpu: Option<CpuTime>,
    pub(crate) kernels: Vec<(Arc<str>, Timing)>,
    /// The layer's share of its network's inference time, from 0 to 1. A layer that waits for a GPU has none.
    pub(crate) share: f64,
    /// The same as a share of all layers' time, which is what the JSON calls `share`.
    pub(crate) share_of_layers: f64,
}

impl LayerRow {
    const OUTSIDE: &str = "(outside layers)";

    /// Whether this is the row of the time outside every layer.
    pub(crate) fn is_outside(&self) -> bool {
        self.id.is_none() && &*self.name == Self::OUTSIDE
    }

    /// A sort key that puts the longest of some time first. Waiting for a GPU is other layers' time, so it comes last.
    pub(crate) fn rank(&self, nanos: u64) -> Reverse<(bool, u64)> {
        Reverse((self.measure != Measure::Wait, nanos))
    }

    /// The layer's total time, or 0 if it only waits for the GPU to finish other layers.
    pub(crate) fn own_ns(&self) -> u64 {
        if self.measure == Measure::Wait {
            0
        } else {
            self.timing.total_ns
        }
    }

    /// The multiply-accumulates of one run. Absent if there are none, or if the time is only that of enqueueing.
    pub(crate) fn timed_macs(&self) -> Option<u64> {
        let macs = self.operator.as_ref()?.macs;
        let is_timed =
            matches!(self.measure, Measure::Work | Measure::Kernels) && self.timing.median_ns > 0;
        (macs > 0 && is_timed).then_some(macs)
    }

    /// Multiply-accumulates a second, in its median run.
    pub(crate) fn rate(&self) -> Option<f64> {
        Some(self.timed_macs()? as f64 * 1e9 / self.timing.median_ns as f64)
    }

    fn of(id: LayerId, layer: &Layer) -> Self {
        Self {
            id: Some(id),
            name: Arc::clone(&layer.name),
            is_named: layer.is_named,
            kind: layer.kind.clone(),
            backend: layer.backend.clone(),
            measure: layer.measure,
            operator: layer.operator.clone(),
            timing: layer.timings.totals(),
            cpu: None,
            kernels: layer
                .kernels
                .iter()
                .map(|(name, timings)| (Arc::clone(name), timings.totals()))
                .collect(),
            share: 0.0,
            share_of_layers: 0.0,
        }
    }

    fn of_several(name: &str, kind: &str, timings: &Timings) -> Self {
        Self {
            name: name.into(),
            kind: LayerKind::new(kind),
            timing: timings.summary(),
            ..Self::default()
        }
    }
}

impl NetworkTable {
    /// Where a layer is among `layers`, which are in the order of their ids.
    pub(crate) fn place_of(&self, id: LayerId) -> Option<usize> {
        let place = self
            .layers
            .partition_point(|row| row.id.is_some_and(|other| other < id));
        (self.layers.get(place)?.id == Some(id)).then_some(place)
    }

    /// The inferences' times as text: the first, and then the steady state.
    pub(crate) fn latencies(&self) -> String {
        if let Some(averages) = &self.averages {
            return average_latencies(averages);
        }
        let time = |nanos: u64| units::time(nanos as f64);
        let mut text = units::count(self.inferences.runs, "inference");
        if self.incomplete > 0 {
            text += &format!(" and {} incomplete", self.incomplete);
        }
        let first = time(self.inferences.first_ns);
        let figures = |timing: &Timing| {
            let [mean, min, median] = [timing.mean_ns, timing.min_ns, timing.median_ns].map(time);
            format!("mean {mean}, min {min}, median {median}")
        };
        let (all, steady) = (&self.inferences, &self.steady);
        match all.runs {
            0 => text,
            1 => format!("{text}: {first}"),
            _ if steady.runs == 0 => {
                let worst = time(all.worst_ns);
                format!("{text}, one of each load: {}, worst {worst}", figures(all))
            }
            2 => format!(
                "{text}. The first took {first}, and the second {}",
                time(steady.mean_ns)
            ),
            _ => {
                let [p99, worst] = [steady.p99_ns, steady.worst_ns].map(time);
                let figures = figures(steady);
                format!(
                    "{text}. The first took {first}. The rest: {figures}, p99 {p99}, worst {worst}"
                )
            }
        }
    }
}

/// The figures that a benchmark gave of whole inferences, as text.
fn average_latencies(averages: &Averages) -> String {
    let figures = [
        ("mean", Some(averages.mean_ns)),
        ("min", averages.min_ns),
        ("median", averages.median_ns),
        ("worst", averages.worst_ns),
        ("standard deviation", averages.std_ns),
    ];
    let figure =
        |(name, nanos): (&str, Option<u64>)| Some(format!("{name} {}", units::time(nanos? as f64)));
    let figures = Vec::from_iter(figures.into_iter().filter_map(figure)).join(", ");
    let mut text = match averages.runs {
        Some(runs) => format!("{}: {figures}", units::count(runs, "inference")),
        None => format!("Inferences: {figures}"),
    };
    if let Some(nanos) = averages.first_ns {
        text += &format!(". The warm-up's first took {}", units::time(nanos as f64));
    }
    if let Some(bytes) = averages.peak_memory_bytes {
        text += &format!(". Peak memory {}", units::bytes(bytes));
    } else if let Some(bytes) = averages.memory_growth_bytes {
        text += &format!(
            ". Loading and running took about {} of memory",
            units::bytes(bytes)
        );
    }
    text
}

impl Profile {
    /// Each network's table, in the order of loading.
    pub fn tables(&self) -> impl Iterator<Item = NetworkTable> + '_ {
        (0..self.networks.len() as u32).filter_map(|id| self.table(NetworkId(id)))
    }

    /// One network's totals so far.
    pub fn table(&self, id: NetworkId) -> Option<NetworkTable> {
        let mut table = self.table_without_quantiles(id)?;
        self.add_quantiles(&mut table.layers);
        Some(table)
    }

    /// Fills in the quantiles of rows from [`table_without_quantiles`](Self::table_without_quantiles). Quantiles
    /// are slow, so the screen asks for a few rows at a time and releases the engine's lock in between.
    pub(crate) fn add_quantiles(&self, rows: &mut [LayerRow]) {
        let complete = |timing: &mut Timing, timings: &Timings| {
            let summary = timings.summary();
            timing.median_ns = summary.median_ns.min(timing.worst_ns).max(timing.min_ns);
            timing.p99_ns = summary.p99_ns.min(timing.worst_ns).max(timing.min_ns);
        };
        for row in rows {
            let Some(layer) = row.id.and_then(|id| self.layer(id)) else {
                continue;
            };
            complete(&mut row.timing, &layer.timings);
            for ((_, timing), (_, timings)) in row.kernels.iter_mut().zip(&layer.kernels) {
                complete(timing, timings);
            }
        }
    }

    /// The table without each layer's median and 99th percentile.
    pub(crate) fn table_without_quantiles(&self, id: NetworkId) -> Option<NetworkTable> {
        let network = self.networks.get(id.index())?;
        let mut layers: Vec<_> = self
            .layers_of(id)
            .map(|(id, layer)| LayerRow::of(id, layer))
            .collect();
        if network.unattributed.runs() > 0 {
            layers.push(LayerRow::of_several(
                Self::UNATTRIBUTED,
                LayerKind::UNNAMED,
                &network.unattributed,
            ));
        }
        let mut constants = Self::constants_row(network, &layers);
        let outside_ns = network.outside.totals().total_ns;
        let mut outside = (outside_ns > 0).then(|| LayerRow {
            is_named: true,
            ..LayerRow::of_several(LayerRow::OUTSIDE, LayerRow::OUTSIDE, &network.outside)
        });

        // Layers' totals include incomplete inferences. Shares must not pass 100%, even if layers overlap.
        let in_layers: f64 = layers.iter().map(|row| row.own_ns() as f64).sum();
        let in_inferences = network.inferences.totals().total_ns as f64;
        let total =
            (in_inferences + network.incomplete_ns as f64).max(in_layers + outside_ns as f64);
        for row in layers.iter_mut().chain(&mut constants).chain(&mut outside) {
            row.share = row.own_ns() as f64 / total.max(1.0);
            row.share_of_layers = row.own_ns() as f64 / in_layers.max(1.0);
        }
        let mut inferences = network.inferences.summary();
        if let Some(runs) = network.averages.and_then(|averages| averages.runs) {
            let rows = layers.iter_mut().chain(&mut constants).chain(&mut outside);
            for timing in rows.map(|row| &mut row.timing).chain([&mut inferences]) {
                timing.runs = timing.runs.saturating_mul(runs);
                timing.total_ns = timing.total_ns.saturating_mul(runs);
            }
        }
        Some(NetworkTable {
            id,
            name: network.name.clone(),
            title: self.title(id),
            heading: self.heading(id),
            inferences,
            steady: network.steady.summary(),
            incomplete: network.incomplete,
            preparation: network.preparation,
            averages: network.averages,
            window: network.window,
            numbers: network.numbers,
            layers,
            constants,
            outside,
        })
    }

    fn constants_row(network: &Network, layers: &[LayerRow]) -> Option<LayerRow> {
        let constants: Vec<_> = layers.iter().filter(|row| row.kind.is_constant()).collect();
        let [first, _, ..] = constants[..] else {
            return None;
        };
        let name = format!("({} constants)", constants.len());
        Some(LayerRow {
            is_named: true,
            backend: first.backend.clone(),
            measure: first.measure,
            ..LayerRow::of_several(&name, LayerKind::CONSTANT, &network.constants)
        })
    }

    /// What a network is called in a list: its model or its ends, its size, and its backends.
    pub(crate) fn title(&self, id: NetworkId) -> String {
        match self.outline(id) {
            (size, Some(ends)) => format!("{ends}, {size}"),
            (size, None) => size,
        }
    }

    /// The same as a heading.
    fn heading(&self, id: NetworkId) -> String {
        match self.outline(id) {
            (size, Some(ends)) => format!("{size}, from {ends}"),
            (size, None) => size,
        }
    }

    /// A network's model, size and backends. With no model, its ends come too, as in `pixels to scores`.
    fn outline(&self, id: NetworkId) -> (String, Option<String>) {
        // These keep the heading on one line.
        const LONGEST_END: usize = 24;
        const MOST_BACKENDS: usize = 4;
        let Some(network) = self.networks.get(id.index()) else {
            return Default::default();
        };
        let end = |kind: &str| {
            let (_, layer) = self
                .layers_of(id)
                .find(|(_, layer)| layer.kind.as_str() == kind)?;
            (!is_unnamed(&layer.name)).then(|| text::shorten(&layer.name, LONGEST_END, ".."))
        };
        let ends = end(LayerKind::INPUT).zip(end(LayerKind::OUTPUT));
        let (mut title, ends) = match &network.model {
            Some(model) => (format!("{}, ", model.name), None),
            None => (
                String::new(),
                ends.map(|(input, output)| format!("{input} to {output}")),
            ),
        };
        title += &units::count(network.layers.len(), "layer");

        let mut backends = Vec::new();
        for backend in self
            .layers_of(id)
            .filter_map(|(_, layer)| layer.backend.as_deref())
        {
            if backends.len() < MOST_BACKENDS && !backends.contains(&backend) {
                backends.push(backend);
            }
        }
        if !backends.is_empty() {
            title += &format!(" on {}", backends.join(" and "));
        }
        (title, ends)
    }
}
