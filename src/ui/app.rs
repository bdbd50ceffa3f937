//! The console's state.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::cursor::Cursor;
use super::data::Data;
use super::jobs::{CancelGuard, Job, Loaded, Task};
use super::keymap::{Binding, Keymap, Place};
use super::pane::Context;
use super::panes::compare::Changes;
use super::prompt::{Prompt, Question};
use super::registry::{Panes, TargetView};
use super::screen::{Pane, Screen};
use super::theme::{BAD, GOOD, Theme};
use crate::engine::{Engine, Shared};
use crate::model::{Arrival, PacketNo, Refusal};
use crate::query::compare::Comparison;
use crate::query::{PacketFilter, Recall};
use crate::script::Pattern;
use crate::store::Retention;

/// Where the data comes from, as far as the screen needs to know.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// A socket name, an address or a file name.
    pub label: String,
    /// What to show until there is a target: a heading, then advice, which may name keys as in [`Keymap::say`].
    /// Indented lines are commands to type.
    pub waiting: Vec<String>,
    /// The sampling period until the user sets another.
    pub period: Duration,
    /// The counters to chart, of a target that cannot be asked to sample any.
    pub charted: Vec<Pattern>,
    /// Present while recording; true once the recording has failed.
    pub recording: Option<Arc<AtomicBool>>,
    /// For a file: how many bytes have been read, and its size. The count becomes `u64::MAX` once the file has loaded.
    pub loading: Option<(Arc<AtomicU64>, u64)>,
}

/// The I/O that the console asks the event loop to do.
pub enum Effect {
    /// Leave the console.
    Quit,
    /// Give the terminal back and stop, as Ctrl-Z does.
    Suspend,
    /// Repaint the whole terminal.
    Redraw,
    /// Wake the service, because the engine may have packets to send.
    WakeService,
    /// Have the service run the launched program again.
    Restart,
    /// Put this on the clipboard.
    Copy(String),
    /// Run this on another thread, and hand its result to [`App::finish_job`].
    Start(Job),
}

/// What takes the keys in place of the focused pane.
#[derive(Default)]
pub(super) enum Overlay {
    #[default]
    None,
    Help(Cursor),
    Prompt(Prompt),
}

/// The whole state of the console. It does no I/O: what must be done comes back as an [`Effect`].
pub struct App {
    pub(super) cx: Context,
    pub(super) panes: Panes,
    pub(super) source: Source,
    pub(super) theme: Theme,
    pub(super) clock: fn() -> Arrival,
    /// False in `gatorscope compare`, which has only the Compare screen.
    pub(super) has_capture: bool,
    /// For each screen, the pane that last had the focus there.
    last_focus: [Pane; Screen::ALL.len()],
    pub(super) is_maximised: bool,
    /// A file is loading and the user has pressed nothing, so we may still switch to the screen that suits it.
    pub(super) is_opening: bool,
    pub(super) overlay: Overlay,
    /// What the footer says until the next key.
    pub(super) message: Option<Span<'static>>,
    /// The commands that have been typed, oldest first.
    pub(super) history: Vec<String>,
    /// What the last packet search looked for.
    pub(super) search: Option<Arc<PacketFilter>>,
    pub(super) searching: Option<CancelGuard>,
    /// The replay of stored packets that is running.
    pub(super) recalling: Option<(Recall, CancelGuard)>,
    /// How many saves and exports are running.
    pub(super) writing: usize,
    /// Empty while a file is loading.
    pub(super) loaded: Arc<OnceLock<Loaded>>,
    /// The number of the first log entry that has not been checked for a warning.
    pub(super) warned: u64,
    pub(super) tabs: Vec<(Screen, Rect)>,
    pub(super) effects: Vec<Effect>,
}

