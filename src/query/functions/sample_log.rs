//! Samples one by one, with their times, for an export. The store only counts them.

use rustc_hash::FxHashMap;

use super::naming::Namer;
use super::{Frame, Function};
use crate::model::{Task, Timestamp};
use crate::store::TargetData;
use crate::symbols::Symbols;

/// Over an hour of one busy thread at 1 kHz, in 96 MiB.
const MAX_SAMPLES: usize = 1 << 22;
const MAX_ADDRESSES: usize = 1 << 24;

/// Keeps a target's samples until its end, because the names of their addresses can arrive long after them.
#[derive(Default)]
pub(crate) struct SampleLog {
    stacks: FxHashMap<Box<[u64]>, usize>,
    addresses: usize,
    samples: Vec<(Task, Timestamp, usize)>,
    /// How many samples came after a limit was reached.
    pub(crate) dropped: u64,
}

pub(crate) struct NamedSamples {
    pub(crate) functions: Vec<Function>,
    /// Each is outermost first.
    pub(crate) stacks: Vec<Vec<Frame>>,
    /// Each has an index into `stacks`.
    pub(crate) samples: Vec<(Task, Timestamp, usize)>,
}

impl SampleLog {
    pub(crate) fn add(&mut self, task: Task, time: Timestamp, addresses: &[u64]) {
        if self.samples.len() >= MAX_SAMPLES || self.addresses >= MAX_ADDRESSES {
            self.dropped += 1;
            return;
        }
        let count = self.stacks.len();
        let stack = self.stacks.get(addresses).copied().unwrap_or(count);
        if stack == count {
            self.stacks.insert(addresses.into(), stack);
            self.addresses += addresses.len();
        }
        self.samples.push((task, time, stack));
    }

    /// This reads files, so it can take long.
    pub(crate) fn name(mut self, data: &TargetData) -> NamedSamples {
        let mut addresses = vec![&[][..]; self.stacks.len()];
        for (stack, index) in &self.stacks {
            addresses[*index] = stack;
        }

        let counted = data.stacks.copy().count();
        let mut symbols = Symbols::new(data.symbol_folders.clone());
        let mut namer = Namer::new(&counted, &mut symbols);
        // A short name depends on its namesakes. Naming every stack makes the names those of the report.
        for (context, _) in &counted.costs {
            let addresses = counted.sampled.addresses.of(context.stack);
            namer.name_stack(context.task.process, context.era, addresses);
        }

        let mut stacks = Vec::new();
        // The same addresses are other functions in another process, or once its mappings have changed.
        let mut named = FxHashMap::default();
        for (task, time, stack) in &mut self.samples {
            let era = counted.sampled.maps.era(task.process, *time);
            let key = (task.process, era, *stack);
            *stack = *named.entry(key).or_insert_with(|| {
                stacks.push(namer.name_stack(task.process, era, addresses[key.2]));
                stacks.len() - 1
            });
        }
        NamedSamples {
            functions: namer.finish().functions,
            stacks,
            samples: self.samples,
        }
    }
}
