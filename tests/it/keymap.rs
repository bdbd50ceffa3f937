//! Keys can be rebound, and everything that names a key follows.

use std::path::Path;

use crossterm::event::KeyCode;
use gatorscope::ui::Keymap;

use crate::support::*;

fn rebound(keys: &[(&str, char)]) -> Result<Keymap, String> {
    let mut keymap = Keymap::default();
    for (name, key) in keys {
        keymap = keymap.rebind(name, KeyCode::Char(*key).into())?;
    }
    Ok(keymap)
}

#[test]
fn dispatch_tabs_hints_help_and_sentences_follow_a_replaced_keymap() {
    let engine = load(&dumps("timeline-23.08"), HISTORY).into_shared();
    let mut console = Console::new(&engine, 100, 30);
    let keys = [
        ("layers-screen", '9'),
        ("filter", 'Q'),
        ("back", 'X'),
        ("prompt-accept", '!'),
        ("mark-range", 'M'),
    ];
    console.app.set_keymap(rebound(&keys).unwrap());

    console.shows(" 9 Layers ").press("3").lacks("╭ Latency");
    console.press("9").shows("╭ Latency").shows(" Q filter ");
    console.press("Qnonesuch").shows("! keeps the filter");
    console
        .press("!")
        .shows("No layer matches. X clears the filter.");
    console.press("\x1b").shows("No layer matches");
    console.press("X").lacks("No layer matches");
    console.press("c").shows("M chooses a range of it");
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
fn a_clash_or_an_unknown_action_is_refused() {
    let why = |keys| rebound(keys).unwrap_err();
    assert_eq!(why(&[("pick", 'q')]), "q has two meanings in Counters");
    assert_eq!(why(&[("fly", 'x')]), "no key has an action called fly");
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
