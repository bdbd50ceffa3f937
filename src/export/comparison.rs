//! A comparison as text, Markdown or JSON.

use super::Form;
use super::document::{Document, Table};
use crate::model::units;
use crate::query::compare::{Change, Comparison, Flaw, Subject, Verdict};
use crate::query::tables::CellKind::{Code, Number, Prose, Word};
use crate::query::tables::changes;

/// The most rows of a table of changes, and of a table that is folded away. A comment on GitHub holds 65,536 characters.
const MOST_CHANGED: usize = 10;
const MOST_FOLDED: usize = 150;

/// Which rows a table has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rows {
    /// Those that matter. Markdown has the rest too, folded away.
    Changed,
    First(usize),
}

/// `names` are those of the two captures.
pub(crate) fn write(
    comparison: &Comparison,
    names: &[String; 2],
    form: Form,
    rows: Rows,
) -> String {
    if form == Form::Json {
        return serde_json::to_string_pretty(comparison).expect("it has only string keys") + "\n";
    }
    let mut document = Document::default();
    document.title(comparison.answer());
    for warning in &comparison.warnings {
        document.caveat(warning.to_string());
    }
    for doubt in comparison.doubts() {
        document.caveat(doubt);
    }
    add_subjects(&mut document, comparison, names);
    // Counters have no verdict, but they may be all that there is.
    let rows = match rows {
        Rows::Changed if comparison.rows().next().is_none() => Rows::First(MOST_FOLDED),
        rows => rows,
    };
    if comparison.warnings.iter().any(|it| it.flaw == Flaw::Failed) && rows == Rows::Changed {
        return if form == Form::Text {
            document.text()
        } else {
            document.markdown()
        };
    }
    let is_whole = add_tables(&mut document, comparison, rows);

    let is_cut = rows == Rows::Changed && !is_whole;
    if form == Form::Text {
        let rest = if is_cut {
            " --full shows every row."
        } else {
            ""
        };
        document.footnote(comparison.method() + rest);
        return document.text();
    }
    document.footnote(comparison.method());
    let mut text = document.markdown();
    if is_cut {
        let mut rest = Document::default();
        add_tables(&mut rest, comparison, Rows::First(MOST_FOLDED));
        let rest = rest.markdown();
        text += &format!("<details><summary>Every row</summary>\n\n{rest}</details>\n");
    }
    text
}

/// What was compared. A command or a machine that both sides have is given once.
fn add_subjects(document: &mut Document, comparison: &Comparison, names: &[String; 2]) {
    let [before, after] = &comparison.subjects;
    let is_one_machine = before.machine == after.machine;
    let row = |side: &str, subject: &Subject, name: &String| {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        let count = |count: u64| {
            if count == 0 {
                String::new()
            } else {
                count.to_string()
            }
        };
        vec![
            side.into(),
            if subject.command.as_ref() == Some(name) {
                String::new()
            } else {
                name.clone()
            },
            text(&subject.command),
            text(&subject.software),
            if is_one_machine {
                String::new()
            } else {
                text(&subject.machine)
            },
            count(subject.processes),
            count(subject.inferences),
        ]
    };
    let columns = vec![
        (Word, ""),
        (Code, "capture"),
        (Code, "command"),
        (Prose, "version"),
        (Prose, "machine"),
        (Number, "processes"),
        (Number, "inferences"),
    ];
    let rows = vec![
        row("before", before, &names[0]),
        row("after", after, &names[1]),
    ];
    document.table(Table::new(columns, rows));
    if let (true, Some(machine), Some(date)) = (is_one_machine, &after.machine, &after.date) {
        document.sentence(format!("Measured {date} on {machine}."));
    }
}

/// Returns whether every row is there.
fn add_tables(document: &mut Document, comparison: &Comparison, rows: Rows) -> bool {
    let mut is_whole = true;
    let mut table = |noun, all: &[Change]| {
        let schema = changes::times(noun);
        let changed = all.iter().take_while(|row| row.verdict != Verdict::Same);
        let (listed, top) = match rows {
            Rows::Changed => (changed.count(), MOST_CHANGED),
            Rows::First(top) => (all.len(), top),
        };
        is_whole &= listed.min(top) == all.len();
        Table::top(&schema, &all[..listed], top)
    };

    for network in &comparison.networks {
        let whole = &network.whole;
        if !whole.is_paired() {
            let time = units::time(whole.difference().abs());
            document.heading(format!("{}: {}, {time}", whole.name, whole.verdict.name()));
            continue;
        }
        document.heading(&whole.name);
        if let Some(text) = network.latencies_text() {
            document.sentence(text);
        }
        for caveat in network.caveats() {
            document.caveat(caveat);
        }
        let mut sum = whole.clone();
        sum.name = "sum of layers".into();
        let has_own_times = comparison.subjects.iter().all(|it| it.has_own_times);
        document.table(Table::of(
            &changes::times(if has_own_times {
                "without preemption"
            } else {
                "time"
            }),
            network.inferences.iter().chain([&sum]),
        ));
        document.table(table("layer", &network.layers));
        if network.has_kinds_to_show() {
            document.table(table("kind", &network.kinds));
        }
    }
    document.section(
        "The whole program",
        Table::of(&changes::times("figure"), &comparison.program),
    );
    document.section("Spans", table("mean span", &comparison.spans));
    let functions = table(comparison.functions_heading(), &comparison.functions);
    document.section("CPU time in functions", functions);

    let Rows::First(top) = rows else {
        return is_whole && comparison.counters.is_empty();
    };
    let counters = &comparison.counters;
    document.section("Counters", Table::top(&changes::counters(), counters, top));
    if counters.iter().any(|counter| counter.figure == "rate") {
        document.sentence("The captures differ in length, so rates per second are compared.");
    }
    is_whole
}
