//! The one table of screens and panes, and the state that the panes keep.

use ratatui::layout::Rect;

use super::app::{ActionResult, App};
use super::choice::Choice;
use super::cursor::{Cursor, PacketCursor};
use super::keymap::{Move, PaneAction};
use super::panes::{
    Canvas, charts, echo, findings, functions, inspector, layers, log, packets, picker, target,
    versions,
};
use super::range::ChosenRange;
use super::{clipboard, layout};

/// Makes `Screen` and `Pane` from the rows below, so that no variant can lack a row.
macro_rules! screens {
    ($($screen:ident $name:literal $layout:path { $($pane:ident $title:literal $handlers:path;)+ })+) => {
        /// In the order of their tabs.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Screen { $($screen),+ }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Pane { $($($pane),+),+ }

        impl Screen {
            pub(crate) const ALL: [Self; [$($name),+].len()] = [$(Self::$screen),+];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$screen => $name),+ }
            }

            /// In Tab order. The first has the focus at the start.
            pub(crate) const fn panes(self) -> &'static [Pane] {
                match self { $(Self::$screen => &[$(Pane::$pane),+]),+ }
            }

            /// Where its panes go. A pane that is left out is not shown.
            pub(crate) fn layout(self, app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
                match self { $(Self::$screen => $layout(app, body)),+ }
            }
        }

        impl Pane {
            pub(crate) fn title(self) -> &'static str {
                match self { $($(Self::$pane => $title),+),+ }
            }

            pub(crate) fn handlers(self) -> Handlers {
                match self { $($(Self::$pane => $handlers),+),+ }
            }
        }
    };
}

screens! {
    Console "Console" layout::console {
        Picker "Counters" picker::HANDLERS;
        Echo "Hex echo" echo::HANDLERS;
        Target "Target" target::HANDLERS;
        Versions "Packet versions" versions::HANDLERS;
    }
    Charts "Charts" layout::charts {
        Charts "Charts" charts::HANDLERS;
        Spans "Spans" charts::spans::HANDLERS;
    }
    Layers "Layers" layout::layers {
        Layers "Layers" layers::table::HANDLERS;
        Waterfall "Waterfall" layers::waterfall::HANDLERS;
        Latency "Latency" layers::latency::HANDLERS;
        Layer "Layer" layers::detail::HANDLERS;
    }
    Traffic "Traffic" layout::traffic {
        Packets "Packets" packets::HANDLERS;
        Fields "Fields" inspector::fields::HANDLERS;
        Bytes "Bytes" inspector::bytes::HANDLERS;
    }
    Log "Log" layout::log {
        Log "Log" log::HANDLERS;
        Findings "Findings" findings::HANDLERS;
    }
    Functions "Functions" layout::functions {
        Functions "Functions" functions::table::HANDLERS;
        Calls "Callers and callees" functions::calls::HANDLERS;
        Flame "Flame graph" functions::flame::HANDLERS;
    }
}

/// What the panes remember of one target.
#[derive(Default)]
pub(crate) struct View {
    pub(crate) choice: Choice,
    pub(crate) picker: picker::Picker,
    pub(crate) charts: charts::Charts,
    pub(crate) layers: layers::Layers,
    pub(crate) functions: functions::FunctionsView,
    pub(crate) range: ChosenRange,
    pub(crate) properties: Cursor,
    pub(crate) versions: Cursor,
}

/// What the panes remember of the whole capture.
#[derive(Default)]
pub(crate) struct CaptureView {
    pub(crate) echo: PacketCursor,
    pub(crate) packets: PacketCursor,
    pub(crate) inspector: inspector::Inspector,
    pub(crate) log: log::Log,
    pub(crate) findings: Cursor,
}

/// Everything that a pane does. Only `draw` is needed: [`Handlers::drawing`] fills in the rest.
#[derive(Clone, Copy)]
pub(crate) struct Handlers {
    /// Changes whatever the next frame needs changed, given the area inside the pane's border.
    pub(crate) prepare: fn(&mut App, Rect),
    pub(crate) draw: fn(&App, &mut Canvas<'_>),
    pub(crate) step: fn(&mut App, Move),
    /// A notch of the wheel, up or down. Without this, it is a few steps.
    pub(crate) wheel: Option<fn(&mut App, Move) -> ActionResult>,
    /// A click at a column and a row inside the border.
    pub(crate) click: fn(&mut App, usize, usize),
    /// The button has come up at this column, after a click in the pane.
    pub(crate) release: fn(&mut App, usize),
    /// A key that the keymap binds in this pane.
    pub(crate) act: fn(&mut App, PaneAction) -> ActionResult,
    pub(crate) copy: fn(&mut App) -> ActionResult,
    /// Esc. False if there was nothing to undo.
    pub(crate) back: fn(&mut App) -> bool,
    /// Otherwise Tab and the mouse pass it by.
    pub(crate) takes_focus: bool,
}

impl Handlers {
    /// A pane that is drawn, and answers no key of its own.
    pub(crate) const fn drawing(draw: fn(&App, &mut Canvas<'_>)) -> Self {
        Self {
            prepare: |_, _| {},
            draw,
            step: |_, _| {},
            wheel: None,
            click: |_, _, _| {},
            release: |_, _| {},
            act: |_, _| Ok(()),
            copy: clipboard::copy_selection,
            back: |_| false,
            takes_focus: true,
        }
    }
}
