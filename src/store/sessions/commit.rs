//! The one transaction that creates and changes sessions. Many changes share it, and so share one wait for the disk.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use jiff::Timestamp;
use sqlx::QueryBuilder;
use tracedock_blocks::Block;
use tracedock_model::{Projects, Session, SessionId};

use super::live_quota::refuse_over_live_quota;
use super::{COLUMNS, FIND_PUSH, SessionRow, bind_session, from_row, newer_fields};
use crate::error::{Code, Result};
use crate::store::{Dialect, Store, StoredRollup, no_such_session, push_in};

/// How long a replaced block stays readable for the queries that listed it. A row in `readers` can prolong that.
pub const RETIRED_FOR: Duration = Duration::from_secs(15 * 60);
/// How long a block that was never published is kept, in case its writer is still at work.
const STAGED_FOR: Duration = Duration::from_secs(24 * 3600);

/// Looks at the locked session and edits it. `Ok(false)` means that there is nothing to do.
///
/// It runs again if the transaction is retried.
type Edit = Box<dyn Fn(&mut Session) -> Result<bool> + Send + Sync>;

pub struct Change {
    /// A session outside these counts as missing.
    projects: Projects,
    session: SessionId,
    /// A session to insert first, unless its id is taken or its series has a live session.
    new: Option<Box<Session>>,
    /// The new session is refused if its project has this many that are live.
    live_quota: Option<u64>,
    edit: Edit,
    pub batch: Option<NewBatch>,
    pub writes: Writes,
}

impl Change {
    pub fn new(
        projects: &Projects,
        session: SessionId,
        edit: impl Fn(&mut Session) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        Self {
            projects: projects.clone(),
            session,
            new: None,
            live_quota: None,
            edit: Box::new(edit),
            batch: None,
            writes: Writes::default(),
        }
    }

    /// The result is `applied` if the session is new, and a not-found error if its series already has a live session or
    /// another project has its id.
    pub fn create(session: Session, live_quota: Option<u64>) -> Self {
        let change = Self::new(&session.project.clone().into(), session.id, |_| Ok(false));
        Self { new: Some(Box::new(session)), live_quota, ..change }
    }

    pub fn bytes(&self) -> usize {
        let Writes { blocks, catalog, summary, .. } = &self.writes;
        blocks.iter().map(|block| block.data.len()).sum::<usize>()
            + catalog.as_ref().map_or(0, |(data, _)| data.len())
            + summary.as_ref().map_or(0, Vec::len)
            + self.batch.as_ref().map_or(0, |batch| batch.body.len())
    }
}

/// A batch for the tail. If its number is taken, the change is a repeat or a conflict and its edit does not run.
pub struct NewBatch {
    /// `None` for a push, which takes the next number and is a repeat if any session has its digest.
    pub number: Option<u64>,
    pub digest: Vec<u8>,
    pub weight: u64,
    pub body: Bytes,
}

/// What a session's writer commits.
#[derive(Default)]
pub struct Writes {
    pub blocks: Vec<Block>,
    /// The blocks stay out of the session until a later commit publishes them.
    pub staged: bool,
    pub publish: Option<Range<i64>>,
    pub retire: Vec<i64>,
    /// The encoded changes to the catalog, and whether they replace all earlier ones.
    pub catalog: Option<(Vec<u8>, bool)>,
    /// The encoded `Contents`.
    pub summary: Option<Vec<u8>>,
    /// Written only together with a summary. A summary without a rollup removes the stored rollup.
    pub rollup: Option<StoredRollup>,
    /// The tail up to and including this arrival is in the blocks now.
    pub compacted_through: Option<i64>,
}

impl Writes {
    pub fn staging(blocks: Vec<Block>) -> Self {
        Self { blocks, staged: true, ..Self::default() }
    }
}

pub struct Committed {
    /// The record as this change left it.
    pub session: Session,
    /// `false` if there was nothing to do, as for a repeated batch.
    pub applied: bool,
    /// The session was live before this change and is not after it.
    pub has_just_ended: bool,
    /// How much this change added to the stored size.
    pub added_bytes: i64,
}

