//! A Perfetto trace: a counter track per series, inferences with their layers inside, spans, marks, holes and samples.

mod schema;
mod stacks;

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use prost::bytes::Bytes;
use rustc_hash::FxHashMap;

use super::contents::Contents;
use super::sink::Sink;
use crate::engine::Tap;
use crate::model::{
    Activity, Cost, Fact, Inference, KernelRun, LayerId, LayerRun, Measure, PacketNo, Sample, Span,
    TargetId, Timestamp, units,
};
use crate::query::functions::SampleLog;
use crate::query::tables::counters::estimate_suffix;
use crate::store::{Profile, Target, TargetData, Window};

use self::schema::{
    CounterDescriptor, DebugAnnotation, ProcessDescriptor, TracePacket, TrackDescriptor, TrackEvent,
};

/// The most slice tracks that are remembered for one target. Beyond it they are declared again, which bounds memory.
const MAX_TRACKS: usize = 4096;
/// The most tracks that are remembered for one lane, which bounds the search for a track that is free.
const MAX_TRACKS_OF_A_LANE: usize = 256;

pub(super) struct Perfetto {
    trace: Trace,
    targets: FxHashMap<TargetId, Tracks>,
    /// Collects the warnings that are printed after the export.
    contents: Arc<Mutex<Contents>>,
}

struct Trace {
    sink: Sink,
    last_uuid: u64,
    /// Sequence 1 has the tracks and their events. The later ones have samples.
    last_sequence: u32,
    /// From the trace's first event to its last.
    window: Option<Window>,
    /// Reused, so that an event costs no allocation.
    event: TracePacket,
}

/// The uuids of a target's tracks, and its samples.
#[derive(Default)]
struct Tracks {
    root: u64,
    /// Each series' track, or 0 until that has been declared.
    counters: Vec<u64>,
    /// The tracks of inferences, kernels and marks, by name.
    slices: FxHashMap<Arc<str>, u64>,
    /// By lane: its tracks, each with the time from which it is free.
    lanes: FxHashMap<Arc<str>, Vec<(u64, Timestamp)>>,
    /// The annotations that all of a layer's slices have.
    layers: FxHashMap<Option<LayerId>, Vec<Bytes>>,
    samples: SampleLog,
}

impl Trace {
    fn declare(&mut self, track: TrackDescriptor) -> u64 {
        self.last_uuid += 1;
        let track_descriptor = Some(Box::new(TrackDescriptor {
            uuid: self.last_uuid,
            ..track
        }));
        let packet = TracePacket {
            trusted_packet_sequence_id: 1,
            track_descriptor,
            ..TracePacket::default()
        };
        self.put(&packet);
        self.last_uuid
    }

    fn put(&mut self, packet: &TracePacket) {
        prost::encoding::message::encode(schema::PACKET, packet, &mut self.sink.bytes);
        self.sink.write_if_full();
    }

    /// Widens the trace's window to `time`, and returns that as a packet's timestamp.
    #[inline]
    fn stamp(&mut self, time: Timestamp) -> u64 {
        let moment = Window {
            start: time,
            end: time,
        };
        self.window = Some(self.window.map_or(moment, |window| window.union(moment)));
        // Perfetto has no negative times; a gator capture can start just before its origin.
        time.0.max(0) as u64
    }

    /// Declares a track of slices or instants under `parent_uuid`.
    fn declare_child(&mut self, name: String, parent_uuid: u64) -> u64 {
        self.declare(TrackDescriptor {
            name,
            parent_uuid,
            ..TrackDescriptor::default()
        })
    }

    #[inline]
    fn write(
        &mut self,
        time: Timestamp,
        track: u64,
        kind: i32,
        fill: impl FnOnce(&mut TrackEvent),
    ) {
        self.event.timestamp = Some(self.stamp(time));
        let event = self.event.track_event.get_or_insert_default();
        event.r#type = kind;
        event.track_uuid = track;
        event.counter_value = None;
        event.double_counter_value = None;
        event.name.clear();
        event.debug_annotations.clear();
        fill(event);
        prost::encoding::message::encode(schema::PACKET, &self.event, &mut self.sink.bytes);
        self.sink.write_if_full();
    }

    fn slice(
        &mut self,
        track: u64,
        name: &[&str],
        annotations: &[&[Bytes]],
        (start, nanos): (Timestamp, u64),
        inside: impl FnOnce(&mut Self),
    ) {
        self.write(start, track, schema::SLICE_BEGIN, |event| {
            event.name.extend(name.iter().copied());
            event
                .debug_annotations
                .extend(annotations.iter().copied().flatten().cloned());
        });
        inside(self);
        self.write(start.plus(nanos as i64), track, schema::SLICE_END, |_| {});
    }

