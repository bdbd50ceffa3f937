//! A target's results, worked out once for the short form, the full form and the bare answer.

use std::cmp::Reverse;

use crate::export::document::Document;
use crate::model::layer_name::REFERENCE_BACKEND;
use crate::model::units;
use crate::query::busy_threads::BusyThreads;
use crate::query::functions::{Code, Functions, Tasks, Within};
use crate::query::program;
use crate::query::whole_run::WholeRun;
use crate::store::{NetworkTable, TargetData};

pub(super) struct Results<'a> {
    pub(super) data: &'a TargetData,
    pub(super) run: Option<WholeRun>,
    /// In the order of loading.
    pub(super) networks: Vec<NetworkTable>,
    pub(super) functions: Functions,
    busy_threads: Vec<BusyThreads>,
}

impl<'a> Results<'a> {
    pub(super) fn of(data: &'a TargetData, functions: Functions) -> Self {
        let times = data.copy_layer_times().settle(false);
        Self {
            data,
            run: WholeRun::of(data, true),
            networks: times.tables(&data.profile),
            functions,
            busy_threads: BusyThreads::of(&data.threads, &times),
        }
    }

    /// A document with the lines that every form begins with: a failure, the target's name, and the counted part.
    pub(super) fn document(&self) -> Document {
        let TargetData { target, part, .. } = self.data;
        let mut document = Document::default();
        if let Some(failure) = program::failure(target) {
            document.alert(failure);
        }
        document.title(format!(
            "Target {}: {}; {} in, {} out, {}",
            target.id,
            target.title(),
            units::count(target.packets_in, "packet"),
            target.packets_out,
            units::bytes(target.bytes)
        ));
        if !part.is_whole() {
            document.sentence(format!("Counted {part}."));
        }
        document
    }

    /// The `most` networks whose layers took the longest, in the order of loading.
    pub(super) fn busiest_networks(&self, most: usize) -> Vec<&NetworkTable> {
        let mut networks = Vec::from_iter(&self.networks);
        networks.sort_by_cached_key(|table| {
            let totals = table.layers.iter().map(|row| row.timing.total_ns);
            Reverse(totals.fold(0, u64::saturating_add))
        });
        networks.truncate(most);
        networks.sort_by_key(|table| table.id);
        networks
    }

    /// A sentence for each busy thread outside the inferences. With call stacks, it names the thread's busiest function.
    pub(super) fn busy_thread_sentences(&self) -> impl Iterator<Item = String> {
        self.busy_threads.iter().map(|busy| {
            let within = Within {
                tasks: Tasks::Thread(busy.busiest),
                code: Code::Application,
                ..Within::default()
            };
            match self.functions.rows(&within).first() {
                Some(row) => busy.with_function(&self.functions.function(row.id).label()),
                None => busy.to_string(),
            }
        })
    }
}

/// Says that the reference backend is slow, under the first network of a report that runs only on it. A network
/// that runs partly on it has the finding `fallback` instead.
#[derive(Default)]
pub(in crate::export) struct ReferenceNote {
    is_said: bool,
}

impl ReferenceNote {
    pub(super) fn add(&mut self, document: &mut Document, table: &NetworkTable) {
        let working = table.layers.iter();
        let working = working.filter(|row| row.kind.computes() && row.timing.runs > 0);
        let mut backends = working.filter_map(|row| row.backend.as_deref()).peekable();
        if !self.is_said
            && backends.peek().is_some()
            && backends.all(|backend| backend == REFERENCE_BACKEND)
        {
            self.is_said = true;
            document.sentence(format!(
                "{REFERENCE_BACKEND} is Arm NN's slow reference backend. CpuAcc and GpuAcc are far faster, and may rank the layers differently."
            ));
        }
    }
}
