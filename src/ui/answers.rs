//! What is done with the answer to each prompt.

use super::app::{ActionResult, App};
use super::choice::PickKey;
use super::prompt::Question;
use crate::model::{Refusal, units};
use crate::query::PacketFilter;
use crate::script::{self, Syntax};

impl App {
    /// Applies what is typed so far, for a question that does not wait for Enter.
    pub(super) fn answer_so_far(&mut self, question: Question, text: &str) {
        match (question, self.view_mut()) {
            (Question::CounterFilter, Some((view, ..))) => view.picker.set_filter(text),
            (Question::LayerFilter, Some((view, ..))) => view.layers.set_filter(text),
            (Question::FunctionFilter, Some((view, ..))) => view.functions.set_filter(text),
            _ => {}
        }
    }

    pub(super) fn answer(&mut self, question: Question, text: &str) -> ActionResult {
        match question {
            Question::Command => self.run_line(text),
            Question::CounterFilter | Question::LayerFilter | Question::FunctionFilter => Ok(()),
            Question::PacketFilter if text.is_empty() => self.set_filter(text),
            Question::PacketFilter if PacketFilter::parse(text)?.is_search() => self.find(text),
            Question::PacketFilter => self.set_filter(text),
            Question::Period => self.set_period(text),
            Question::Event(key) => self.set_event(key, text),
            Question::Ids => self.pick_ids(text),
        }
    }

    fn set_period(&mut self, text: &str) -> ActionResult {
        let period = units::parse_time(text)?;
        let (view, ..) = self.view_mut().ok_or(Refusal::NoTarget)?;
        if period.is_zero() {
            return Err("a period of 0 samples nothing; s stops sampling".into());
        }

        view.choice.period = period;
        if view.choice.selection().is_sampling() {
            self.send_selection()?;
        }
        Ok(())
    }

    fn set_event(&mut self, key: PickKey, text: &str) -> ActionResult {
        let event = units::parse_number(text)
            .and_then(|event| i32::try_from(event).ok())
            .ok_or("expected a number, such as 64 or 0x40")?;

        let (view, ..) = self.view_mut().ok_or(Refusal::NoTarget)?;
        view.choice.set(key, Some(event.unsigned_abs()));
        Ok(())
    }

    fn pick_ids(&mut self, text: &str) -> ActionResult {
        let patterns = script::parse_patterns(&Syntax::split(text)?)?;

        let (view, target, _) = self.view_mut().ok_or(Refusal::NoTarget)?;
        for pick in script::resolve(&patterns, &target.counters)? {
            view.choice.set(PickKey::Id(pick.id), pick.event);
        }
        Ok(())
    }
}
