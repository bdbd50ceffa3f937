//! The one table of keys. Dispatch, the footer's hints, the help and the manual all come from it.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::panes::functions::RowsOf;
use super::table::{Pane, Screen};
use crate::query::Way;
use crate::query::breakdown::Grouping;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Move(Move),
    /// For the pane that has the focus.
    InPane(PaneAction),
    Screen(Screen),
    Pane(Way),
    Target(Way),
    Maximise,
    EditPeriod,
    Send,
    Stop,
    Timeline,
    RequestDirectory,
    Freeze,
    FindAgain(Way),
    Copy,
    Command,
    Help,
    Back,
    Redraw,
    Suspend,
    Quit,
}

/// What only some panes do, each in its own file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PaneAction {
    Pick,
    PickAll,
    PickById,
    EditEvent,
    Filter,
    Fold,
    OpenPacket,
    Zoom(Way),
    Pan(Way),
    FitAll,
    Sort,
    Reverse,
    Slowest,
    Network(Way),
    Group(Grouping),
    OpenLayer,
    Mark,
    Afresh,
    Open,
    Functions,
    List(RowsOf),
    Flame,
    Match(Way),
}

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
#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub(crate) keys: &'static [(Key, Action)],
    /// What the keys do.
    pub help: &'static str,
    /// Its word in the footer, if it is worth one.
    pub(crate) hint: &'static str,
}

impl Binding {
    /// Its keys, as the help writes them.
    pub fn key_names(&self) -> Vec<String> {
        self.keys.iter().map(|(key, _)| key.name()).collect()
    }
}

/// The keys of some panes.
#[derive(Clone, Copy, Debug)]
pub struct Section {
    /// Its heading in the help.
    pub title: &'static str,
    /// Empty for keys that work everywhere.
    pub(crate) panes: &'static [Pane],
    /// Its lines.
    pub bindings: &'static [Binding],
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
    ($title:literal, $panes:expr, $([$($key:tt => $action:expr),+] $hint:literal $help:literal;)+) => {
        Section {
            title: $title,
            panes: $panes,
            bindings: &[$(Binding { keys: &[$((key!($key), $action)),+], hint: $hint, help: $help }),+],
        }
    };
}

use Action as A;
use Action::InPane;
use PaneAction as P;
use Way::{Back, Forth};

