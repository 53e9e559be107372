//! What one query holds of the budget.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;

use super::{Budget, Reservation};
use crate::error::Result;

/// The memory of one query. The engine charges it for each session and block that the query reads, and for each page
/// that it fills. The query itself charges only for what it gathers beyond a few numbers for each name.
///
/// The amounts are estimates. The reservation follows the most that was held at once, and lasts until the query ends.
pub struct Account {
    budget: Arc<Budget>,
    state: Mutex<State>,
}

struct State {
    reservation: Reservation,
    held_bytes: usize,
    /// The part of `held_bytes` that no [`Held`] will give back.
    kept_bytes: usize,
    /// What the query needed when the budget had no room for it.
    shortfall: Option<usize>,
    /// How long the query waits for room. It is set once the query cannot start again.
    max_wait: Option<Duration>,
}

impl Account {
    pub fn new(reservation: Reservation) -> Arc<Self> {
        let budget = reservation.budget.clone();
        let state = State { reservation, held_bytes: 0, kept_bytes: 0, shortfall: None, max_wait: None };
        Arc::new(Self { budget, state: Mutex::new(state) })
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    pub fn max_reply_bytes(&self) -> usize {
        self.budget.max_reply_bytes
    }

    /// Takes memory until the query ends.
    pub fn keep(&self, bytes: usize) -> Result<()> {
        let mut state = self.state.lock();
        self.take(&mut state, bytes)?;
        state.kept_bytes += bytes;
        Ok(())
    }

    /// Runs `work`, and then gives back all that was kept meanwhile.
    pub fn temporarily<T>(&self, work: impl FnOnce() -> T) -> T {
        let kept_before = self.state.lock().kept_bytes;
        let outcome = work();
        let state = &mut *self.state.lock();
        state.held_bytes -= state.kept_bytes - kept_before;
        state.kept_bytes = kept_before;
        outcome
    }

    fn take(&self, state: &mut State, bytes: usize) -> Result<()> {
        let needed = state.held_bytes.saturating_add(bytes);
        if needed > self.budget.max_query_bytes() {
            return Err(self.budget.exceeded(needed));
        }
        if needed > state.reservation.bytes && !state.reservation.try_to_grow(needed) {
            let Some(max_wait) = state.max_wait else {
                state.shortfall = state.shortfall.max(Some(needed));
                return Err(self.budget.exhausted());
            };
            self.wait_for(&mut state.reservation, needed, max_wait)?;
        }
        state.held_bytes = needed;
        Ok(())
    }

    /// Takes memory until the result is dropped.
    pub fn hold(self: &Arc<Self>, bytes: usize) -> Result<Held> {
        self.take(&mut self.state.lock(), bytes).map(|()| Held { account: self.clone(), bytes })
    }

    /// Memory to be resized later.
    pub fn hold_nothing(self: &Arc<Self>) -> Held {
        Held { account: self.clone(), bytes: 0 }
    }

    /// Shrinks the reservation from an earlier peak to what is held now, plus `spare_bytes`.
    pub fn trim(&self, spare_bytes: usize) {
        let state = &mut *self.state.lock();
        state.reservation.shrink_to(state.held_bytes + spare_bytes);
    }

    /// The memory that the query needed, if it was refused and could have it on another attempt.
    pub fn shortfall(&self) -> Option<usize> {
        self.state.lock().shortfall
    }

    /// For a query that got by without the memory that it was refused, so that it need not start again.
    pub fn forget_shortfall(&self) {
        self.state.lock().shortfall = None;
    }

    /// From now on the query blocks while there is no room. This is for a download, whose first bytes cannot be taken back.
    pub fn wait_when_short(&self, max_wait: Duration) {
        self.state.lock().max_wait = Some(max_wait);
    }

    /// A download waits only if all the waiting downloads would fit in the budget together, so they cannot deadlock.
    fn wait_for(&self, reservation: &mut Reservation, needed: usize, max_wait: Duration) -> Result<()> {
        {
            let mut used = self.budget.used.lock();
            if used.awaited + needed > self.budget.max_query_bytes() {
                return Err(self.budget.exhausted());
            }
            used.awaited += needed;
        }
        let waited = Handle::current()
            .block_on(async { tokio::time::timeout(max_wait, reservation.wait_to_grow(needed)).await });
        self.budget.used.lock().awaited -= needed;
        waited.map_err(|_| self.budget.exhausted())
    }
}

/// Memory that a query holds for a while.
pub struct Held {
    account: Arc<Account>,
    bytes: usize,
}

impl Held {
    pub fn resize(&mut self, bytes: usize) -> Result<()> {
        match bytes.checked_sub(self.bytes) {
            Some(more) => self.account.take(&mut self.account.state.lock(), more)?,
            None => self.account.state.lock().held_bytes -= self.bytes - bytes,
        }
        self.bytes = bytes;
        Ok(())
    }

    /// Like [`Self::resize`], but it never shrinks.
    pub fn raise_to(&mut self, bytes: usize) -> Result<()> {
        if bytes > self.bytes { self.resize(bytes) } else { Ok(()) }
    }

    pub fn add(&mut self, bytes: usize) -> Result<()> {
        self.resize(self.bytes + bytes)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.account.state.lock().held_bytes -= self.bytes;
    }
}
