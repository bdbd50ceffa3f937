//! Recordings that are joined with `cat`, and recordings with holes.

use gatorscope::capture::pcapng::Writer;
use gatorscope::engine::Record;
use gatorscope::model::{Arrival, Channel, Closer, ConnId, Connection, Direction};
use gatorscope::wire::setup::{Message, Offer};

use super::frames::{messages, polled, summary};
use crate::annotate::{definition, greeting, value};
use crate::support::*;

const AT: Arrival = Arrival(1);

/// A recording of connections that each send `bytes`. The last is left open unless `is_closed`.
fn recording(channel: Channel, bytes: &[u8], connections: u32, is_closed: bool) -> Vec<u8> {
    let (mut writer, connection) = (
        Writer::new(Vec::new()).unwrap(),
        &Connection::new(channel, "peer"),
    );
    for conn in (0..connections).map(ConnId) {
        writer
            .write(&Record::Open {
                conn,
                at: AT,
                connection,
            })
            .unwrap();
        writer
            .write(&Record::data(conn, AT, Direction::In, bytes))
            .unwrap();
        if is_closed || conn.0 + 1 < connections {
            writer
                .write(&Record::Close {
                    conn,
                    at: AT,
                    by: Closer::Peer,
                })
                .unwrap();
        }
    }
    std::mem::take(writer.get_mut())
}

#[test]
fn each_keeps_its_own_targets_even_when_exported_again() {
    let streams = [
        (Channel::ApcData, [summary(), polled(0, 5)].concat()),
        (
            Channel::DriverSetup,
            Message::Counters(vec![Offer {
                name: b"a",
                cores: -1,
            }])
            .encode(),
        ),
        (
            Channel::Annotate,
            [greeting(1, 1), definition("x"), value(0, 0, 5)].concat(),
        ),
    ];
    for (channel, bytes) in streams {
        for is_closed in [true, false] {
            let (scratch, one) = (Scratch::new(), recording(channel, &bytes, 1, is_closed));
            let alone = report(&[scratch.write("one", &one)]).remove(0);
            let joined = report(&[scratch.write("three", one.repeat(3))]);
            assert_eq!(joined.len(), 3, "{channel:?}");
            assert!(
                joined
                    .iter()
                    .all(|target| target["counters"] == alone["counters"]),
                "{channel:?}"
            );

            succeed(&[
                "export",
                &scratch.path("three"),
                "-o",
                &scratch.path("again.pcapng"),
            ]);
            assert_eq!(
                report(&[scratch.path("again.pcapng")]),
                joined,
                "{channel:?}"
            );
        }
    }
}

#[test]
fn one_recording_of_several_sections_keeps_its_one_target() {
    let long = recording(
        Channel::Annotate,
        &[greeting(1, 1), definition("x"), value(0, 0, 1)].concat(),
        1100,
        true,
    );
    let [target] = &report(&[Scratch::new().write("long", long)])[..] else {
        panic!()
    };
    assert_eq!(target["counters"][0]["raw_sum"], 1100);
}

#[test]
fn the_finding_for_missing_packets_counts_every_hole() {
    let (mut writer, conn) = (Writer::new(Vec::new()).unwrap(), ConnId(0));
    writer
        .write(&Record::Open {
            conn,
            at: AT,
            connection: &Connection::new(Channel::Annotate, "peer"),
        })
        .unwrap();
    writer
        .write(&Record::data(
            conn,
            AT,
            Direction::In,
            &[greeting(1, 1), definition("x")].concat(),
        ))
        .unwrap();
    for packets in [1424, 2_361_125] {
        writer.write(&Record::Missing { at: AT, packets }).unwrap();
        writer
            .write(&Record::data(conn, AT, Direction::In, &value(0, 0, 1)))
            .unwrap();
    }
    let ours = report(&[Scratch::new().write("holes", writer.get_mut())]).remove(0);
    assert!(
        matches!(messages(&ours)[..], [said] if said.contains("2362549 packets")),
        "{ours}"
    );
}
