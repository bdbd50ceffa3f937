//! What a key can ask for, whichever key that is.

use super::screen::Screen;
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

/// Makes `Action` from the rows below, so that every action has a name.
macro_rules! actions {
    ($($plain:ident $plain_name:literal,)+ ; $($group:ident($kind:ident) { $($value:ident $name:literal),+ })+) => {
        /// An action goes first to the focused pane, and then to the console if the pane passes it on.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Action { $($plain,)+ $($group($kind),)+ }

        impl Action {
            /// Every action with its name. Users rebind keys by these names, so a name must never change.
            pub(crate) const NAMES: &[(Self, &str)] = &[
                $((Self::$plain, $plain_name),)+
                $($((Self::$group($kind::$value), $name),)+)+
            ];
        }
    };
}

actions! {
    Accept "prompt-accept",
    Afresh "reset-statistics",
    Back "back",
    Cancel "prompt-cancel",
    Code "next-code",
    Command "command",
    CompareRuns "compare-runs",
    Copy "copy",
    EditEvent "edit-event",
    EditPeriod "edit-period",
    Filter "filter",
    FitAll "show-all",
    Flame "toggle-flame-graph",
    Fold "fold",
    Freeze "freeze",
    Functions "show-functions",
    Help "help",
    Interrupt "prompt-quit",
    Mark "mark-range",
    Maximise "maximise",
    Metric "next-ranking",
    Modules "group-by-module",
    Open "open",
    Phase "next-phase",
    Pick "pick",
    PickAll "pick-all",
    PickById "pick-by-id",
    Processes "group-by-process",
    Quit "quit",
    Redraw "redraw",
    RequestDirectory "request-counters",
    Restart "run-again",
    Reverse "reverse-sort",
    SamplerPackets "toggle-sampler-packets",
    Send "send",
    Slowest "show-slowest",
    Sort "sort",
    Stacks "toggle-stacks",
    Stop "stop",
    Suspend "suspend",
    Threads "group-by-thread",
    Timeline "toggle-timeline",
    ;
    Browse(Way) { Back "prompt-up", Forth "prompt-down" }
    Complete(Way) { Back "previous-completion", Forth "next-completion" }
    Group(Grouping) { Kind "group-by-kind", Backend "group-by-backend", Kernel "group-by-kernel" }
    Match(Way) { Back "previous-match", Forth "next-match" }
    Move(Move) {
        Up "up", Down "down", Left "left", Right "right",
        PageUp "page-up", PageDown "page-down", Home "start", End "end"
    }
    Network(Way) { Back "previous-network", Forth "next-network" }
    Pan(Way) { Back "pan-left", Forth "pan-right" }
    Pane(Way) { Back "previous-pane", Forth "next-pane" }
    Screen(Screen) {
        Console "console-screen", Charts "charts-screen", Layers "layers-screen", Traffic "traffic-screen",
        Log "log-screen", Functions "functions-screen", Compare "compare-screen"
    }
    Target(Way) { Back "previous-target", Forth "next-target" }
    Zoom(Way) { Back "zoom-out", Forth "zoom-in" }
}

impl Action {
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (action, _) = Self::NAMES.iter().find(|(_, known)| *known == name)?;
        Some(*action)
    }

    pub(crate) fn name(self) -> &'static str {
        let found = Self::NAMES.iter().find(|(action, _)| *action == self);
        found.map_or("", |(_, name)| name)
    }
}
