//! The keymap. Dispatch, the footer's hints, the help, the manual and every sentence that names a key come from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::action::{Action, Move};
use super::screen::{Pane, Screen};
use crate::query::Way;
use crate::query::breakdown::Grouping;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Plain(KeyCode),
    Ctrl(char),
}

impl Key {
    pub(crate) fn of(event: KeyEvent) -> Self {
        match event.code {
            KeyCode::Char(c) if event.modifiers.contains(KeyModifiers::CONTROL) => Self::Ctrl(c),
            code => Self::Plain(code),
        }
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Ctrl(c) => format!("Ctrl-{}", c.to_ascii_uppercase()),
            Self::Plain(KeyCode::BackTab) => "Shift-Tab".into(),
            Self::Plain(KeyCode::PageUp) => "PgUp".into(),
            Self::Plain(KeyCode::PageDown) => "PgDn".into(),
            Self::Plain(code) => code.to_string(),
        }
    }
}

/// A line of the help: related keys, and what they do.
#[derive(Clone, Debug)]
pub struct Binding {
    /// Never empty.
    pub(crate) keys: Vec<(Key, Action)>,
    /// What the keys do. Pass it through [`Keymap::say`], since it may name other keys.
    pub help: &'static str,
    /// The binding's word in the footer; empty if the footer leaves it out.
    pub(crate) hint: &'static str,
}

impl Binding {
    /// The keys, as the help writes them.
    pub fn key_names(&self) -> Vec<String> {
        self.keys.iter().map(|(key, _)| key.name()).collect()
    }
}

/// Where a section's keys work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Panes(&'static [Pane]),
    /// In every pane, unless the console shows only a comparison.
    Capture,
    Everywhere,
    /// While a line is being typed, when no other section's keys work.
    Prompt,
}

impl Place {
    /// Whether the keys work in this pane or, given `None`, at a prompt.
    pub(crate) fn covers(self, pane: Option<Pane>) -> bool {
        match self {
            Self::Panes(panes) => pane.is_some_and(|pane| panes.contains(&pane)),
            Self::Capture | Self::Everywhere => pane.is_some(),
            Self::Prompt => pane.is_none(),
        }
    }
}

/// The keys that work in one place.
#[derive(Clone, Debug)]
pub struct Section {
    /// The heading in the help.
    pub title: &'static str,
    pub(crate) place: Place,
    /// The lines under that heading.
    pub bindings: Vec<Binding>,
}

/// Which key asks for which action. No key has two meanings in one place.
#[derive(Clone, Debug)]
pub struct Keymap {
    pub(super) sections: Vec<Section>,
}

impl Keymap {
    /// Every key, by where it works. Panes' own keys come before the general ones.
    pub fn sections(&self) -> &[Section] {
        &self.sections
    }

    /// The bindings of the places that `is_wanted` accepts.
    pub(crate) fn bindings(
        &self,
        is_wanted: impl Fn(Place) -> bool,
    ) -> impl Iterator<Item = &Binding> {
        let sections = self
            .sections
            .iter()
            .filter(move |section| is_wanted(section.place));
        sections.flat_map(|section| &section.bindings)
    }

    /// The name of the first key that asks for `action`.
    pub(crate) fn key_for(&self, action: Action) -> Option<String> {
        let mut keys = self.bindings(|_| true).flat_map(|binding| &binding.keys);
        keys.find(|(_, bound)| *bound == action)
            .map(|(key, _)| key.name())
    }

    /// Replaces each action's name in angle brackets with its key: `<quit> leaves` becomes `q leaves`.
    /// A peer's text must not be passed through this.
    pub fn say(&self, sentence: &str) -> String {
        let mut pieces = sentence.split('<');
        let mut said = String::from_iter(pieces.next());
        for piece in pieces {
            let (name, rest) = piece.split_once('>').unwrap_or_default();
            match Action::named(name).and_then(|action| self.key_for(action)) {
                Some(key) => said.extend([&key, rest]),
                None => said.extend(["<", piece]),
            }
        }
        said
    }
}

macro_rules! key {
    ($c:literal) => {
        Key::Plain(KeyCode::Char($c))
    };
    ((Ctrl $c:literal)) => {
        Key::Ctrl($c)
    };
    ($code:ident) => {
        Key::Plain(KeyCode::$code)
    };
}

macro_rules! section {
    ($title:literal, $place:expr, $([$($key:tt => $action:expr),+] $hint:literal $help:literal;)+) => {
        Section {
            title: $title,
            place: $place,
            bindings: vec![$(Binding { keys: vec![$((key!($key), $action)),+], hint: $hint, help: $help }),+],
        }
    };
}

