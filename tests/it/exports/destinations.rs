//! An output holds only its own bytes, in the format that its name promises.

use std::process::Command;

use crate::support::*;

/// Runs a shell command in `scratch`, in which `$0` is gatorscope and `$1` is a capture.
fn shell(scratch: &Scratch, line: &str) -> Finished {
    let mut shell = Command::new("bash");
    shell.args(["-c", line, BINARY, &data("format-1.pcapng")]);
    shell
        .current_dir(scratch.path(""))
        .stdout(std::process::Stdio::piped());
    Piped::spawn(&mut shell).finish()
}

fn record(scratch: &Scratch, destination: &str) -> Finished {
    let name = unique_name();
    shell(
        scratch,
        &format!("$0 -n {name} --force -w {destination} -- echo hello"),
    )
}

#[test]
fn a_recording_is_refused_where_text_is_printed() {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink("/dev/stdout", scratch.path("link")).unwrap();
    for destination in [
        "-",
        "/dev/stdout",
        "/dev/fd/1",
        "/proc/self/fd/1",
        "link",
        "/dev/stderr",
        "/dev/fd/3 3>&1",
        "/dev/stdout --json",
        "/dev/stdout >out",
        "run.pcapng >run.pcapng",
    ] {
        let refused = record(&scratch, destination);
        assert!(
            refused.status.code() == Some(2)
                && refused.out.is_empty()
                && refused.errors.contains("where text is printed too"),
            "{destination}: {}",
            refused.errors
        );
    }
    for destination in ["/dev/stdout", "/dev/tty"] {
        let mut terminal = Terminal::start(&["-n", &unique_name(), "-w", destination]);
        assert_eq!(terminal.shows("-w cannot record").exit_code(), 2);
    }
}

#[test]
fn a_recording_can_have_a_pipe_of_its_own() {
    let scratch = Scratch::new();
    assert!(record(&scratch, "/dev/null >/dev/null").status.success());
    let name = unique_name();
    let line = format!("$0 -n {name} -w /dev/fd/3 3>&1 >&2 -- echo hello | $0 report --json -");
    let piped = shell(&scratch, &line);
    let report: serde_json::Value = serde_json::from_str(&piped.out).unwrap();
    assert_eq!(
        report["connections"][0]["metadata"]["command"],
        "echo hello"
    );
    assert!(piped.errors.contains("hello"));
}

#[test]
fn every_name_of_the_standard_output_exports_as_a_dash_does() {
    let scratch = Scratch::new();
    let rows = shell(&scratch, "$0 export $1 -o -").out;
    assert!(rows.starts_with("time_ns,"));
    for name in ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"] {
        let line = format!("echo first >out; $0 export $1 -o {name} >>out; cat out");
        assert_eq!(shell(&scratch, &line).out, format!("first\n{rows}"));
    }
    let mixed = shell(&scratch, "$0 export $1 --format pcapng -o /dev/stderr");
    assert!(!mixed.status.success() && mixed.errors.contains("messages would be mixed"));
}

#[test]
fn a_terminal_gets_nothing_binary_and_the_screen_is_never_written_over() {
    let file = data("format-1.pcapng");
    for name in ["-", "/dev/stdout", "/dev/stderr", "/dev/tty"] {
        let mut terminal = Terminal::start(&["export", &file, "--format", "pcapng", "-o", name]);
        assert_eq!(terminal.shows("that format is binary").exit_code(), 2);
    }
    for command in ["save /dev/stdout", "export /dev/tty --format csv"] {
        Terminal::start(&["open", &file])
            .shows("q quit")
            .press(&format!(":{command}\r"))
            .shows("is a terminal");
    }
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let scratch = Scratch::new();
    for (arguments, advice) in [
        ("x.json", "report --json"),
        ("x.JSON --format jsonl", "end it in .jsonl"),
        ("x.json --format layers", "end it in .csv"),
        ("x.Csv --format perfetto", "end it in .pftrace"),
        ("x.pcapng --format csv", "end it in .csv"),
        ("x.csv.gz --format csv", "end it in .csv"),
    ] {
        let refused = shell(&scratch, &format!("$0 export $1 -o {arguments}"));
        assert_eq!(refused.status.code(), Some(2), "{arguments}");
        assert!(refused.errors.contains(advice), "{}", refused.errors);
    }
    for name in ["x.json", "x.csv", "x.pcapng.gz"] {
        assert!(record(&scratch, name).errors.contains("end it in .pcapng"));
    }
    let engine = load(&[data("format-1.pcapng")], HISTORY).into_shared();
    for (verb, advice) in [
        ("export", "end it in .jsonl"),
        ("save", "end it in .pcapng"),
    ] {
        Console::new(&engine, 200, 24)
            .press(&format!(":{verb} {}\r", scratch.path("x.Json")))
            .shows(advice);
    }
    assert!(scratch.files().is_empty());

    for arguments in ["x.JSONL", "x.csv --format layers", "x.txt --format csv"] {
        assert!(
            shell(&scratch, &format!("$0 export $1 -o {arguments}"))
                .status
                .success()
        );
    }
}
