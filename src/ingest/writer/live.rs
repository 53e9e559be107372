//! Writing for a running program, which must not wait for the database and cannot send anything again.
//!
//! A live writer retries its commits for as long as the server runs. While one is held up, the blocks that outgrow its
//! share of memory go to a [`Backlog`], which the next commit stores.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use tracedock_blocks::Block;

use super::backlog::{Backlog, BacklogSpace};
use crate::error::{Code, Result};

/// How long a commit or a read may hold the program up. Waiting that much keeps a backlog from forming behind a
/// database that works and is merely slower than the program.
pub const MAX_PROGRAM_WAIT: Duration = Duration::from_secs(1);
/// With no room in the backlog, the capture ends when the database has stored nothing for this long.
pub const NO_PROGRESS_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Live {
    space: BacklogSpace,
    backlog: Option<Backlog>,
    pub commit_began: Instant,
    /// When the commit under way began, or last stored a part of its backlog.
    pub progress: watch::Sender<Instant>,
    /// A read has failed since the last commit began, so no other is tried.
    reads_fail: Cell<bool>,
    /// Starting the overview would take many reads, so it waits until the program is released.
    pub postpones_overview: bool,
    /// The program no longer waits for this writer.
    pub is_released: bool,
}

impl Live {
    pub fn new(space: BacklogSpace) -> Self {
        let now = Instant::now();
        Self {
            space,
            backlog: None,
            commit_began: now,
            progress: watch::Sender::new(now),
            reads_fail: Cell::new(false),
            postpones_overview: false,
            is_released: false,
        }
    }

    /// Restarts the clocks for a new commit, and hands over the backlog that it has to store.
    pub fn begin_commit(&mut self) -> Option<Backlog> {
        self.commit_began = Instant::now();
        self.progress.send_replace(self.commit_began);
        self.reads_fail.set(false);
        self.backlog.take()
    }

    /// Moves all the blocks to the backlog, or after an error none.
    pub fn spill(&mut self, blocks: &mut Vec<Block>) -> Result<()> {
        self.postpones_overview = true;
        let backlog = match &mut self.backlog {
            Some(backlog) => backlog,
            none => none.insert(Backlog::new()?),
        };
        backlog.append(blocks, &self.space)
    }

    /// Fails the read instead of holding the program up for long.
    pub async fn limit_read(&self, read: impl Future<Output = Result<Block>>) -> Result<Block> {
        if self.is_released {
            return read.await;
        }
        let slow = || Err(Code::Unavailable.with("the database does not answer in time"));
        if self.reads_fail.get() {
            return slow();
        }
        let block = timeout(MAX_PROGRAM_WAIT, read).await.unwrap_or_else(|_| slow());
        self.reads_fail.set(block.is_err());
        block
    }
}
