//! A write destroys neither its input nor, before the new one is whole, the old output.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::process::{Child, ChildStdin, Command, Stdio};

use nix::sys::signal::Signal;

use crate::support::packets::{capture, hello};
use crate::support::*;

const CAPTURE_FILES: [&str; 4] = ["0000000000", "captured.xml", "events.xml", "session.xml"];

fn names(folder: &str) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn mode(path: &str) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

/// A folder with the values of `counters-20.08`.
fn apc(scratch: &Scratch, name: &str) -> String {
    succeed(&[
        "export",
        &dumps("counters-20.08")[0],
        "-o",
        &scratch.path(name),
    ]);
    scratch.path(name)
}

/// An export that has read and written much, and waits for more.
fn export_under_way(mut command: Command, out: &str) -> (Child, ChildStdin) {
    command.args(["export", "/dev/stdin", "-o", out, "--force"]);
    let mut export = command
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = export.stdin.take().unwrap();
    input
        .write_all(&[hello(), capture(1, &[(4, 1)]).repeat(200_000)].concat())
        .unwrap();
    (export, input)
}

#[test]
fn replacing_a_capture_touches_only_its_own_files() {
    let (scratch, [other, _]) = (Scratch::new(), dumps("backend-counters-23.08"));
    symlink("run.apc", scratch.path("latest.apc")).unwrap();
    let folder = apc(&scratch, "run.apc");
    let notes = scratch.write("run.apc/notes.txt", "mine");

    for out in ["../latest.apc/", "../latest.apc", ".", "../run.apc/."] {
        scratch.write("run.apc/0000000000", "old");
        scratch.write("run.apc/counters.xml", "of the old capture");
        let arguments = ["export", &other, "-o", out, "--format", "apc", "--force"];
        let finished =
            Piped::spawn(Command::new(BINARY).args(arguments).current_dir(&folder)).finish();

        assert!(finished.status.success(), "{out}: {}", finished.errors);
        assert_eq!(
            names(&folder),
            [
                "0000000000",
                "captured.xml",
                "events.xml",
                "notes.txt",
                "session.xml"
            ]
        );
        assert_eq!(
            super::values(&report(&[&folder])),
            super::values(&report(&[&other]))
        );
        assert!(read(&notes) == b"mine" && fs::read_link(scratch.path("latest.apc")).is_ok());
    }
    assert!(fail(&["export", &other, "-o", &scratch.path("latest.apc/")], 1).contains("--force"));
}

#[test]
fn an_output_that_is_a_link_is_written_where_it_leads() {
    let (scratch, [dump, _]) = (Scratch::new(), dumps("counters-20.08"));
    scratch.write("old.csv", "old");
    for (link, target) in [
        ("a.csv", "old.csv"),
        ("b.csv", "new.csv"),
        ("c.apc", "new.apc"),
    ] {
        symlink(target, scratch.path(link)).unwrap();
        succeed(&["export", &dump, "-o", &scratch.path(link), "--force"]);
        assert!(fs::read_link(scratch.path(link)).is_ok(), "{link}");
    }
    assert!(
        ["old.csv", "new.csv"]
            .iter()
            .all(|name| read(scratch.path(name)).starts_with(b"time_ns,"))
    );
    assert_eq!(names(&scratch.path("new.apc")), CAPTURE_FILES);
}

