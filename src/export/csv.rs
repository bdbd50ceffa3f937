//! Samples as CSV.

use std::io;

use rustc_hash::FxHashMap;

use super::sink::Sink;
use crate::engine::Tap;
use crate::model::{Counter, Fact, PacketNo, Sample, TargetId, units};
use crate::store::{Target, TargetData};

const HEADER: &str = "time_ns,target,process,id,category,counter,core,class,units,raw,value\n";

pub(super) struct Csv {
    sink: Sink,
    targets: FxHashMap<TargetId, FixedColumns>,
}

/// The columns that are the same in each of a series' rows.
struct FixedColumns {
    /// The target's name at its first row. Following a change of name would split each series in two.
    process: String,
    /// By series: the quoted columns between the time and the raw value. Empty until needed.
    middles: Vec<Vec<u8>>,
}

impl Csv {
    pub(crate) fn new(mut sink: Sink) -> Self {
        sink.bytes.extend_from_slice(HEADER.as_bytes());
        Self {
            sink,
            targets: FxHashMap::default(),
        }
    }
}

/// Guards against CSV injection: a spreadsheet runs text that starts like a formula, unless an apostrophe comes first.
pub(super) fn inert(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

fn middle(target: TargetId, process: &str, counter: &Counter) -> Vec<u8> {
    let info = &counter.info;
    quoted_columns([
        String::new(),
        target.to_string(),
        inert(process),
        counter.id.to_string(),
        inert(&info.category),
        inert(&info.name),
        counter.core.map_or(String::new(), |core| core.to_string()),
        info.class.name().into(),
        inert(info.units.as_deref().unwrap_or_default()),
    ])
}

/// Some columns of a CSV row, quoted where necessary, each followed by a comma.
pub(super) fn quoted_columns<const N: usize>(columns: [String; N]) -> Vec<u8> {
    let mut row = Vec::new();
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::Any(b','))
        .buffer_capacity(256)
        .from_writer(&mut row);
    writer
        .write_record(columns)
        .expect("writing to memory cannot fail");
    drop(writer);
    row
}

impl Tap for Csv {
    fn wants_samples(&self) -> bool {
        true
    }

    fn samples(&mut self, target: &Target, samples: &[Sample]) {
        let FixedColumns { process, middles } =
            self.targets
                .entry(target.id)
                .or_insert_with(|| FixedColumns {
                    process: target.name().into(),
                    middles: Vec::new(),
                });
        middles.resize(target.counters.len(), Vec::new());
        let mut time = itoa::Buffer::new();
        let mut raw = itoa::Buffer::new();
        let out = &mut self.sink.bytes;

        for sample in samples {
            let counter = &target.counters[sample.series.index()];
            let columns = &mut middles[sample.series.index()];
            if columns.is_empty() {
                *columns = middle(target.id, process, counter);
            }
            let raw = raw.format(sample.raw).as_bytes();
            for part in [time.format(sample.time.0).as_bytes(), columns, raw, b","] {
                out.extend_from_slice(part);
            }
            match counter.info.multiplier {
                1.0 => out.extend_from_slice(raw),
                multiplier => {
                    out.extend_from_slice(units::exact(sample.raw.into(), multiplier).as_bytes())
                }
            }
            out.push(b'\n');
        }
        self.sink.write_if_full();
    }

    fn fact(&mut self, target_data: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        if let Fact::Counter(series, _) = fact
            && let Some(fixed) = self.targets.get_mut(&target_data.target.id)
            && let Some(columns) = fixed.middles.get_mut(series.index())
        {
            columns.clear();
        }
    }

    fn retire(&mut self, target_data: &TargetData) {
        self.targets.remove(&target_data.target.id);
    }

    fn is_done(&self) -> bool {
        self.sink.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.sink.finish()
    }
}