impl App {
    /// A console on its first screen. `clock` stamps what the user sends.
    pub fn new(engine: Shared, source: Source, theme: Theme, clock: fn() -> Arrival) -> Self {
        let data = Data::new(engine);
        let mut panes = Panes::default();
        panes.period = source.period;
        panes.charted.clone_from(&source.charted);
        panes.echo.is_wire_only = true;
        // A file is read from its start; a live capture is followed.
        if !data.is_live {
            panes.echo.at = Some(PacketNo::FIRST);
            panes.traffic.list.at = Some(PacketNo::FIRST);
        }

        Self {
            cx: Context {
                data,
                keys: Keymap::default(),
                focus: Pane::Picker,
                body: Rect::ZERO,
                areas: Vec::new(),
            },
            panes,
            is_opening: source.loading.is_some(),
            source,
            theme,
            clock,
            has_capture: true,
            last_focus: Screen::ALL.map(|screen| screen.panes()[0]),
            is_maximised: false,
            overlay: Overlay::None,
            message: None,
            history: Vec::new(),
            search: None,
            searching: None,
            recalling: None,
            writing: 0,
            loaded: Arc::new(Loaded::default().into()),
            warned: 0,
            tabs: Vec::new(),
            effects: Vec::new(),
        }
    }

    /// A console that has no capture, and shows only a comparison.
    pub fn of_comparison(comparison: Comparison, names: [String; 2], theme: Theme) -> Self {
        let engine = Engine::new(Retention::Totals, None).into_shared();
        let mut app = Self::new(engine, Source::default(), theme, Arrival::default);
        app.has_capture = false;
        app.show_comparison(comparison, names);
        app
    }

    /// Adds the Compare screen, and goes to it. `names` are those of the earlier and the later capture.
    pub fn show_comparison(&mut self, comparison: Comparison, names: [String; 2]) {
        self.panes.comparison = Some(Changes::new(comparison, names));
        self.go_to(Pane::Changes);
    }

    /// Replaces the keymap. The help, the hints and every sentence that names a key follow it.
    pub fn set_keymap(&mut self, keys: Keymap) {
        self.cx.keys = keys;
    }

    pub(super) fn screen(&self) -> Screen {
        self.cx.focus.screen()
    }

    pub(super) fn has_screen(&self, screen: Screen) -> bool {
        match screen {
            Screen::Compare => self.panes.comparison.is_some(),
            _ => self.has_capture,
        }
    }

    /// Whether this console has any use for the keys of `place`.
    pub(super) fn has_place(&self, place: Place) -> bool {
        match place {
            Place::Panes(panes) => self.has_screen(panes[0].screen()),
            Place::Capture => self.has_capture,
            Place::Everywhere | Place::Prompt => true,
        }
    }

    /// The bindings that work now, the focused pane's own first.
    pub(super) fn bindings(&self) -> impl Iterator<Item = &Binding> {
        let pane = (!self.is_typing()).then_some(self.cx.focus);
        self.cx
            .keys
            .bindings(move |place| place.covers(pane) && self.has_place(place))
    }

    pub(super) fn is_typing(&self) -> bool {
        matches!(self.overlay, Overlay::Prompt(_))
    }

    pub(super) fn go_to(&mut self, pane: Pane) {
        self.is_maximised &= pane.screen() == self.screen();
        self.cx.focus = pane;
        self.last_focus[pane.screen() as usize] = pane;
    }

    pub(super) fn show(&mut self, screen: Screen) {
        self.go_to(self.last_focus[screen as usize]);
    }

    pub(super) fn view(&mut self) -> Result<&mut TargetView, Refusal> {
        self.panes.view(&self.cx.data)
    }

    pub(super) fn ask(&mut self, question: Question, text: String) {
        self.overlay = Overlay::Prompt(Prompt::new(question, text));
    }

    /// Asks the event loop to run `task`. Dropping the guard cancels a search or a replay.
    pub(super) fn start(&mut self, task: Task) -> CancelGuard {
        let (job, guard) = Job::new(&self.cx.data.engine, task);
        self.effects.push(Effect::Start(job));
        guard
    }

    pub(super) fn say(&mut self, text: impl Into<Cow<'static, str>>) {
        self.message = Some(Span::styled(text, GOOD));
    }

    pub(super) fn show_error(&mut self, why: impl ToString) {
        self.message = Some(Span::styled(why.to_string(), BAD));
    }
}
