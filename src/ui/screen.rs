//! The screens, and the panes on each.

/// Makes `Screen` and `Pane` from the rows below, so that every pane has a screen and a title.
macro_rules! screens {
    ($($screen:ident: $($pane:ident $title:literal),+;)+) => {
        /// The screens, in the order of their tabs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Screen { $($screen),+ }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Pane { $($($pane),+),+ }

        impl Screen {
            pub(crate) const ALL: [Self; [$(Screen::$screen),+].len()] = [$(Self::$screen),+];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$screen => stringify!($screen)),+ }
            }

            /// The screen's panes, in the order that the focus visits them. The first starts with the focus.
            pub(crate) fn panes(self) -> &'static [Pane] {
                match self { $(Self::$screen => &[$(Pane::$pane),+]),+ }
            }
        }

        impl Pane {
            pub(crate) fn title(self) -> &'static str {
                match self { $($(Self::$pane => $title),+),+ }
            }

            pub(crate) fn screen(self) -> Screen {
                match self { $($(Self::$pane)|+ => Screen::$screen),+ }
            }
        }
    };
}

screens! {
    Console: Picker "Counters", Echo "Hex echo", Target "Target", Versions "Packet versions";
    Charts: Charts "Charts", Spans "Spans", Threads "Threads";
    Layers: Layers "Layers", Waterfall "Waterfall", Latency "Latency", Layer "Layer";
    Traffic: Packets "Packets", Fields "Fields", Bytes "Bytes";
    Log: Log "Log", Findings "Findings";
    Functions: Functions "Functions", Calls "Callers and callees", Flame "Flame graph";
    Compare: Changes "Changes";
}
