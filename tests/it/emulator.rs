//! The emulated Arm NN target behaves as the real one does, and no emulated target harms its host.

use std::io::{Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use gatorscope::emulator::armnn::{Emulator, Options, Registry, SelectionHolder, State};
use gatorscope::model::{CounterId, Selection, Timestamp};
use gatorscope::net::{Address, AnnotateSockets};
use gatorscope::wire::Framing;
use gatorscope::wire::armnn::{Layout, Version};

use crate::support::{Piped, dumps, packets, read, unique_name};

fn connected() -> Emulator {
    let mut emulator = Options {
        counters: 5,
        ..Options::default()
    }
    .emulator(Vec::new());
    emulator.connected().unwrap();
    emulator
}

fn of_layout(bytes: &[u8], layout: Layout) -> Vec<&[u8]> {
    Framing::ArmnnLittle
        .packets(bytes)
        .filter(|packet| packet[..4] == layout.header().word().to_le_bytes())
        .collect()
}

#[test]
fn only_the_references_transitions_are_legal() {
    use State::{Active, NotConnected, Uninitialised, WaitingForAck};
    let legal: [(State, &[State]); 4] = [
        (Uninitialised, &[Uninitialised, NotConnected]),
        (NotConnected, &[NotConnected, WaitingForAck]),
        (WaitingForAck, &[WaitingForAck, Active, NotConnected]),
        (Active, &[Active, NotConnected]),
    ];
    for (from, allowed) in legal {
        for (to, _) in legal {
            let mut state = from;
            assert_eq!(
                state.go_to(to).is_ok(),
                allowed.contains(&to),
                "{from:?} to {to:?}"
            );
            assert_eq!(state, if allowed.contains(&to) { to } else { from });
        }
    }
}

#[test]
fn handlers_differ_by_family_and_by_version() {
    let [metadata, capture] = [Layout::Metadata, Layout::PeriodicCapture].map(Layout::header);
    let second = Version::new(2, 0, 0);
    let registry = Registry::from_iter([
        (metadata, Version::ONE, 'a'),
        (capture, Version::ONE, 'b'),
        (capture, second, 'c'),
    ]);
    let found = [
        (metadata, Version::ONE),
        (capture, Version::ONE),
        (capture, second),
        (metadata, second),
    ]
    .map(|(h, v)| registry.get(h, v).copied());
    assert_eq!(found, [Some('a'), Some('b'), Some('c'), None]);
}

#[test]
fn a_selection_is_never_seen_half_set() {
    let holder = SelectionHolder::default();
    let is_reading = AtomicBool::new(true);
    let torn = std::thread::scope(|threads| {
        threads.spawn(|| {
            for number in (1..).take_while(|_| is_reading.load(Ordering::Relaxed)) {
                holder.set(Selection::new(
                    Duration::from_secs(number),
                    [CounterId(number as i64).into()],
                ));
            }
        });

        // Counting changes, not reads, makes sure that the writer is at work meanwhile.
        let (mut changes, mut torn, mut last) = (0, 0, holder.get());
        while changes < 200 {
            let selection = holder.get();
            changes += u32::from(selection != last);
            torn += u32::from(
                selection.ids().map(|id| id.0).sum::<i64>() != selection.period.as_secs() as i64,
            );
            last = selection;
        }
        is_reading.store(false, Ordering::Relaxed);
        torn
    });
    assert_eq!(torn, 0);
}

#[test]
fn metadata_is_repeated_each_second_until_the_ack() {
    let mut emulator = connected();
    emulator
        .receive(&packets::encoder().periodic_selection(10_000, &[4]).take())
        .unwrap();
    for tenth in 0..35 {
        emulator.poll(Timestamp(tenth * 100_000_000), |_| 0);
    }
    let waiting = emulator.take();
    assert_eq!(
        (
            of_layout(&waiting, Layout::Metadata).len(),
            Framing::ArmnnLittle.packets(&waiting).count()
        ),
        (4, 4)
    );

    emulator
        .receive(&packets::encoder().bare(Layout::Ack).take())
        .unwrap();
    emulator.poll(Timestamp(9_000_000_000), |_| 0);
    assert_eq!(
        emulator.take(),
        packets::of("counters-20.08")[1],
        "only the stock directory, as Arm NN sends it"
    );
}

#[test]
fn odd_selections_get_the_echoes_that_arm_nn_gave() {
    let ([real, requests], mut emulator) = (dumps("odd-selections-23.08").map(read), connected());
    for packet in Framing::ArmnnLittle.packets(&requests) {
        emulator.receive(packet).unwrap();
    }
    assert_eq!(
        of_layout(&emulator.take(), Layout::PeriodicSelection),
        of_layout(&real, Layout::PeriodicSelection)
    );
}

#[test]
fn a_target_reads_the_hosts_requests_before_it_closes() {
    for kind in ["--flood 50000", "--flood 500 --timeline", "--inferences 2"] {
        let name = unique_name();
        let listener = Address::Padded(name.clone()).listen().unwrap();
        let target = Piped::start(
            &["target", "-n", &name]
                .into_iter()
                .chain(kind.split(' '))
                .collect::<Vec<_>>(),
        );
        let (mut socket, _) = listener.accept().unwrap();
        socket
            .write_all(&packets::encoder().bare(Layout::Ack).take())
            .unwrap();

        // One request once the handshake is over, and one when the target has sent everything.
        let request = packets::encoder().bare(Layout::DeactivateTimeline).take();
        socket.read_exact(&mut [0; 600]).unwrap();
        socket.write_all(&request).unwrap();
        socket.read_to_end(&mut Vec::new()).expect(kind);
        socket.write_all(&request).expect(kind);
        drop(socket);
        assert!(target.finish().status.success());
    }
}

#[test]
fn an_annotate_flood_reads_its_wake_up_before_it_closes() {
    let name = unique_name();
    let sockets = AnnotateSockets::named(&name);
    let listeners = [&sockets.parent, &sockets.data].map(|address| address.listen().unwrap());
    let target = Piped::start(&["target", "--annotate", "-n", &name, "--flood", "100000"]);
    let [mut parent, mut data] = listeners.map(|listener| listener.accept().unwrap().0);
    for socket in [&mut parent, &mut data] {
        socket.write_all(&[0]).unwrap();
    }

    data.read_to_end(&mut Vec::new()).unwrap();
    drop(data);
    assert!(target.finish().status.success());
    assert_eq!(parent.read(&mut [0]).unwrap(), 0, "it is closed, not reset");
}
