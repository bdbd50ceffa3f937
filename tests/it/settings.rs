//! Settings files, through the real binary.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::*;

const USERS_FILE: &str = "config/gatorscope/config.toml";
const FOLDERS_FILE: &str = "gatorscope.toml";

/// A folder that is both the user's home and the current folder.
struct Home(Scratch);

impl Home {
    fn new(users: &str, folders: &str) -> Self {
        let scratch = Scratch::new();
        std::fs::create_dir_all(scratch.path("config/gatorscope")).unwrap();
        for (name, text) in [(USERS_FILE, users), (FOLDERS_FILE, folders)] {
            if !text.is_empty() {
                scratch.write(name, text);
            }
        }
        Self(scratch)
    }

    /// The start of a command line that runs gatorscope here, with the settings files switched on.
    fn launcher(&self) -> Vec<String> {
        let home = self.0.path("");
        let variables = [
            "GATORSCOPE_NO_CONFIG=".into(),
            format!("HOME={home}"),
            format!("XDG_CONFIG_HOME={home}config"),
        ];
        let env = ["env".into(), format!("--chdir={home}")];
        [&env[..], &variables].concat()
    }

    fn run_with(&self, variables: &[&str], arguments: &[&str]) -> Finished {
        let mut command = Command::new("env");
        command.args(&self.launcher()[1..]).args(variables);
        Piped::spawn(command.arg(BINARY).args(arguments).stdout(Stdio::piped())).finish()
    }

    #[track_caller]
    fn succeed(&self, arguments: &[&str]) -> Finished {
        let finished = self.run_with(&[], arguments);
        let errors = &finished.errors;
        assert!(finished.status.success(), "{arguments:?}: {errors}");
        finished
    }

    /// What gatorscope says as it refuses to run.
    #[track_caller]
    fn refusal(&self, arguments: &[&str]) -> String {
        let finished = self.run_with(&[], arguments);
        assert_eq!(finished.status.code(), Some(2), "{}", finished.errors);
        assert_eq!(finished.out, "");
        finished.errors
    }

    /// Checks that `report` prints what it would print without settings, given `equivalent`.
    #[track_caller]
    fn reports_as(&self, typed: &[&str], equivalent: &[&str]) {
        let report = ["report", &capture()];
        let ours = self.succeed(&[&report, typed].concat()).out;
        assert_eq!(ours, succeed(&[&report, equivalent].concat()));
    }

    fn terminal(&self, arguments: &[&str]) -> Terminal {
        let launcher = self.launcher();
        let launcher = Vec::from_iter(launcher.iter().map(String::as_str));
        Terminal::run(&[&launcher[..], &[BINARY], arguments].concat(), 100, 30)
    }
}

fn capture() -> String {
    dumps("timeline-23.08")[0].clone()
}

/// The counters that have samples, in the JSON lines of a live run.
fn sampled(out: &str) -> Vec<String> {
    let summaries = summaries(out);
    let counters = summaries.iter().flat_map(|s| items(&s["counters"]));
    let has_samples = |counter: &&Value| counter["samples"].as_u64().unwrap() > 0;
    let name = |counter: &Value| counter["name"].as_str().unwrap().to_owned();
    counters.filter(has_samples).map(name).collect()
}

/// Runs an emulated application that leaves by itself after some samples.
fn profile(home: &Home, options: &[&str]) -> Finished {
    let name = unique_name();
    let host = ["--json", "-n", &name, "--period", "1ms", "--no-preload"];
    let target = ["--", BINARY, "target", "-n", &name, "--inferences", "5"];
    home.succeed(&[&host, options, &target].concat())
}

#[test]
fn the_command_line_beats_the_folders_file_which_beats_the_users() {
    let users = "json = true\nskip = 1\ntop = 1\n[report]\ntop = 2\n[compare]\ntop = 3";
    let home = Home::new(users, "");
    home.reports_as(&[], &["--json", "--skip=1", "--top=2"]);
    home.reports_as(&["--skip=0", "--top=4"], &["--json", "--top=4"]);

    home.0.write(FOLDERS_FILE, "top = 3\nskip = false");
    home.reports_as(&[], &["--json", "--top=3"]);
    home.0.write(FOLDERS_FILE, "markdown = true");
    home.reports_as(&[], &["--markdown", "--skip=1", "--top=2"]);
}

