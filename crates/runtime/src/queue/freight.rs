//! Passes over large objects, which take turns apart from the others.

use std::{collections::VecDeque, time::Duration};

use super::Turn;

/// A pass holds its object many times over: as text and as a tree, in each request and in each answer.
/// So the objects of the passes that run at once add up to this at most, unless one alone is larger.
const MOST_BYTES: usize = 1 << 20;
/// A pass that takes longer is stuck, and holds up no other.
const LONGEST_TURN: Duration = Duration::from_secs(2);

/// The passes that wait for their turn, and those that have it. Times are counted from any fixed moment.
pub(super) struct Freight<K> {
    /// In order of priority, each with its bytes.
    waiting: VecDeque<(K, Turn, usize)>,
    /// Each with its bytes, and the end of its turn.
    under_way: Vec<(K, usize, Duration)>,
}

impl<K: Clone + PartialEq> Freight<K> {
    pub(super) fn new() -> Self {
        Self { waiting: VecDeque::new(), under_way: Vec::new() }
    }

    pub(super) fn add(&mut self, key: K, turn: Turn, bytes: usize) {
        let place = self.waiting.partition_point(|(_, other, _)| other.priority <= turn.priority);
        self.waiting.insert(place, (key, turn, bytes));
    }

    /// The next pass, if it may begin and fewer than `most` are under way.
    pub(super) fn take(&mut self, now: Duration, most: usize) -> Option<(K, Turn)> {
        let taken: usize = self.turns(now).map(|(bytes, _)| bytes).sum();
        let has_room = self.under_way.len() < most;
        let (key, turn, bytes) = (self.waiting)
            .pop_front_if(|(.., bytes)| has_room && (taken == 0 || taken + *bytes <= MOST_BYTES))?;
        self.under_way.push((key.clone(), bytes, now + LONGEST_TURN));
        Some((key, turn))
    }

    pub(super) fn carries(&self, key: &K) -> bool {
        self.under_way.iter().any(|(own, ..)| own == key)
    }

    pub(super) fn finish(&mut self, key: &K) {
        self.under_way.retain(|(own, ..)| own != key);
    }

    /// When a turn ends that a pass is waiting for.
    pub(super) fn next_timer(&self, now: Duration) -> Option<Duration> {
        self.turns(now).map(|(_, end)| end).min().filter(|_| !self.waiting.is_empty())
    }

    pub(super) fn depth(&self) -> usize {
        self.waiting.len()
    }

    pub(super) fn under_way(&self) -> usize {
        self.under_way.len()
    }

    fn turns(&self, now: Duration) -> impl Iterator<Item = (usize, Duration)> {
        self.under_way
            .iter()
            .map(|&(_, bytes, end)| (bytes, end))
            .filter(move |(_, end)| now < *end)
    }
}