/// A session that the transaction has locked.
struct Locked {
    session: Session,
    /// The JSON that the session was read from.
    stored_record: String,
    /// This transaction inserted the session, and has not yet reported that to the change that asked for it.
    is_new: bool,
    is_changed: bool,
    is_relabelled: bool,
}

impl Locked {
    fn apply(&mut self, change: &Change, known_digest: Option<&[u8]>) -> Result<Committed> {
        if change.new.is_some() {
            return Ok(Committed { applied: std::mem::take(&mut self.is_new), ..self.unchanged() });
        }
        if let (Some(batch), Some(digest)) = (&change.batch, known_digest) {
            if let Some(number) = batch.number.filter(|_| batch.digest != digest) {
                let detail = format!("batch {number} is stored with other bytes; give new data a new number");
                return Err(Code::Conflict.with(detail));
            }
            return Ok(self.unchanged());
        }
        let mut session = self.session.clone();
        if !(change.edit)(&mut session)? {
            return Ok(self.unchanged());
        }
        if let Some(batch) = &change.batch {
            session.stream.received += 1;
            session.stream.end = session.stream.end.max(batch.number.unwrap_or(session.stream.end) + 1);
        }
        self.is_changed = true;
        self.is_relabelled |= session.labels != self.session.labels || session.name != self.session.name;
        let has_just_ended = self.session.ending.is_none() && session.ending.is_some();
        let added_bytes = session.stored_bytes() as i64 - self.session.stored_bytes() as i64;
        self.session.clone_from(&session);
        Ok(Committed { session, applied: true, has_just_ended, added_bytes })
    }

    fn unchanged(&self) -> Committed {
        Committed { session: self.session.clone(), applied: false, has_just_ended: false, added_bytes: 0 }
    }
}

/// Inserts the changes' new sessions, and gives the keys of those that did not exist.
macro_rules! insert_sessions {
    ($transaction:ident, $changes:expr, $refusals:expr) => {{
        let mut new: Vec<&Session> = $changes.iter().filter_map(|change| change.new.as_deref()).collect();
        new.retain(|session| !$refusals.contains_key(&session.id));
        let mut keys = Vec::<i64>::new();
        if !new.is_empty() {
            if let Some(sql) = Db::MARK_CREATING {
                execute_in!($transaction, sql).await?;
            }
            // Sorted in the order of both unique indexes, so that two servers cannot deadlock.
            new.sort_by_key(|session| (&session.series, session.id));
            let mut insert = QueryBuilder::<Db>::new(format!("INSERT INTO sessions ({COLUMNS}) "));
            insert.push_values(new, |mut row, session| {
                bind_session!(row, session, serde_json::to_string(session).expect("a session is plain data"))
            });
            insert.push(" ON CONFLICT DO NOTHING RETURNING key");
            keys = insert.build_query_scalar().fetch_all(&mut *$transaction).await?;
        }
        keys
    }};
}

macro_rules! replace_labels {
    ($transaction:ident, $session:expr) => {{
        let session: &Session = $session;
        execute_in!($transaction, "DELETE FROM labels WHERE session = $1", session.key).await?;
        let mut insert = QueryBuilder::<Db>::new("INSERT INTO labels (session, name, value, project) ");
        insert.push_values(session.effective_labels(), |mut row, (name, value)| {
            row.push_bind(session.key).push_bind(name).push_bind(value).push_bind(session.project.as_str());
        });
        insert.build().execute(&mut *$transaction).await?;
    }};
}

