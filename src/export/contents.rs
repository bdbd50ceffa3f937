//! What an export's input holds and lacks, so that an empty or short output can say why.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{ExportError, Format};
use crate::engine::{Record, Tap};
use crate::model::{
    Activity, Cause, Cost, CountedPart, Fact, FindingKind, PacketNo, Report, Sample, TargetId,
    units,
};
use crate::store::{Target, TargetData};

/// The most warnings about lost data that an export prints. The user is referred to the report for the rest.
const MAX_LOSSES: usize = 10;

/// Counts of what the input has held so far. They are kept here because the engine drops old targets.
#[derive(Debug, Default)]
pub(super) struct Contents {
    pub(crate) packets: u64,
    missing: u64,
    samples: u64,
    inferences: u64,
    marks: u64,
    spans: u64,
    stacks: u64,
    /// The format's own warnings about its output.
    pub(super) caveats: Vec<String>,
    losses: Vec<Loss>,
    has_more_losses: bool,
    /// The last record said that packets are missing. Each open target has a finding for that, which would
    /// repeat the one warning that `missing` gives.
    is_at_hole: bool,
    /// A warning that says which of the input the format could not hold, and why.
    pub(super) left_out: Option<String>,
}

/// Something wrong with the input that leaves the output short.
#[derive(Debug)]
struct Loss {
    /// Which finding this is. `None` for damage to the file itself.
    finding: Option<(TargetId, FindingKind, Cause)>,
    message: String,
}

impl Contents {
    /// Fails if the input has nothing that `format` can hold. The error suggests a format that can hold what it has.
    pub(crate) fn check_rows(&self, format: Format, part: &CountedPart) -> Result<(), ExportError> {
        let (rows, wanted) = match format {
            Format::Csv | Format::Apc => (self.samples, "counter samples"),
            Format::Layers => (self.inferences, "layer timings"),
            Format::Spans => (self.spans, "spans"),
            Format::Folded => (self.stacks, "call stacks"),
            Format::Perfetto => (
                self.samples + self.inferences + self.marks + self.spans + self.stacks,
                "samples, inferences or marks",
            ),
            Format::Jsonl | Format::Pcapng => (self.packets, "packets"),
        };
        if rows > 0 {
            return Ok(());
        }

        const TRACE: &str = "a Perfetto trace (.pftrace, or --format perfetto)";
        const LINES: &str = "JSON lines (.jsonl, or --format jsonl)";
        const LAYERS: &str =
            "rows of layers (--format layers) or a Perfetto trace (.pftrace, or --format perfetto)";
        let others = [
            (self.inferences, "inference", LAYERS),
            (self.samples, "sample", "CSV (--format csv)"),
            (self.marks, "mark", TRACE),
            (self.spans, "span", "rows of spans (--format spans)"),
            (self.stacks, "call stack", "folded stacks (--format folded)"),
            (self.packets, "packet", LINES),
        ];
        let mut why = format!("the capture has no {wanted}");
        if !part.is_whole() {
            why += &format!(" when counted {part}");
        }
        if let Some((count, noun, format)) = others.into_iter().find(|(count, ..)| *count > 0) {
            why += &format!("; export its {} as {format}", units::count(count, noun));
        }
        for warning in self.warnings() {
            why += &format!("; {warning}");
        }
        Err(ExportError::NoRows(why))
    }

    /// Each reason why the output is incomplete.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.left_out.clone());
        if self.missing > 0 {
            let all = units::count(self.packets.saturating_add(self.missing), "packet");
            warnings.push(format!(
                "missing: {} of {all} were evicted or never recorded",
                self.missing
            ));
        }
        warnings.extend(self.losses.iter().map(|loss| loss.message.clone()));
        warnings.extend(self.caveats.iter().cloned());
        if self.has_more_losses {
            warnings.push("more is wrong with the capture; its report lists everything".into());
        }
        warnings
    }

    fn add_finding(&mut self, target: TargetId, report: &Report<'_>) {
        let finding = Some((target, report.kind, report.cause));
        match self.losses.iter_mut().find(|loss| loss.finding == finding) {
            Some(loss) if report.is_running_total => loss.message = report.message.to_string(),
            Some(_) => {}
            None => self.add_loss(finding, report.message.to_string()),
        }
    }

    fn add_loss(&mut self, finding: Option<(TargetId, FindingKind, Cause)>, message: String) {
        if self.losses.iter().any(|old| old.message == message) {
            return;
        }
        if self.losses.len() < MAX_LOSSES {
            self.losses.push(Loss { finding, message });
        } else {
            self.has_more_losses = true;
        }
    }
}

/// The tap that fills in [`Contents`].
pub(super) struct Tally(pub(super) Arc<Mutex<Contents>>);

impl Tap for Tally {
    fn record(&mut self, record: &Record<'_>) {
        let contents = &mut *self.0.lock();
        match *record {
            Record::Data { packets, .. } => contents.packets += u64::from(packets),
            Record::Missing { packets, .. } => {
                contents.missing = contents.missing.saturating_add(packets);
                contents.is_at_hole = true;
            }
            Record::Flaw { message, .. } => contents.add_loss(None, message.into()),
            Record::Open { .. }
            | Record::Close { .. }
            | Record::Clocks { .. }
            | Record::Model(_) => {}
        }
    }

    fn wants_samples(&self) -> bool {
        true
    }

    fn samples(&mut self, _: &Target, samples: &[Sample]) {
        self.0.lock().samples += samples.len() as u64;
    }

    fn fact(&mut self, data: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        let contents = &mut *self.0.lock();
        match fact {
            Fact::Inference(inference)
                if inference.whole.is_none() && inference.runs.is_empty() => {}
            Fact::Inference(_) => contents.inferences += 1,
            Fact::Mark(_) => contents.marks += 1,
            Fact::Span(_) => contents.spans += 1,
            Fact::Activity(_, _, Activity::Sampled(_, Cost::Sample)) => contents.stacks += 1,
            Fact::Finding(report) if contents.is_at_hole && report.kind == FindingKind::Missing => {
            }
            Fact::Finding(report) if report.kind.qualifies_numbers() => {
                contents.add_finding(data.target.id, report)
            }
            _ => {}
        }
    }

    fn flush(&mut self) {
        self.0.lock().is_at_hole = false;
    }
}
