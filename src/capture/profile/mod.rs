//! Profiles in text: Arm NN's own, as `ExecuteNetwork -e` and `IProfiler::Print` write it, and LiteRT's, in `litert`.
//!
//! Arm NN's profile holds every inference of one network so far. The TfLite delegate prints it after each
//! inference, so a profile that continues an earlier one adds only its new inferences to that network.

mod litert;
mod log;
mod scanner;
mod tree;
mod workloads;

use std::hash::BuildHasher;
use std::io::{self, Read};

use rustc_hash::{FxBuildHasher, FxHashMap};

use self::litert::Benchmarks;
use self::log::Log;
use self::scanner::{ScanError, Scanner};
use self::tree::{Event, Tree};
use self::workloads::Workload;
use super::{Halt, Out, READ_SIZE};
use crate::engine::Record;
use crate::model::{
    Arrival, Channel, Closer, ConnId, Connection, Direction, FindingKind, Measure, Preparation,
    Timestamp, units,
};
use crate::wire::profile::{self, Run};

/// How much other text may come before the first profile.
const MAX_LOG: usize = 256 << 20;
const CONN: ConnId = ConnId(0);
const AT: Arrival = Arrival::UNKNOWN;

/// A file of text that holds profiles.
pub(super) struct Profiles(Found);

enum Found {
    /// The file has been read up to the start of Arm NN's first profile.
    Armnn(Scanner, Box<Log>),
    /// The file has been read to its end, and has no profile of Arm NN's.
    Litert(Box<Benchmarks>),
}

impl Profiles {
    /// Absent if the source holds no profile.
    pub(super) fn find(source: impl Read + Send + 'static) -> io::Result<Option<Self>> {
        // PowerShell's `>` writes UTF-16.
        let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .build(source);
        let mut scanner = Scanner::new(Box::new(text));
        let mut log = Box::<Log>::default();
        match scanner.find_profile(MAX_LOG, &mut log) {
            Ok(true) => Ok(Some(Self(Found::Armnn(scanner, log)))),
            Err(ScanError::Io(why)) => Err(why),
            _ => {
                let benchmarks = log.into_benchmarks();
                Ok((!benchmarks.is_empty()).then(|| Self(Found::Litert(benchmarks.into()))))
            }
        }
    }

    pub(super) fn replay(self, name: &str, out: &mut Out<'_>) -> Result<(), Halt> {
        match self.0 {
            Found::Armnn(scanner, mut log) => replay_armnn(scanner, &mut log, name, out),
            Found::Litert(benchmarks) => benchmarks.replay(name, out),
        }
    }
}

fn replay_armnn(
    mut scanner: Scanner,
    log: &mut Log,
    name: &str,
    out: &mut Out<'_>,
) -> Result<(), Halt> {
    out.open(CONN, AT, &Connection::new(Channel::ArmnnProfile, name))?;

    let mut networks = Networks::default();
    loop {
        let mut tree = Tree::default();
        let result = tree.read(&mut scanner);
        give_network(&tree, result.is_ok(), &mut networks, log, out)?;
        if let Err(why) = result {
            let kind = match why {
                ScanError::Io(why) => return Err(why.into()),
                ScanError::End => FindingKind::CutOff,
                ScanError::Expected(_) | ScanError::Zeros => FindingKind::Malformed,
                ScanError::Limit(_) => FindingKind::Limit,
            };
            let message = &format!(
                "line {}: {why}; the rest of that profile is missing",
                scanner.line()
            );
            out.flaw(kind, message)?;
        }

        match scanner.find_profile(usize::MAX, log) {
            Ok(true) => {}
            Err(ScanError::Io(why)) => return Err(why.into()),
            _ => return out.close(CONN, AT, Closer::Peer),
        }
    }
}

/// An event's duration in one inference. A negative one is treated as missing.
fn duration(event: &Event, inference: usize) -> Option<u64> {
    (*event.durations.get(inference)?).try_into().ok()
}

/// The networks that a file has had so far.
#[derive(Default)]
struct Networks {
    count: usize,
    /// By the start and the duration of the first inference, which every reprint repeats.
    printed: FxHashMap<[Option<i64>; 2], Printed>,
}

/// How much of one network has been read.
struct Printed {
    number: usize,
    inferences: usize,
    /// A hash of the layers' names and of those inferences' durations, which a reprint must match.
    fingerprint: u64,
}