macro_rules! apply_writes {
    ($transaction:ident, $session:expr, $writes:expr) => {{
        let key: i64 = $session.key;
        let writes: &Writes = $writes;
        let after = |time: Duration| (Timestamp::now() + time).as_millisecond();
        for Block { info, data } in &writes.blocks {
            sqlx::query("INSERT INTO blocks VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14)")
                .bind(key)
                .bind(info.seq)
                .bind(&info.kind)
                .bind(info.version)
                .bind(info.checksum)
                .bind(info.bytes)
                .bind(info.rows)
                .bind(info.first_position)
                .bind(info.last_position)
                .bind(info.end_ns)
                .bind(info.max_duration_ns)
                .bind(info.first_track)
                .bind(info.last_track)
                .bind(writes.staged.then(|| after(STAGED_FOR)))
                .execute(&mut *$transaction)
                .await?;
            let insert = "INSERT INTO blobs (session, seq, data) VALUES ($1, $2, $3)";
            execute_in!($transaction, insert, key, info.seq, &data[..]).await?;
        }
        if let Some(Range { start, end }) = writes.publish {
            let publish = "UPDATE blocks SET expires_ms = NULL WHERE session = $1 AND seq >= $2 AND seq < $3";
            if execute_in!($transaction, publish, key, start, end).await?.rows_affected() != (end - start) as u64 {
                return Err(Code::Timeout.with("the upload took so long that its first blocks expired"));
            }
        }
        for seq in &writes.retire {
            let retire = "UPDATE blocks SET expires_ms = $1 WHERE session = $2 AND seq = $3";
            execute_in!($transaction, retire, after(RETIRED_FOR), key, seq).await?;
        }
        if let Some((data, is_whole)) = &writes.catalog {
            if *is_whole {
                execute_in!($transaction, "DELETE FROM catalogs WHERE session = $1", key).await?;
            }
            let revision = $session.storage.revision as i64;
            execute_in!($transaction, "INSERT INTO catalogs VALUES ($1, $2, $3)", key, revision, data).await?;
        }
        if let Some(data) = &writes.summary {
            let sql = "INSERT INTO summaries VALUES ($1, $2, $3) \
                       ON CONFLICT (session) DO UPDATE SET digest = excluded.digest, data = excluded.data";
            execute_in!($transaction, sql, key, writes.rollup.as_ref().map(|rollup| &rollup.0), data).await?;
        }
        if let Some(arrival) = writes.compacted_through {
            execute_in!($transaction, "DELETE FROM tail WHERE session = $1 AND arrival <= $2", key, arrival).await?;
        }
    }};
}

