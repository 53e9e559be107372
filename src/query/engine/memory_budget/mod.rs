//! The memory that all queries share.
//!
//! A query asks for memory as it goes, through its [`Account`]. If there is none to be had, it gives back all that it
//! holds, waits in a queue for what it has learnt that it needs, and starts again. A query that waits therefore holds
//! nothing, so queries cannot deadlock. Large ones have a queue of their own and never take the last part of the
//! budget, so they cannot starve the others.

mod account;

use std::sync::Arc;
use std::time::Duration;

pub use account::{Account, Held};
use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use crate::error::{Code, Error, Result};

/// A query is large if it needs more than the budget divided by this. Large queries together leave that much free.
const ORDINARY_PARTS: usize = 8;
/// A restarted query gets twice what it needed, but the extra is at most the budget divided by this.
const MARGIN_PARTS: usize = 16;

#[derive(Default)]
pub struct Budget {
    total_bytes: usize,
    /// The size at which a page ends early.
    pub max_reply_bytes: usize,
    used: Mutex<Used>,
    freed: Notify,
    ordinary_queue: Queue,
    large_queue: Queue,
}

#[derive(Default)]
struct Queue {
    /// Tokio's locks are fair, so its holder is the query that has waited longest.
    head: tokio::sync::Mutex<()>,
    /// Signals whenever a query gets its turn.
    moves: watch::Sender<()>,
}

impl Queue {
    /// Ends when no query has got its turn for this long.
    async fn stalls_for(&self, max_wait: Duration) {
        let mut moves = self.moves.subscribe();
        while tokio::time::timeout(max_wait, moves.changed()).await.is_ok() {}
    }
}

#[derive(Default)]
struct Used {
    all: usize,
    /// The part of `all` that large queries and slow readers hold.
    large: usize,
    /// What the downloads that wait for more will hold once they have it.
    awaited: usize,
}

/// Who decides when a reservation ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    /// A running query, which `--query-timeout` bounds.
    Query,
    /// A client that has yet to read. The reservation counts as large whatever its size, so slow clients starve no
    /// query.
    Client,
}

impl Budget {
    pub fn new(total_bytes: u64, max_reply_bytes: u64) -> Self {
        let size = |bytes: u64| usize::try_from(bytes).unwrap_or(usize::MAX).min(usize::MAX / 4);
        Self { total_bytes: size(total_bytes), max_reply_bytes: size(max_reply_bytes), ..Self::default() }
    }

    /// The most that one query may hold.
    pub fn max_query_bytes(&self) -> usize {
        self.total_bytes - self.max_ordinary_bytes()
    }

    fn max_ordinary_bytes(&self) -> usize {
        self.total_bytes / ORDINARY_PARTS
    }

    pub fn empty_reservation(self: &Arc<Self>, holder: Holder) -> Reservation {
        Reservation { budget: self.clone(), holder, bytes: 0 }
    }

    /// Queues for `needed_bytes`, and takes a margin too if that is free. It gives up once the queue has not moved for
    /// `max_wait`.
    pub async fn reserve(
        self: &Arc<Self>,
        holder: Holder,
        needed_bytes: usize,
        max_wait: Duration,
    ) -> Result<Reservation> {
        let mut reservation = self.empty_reservation(holder);
        let (queue, most) = if reservation.is_large_at(needed_bytes) {
            (&self.large_queue, self.max_query_bytes())
        } else {
            (&self.ordinary_queue, self.max_ordinary_bytes())
        };
        let margin = needed_bytes.min(self.total_bytes / MARGIN_PARTS);
        let turn = async {
            let _head = queue.head.lock().await;
            reservation.wait_to_grow(needed_bytes).await;
            reservation.grow_if_free((needed_bytes + margin).min(most));
            queue.moves.send_replace(());
        };
        tokio::select! {
            () = turn => Ok(reservation),
            () = queue.stalls_for(max_wait) => Err(self.exhausted()),
        }
    }

