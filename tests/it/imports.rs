//! Which source files use which, found by reading their paths. A re-export counts as a use of the file that defines
//! the item, and `mod x;` is no use at all. A method call names no path, so it is not seen.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::support::Scratch;

/// A path such as `ui::panes::log`, in segments. The crate's root is the empty one.
type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    /// What each `use` brings into scope, by the name that it has here.
    names: BTreeMap<String, Segments>,
    /// The paths that the file itself uses.
    uses: BTreeSet<Segments>,
}

/// The files of a crate, by their module's path.
pub struct Imports(BTreeMap<Segments, Module>);

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).unwrap()
}

static NOT_CODE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r##"(?s)//[^\n]*|r#".*?"#|'\\?"'|"(\\.|[^"\\])*"|\nmod tests \{.*|mod [a-z_0-9]+;|pub\([^)]*\)"##,
    )
});
static USE: LazyLock<Regex> = LazyLock::new(|| regex(r"(?m)^ *(pub )?use ([^;]+);"));
static PATH: LazyLock<Regex> = LazyLock::new(|| regex(r"[A-Za-z0-9_]+(::[A-Za-z0-9_]+)*"));

fn segments(path: &str) -> Segments {
    let parts = path.split("::").map(str::trim).enumerate();
    let kept = parts.filter(|(nth, part)| !part.is_empty() && (*nth == 0 || *part != "self"));
    kept.map(|(_, part)| part.into()).collect()
}

/// The paths in a tree such as `a::{b, c::{d, e}}`.
fn flatten(tree: &str) -> Vec<String> {
    let mut prefixes = Vec::new();
    let mut paths = Vec::new();
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let text = piece.trim_end_matches(['{', '}', ',']).trim();
        if piece.ends_with('{') {
            prefixes.push(text);
        } else if !text.is_empty() {
            paths.push(prefixes.concat() + text);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

impl Module {
    fn parse(source: &str) -> Self {
        let code = NOT_CODE.replace_all(source, |found: &regex::Captures<'_>| {
            if found[0].starts_with("pub") {
                "pub"
            } else {
                " "
            }
        });
        let mut module = Self::default();
        for statement in USE.captures_iter(&code) {
            for path in flatten(&statement[2]) {
                let (path, alias) = path.split_once(" as ").unwrap_or((&path, &path));
                let name = segments(alias).pop().unwrap();
                module.names.insert(name, segments(path));
                if statement.get(1).is_none() {
                    module.uses.insert(segments(path));
                }
            }
        }
        let body = USE.replace_all(&code, "");
        let paths = PATH.find_iter(&body).map(|path| segments(path.as_str()));
        module.uses.extend(paths);
        module
    }
}

impl Imports {
    /// Reads every file under a crate's `src`.
    pub fn of_crate(src: &str) -> Self {
        let mut imports = Self(BTreeMap::new());
        imports.read(Path::new(src), &[]);
        imports
    }

    fn read(&mut self, folder: &Path, parent: &[String]) {
        for entry in std::fs::read_dir(folder).unwrap() {
            let file = entry.unwrap().path();
            let stem = file.file_stem().unwrap().to_str().unwrap();
            let mut path = parent.to_vec();
            if !["mod", "lib"].contains(&stem) {
                path.push(stem.into());
            }
            if file.is_dir() {
                self.read(&file, &path);
            } else if file.extension().is_some_and(|extension| extension == "rs") {
                let source = std::fs::read_to_string(&file).unwrap();
                self.0.insert(path, Module::parse(&source));
            }
        }
    }

    /// The module that defines the item at `path`, as written in module `at`. `None` if `path` ends at a module.
    /// An item of another crate counts as `at`'s own.
    fn home(&self, at: &[String], path: &[String]) -> Option<Segments> {
        let (first, rest) = path.split_first()?;
        let child = [at, std::slice::from_ref(first)].concat();
        let imported = self.0.get(at).and_then(|module| module.names.get(first));
        match (first.as_str(), imported) {
            ("crate", _) => self.home(&[], rest),
            ("super", _) => self.home(&at[..at.len() - 1], rest),
            ("self", _) => self.home(at, rest),
            _ if self.0.contains_key(&child) && !(rest.is_empty() && imported.is_some()) => {
                self.home(&child, rest)
            }
            (_, Some(full)) if full[0] != *first => self.home(at, &[full, rest].concat()),
            _ => Some(at.to_vec()),
        }
    }

    /// Some modules that use each other in a circle. `is_excused` is given the paths of a module and of one that it
    /// uses, and says whether to overlook that use.
    pub fn circle(&self, is_excused: impl Fn(&str, &str) -> bool) -> Option<Vec<String>> {
        let mut left = BTreeMap::from_iter(self.0.iter().map(|(path, module)| {
            let homes = module.uses.iter().filter_map(|used| self.home(path, used));
            let counts =
                |home: &Segments| home != path && !is_excused(&path.join("::"), &home.join("::"));
            (path, BTreeSet::from_iter(homes.filter(counts)))
        }));
        assert!(!left.is_empty(), "there are no files");

        // Remove the modules that use none of the others. From any that remain, every walk comes round.
        while let Some((&leaf, _)) = left
            .iter()
            .find(|(_, used)| !used.iter().any(|home| left.contains_key(home)))
        {
            left.remove(leaf);
        }
        let mut walk = vec![*left.keys().next()?];
        loop {
            let mut used = left[walk[walk.len() - 1]].iter();
            let next = used.find(|home| left.contains_key(home)).unwrap();
            if let Some(start) = walk.iter().position(|seen| *seen == next) {
                return Some(walk[start..].iter().map(|path| path.join("::")).collect());
            }
            walk.push(next);
        }
    }
}

#[test]
fn a_circle_is_found_however_the_import_is_written() {
    let circle_with = |last: &str| {
        let src = Scratch::new();
        std::fs::create_dir_all(src.path("ui/pane")).unwrap();
        src.write("lib.rs", "mod ui;");
        src.write(
            "ui/mod.rs",
            "mod app;\nmod pane;\npub(crate) use app::App;\npub struct Theme;",
        );
        src.write("ui/app.rs", "use super::pane;\npub struct App(pane::Pane);");
        src.write("ui/pane/mod.rs", "mod row;\npub struct Pane(row::Row);");
        src.write("ui/pane/row.rs", last);
        let imports = Imports::of_crate(&src.path(""));
        assert_eq!(imports.circle(|user, _| user == "ui::pane::row"), None);
        imports.circle(|_, _| false).map(|circle| circle.join(" "))
    };

    for source in [
        "use crate::ui::app::App;",
        "use crate::ui::{Theme, app::{App as Whole}};",
        "use crate::ui::App;",
        "use super::super::app::*;",
        "use crate::ui::{self};\nfn draw(_: &ui::App) {}",
        "fn draw(_: &crate::ui::App) {}",
    ] {
        assert_eq!(
            circle_with(source).as_deref(),
            Some("ui::app ui::pane ui::pane::row"),
            "{source}"
        );
    }
    assert_eq!(
        circle_with("use super::Pane;").as_deref(),
        Some("ui::pane ui::pane::row")
    );
    let harmless = "use crate::ui::Theme;\n// crate::ui::App\nconst A: &str = \"crate::ui::App\";";
    assert_eq!(circle_with(harmless), None);
}
