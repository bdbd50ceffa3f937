//! Events that wait until their time is settled.

use std::cmp::Ordering;
use std::collections::{BinaryHeap, VecDeque};

use crate::model::Timestamp;

/// An event with its time. It is ordered in reverse, so that a `BinaryHeap` gives the earliest first.
#[derive(Clone, Debug)]
struct Timed<T>(Timestamp, T);

impl<T> Ord for Timed<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<T> PartialOrd for Timed<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Timed<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T> Eq for Timed<T> {}

/// A priority queue by time. Most events arrive in order, and those never pay for the heap.
#[derive(Clone, Debug)]
pub(crate) struct Queue<T> {
    in_order: VecDeque<Timed<T>>,
    out_of_order: BinaryHeap<Timed<T>>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self {
            in_order: VecDeque::new(),
            out_of_order: BinaryHeap::new(),
        }
    }
}

impl<T> Queue<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.in_order.is_empty() && self.out_of_order.is_empty()
    }

    #[inline]
    pub(crate) fn push(&mut self, time: Timestamp, event: T) {
        match self.in_order.back() {
            Some(last) if time < last.0 => self.out_of_order.push(Timed(time, event)),
            _ => self.in_order.push_back(Timed(time, event)),
        }
    }

    /// Removes the events up to and including a time. They come in no particular order.
    pub(crate) fn take_due(&mut self, until: Timestamp) -> impl Iterator<Item = (Timestamp, T)> {
        if self.in_order.len() < self.in_order.capacity() / 4 {
            self.in_order.shrink_to(2 * self.in_order.len());
        }
        let heap = &mut self.out_of_order;
        let stragglers = std::iter::from_fn(move || {
            heap.peek().filter(|event| event.0 <= until)?;
            heap.pop()
        });
        let due = self.in_order.partition_point(|event| event.0 <= until);
        let all = self.in_order.drain(..due).chain(stragglers);
        all.map(|Timed(time, event)| (time, event))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        let all = self.in_order.iter().chain(&self.out_of_order);
        all.map(|event| &event.1)
    }

    pub(crate) fn weight(&self) -> usize {
        (self.in_order.capacity() + self.out_of_order.capacity()) * size_of::<Timed<T>>()
    }
}