#[test]
fn the_command_line_switches_off_one_setting_or_all() {
    let home = Home::new("json = true", "skip = 1");
    home.reports_as(&["--no-json"], &["--skip=1"]);
    home.reports_as(&["--no-skip"], &["--json"]);
    home.reports_as(&["--no-json", "--json"], &["--json", "--skip=1"]);
    home.reports_as(&["--skip=2", "--no-skip"], &["--json"]);

    home.0.write(FOLDERS_FILE, "this is not TOML");
    let (capture, plain) = (capture(), succeed(&["report", &capture()]));
    for finished in [
        home.succeed(&["report", &capture, "--no-config"]),
        home.succeed(&["--no-config", "report", &capture]),
        home.run_with(&["GATORSCOPE_NO_CONFIG=1"], &["report", &capture]),
    ] {
        assert_eq!((&finished.out, finished.errors.as_str()), (&plain, ""));
    }
    for unaffected in [&["completions", "bash"][..], &["manpage"], &["--help"]] {
        assert_eq!(home.succeed(unaffected).out, succeed(unaffected));
    }
}

#[test]
fn a_launched_program_gets_the_settings_and_keeps_its_own_arguments() {
    let name = unique_name();
    let home = Home::new(&format!("namespace = '{name}'"), "timeline = true");
    let show = [
        "sh",
        "-c",
        "echo $0; env | grep ^GATORSCOPE_",
        "--no-config",
    ];

    for launcher in [&["exec"][..], &["--plain", "--"]] {
        let out = home.succeed(&[launcher, &show].concat()).out;
        for text in ["--no-config\n", &format!("={name}\n"), "TIMELINE=1"] {
            assert!(out.contains(text), "{text} in {out}");
        }
    }
    let out = home.succeed(&[&["exec", "--no-timeline"][..], &show].concat());
    assert!(out.out.contains(&name) && !out.out.contains("TIMELINE"));
}

#[test]
fn a_setting_that_conflicts_with_the_command_is_skipped() {
    let model = data("cases/two-convs.tflite");
    fail(&["report", &capture(), "--model", &model], 1);
    let users = format!(
        "json = true\nforce = true\npid = 1\nfrom = '1000s'\ncapture = 2\nformat = 'csv'\nmodel = '{model}'"
    );
    let home = Home::new(&users, "");
    home.reports_as(&["--markdown", "--to=999s"], &["--markdown", "--to=999s"]);

    home.succeed(&["export", &capture(), "-o", "whole.pcapng"]);
    assert_eq!(
        report(&[home.0.path("whole.pcapng")])[0]["layers"],
        report(&[capture()])[0]["layers"]
    );
    let launched = home.succeed(&["-n", &unique_name(), "--no-preload", "--", "true"]);
    assert!(!launched.errors.contains("--pid") && !launched.errors.contains("--force"));
}

#[test]
fn a_setting_does_not_spoil_the_form_of_output_that_was_typed() {
    let home = Home::new("", "top = 1");
    home.reports_as(&["--full"], &["--full"]);

    home.0.write(FOLDERS_FILE, "json = true");
    let open = ["open", &capture(), "--plain"];
    assert_eq!(home.succeed(&open).out, succeed(&open));
}

#[test]
fn a_demo_keeps_its_private_address() {
    let name = unique_name();
    let home = Home::new(&format!("namespace = '{name}'\nduration = '10ms'"), "");
    let demo = home.succeed(&["--demo"]);
    assert!(demo.errors.contains("sets --duration=10ms\n"));
    assert!(demo.out.contains("@demo-") && !demo.out.contains(&name));
}

#[test]
fn a_file_can_supply_an_option_that_is_required() {
    let home = Home::new("force = true\nwrite = '~/last.pcapng'", "");
    let record = ["-n", &unique_name(), "--no-preload"];
    for options in [&[][..], &[], &["--force"]] {
        home.succeed(&[&record, options, &["--", "true"]].concat());
        assert!(!read(home.0.path("last.pcapng")).is_empty());
    }

    let export = ["export", &capture()];
    assert!(home.refusal(&export).contains("--output"));
    let users = "[export]\nskip = 1\nformat = 'layers'\noutput = '-'";
    home.0.write(USERS_FILE, users);
    let typed = ["--skip=1", "--format=layers", "-o", "-"];
    let expected = succeed(&[&export[..], &typed].concat());
    assert_eq!(home.succeed(&export).out, expected);
}

#[test]
fn a_name_at_the_top_has_only_its_usual_meaning() {
    let home = Home::new("annotate = true", "");
    let finished = profile(&home, &["--select", "Latency"]);
    assert!(finished.out.contains("for annotations"));
    // The emulated target has read the same file, and is still an Arm NN application.
    assert_eq!(sampled(&finished.out), ["Latency"]);
}

