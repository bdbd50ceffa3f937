//! Writing gatord's documents.

use std::time::Duration;

use quick_xml::escape::escape;

use super::{Captured, Choice, Rate};
use crate::append;
use crate::model::{CounterInfo, units};

/// gatord refuses a document that does not start with this.
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";

/// Attributes without a value are left out.
type Attributes<'a> = &'a [(&'a str, Option<String>)];

struct Writer {
    text: String,
    open: Vec<&'static str>,
}

impl Writer {
    fn new() -> Self {
        Self {
            text: DECLARATION.into(),
            open: Vec::new(),
        }
    }

    fn tag(&mut self, name: &str, attributes: Attributes<'_>, end: &str) -> &mut Self {
        append!(self.text, "{}<{name}", "  ".repeat(self.open.len()));
        for (key, value) in attributes {
            value
                .iter()
                .for_each(|value| append!(self.text, " {key}=\"{}\"", escape(value)));
        }
        append!(self.text, "{end}\n");
        self
    }

    fn empty(&mut self, name: &str, attributes: Attributes<'_>) -> &mut Self {
        self.tag(name, attributes, "/>")
    }

    fn start(&mut self, name: &'static str, attributes: Attributes<'_>) -> &mut Self {
        self.tag(name, attributes, ">").open.push(name);
        self
    }

    fn end(&mut self) {
        if let Some(name) = self.open.pop() {
            append!(self.text, "{}</{name}>\n", "  ".repeat(self.open.len()));
        }
    }

    fn finish(&mut self) -> String {
        (0..self.open.len()).for_each(|_| self.end());
        std::mem::take(&mut self.text)
    }
}

fn is(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}

fn hex(value: impl std::fmt::LowerHex) -> String {
    format!("{value:#x}")
}

pub(crate) fn request(document: &str) -> String {
    Writer::new()
        .empty("request", &[("type", is(document))])
        .finish()
}

pub(crate) fn configurations(choices: &[Choice]) -> String {
    let mut xml = Writer::new();
    xml.start("configurations", &[("revision", is(3))]);
    for Choice {
        symbol,
        event,
        count,
    } in choices
    {
        let attributes = [
            ("counter", is(symbol)),
            ("event", event.map(hex)),
            ("count", count.and_then(is)),
        ];
        xml.empty("configuration", &attributes);
    }
    xml.finish()
}

/// A streaming session without an end, at the rate nearest to `period`.
pub(crate) fn session(period: Duration) -> String {
    let attributes = [
        ("version", is(1)),
        ("call_stack_unwinding", is("no")),
        ("buffer_mode", is("streaming")),
        ("sample_rate", is(Rate::nearest(period).name())),
        ("duration", is(0)),
        ("live_rate", is(100)),
        ("asked_period", is(units::period(period))),
    ];
    Writer::new().empty("session", &attributes).finish()
}

pub fn available<'a>(symbols: impl IntoIterator<Item = &'a str>) -> String {
    let mut xml = Writer::new();
    xml.start("counters", &[]);
    for symbol in symbols {
        xml.empty("counter", &[("name", is(symbol))]);
    }
    xml.finish()
}

pub(crate) fn captured(captured: &Captured) -> String {
    let mut xml = Writer::new();
    let protocol = captured.revision.and_then(|revision| is(revision.0));
    let kind = captured.perf.then(|| "Perf".into());
    xml.start(
        "captured",
        &[("version", is(1)), ("type", kind), ("protocol", protocol)],
    );
    let cores = captured.cores.and_then(is);
    xml.empty(
        "target",
        &[
            ("name", is(&captured.target)),
            ("sample_rate", is(captured.hertz)),
            ("cores", cores),
        ],
    );
    xml.start("counters", &[]);
    for (key, Choice { symbol, event, .. }) in &captured.counters {
        xml.empty(
            "counter",
            &[
                ("key", Some(hex(key))),
                ("type", is(symbol)),
                ("event", event.map(hex)),
            ],
        );
    }
    xml.finish()
}

/// Each counter comes with its event number if it belongs to a set. A category ends where the next starts.
pub fn events<'a>(counters: impl IntoIterator<Item = (&'a CounterInfo, Option<u64>)>) -> String {
    let mut xml = Writer::new();
    xml.start("events", &[]);
    let mut category = None;
    for (info, event) in counters {
        if category != Some(&info.category) {
            category
                .replace(&info.category)
                .into_iter()
                .for_each(|_| xml.end());
            let set = info.set.as_ref().filter(|_| event.is_some());
            if let Some(set) = set {
                xml.empty(
                    "counter_set",
                    &[("name", is(&set.name)), ("count", is(set.slots))],
                );
            }
            xml.start(
                "category",
                &[
                    ("name", is(&info.category)),
                    ("counter_set", set.and_then(|set| is(&set.name))),
                ],
            );
        }
        let split = info
            .name
            .split_once(": ")
            .filter(|(title, name)| title != name && !name.is_empty());
        let (title, name) = split.unwrap_or((&info.name, &info.name));
        xml.empty(
            "event",
            &[
                ("counter", info.symbol.clone()),
                ("event", event.map(hex)),
                ("title", is(title)),
                ("name", is(name)),
                ("class", is(info.class.name())),
                ("units", info.units.clone()),
                (
                    "multiplier",
                    (info.multiplier != 1.0).then(|| info.multiplier.to_string()),
                ),
                ("per_cpu", info.per_core.then(|| "yes".into())),
                ("description", is(&info.description)),
            ],
        );
    }
    xml.finish()
}
