//! events.xml: the names, classes and units of everything that gatord knows how to count.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::session::set_of;
use super::{Available, Omissions, Tag};
use crate::model::{Class, CounterInfo, CounterSet, Interpolation};

/// A limit on the entries of events.xml. gatord 9.7's file has about a sixth as many.
const MOST_EVENTS: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Events {
    categories: Vec<Category>,
    /// Where the event with each `counter` name is: its category and its place there.
    named: FxHashMap<String, (usize, usize)>,
    /// The category behind each counter set, and the set's title if it shares the category.
    sets: FxHashMap<String, (usize, Option<String>)>,
    count: usize,
    /// Problems with the file as a whole. A problem with one event is reported only if a capture uses that event.
    pub(crate) omissions: Omissions,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Category {
    name: Arc<str>,
    per_cpu: bool,
    sets: Vec<String>,
    option_sets: Vec<(String, Vec<(u64, String)>)>,
    events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq)]
struct Event {
    number: Option<u64>,
    /// Derived events and metrics never have values in a capture. Arm's Streamline computes them from other data.
    derived: bool,
    metric: bool,
    info: CounterInfo,
    unreadable: Vec<String>,
}

/// What events.xml says of a counter in a capture.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Description<'a> {
    /// An ordinary counter, and a description of each of its attributes that could not be read.
    Counted(CounterInfo, &'a [String]),
    /// The counter has no values: Streamline computes it from the scheduler's trace.
    Derived,
    /// The counter of this name has no values: Streamline computes it by a formula that is not in the capture.
    Metric(&'a str),
}

/// Something that a target can really count.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    /// Has a `symbol` if it is a counter of its own, and a `set` if it needs a slot.
    pub(crate) info: CounterInfo,
    pub(crate) event: Option<u64>,
}

impl Events {
    /// Roughly how many bytes it holds; 0 if there are no events.
    pub(crate) fn weight(&self) -> usize {
        self.count * 2 * size_of::<Event>()
    }

    pub(super) fn add(&mut self, tag: &Tag<'_>) {
        if self.count >= MOST_EVENTS {
            self.omissions.limit = Some(MOST_EVENTS);
            return;
        }

        self.count += 1;
        if tag.name == "category" {
            let name = tag.text("name").unwrap_or_default().into();
            let per_cpu = tag.flag("per_cpu").unwrap_or(false);
            self.categories.push(Category {
                name,
                per_cpu,
                ..Category::default()
            });
        }

        let Some(index) = self.categories.len().checked_sub(1) else {
            return;
        };
        let category = &mut self.categories[index];
        let set = match (tag.name, tag.depth) {
            ("category", _) => tag.text("counter_set").map(|name| (name, None)),
            ("counter_set", 2) => tag.text("name").map(|name| (name, tag.text("title"))),
            _ => None,
        };
        if let Some((name, title)) = set {
            category.sets.push(name.clone());
            self.sets.insert(name, (index, title));
        }

        match (tag.name, tag.depth) {
            ("option_set", 2) => category
                .option_sets
                .push((tag.text("name").unwrap_or_default(), Vec::new())),
            ("option", 3) => {
                let option = tag.number("event_delta").zip(tag.text("name"));
                if let Some((_, options)) = category.option_sets.last_mut() {
                    options.extend(option);
                }
            }
            ("event", 2) => {
                let event = Event::from_tag(tag, category);
                if let Some(symbol) = &event.info.symbol {
                    self.named
                        .insert(symbol.clone(), (index, category.events.len()));
                }
                let wanted = tag.get("option_set");
                match category
                    .option_sets
                    .iter()
                    .find(|(name, _)| Some(name.as_str()) == wanted)
                {
                    Some((_, options)) if !options.is_empty() => {
                        self.count += options.len();
                        category
                            .events
                            .extend(options.iter().map(|option| event.with_option(option)));
                    }
                    _ => category.events.push(event),
                }
            }
            _ => {}
        }
        self.omissions.note(tag);
    }

    /// What captured.xml's counter `symbol` counts, if this file says.
    pub(crate) fn describe(&self, symbol: &str, event: Option<u64>) -> Option<Description<'_>> {
        if let Some((category, index)) = self.named.get(symbol) {
            let event = self.categories[*category].events.get(*index)?;
            return Some(match event {
                Event { metric: true, .. } => Description::Metric(&event.info.name),
                Event { derived: true, .. } => Description::Derived,
                _ => Description::Counted(event.info.clone(), &event.unreadable),
            });
        }