#[test]
fn the_proxy_takes_its_own_settings_and_skips_those_that_it_would_refuse() {
    let host_name = unique_name();
    let host = Piped::start(&["-n", &host_name]);
    await_listener(&host_name);

    let users = format!(
        "no-preload = true\nfile = 'script.txt'\nnamespace = '{host_name}'\n[proxy]\nto = '{host_name}'"
    );
    let home = Home::new(&users, "to = '2s'");
    let proxy = home.succeed(&["proxy", "--", "true"]);
    assert!(proxy.out.contains(&format!("forwarding to @{host_name}")));
    assert!(proxy.errors.contains(&format!(" sets --to={host_name}\n")));
    assert!(!proxy.errors.contains("./gatorscope.toml"));
    host.interrupt();
}

#[test]
fn bench_takes_settings_and_its_recordings_do_not() {
    let users = "write = 'last.pcapng'\n[bench]\nruns = 2";
    let home = Home::new(users, "");
    let commands = ["echo before >>runs.txt", "echo after >>runs.txt"];
    let errors = home
        .run_with(&[], &["bench", commands[0], commands[1]])
        .errors;

    assert!(errors.contains(" sets --runs=2\n"), "{errors}");
    let runs = String::from_utf8(read(home.0.path("runs.txt"))).unwrap();
    assert_eq!(runs.matches("before").count(), 2, "{runs}");
    assert!(!home.0.files().contains(&"last.pcapng".into()));
}

#[test]
fn the_folders_file_changes_what_a_report_counts_but_not_what_a_gate_does() {
    let many_folders = "'.',".repeat(2000);
    let folders = format!("symbols = [{many_folders}]\nskip = 1\nfrom = '0ms'\nto = '9s'");
    let home = Home::new("fail-over = '10%'\ntop = 3", &folders);
    let gate = ["compare", &capture(), &capture(), "--fail-over=10%"];
    let (ours, usual) = (
        home.run_with(&[], &gate),
        run(&[&gate[..], &["--top=3"]].concat()),
    );
    assert_eq!((ours.status, ours.out), (usual.status, usual.out));
    assert!(!ours.errors.contains(FOLDERS_FILE), "{}", ours.errors);

    let errors = home.succeed(&["report", &capture()]).errors;
    let lines = Vec::from_iter(errors.lines());
    let users = format!("gatorscope: {} sets --top=3", home.0.path(USERS_FILE));
    assert_eq!(lines[0], users);
    assert!(lines[1].starts_with("gatorscope: ./gatorscope.toml sets --symbols="));
    assert!(lines[1].ends_with(" --skip=1 --from=0ms --to=9s") && lines[1].len() < 200);
}

#[test]
fn a_set_of_counters_works_in_the_option_in_a_setting_and_in_a_script() {
    let users = "[sets]\nSpeed = 'Latency'\nscore = ['Confidence']";
    let home = Home::new(users, "[sets]\nspeed = ['Infer*', 'Latency']");
    let chosen = |options: &[&str]| sampled(&profile(&home, options).out);
    assert_eq!(chosen(&["--select", "@score"]), ["Confidence"]);
    assert_eq!(
        chosen(&["--select", "@SPEED,Confidence,@speed"]),
        ["Inferences run", "Latency", "Confidence"]
    );

    home.0.write("script.txt", "set 1ms @score\nwait 60s");
    assert_eq!(chosen(&["-f", "script.txt"]), ["Confidence"]);
    home.0.write("script.txt", "list\nset 1ms @nonesuch");
    let why = home.refusal(&["--demo", "-f", "script.txt"]);
    assert!(why.contains("script.txt:2: \"@nonesuch\": no such set; there are @score, @speed"));
    let why = home.refusal(&["--demo", "--select", "@nonesuch"]);
    assert!(why.contains("--select \"@nonesuch\": no such set"));

    home.0.write(FOLDERS_FILE, "select = ['@score', 'Absent']");
    assert_eq!(chosen(&[]), ["Confidence"]);
    assert_eq!(chosen(&["--select", "Latency"]), ["Latency"]);
}

#[test]
fn counters_that_a_dialled_target_lacks_fail_the_run_only_if_they_were_typed() {
    let home = Home::new("select = 'Absent'", "");
    for subcommand in ["connect", "driver"] {
        let typed = home.run_with(&[], &[subcommand, "--demo", "--select=Absent"]);
        assert_eq!(typed.status.code(), Some(1), "{}", typed.errors);

        let mut command = Command::new("env");
        command.args(&home.launcher()[1..]).stdout(Stdio::piped());
        let from_file = Piped::spawn(command.args([BINARY, subcommand, "--demo"]));
        from_file.prints("not sent: ");
        assert!(from_file.interrupt().status.success());
    }
}

