//! Moving blocks from the database to the blob store, and deleting them there.
//!
//! Every block is committed to the database first, so no acknowledgement waits for the blob store and an outage of it
//! ends no capture. It also means that a block's row is older than its object, and numbers are never used again, so an
//! object without a row is an orphan for certain, whatever other servers are doing.

use std::collections::BTreeSet;
use std::pin::pin;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use sqlx::QueryBuilder;
use tokio::sync::OnceCell;
use tracedock_blocks::ORIGINAL;
use tracedock_model::{Projects, SessionId};

use super::bucket::Bucket;
use super::names;
use crate::error::{Code, Result};
use crate::store::Store;
use crate::store::blocks::readers::has_no_reader;

const BLOCKS_AT_ONCE: usize = 4;
/// A live session's blocks below this size may yet be merged, so they stay in the database until it ends.
const MIN_LIVE_BYTES: i64 = 16 << 10;
/// The folder where a replaced block waits to expire, so that other engines do not count its events twice.
const RETIRED: &str = "retired";

/// `TABLE/session=ID/KEY-SEQ.EXTENSION` for a block, and `TABLE/session=ID/KEY.json` for names.
///
/// The session's key is there because an id can be deleted and used again.
#[derive(Clone, Copy)]
struct ObjectKey<'a> {
    table: &'a str,
    id: SessionId,
    session: i64,
    seq: Option<i64>,
}

impl<'a> ObjectKey<'a> {
    /// `None` for whatever Tracedock did not write.
    fn parse(text: &'a str) -> Option<Self> {
        let (table, rest) = text.split_once("/session=").filter(|(table, _)| !table.contains('/'))?;
        let (id, file) = rest.split_once('/')?;
        let mut numbers = file.split_once('.')?.0.split('-').map(|number| number.parse().ok());
        let key = Self { table, id: id.parse().ok()?, session: numbers.next()??, seq: numbers.next().flatten() };
        (key.text() == text).then_some(key)
    }

    fn text(self) -> String {
        let Self { table, id, session, seq } = self;
        match seq {
            None => format!("{table}/session={id}/{session}.json"),
            Some(seq) if table == ORIGINAL => format!("{table}/session={id}/{session}-{seq}.zst"),
            Some(seq) => format!("{table}/session={id}/{session}-{seq}.parquet"),
        }
    }

    fn names(self) -> impl Iterator<Item = String> {
        names::TABLES.into_iter().map(move |table| ObjectKey { table, seq: None, ..self }.text())
    }
}

/// A turn begins when the first change is about to be made, so that a round with nothing to do costs no request.
type Turn<'a> = OnceCell<&'a Bucket>;

impl Store {
    /// Brings the blob store up to date with the sessions that changed. One server at a time should call it.
    pub async fn offload(&self, with_live: bool) -> Result<()> {
        let turn = Turn::new();
        while self.purge_objects(&turn).await? {}
        let sql = "SELECT key, id, state, record FROM sessions \
                   WHERE exported = 0 AND key > $1 AND ($2 OR state <> 'live') ORDER BY key LIMIT 64";
        let mut after = 0;
        loop {
            let changed: Vec<(i64, String, String, String)> = fetch_all!(self.reader, sql, after, with_live).await?;
            if changed.is_empty() {
                return Ok(());
            }
            for (session, id, state, record) in changed {
                after = session;
                // An id that does not parse was not written by Tracedock.
                let Ok(id) = id.parse() else { continue };
                let place = ObjectKey { table: "", id, session, seq: None };
                match self.offload_session(&turn, place, state != "live").await {
                    Err(error) if error.code == Code::NotFound => {}
                    Err(error) if matches!(error.code, Code::DamagedData | Code::Timeout) => {
                        tracing::error!(session = %id, %error, "a session is not wholly in the blob store");
                    }
                    result => result?,
                }
                // A session that has changed meanwhile keeps `exported = 0`, so the next round takes it again.
                let done = "UPDATE sessions SET exported = 1 WHERE key = $1 AND record = $2";
                execute!(self.writer, done, session, record).await?;
            }
        }
    }

