//! Plain mode, as scripts and pipes use it.

mod short;

use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

use gatorscope::net::Address;
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

#[test]
fn events_come_as_they_happen_and_a_summary_at_the_end() {
    let [target, host] = dumps("odd-selections-23.08");
    insta::assert_snapshot!(succeed(&["open", "--full", &target, &host]));
}

#[test]
fn the_echo_has_each_packet_decoded_and_in_hex_before_what_it_caused() {
    let [target, host] = dumps("odd-selections-23.08");
    insta::assert_snapshot!(
        succeed(&["open", "-e", &target, &host])
            .lines()
            .take(125)
            .collect::<Vec<_>>()
            .join("\n")
    );
}

#[test]
fn a_file_runs_for_each_target_and_leaves_the_connection_open() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let host = Piped::start(&[
        "-n",
        &name,
        "-f",
        &scratch.write("f", "a comment\nSET 10000 0 4\nWAIT 50000\n"),
    ]);
    host.prints("Listening");
    let mut targets = [0, 1].map(|_| Piped::start(&["target", "-n", &name]));
    host.until(|out| out.matches("sampling is off").count() == 2);
    assert!(
        targets
            .iter_mut()
            .all(|target| target.child.try_wait().unwrap().is_none())
    );
    let finished = host.interrupt();
    assert!(finished.status.success() && finished.errors.contains("f:1: \"a\": not a command"));
    assert_eq!(
        (
            finished.out.matches("granted 10ms, counters 0 4").count(),
            finished.out.matches("\nTarget ").count()
        ),
        (2, 2)
    );
}