    /// Arm NN does not say when a kernel began, so a layer's kernels are laid end to end from the layer's start.
    fn kernels(&mut self, track: u64, profile: &Profile, run: &LayerRun, kernels: &[KernelRun]) {
        let mut offset_ns = 0;
        for kernel in kernels {
            // A slice must end inside its parent.
            let nanos = kernel.nanos.min(run.nanos - offset_ns);
            let times = (run.start.plus(offset_ns as i64), nanos);
            let notes = [annotation("start", Some("estimated"), None)];
            self.slice(
                track,
                &[profile.kernel_name(kernel)],
                &[&notes],
                times,
                |_| {},
            );
            offset_ns += nanos;
        }
    }
}

impl Perfetto {
    pub(crate) fn new(sink: Sink, contents: Arc<Mutex<Contents>>) -> Self {
        let event = TracePacket {
            trusted_packet_sequence_id: 1,
            ..TracePacket::default()
        };
        Self {
            trace: Trace {
                sink,
                last_uuid: 0,
                last_sequence: 1,
                window: None,
                event,
            },
            targets: FxHashMap::default(),
            contents,
        }
    }

    fn tracks(&mut self, target: &Target) -> (&mut Tracks, &mut Trace) {
        let tracks = self.targets.entry(target.id).or_insert_with(|| {
            let pid = target
                .pid()
                .and_then(|pid| i32::try_from(pid).ok())
                .filter(|pid| *pid > 0);
            let process = pid.map(|pid| ProcessDescriptor {
                pid,
                process_name: target.name().into(),
            });
            let root = self.trace.declare(TrackDescriptor {
                name: target.name().into(),
                process,
                ..TrackDescriptor::default()
            });
            Tracks {
                root,
                ..Tracks::default()
            }
        });
        (tracks, &mut self.trace)
    }

    fn slice_track(&mut self, target: &Target, name: Arc<str>) -> u64 {
        let (tracks, trace) = self.tracks(target);
        if tracks.slices.len() >= MAX_TRACKS {
            tracks.slices.clear();
        }
        let declare = |name: &Arc<str>| trace.declare_child(name.to_string(), tracks.root);
        *tracks.slices.entry(name).or_insert_with_key(declare)
    }

    /// Perfetto ends the newest slice of a track, so spans that overlap must not share one.
    fn span(&mut self, target: &Target, span: &Span) {
        let (tracks, trace) = self.tracks(target);
        if tracks.lanes.len() >= MAX_TRACKS {
            tracks.lanes.clear();
        }
        let lane = tracks.lanes.entry(Arc::clone(&span.lane)).or_default();
        if lane.len() >= MAX_TRACKS_OF_A_LANE {
            lane.clear();
        }

        // Times before 0 are all written as 0.
        let start = span.start.max(Timestamp(0));
        let free = lane.iter().position(|(_, free_from)| *free_from <= start);
        let place = free.unwrap_or_else(|| {
            let track = trace.declare_child(span.lane.to_string(), tracks.root);
            lane.push((track, start));
            lane.len() - 1
        });
        let (track, free_from) = &mut lane[place];
        *free_from = span.end;
        let times = (span.start, span.nanos());
        trace.slice(*track, &[&span.name], &[], times, |_| {});
    }

    fn threads_and_samples(&mut self, data: &TargetData) {
        if data.stacks.is_empty() && data.threads.cpu_times().next().is_none() {
            return;
        }
        let samples = std::mem::take(&mut self.tracks(&data.target).0.samples);
        if samples.dropped > 0 {
            let dropped = units::count(samples.dropped, "sample");
            self.contents.lock().caveats.push(format!(
                "the last {dropped} of call stacks did not fit in the trace; choose a part with --from and --to"
            ));
        }
        let named = samples.name(data);
        self.trace.declare_threads(data, &named);
        self.trace.write_samples(&named);
    }

    /// Shows the findings that qualify the numbers as spans. They have no timestamps, so each covers the whole trace.
    fn holes(&mut self, target: &Target) {
        let Some(Window { start, end }) = self.trace.window else {
            return;
        };
        let holes = target
            .findings
            .iter()
            .filter(|finding| finding.kind.qualifies_numbers());
        for finding in holes {
            let span = Span {
                name: finding.message.as_str().into(),
                lane: "what these numbers lack".into(),
                start,
                end,
                thread: None,
            };
            self.span(target, &span);
        }
    }

