//! What passes between the console and a pane.
//!
//! A pane changes only its own state. It reads everything else from a context, and returns requests for whatever
//! else should change.

use ratatui::layout::Rect;

use super::action::{Action, Move};
use super::choice::{Choice, PickKey};
use super::data::Data;
use super::keymap::Keymap;
use super::prompt::Question;
use super::range::ChosenRange;
use super::screen::{Pane, Screen};
use crate::model::{PacketNo, TargetId};
use crate::query::functions::Scope;
use crate::store::{Target, Window};

/// What every pane may read.
pub(crate) struct Context {
    pub(crate) data: Data,
    pub(crate) keys: Keymap,
    pub(crate) focus: Pane,
    /// The room that the panes share, between the header and the footer.
    pub(crate) body: Rect,
    /// Where this frame puts each pane.
    pub(crate) areas: Vec<(Pane, Rect)>,
}

/// What a pane that shows one target may read.
pub(crate) struct TargetContext<'a> {
    pub(crate) data: &'a Data,
    pub(crate) keys: &'a Keymap,
    pub(crate) console: &'a Context,
    pub(crate) target: &'a Target,
    pub(crate) choice: &'a Choice,
    pub(crate) range: &'a ChosenRange,
}

impl Context {
    /// The context of the current target's panes, if there is a target.
    pub(crate) fn of_target<'a>(
        &'a self,
        choice: &'a Choice,
        range: &'a ChosenRange,
    ) -> Option<TargetContext<'a>> {
        Some(TargetContext {
            data: &self.data,
            keys: &self.keys,
            console: self,
            target: self.data.target()?,
            choice,
            range,
        })
    }
}

/// What the user has done to a pane. Positions are counted from the inside of the pane's border.
#[derive(Clone, Debug)]
pub(crate) enum Input {
    Move(Move),
    /// Any action other than a move.
    Key(Action),
    Click {
        x: usize,
        y: usize,
    },
    /// The mouse's button has come up, after a click in this pane.
    Release {
        x: usize,
    },
    /// The filter that the pane asked for now has this text.
    Filter(String),
}

/// What a pane asks of the console.
pub(crate) enum Request {
    /// The pane has no use for the input, so the console should do what it usually does.
    PassOn,
    Focus(Pane),
    /// Go to a screen, and to the pane that last had the focus there.
    Show(Screen),
    /// Open a prompt, with this text in it.
    Ask(Question, String),
    /// Put a message in the footer. It may name keys, as in [`Keymap::say`].
    Say(&'static str),
    CopyLine(Option<String>),
    CopyPacket(Option<PacketNo>),
    /// Show a packet on the Traffic screen, and switch to the target if one is given.
    OpenPacket(Option<PacketNo>, Option<TargetId>),
    ClearPacketFilter,
    /// Pick these counters, or unpick them if they are all picked.
    Toggle(Vec<PickKey>),
    /// Make every table count only this window of time or, given `None`, the whole capture.
    ChooseRange(Option<Window>),
    /// Count only the inferences from now on if true, and all of them again if false.
    CountAfresh(bool),
    ShowFunctions(Scope),
}

/// The outcome of something that the user asked for. An error goes to the footer.
pub(crate) type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// A pane's answer to an input. The console carries out the requests in order.
pub(crate) type Reply = Outcome<Vec<Request>>;

impl Request {
    /// A reply that has only this request.
    pub(crate) fn reply(self) -> Reply {
        Ok(vec![self])
    }

    /// Asks for a filter, whose text then comes to `pane` as it is typed.
    pub(crate) fn filter(pane: Pane, old: &str) -> Self {
        Self::Ask(Question::Filter(pane), old.into())
    }
}
