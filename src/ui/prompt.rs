//! The one-line editor in the footer: what is being asked, its history, and its completion.

use std::time::Duration;

use crossterm::event::Event;
use tui_input::backend::crossterm::{EventHandler, to_input_request};
use tui_input::{Input as Editor, InputRequest};

use super::choice::PickKey;
use super::keymap::Keymap;
use super::screen::Pane;
use crate::model::{Counter, units};
use crate::query::{PacketFilter, Way};
use crate::script::{self, Syntax};

/// How many of the next completions the hint lists.
const SHOWN_CANDIDATES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    Period,
    Event(PickKey),
    Ids,
    /// The filter of this pane's list, which is applied as it is typed.
    Filter(Pane),
    PacketFilter,
    Command,
}

impl Question {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Period => "Period: ",
            Self::Event(_) => "Event: ",
            Self::Ids => "Counter ids: ",
            Self::Filter(_) | Self::PacketFilter => "/",
            Self::Command => ":",
        }
    }

    /// How many characters an answer may have. A list's filter is kept short, because it is matched again after every
    /// key.
    fn room(self) -> usize {
        match self {
            Self::Period | Self::Event(_) | Self::Filter(_) => 256,
            Self::Ids | Self::PacketFilter | Self::Command => 60_000,
        }
    }
}

pub(crate) struct Prompt {
    pub(crate) question: Question,
    pub(crate) input: Editor,
    /// The text is the old value, shown as selected: typing replaces it, and moving or deleting keeps it.
    pub(crate) is_suggestion: bool,
    /// The last thing typed or pasted did not fit.
    has_overflowed: bool,
    /// How many commands back in the history the user has gone.
    recalled: usize,
    /// The line before the word being completed, the candidates, and the one that is filled in.
    completion: Option<(String, Vec<String>, usize)>,
}

impl Prompt {
    pub(crate) fn new(question: Question, text: String) -> Self {
        Self {
            question,
            is_suggestion: !text.is_empty(),
            input: Editor::new(text),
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
    /// `tui_input` inserts a character at a time and walks the whole line for each, which takes seconds for a long
    /// paste.
    fn insert(&mut self, text: &str) {
        let cursor = self.input.cursor();
        let held = self.input.value().chars().count();
        let added = text.chars().count();
        if held + added > self.question.room() {
            self.has_overflowed = true;
            return;
        }

        let mut rest = self.input.value().chars();
        let before = String::from_iter(rest.by_ref().take(cursor));
        self.input = Editor::new(before + text + rest.as_str()).with_cursor(cursor + added);
    }

    pub(crate) fn recall(&mut self, way: Way, history: &[String]) {
        self.recalled = if way == Way::Back {
            history.len().min(self.recalled + 1)
        } else {
            self.recalled.saturating_sub(1)
        };
        let line = history.get(history.len() - self.recalled).cloned();
        self.input = Editor::new(line.unwrap_or_default());
    }

    /// The line before its last word, and the commands, counters or sets that start with that word.
    fn candidates(&self, verbs: &[Syntax], counters: &[Counter]) -> (String, Vec<String>) {
        let line = self.input.value();
        let is_in_quotes = line.matches('"').count() % 2 == 1;
        let word_start = match line.rfind('"') {
            Some(quote) if is_in_quotes => quote,
            _ => line.rfind([' ', ',']).map_or(0, |space| space + 1),
        };
        let (start, word) = line.split_at(word_start);

        let mut names = if start.trim().is_empty() {
            Vec::from_iter(verbs.iter().map(|syntax| syntax.verb.to_owned()))
        } else {
            let names = counters.iter().map(|counter| counter.info.name.clone());
            Vec::from_iter(names.chain(script::set_names()))
        };
        let word = word.trim_start_matches('"').to_lowercase();
        names.retain(|name| name.to_lowercase().starts_with(&word));
        names.dedup();
        (start.into(), names)
    }

    /// Fills in the next candidate for the last word.
    pub(crate) fn complete(&mut self, way: Way, verbs: &[Syntax], counters: &[Counter]) {
        let (index, (start, candidates)) = match self.completion.take() {
            Some((start, names, index)) => (way.cycle(index, names.len()), (start, names)),
            None => (0, self.candidates(verbs, counters)),
        };
        let Some(name) = candidates.get(index) else {
            return;
        };
        let is_plain = name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-.@".contains(c));
        let word = if is_plain {
            name.clone()
        } else {
            format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\""))
        };
        let space = if candidates.len() == 1 { " " } else { "" };
        self.input = Editor::new(format!("{start}{word}{space}"));
        if candidates.len() > 1 {
            self.completion = Some((start, candidates, index));
        }
    }

    /// The sampling period that has been typed so far, so that the footer can warn of its cost.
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
    pub(crate) fn hint(&self, keys: &Keymap, verbs: &[Syntax]) -> String {
        if self.has_overflowed {
            let room = self.question.room();
            return format!("that does not fit: this line takes {room} characters");
        }
        if let Some((_, candidates, index)) = &self.completion {
            let mut next = [&candidates[index + 1..], &candidates[..*index]].concat();
            next.truncate(SHOWN_CANDIDATES);
            return keys.say("<next-completion>: ") + &next.join("  ");
        }
        let verb = self.text().split_whitespace().next().unwrap_or_default();
        let syntax = verbs
            .iter()
            .find(|syntax| syntax.verb.eq_ignore_ascii_case(verb));
        match (self.question, syntax) {
            (Question::Period, _) => {
                keys.say("such as 10ms or 1.5s; <prompt-accept> also applies your picks")
            }
            (Question::Event(_), _) => "a number, such as 64 or 0x40".into(),
            (Question::Ids, _) => "numbers, such as 0 4 12".into(),
            (Question::Filter(_), _) => {
                keys.say("<prompt-accept> keeps the filter, <prompt-cancel> clears it")
            }
            (Question::PacketFilter, _) => PacketFilter::SYNTAX.into(),
            (Question::Command, Some(syntax)) => {
                format!("{} {}: {}", syntax.verb, syntax.arguments, syntax.meaning)
                    .replace(" :", ":")
            }
            (Question::Command, None) => {
                keys.say("<next-completion> completes, <prompt-up> recalls")
            }
        }
    }
}