    fn inference(&mut self, data: &TargetData, inference: &Inference) {
        let profile = &data.profile;
        let thread = format!("inferences on thread {}", inference.thread);
        let track = self.slice_track(&data.target, thread.into());
        let is_on_gpu = |run: &LayerRun| profile.measure(run.layer) == Measure::Kernels;
        let mut gpu_track = 0;
        if inference.runs.iter().any(is_on_gpu) {
            // GPU kernels need their own track, because they overlap the thread's slices.
            gpu_track = self.slice_track(&data.target, "GPU kernels".into());
        }

        let (tracks, trace) = self.tracks(&data.target);
        let number = [annotation("inference", None, Some(inference.number))];
        let mut layers = |trace: &mut Trace| {
            for (run, kernels) in inference.runs_with_kernels() {
                let name = [
                    profile.layer_name(run.layer),
                    profile.measure(run.layer).suffix(),
                ];
                let own = tracks
                    .layers
                    .entry(run.layer)
                    .or_insert_with(|| annotations(profile, run.layer));
                let track = if is_on_gpu(run) { gpu_track } else { track };
                let times = (run.start, run.nanos);
                trace.slice(track, &name, &[own, &number], times, |trace| {
                    trace.kernels(track, profile, run, kernels)
                });
            }
        };

        // All of a network's inferences have the same name, so that Perfetto can add them up.
        let name = ["inference of ", profile.network_name(inference.network)];
        match inference.whole {
            Some(whole) => trace.slice(track, &name, &[&number], whole, layers),
            None => layers(trace),
        }
    }
}

fn annotations(profile: &Profile, layer: Option<LayerId>) -> Vec<Bytes> {
    let Some(layer) = layer.and_then(|id| profile.layer(id)) else {
        return Vec::new();
    };
    let texts = [
        ("kind", Some(layer.kind.as_str())),
        ("backend", layer.backend.as_deref()),
    ];
    let encode = |(name, text): (&str, Option<&str>)| Some(annotation(name, Some(text?), None));
    texts.into_iter().filter_map(encode).collect()
}

fn annotation(name: &str, text: Option<&str>, uint_value: Option<u64>) -> Bytes {
    let annotation = DebugAnnotation {
        name: name.into(),
        string_value: text.map(String::from),
        uint_value,
    };
    annotation.encode_to_vec().into()
}

impl Tap for Perfetto {
    fn wants_samples(&self) -> bool {
        true
    }

    fn samples(&mut self, target: &Target, samples: &[Sample]) {
        let (tracks, trace) = self.tracks(target);
        tracks.counters.resize(target.counters.len(), 0);
        for sample in samples {
            let counter = &target.counters[sample.series.index()];
            let track = &mut tracks.counters[sample.series.index()];
            if *track == 0 {
                let name = counter.label() + estimate_suffix(&counter.info);
                let counter = Some(CounterDescriptor {
                    unit_name: counter.info.units.clone().unwrap_or_default(),
                });
                *track = trace.declare(TrackDescriptor {
                    name,
                    parent_uuid: tracks.root,
                    counter,
                    ..TrackDescriptor::default()
                });
            }
            let fill = |event: &mut TrackEvent| match counter.info.multiplier {
                1.0 => event.counter_value = Some(sample.raw),
                factor => {
                    event.double_counter_value = Some(units::scale(sample.raw as f64, factor))
                }
            };
            trace.write(sample.time, *track, schema::COUNTER, fill);
        }
    }

    fn fact(&mut self, target_data: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        match fact {
            Fact::Inference(inference) => self.inference(target_data, inference),
            Fact::Mark(mark) => {
                let track = self.slice_track(&target_data.target, Arc::clone(&mark.track));
                let fill = |event: &mut TrackEvent| event.name.push_str(&mark.text);
                self.trace.write(mark.time, track, schema::INSTANT, fill);
            }
            Fact::Span(span) => self.span(&target_data.target, span),
            Fact::Activity(task, time, Activity::Sampled(stack, Cost::Sample)) => {
                let (tracks, _) = self.tracks(&target_data.target);
                tracks.samples.add(*task, *time, stack);
            }
            _ => {}
        }
    }

    fn retire(&mut self, target_data: &TargetData) {
        self.threads_and_samples(target_data);
        self.holes(&target_data.target);
        self.targets.remove(&target_data.target.id);
    }

    fn is_done(&self) -> bool {
        self.trace.sink.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.trace.sink.finish()
    }
}