impl Store {
    /// Applies the changes in order and makes them durable. Each has its own result; an error here is the whole group's.
    ///
    /// However many batches the group holds, they cost four statements. Pushes and new sessions add a few.
    pub async fn commit(&self, changes: &[Arc<Change>]) -> Result<Vec<Result<Committed>>> {
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            let refusals = refuse_over_live_quota!(transaction, changes);
            let new_keys = insert_sessions!(transaction, changes, refusals);

            // Rows are locked in key order, so that two servers cannot deadlock.
            let mut select = QueryBuilder::<Db>::new("SELECT key, record, metadata FROM sessions WHERE id");
            push_in(&mut select, changes.iter().map(|change| change.session.to_string()));
            select.push(" ORDER BY key").push(Db::LOCK_ROWS);
            let rows: Vec<SessionRow> = select.build_query_as().fetch_all(&mut *transaction).await?;
            let mut locked = BTreeMap::new();
            for row in rows {
                let stored_record = row.1.clone();
                let session = from_row(row)?;
                let is_new = new_keys.contains(&session.key);
                let entry = Locked { session, stored_record, is_new, is_changed: false, is_relabelled: is_new };
                locked.insert(entry.session.id, entry);
            }

            let mut results = Vec::with_capacity(changes.len());
            let mut batches: BTreeMap<(i64, u64), (i64, &NewBatch)> = BTreeMap::new();
            for change in changes {
                let entry = locked.get_mut(&change.session);
                let Some(entry) = entry.filter(|entry| change.projects.contains(&entry.session.project)) else {
                    let refusal = refusals.get(&change.session).filter(|_| change.live_quota.is_some());
                    results.push(Err(refusal.cloned().unwrap_or_else(|| no_such_session(change.session))));
                    continue;
                };
                let key = entry.session.key;
                let end = entry.session.stream.end;
                let number = change.batch.as_ref().and_then(|batch| batch.number).unwrap_or(end);
                let known_digest = match &change.batch {
                    Some(NewBatch { number: None, digest, .. }) => {
                        let find = sqlx::query_scalar::<Db, i64>(FIND_PUSH).bind(digest);
                        let is_known = find.fetch_optional(&mut *transaction).await?.is_some()
                            || batches.values().any(|(_, pending)| pending.digest == *digest);
                        is_known.then(|| digest.clone())
                    }
                    // A number above all earlier ones cannot be a repeat, so a sender that counts upwards needs no
                    // look-up.
                    _ if number >= end => None,
                    _ => match batches.get(&(key, number)) {
                        Some((_, pending)) => Some(pending.digest.clone()),
                        None => {
                            let find =
                                sqlx::query_scalar("SELECT digest FROM batches WHERE session = $1 AND number = $2");
                            find.bind(key).bind(number as i64).fetch_optional(&mut *transaction).await?
                        }
                    },
                };
                let result = entry.apply(change, known_digest.as_deref());
                if let Ok(Committed { session, applied: true, .. }) = &result {
                    let arrival = session.stream.received as i64;
                    batches.extend(change.batch.as_ref().map(|batch| ((key, number), (arrival, batch))));
                    apply_writes!(transaction, session, &change.writes);
                }
                results.push(result);
            }

            if !batches.is_empty() {
                let mut insert = QueryBuilder::<Db>::new("INSERT INTO batches ");
                insert.push_values(&batches, |mut row, (&(key, number), (_, batch))| {
                    row.push_bind(key).push_bind(number as i64).push_bind(&batch.digest);
                });
                insert.build().execute(&mut *transaction).await?;
                let mut insert = QueryBuilder::<Db>::new("INSERT INTO tail ");
                insert.push_values(&batches, |mut row, (&(key, number), &(arrival, batch))| {
                    row.push_bind(key).push_bind(arrival).push_bind(number as i64).push_bind(batch.weight as i64);
                    row.push_bind(i64::from(crc32fast::hash(&batch.body))).push_bind(&batch.body[..]);
                });
                insert.build().execute(&mut *transaction).await?;
            }

            let pushes: Vec<_> = batches.iter().filter(|(_, (_, batch))| batch.number.is_none()).collect();
            if !pushes.is_empty() {
                let mut insert = QueryBuilder::<Db>::new("INSERT INTO pushes ");
                insert.push_values(pushes, |mut row, (&(key, _), (_, batch))| {
                    row.push_bind(&batch.digest).push_bind(key);
                });
                insert.build().execute(&mut *transaction).await?;
            }

            let changed: Vec<_> = locked.values().filter(|entry| entry.is_changed).collect();
            if !changed.is_empty() {
                // The rows exist, but an upsert is the only update of many rows that both databases spell alike.
                let mut update = QueryBuilder::<Db>::new(format!("INSERT INTO sessions (key, {COLUMNS}) "));
                update.push_values(&changed, |mut row, entry| {
                    let record = newer_fields::rewrite(&entry.stored_record, &entry.session);
                    bind_session!(row.push_bind(entry.session.key), &entry.session, record)
                });
                update.push(
                    " ON CONFLICT (key) DO UPDATE SET state = excluded.state, first_ms = excluded.first_ms, \
                     last_ms = excluded.last_ms, stored_bytes = excluded.stored_bytes, writer = excluded.writer, \
                     due_ms = excluded.due_ms, idle_ms = excluded.idle_ms, exported = 0, \
                     record = excluded.record, metadata = excluded.metadata, chain = excluded.chain, \
                     program = excluded.program, part_number = excluded.part_number, standing = excluded.standing",
                );
                update.build().execute(&mut *transaction).await?;
            }
            for entry in locked.values().filter(|entry| entry.is_relabelled) {
                replace_labels!(transaction, &entry.session);
            }
            transaction.commit().await?;
            Ok(results)
        })
    }
}
