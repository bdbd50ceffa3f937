//! A cursor in a list of which only a screenful is drawn.

use std::ops::Range;

use super::action::Move;
use super::data::Data;
use crate::model::PacketNo;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub(crate) index: usize,
    top: usize,
    page: usize,
    /// How long the list was when it was last scrolled.
    len: usize,
}

impl Cursor {
    pub(crate) fn step(&mut self, way: Move, len: usize) {
        let page = self.page.max(1);
        let index = match way {
            Move::Up => self.index.saturating_sub(1),
            Move::Down => self.index.saturating_add(1),
            Move::PageUp => self.index.saturating_sub(page),
            Move::PageDown => self.index.saturating_add(page),
            Move::Home => 0,
            Move::End => len,
            Move::Left | Move::Right => self.index,
        };
        self.index = index.min(len.saturating_sub(1));
    }

    /// Scrolls as little as keeps the cursor in sight.
    pub(crate) fn scroll_to_cursor(&mut self, len: usize, height: usize) {
        self.len = len;
        self.page = height;
        self.index = self.index.min(len.saturating_sub(1));

        let least = (self.index + 1).saturating_sub(height.max(1));
        self.top = self
            .top
            .clamp(least, self.index)
            .min(len.saturating_sub(height));
    }

    /// Scrolls a pane that shows no cursor. The index is then the top row, so every step scrolls.
    pub(crate) fn scroll_to_top(&mut self, len: usize, height: usize) {
        self.len = len;
        self.page = height;
        self.index = self.index.min(len.saturating_sub(height));
        self.top = self.index;
    }

    /// The rows to draw, as of the last scrolling.
    pub(crate) fn shown(&self) -> Range<usize> {
        self.top..self.len.min(self.top + self.page)
    }

    /// The length of the list, as of the last scrolling.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Goes to the row on line `y` of the pane. The list starts on line `first_line`, and a click above does nothing.
    pub(crate) fn click(&mut self, y: usize, first_line: usize) {
        if let Some(row) = y.checked_sub(first_line) {
            self.index = (self.top + row).min(self.len.saturating_sub(1));
        }
    }

    /// Brings the row above the cursor into sight too, such as its heading.
    pub(crate) fn show_previous(&mut self) {
        self.top = self.top.min(self.index.saturating_sub(1));
    }
}

/// A cursor in a list of packets. It holds a packet's number rather than a row, so eviction and filters do not move it.
#[derive(Clone, Debug, Default)]
pub(crate) struct PacketCursor {
    /// The selected packet. `None` follows the newest.
    pub(crate) at: Option<PacketNo>,
    /// The packet on each line of the last frame.
    lines: Vec<PacketNo>,
    /// The packets on screen, and how many lines of the first are scrolled off the top.
    pub(crate) shown: Vec<PacketNo>,
    pub(crate) skip: usize,
    /// The list leaves out our own sampler's packets, except under a filter.
    pub(crate) is_wire_only: bool,
}

/// The packets that one list has.
struct Listed<'a> {
    data: &'a Data,
    hides_sampler: bool,
}

impl Listed<'_> {
    fn hidden_around(&self, number: PacketNo) -> Option<Range<PacketNo>> {
        self.hides_sampler
            .then(|| self.data.of_sampler_around(number))?
    }

    fn at_or_after(&self, number: PacketNo) -> Option<PacketNo> {
        let mut found = self.data.rows().at_or_after(number)?;
        while let Some(hidden) = self.hidden_around(found) {
            found = self.data.rows().at_or_after(hidden.end)?;
        }
        Some(found)
    }

    fn before(&self, number: PacketNo) -> Option<PacketNo> {
        let mut found = self.data.rows().before(number)?;
        while let Some(hidden) = self.hidden_around(found) {
            found = self.data.rows().before(hidden.start)?;
        }
        Some(found)
    }
}

impl PacketCursor {
    /// Whether any packet of our sampler is left out now.
    pub(crate) fn hides_sampler(&self, data: &Data) -> bool {
        self.is_wire_only && data.filter.is_none() && data.snapshot.sampler_totals.0 > 0
    }

    fn listed<'a>(&self, data: &'a Data) -> Listed<'a> {
        Listed {
            data,
            hides_sampler: self.hides_sampler(data),
        }
    }

    /// The selected packet or, if that is evicted or filtered out, the nearest that is listed.
    pub(crate) fn current(&self, data: &Data) -> Option<PacketNo> {
        let rows = self.listed(data);
        let selected = self.at.and_then(|at| rows.at_or_after(at));
        selected.or_else(|| rows.before(data.snapshot.extent.end))
    }

    pub(crate) fn step(&mut self, way: Move, data: &Data) {
        let rows = self.listed(data);
        let page = self.lines.chunk_by(|a, b| a == b).count().max(1);
        let walk = |steps, next: &dyn Fn(PacketNo) -> Option<PacketNo>| {
            let path = std::iter::successors(self.current(data), |number| next(*number));
            path.take(steps + 1).last()
        };
        let back = |number| rows.before(number);
        let forth = |number: PacketNo| rows.at_or_after(number.plus(1));

        self.at = match way {
            Move::Up => walk(1, &back),
            Move::PageUp => walk(page, &back),
            Move::Down if self.at.is_some() => walk(1, &forth),
            Move::PageDown if self.at.is_some() => walk(page, &forth),
            Move::Home => Some(PacketNo::FIRST),
            Move::End => None,
            _ => self.at,
        };
    }

    pub(crate) fn click(&mut self, line: usize) {
        self.at = self.lines.get(line).copied().or(self.at);
    }

    /// Chooses the packets that fill `height` lines, given how many each takes.
    pub(crate) fn scroll(
        &mut self,
        data: &Data,
        height: usize,
        lines_of: impl Fn(PacketNo) -> usize,
    ) {
        let rows = self.listed(data);
        let fill = |from: Option<PacketNo>, next: &dyn Fn(PacketNo) -> Option<PacketNo>| {
            let mut numbers = Vec::new();
            let mut lines = 0;
            for number in std::iter::successors(from, |number| next(*number)) {
                if lines >= height {
                    break;
                }
                numbers.push(number);
                lines += lines_of(number);
            }
            (numbers, lines)
        };
        let down_from = |top| fill(top, &|number| rows.at_or_after(number.plus(1)));
        let up_from = |bottom| {
            let (mut numbers, lines) = fill(bottom, &|number| rows.before(number));
            numbers.reverse();
            (numbers, lines.saturating_sub(height))
        };

        // Keep the last frame's top packet if the cursor is still in sight from there.
        let current = self.current(data);
        let top = self.lines.first().and_then(|top| rows.at_or_after(*top));
        let top = top.min(current).or(current);
        let shows_cursor = |numbers: &[PacketNo], lines: usize| {
            let mut uncut = numbers.iter().rev().skip(usize::from(lines > height));
            uncut.any(|number| Some(*number) == current)
        };
        let (numbers, skip) = match self.at.map(|_| down_from(top)) {
            Some((numbers, lines)) if lines < height => up_from(numbers.last().copied()),
            Some((numbers, lines)) if shows_cursor(&numbers, lines) => (numbers, 0),
            _ => up_from(current),
        };
        self.lines = numbers
            .iter()
            .flat_map(|number| std::iter::repeat_n(*number, lines_of(*number)))
            .skip(skip)
            .take(height)
            .collect();
        self.shown = numbers;
        self.skip = skip;
    }
}