#[test]
fn it_ends_with_its_program_and_with_its_status() {
    let name = unique_name();
    let target = format!("{BINARY} target -n {name} --inferences 3 --big-endian; exit 7");
    let finished = run(&[
        "-n",
        &name,
        "--json",
        "--timeline",
        "--select",
        "inferences*",
        "--period",
        "10ms",
        "--",
        "sh",
        "-c",
        &target,
    ]);
    let [summary] = &summaries(&finished.out)[..] else {
        panic!("{}", finished.out)
    };
    assert_eq!(
        (
            finished.status.code(),
            &counter(summary, "Inferences run")["raw_sum"]
        ),
        (Some(7), &3.into())
    );
    assert_eq!(
        (items(&summary["layers"]).len(), finished.errors.trim()),
        (22, r#"{"inferences":3}"#)
    );
    assert_eq!(
        run(&["-n", &name, "--", "sh", "-c", "kill -9 $$"])
            .status
            .code(),
        Some(137)
    );
    assert!(
        fail(&["-n", &name, "--", "no-such-program"], 1).contains("cannot start no-such-program")
    );
}

#[test]
fn a_target_comes_over_tcp_on_loopback() {
    let host = Piped::start(&["-n", &unique_name(), "--tcp", "0", "--json"]);
    let first = json_lines(&host.until(|out| out.ends_with('\n'))).remove(0);
    let address = first["message"]
        .as_str()
        .unwrap()
        .rsplit(' ')
        .next()
        .unwrap()
        .to_owned();
    assert!(address.starts_with("127.0.0.1:"));
    let sent: Value = serde_json::from_str(&succeed(&[
        "target",
        "--tcp",
        &address,
        "--flood",
        "5000",
        "--counters",
        "600",
    ]))
    .unwrap();
    host.prints(r#""event":"closed""#);
    let summary = summaries(&host.interrupt().out).remove(0);
    assert_eq!(
        Value::from_iter(
            items(&summary["counters"])
                .iter()
                .map(|counter| counter["raw_sum"].clone())
        ),
        sent["sums"]
    );
    assert_eq!(
        (&summary["peer"], finding_kinds(&summary).len()),
        (&Value::Null, 0)
    );
}

#[test]
fn a_slow_pipe_loses_lines_that_it_is_told_of_and_no_samples() {
    let name = unique_name();
    let mut host = Command::new(BINARY)
        .args(["-n", &name, "-e", "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    await_listener(&name);
    let sent: Value =
        serde_json::from_str(&succeed(&["target", "-n", &name, "--flood", "200000"])).unwrap();
    let mut lines = BufReader::new(host.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let before: Vec<_> = lines
        .by_ref()
        .take_while(|line| !line.starts_with(r#"{"event":"closed""#))
        .collect();
    send_signal(host.id(), Signal::SIGINT);
    let (summary, finished) = (
        summaries(&lines.collect::<Vec<_>>().join("\n")).remove(0),
        host.wait_with_output().unwrap(),
    );
    assert_eq!(
        (
            &counter(&summary, "Inferences run")["raw_sum"],
            finished.status.code()
        ),
        (&sent["sums"][4], Some(0))
    );
    let shown = before
        .iter()
        .filter(|line| line.starts_with(r#"{"event":"packet""#))
        .count() as u64;
    let admissions = before
        .iter()
        .filter(|line| line.starts_with(r#"{"event":"dropped""#));
    let dropped: u64 = admissions
        .map(|line| json_lines(line)[0]["lines"].as_u64().unwrap())
        .sum();
    assert!(
        dropped > 0 && shown + dropped == 200_003,
        "{shown} shown, {dropped} dropped"
    );
    assert!(
        String::from_utf8_lossy(&finished.stderr)
            .contains(&format!("{dropped} lines were dropped"))
    );
}

#[test]
fn sigint_ends_it_even_if_its_output_is_never_read() {
    let (name, (_unread, pipe)) = (unique_name(), std::io::pipe().unwrap());
    let host = Piped::spawn(Command::new(BINARY).args(["-n", &name, "-e"]).stdout(pipe));
    await_listener(&name);
    succeed(&["target", "-n", &name, "--flood", "5000"]);
    let finished = host.interrupt();
    assert!(
        finished.status.success() && finished.errors.contains("5002 packets in"),
        "{}",
        finished.errors
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let [dump, _] = dumps("late-activate-23.08");
    for arguments in [
        &["--demo"][..],
        &["open", "-e", &dump],
        &["export", &dump, "-o", "-", "--format", "jsonl"],
    ] {
        let (mut reader, pipe) = std::io::pipe().unwrap();
        let process = Piped::spawn(Command::new(BINARY).args(arguments).stdout(pipe));
        reader.read_exact(&mut [0]).unwrap();
        drop(reader);
        let finished = process.finish();
        assert_eq!(
            (finished.status.code(), finished.errors.as_str()),
            (Some(0), ""),
            "{arguments:?}"
        );
    }
}

#[test]
fn a_taken_name_is_an_error_that_says_who_has_it() {
    let name = unique_name();
    let _holder = Address::Padded(name.clone()).listen().unwrap();
    let errors = fail(&["-n", &name], 1);
    assert!(
        errors.contains(&format!("@{name} is taken, by "))
            && errors.contains("(pid ")
            && errors.contains("-n"),
        "{errors}"
    );
}

#[test]
fn wrong_usage_has_status_2() {
    for arguments in [
        &["--period", "soon"][..],
        &["--select", "70000"],
        &["--memory", "12"],
        &["--tcp", "nowhere"],
        &["-n", ""],
        &["connect"],
        &["app"],
    ] {
        assert!(fail(arguments, 2).contains("error:"));
    }
}

#[test]
fn a_total_from_arm_nn_says_that_its_last_period_is_missing() {
    let [dump, _] = dumps("backend-counters-23.08");
    for arguments in [
        &["report", &dump][..],
        &["report", "--markdown", &dump],
        &["open", &dump],
    ] {
        let text = succeed(arguments);
        let (_, after_totals) = text.split_once("per second").unwrap();
        let (beside_totals, _) = after_totals.split_once("Levels").unwrap();
        assert!(beside_totals.contains("lack the last period"), "{text}");
    }
    Console::new(
        &load(&dumps("counters-20.08"), HISTORY).into_shared(),
        80,
        24,
    )
    .shows("total at least 2 networks");
    let summary = &summaries(&succeed(&["open", "--json", &dump]))[0];
    for connection in [summary, &report(&[dump])[0]] {
        let lacks = |name| &counter(connection, name)["lacks_last_period"];
        assert_eq!(
            [lacks("Inferences run"), lacks("Utilisation")],
            [true, false]
        );
    }
}

#[test]
fn reloads_are_added_up_and_said_to_be() {
    // Arm NN 23.08 loads one model 20 times, and runs each load three times.
    let file = model_capture("reloads-23.08.pcapng.gz");
    let connection = &report(&[&file])[0];
    let [apart @ .., pool] = items(&connection["networks"]) else {
        panic!("{connection}");
    };
    let counts = |network: &Value| {
        [
            &network["loads"],
            &network["runs"],
            &network["steady"]["runs"],
        ]
        .map(|count| count.as_u64().unwrap())
    };
    assert_eq!(Vec::from_iter(apart.iter().map(counts)), [[1, 3, 2]; 16]);
    assert_eq!(counts(pool), [4, 12, 8]);
    assert_eq!(finding_kinds(connection), ["pooled-loads"]);
    assert_eq!(connection["findings"][0]["network"], pool["name"]);

    // The first inference of each load is cold, so that is what `--skip` counts from.
    let warm = &report(&[&file, "--skip", "1"])[0];
    assert_eq!(warm["networks"][16]["runs"], 8);

    let text = succeed(&["report", &file, "--full", "--skip", "2"]);
    assert!(
        text.contains("adds up 4 loads") && text.contains("4 inferences, one of each load: mean"),
        "{text}"
    );
}
