//! The memory that all sessions share for incoming events. A sender waits while there is none, which slows it down.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracedock_blocks::TARGET_ROWS;
use tracedock_model::Span;

use crate::error::{Code, Result};

const UNIT_BYTES: usize = 1 << 10;
/// The memory of the events in a full block.
pub const BLOCK_WEIGHT: usize = TARGET_ROWS * size_of::<Span>();
/// Opening a session of up to this weight reserves nothing, so an ordinary stream never waits behind a large one.
const ORDINARY_SESSION_BYTES: usize = 8 * BLOCK_WEIGHT;
const OPENING_WAIT: Duration = Duration::from_secs(30);

/// A request reserves from these pools in the order that they are listed, so two requests cannot deadlock.
pub struct Budget {
    pub bodies: Pool,
    /// What a body inflates to is unknown beforehand, so only a few are inflated at once.
    pub inflating: Arc<Semaphore>,
    pub decoding: Pool,
    /// For the names and statistics of large sessions, while they are compacted, nested or finished.
    opening: Pool,
    writer_bytes: usize,
}

impl Budget {
    pub fn new(bytes: u64) -> Self {
        let bytes = usize::try_from(bytes).unwrap_or(usize::MAX);
        let inflating =
            Arc::new(Semaphore::new(std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8)));
        Self {
            bodies: Pool::new(bytes / 4),
            inflating,
            decoding: Pool::new(bytes / 4),
            opening: Pool::new(bytes),
            writer_bytes: bytes / 2,
        }
    }

    /// Waits until a writer may decode a session of this weight.
    pub async fn room_to_open(&self, bytes: usize) -> Result<Option<OwnedSemaphorePermit>> {
        if bytes <= ORDINARY_SESSION_BYTES {
            return Ok(None);
        }
        let busy =
            |_| Code::Overloaded.with("other large sessions are being written (--buffer-size); try again shortly");
        tokio::time::timeout(OPENING_WAIT, self.opening.reserve(bytes)).await.map(Some).map_err(busy)
    }

    /// How many bytes each writer may gather before it encodes a block. In all, a writer holds two or three times that.
    pub fn share(&self, writers: usize) -> usize {
        (self.writer_bytes / 2 / writers.max(1)).clamp(BLOCK_WEIGHT / 16, BLOCK_WEIGHT)
    }
}

pub struct Pool {
    free: Arc<Semaphore>,
    units: u32,
}

impl Pool {
    fn new(bytes: usize) -> Self {
        let units = (bytes / UNIT_BYTES).clamp(1, 1 << 28);
        Self { free: Arc::new(Semaphore::new(units)), units: units as u32 }
    }

    pub async fn reserve(&self, bytes: usize) -> OwnedSemaphorePermit {
        self.free.clone().acquire_many_owned(self.units_for(bytes)).await.expect("the pool is never closed")
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(self.units_for(bytes)).ok()
    }

    /// A reservation that is larger than the pool takes all of it, and so runs alone.
    fn units_for(&self, bytes: usize) -> u32 {
        bytes.div_ceil(UNIT_BYTES).min(self.units as usize) as u32
    }
}
