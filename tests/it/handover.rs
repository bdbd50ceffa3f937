//! Applications outlive consoles: the keeper holds their connections, and the next console takes them back.

mod failures;
mod real;

use std::io::{ErrorKind, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use gatorscope::emulator::armnn::Reporter;
use gatorscope::model::Timestamp;
use gatorscope::net::Address;
use gatorscope::wire::armnn::Layout;
use gatorscope::wire::armnn::timeline::{Message, ThreadIdSize};
use serde_json::Value;
use socket2::Socket;

use crate::support::packets::{self, capture, encoder, hello};
use crate::support::*;

/// A command whose keeper [`keepers`] can find.
fn marked(name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(BINARY);
    command.args(arguments).env("KEPT_FOR", name);
    command.stdout(Stdio::piped());
    command
}

/// The folders in `/proc` of the keepers that [`marked`] commands have started.
fn keepers(name: &str) -> Vec<PathBuf> {
    let mark = format!("KEPT_FOR={name}");
    let is_keeper = |process: &PathBuf| {
        let read = |file| std::fs::read(process.join(file)).unwrap_or_default();
        let environment = read("environ");
        let mut entries = environment.split(|byte| *byte == 0);
        read("comm") == b"gatorscope-keep\n" && entries.any(|entry| entry == mark.as_bytes())
    };
    let processes = std::fs::read_dir("/proc").unwrap();
    let processes = processes.map(|process| process.unwrap().path());
    processes.filter(is_keeper).collect()
}

#[track_caller]
fn await_keepers(name: &str, count: usize) {
    eventually(&format!("there are {count} keepers"), || {
        (keepers(name).len() == count).then_some(())
    });
}

fn console(name: &str, options: &[&str]) -> Piped {
    let arguments = [&["-n", name, "--json"], options].concat();
    let console = Piped::spawn(&mut marked(name, &arguments));
    console.prints("Listening");
    console
}

/// Lets a console see at least one whole inference and a counter's value. Returns its one summary.
fn watch_inferences(name: &str, options: &[&str]) -> Value {
    let console = console(
        name,
        &[
            &["-e", "--select", "Inferences run,Resident memory"],
            options,
        ]
        .concat(),
    );
    console.prints("inference 4").prints("Inferences run=");
    let finished = console.interrupt();
    assert!(
        finished.errors.contains("1 connection handed"),
        "{}",
        finished.errors
    );
    let [summary] = summaries(&finished.out).try_into().unwrap();
    summary
}

fn layer_names(summary: &Value) -> Vec<&str> {
    let layers = items(&summary["layers"]).iter();
    let mut names = Vec::from_iter(layers.map(|layer| layer["name"].as_str().unwrap()));
    names.sort_unstable();
    names
}

/// The findings, without those that a busy machine causes.
fn faults(summary: &Value) -> Vec<&str> {
    let mut kinds = finding_kinds(summary);
    kinds.retain(|kind| !["gap", "lost-records"].contains(kind));
    kinds
}

/// Leaves a keeper with an application that the test plays, and that has sent these bytes.
fn kept(name: &str, sent: &[u8]) -> Socket {
    let first = console(name, &[]);
    let mut application = Address::Padded(name.into()).connect().unwrap();
    application.write_all(sent).unwrap();
    assert!(first.interrupt().errors.contains("1 connection handed"));
    application
}

/// Checks that a new console gets the application's name and counters, and reads `rest` as the end of a capture of 7.
#[track_caller]
fn assert_resumes(name: &str, application: &mut Socket, rest: &[u8]) {
    let console = console(name, &["-e"]);
    console.prints(r#""event":"connected""#);
    application.write_all(rest).unwrap();
    console.prints("Inferences run=7");
    let [summary] = summaries(&console.interrupt().out).try_into().unwrap();
    assert_eq!(
        summary["process"],
        report(&dumps("counters-20.08"))[0]["process"]
    );
    assert_eq!(counter(&summary, "Inferences run")["raw_sum"], 7);
    assert_eq!(faults(&summary), [""; 0]);
}

fn seven() -> Vec<u8> {
    capture(1, &[(4, 7)])
}

#[test]
fn each_new_console_gets_the_application_back_and_its_recording_stands_alone() {
    for order in [&[][..], &["--big-endian"]] {
        let (name, scratch) = (unique_name(), Scratch::new());
        let starter = console(&name, &[]);
        let mut application = Piped::start(&[&["target", "-n", &name], order].concat());
        starter.prints(r#""event":"directory""#);
        starter.interrupt();

        let mut seen = Vec::new();
        for nth in 0..3 {
            let recording = scratch.path(&format!("{nth}.pcapng"));
            let live = watch_inferences(&name, &["--timeline", "-w", &recording]);
            assert_eq!(live["process"], "toy-network");
            assert_eq!(live["pid"], application.child.id());
            assert_eq!(faults(&live), [""; 0]);
            assert!(
                layer_names(&live)
                    .iter()
                    .any(|name| name.contains("Conv2D"))
            );
            assert!(counter(&live, "Resident memory")["raw_max"].as_u64() > Some(0));

            let [recorded] = report(&[recording]).try_into().unwrap();
            for field in ["metadata", "counters", "networks", "layers", "findings"] {
                assert_eq!(recorded[field], live[field], "{field}");
            }
            seen.push(layer_names(&live).join(" "));
        }
        assert_eq!(seen, [seen[0].as_str(); 3]);

        await_keepers(&name, 1);
        assert_eq!(application.child.try_wait().unwrap(), None);
        drop(application);
        await_keepers(&name, 0);
    }
}

#[test]
fn a_key_switches_the_timeline_on_after_the_handover() {
    let name = unique_name();
    let mut first = Terminal::start(&["-n", &name]);
    first.shows("Listening");
    let _application = Piped::start(&["target", "-n", &name]);
    assert_eq!(first.shows("Inferences run").press("q").exit_code(), 0);
    first.shows(&format!("run: gatorscope -n {name}"));

    let mut second = Terminal::start(&["-n", &name]);
    second.shows("toy-network").shows("Inferences run");
    second.press("t3").shows("Conv2D");
}

#[test]
fn a_connection_that_came_over_tcp_is_taken_back_too() {
    let name = unique_name();
    let first = console(&name, &["--tcp", "0"]);
    let listening = first.until(|out| out.contains('\n'));
    let message = json_lines(&listening)[0]["message"].clone();
    let (_, address) = message.as_str().unwrap().rsplit_once(' ').unwrap();
    let mut application = Address::parse_tcp(address, None)
        .unwrap()
        .connect()
        .unwrap();
    application.write_all(&hello()).unwrap();
    first.prints(r#""event":"directory""#);
    first.interrupt();
    assert_resumes(&name, &mut application, &seven());
}

#[test]
fn a_packet_that_spans_the_handovers_arrives_whole() {
    let stream = [hello(), seven()].concat();
    let capture_at = hello().len();
    // Inside the metadata's header and its body, the directory, and the capture's header and its body.
    for cut in [0, 5, 50, 300, capture_at + 3, capture_at + 12] {
        let name = unique_name();
        let mut application = kept(&name, &stream[..cut]);
        application.write_all(&stream[cut..cut + 2]).unwrap();
        assert_resumes(&name, &mut application, &stream[cut + 2..]);
    }
}

fn three_layers() -> Reporter {
    Reporter::new(["in", "work", "out"].map(Into::into).into(), 1)
}

/// When each of the three layers starts and ends.
const TIMES: [(Timestamp, Timestamp); 3] = [
    (Timestamp(0), Timestamp(1)),
    (Timestamp(1), Timestamp(5)),
    (Timestamp(5), Timestamp(6)),
];

fn encode(messages: &[Message<'_>]) -> Vec<u8> {
    let mut encoder = encoder();
    encoder.timeline_messages(messages, ThreadIdSize::Four, 4096);
    encoder.take()
}

fn send(mut application: &Socket, messages: &[Message<'_>]) {
    application.write_all(&encode(messages)).unwrap();
}

/// What an application sends when its timeline is switched on: the timeline directory, and the protocol's words.
fn timeline_start() -> Vec<u8> {
    let header = Layout::TimelineDirectory.header().word().to_le_bytes();
    let mut packets = packets::of("timeline-20.08").into_iter();
    let directory = packets.find(|packet| packet.starts_with(&header));
    [directory.unwrap(), encode(&Reporter::well_known())].concat()
}

#[test]
fn layers_that_were_described_as_they_loaded_keep_their_names_if_the_new_description_is_cut_short()
{
    let (name, scratch) = (unique_name(), Scratch::new());
    let mut reporter = three_layers();
    let loaded = [hello(), timeline_start(), encode(&reporter.structure())];
    let mut application = kept(&name, &loaded.concat());

    // A console that sees no inference does not claim that the network never ran.
    let idle = console(&name, &[]);
    idle.prints(r#""event":"directory""#);
    assert_eq!(faults(&summaries(&idle.interrupt().out)[0]), [""; 0]);

    for nth in 0..2 {
        let recording = scratch.path(&format!("{nth}.pcapng"));
        let console = console(&name, &["--timeline", "-w", &recording]);
        console.prints("timeline on");
        application.write_all(&timeline_start()).unwrap();
        let straddling = reporter.inference(&TIMES).concat();
        send(&application, &straddling[straddling.len() / 2..]);
        // Only the network's entity and its type arrive.
        send(&application, &reporter.structure()[..2]);
        send(&application, &reporter.inference(&TIMES).concat());

        let live = summaries(&console.interrupt().out);
        for summary in [&live[0], &report(&[recording])[0]] {
            assert_eq!(layer_names(summary), ["in", "out", "work"]);
            assert_eq!(
                (faults(summary), &summary["inferences"]),
                (vec![], &1.into())
            );
        }
    }
}

#[test]
fn the_end_of_an_inference_that_began_under_the_last_console_is_not_counted() {
    let name = unique_name();
    let mut application = kept(&name, &hello());
    let console = console(&name, &["--timeline"]);
    console.prints("timeline on");

    let mut reporter = three_layers();
    application.write_all(&timeline_start()).unwrap();
    let straddling = reporter.inference(&TIMES).concat();
    send(&application, &straddling[straddling.len() / 2..]);
    send(&application, &reporter.structure());
    send(&application, &reporter.inference(&TIMES).concat());

    let [summary] = summaries(&console.interrupt().out).try_into().unwrap();
    assert_eq!(faults(&summary), [""; 0]);
    assert_eq!(items(&summary["networks"]).len(), 1);
    assert_eq!(summary["inferences"], 1);
}

#[test]
fn a_timeline_without_the_library_is_not_described_again_unasked() {
    let name = unique_name();
    let mut application = kept(&name, &packets::timeline(&["in", "out"], &[]));
    console(&name, &[]).prints("timeline is now off");
    let mut sent = Vec::new();
    // The console has been killed, so the stream ends here.
    application.read_to_end(&mut sent).unwrap();
    let expected = encoder()
        .bare(Layout::Ack)
        .bare(Layout::DeactivateTimeline)
        .take();
    assert_eq!(sent, expected);
}

#[test]
fn a_console_that_runs_a_program_leaves_the_others_with_their_keepers() {
    let name = unique_name();
    let mut application = kept(&name, &hello());
    let out = succeed(&["-n", &name, "--json", "--", "true"]);
    assert!(!out.contains("taken over"), "{out}");
    assert!(out.contains("holds 1 connection from earlier"), "{out}");
    assert_resumes(&name, &mut application, &seven());
}

#[test]
fn a_console_takes_from_every_keeper_of_its_name_and_of_no_other() {
    let [name, other] = [unique_name(), unique_name()];
    let _applications = [kept(&name, &hello()), kept(&other, &hello())];
    let launcher = console(&name, &["--", "sleep", "600"]);
    let mut second = Address::Padded(name.clone()).connect().unwrap();
    second.write_all(&hello()).unwrap();
    launcher.interrupt();
    await_keepers(&name, 2);

    let console = console(&name, &[]);
    await_keepers(&name, 0);
    assert_eq!(summaries(&console.interrupt().out).len(), 2);
    await_keepers(&other, 1);
}

#[test]
fn a_screen_whose_duration_has_run_out_lets_another_console_take_over() {
    let name = unique_name();
    let mut application = kept(&name, &hello());
    let mut stopped = Terminal::start(&["-n", &name, "--duration", "1ms"]);
    stopped.shows("the capture has stopped");
    assert_resumes(&name, &mut application, &seven());
}

/// Starts a shell script with `exec`. In the script, `$0` is gatorscope and `$1` is the name.
fn exec(name: &str, script: &str) -> Piped {
    let arguments = ["exec", "-n", name, "--", "sh", "-c", script, BINARY, name];
    let program = Piped::with_input(&mut marked(name, &arguments), Stdio::piped());
    program.complains("a background process will hold");
    program
}

const TARGET: &str = r#"exec "$0" target -n "$1""#;

#[test]
fn programs_that_exec_started_without_a_host_run_at_once_and_can_be_attached() {
    let name = unique_name();
    // The emulator runs no inference before it is acknowledged.
    let mut waiting = exec(&name, &format!("read line; {TARGET} --inferences 3"));
    let finished = exec(&name, &format!("{TARGET} --inferences 3")).finish();
    assert_eq!(finished.out, "{\"inferences\":3}\n");
    assert_eq!(keepers(&name).len(), 1);

    // The keeper goes on listening for a program that has yet to connect.
    let _service = exec(&name, TARGET);
    drop(waiting.child.stdin.take());
    assert_eq!(waiting.finish().out, "{\"inferences\":3}\n");

    let summary = watch_inferences(&name, &["--timeline"]);
    assert_eq!(
        (faults(&summary), &summary["process"]),
        (vec![], &"toy-network".into())
    );
}

#[test]
fn a_console_gets_the_name_from_a_keeper_whose_program_has_yet_to_connect() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let mut program = exec(&name, &format!("read line; {TARGET}"));
    // A console that fails to start leaves the keeper listening.
    fail(&["-n", &name, "-w", &scratch.write("old.pcapng", "old")], 1);
    let taken = Address::Padded(name.clone()).listen().unwrap_err();
    assert_eq!(taken.kind(), ErrorKind::AddrInUse);

    await_keepers(&name, 1);
    let console = console(&name, &[]);
    await_keepers(&name, 0);
    drop(program.child.stdin.take());
    console.prints("toy-network");
}

#[test]
fn the_keeper_is_no_child_of_the_program_and_leaves_with_it() {
    let name = unique_name();
    let mut program = exec(&name, "read line");
    await_keepers(&name, 1);
    let stat = std::fs::read_to_string(keepers(&name)[0].join("stat")).unwrap();
    assert_ne!(
        stat.split(' ').nth(3).unwrap(),
        program.child.id().to_string()
    );

    drop(program.child.stdin.take());
    program.finish();
    await_keepers(&name, 0);
    Address::Padded(name).listen().unwrap();
}

#[test]
fn the_keeper_frees_the_name_for_a_gatord_once_its_program_has_connected() {
    let name = unique_name();
    let _service = exec(&name, TARGET);
    let address = Address::Padded(name.clone());
    eventually("the name is free", || address.listen().ok());
    watch_inferences(&name, &["--timeline"]);
}

#[test]
fn a_program_that_connects_after_consoles_have_come_and_gone_can_be_attached() {
    let name = unique_name();
    let mut program = exec(
        &name,
        &format!("read line; {TARGET} --inferences 3; read line"),
    );
    for options in [&[][..], &["--", "sleep", "600"]] {
        let errors = console(&name, options).interrupt().errors;
        assert!(errors.contains("listens for 1 program"), "{errors}");
    }
    // This console takes the name, and then fails to start.
    fail(&["-n", &name, "--pid", "2147483647"], 1);

    let mut application = Address::Padded(name.clone()).connect().unwrap();
    application.write_all(&hello()).unwrap();
    assert_resumes(&name, &mut application, &seven());
    drop(program.child.stdin.take());
    assert_eq!(program.finish().out, "{\"inferences\":3}\n");
    drop(application);
    await_keepers(&name, 0);
}

#[test]
fn a_relay_or_a_proxy_forwards_an_application_that_connected_before_it_started() {
    let (name, far) = (unique_name(), unique_name());
    let _service = exec(&name, TARGET);
    // This console leaves once the application has connected, so that a keeper is sure to hold it.
    watch_inferences(&name, &["--timeline"]);

    for is_relay in [true, false] {
        let host = console(
            &far,
            &[
                "--tcp",
                "0",
                "-e",
                "--timeline",
                "--select",
                "Inferences run",
            ],
        );
        let listening = json_lines(host.until(|out| out.contains('\n')).lines().next().unwrap());
        let (_, port) = listening[0]["message"]
            .as_str()
            .unwrap()
            .rsplit_once(':')
            .unwrap();
        let (arguments, again) = match is_relay {
            true => (
                vec!["relay", port, "-n", &name],
                format!("relay {port} -n {name}"),
            ),
            false => (
                vec!["proxy", "--to", &far, "-n", &name],
                format!("gatorscope -n {name}"),
            ),
        };
        let forwarder = Piped::start(&arguments);
        host.prints("inference 4").prints("Inferences run=");
        let errors = forwarder.interrupt().errors;
        assert!(errors.contains(&again), "{errors}");

        let [summary] = summaries(&host.interrupt().out).try_into().unwrap();
        assert_eq!(summary["process"], "toy-network");
        assert!(
            layer_names(&summary)
                .iter()
                .any(|name| name.contains("Conv2D"))
        );
    }
}

#[test]
fn a_name_too_long_for_a_suffix_is_attached_again() {
    let name = format!("{:x<98}", unique_name());
    let mut application = kept(&name, &hello());
    assert_resumes(&name, &mut application, &seven());
}

#[test]
fn a_relay_switches_on_again_the_timeline_that_an_application_had_switched_on_itself() {
    let name = unique_name();
    let _program = exec(&name, "read line");
    // The preloaded library gives its socket a name.
    let mut application = Socket::new(socket2::Domain::UNIX, socket2::Type::STREAM, None).unwrap();
    let address = |name: String| socket2::SockAddr::unix(format!("\0{name}")).unwrap();
    application.bind(&address(unique_name())).unwrap();
    application
        .connect(&address(format!("{name:\0<107}")))
        .unwrap();
    application.set_read_timeout(Some(PATIENCE)).unwrap();

    let greeting = packets::of("counters-20.08");
    application.write_all(&greeting[0]).unwrap();
    application.read_exact(&mut [0; 16]).unwrap();
    application
        .write_all(&[greeting[1].clone(), timeline_start()].concat())
        .unwrap();

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let _relay = Piped::start(&[
        "relay",
        &listener.local_addr().unwrap().to_string(),
        "-n",
        &name,
    ]);
    let mut replayed = vec![0; hello().len()];
    listener
        .accept()
        .unwrap()
        .0
        .read_exact(&mut replayed)
        .unwrap();
    assert_eq!(replayed, hello());
    let mut commands = [0; 16];
    application.read_exact(&mut commands).unwrap();
    let expected = encoder()
        .bare(Layout::DeactivateTimeline)
        .bare(Layout::ActivateTimeline)
        .take();
    assert_eq!(commands[..], expected);
}