        let (category, title) = self.sets.get(set_of(symbol))?;
        let category = &self.categories[*category];
        let listed = category
            .events
            .iter()
            .find(|found| found.info.symbol.is_none() && found.number == event);
        // A slot counts events even if the file has no name for this one.
        let unlisted = || {
            let name = format!(
                "{}: event {:#x}",
                title.as_deref().unwrap_or(&category.name),
                event.unwrap_or(0)
            );
            CounterInfo {
                per_core: category.per_cpu,
                ..CounterInfo::named(Arc::clone(&category.name), name)
            }
        };

        let info = listed.map_or_else(unlisted, |found| found.in_set(title.as_deref()));
        let unreadable = listed.map_or(&[][..], |found| &found.unreadable);
        Some(Description::Counted(
            CounterInfo {
                symbol: Some(symbol.into()),
                ..info
            },
            unreadable,
        ))
    }

    /// Every event that has values and that the target has a counter or a slot for.
    pub(crate) fn offers<'a>(
        &'a self,
        available: &'a Available,
    ) -> impl Iterator<Item = Offer> + 'a {
        self.categories.iter().flat_map(move |category| {
            let events = || {
                category
                    .events
                    .iter()
                    .filter(|event| !event.derived && !event.metric)
            };
            let has = |symbol: &String| available.names.contains(symbol);
            let fixed = events().filter(move |event| event.info.symbol.as_ref().is_some_and(has));
            let fixed = fixed.map(|event| Offer {
                info: event.info.clone(),
                event: event.number,
            });
            let sets = category
                .sets
                .iter()
                .filter_map(|name| Some((name, available.slots.get(name)?)));
            fixed.chain(sets.flat_map(move |(name, slots)| {
                let set = CounterSet {
                    name: name.as_str().into(),
                    slots: slots.len(),
                };
                let title = self.sets.get(name).and_then(|(_, title)| title.as_deref());
                events()
                    .filter(|event| event.info.symbol.is_none())
                    .map(move |event| Offer {
                        info: CounterInfo {
                            set: Some(set.clone()),
                            ..event.in_set(title)
                        },
                        event: event.number,
                    })
            }))
        })
    }
}

impl Event {
    fn from_tag(tag: &Tag<'_>, category: &Category) -> Self {
        let name = match (tag.text("title"), tag.text("name")) {
            (Some(title), Some(name)) if title != name => format!("{title}: {name}"),
            (title, name) => title.or(name).or(tag.text("counter")).unwrap_or_default(),
        };
        let class = tag.parsed("class", |class| match class {
            "delta" | "incident" => Some(Class::Delta),
            "absolute" | "constant" => Some(Class::Absolute),
            "activity" => Some(Class::Activity),
            _ => None,
        });
        // Treat an unknown class as a level. Its values are then shown as they came, and not as a rate that may be
        // wrong.
        let class = class.map_or(Class::Delta, |class| class.unwrap_or(Class::Absolute));

        let factor = |name| {
            tag.parsed(name, |text| {
                text.parse().ok().filter(|factor: &f64| factor.is_normal())
            })
        };
        // The old `modifier` divides: 5.19 says 10000 where later files say multiplier 0.0001.
        let scale = factor("multiplier").or_else(|| Some(factor("modifier")?.map(f64::recip)));
        let (multiplier, units) = match scale {
            // An activity's multiplier scales a viewer's percentages, not the state on the wire.
            _ if class == Class::Activity => (1.0, tag.text("units")),
            None => (1.0, tag.text("units")),
            Some(Some(multiplier)) => (multiplier, tag.text("units")),
            // Without their multiplier, the values are not in those units.
            Some(None) => (1.0, None),
        };

        Self {
            number: tag.number("event"),
            derived: tag.flag("derived").unwrap_or(false),
            metric: tag.flag("metric").unwrap_or(false),
            info: CounterInfo {
                description: tag.text("description").unwrap_or_default(),
                units,
                class,
                interpolation: Interpolation::Step,
                multiplier,
                symbol: tag.text("counter"),
                per_core: tag.flag("per_cpu").unwrap_or(category.per_cpu),
                ..CounterInfo::named(Arc::clone(&category.name), name)
            },
            unreadable: tag.unreadable.take(),
        }
    }

    fn with_option(&self, (delta, option): &(u64, String)) -> Self {
        let mut event = self.clone();
        event.number = self.number.map(|number| number.wrapping_add(*delta));
        event.info.name = format!("{} ({option})", self.info.name);
        event
    }

    /// Sets that share a category, such as a GPU's cores, are told apart by their titles.
    fn in_set(&self, title: Option<&str>) -> CounterInfo {
        let mut info = self.info.clone();
        if let Some(title) = title {
            let name = info
                .name
                .split_once(": ")
                .map_or(info.name.as_str(), |(_, name)| name);
            info.name = format!("{title}: {name}");
        }
        info
    }
}
