//! A target's threads, and its samples with their call stacks, which Perfetto shows as a flame graph.

use std::collections::BTreeSet;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Trace;
use super::schema::{
    self, Callstack, Frame, InternedData, InternedString, Mapping, PerfSample, ProcessDescriptor,
    ThreadDescriptor, TracePacket, TrackDescriptor,
};
use crate::model::{Task, ThreadId};
use crate::query::functions::{Function, NamedSamples, Origin};
use crate::store::TargetData;

/// Perfetto's ids start at 1.
fn iid(index: usize) -> u64 {
    index as u64 + 1
}

impl Trace {
    /// Names the threads that ran or were sampled, and their processes. The target's own process has its track already.
    pub(super) fn declare_threads(&mut self, data: &TargetData, named: &NamedSamples) {
        let mut tasks = BTreeSet::from_iter(data.threads.cpu_times().map(|(task, _)| task));
        tasks.extend(named.samples.iter().map(|(task, ..)| *task));
        let name = |thread| data.threads.name(thread).map_or("", |name| name).to_owned();

        let mut declared = BTreeSet::from_iter(data.target.pid());
        for Task { process, thread } in tasks {
            let pid = process.0 as i32;
            if declared.insert(process.0) {
                let process_name = name(ThreadId(process.0));
                self.declare(TrackDescriptor {
                    process: Some(ProcessDescriptor { pid, process_name }),
                    ..TrackDescriptor::default()
                });
            }
            self.declare(TrackDescriptor {
                thread: Some(ThreadDescriptor {
                    pid,
                    tid: thread.0 as i32,
                    thread_name: name(thread),
                }),
                ..TrackDescriptor::default()
            });
        }
    }

    /// Each target's samples are a sequence of their own, because ids hold only within a sequence.
    pub(super) fn write_samples(&mut self, named: &NamedSamples) {
        if named.samples.is_empty() {
            return;
        }
        self.last_sequence += 1;
        let sequence = self.last_sequence;
        self.put(&TracePacket {
            trusted_packet_sequence_id: sequence,
            sequence_flags: schema::STATE_CLEARED,
            interned_data: Some(Box::new(intern(named))),
            ..TracePacket::default()
        });

        for &(task, time, stack) in &named.samples {
            let leaf = named.stacks[stack].last();
            let is_in_kernel = leaf.is_some_and(|frame| {
                named.functions[frame.function.index()].origin == Origin::Kernel
            });
            let timestamp = Some(self.stamp(time));
            self.put(&TracePacket {
                timestamp,
                trusted_packet_sequence_id: sequence,
                sequence_flags: schema::NEEDS_STATE,
                perf_sample: Some(PerfSample {
                    pid: task.process.0,
                    tid: task.thread.0,
                    callstack_iid: iid(stack),
                    cpu_mode: if is_in_kernel {
                        schema::MODE_KERNEL
                    } else {
                        schema::MODE_USER
                    },
                }),
                ..TracePacket::default()
            });
        }
    }
}

fn intern(named: &NamedSamples) -> InternedData {
    let mut data = InternedData::default();
    let mut modules = FxHashMap::<&Arc<str>, u64>::default();
    for (
        index,
        Function {
            short_name, module, ..
        },
    ) in named.functions.iter().enumerate()
    {
        let mapping_id = *modules.entry(module).or_insert_with(|| {
            let iid = iid(data.mappings.len());
            data.mapping_paths.push(InternedString {
                iid,
                text: module.to_string(),
            });
            data.mappings.push(Mapping {
                iid,
                path_string_ids: vec![iid],
            });
            iid
        });
        let iid = iid(index);
        data.function_names.push(InternedString {
            iid,
            text: short_name.to_string(),
        });
        // Perfetto tells the frames of a mapping apart by address, so each function gets one of its own.
        data.frames.push(Frame {
            iid,
            function_name_id: iid,
            mapping_id,
            rel_pc: iid,
        });
    }
    for (index, stack) in named.stacks.iter().enumerate() {
        data.callstacks.push(Callstack {
            iid: iid(index),
            frame_ids: stack
                .iter()
                .map(|frame| iid(frame.function.index()))
                .collect(),
        });
    }
    data
}
