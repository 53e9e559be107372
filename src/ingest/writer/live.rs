//! Writing for a running program, which must not wait for the database and cannot send anything again.
//!
//! A live writer retries its commits for as long as the server runs. While one is held up, the blocks that outgrow its
//! share of memory go to a [`Backlog`], which the next commit stores.

use std::cell::Cell;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tracedock_blocks::{Block, BlockInfo};
use tracedock_model::Session;

use super::Writer;
use super::backlog::{Backlog, BacklogSpace};
use crate::error::{Code, Result};

/// How long a commit or a read may hold the program up. Waiting that much keeps a backlog from forming behind a
/// database that works and is merely slower than the program.
const PATIENCE: Duration = Duration::from_secs(1);
/// With no room in the backlog, the capture ends when the database has stored nothing for this long.
const LAST_PATIENCE: Duration = Duration::from_secs(3);

pub(super) struct Live {
    space: BacklogSpace,
    pub backlog: Option<Backlog>,
    commit_began: Instant,
    /// When the commit under way began, or last stored a part of its backlog.
    pub progress: watch::Sender<Instant>,
    /// A read has failed since the last commit began, so no other is tried.
    reads_fail: Cell<bool>,
    /// Starting the overview would take many reads, so it waits until the program is released.
    pub postpones_overview: bool,
    is_released: bool,
}

impl Live {
    pub fn note_new_commit(&mut self) {
        self.commit_began = Instant::now();
        self.progress.send_replace(self.commit_began);
        self.reads_fail.set(false);
    }
}

impl Writer {
    /// Makes this a live writer. Its [`Sink::commit`](tracedock_model::Sink::commit) then leaves the work to
    /// [`Self::end`], so that the caller knows when the program is released and when its capture is stored.
    pub fn go_live(&mut self, space: BacklogSpace) {
        let now = Instant::now();
        self.live = Some(Live {
            space,
            backlog: None,
            commit_began: now,
            progress: watch::Sender::new(now),
            reads_fail: Cell::new(false),
            postpones_overview: false,
            is_released: false,
        });
    }

    /// Runs a change of the session's record in the background, ahead of the writer's first commit.
    pub fn begin_with(&mut self, change: impl Future<Output = Result<Session>> + Send + 'static) {
        assert!(self.under_way.is_none(), "the writer has begun a commit already");
        self.under_way = Some(self.runtime.spawn(change));
    }

    /// The live state, while a program may be waiting for this writer.
    pub(super) fn holding_program(&self) -> Option<&Live> {
        self.live.as_ref().filter(|live| !live.is_released)
    }

    pub fn is_overview_postponed(&self) -> bool {
        self.holding_program().is_some_and(|live| live.postpones_overview)
    }

    /// Says whether the overview can be tried again later, which is so only while a program is being captured.
    pub fn postpone_overview(&mut self) -> bool {
        self.live.iter_mut().for_each(|live| live.postpones_overview = true);
        self.is_overview_postponed()
    }

    /// Gets the encoded blocks out of memory: into a commit if the one before ends soon, and otherwise onto the disk.
    pub(super) fn unload(&mut self) -> Result<()> {
        let Some(live) = &self.live else { return self.commit_with(|_| {}) };
        let progress = live.progress.subscribe();
        if !self.commit_ends_by(live.commit_began + PATIENCE)? {
            let Err(error) = self.spill() else { return Ok(()) };
            loop {
                let last_progress = *progress.borrow();
                if self.commit_ends_by(last_progress + LAST_PATIENCE)? {
                    break;
                }
                if *progress.borrow() == last_progress {
                    self.shortage = Some(error.code.with(format!("the database does not answer, and {error}")));
                    return Ok(());
                }
            }
        }
        self.begin_commit_with(|_| {})
    }

    fn commit_ends_by(&mut self, deadline: Instant) -> Result<bool> {
        let Some(commit) = &mut self.under_way else { return Ok(true) };
        let Ok(result) = self.runtime.block_on(async { timeout_at(deadline, commit).await }) else { return Ok(false) };
        self.under_way = None;
        self.session = result??;
        Ok(true)
    }

    fn spill(&mut self) -> Result<()> {
        self.ingest().space.check_for_files()?;
        let live = self.live.as_mut().expect("only a live writer spills");
        live.postpones_overview = true;
        let backlog = match &mut live.backlog {
            Some(backlog) => backlog,
            none => none.insert(Backlog::new()?),
        };
        backlog.append(&mut self.pending.writes.blocks, &live.space)
    }

    pub(super) fn read_block_in_time(&self, info: &BlockInfo) -> Result<Block> {
        let read = self.ingest().store.read_block(self.session.key, info);
        let Some(live) = self.holding_program() else { return self.runtime.block_on(read) };
        let slow = || Code::Unavailable.with("the database does not answer in time");
        if live.reads_fail.get() {
            return Err(slow());
        }
        let block = self.runtime.block_on(async { timeout(PATIENCE, read).await.map_err(|_| slow())? });
        live.reads_fail.set(block.is_err());
        block
    }

    /// Stores what a released program sent, however long that takes. Every block can be read back afterwards.
    pub(super) fn catch_up(&mut self) -> Result<()> {
        if self.live.is_some() && self.failure.is_none() {
            self.commit_with(|_| {})?;
        }
        self.live.iter_mut().for_each(|live| live.is_released = true);
        Ok(())
    }
}
