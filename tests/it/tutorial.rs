//! Runs the tutorial's commands as they stand in its page, and checks the findings that its text relies on.

use std::process::{Command, Stdio};

use crate::support::*;

/// For each command block, groups of words. Each group must share a line, in the page's output and in ours.
const FINDINGS: [&[&[&str]]; 5] = [
    &[],
    &[
        &["50 inferences at"],
        &["The time between inferences is worth a look"],
        &["Memory grew steadily"],
        &["The slowest layer is blur"],
    ],
    &[
        &[
            "CPU between inferences",
            "corrected (inlined)",
            "slow_camera.cpp:27",
            "correct_gamma",
        ],
        &["page faults", "remember", "slow_camera.cpp:42"],
    ],
    &[],
    &[
        &["time between inferences", "faster"],
        &["peak memory", "smaller"],
    ],
];

/// Defines `gatorscope` as the binary under test, on a socket name of its own. `sudo` does nothing,
/// because the packages are installed already.
const PRELUDE: &str = r#"
sudo() { :; }
gatorscope() {
    case $1 in
        -*) "$BINARY" -n "$SOCKET" "$@" ;;
        *) "$BINARY" "$@" ;;
    esac
}
"#;

#[test]
#[ignore = "needs Arm NN and perf"]
fn each_step_of_the_tutorial_finds_what_its_text_claims() {
    let page = String::from_utf8(read(project("docs/tutorial.md"))).unwrap();
    let steps = Vec::from_iter(page.split("```sh\n").skip(1));
    assert_eq!(steps.len(), FINDINGS.len());

    let scratch = Scratch::new();
    std::os::unix::fs::symlink(project("examples"), scratch.path("examples")).unwrap();

    for (step, findings) in steps.into_iter().zip(FINDINGS) {
        let (commands, rest_of_step) = step.split_once("```").unwrap();
        let finished = Piped::spawn(
            Command::new("sh")
                .args(["-ec", &format!("{PRELUDE}{commands}")])
                .env("BINARY", BINARY)
                .env("SOCKET", unique_name())
                .current_dir(scratch.path(""))
                .stdout(Stdio::piped()),
        )
        .finish();
        assert!(finished.status.success(), "{commands}{}", finished.errors);

        for words in findings {
            let has_all = |line: &str| words.iter().all(|word| line.contains(word));
            for text in [rest_of_step, &finished.out] {
                assert!(text.lines().any(has_all), "no {words:?} in:\n{text}");
            }
        }
    }
}