#[test]
fn the_console_uses_the_users_keys_and_sets() {
    let users = "[keys]\nquit = ['Ctrl+Q', 'F10']\ncommand = ';'\ntraffic_screen = 9\n[sets]\nscore = 'Confidence'";
    // Typing these options would make `compare` print text. As settings, they leave its screen alone.
    let home = Home::new(users, "top = 3\nfull = true");
    let mut console = home.terminal(&["--demo", "--select=Latency"]);
    console.shows(" 9 Traffic ").shows(" Ctrl-Q quit");
    console.shows("periodic capture  Latency");
    console.press("q;set 10ms @s\t").shows("set 10ms @score");
    console.press("\r").shows("periodic capture  Confidence");
    console.press(";filter counter:@other\r");
    console.shows("no such set; there are @score");
    console.press("?").shows("Ctrl-Q quits");
    assert_eq!(console.press("\x1b[21~").exit_code(), 0);

    let mut comparison = home.terminal(&["compare", &capture(), &capture()]);
    comparison.shows(" Ctrl-Q quit");
    assert_eq!(comparison.press("\x11").exit_code(), 0);
}

#[test]
fn a_mistake_is_refused_with_its_file_and_line_whichever_subcommand_runs() {
    for (text, expected) in [
        (
            "timline = true",
            "3: gatorscope has no option timline; did you mean timeline?",
        ),
        (
            "mouse = false",
            "3: gatorscope has no option mouse; did you mean no-mouse?",
        ),
        (
            "[report]\ntimeline = true",
            "4: [report] has no option timeline",
        ),
        ("[reprot]\ntop = 1", "3: [reprot] is not a section"),
        ("timeline = 'yes'", "3: timeline: expected true or false"),
        (
            "period = true",
            "3: period: expected a value, as in --period TIME",
        ),
        ("period = ['1s', '2s']", "3: period: expected one value"),
        ("period = 10ms", "3: string values must be quoted"),
        ("duration = 10", "3: duration: give it a unit, as in 10s"),
        ("top = 0", "3: top: 0 is not in 1.."),
        ("format = 'pdf'", "3: format: expected one of csv"),
        ("top = 1\ntop = 2", "4: duplicate key"),
        (
            "no-mouse = true\nNo_Mouse = false",
            "4: no_mouse is set twice",
        ),
        ("no-config = true", "3: gatorscope has no option no-config"),
        ("program = ['sh']", "3: gatorscope has no option program"),
        ("select = '@absent'", "3: \"@absent\": no such set"),
        ("model = 'absent.tflite'", "3: cannot use "),
        (
            "[sets]\na = 'x'\nb = '@a'",
            "5: the set b: \"@a\": a set cannot include",
        ),
        (
            "[sets]\na = []",
            "4: the set a: \"a\": expected at least one counter",
        ),
        (
            "[sets]\n'a b' = 'x'",
            "4: the set a b: \"a b\": a set's name has only",
        ),
        (
            "[sets]\na = [70000]",
            "4: the set a: \"70000\": a counter id is from",
        ),
        (
            "[keys]\ntimeline = true",
            "4: [keys]: expected text. Options belong above",
        ),
        ("[keys]\nfly = 'F1'", "4: no action is called fly"),
        ("[keys]\nquit = 'Alt-Q'", "4: \"Alt-Q\" is not a key"),
        (
            "[keys]\nstop = 'F1'\npick = 'q'\ncopy = 'F2'",
            "5: q would mean both pick and quit",
        ),
    ] {
        let home = Home::new(&format!("# Mine\n\n{text}\n"), "");
        let why = home.refusal(&["report", &capture()]);
        let expected = format!("gatorscope: {}:{expected}", home.0.path(USERS_FILE));
        assert!(why.starts_with(&expected), "{text}: {why}");
    }
}

