//! Arm NN's layouts, against the reference's numbers and the real runtime's bytes.

use gatorscope::model::Timestamp;
use gatorscope::wire::armnn::encode::Encoder;
use gatorscope::wire::armnn::metadata::Introduction;
use gatorscope::wire::armnn::timeline::{Guid, Message, ThreadIdSize};
use gatorscope::wire::armnn::{
    self, Header, Layout, Version, counters, directory, metadata, timeline,
};
use gatorscope::wire::{ByteOrder, Cut, Framing, Reader};

use crate::support::{captures, dumps, packets, read};

#[test]
fn header_words_split_as_the_reference_says() {
    let header = Header::from_word(472_580_096);
    assert_eq!(
        (
            header.family,
            header.id,
            header.class(),
            header.packet_type()
        ),
        (7, 43, 5, 3)
    );
    for (word, family, id) in [
        (500_000_000, 7, 461),
        (600_000_000, 8, 963),
        (400_000_000, 5, 983),
    ] {
        assert_eq!(Header::from_word(word), Header { family, id });
    }
    let words = Layout::ALL.map(|layout| layout.header().word() >> 16);
    assert_eq!(
        words,
        [
            0, 1, 2, 3, 4, 5, 6, 7, 0x0c00, 0x0c08, 0x0c09, 0x0400, 0x0401
        ]
    );
}

#[test]
fn versions_pack_as_the_reference_says() {
    assert_eq!(
        (Version::ONE.0, Version::new(1, 1, 12).0),
        (4_194_304, 4_198_412)
    );
    assert_eq!(
        (
            Version(4_198_412).to_string(),
            Version(u32::MAX).to_string()
        ),
        ("1.1.12".into(), "1023.1023.4095".into())
    );
}

#[test]
fn a_selection_is_written_in_the_wire_order() {
    let bytes = |order| {
        hex::encode(
            Encoder::new(order)
                .periodic_selection(100_000, &[0, 4])
                .take(),
        )
    };
    assert_eq!(bytes(ByteOrder::Little), "0000040008000000a086010000000400");
    assert_eq!(bytes(ByteOrder::Big), "0004000000000008000186a000000004");
}

#[test]
fn a_timeline_packet_may_carry_a_sequence_number() {
    let packet = packets::words(&[0x0401_0000, 1 << 24 | 12, 77, 1, 5, 0]);
    assert_eq!(Framing::ArmnnLittle.cut(&packet), Cut::Whole(24));
    let r = &mut Reader::quiet(&packet, ByteOrder::Little);
    armnn::header(r).unwrap();
    assert_eq!(
        timeline::message(r, ThreadIdSize::Four),
        Ok(Message::Entity(Guid(5)))
    );
}

/// Decodes a packet and encodes the result.
fn rewritten(packet: &[u8], order: ByteOrder, thread_id: ThreadIdSize) -> Vec<u8> {
    let (r, mut out) = (&mut Reader::quiet(packet, order), Encoder::new(order));
    let header = armnn::header(r).unwrap();
    let uids = |ids: Vec<gatorscope::model::CounterId>| {
        ids.iter().map(|id| id.0 as u16).collect::<Vec<_>>()
    };
    match Layout::of(header).filter(|_| !r.is_empty()) {
        Some(Layout::Metadata) => match metadata::read(r).unwrap() {
            Introduction::Known(metadata) => out.metadata(&metadata),
            other => panic!("{other:?}"),
        },
        Some(Layout::Directory) => out.directory(&directory::read(r).unwrap()),
        Some(Layout::PeriodicSelection) => {
            let selection = counters::periodic_selection(r).unwrap();
            out.periodic_selection(
                selection.period.as_micros() as u32,
                &uids(selection.ids().collect()),
            )
        }
        Some(Layout::JobSelection) => {
            let (object, ids) = counters::job_selection(r).unwrap().unwrap();
            out.job_selection(object, &uids(ids))
        }
        Some(
            layout @ (Layout::PeriodicCapture | Layout::PreJobCapture | Layout::PostJobCapture),
        ) => {
            let (time, job) = counters::capture_head(r, layout != Layout::PeriodicCapture).unwrap();
            out.capture(
                time,
                job.map(|job| (layout, job)),
                std::iter::from_fn(|| counters::capture_value(r).unwrap()),
            )
        }
        Some(Layout::TimelineDirectory) => out.timeline_directory(&timeline::directory(r).unwrap()),
        Some(Layout::TimelineMessages) => {
            let messages: Vec<_> = std::iter::from_fn(|| {
                (!r.is_empty()).then(|| timeline::message(r, thread_id).unwrap())
            })
            .collect();
            out.timeline_messages(&messages, thread_id, 4096)
        }
        _ => out.raw(header, r.peek()),
    }
    .take()
}

#[test]
fn every_real_packet_is_written_back_byte_for_byte() {
    for name in captures() {
        let [target, host] = dumps(&name).map(read);
        let framing = Framing::ArmnnStart.revealed_by(&target).unwrap();
        for packet in framing.packets(&target).chain(framing.packets(&host)) {
            let ours = rewritten(packet, framing.order(), ThreadIdSize::Four);
            if framing.tag(packet) == Layout::TimelineDirectory.header().word() >> 16 {
                // Arm NN's is a word short.
                assert_eq!(ours[8..], [&packet[8..], &[0; 4]].concat(), "{name}");
            } else {
                assert_eq!(ours, packet, "{name}");
            }
        }
    }
}

#[test]
fn what_arm_nn_never_sends_reads_back_in_both_orders() {
    let event = Message::Event {
        time: Timestamp(9),
        thread: 1 << 40,
        guid: Guid(0),
    };
    for order in [ByteOrder::Little, ByteOrder::Big] {
        let mut out = Encoder::new(order);
        out.capture(
            Timestamp(5),
            Some((Layout::PreJobCapture, 1 << 33)),
            [(1, 2), (3, u32::MAX)],
        );
        out.capture(Timestamp(6), Some((Layout::PostJobCapture, 2)), [])
            .timeline_messages(&[event], ThreadIdSize::Eight, 4096);
        let sizes = Framing::armnn(order)
            .packets(&out.bytes)
            .inspect(|packet| assert_eq!(rewritten(packet, order, ThreadIdSize::Eight), *packet));
        assert_eq!(sizes.map(<[u8]>::len).collect::<Vec<_>>(), [36, 24, 36]);
    }
}
