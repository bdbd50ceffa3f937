//! Writing gatord's documents.

use std::time::Duration;

use quick_xml::events::{BytesDecl, BytesEnd, BytesStart, Event};

use super::{Captured, Choice, Rate};

use crate::model::{CounterInfo, units};

/// Attributes without a value are left out.
type Attributes<'a> = &'a [(&'a str, Option<String>)];

/// A document with an element on each line, indented by two spaces.
struct Writer {
    xml: quick_xml::Writer<Vec<u8>>,
    open: Vec<&'static str>,
}

impl Writer {
    fn new() -> Self {
        let mut writer = Self {
            xml: quick_xml::Writer::new_with_indent(Vec::new(), ' ', 2),
            open: Vec::new(),
        };
        // gatord refuses a document that does not start with this.
        writer.write(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)));
        writer
    }

    fn write(&mut self, event: Event<'_>) {
        self.xml
            .write_event(event)
            .expect("writing to memory cannot fail");
    }

    fn empty(&mut self, name: &str, attributes: Attributes<'_>) -> &mut Self {
        self.write(Event::Empty(tag(name, attributes)));
        self
    }

    fn start(&mut self, name: &'static str, attributes: Attributes<'_>) {
        self.write(Event::Start(tag(name, attributes)));
        self.open.push(name);
    }

    fn end(&mut self) {
        if let Some(name) = self.open.pop() {
            self.write(Event::End(BytesEnd::new(name)));
        }
    }

    fn finish(&mut self) -> String {
        while !self.open.is_empty() {
            self.end();
        }
        format!("{}\n", String::from_utf8_lossy(self.xml.get_ref()))
    }
}

fn tag<'a>(name: &'a str, attributes: Attributes<'_>) -> BytesStart<'a> {
    let mut tag = BytesStart::new(name);
    for (key, value) in attributes {
        if let Some(value) = value {
            tag.push_attribute((*key, value.as_str()));
        }
    }
    tag
}

/// A value for an attribute that is left out unless `condition` holds.
fn only_if(condition: bool, value: impl ToString) -> Option<String> {
    if condition { is(value) } else { None }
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
    for choice in choices {
        let attributes = [
            ("counter", is(&choice.symbol)),
            ("event", choice.event.map(hex)),
            ("count", choice.count.and_then(is)),
        ];
        xml.empty("configuration", &attributes);
    }
    xml.finish()
}

/// A streaming session without an end, at the rate nearest to `period`.
pub(crate) fn session(period: Duration, has_stacks: bool) -> String {
    let attributes = [
        ("version", is(1)),
        (
            "call_stack_unwinding",
            is(if has_stacks { "yes" } else { "no" }),
        ),
        ("buffer_mode", is("streaming")),
        ("sample_rate", is(Rate::nearest(period).name())),
        ("duration", is(0)),
        ("live_rate", is(100)),
        ("asked_period", is(units::period(period))),
    ];
    Writer::new().empty("session", &attributes).finish()
}

/// counters.xml for a target that has these counters and slots.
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
    let kind = only_if(captured.perf, "Perf");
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

/// Builds events.xml. A counter that belongs to a set comes with its event number. Counters must be grouped by
/// category.
pub fn events<'a>(counters: impl IntoIterator<Item = (&'a CounterInfo, Option<u64>)>) -> String {
    let mut xml = Writer::new();
    xml.start("events", &[]);
    let mut category = None;
    for (info, event) in counters {
        if category != Some(&info.category) {
            if category.is_some() {
                xml.end();
            }
            category = Some(&info.category);

            let set = event.and(info.set.as_ref());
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
                    only_if(info.multiplier != 1.0, info.multiplier),
                ),
                ("per_cpu", only_if(info.per_core, "yes")),
                ("description", is(&info.description)),
            ],
        );
    }
    xml.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn documents_are_laid_out_as_gatord_takes_them() {
        let declaration = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
        assert_eq!(
            request("events"),
            format!("{declaration}<request type=\"events\"/>\n")
        );

        let choice = Choice {
            symbol: "a<\"&'>".into(),
            event: Some(17),
            count: None,
        };
        let lines = [
            "<configurations revision=\"3\">\n",
            "  <configuration counter=\"a&lt;&quot;&amp;&apos;&gt;\" event=\"0x11\"/>\n",
            "</configurations>\n",
        ];
        assert_eq!(
            configurations(&[choice]),
            format!("{declaration}{}", lines.concat())
        );
        assert_eq!(
            available([]),
            format!("{declaration}<counters>\n</counters>\n")
        );
    }
}
