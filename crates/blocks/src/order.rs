//! Where an event lies in its block and in the block index.

use tracedock_model::{Event, Kind, Order};

/// The position of an event that has no time. It sorts first.
pub const NO_POSITION: i64 = i64::MIN;

/// What follows for storage from an event's description. Every kind of event has it.
pub trait Stored: Event {
    const POSITION_IS_TIME: bool = !matches!(Self::ORDER, Order::Index(_));

    /// What the block index and paging order the event by.
    #[inline]
    fn position(&self) -> i64 {
        match Self::ORDER {
            Order::Index(index) => index(self),
            Order::Time | Order::Arrival => self.time_ns().unwrap_or(NO_POSITION),
        }
    }

    /// When it ends, for the block index. An open span never does, but an open interval is given no length.
    #[inline]
    fn end_ns(&self) -> i64 {
        match self.time_ns() {
            None => i64::MIN,
            Some(_) if Self::KIND == Kind::Span && self.is_open() => i64::MAX,
            Some(time_ns) => time_ns.saturating_add(self.length_ns().unwrap_or(0)),
        }
    }

    /// Puts events into the order that they have in a block.
    fn sort(events: &mut [Self]) {
        if let Some(spans) = Self::as_spans(events) {
            crate::spans::sort(spans);
        } else if !matches!(Self::ORDER, Order::Arrival) {
            events.sort_by_key(Self::position);
        }
    }
}

impl<E: Event> Stored for E {}
