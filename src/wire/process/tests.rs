//! What the sampler writes is what its host reads.

use std::path::Path;
use std::sync::Arc;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::model::{
    Activity, Cost, Departure, MappedFile, Place, ProcessId, SourceFrame, Task, ThreadId,
};
use crate::wire::ByteOrder;

/// A reader at the body of `packet`, which must be of this `kind`.
fn body(packet: &[u8], kind: Type) -> Reader<'_, ()> {
    let mut reader = Reader::quiet(packet, ByteOrder::Little);
    assert_eq!(read_type(&mut reader).unwrap(), kind);
    reader
}

fn address() -> impl Strategy<Value = u64> {
    (0..1_u32 << 20, any::<bool>())
        .prop_map(|(number, is_kernel)| PlaceId { number, is_kernel }.address())
}

fn task() -> impl Strategy<Value = Task> {
    any::<(u32, u32)>().prop_map(|(process, thread)| Task {
        process: ProcessId(process),
        thread: ThreadId(thread),
    })
}

/// Few names, so that they repeat.
fn place() -> impl Strategy<Value = Place> {
    let frame = (
        "[fg]{1,2}",
        prop::option::of("[ab]\\.c"),
        prop::option::of(1..u32::MAX),
    )
        .prop_map(|(function, file, line)| SourceFrame {
            function: function.into(),
            file: file.map(Into::into),
            line,
        });
    let build_id = prop::option::of(vec(any::<u8>(), 1..21));
    ("/[aé]{1,2}", build_id, any::<[u64; 3]>(), vec(frame, 0..4)).prop_map(
        |(path, build_id, [offset, start, end], frames)| Place {
            file: Arc::new(MappedFile {
                path: Path::new(&path).into(),
                build_id: build_id.map(Into::into),
            }),
            offset,
            mapped: start..end,
            frames,
        },
    )
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(2019), failure_persistence: None, ..Config::default() })]

    #[test]
    fn values_read_back(time: i64, values: Vec<(u8, i64)>) {
        let (packet, mut read) = (encode_values(Timestamp(time), &values), Vec::new());
        read_values(&mut body(&packet, Type::Values), |at, id, value| read.push((at.0, id, value))).unwrap();
        prop_assert_eq!(read, Vec::from_iter(values.iter().map(|(id, value)| (time, i64::from(*id), *value))));
    }

    #[test]
    fn notes_read_back(text: String, period_us: u64, counters: Vec<u8>, switches: Option<bool>, stacks: Option<bool>) {
        for note in [Note::Refused(text), Note::Select { period_us, counters }, Note::Trace { switches, stacks }] {
            prop_assert_eq!(Note::read(&mut body(&note.encode(), Type::Note)).unwrap(), note);
        }
    }

    #[test]
    fn activities_read_back_in_any_order_of_time(
        events in vec((0..9_usize, task(), task(), 0..1_i64 << 60, any::<u32>(), "[a-zé ]{0,15}", vec(address(), 1..=MAX_DEPTH)), 1..8),
    ) {
        let (mut writer, mut written, mut read) = (ActivityWriter::default(), Vec::new(), Vec::new());
        for (code, task, parent, time, amount, name, stack) in &events {
            let (time, until) = (Timestamp(*time), Timestamp(time + i64::from(*amount)));
            let activity = [
                Activity::Named(name),
                Activity::Forked(*parent),
                Activity::Executed,
                Activity::Ran(until, Departure::Slept),
                Activity::Ran(until, Departure::Preempted),
                Activity::Ran(until, Departure::Stayed),
                Activity::Sampled(stack, Cost::Sample),
                Activity::Sampled(stack, Cost::PageFaults((*amount).into())),
                Activity::Sampled(stack, Cost::Wait((*amount).into())),
            ][*code];
            writer.add(*task, time, activity);
            written.push(format!("{task:?} {time} {activity:?}"));
        }
        let mut packet = Vec::new();
        writer.flush(Type::Activity, &mut packet);
        let visit = |task: Task, time: Timestamp, activity: Activity<'_>| read.push(format!("{task:?} {time} {activity:?}"));
        read_activities(&mut body(&packet, Type::Activity), visit).unwrap();
        prop_assert_eq!(read, written);
    }

    #[test]
    fn places_read_back_with_the_names_of_earlier_packets(packets in vec(vec((address(), place()), 1..5), 1..5)) {
        let (mut writer, mut reader) = (PlaceWriter::default(), PlaceReader::default());
        for places in packets {
            for (address, place) in &places {
                writer.add(*address, place);
            }
            let (packet, mut read) = (writer.take_packet(), Vec::new());
            reader.read(&mut body(&packet, Type::Places), |address, place| read.push((address, place))).unwrap();
            prop_assert_eq!(read, places);
        }
    }
}
