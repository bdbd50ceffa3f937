//! A cursor in a list of which only a screenful is drawn.

use std::ops::Range;

use super::keymap::Move;
use crate::model::PacketNo;
use crate::query::Rows;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cursor {
    pub(crate) index: usize,
    top: usize,
    page: usize,
    /// How long the list was when it was last scrolled.
    len: usize,
}

impl Cursor {
    pub(crate) fn at(index: usize) -> Self {
        Self {
            index,
            ..Self::default()
        }
    }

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

    /// For a pane that shows no cursor: it is the top row, so every step scrolls.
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

    pub(crate) fn click(&mut self, row: usize, len: usize) {
        self.index = (self.top + row).min(len.saturating_sub(1));
    }

    /// Brings the row above the cursor into sight too, such as its heading.
    pub(crate) fn show_previous(&mut self) {
        self.top = self.top.min(self.index.saturating_sub(1));
    }
}

/// A cursor in the packets. It holds a number, so neither eviction nor a filter moves it unseen.
#[derive(Clone, Debug, Default)]
pub(crate) struct PacketCursor {
    /// `None` follows the newest.
    pub(crate) at: Option<PacketNo>,
    /// The packet on each line of the last frame.
    lines: Vec<PacketNo>,
    /// The packets on screen, and how many lines of the first are scrolled off the top.
    pub(crate) shown: Vec<PacketNo>,
    pub(crate) skip: usize,
}

impl PacketCursor {
    /// The packet that it is on or, if that is not listed, the nearest.
    pub(crate) fn current(&self, rows: &Rows<'_>) -> Option<PacketNo> {
        self.at
            .and_then(|at| rows.at_or_after(at))
            .or_else(|| rows.last())
    }

    pub(crate) fn step(&mut self, way: Move, rows: &Rows<'_>) {
        let page = self.lines.chunk_by(|a, b| a == b).count().max(1);
        let walk = |steps, next: &dyn Fn(PacketNo) -> Option<PacketNo>| {
            std::iter::successors(self.current(rows), |number| next(*number))
                .take(steps + 1)
                .last()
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
        rows: &Rows<'_>,
        height: usize,
        lines_of: impl Fn(PacketNo) -> usize,
    ) {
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
        let current = self.current(rows);
        let top = self
            .lines
            .first()
            .and_then(|top| rows.at_or_after(*top))
            .min(current)
            .or(current);
        let (numbers, skip) = match self.at.map(|_| down_from(top)) {
            Some((numbers, lines)) if lines < height => up_from(numbers.last().copied()),
            Some((numbers, lines))
                if numbers
                    .iter()
                    .rev()
                    .skip(usize::from(lines > height))
                    .any(|n| Some(*n) == current) =>
            {
                (numbers, 0)
            }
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
