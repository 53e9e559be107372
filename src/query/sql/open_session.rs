//! A [`View`] as SQL's scans read it.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tracedock_analysis::{Contents, Extents};
use tracedock_blocks::{BlockInfo, SpanColumns, Spans};
use tracedock_model::{Batch, Event, Kind, Span, for_each_kind};
use tracedock_sql::OpenSession;

use crate::error::Result;
use crate::query::engine::{View, extents, open_spans};

pub struct SessionInUse {
    view: Arc<View>,
    /// How many threads are reading a block.
    threads: AtomicUsize,
}

impl SessionInUse {
    pub fn new(view: Arc<View>) -> Self {
        Self { view, threads: AtomicUsize::new(0) }
    }

    /// Has the view charge for as many blocks as are being read at once.
    fn reading<T>(&self, read: impl FnOnce(&View) -> Result<T>) -> io::Result<T> {
        self.view.set_reading_threads(self.threads.fetch_add(1, Ordering::Relaxed) + 1);
        let outcome = read(&self.view);
        self.threads.fetch_sub(1, Ordering::Relaxed);
        Ok(outcome?)
    }
}

impl Drop for SessionInUse {
    fn drop(&mut self) {
        // The view may stay open for another scan, beside those of many other sessions.
        self.view.pause_reading();
    }
}

impl OpenSession for SessionInUse {
    fn contents(&self) -> &Contents {
        &self.view.contents
    }

    fn blocks(&self, kind: Kind) -> Vec<BlockInfo> {
        let mut blocks = Vec::new();
        for_each_kind!(E => if E::KIND == kind { blocks.extend(self.view.blocks::<E>().cloned()) });
        blocks.retain(|block| block.seq != self.view.continued_seq());
        blocks
    }

    fn read(&self, block: &BlockInfo) -> io::Result<Batch> {
        self.reading(|view| {
            let mut batch = Batch::default();
            for_each_kind!(E => if block.holds::<E>() { view.read(block, E::of_mut(&mut batch))? });
            view.forget_provisional_nesting(&mut batch.spans);
            Ok(batch)
        })
    }

    fn read_spans(&self, block: &BlockInfo, wanted: SpanColumns) -> io::Result<Spans> {
        if !self.view.knows_nesting() {
            return self.read(block).map(|batch| Spans::Rows(batch.spans));
        }
        self.reading(|view| view.read_spans(block, wanted))
    }

    fn extents(&self) -> io::Result<Extents> {
        self.reading(|view| extents(view, &open_spans(view)?))
    }

    fn continued_spans(&self) -> &[Span] {
        if self.view.session.is_cut() { &self.view.contents.running } else { &[] }
    }
}
