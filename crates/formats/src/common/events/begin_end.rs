//! Finds the begin that an end belongs to, for formats whose events are paired after a stable sort by time.
//!
//! A plain stack is not enough. Writers lose ends, let pairs cross, and write each pair when it ends, so that a child's
//! begin comes ahead of its parent's at the same instant.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// The name of an end that has none.
pub const UNNAMED: u64 = 0;

pub fn hash_name(name: &[u8]) -> u64 {
    if name.is_empty() { UNNAMED } else { foldhash::quality::FixedState::default().hash_one(name) }
}

/// Where an event lies, in time and then in its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub time_ns: i64,
    pub offset: u64,
}

impl Position {
    const FIRST: Self = Self { time_ns: i64::MIN, offset: 0 };
    const LAST: Self = Self { time_ns: i64::MAX, offset: u64::MAX };
}

/// The begin events that have no end yet. `S` is the scope within which events pair, such as a thread, and names are
/// given as [`hash_name`] makes them.
pub struct Begins<S, T> {
    open: BTreeMap<(S, Position), (u64, T)>,
    by_name: BTreeSet<((S, u64), Position)>,
}

impl<S: Copy + Ord, T> Default for Begins<S, T> {
    fn default() -> Self {
        Self { open: BTreeMap::new(), by_name: BTreeSet::new() }
    }
}

impl<S: Copy + Ord, T> Begins<S, T> {
    pub fn insert(&mut self, scope: S, name: u64, at: Position, begun: T) {
        self.open.insert((scope, at), (name, begun));
        self.by_name.insert(((scope, name), at));
    }

    pub fn innermost(&self, scope: S) -> Option<&T> {
        self.open.range(within(scope, Position::LAST)).next_back().map(|(_, (_, begun))| begun)
    }

    /// The begin for an end: the innermost one of its name, or of any name if it is [`UNNAMED`].
    pub fn find(&self, scope: S, name: u64, end: Position) -> Option<Position> {
        let latest_until = |limit| match name {
            UNNAMED => self.open.range(within(scope, limit)).next_back().map(|(&(_, at), _)| at),
            _ => self.by_name.range(within((scope, name), limit)).next_back().map(|&(_, at)| at),
        };
        let latest = latest_until(Position::LAST)?;
        // Where the times tie, the begin that was written last before the end is the end's own.
        let tied = latest_until(Position { offset: end.offset, ..latest }).filter(|at| at.time_ns == latest.time_ns);
        if latest.time_ns < end.time_ns {
            return tied.or(Some(latest));
        }
        let earlier = latest_until(Position { time_ns: end.time_ns.saturating_sub(1), ..Position::LAST });
        let written_before = [tied, earlier].into_iter().flatten().filter(|at| at.offset < end.offset);
        written_before.max_by_key(|at| at.offset).or(Some(latest))
    }

    pub fn remove(&mut self, scope: S, at: Position) -> Option<(u64, T)> {
        let (name, begun) = self.open.remove(&(scope, at))?;
        self.by_name.remove(&((scope, name), at));
        Some((name, begun))
    }

    /// Removes and returns the begin that [`Self::find`] finds.
    pub fn end(&mut self, scope: S, name: u64, end: Position) -> Option<T> {
        self.remove(scope, self.find(scope, name, end)?).map(|(_, begun)| begun)
    }

    /// The begins that never ended, by scope and outermost first.
    pub fn into_open(self) -> impl Iterator<Item = T> {
        self.open.into_values().map(|(_, begun)| begun)
    }
}

fn within<K: Copy>(key: K, limit: Position) -> RangeInclusive<(K, Position)> {
    (key, Position::FIRST)..=(key, limit)
}
