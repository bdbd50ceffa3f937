//! The preloaded library changes nothing in a program that has no Arm NN, or one that it does not know.

mod awkward;

use std::process::{Command, Stdio};

use crate::support::*;

/// A program's status and both its outputs.
fn outcome(command: &mut Command) -> (Option<i32>, String, String) {
    let finished = Piped::spawn(command.stdout(Stdio::piped())).finish();
    (finished.status.code(), finished.out, finished.errors)
}

/// Runs a program bare and under `exec`, and returns what it prints, which must be the same.
#[track_caller]
fn unchanged(program: &[&str]) -> String {
    let name = unique_name();
    let _console = gatorscope::net::Address::Padded(name.clone())
        .listen()
        .unwrap();
    let bare = outcome(Command::new(program[0]).args(&program[1..]));
    assert_eq!(
        outcome(
            Command::new(BINARY)
                .args(["exec", "--timeline", "-n", &name, "--"])
                .args(program)
        ),
        bare
    );
    bare.1
}

fn compile(scratch: &Scratch, source: &str, flags: &[&str]) -> String {
    let program = scratch.path("program");
    output(
        Command::new("g++")
            .args([&scratch.write("program.cpp", source), "-o", &program])
            .args(flags),
    );
    program
}

#[test]
fn a_shell_script_has_the_same_output_status_limits_and_descriptors() {
    let script = "echo out; echo errors >&2; ulimit -n; ls /proc/self/fd; grep -E 'SigBlk|SigIgn' /proc/self/status; exit 3";
    let bare = unchanged(&["sh", "-c", script]);
    let launched = run(&["-n", &unique_name(), "--json", "--", "sh", "-c", script]);
    assert_eq!(
        (
            launched.status.code(),
            launched.errors.replace("errors\n", "")
        ),
        (Some(3), bare)
    );
}

#[test]
fn the_library_comes_after_the_users_own_and_brings_no_other() {
    let libraries = |command: &mut Command| {
        let maps = output(
            command
                .env("LD_PRELOAD", "libm.so.6")
                .args(["cat", "/proc/self/maps"]),
        );
        let files = maps
            .lines()
            .filter_map(|line| line.rsplit_once('/'))
            .map(|(_, file)| file.to_owned());
        files.collect::<std::collections::BTreeSet<_>>()
    };
    let (bare, preloaded) = (
        libraries(&mut Command::new("env")),
        libraries(Command::new(BINARY).args(["exec", "-n", &unique_name()])),
    );
    let added: Vec<_> = preloaded.difference(&bare).collect();
    assert!(
        preloaded.contains("libm.so.6")
            && matches!(added[..], [ours] if ours.starts_with("libgatorscope-")),
        "{added:?}"
    );
}

#[test]
fn no_preload_leaves_the_environment_alone() {
    let script = r#"echo "[$LD_PRELOAD$ASAN_OPTIONS$GATORSCOPE_SOCKET]""#;
    let launch = |options: &[&str]| {
        run(&[
            &["-n", &unique_name(), "--json"],
            options,
            &["--", "sh", "-c", script],
        ]
        .concat())
    };
    assert_eq!(launch(&["--no-preload"]).errors, "[]\n");
    assert!(launch(&[]).errors.contains("libgatorscope-"));
}

#[test]
fn a_child_that_outlives_us_starts_programs_without_a_word_from_the_loader() {
    let scratch = Scratch::new();
    let script = format!(
        "(while kill -0 $PPID; do sleep 0.01; done 2>&-; env echo alive) >{} 2>&1 &",
        scratch.path("late")
    );
    succeed(&["-n", &unique_name(), "--", "sh", "-c", &script]);
    let late = eventually("it speaks", || {
        std::fs::read_to_string(scratch.path("late"))
            .ok()
            .filter(|text| text.ends_with("alive\n"))
    });
    assert_eq!(late, "alive\n");
}

#[test]
fn a_cache_that_cannot_hold_the_library_is_passed_over_or_named() {
    let scratch = Scratch::new();
    let with = |temporary: &str| {
        let mut command = Command::new(BINARY);
        command
            .env("XDG_CACHE_HOME", scratch.path("my cache"))
            .env("TMPDIR", temporary);
        outcome(command.args([
            "-n",
            &unique_name(),
            "--json",
            "--",
            "printenv",
            "LD_PRELOAD",
        ]))
    };
    assert!(
        with(&scratch.path(""))
            .2
            .starts_with(&scratch.path("gatorscope-"))
    );
    let (status, _, errors) = with("/dev/null");
    assert!(
        status == Some(1) && errors.contains("my cache") && errors.contains("--no-preload"),
        "{errors}"
    );
}

#[test]
#[ignore = "needs g++ and Python"]
fn python_static_and_sanitised_programs_behave_as_without_it() {
    let python = "import socket, subprocess
server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(server.getsockname())
subprocess.run(['echo', 'child'], close_fds=True)";
    assert_eq!(unchanged(&["python3", "-c", python]), "child\n");

    let (scratch, source) = (
        Scratch::new(),
        "#include <cstdio>\nint main() { std::puts(\"hello\"); return 4; }",
    );
    assert_eq!(
        unchanged(&[&compile(&scratch, source, &["-static"])]),
        "hello\n"
    );
    let sanitised = compile(&scratch, source, &["-fsanitize=address"]);
    assert_eq!(unchanged(&[&sanitised]), "hello\n");
    assert_eq!(
        unchanged(&["env", "ASAN_OPTIONS=detect_leaks=0", &sanitised]),
        "hello\n"
    );
}

#[test]
#[ignore = "needs g++ and Python"]
fn an_unknown_arm_nn_is_left_alone_and_its_exceptions_pass_through() {
    let (scratch, source) = (Scratch::new(), project("tests/programs/unknown_armnn.cpp"));
    let (library, program) = (scratch.path("libarmnn.so"), scratch.path("program"));
    output(Command::new("g++").args(["-DLIBRARY", "-shared", "-fPIC", &source, "-o", &library]));
    output(Command::new("g++").args([&source, &library, "-o", &program]));
    assert_eq!(unchanged(&[&program]), "caught no device; untouched\n");
    let out = succeed(&["-n", &unique_name(), "--timeline", "--", &program]);
    assert!(
        out.contains(
            "does not recognise (it is older than 20.08, or linked with -Bsymbolic), so nothing in it was changed"
        ),
        "{out}"
    );
}

#[test]
#[ignore = "needs g++"]
fn a_plug_ins_constructor_can_wait_for_a_thread_that_makes_the_first_socket() {
    let scratch = Scratch::new();
    let plug_in = "#include <sys/socket.h>\n#include <thread>
        static void* work(void*) { socket(AF_UNIX, SOCK_STREAM, 0); return nullptr; }
        __attribute__((constructor)) static void start() {
            pthread_t thread; pthread_create(&thread, nullptr, work, nullptr); pthread_join(thread, nullptr); }";
    let library = scratch.path("plug-in.so");
    std::fs::rename(compile(&scratch, plug_in, &["-shared", "-fPIC"]), &library).unwrap();
    let host = "#include <dlfcn.h>\n#include <cstdio>
        int main(int, char** argv) { std::puts(dlopen(argv[1], RTLD_NOW) ? \"loaded\" : dlerror()); }";
    assert_eq!(
        unchanged(&[&compile(&scratch, host, &[]), &library]),
        "loaded\n"
    );
}
