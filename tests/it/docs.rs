//! The manual says what the product does. `UPDATE_DOCS=1 cargo test` rewrites its generated parts.

use clap::CommandFactory;
use gatorscope::cli::{self, Cli};
use gatorscope::script::{self, Syntax};
use gatorscope::ui::{self, Keymap};

use crate::imports::Imports;
use crate::support::{project, read, succeed};

fn text(path: &str) -> String {
    String::from_utf8(read(project(path))).unwrap()
}

fn pages() -> Vec<String> {
    let docs = std::fs::read_dir(project("docs"))
        .unwrap()
        .map(|page| format!("docs/{}", page.unwrap().file_name().display()));
    docs.chain(["README.md".into()]).collect()
}

const KEYS_PAGE: &str = "docs/keys-and-commands.md";

fn check_generated(path: &str, name: &str, table: &str) {
    let (page, [start, end]) = (
        text(path),
        ["start", "end"].map(|edge| format!("<!-- {name}: {edge} -->\n")),
    );
    let (before, after) = (
        page.split_once(&start).unwrap().0,
        page.split_once(&end).unwrap().1,
    );
    let fresh = format!("{before}{start}{table}{end}{after}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(project(path), &fresh).unwrap();
    }
    assert!(
        text(path) == fresh,
        "the {name} are out of date; run UPDATE_DOCS=1 cargo test"
    );
}

#[test]
fn the_keys_and_commands_come_from_their_tables() {
    let actions = Keymap::default().actions().into_iter();
    let actions = actions.map(|(name, keys)| format!("| `{name}` | `{}` |\n", keys.join("` `")));
    let actions = format!(
        "| Action | Default keys |\n|---|---|\n{}",
        String::from_iter(actions)
    );
    check_generated("docs/settings.md", "actions", &actions);

    for (name, verbs) in [
        ("commands", &script::VERBS[..]),
        ("console commands", &ui::verbs()),
    ] {
        let row = |syntax: &Syntax| {
            format!(
                "| `{}` | {} |\n",
                format!("{} {}", syntax.verb, syntax.arguments).trim(),
                syntax.meaning
            )
        };
        check_generated(
            KEYS_PAGE,
            name,
            &format!(
                "| Command | What it does |\n|---|---|\n{}",
                verbs.iter().map(row).collect::<String>()
            ),
        );
    }
}

/// Parses each line that runs us, and returns how many there were.
fn check_examples(text: &str) -> usize {
    let lines = text.lines().map(|line| {
        line.trim()
            .replace("cargo run --release -- ", "gatorscope ")
    });
    let commands = lines
        .filter(|line| line.starts_with("gatorscope "))
        .map(|line| {
            let words = shlex::split(line.split("  ").next().unwrap()).unwrap();
            let words = words
                .iter()
                .take_while(|word| !["|", ">", "&"].contains(&word.as_str()));
            cli::command()
                .try_get_matches_from(words)
                .unwrap_or_else(|why| panic!("{line}: {why}"))
        });
    commands.count()
}

/// A page's headings, as GitHub turns them into anchors.
fn anchors(page: &std::path::Path) -> Vec<String> {
    let text = std::fs::read_to_string(page).unwrap();
    let headings = text
        .lines()
        .filter_map(|line| line.strip_prefix('#')?.split_once(' '));
    let anchor = |(_, title): (_, &str)| {
        title
            .to_lowercase()
            .replace(' ', "-")
            .replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    headings.map(anchor).collect()
}

#[test]
fn every_example_in_the_manual_parses_and_every_link_leads_somewhere() {
    let mut examples = 0;
    for page in pages() {
        let text = text(&page);
        examples += text
            .split("```sh\n")
            .skip(1)
            .map(|block| check_examples(block.split("```").next().unwrap()))
            .sum::<usize>();
        let links = text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let mut path = std::path::PathBuf::from(project(&page));
            if !file.is_empty() {
                path.set_file_name(file);
            }
            assert!(path.exists(), "{page}: {link}");
            assert!(
                anchor.is_empty() || anchors(&path).contains(&anchor.into()),
                "{page}: {link}"
            );
        }
        assert!(
            page == "README.md" || self::text("README.md").contains(&page),
            "the README does not list {page}"
        );
    }
    assert!(examples > 20, "{examples}");
}

#[test]
fn every_help_has_an_example_that_parses() {
    let cli = Cli::command();
    for command in cli
        .get_subcommands()
        .filter(|command| !command.is_hide_set())
        .chain([&cli])
    {
        let example = command
            .get_after_help()
            .unwrap_or_else(|| panic!("{}", command.get_name()))
            .to_string();
        assert!(
            check_examples(&example.replace("source <(", "").replace(')', "")) > 0,
            "{example}"
        );
    }
    insta::assert_snapshot!(succeed(&["-h"]));
}

#[test]
fn completions_and_the_manual_page_cover_the_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(succeed(&["completions", shell]).contains("write-size"));
    }
    let page = succeed(&["manpage"]);
    assert!(
        page.contains(".TH gatorscope 1")
            && page.contains("GATORSCOPE EXPORT")
            && !page.contains("KEEP")
    );
}

#[test]
fn modules_import_only_from_those_before_them_and_files_never_in_a_circle() {
    fn sources(path: std::path::PathBuf) -> Vec<String> {
        match std::fs::read_dir(&path) {
            Ok(folder) => folder
                .flat_map(|entry| sources(entry.unwrap().path()))
                .collect(),
            Err(_) => vec![std::fs::read_to_string(path.with_extension("rs")).unwrap()],
        }
    }
    // Each of these uses closes a circle that has yet to be untied.
    let known = [
        ("service::samplers", "service::dispatcher"),
        ("store::history::smooth", "store::stats"),
        ("wire::apc::visitor", "wire::apc::perf_tables"),
        ("wire::apc::visitor", "wire::apc::sideband"),
        ("wire::framing", "wire::profile"),
    ];
    let circle = Imports::of_crate(&project("src")).circle(|user, used| {
        // In the other modules, a file may use its folder's `mod.rs`, often to add methods to the type there.
        let is_strict = ["query", "export", "ui"]
            .iter()
            .any(|top| user.starts_with(top));
        let is_parent = user.starts_with(&format!("{used}::"));
        known.contains(&(user, used)) || is_parent && !is_strict
    });
    assert_eq!(circle, None, "these files import each other in a circle");

    let lib = text("src/lib.rs");
    let layers: Vec<_> = lib
        .lines()
        .filter_map(|line| {
            line.trim_start_matches("pub ")
                .strip_prefix("mod ")?
                .strip_suffix(';')
        })
        .collect();
    for (nth, layer) in layers.iter().enumerate() {
        // The preloaded library is a crate of its own, with its own `host`. Only its contract is in this crate.
        let path = layer.replace("preload", "preload/contract");
        let source = sources(project(&format!("src/{path}")).into()).concat();
        for later in &layers[nth + 1..] {
            assert!(
                !source.contains(&format!("crate::{later}")),
                "{layer} uses {later}"
            );
        }
        assert_eq!(source.contains("clap::"), *layer == "cli");
        assert_eq!(source.contains("tokio::"), *layer == "service");
    }
}
