//! The one-line editor in the footer: what is being asked, its history, and its completion.

use std::time::Duration;

use crossterm::event::Event;
use tui_input::backend::crossterm::{EventHandler, to_input_request};
use tui_input::{Input, InputRequest};

use super::choice::PickKey;
use super::verbs::all_verbs;
use crate::model::{Counter, units};
use crate::query::{PacketFilter, Way};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Period,
    Event(PickKey),
    Ids,
    CounterFilter,
    LayerFilter,
    FunctionFilter,
    PacketFilter,
    Command,
}

impl Question {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Period => "Period: ",
            Self::Event(_) => "Event: ",
            Self::Ids => "Counter ids: ",
            Self::CounterFilter | Self::LayerFilter | Self::FunctionFilter | Self::PacketFilter => {
                "/"
            }
            Self::Command => ":",
        }
    }

    /// How many characters an answer may have. A filter of a list is matched anew after each.
    fn room(self) -> usize {
        match self {
            Self::Period
            | Self::Event(_)
            | Self::CounterFilter
            | Self::LayerFilter
            | Self::FunctionFilter => 256,
            Self::Ids | Self::PacketFilter | Self::Command => 60_000,
        }
    }
}

pub(crate) struct Prompt {
    pub(crate) question: Question,
    pub(crate) input: Input,
    /// The text is only the old value: typing replaces it, and editing keeps it.
    pub(crate) is_suggestion: bool,
    /// The last thing typed or pasted did not fit.
    has_overflowed: bool,
    /// How far back in the history it is.
    recalled: usize,
    /// The line before the word being completed, the candidates, and the one that is filled in.
    completion: Option<(String, Vec<String>, usize)>,
}

impl Prompt {
    pub(crate) fn new(question: Question, text: String) -> Self {
        Self {
            question,
            is_suggestion: !text.is_empty(),
            input: Input::new(text),
            has_overflowed: false,
            recalled: 0,
            completion: None,
        }
    }

    pub(crate) fn text(&self) -> &str {
        self.input.value().trim()
    }

    /// Applies a key or a paste to the line.
    pub(crate) fn edit(&mut self, event: &Event) {
        let typed: String = match (event, to_input_request(event)) {
            (Event::Paste(text), _) => text
                .chars()
                .map(|c| if c.is_control() { ' ' } else { c })
                .collect(),
            (_, Some(InputRequest::InsertChar(c))) => c.into(),
            _ => String::new(),
        };

        self.completion = None;
        self.has_overflowed = false;
        if std::mem::take(&mut self.is_suggestion) && !typed.is_empty() {
            self.input.reset();
        }

        if typed.is_empty() {
            self.input.handle_event(event);
        } else {
            self.insert(&typed);
        }
    }

    /// Inserts all of `text` or none: half a command may mean something else.
    /// The editor's own way walks the whole line for each character, which takes seconds for a paste.
    fn insert(&mut self, text: &str) {
        let cursor = self.input.cursor();
        let held = self.input.value().chars().count();
        let added = text.chars().count();
        if held + added > self.question.room() {
            self.has_overflowed = true;
            return;
        }

        let mut line = self.input.value().to_owned();
        let after_cursor = line
            .chars()
            .rev()
            .take(held - cursor)
            .map(char::len_utf8)
            .sum::<usize>();
        line.insert_str(line.len() - after_cursor, text);
        self.input = std::mem::take(&mut self.input)
            .with_value(line)
            .with_cursor(cursor + added);
    }

    pub(crate) fn recall(&mut self, way: Way, history: &[String]) {
        self.recalled = if way == Way::Back {
            history.len().min(self.recalled + 1)
        } else {
            self.recalled.saturating_sub(1)
        };
        self.input = Input::new(
            history
                .get(history.len() - self.recalled)
                .cloned()
                .unwrap_or_default(),
        );
    }

    /// Fills in the next command or counter name that starts with the last word.
    pub(crate) fn complete(&mut self, way: Way, counters: &[Counter]) {
        let (start, candidates, index) = match self.completion.take() {
            Some((start, candidates, index)) => {
                let index = way.cycle(index, candidates.len());
                (start, candidates, index)
            }
            None => {
                let line = self.input.value();
                let is_in_quotes = line.matches('"').count() % 2 == 1;
                let word_start = match line.rfind('"') {
                    Some(quote) if is_in_quotes => quote,
                    _ => line.rfind([' ', ',']).map_or(0, |space| space + 1),
                };
                let (start, word) = line.split_at(word_start);

                let names: Vec<String> = if start.trim().is_empty() {
                    all_verbs().map(|syntax| syntax.verb.into()).collect()
                } else {
                    counters
                        .iter()
                        .map(|counter| counter.info.name.clone())
                        .collect()
                };
                let word = word.trim_start_matches('"').to_lowercase();
                let mut candidates: Vec<_> = names
                    .into_iter()
                    .filter(|name| name.to_lowercase().starts_with(&word))
                    .collect();
                candidates.dedup();
                (start.into(), candidates, 0)
            }
        };
        let Some(name) = candidates.get(index) else {
            return;
        };
        let is_plain = name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-.".contains(c));
        let word = if is_plain {
            name.clone()
        } else {
            format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
        };
        self.input = Input::new(format!(
            "{start}{word}{}",
            if candidates.len() == 1 { " " } else { "" }
        ));
        if candidates.len() > 1 {
            self.completion = Some((start, candidates, index));
        }
    }

    /// The period that Enter would send, as far as it is typed.
    pub(crate) fn period(&self) -> Option<Duration> {
        let mut words = self.text().split_whitespace();
        let text = match self.question {
            Question::Period => self.text(),
            Question::Command if words.next()?.eq_ignore_ascii_case("set") => words.next()?,
            _ => return None,
        };
        units::parse_time(text).ok()
    }

    /// What could be typed here.
    pub(crate) fn hint(&self) -> String {
        if self.has_overflowed {
            return format!(
                "that does not fit: this line takes {} characters",
                self.question.room()
            );
        }
        if let Some((_, candidates, index)) = &self.completion {
            return format!(
                "Tab: {}",
                candidates
                    .iter()
                    .cycle()
                    .skip(index + 1)
                    .take(8.min(candidates.len() - 1))
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("  ")
            );
        }
        let verb = self.text().split_whitespace().next().unwrap_or_default();
        let syntax = all_verbs().find(|syntax| syntax.verb.eq_ignore_ascii_case(verb));
        match (self.question, syntax) {
            (Question::Period, _) => "10ms, 1.5s, 500us; Enter sends".into(),
            (Question::Event(_), _) => "a number, such as 64 or 0x40".into(),
            (Question::Ids, _) => "numbers, such as 0 4 12".into(),
            (Question::CounterFilter | Question::LayerFilter | Question::FunctionFilter, _) => {
                "Enter keeps the filter, Esc clears it".into()
            }
            (Question::PacketFilter, _) => PacketFilter::SYNTAX.into(),
            (Question::Command, Some(syntax)) => {
                format!("{} {}: {}", syntax.verb, syntax.arguments, syntax.meaning)
                    .replace(" :", ":")
            }
            (Question::Command, None) => "Tab completes, Up recalls".into(),
        }
    }
}