    /// Counts a reply that exists already, whether or not it fits. Queries then wait until its client has read it.
    pub fn count_reply(self: &Arc<Self>, bytes: usize) -> Reservation {
        let mut reservation = self.empty_reservation(Holder::Client);
        reservation.set(&mut self.used.lock(), bytes);
        reservation
    }

    /// The error for a query that has waited for memory as long as it may.
    pub fn exhausted(&self) -> Error {
        let total = ByteSize(self.total_bytes as u64);
        Code::Overloaded
            .with(format!("other queries hold the {total} that all share (--query-memory); try again shortly"))
    }

    fn exceeded(&self, needed_bytes: usize) -> Error {
        let needed = ByteSize(needed_bytes as u64);
        let most = ByteSize(self.max_query_bytes() as u64);
        Code::LimitExceeded.with(format!(
            "the query needs at least {needed} of memory and may have {most}; narrow it, or raise --query-memory"
        ))
    }
}

/// A part of the budget, which goes back when this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    holder: Holder,
    bytes: usize,
}

impl Reservation {
    fn is_large_at(&self, bytes: usize) -> bool {
        self.holder == Holder::Client || bytes > self.budget.max_ordinary_bytes()
    }

    /// What the reservation would add to [`Used::large`] at this size.
    fn large_part(&self, bytes: usize) -> usize {
        if self.is_large_at(bytes) { bytes } else { 0 }
    }

    /// Grows at once or not at all. A reservation that becomes large may not overtake the queue of large queries.
    fn try_to_grow(&mut self, bytes: usize) -> bool {
        let most_ordinary = self.budget.max_ordinary_bytes();
        let becomes_large = self.bytes <= most_ordinary && bytes > most_ordinary;
        let would_pass_others = becomes_large && self.budget.large_queue.head.try_lock().is_err();
        !would_pass_others && self.grow_if_free(bytes)
    }

    async fn wait_to_grow(&mut self, bytes: usize) {
        let budget = self.budget.clone();
        loop {
            // The future is made before the attempt, so that memory which is freed in between still ends the wait.
            let freed = budget.freed.notified();
            if self.grow_if_free(bytes) {
                return;
            }
            freed.await;
        }
    }

    fn grow_if_free(&mut self, bytes: usize) -> bool {
        let budget = self.budget.clone();
        let mut used = budget.used.lock();
        let all = used.all - self.bytes + bytes;
        let large = used.large - self.large_part(self.bytes) + bytes;
        let fits = all <= budget.total_bytes && (!self.is_large_at(bytes) || large <= budget.max_query_bytes());
        if fits {
            self.set(&mut used, bytes);
        }
        fits
    }

    fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            let budget = self.budget.clone();
            self.set(&mut budget.used.lock(), bytes);
            budget.freed.notify_waiters();
        }
    }

    fn set(&mut self, used: &mut Used, bytes: usize) {
        used.all = used.all - self.bytes + bytes;
        used.large = used.large - self.large_part(self.bytes) + self.large_part(bytes);
        self.bytes = bytes;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    const MAX_WAIT: Duration = Duration::from_secs(90);

    #[tokio::test]
    async fn large_queries_wait_in_turn_and_ordinary_ones_pass_them() {
        let budget = Arc::new(Budget::new(800, 100));
        let running = budget.reserve(Holder::Query, 450, MAX_WAIT).await.unwrap();
        let mut waiting = Box::pin(budget.reserve(Holder::Query, 450, MAX_WAIT));
        assert!(waiting.as_mut().now_or_never().is_none());

        let mut newcomer = budget.empty_reservation(Holder::Query);
        assert!(newcomer.try_to_grow(100));
        assert!(!newcomer.try_to_grow(101), "it would pass the one that waits");
        drop(running);
        assert_eq!(waiting.await.unwrap().bytes, 500);
        assert!(newcomer.try_to_grow(700));
    }

    #[test]
    fn slow_clients_leave_a_part_to_queries() {
        let budget = Arc::new(Budget::new(800, 100));
        let _reply = budget.count_reply(700);
        assert!(!budget.empty_reservation(Holder::Client).try_to_grow(1));
        assert!(budget.empty_reservation(Holder::Query).try_to_grow(100));
    }
}