/// Every key, by where it works.
pub const SECTIONS: &[Section] = &[
    section! { "Counters", &[Pane::Picker],
        [' ' => InPane(P::Pick)] "pick" "pick a counter, or a whole category";
        ['a' => InPane(P::PickAll)] "" "pick all that are listed, or none";
        ['i' => InPane(P::PickById)] "" "pick counters by id, when no directory names them";
        ['e' => InPane(P::EditEvent)] "" "give a slot counter its event number";
        ['/' => InPane(P::Filter)] "filter" "filter the list, fuzzily";
    },
    section! { "Console and Charts", &[Pane::Picker, Pane::Target, Pane::Versions, Pane::Charts],
        [Enter => A::Send] "send" "send the selection";
    },
    section! { "Charts", &[Pane::Charts],
        ['+' => InPane(P::Zoom(Forth)), '-' => InPane(P::Zoom(Back)), '=' => InPane(P::Zoom(Forth))] "zoom" "zoom in and out, around the cursor";
        ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "cursor" "move the cursor";
        ['H' => InPane(P::Pan(Back)), 'L' => InPane(P::Pan(Forth))] "pan" "pan";
        ['0' => InPane(P::FitAll)] "all" "show the whole capture, and drop the range";
        ['m' => InPane(P::Mark)] "range" "make what is shown the range of screens 3 and 6";
        ['F' => InPane(P::Functions)] "functions" "show the functions that ran in spans like the one under the cursor";
    },
    section! { "Spans", &[Pane::Spans],
        ['F' => InPane(P::Functions), Enter => InPane(P::Functions)] "functions" "show the functions that ran in these spans";
        ['w' => InPane(P::Slowest)] "worst" "zoom the charts to the longest of them";
    },
    section! { "Layer table and waterfall", &[Pane::Layers, Pane::Waterfall],
        [Enter => InPane(P::OpenLayer)] "open" "open the layer, or list the layers of a total";
        ['v' => InPane(P::Group(Grouping::Kind)), 'b' => InPane(P::Group(Grouping::Backend))] "totals" "totals by kind, or by backend; again for the layers";
        ['/' => InPane(P::Filter)] "filter" "filter by name, kind:Conv2D or backend:CpuRef";
        ['w' => InPane(P::Slowest)] "slowest" "show the slowest inference";
        ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "" "show the previous or next inference";
        ['o' => InPane(P::Sort), 'O' => InPane(P::Reverse)] "" "sort by the next column; reverse the order";
    },
    section! { "An open layer", &[Pane::Layer],
        ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "graph" "go to the layer that feeds it, or that it feeds";
        [Enter => InPane(P::OpenLayer)] "go" "go to the neighbour under the cursor";
        [Esc => A::Back] "back" "back to the table";
    },
    section! { "Latency", &[Pane::Latency],
        ['h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "cursor" "move the cursor; a drag with the mouse chooses a range";
    },
    section! { "Layers", Screen::Layers.panes(),
        ['F' => InPane(P::Functions)] "functions" "show the functions that ran in the layer";
        ['m' => InPane(P::Mark)] "range" "mark one end of a range on the latency chart, then the other";
        ['n' => InPane(P::Network(Forth)), 'N' => InPane(P::Network(Back))] "network" "next or previous network";
        ['c' => InPane(P::Afresh)] "afresh" "start the live statistics afresh; the capture keeps everything";
        ['+' => InPane(P::Zoom(Forth)), '-' => InPane(P::Zoom(Back)), '=' => InPane(P::Zoom(Forth))] "zoom" "narrow or widen the range, around the cursor";
        ['H' => InPane(P::Pan(Back)), 'L' => InPane(P::Pan(Forth))] "" "move the range";
        ['0' => InPane(P::FitAll)] "all" "count the whole capture again";
    },
    section! { "Function table", &[Pane::Functions],
        [Enter => InPane(P::Open)] "open" "go to its calls, or list a module's or a thread's functions";
    },
    section! { "Callers and callees", &[Pane::Calls],
        [Enter => InPane(P::Open)] "go" "go to the function under the cursor";
    },
    section! { "Function table and calls", &[Pane::Functions, Pane::Calls],
        ['F' => InPane(P::Flame)] "flame" "go to the flame graph";
    },
    section! { "Flame graph", &[Pane::Flame],
        ['F' => InPane(P::Flame)] "table" "go back to the table";
        ['+' => InPane(P::Zoom(Forth)), '-' => InPane(P::Zoom(Back)), '=' => InPane(P::Zoom(Forth)), Enter => InPane(P::Open)] "zoom" "zoom to the box, as a second click does; zoom out";
        ['n' => InPane(P::Match(Forth)), 'N' => InPane(P::Match(Back))] "match" "next or previous box that matches the search";
    },
    section! { "Functions", Screen::Functions.panes(),
        ['/' => InPane(P::Filter)] "search" "search by name, or module:libc.so.6";
        ['v' => InPane(P::List(RowsOf::Modules))] "modules" "totals by module; again for the functions";
        ['b' => InPane(P::List(RowsOf::Threads))] "threads" "totals by thread, with CPU times; again for the functions";
        ['o' => InPane(P::Sort)] "sort" "sort by total, or by self";
        ['0' => InPane(P::FitAll)] "all" "count every sample again";
    },
    section! { "Traffic and hex echo", &[Pane::Echo, Pane::Packets, Pane::Fields, Pane::Bytes],
        ['/' => InPane(P::Filter)] "search" "search for text or hex, or filter (dir:in kind:capture len>64)";
        ['n' => A::FindAgain(Forth), 'N' => A::FindAgain(Back)] "next" "next or previous match";
    },
    section! { "Fields", &[Pane::Fields],
        [' ' => InPane(P::Fold), Enter => InPane(P::Fold)] "fold" "fold or unfold a group";
    },
    section! { "Hex echo, packets, findings and log", &[Pane::Echo, Pane::Packets, Pane::Findings, Pane::Log],
        [Enter => InPane(P::OpenPacket)] "open" "open the packet's fields";
    },
    section! { "The target", &[],
        ['p' => A::EditPeriod] "period" "edit the period; Enter there accepts and sends";
        ['s' => A::Stop] "" "stop sampling";
        ['t' => A::Timeline] "timeline" "switch the timeline on or off";
        ['r' => A::RequestDirectory] "" "ask for the counters again, or retry a connection";
        ['[' => A::Target(Back), ']' => A::Target(Forth)] "" "previous or next target";
    },
    section! { "Everywhere", &[],
        ['1' => A::Screen(Screen::Console), '2' => A::Screen(Screen::Charts), '3' => A::Screen(Screen::Layers),
         '4' => A::Screen(Screen::Traffic), '5' => A::Screen(Screen::Log), '6' => A::Screen(Screen::Functions)] "" "Console, Charts, Layers, Traffic, Log, Functions";
        [Tab => A::Pane(Forth), BackTab => A::Pane(Back)] "" "next or previous pane";
        ['z' => A::Maximise] "" "maximise the pane, or undo that";
        [Up => A::Move(Move::Up), Down => A::Move(Move::Down), 'k' => A::Move(Move::Up), 'j' => A::Move(Move::Down)] "" "move up or down";
        [Left => A::Move(Move::Left), Right => A::Move(Move::Right), 'h' => A::Move(Move::Left), 'l' => A::Move(Move::Right)] "" "move left or right";
        [PageUp => A::Move(Move::PageUp), PageDown => A::Move(Move::PageDown)] "" "move by a page";
        ['g' => A::Move(Move::Home), Home => A::Move(Move::Home)] "" "go to the start";
        ['G' => A::Move(Move::End), End => A::Move(Move::End)] "" "go to the end, and follow it";
        ['f' => A::Freeze] "freeze" "freeze the view while the capture goes on";
        ['y' => A::Copy] "" "copy the packet as hex, the line, or the bytes that Enter sends";
        [':' => A::Command] "command" "command line";
        [Esc => A::Back] "" "back: cancel, or clear the filter or the cursor";
        [(Ctrl 'l') => A::Redraw] "" "redraw";
        [(Ctrl 'z') => A::Suspend] "" "suspend, unless a target is connected";
        ['?' => A::Help] "keys" "these keys";
        ['q' => A::Quit, (Ctrl 'c') => A::Quit] "quit" "quit; only a program that gatorscope started ends too";
    },
];

/// The keys of `gatorscope compare`, which has none of the others.
pub const COMPARE: Section = section! { "Compare", &[],
    [Up => A::Move(Move::Up), Down => A::Move(Move::Down), 'k' => A::Move(Move::Up), 'j' => A::Move(Move::Down)] "move" "move up or down";
    [PageUp => A::Move(Move::PageUp), PageDown => A::Move(Move::PageDown)] "" "move by a page";
    ['g' => A::Move(Move::Home), Home => A::Move(Move::Home), 'G' => A::Move(Move::End), End => A::Move(Move::End)] "" "go to the start or the end";
    [Tab => A::Pane(Forth), BackTab => A::Pane(Back)] "list" "next or previous list";
    ['/' => InPane(P::Filter)] "filter" "filter by name or verdict";
    [Esc => A::Back] "" "clear the filter";
    [(Ctrl 'l') => A::Redraw] "" "redraw";
    [(Ctrl 'z') => A::Suspend] "" "suspend";
    ['?' => A::Help] "keys" "these keys";
    ['q' => A::Quit, (Ctrl 'c') => A::Quit] "quit" "quit";
};

/// The bindings that hold in a pane, its own first.
pub(crate) fn bindings(pane: Pane) -> impl Iterator<Item = &'static Binding> {
    SECTIONS
        .iter()
        .filter(move |section| section.panes.is_empty() || section.panes.contains(&pane))
        .flat_map(|section| section.bindings)
}

pub(crate) fn action(pane: Pane, key: Key) -> Option<Action> {
    action_among(bindings(pane), key)
}

pub(crate) fn action_among<'a>(
    bindings: impl IntoIterator<Item = &'a Binding>,
    key: Key,
) -> Option<Action> {
    bindings
        .into_iter()
        .flat_map(|binding| binding.keys)
        .find(|(bound, _)| *bound == key)
        .map(|(_, action)| *action)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_has_two_meanings_in_one_pane() {
        for pane in Screen::ALL.iter().flat_map(|screen| screen.panes()) {
            for (key, bound) in bindings(*pane).flat_map(|binding| binding.keys) {
                assert_eq!(
                    action(*pane, *key),
                    Some(*bound),
                    "{} in {pane:?}",
                    key.name()
                );
            }
        }
    }
}