impl Default for Keymap {
    fn default() -> Self {
        use Action as A;
        use Place::Panes;
        use Way::{Back, Forth};

        let sections = vec![
            section! { "Counters", Panes(&[Pane::Picker]),
                [' ' => A::Pick] "pick" "pick a counter, or a whole category";
                ['a' => A::PickAll] "" "pick all that are listed, or none";
                ['i' => A::PickById] "" "pick counters by id, if the target has not listed them";
                ['e' => A::EditEvent] "" "choose the event that a driver's slot counter counts";
                ['/' => A::Filter] "filter" "filter the list by name";
            },
            section! { "Console and Charts", Panes(&[Pane::Picker, Pane::Target, Pane::Versions, Pane::Charts]),
                [Enter => A::Send] "apply" "send the selection, which starts the picked counters";
            },
            section! { "Charts and threads", Panes(&[Pane::Charts, Pane::Threads]),
                ['+' => A::Zoom(Forth), '-' => A::Zoom(Back), '=' => A::Zoom(Forth)] "zoom" "zoom in and out, around the cursor";
                ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "cursor" "move the cursor";
                ['H' => A::Pan(Back), 'L' => A::Pan(Forth)] "pan" "move the view left or right";
                ['0' => A::FitAll] "show all" "show and count the whole capture again";
                ['m' => A::Mark] "range" "count only the visible time on screens <layers-screen> and <functions-screen>";
                ['F' => A::Functions] "functions" "show the functions that ran in the span or thread under the cursor";
            },
            section! { "Spans", Panes(&[Pane::Spans]),
                ['F' => A::Functions, Enter => A::Functions] "functions" "show the functions that ran in these spans";
                ['w' => A::Slowest] "worst" "zoom the charts to the longest of them";
            },
            section! { "Layer table and waterfall", Panes(&[Pane::Layers, Pane::Waterfall]),
                [Enter => A::Open] "open" "open the layer, or list the layers of a total";
                ['v' => A::Group(Grouping::Kind)] "by kind" "switch between layers and totals by kind";
                ['b' => A::Group(Grouping::Backend)] "" "switch between layers and totals by backend";
                ['K' => A::Group(Grouping::Kernel)] "" "totals by kernel, in Arm NN's own profile";
                ['/' => A::Filter] "filter" "filter by name, kind:Conv2D or backend:CpuRef";
                ['w' => A::Slowest] "slowest" "show the slowest inference";
                ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "" "show the previous or next inference";
                ['o' => A::Sort, 'O' => A::Reverse] "" "sort by the next column; reverse the order";
            },
            section! { "An open layer", Panes(&[Pane::Layer]),
                ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "neighbours" "go to the previous or next layer in the graph";
                [Enter => A::Open] "go" "go to the neighbour under the cursor";
                [Esc => A::Back] "back" "back to the table";
            },
            section! { "Latency", Panes(&[Pane::Latency]),
                ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "cursor" "move the cursor; a drag with the mouse chooses a range";
            },
            section! { "Layers", Panes(Screen::Layers.panes()),
                ['F' => A::Functions] "functions" "show the functions that ran in the layer";
                ['m' => A::Mark] "range" "mark one end of a range on the latency chart, then the other";
                ['n' => A::Network(Forth), 'N' => A::Network(Back)] "network" "next or previous network";
                ['c' => A::Afresh] "reset" "reset the live statistics; recordings keep everything";
                ['+' => A::Zoom(Forth), '-' => A::Zoom(Back), '=' => A::Zoom(Forth)] "zoom" "narrow or widen the range, around the cursor";
                ['H' => A::Pan(Back), 'L' => A::Pan(Forth)] "" "move the range";
                ['0' => A::FitAll] "count all" "count the whole capture again";
            },
            section! { "Function table", Panes(&[Pane::Functions]),
                [Enter => A::Open] "open" "go to its calls, or list the functions of a module, thread or process";
            },
            section! { "Callers and callees", Panes(&[Pane::Calls]),
                [Enter => A::Open] "go" "go to the function under the cursor";
            },
            section! { "Function table and calls", Panes(&[Pane::Functions, Pane::Calls]),
                ['F' => A::Flame] "flame" "go to the flame graph";
            },
            section! { "Flame graph", Panes(&[Pane::Flame]),
                ['F' => A::Flame] "table" "go back to the table";
                ['+' => A::Zoom(Forth), '-' => A::Zoom(Back), '=' => A::Zoom(Forth), Enter => A::Open] "zoom" "zoom in on the selected box, or zoom out";
                ['n' => A::Match(Forth), 'N' => A::Match(Back)] "match" "next or previous box that matches the search";
            },
            section! { "Functions", Panes(Screen::Functions.panes()),
                ['/' => A::Filter] "search" "search by name, or module:libc.so.6";
                ['c' => A::Metric] "rank" "rank by CPU time, by page faults or by waiting";
                ['w' => A::Phase] "phase" "count only time between inferences, in them, or in start-up";
                ['u' => A::Code] "which code" "add kernel time, then library time too, to the callers";
                ['S' => A::Stacks] "sample stacks" "start or stop sampling call stacks";
                ['v' => A::Modules] "by module" "switch between functions and totals by module";
                ['b' => A::Threads] "by thread" "switch between functions and totals by thread";
                ['P' => A::Processes] "" "switch between functions and totals by process";
                ['o' => A::Sort] "sort" "sort by a function's total cost, or by its own";
                ['0' => A::FitAll] "count all" "count every sample again";
            },
            section! { "Traffic and hex echo", Panes(&[Pane::Echo, Pane::Packets, Pane::Fields, Pane::Bytes]),
                ['/' => A::Filter] "search" "search for text or hex, or filter (dir:in kind:capture len>64)";
                ['n' => A::Match(Forth), 'N' => A::Match(Back)] "next" "next or previous match";
            },
            section! { "Hex echo", Panes(&[Pane::Echo]),
                ['a' => A::SamplerPackets] "all packets" "show or hide the packets of gatorscope's own sampler";
            },
            section! { "Fields", Panes(&[Pane::Fields]),
                [' ' => A::Fold, Enter => A::Fold] "fold" "fold or unfold a group";
            },
            section! { "Hex echo, packets, findings and log", Panes(&[Pane::Echo, Pane::Packets, Pane::Findings, Pane::Log]),
                [Enter => A::Open] "open" "open the packet's fields";
            },
            section! { "Compare", Panes(&[Pane::Changes]),
                [Up => A::Move(Move::Up), Down => A::Move(Move::Down)] "move" "move up or down";
                [Tab => A::Pane(Forth), BackTab => A::Pane(Back)] "next list" "next or previous list";
                ['/' => A::Filter] "filter" "filter by name or verdict";
            },
            section! { "The target", Place::Capture,
                ['p' => A::EditPeriod] "period" "change the time between samples";
                ['s' => A::Stop] "" "stop sampling";
                ['t' => A::Timeline] "time layers" "switch layer timings (Arm NN's timeline) on or off";
                ['r' => A::RequestDirectory] "" "ask for the counters again, or retry a connection";
                ['[' => A::Target(Back), ']' => A::Target(Forth)] "" "previous or next target";
            },
            section! { "The program", Place::Capture,
                ['R' => A::Restart] "rerun" "end the program if it is still running, and run it again";
                ['C' => A::CompareRuns] "compare" "compare the run that is shown with the run before it";
            },
            section! { "The capture", Place::Capture,
                ['1' => A::Screen(Screen::Console), '2' => A::Screen(Screen::Charts), '3' => A::Screen(Screen::Layers),
                 '4' => A::Screen(Screen::Traffic), '5' => A::Screen(Screen::Log), '6' => A::Screen(Screen::Functions)] "" "Console, Charts, Layers, Traffic, Log, Functions";
                ['z' => A::Maximise] "" "maximise the pane, or undo that";
                ['f' => A::Freeze] "freeze" "freeze the view while the capture goes on";
                ['y' => A::Copy] "" "copy the selected packet or line, or the selection's bytes";
                [':' => A::Command] "command" "type a command";
            },
            section! { "Everywhere", Place::Everywhere,
                [Tab => A::Pane(Forth), BackTab => A::Pane(Back)] "" "next or previous pane";
                [Up => A::Move(Move::Up), Down => A::Move(Move::Down), 'k' => A::Move(Move::Up), 'j' => A::Move(Move::Down)] "" "move up or down";
                [Left => A::Move(Move::Left), Right => A::Move(Move::Right), 'h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "" "move left or right";
                [PageUp => A::Move(Move::PageUp), PageDown => A::Move(Move::PageDown)] "" "move by a page";
                ['g' => A::Move(Move::Home), Home => A::Move(Move::Home)] "" "go to the start";
                ['G' => A::Move(Move::End), End => A::Move(Move::End)] "" "go to the end, and follow new data";
                [Esc => A::Back] "" "go back, cancel, or clear the filter or the cursor";
                [(Ctrl 'l') => A::Redraw] "" "redraw";
                [(Ctrl 'z') => A::Suspend] "" "suspend, unless a target is connected";
                ['?' => A::Help] "keys" "list the keys";
                ['q' => A::Quit, (Ctrl 'c') => A::Quit] "quit" "quit; this ends a program that gatorscope started";
            },
            section! { "At a prompt", Place::Prompt,
                [Enter => A::Accept, Esc => A::Cancel] "" "accept the line, or cancel it";
                [Up => A::Browse(Back), Down => A::Browse(Forth)] "" "recall commands, or move in the list that is being filtered";
                [Tab => A::Complete(Forth), BackTab => A::Complete(Back)] "" "complete a command or a counter's name";
                [(Ctrl 'c') => A::Interrupt] "" "quit";
            },
        ];
        Self { sections }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_action_has_one_name_of_its_own_in_kebab_case() {
        for (action, name) in Action::NAMES {
            assert_eq!(Action::named(name), Some(*action), "{name}");
            let is_word =
                |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase());
            assert!(name.split('-').all(is_word), "{name}");
        }
        for binding in Keymap::default().bindings(|_| true) {
            for (_, action) in &binding.keys {
                let names = Action::NAMES.iter().filter(|(named, _)| named == action);
                assert_eq!(names.count(), 1, "{action:?}");
            }
        }
    }
}
