//! The console's state.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ratatui::layout::Rect;
use rustc_hash::FxHashMap;

use super::Theme;
use super::choice::Choice;
use super::cursor::Cursor;
use super::data::Data;
use super::jobs::{CancelGuard, Job, Loaded};
use super::prompt::{Prompt, Question};
use super::table::{CaptureView, Pane, Screen, View};
use crate::engine::Shared;
use crate::model::{Arrival, PacketNo, TargetId};
use crate::query::{PacketFilter, Recall};
use crate::script::Pattern;
use crate::store::Target;

/// Where the data comes from, as far as the screen needs to know.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// A socket name, an address or a file name.
    pub label: String,
    /// What to show until there is a target. Indented lines are things to type.
    pub waiting: Vec<String>,
    /// The sampling period until the user sets another.
    pub period: Duration,
    /// What to chart of a target that cannot be asked for anything.
    pub charted: Vec<Pattern>,
    /// Present while recording; true once the recording has failed.
    pub recording: Option<Arc<AtomicBool>>,
    /// Of a file: how much has been read, and its size. It reads `u64::MAX` when all is in.
    pub loading: Option<(Arc<AtomicU64>, u64)>,
}

/// What `update` leaves for the event loop to do.
pub enum Effect {
    /// Leave the console.
    Quit,
    /// Give the terminal back and stop, as Ctrl-Z does.
    Suspend,
    /// Paint every cell afresh.
    Redraw,
    /// The engine may have something to send.
    WakeService,
    /// Put this on the clipboard.
    Copy(String),
    /// Run this on another thread, and hand its result to [`App::finish_job`].
    Start(Job),
}

/// An error goes to the footer.
pub(super) type ActionResult = Result<(), Box<dyn std::error::Error>>;

#[derive(Default)]
pub(super) enum Overlay {
    #[default]
    None,
    Help(Cursor),
    Prompt(Prompt),
}

/// A line in the footer, until the next key.
pub(super) struct Message {
    pub(crate) text: String,
    pub(crate) is_error: bool,
}

/// The whole state of the console. It does no I/O: what must be done comes back as an [`Effect`].
pub struct App {
    pub(super) data: Data,
    pub(super) source: Source,
    pub(super) theme: Theme,
    pub(super) clock: fn() -> Arrival,
    pub(super) screen: Screen,
    /// By screen.
    pub(super) focus: [Pane; Screen::ALL.len()],
    pub(super) is_maximised: bool,
    /// A file is loading, and the user has pressed nothing: the first screen is still ours to choose.
    pub(super) is_opening: bool,
    pub(super) overlay: Overlay,
    pub(super) message: Option<Message>,
    pub(super) views: FxHashMap<TargetId, View>,
    pub(super) capture: CaptureView,
    /// Lines typed at `:`, oldest first.
    pub(super) history: Vec<String>,
    pub(super) search: Option<Arc<PacketFilter>>,
    pub(super) searching: Option<CancelGuard>,
    /// What the panes could not show without a second reading, as of the last frame.
    pub(super) wanted: Option<Recall>,
    pub(super) recalling: Option<(Recall, CancelGuard)>,
    pub(super) writing: usize,
    /// Empty while a file is loading.
    pub(super) loaded: Arc<OnceLock<Loaded>>,
    /// The log has been looked through for warnings up to here.
    pub(super) warned: u64,
    /// Where the last frame put each pane, and each tab.
    pub(super) areas: Vec<(Pane, Rect)>,
    pub(super) tabs: Vec<(Screen, Rect)>,
    /// The room that the panes share.
    pub(super) body: Rect,
    pub(super) effects: Vec<Effect>,
}

impl App {
    /// A console on its first screen. `clock` stamps what the user sends.
    pub fn new(engine: Shared, source: Source, theme: Theme, clock: fn() -> Arrival) -> Self {
        let data = Data::new(engine);
        // A file is read from its start; a live capture is followed.
        let mut capture = CaptureView::default();
        if !data.is_live {
            capture.echo.at = Some(PacketNo::FIRST);
            capture.packets.at = Some(PacketNo::FIRST);
        }

        Self {
            is_opening: source.loading.is_some(),
            data,
            source,
            theme,
            clock,
            screen: Screen::Console,
            focus: Screen::ALL.map(|screen| screen.panes()[0]),
            is_maximised: false,
            overlay: Overlay::None,
            message: None,
            views: FxHashMap::default(),
            capture,
            history: Vec::new(),
            search: None,
            searching: None,
            wanted: None,
            recalling: None,
            writing: 0,
            loaded: Arc::new(Loaded::default().into()),
            warned: 0,
            areas: Vec::new(),
            tabs: Vec::new(),
            body: Rect::ZERO,
            effects: Vec::new(),
        }
    }

    pub(super) fn pane(&self) -> Pane {
        self.focus[self.screen as usize]
    }

    pub(super) fn go_to(&mut self, screen: Screen, pane: Pane) {
        self.is_maximised &= screen == self.screen;
        self.screen = screen;
        self.focus[screen as usize] = pane;
    }

    /// The current target with its view, for drawing. The pane's preparation has made the view.
    pub(super) fn view(&self) -> Option<(&View, &Target)> {
        let target = self.data.target()?;
        Some((self.views.get(&target.id)?, target))
    }

    /// The current target with its view, which is first made or brought up to date.
    pub(super) fn view_mut(&mut self) -> Option<(&mut View, &Target, &Data)> {
        let target = self.data.target()?;
        let view = self.views.entry(target.id).or_insert_with(|| View {
            choice: Choice::new(self.source.period),
            ..View::default()
        });

        view.choice.follow(target, &self.source.charted);
        view.picker.follow(target, &view.choice);
        Some((view, target, &self.data))
    }

    pub(super) fn ask(&mut self, question: Question, text: String) {
        self.overlay = Overlay::Prompt(Prompt::new(question, text));
    }

    pub(super) fn show_message(&mut self, text: impl ToString) {
        self.message = Some(Message {
            text: text.to_string(),
            is_error: false,
        });
    }

    pub(super) fn show_error(&mut self, why: impl ToString) {
        self.message = Some(Message {
            text: why.to_string(),
            is_error: true,
        });
    }
}
