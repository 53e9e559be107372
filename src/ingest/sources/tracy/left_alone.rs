//! The list of running programs that must not be captured again. Each entry is a note. The list is kept in memory and
//! synchronised with the database.
//!
//! A program may be waiting at its exit to be captured, so deciding to dial it must not depend on the database.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::Tracy;
use crate::error::{Code, Result};
use crate::store::{LeftAlone, NoteEdit, Store};

const SYNC_INTERVAL: Duration = Duration::from_secs(1);
/// How long the database may hold up the dialling of a program.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    stored: HashMap<String, LeftAlone>,
    /// Edits that are not in the database yet. They take precedence over `stored`.
    unsent: BTreeMap<String, NoteEdit>,
}

#[derive(Default)]
pub struct Notes {
    state: Mutex<State>,
    /// One sync runs at a time, so that edits reach the database in order.
    syncing: tokio::sync::Mutex<()>,
    /// The database has failed to answer in time, and no sync has succeeded since.
    is_database_down: AtomicBool,
}

impl Notes {
    pub fn get(&self, client: &str) -> Option<LeftAlone> {
        let state = self.state.lock();
        match state.unsent.get(client) {
            Some(NoteEdit::Add(note)) => Some(note.clone()),
            Some(NoteEdit::Remove { .. }) => None,
            None => state.stored.get(client).cloned(),
        }
    }

    pub fn add(&self, client: &str, listeners: Option<String>) -> LeftAlone {
        let note = LeftAlone { since_ms: Timestamp::now().as_millisecond(), listeners };
        self.state.lock().unsent.insert(client.to_owned(), NoteEdit::Add(note.clone()));
        note
    }

    /// Removes `note`, but not a later note on the same client.
    pub fn remove(&self, client: &str, note: &LeftAlone) {
        let unsent = &mut self.state.lock().unsent;
        if !matches!(unsent.get(client), Some(NoteEdit::Add(added)) if added.since_ms > note.since_ms) {
            unsent.insert(client.to_owned(), NoteEdit::Remove { since_ms: note.since_ms });
        }
    }

    /// Writes this server's edits, and reads those of the others.
    pub async fn sync(&self, store: &Store) -> Result<()> {
        let _turn = self.syncing.lock().await;
        let edits = self.state.lock().unsent.clone();
        if !edits.is_empty() {
            store.edit_left_alone(&edits).await?;
        }
        let stored = store.left_alone().await?;
        let mut state = self.state.lock();
        state.stored = stored;
        state.unsent.retain(|client, edit| edits.get(client) != Some(edit));
        self.is_database_down.store(false, Ordering::Relaxed);
        Ok(())
    }
}

impl Tracy {
    pub(super) async fn keep_notes_in_sync(self: Arc<Self>) {
        let store = &self.ingest.store;
        let keep = async {
            loop {
                if store.unless_link_is_lost(self.notes.sync(store)).await.is_err() {
                    self.notes.is_database_down.store(true, Ordering::Relaxed);
                }
                sleep(SYNC_INTERVAL).await;
            }
        };
        self.ingest.stopping.run_until_cancelled(keep).await;
    }

    /// Runs `query` with a short timeout, unless the database is known to be down. On `None` the caller goes on without
    /// an answer.
    pub(super) async fn try_database<T>(&self, query: impl Future<Output = Result<T>>) -> Option<T> {
        if self.notes.is_database_down.load(Ordering::Relaxed) {
            return None;
        }
        let late = |_| Err(Code::Unavailable.with("the database does not answer in time"));
        let error = match timeout(DATABASE_TIMEOUT, query).await.unwrap_or_else(late) {
            Ok(answer) => return Some(answer),
            Err(error) => error,
        };
        // Of the many that may give up at once, one says so.
        if !self.notes.is_database_down.swap(true, Ordering::Relaxed) {
            tracing::warn!(%error, "Tracy programs are dialled without the database for now");
        }
        None
    }

    pub(super) async fn try_sync_notes(&self) {
        self.try_database(self.notes.sync(&self.ingest.store)).await;
    }
}
