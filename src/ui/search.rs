//! Filtering the packets, searching them, and going to one.

use std::sync::Arc;

use super::app::{ActionResult, App};
use super::jobs::Task;
use super::prompt::Question;
use super::table::{Pane, Screen};
use crate::model::{PacketNo, TargetId};
use crate::query::{FilterIndex, PacketFilter, Search, Way};

impl App {
    pub(super) fn ask_for_filter(&mut self) {
        let text = self
            .data
            .filter
            .as_ref()
            .map(|index| index.filter.text.clone());
        self.ask(Question::PacketFilter, text.unwrap_or_default());
    }

    pub(super) fn set_filter(&mut self, text: &str) -> ActionResult {
        self.data.filter = if text.is_empty() {
            None
        } else {
            Some(FilterIndex::new(PacketFilter::parse(text)?))
        };
        Ok(())
    }

    /// False if there was none.
    pub(super) fn clear_filter(&mut self) -> bool {
        self.data.filter.take().is_some()
    }

    pub(super) fn find(&mut self, text: &str) -> ActionResult {
        if text.is_empty() {
            return Err("expected something to find".into());
        }

        self.search = Some(Arc::new(PacketFilter::parse(text)?));
        self.find_again(Way::Forth)
    }

    pub(super) fn find_again(&mut self, way: Way) -> ActionResult {
        let wanted = self
            .search
            .clone()
            .ok_or("nothing to find yet: / searches")?;
        let cursor = if self.screen == Screen::Console {
            &self.capture.echo
        } else {
            &self.capture.packets
        };
        let from = cursor
            .current(&self.data.rows())
            .ok_or("there are no packets to search")?;

        let search = Search {
            wanted,
            within: self
                .data
                .filter
                .as_ref()
                .map(|index| Arc::clone(&index.filter)),
            from,
            end: self.data.snapshot.extent.end,
            way,
        };
        self.searching = Some(self.start(Task::Find(search)));
        Ok(())
    }

    /// Goes to what a search has found, unless it has been cancelled.
    pub(super) fn finish_search(&mut self, found: Option<PacketNo>) {
        let (Some(_), Some(wanted)) = (self.searching.take(), self.search.clone()) else {
            return;
        };
        let Some(number) = found else {
            let scope = if self.data.filter.is_some() {
                "within the filter "
            } else {
                ""
            };
            self.show_error(format!("no packet {scope}has {}", wanted.text));
            return;
        };

        if self.screen == Screen::Console {
            self.capture.echo.at = Some(number);
            self.go_to(Screen::Console, Pane::Echo);
            return;
        }

        self.capture.packets.at = Some(number);
        if let Some((inspector, detail)) = self.inspected()
            && let Some(at) = wanted.place_in(&detail.bytes)
        {
            inspector.go_to_byte(at, &detail);
        }
        // Inspecting moves the cursor off a packet that the filter's index has not reached yet.
        self.capture.packets.at = Some(number);
        self.go_to(Screen::Traffic, self.focus[Screen::Traffic as usize]);
    }

    /// Opens the packet behind a line of a list, and shows its target.
    pub(super) fn open_line(
        &mut self,
        number: Option<PacketNo>,
        target: Option<TargetId>,
    ) -> ActionResult {
        self.open_packet(number.ok_or("there is no packet behind this line")?)?;
        if let Some(target) = target {
            self.data.show(target);
        }
        Ok(())
    }

    /// Shows a packet on the Traffic screen, clearing a filter that would hide it.
    pub(super) fn open_packet(&mut self, number: PacketNo) -> Result<(), String> {
        let extent = &self.data.snapshot.extent;
        if number.0 == 0 || number >= extent.end {
            let last = extent.end.0 - 1;
            return Err(format!("there is no packet #{number}; the last is #{last}"));
        }
        if number < extent.first {
            return Err(format!(
                "packet #{number} has been evicted; a larger --memory, or -w, keeps more"
            ));
        }
        if extent.at_or_after(number) != Some(number) {
            return Err(format!("packet #{number} is missing from this recording"));
        }

        if self.data.rows().at_or_after(number) != Some(number) {
            self.data.filter = None;
        }
        self.capture.packets.at = Some(number);
        self.go_to(Screen::Traffic, Pane::Packets);
        Ok(())
    }
}
