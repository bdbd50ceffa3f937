//! Keys can be rebound, and everything that names a key follows.

use std::path::Path;

use gatorscope::ui::Keymap;

use crate::support::*;

fn rebound(changes: &[(&str, &str)]) -> Result<Keymap, (usize, String)> {
    let change = |(name, keys): &(&str, &str)| {
        let keys = keys.split_whitespace().map(String::from);
        (name.to_string(), keys.collect())
    };
    let keymap = Keymap::with_changes(&Vec::from_iter(changes.iter().map(change)));
    keymap.map_err(|error| (error.change, error.why))
}

#[test]
fn dispatch_tabs_hints_help_and_sentences_follow_a_replaced_keymap() {
    let engine = load(&dumps("timeline-23.08"), HISTORY).into_shared();
    let mut console = Console::new(&engine, 100, 30);
    let keys = [
        ("layers-screen", "9"),
        ("filter", "Q"),
        ("back", "X"),
        ("prompt-accept", "pagedown"),
        ("mark-range", "M"),
    ];
    console.app.set_keymap(rebound(&keys).unwrap());

    console.shows(" 9 Layers ").press("3").lacks("╭ Latency");
    console.press("9").shows("╭ Latency").shows(" Q filter ");
    console.press("Qnonesuch").shows("PgDn keeps the filter");
    console
        .press("⇟")
        .shows("No layer matches. X clears the filter.");
    console.press("\x1b").shows("No layer matches");
    console.press("X").lacks("No layer matches");
    console.press("c").shows("M chooses a range of a file");
    console
        .press("?")
        .shows("  Q              filter by name")
        .shows("X closes");
}

#[test]
fn the_advice_while_waiting_names_its_key() {
    let name = format!("keymap-{}", std::process::id());
    Terminal::start(&["-n", &name, "--no-preload", "--", "true"]).shows("screen 5 has the log");
}

#[test]
fn two_actions_can_swap_keys_and_an_action_can_have_several() {
    let engine = load(&dumps("timeline-23.08"), HISTORY).into_shared();
    let mut console = Console::new(&engine, 140, 30);
    let keys = [
        ("layers-screen", "2 é"),
        ("charts-screen", "3"),
        ("show-slowest", "Ctrl-W Backspace"),
        ("group-by-kind", "V J"),
    ];
    console.app.set_keymap(rebound(&keys).unwrap());

    console.press("2").shows("╭ Latency").shows(" V by kind ");
    console.press("3").lacks("╭ Latency");
    console.press("é").shows("╭ Latency");
    console.press("?").shows("  V J ");
    // Keys that are too long for their column have a line to themselves.
    console.shows("│  Ctrl-W Backspace     ");
    console.shows("│                 show the slowest inference");
}

#[test]
fn a_change_that_cannot_work_is_refused_with_its_place_in_the_list() {
    let refuses = |keys: &[(&str, &str)], change: usize, text: &str| {
        let (blamed, why) = rebound(keys).unwrap_err();
        assert!(blamed == change && why.contains(text), "{blamed}: {why}");
    };
    let clash = "q would mean both pick and quit in Counters";
    refuses(&[("help", "F1"), ("pick", "q"), ("copy", "F2")], 1, clash);
    refuses(&[("help", "F1"), ("copy", "F2 f1")], 1, "F1 would mean");
    refuses(
        &[("qiut", "F1")],
        0,
        "no action is called qiut; did you mean quit?",
    );
    refuses(&[("quit", "")], 0, "at least one key");
    refuses(&[("prompt-cancel", "q")], 0, "no longer be typed");
    for key in ["alt-x", "ctrl-i", "ctrl-m", "ctrl-up", "qq", "F13"] {
        refuses(&[("quit", key)], 0, "is not a key that can be used");
    }
}

/// The code under `path`, without comments.
fn code_lines(path: &Path) -> Vec<String> {
    if let Ok(folder) = std::fs::read_dir(path) {
        return Vec::from_iter(folder.flat_map(|entry| code_lines(&entry.unwrap().path())));
    }
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().filter(|line| !line.trim().starts_with("//"));
    lines.map(String::from).collect()
}

#[test]
fn sentences_name_actions_that_exist_and_never_a_key() {
    let keymap = Keymap::default();
    let action = regex::Regex::new(r#"([ "(]|\\n)(<[a-z-]+>)"#).unwrap();
    let key = r#""[^"]*(Esc|Enter|Space|Tab) |(Press| press) [a-zA-Z][ ,.]|[Ss]creens? [0-9]"#;
    let key = regex::Regex::new(key).unwrap();

    let mut count = 0;
    for line in ["src/ui", "src/cli"]
        .map(|folder| code_lines(project(folder).as_ref()))
        .concat()
    {
        for found in action.captures_iter(&line) {
            assert_ne!(keymap.say(&found[2]), found[2], "{line}");
            count += 1;
        }
    }
    for line in code_lines(project("src").as_ref()) {
        assert!(!key.is_match(&line), "{line}");
    }
    assert!(count > 50, "{count}");
}