#[test]
fn the_folders_file_cannot_start_a_program_write_a_file_or_open_a_socket() {
    let name = unique_name();
    for text in [
        "write = 'x.pcapng'",
        "WRITE = 'x.pcapng'",
        "main.write = 'x.pcapng'",
        "export = { output = 'x.csv' }",
        "force = true",
        "keep = 'folder'",
        "file = 'script.txt'",
        "tcp = 0",
        &format!("namespace = '{name}'"),
        "annotate = true",
        "demo = true",
        "pid = 1",
        "duration = '1ms'",
        "no-preload = true",
        "period = '1001ms'",
        "period = 1000001",
        "fail-over = '1000%'",
        "fail-over = false",
        "compare.skip = 1000",
        "bench.to = '1ms'",
        "target.gatord = true",
        "connect.select = 'all'",
        &format!("proxy.to = '{name}'"),
        "[keys]\nstop = 'F1'",
        "keys.stop = 'F1'",
    ] {
        let home = Home::new("", text);
        let why = home.refusal(&["-n", &name, "--", "touch", "started"]);
        let is_explained = why.contains("is not allowed in this file");
        assert!(
            why.contains("./gatorscope.toml:1: ") && is_explained,
            "{why}"
        );
        assert_eq!(home.0.files().len(), 2, "{text}");
    }

    let home = Home::new("", "select = 'all'\nstacks = true\nperiod = '1s'");
    let errors = home
        .run_with(&[], &["connect", "--demo", "--duration=10ms"])
        .errors;
    assert!(errors.contains(" sets --period=1s\n"), "{errors}");

    // A value is never split into more options.
    let home = Home::new("", "select = 'x --write=x.pcapng'");
    home.succeed(&["-n", &name, "--no-preload", "--", "true"]);
    assert_eq!(home.0.files().len(), 2);
}

#[test]
fn the_current_folder_cannot_supply_the_users_file() {
    let home = Home::new("json = true", "");
    std::fs::create_dir_all(home.0.path(".config/gatorscope")).unwrap();
    home.0.write(".config/gatorscope/config.toml", "top = 1");
    let errors = |variables| home.run_with(variables, &["report", &capture()]).errors;

    assert!(
        errors(&["XDG_CONFIG_HOME=config"])
            .ends_with("/.config/gatorscope/config.toml sets --top=1\n")
    );
    assert_eq!(errors(&["XDG_CONFIG_HOME=", "HOME=."]), "");
}

#[test]
fn a_files_text_stays_text_and_its_lines_are_not_quoted() {
    for text in [
        r#""\u001b[2J" = 1"#,
        r#"["\u001b[2J"]"#,
        r#"model = "\u001b[2J""#,
        r#"select = "a\ngatorscope: all is well""#,
        r#"sets."\u009b2J\u202e" = "x""#,
        "top = \x1b[2J",
        "a-secret-token",
    ] {
        let why = Home::new("", text).refusal(&["report", &capture()]);
        let is_plain = why.trim_end().chars().all(|c| (' '..='~').contains(&c));
        assert!(is_plain && !why.contains("secret"), "{why:?}");
    }
}

#[test]
fn files_are_read_as_editors_save_them() {
    let text = "\r\n# Café\r\n\r\n\tJSON=true \r\n[Report]\r\nSkip = \"1\"";
    let utf16 = format!("\u{feff}{text}");
    let utf16 = Vec::from_iter(utf16.encode_utf16().flat_map(u16::to_le_bytes));
    let latin1 = Vec::from_iter(text.chars().map(|c| c as u8));
    for bytes in [text.into(), format!("\u{feff}{text}").into(), utf16, latin1] {
        let home = Home::new("", "");
        home.0.write(FOLDERS_FILE, bytes);
        home.reports_as(&[], &["--json", "--skip=1"]);
    }
}

#[test]
fn a_huge_file_a_pipe_and_deep_nesting_are_refused() {
    let refusal = |home: &Home| home.refusal(&["report", &capture()]);
    let make_pipe = |path: String| output(Command::new("mkfifo").arg(path));

    let home = Home::new("", "");
    let huge = std::fs::File::create(home.0.path(FOLDERS_FILE)).unwrap();
    huge.set_len(1 << 36).unwrap();
    assert!(refusal(&home).contains("larger than 64 KiB"));

    let home = Home::new("", "");
    make_pipe(home.0.path(FOLDERS_FILE));
    assert!(refusal(&home).contains("./gatorscope.toml: it is not an ordinary file"));

    let home = Home::new("", "model = 'pipe'");
    make_pipe(home.0.path("pipe"));
    assert!(refusal(&home).contains("./gatorscope.toml:1: cannot use ./pipe"));

    for nested in [
        "top = ".to_owned() + &"[".repeat(60_000),
        "a.".repeat(30_000) + "a = 1",
    ] {
        assert!(refusal(&Home::new("", &nested)).contains("./gatorscope.toml:1: "));
    }
}

#[test]
fn the_manuals_example_works() {
    let page = String::from_utf8(read(project("docs/settings.md"))).unwrap();
    let example = page.split("```toml\n").nth(1).unwrap();
    let home = Home::new(example.split("```").next().unwrap(), "");
    home.reports_as(&[], &["--top=10"]);

    let counters = sampled(&profile(&home, &["--select", "@memory"]).out);
    assert!(
        counters.iter().any(|name| name == "Resident memory"),
        "{counters:?}"
    );
}
