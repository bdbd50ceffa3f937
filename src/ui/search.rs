//! Filtering the packets, searching them, and going to one.

use std::sync::Arc;

use super::app::App;
use super::jobs::Task;
use super::pane::{Context, Outcome};
use super::screen::{Pane, Screen};
use crate::model::PacketNo;
use crate::query::{FilterIndex, PacketFilter, Search, Way};

impl App {
    pub(super) fn set_filter(&mut self, text: &str) -> Outcome {
        self.cx.data.filter = if text.is_empty() {
            None
        } else {
            Some(FilterIndex::new(PacketFilter::parse(text)?))
        };
        Ok(())
    }

    pub(super) fn find(&mut self, text: &str) -> Outcome {
        if text.is_empty() {
            return Err("expected something to find".into());
        }

        self.search = Some(Arc::new(PacketFilter::parse(text)?));
        self.find_again(Way::Forth)
    }

    pub(super) fn find_again(&mut self, way: Way) -> Outcome {
        let Context { data, keys, .. } = &self.cx;
        let wanted = self.search.clone();
        let wanted = wanted.ok_or(keys.say("nothing to find yet: <filter> searches"))?;
        let cursor = match self.screen() {
            Screen::Console => &self.panes.echo,
            _ => &self.panes.traffic.list,
        };

        let search = Search {
            wanted,
            within: data.filter.as_ref().map(|index| Arc::clone(&index.filter)),
            from: cursor
                .current(data)
                .ok_or("there are no packets to search")?,
            end: data.snapshot.extent.end,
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
            let filter = self.cx.data.filter.as_ref();
            let scope = filter.map_or("", |_| "within the filter ");
            return self.show_error(format!("no packet {scope}has {}", wanted.text));
        };

        if self.screen() == Screen::Console {
            self.panes.echo.at = Some(number);
            self.panes.echo.is_wire_only &= self.cx.data.of_sampler_around(number).is_none();
            return self.go_to(Pane::Echo);
        }

        self.panes.traffic.list.at = Some(number);
        if let Some(detail) = self.cx.data.packet(number)
            && let Some(at) = wanted.place_in(&detail.bytes)
        {
            self.panes.traffic.inspector.follow(&detail);
            self.panes.traffic.inspector.go_to_byte(at, &detail);
        }
        self.show(Screen::Traffic);
    }

    /// Shows a packet on the Traffic screen, clearing a filter that would hide it.
    pub(super) fn open_packet(&mut self, number: PacketNo) -> Result<(), String> {
        let extent = &self.cx.data.snapshot.extent;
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

        if self.cx.data.rows().at_or_after(number) != Some(number) {
            self.cx.data.filter = None;
        }
        self.panes.traffic.list.at = Some(number);
        self.go_to(Pane::Packets);
        Ok(())
    }
}