    async fn offload_session<'a>(&'a self, turn: &Turn<'a>, place: ObjectKey<'_>, has_ended: bool) -> Result<()> {
        let sql = "SELECT seq, kind, bytes, expires_ms, object FROM blocks JOIN blobs USING (session, seq) \
                   WHERE session = $1 ORDER BY seq";
        type Row = (i64, String, i64, Option<i64>, Option<String>);
        let blocks: Vec<Row> = fetch_all!(self.reader, sql, place.session).await?;
        let mut replaced = Vec::new();
        let mut new = Vec::new();
        for (seq, kind, bytes, expires_ms, object) in &blocks {
            match (expires_ms, object) {
                (Some(_), Some(object)) if !object.starts_with(RETIRED) => replaced.push((*seq, object.clone())),
                (None, None) if has_ended || *bytes >= MIN_LIVE_BYTES => new.push((*seq, kind.clone())),
                _ => {}
            }
        }
        for (seq, object) in replaced {
            let bucket = turn.get_or_try_init(|| self.begin_turn()).await?;
            self.move_block(bucket, ObjectKey { table: RETIRED, ..place }, seq).await?;
            bucket.delete(vec![object]).await?;
        }
        if !new.is_empty() {
            let bucket = turn.get_or_try_init(|| self.begin_turn()).await?;
            let moves = stream::iter(new).map(|(seq, kind)| async move {
                self.move_block(bucket, ObjectKey { table: &kind, ..place }, seq).await
            });
            moves.buffer_unordered(BLOCKS_AT_ONCE).try_collect::<()>().await?;
        }
        // Names are deleted together with the session's blocks, so a session without blocks must get none.
        if has_ended && blocks.iter().any(|block| block.3.is_none()) {
            let snapshot = self.snapshot(&Projects::all(), place.id).await?;
            let tables = tokio::task::spawn_blocking(move || names::tables(&snapshot)).await??;
            let bucket = turn.get_or_try_init(|| self.begin_turn()).await?;
            for (key, lines) in place.names().zip(tables).filter(|(_, lines)| !lines.is_empty()) {
                bucket.put(&key, lines.into()).await?;
            }
        }
        Ok(())
    }

    async fn move_block(&self, bucket: &Bucket, place: ObjectKey<'_>, seq: i64) -> Result<()> {
        let key = ObjectKey { seq: Some(seq), ..place }.text();
        bucket.put(&key, self.read_blob(place.session, seq).await?).await?;
        let sql = "UPDATE blobs SET object = $1, data = NULL WHERE session = $2 AND seq = $3";
        let moved = execute!(self.writer, sql, &key, place.session, seq).await?;
        if moved == 0 { bucket.delete(vec![key]).await } else { Ok(()) }
    }

    /// Deletes some expired blocks' objects and then their rows, and says whether there were any.
    async fn purge_objects<'a>(&'a self, turn: &Turn<'a>) -> Result<bool> {
        let sql = concat!(
            "SELECT session, seq, object, key FROM blocks JOIN blobs USING (session, seq) ",
            "LEFT JOIN sessions ON key = session WHERE expires_ms <= $1 AND object IS NOT NULL AND ",
            has_no_reader!(),
            " LIMIT 256"
        );
        let now_ms = Timestamp::now().as_millisecond();
        let expired: Vec<(i64, i64, String, Option<i64>)> = fetch_all!(self.reader, sql, now_ms).await?;
        if expired.is_empty() {
            return Ok(false);
        }
        let mut keys = BTreeSet::new();
        let mut blocks = Vec::new();
        for (session, seq, object, owner) in expired {
            keys.extend(ObjectKey::parse(&object).filter(|_| owner.is_none()).into_iter().flat_map(ObjectKey::names));
            keys.insert(object);
            blocks.push((session, seq));
        }
        turn.get_or_try_init(|| self.begin_turn()).await?.delete(keys.into_iter().collect()).await?;
        self.delete_expired(&blocks, now_ms).await?;
        Ok(true)
    }

    /// Deletes what a crash left behind in the blob store, and says how many objects that was.
    pub async fn collect_orphans(&self) -> Result<usize> {
        let bucket = self.begin_turn().await?;
        let mut pages = pin!(bucket.keys().chunks(500));
        let mut collected = 0;
        while let Some(page) = pages.next().await {
            let page = page.into_iter().collect::<Result<Vec<_>>>()?;
            let orphans = self.orphans_among(page.iter().filter_map(|text| ObjectKey::parse(text)).collect()).await?;
            collected += orphans.len();
            bucket.delete(orphans).await?;
        }
        Ok(collected)
    }

    async fn orphans_among(&self, keys: Vec<ObjectKey<'_>>) -> Result<Vec<String>> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        // A row has the key's position in the list, its session and its block if those exist, and the object that the
        // block's row names.
        type Row = (i64, Option<i64>, Option<i64>, Option<String>);
        let found: Vec<Row> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("WITH listed (place, session, seq) AS (");
            sql.push_values(keys.iter().enumerate(), |mut row, (position, key)| {
                row.push_bind(position as i64).push_bind(key.session).push_bind(key.seq);
            });
            sql.push(
                ") SELECT place, key, blobs.seq, object FROM listed LEFT JOIN sessions ON key = listed.session \
                 LEFT JOIN blobs ON blobs.session = listed.session AND blobs.seq = listed.seq",
            );
            sql.build_query_as().fetch_all(pool).await?
        });
        let mut orphans = Vec::new();
        for (position, session, block, object) in found {
            let key = keys[position as usize];
            let is_superseded = key.table != RETIRED && object.is_some_and(|object| object != key.text());
            let is_orphan = if key.seq.is_some() { block.is_none() || is_superseded } else { session.is_none() };
            orphans.extend(is_orphan.then(|| key.text()));
        }
        Ok(orphans)
    }
}
