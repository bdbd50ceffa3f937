//! The console's state.

use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ratatui::layout::Rect;
use rustc_hash::FxHashMap;

use super::Theme;
use super::choice::Choice;
use super::cursor::{Cursor, PacketCursor};
use super::data::{Data, Query};
use super::jobs::{Job, Loaded, Ticket};
use super::keymap::{Pane, Screen};
use super::panes::{Charts, Inspector, Layers, Log, Picker};
use super::prompt::Prompt;
use super::recall::Recall;
use crate::engine::Shared;
use crate::model::{Arrival, PacketNo, TargetId};
use crate::script::Pattern;

/// Where the data comes from, as far as the screen needs to know.
#[derive(Clone, Debug, Default)]
pub struct Source {
    /// A socket name, an address or a file name.
    pub label: String,
    /// What to show until there is a target. Indented lines are things to type.
    pub waiting: Vec<String>,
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
    Quit,
    Suspend,
    Redraw,
    /// The engine may have something to send.
    Look,
    Copy(String),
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

/// What the console remembers of one target.
pub(super) struct View {
    pub(crate) choice: Choice,
    pub(crate) picker: Picker,
    pub(crate) charts: Charts,
    pub(crate) layers: Layers,
    pub(crate) properties: Cursor,
    pub(crate) versions: Cursor,
}

pub struct App {
    pub(super) data: Data,
    pub(super) source: Source,
    pub(super) theme: Theme,
    pub(super) clock: fn() -> Arrival,
    pub(super) screen: Screen,
    /// By screen.
    pub(super) focus: [Pane; Screen::ALL.len()],
    pub(super) is_maximised: bool,
    pub(super) overlay: Overlay,
    pub(super) message: Option<Message>,
    pub(super) views: FxHashMap<TargetId, View>,
    pub(super) echo: PacketCursor,
    pub(super) packets: PacketCursor,
    pub(super) inspector: Inspector,
    pub(super) log: Log,
    pub(super) findings: Cursor,
    /// Lines typed at `:`, oldest first.
    pub(super) history: Vec<String>,
    pub(super) search: Option<Arc<Query>>,
    pub(super) searching: Option<Ticket>,
    pub(super) recalling: Option<(Recall, Ticket)>,
    pub(super) writing: usize,
    /// Empty while a file is loading.
    pub(super) loaded: Arc<OnceLock<Loaded>>,
    /// The log has been looked through for warnings up to here.
    pub(super) warned: u64,
    /// Where the last frame put each pane's inside, and each tab.
    pub(super) areas: Vec<(Pane, Rect)>,
    pub(super) tabs: Vec<(Screen, Rect)>,
    pub(super) effects: Vec<Effect>,
}

impl App {
    pub fn new(engine: Shared, source: Source, theme: Theme, clock: fn() -> Arrival) -> Self {
        let data = Data::new(engine);
        // A file is read from its start; a live capture is followed.
        let mut packets = PacketCursor::default();
        packets.at = (!data.is_live).then_some(PacketNo::FIRST);
        Self {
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
            echo: packets.clone(),
            packets,
            inspector: Inspector::default(),
            log: Log::default(),
            findings: Cursor::default(),
            history: Vec::new(),
            search: None,
            searching: None,
            recalling: None,
            writing: 0,
            loaded: Arc::new(Loaded::default().into()),
            warned: 0,
            areas: Vec::new(),
            tabs: Vec::new(),
            effects: Vec::new(),
        }
    }

    pub(super) fn pane(&self) -> Pane {
        self.focus[self.screen as usize]
    }

    pub(super) fn go_to(&mut self, screen: Screen, pane: Pane) {
        self.is_maximised &= screen == self.screen;
        (self.screen, self.focus[screen as usize]) = (screen, pane);
    }

    /// The current target's view, with the data that goes with it.
    pub(super) fn view(&mut self) -> Option<(&mut View, &Data)> {
        let target = self.data.target()?;
        let view = self.views.entry(target.id).or_insert_with(|| View {
            choice: Choice::new(self.source.period),
            picker: Picker::default(),
            charts: Charts::default(),
            layers: Layers::default(),
            properties: Cursor::default(),
            versions: Cursor::default(),
        });
        view.choice.follow(target, &self.source.charted);
        view.picker.follow(target, &view.choice);
        Some((view, &self.data))
    }

    pub(super) fn say(&mut self, text: impl ToString) {
        self.message = Some(Message {
            text: text.to_string(),
            is_error: false,
        });
    }

    pub(super) fn complain(&mut self, why: impl ToString) {
        self.message = Some(Message {
            text: why.to_string(),
            is_error: true,
        });
    }

    /// The last frame was not quite up to date, so another is due even if nothing happens.
    pub(crate) fn is_behind(&self) -> bool {
        self.data.is_behind.get()
    }
}