fn give_network(
    tree: &Tree,
    is_whole: bool,
    networks: &mut Networks,
    log: &mut Log,
    out: &mut Out<'_>,
) -> Result<(), Halt> {
    let child = |name: &str| tree.root.children.iter().find(|event| event.name == name);
    let Some(inferences) = child("inference_measurements") else {
        if is_whole {
            let message =
                "a profile has no inference_measurements: profiling was off, or nothing ran";
            out.flaw(FindingKind::Missing, message)?;
        }
        return Ok(());
    };

    let workloads = workloads::of(inferences, &tree.graph);
    let count = workloads
        .iter()
        .map(|workload| workload.event.durations.len())
        .fold(inferences.durations.len(), usize::max);
    let names = Vec::from_iter(workloads.iter().map(|workload| &workload.layer.name));
    let fingerprint = |count| FxBuildHasher.hash_one((&names, inferences.durations.get(..count)));
    let key = [&inferences.starts, &inferences.durations].map(|times| times.first().copied());

    let mut bytes = Vec::new();
    let (number, known) = match networks.printed.get(&key) {
        // A damaged reprint would count the earlier inferences twice, as a network with fewer layers.
        Some(_) if !is_whole => return Ok(()),
        Some(earlier)
            if key[1].is_some() && earlier.fingerprint == fingerprint(earlier.inferences) =>
        {
            profile::encode_resume(&mut bytes, earlier.number);
            (earlier.number, earlier.inferences)
        }
        None if !is_whole && workloads.is_empty() && networks.count > 0 => return Ok(()),
        _ => {
            let first_time = |name| duration(child(name)?, 0);
            let logged = log.take_preparation();
            let preparation = Preparation {
                optimise_ns: first_time("optimize_measurements").or(logged.optimise_ns),
                load_ns: first_time("loaded_network_measurements").or(logged.load_ns),
            };
            profile::encode_network(&mut bytes, preparation);
            for workload in &workloads {
                profile::encode_layer(&mut bytes, &workload.layer);
            }
            networks.count += 1;
            (networks.count - 1, 0)
        }
    };
    if number < profile::MAX_NETWORKS {
        let printed = Printed {
            number,
            inferences: count,
            fingerprint: fingerprint(count),
        };
        networks.printed.insert(key, printed);
    }

    let mut running: Vec<_> = workloads.iter().enumerate().collect();
    let mut end = Timestamp(0);
    for nth in 0..count {
        running.retain(|(_, workload)| nth < workload.event.durations.len());
        let start = inferences
            .starts
            .get(nth)
            .map_or(end, |start| Timestamp(*start));
        let nanos = duration(inferences, nth);
        end = start.plus(nanos.unwrap_or(0) as i64);
        if nth < known {
            continue;
        }
        profile::encode_inference(&mut bytes, start, nanos, |bytes| {
            encode_runs(bytes, &running, nth, start)
        });

        if bytes.len() >= READ_SIZE {
            out.give(Record::data(CONN, AT, Direction::In, &bytes))?;
            bytes.clear();
        }
    }
    out.give(Record::data(CONN, AT, Direction::In, &bytes))?;

    let is_short = |event: &Event| {
        event.durations.len() < count || event.durations.iter().any(|time| *time < 0)
    };
    let short = workloads
        .iter()
        .filter(|workload| is_short(workload.event))
        .count();
    if is_whole && short > 0 {
        let layers = units::count(short, "layer");
        let message = &format!("the profile has no time of {layers} in some inferences");
        out.flaw(FindingKind::MissingRuns, message)?;
    }
    Ok(())
}

fn encode_runs(
    bytes: &mut Vec<u8>,
    workloads: &[(usize, &Workload<'_>)],
    nth: usize,
    start: Timestamp,
) {
    // When the last layer ended on the CPU and on the GPU, counted from the inference's start.
    let mut thread_end = 0_i64;
    let mut gpu_end = 0_i64;
    for &(layer, workload) in workloads {
        let Some(mut nanos) = duration(workload.event, nth) else {
            continue;
        };
        let mut offset_ns = workload
            .event
            .starts
            .get(nth)
            .map_or(thread_end, |time| Timestamp(*time).since(start));
        thread_end = offset_ns.saturating_add(nanos as i64);

        let kernels = workload.kernels.iter().map(|timer| duration(timer, nth));
        if workload.layer.measure == Measure::Kernels {
            // The profile does not say when a kernel began. Assume it was once it had been enqueued and the GPU was free.
            nanos = kernels
                .clone()
                .flatten()
                .fold(0, u64::saturating_add)
                .min(i64::MAX as u64);
            offset_ns = offset_ns.max(gpu_end);
            gpu_end = offset_ns.saturating_add(nanos as i64);
        }
        profile::encode_run(
            bytes,
            &Run {
                layer,
                offset_ns,
                nanos,
            },
            kernels,
        );
    }
}