#[test]
fn a_replaced_file_keeps_its_mode_and_a_new_one_has_the_usual() {
    let (scratch, [dump, _]) = (Scratch::new(), dumps("counters-20.08"));
    let (folder, file) = (apc(&scratch, "run.apc"), scratch.path("run.csv"));
    let data = format!("{folder}/0000000000");
    succeed(&["export", &dump, "-o", &file]);
    fs::create_dir(scratch.path("usual")).unwrap();
    let (usual_folder, usual_file) = (
        mode(&scratch.path("usual")),
        mode(&scratch.write("usual/file", "")),
    );
    assert_eq!(
        [&folder, &data, &file].map(|path| mode(path)),
        [usual_folder, usual_file, usual_file]
    );

    for (path, mode) in [(&folder, 0o700), (&data, 0o660), (&file, 0o600)] {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
    for out in [&folder, &file] {
        succeed(&["export", &dump, "-o", out, "--force"]);
    }
    assert_eq!(
        [&folder, &data, &file].map(|path| mode(path)),
        [0o700, 0o660, 0o600]
    );
}

#[test]
fn no_input_is_replaced_under_any_of_its_names() {
    let scratch = Scratch::new();
    let [target, host] =
        [0, 1].map(|side| scratch.write(&side.to_string(), read(&dumps("counters-20.08")[side])));
    let folder = apc(&scratch, "run.apc");
    let [data, events] = ["0000000000", "events.xml"].map(|name| format!("{folder}/{name}"));
    let [hard, soft, linked] = ["hard", "soft", "linked.apc/"].map(|name| scratch.path(name));
    fs::hard_link(&target, &hard).unwrap();
    symlink(&host, &soft).unwrap();
    symlink(&folder, scratch.path("linked.apc")).unwrap();
    let contents = || [&target, &host, &data, &events].map(read);
    let before = contents();

    let cases: [(&[&str], &str, &str); 8] = [
        (&[&target, &host], &host, "csv"),
        (&[&target, &host], &hard, "csv"),
        (&[&target, &host], &soft, "pcapng"),
        (&[&folder], &data, "csv"),
        (&[&folder], &events, "csv"),
        (&[&folder], &linked, "apc"),
        (&[&data], &events, "csv"),
        (&[&data], &folder, "apc"),
    ];
    for (inputs, out, format) in cases {
        let arguments = [
            &["export"],
            inputs,
            &["-o", out, "--format", format, "--force"],
        ]
        .concat();
        assert!(
            fail(&arguments, 2).contains("is the input"),
            "{arguments:?}"
        );
    }
    let appending = fs::File::options().append(true).open(&target).unwrap();
    let finished = Piped::spawn(
        Command::new(BINARY)
            .args(["export", &target, "-o", "-"])
            .stdout(appending),
    )
    .finish();
    assert!(finished.errors.contains("is the input"));
    assert!(contents() == before);

    succeed(&["export", &folder, "-o", &format!("{folder}/samples.csv")]);
}

#[test]
fn the_console_does_not_replace_the_file_that_it_has_open() {
    let scratch = Scratch::new();
    let folder = apc(&scratch, "run.apc");
    let contents =
        || CAPTURE_FILES.map(|name| fs::metadata(format!("{folder}/{name}")).unwrap().ino());
    let before = contents();

    let mut terminal = Terminal::run(&[BINARY, "open", &folder], 200, 24);
    terminal
        .shows("╭ Charts")
        .press(&format!(":export {folder} --force\r"))
        .shows("0000000000 is the input");
    terminal
        .press(&format!(":save {folder}/events.xml --force\r"))
        .shows("events.xml is the input");
    assert_eq!(contents(), before);
}

#[test]
fn however_an_export_is_ended_the_old_output_stays_and_nothing_else() {
    let scratch = Scratch::new();
    let (folder, file) = (apc(&scratch, "old.apc"), scratch.write("old.csv", "mine"));
    let state = || {
        (
            names(&scratch.path("")),
            names(&folder),
            read(&file),
            read(format!("{folder}/0000000000")),
        )
    };
    let before = state();

    for out in ["old.csv", "old.apc", "new.csv", "new.apc"] {
        for (signal, status) in [(Signal::SIGINT, Some(1)), (Signal::SIGKILL, None)] {
            let (mut export, _still_open) =
                export_under_way(Command::new(BINARY), &scratch.path(out));
            send_signal(export.id(), signal);
            let ended = eventually("the export ends", || export.try_wait().unwrap());
            assert!(
                ended.code() == status && state() == before,
                "{out} after {signal}"
            );
        }
    }
}

#[test]
fn an_export_under_nohup_outlives_a_hang_up() {
    let (scratch, mut nohup) = (Scratch::new(), Command::new("nohup"));
    nohup.arg(BINARY);
    let (mut export, mut input) = export_under_way(nohup, &scratch.path("out.csv"));
    send_signal(export.id(), Signal::SIGHUP);
    input
        .write_all(&capture(1, &[(4, 1)]).repeat(200_000))
        .unwrap();
    drop(input);

    assert!(export.wait().unwrap().success());
    assert_eq!(
        memchr::memchr_iter(b'\n', &read(scratch.path("out.csv"))).count(),
        400_001
    );
}
