//! Reading a session as it stood at one moment.

use bytes::Bytes;
use tracedock_analysis::Contents;
use tracedock_blocks::BlockInfo;
use tracedock_model::{Batch, Catalog, Projects, Session, SessionId, wire};

use super::encoding::{parsing_bytes, plain_bytes};
use super::newer_fields::Purpose;
use super::{check_project, from_row};
use crate::error::{Code, Result};
use crate::store::blocks::{SELECT_EVENT_BLOCKS, parse_index};
use crate::store::{Dialect, Store, no_such_session};

/// About what an entry of the catalog and its statistics take in memory beyond the length of their JSON.
const ENTRY_BYTES: usize = 100;
/// A batch's weight leaves out what it takes while it is parsed, which is up to this many times as much.
const DECODING_FACTOR: usize = 4;
/// A summary that is longer than this is read only after the caller has admitted the memory for it.
const EAGER_SUMMARY_BYTES: i64 = 1 << 20;

/// The blocks, the summary that covers exactly them, and the tail that is in neither.
pub struct Snapshot {
    pub session: Session,
    /// The blocks of events, oldest first.
    pub blocks: Vec<BlockInfo>,
    /// In the order of arrival.
    pub tail: Vec<TailBatch>,
    summary: Option<Vec<u8>>,
    /// The record counts the rollup as part of the summary.
    rollup_bytes: usize,
    /// The rows of the catalog's log.
    pub catalog: Vec<Vec<u8>>,
}

pub struct TailBatch {
    pub arrival: i64,
    pub number: u64,
    pub weight: u64,
    checksum: i64,
    pub body: Bytes,
}

impl TailBatch {
    pub fn decode(&self) -> Result<Batch> {
        if i64::from(crc32fast::hash(&self.body)) != self.checksum {
            return Err(Code::DamagedData.with(format!("stored batch {} fails its checksum", self.number)));
        }
        Ok(wire::decode(&wire::inflate(&self.body, u64::MAX)?)?)
    }
}

impl Snapshot {
    /// A session that has just been created.
    pub fn of_new(session: Session) -> Self {
        Self { session, blocks: Vec::new(), tail: Vec::new(), summary: None, rollup_bytes: 0, catalog: Vec::new() }
    }

    /// Decodes the summary and the catalog, which is work for a blocking thread.
    pub fn contents(&self) -> Result<Contents> {
        self.decode_contents(Purpose::Read)
    }

    pub fn decode_contents(&self, purpose: Purpose) -> Result<Contents> {
        // The catalog comes first, so that the memory used to parse its rows is free again for the summary.
        let catalog = self.decode_catalog(purpose)?;
        let mut contents: Contents =
            self.summary.as_ref().map(|data| purpose.decode_json(data, "summary")).transpose()?.unwrap_or_default();
        contents.catalog = catalog;
        Ok(contents)
    }

    pub fn decode_catalog(&self, purpose: Purpose) -> Result<Catalog> {
        self.check_is_whole()?;
        let mut catalog = Catalog::default();
        for changes in &self.catalog {
            catalog.restore(purpose.decode_json(changes, "catalog")?);
        }
        self.session.correct_metrics(&mut catalog);
        Ok(catalog)
    }

    /// About how much memory it takes to decode the contents, and then each batch of the tail in turn.
    pub fn weight(&self) -> usize {
        let mut bytes = self.session.storage.definitions as usize * ENTRY_BYTES;
        let heaviest_batch = self.tail.iter().map(|batch| batch.weight as usize).max().unwrap_or(0);
        let mut temporary_bytes = DECODING_FACTOR * heaviest_batch;
        for encoded in self.catalog.iter().chain(&self.summary) {
            let text_bytes = plain_bytes(encoded);
            bytes += encoded.len() + text_bytes;
            temporary_bytes = temporary_bytes.max(parsing_bytes(text_bytes));
        }
        bytes + temporary_bytes
    }

    /// Compares sizes with the record. A checksum cannot show that a whole row is missing, and an answer without that
    /// row would be silently incomplete.
    fn check_is_whole(&self) -> Result<()> {
        let Session { storage, stream, .. } = &self.session;
        let sizes = [
            ("summary", "bytes", self.summary.as_ref().map_or(0, Vec::len) + self.rollup_bytes, storage.summary_bytes),
            ("catalog", "bytes", self.catalog.iter().map(Vec::len).sum(), storage.catalog_bytes),
            ("tail", "batches", self.tail.len(), stream.tail.batches),
        ];
        for (what, unit, found, expected) in sizes {
            if found as u64 != expected {
                let detail = format!("the session's {what} is damaged: it has {found} {unit} and not {expected}");
                return Err(Code::DamagedData.with(detail));
            }
        }
        Ok(())
    }
}

impl Store {
    pub async fn snapshot(&self, projects: &Projects, id: SessionId) -> Result<Snapshot> {
        self.snapshot_within(projects, id, |_| Ok(())).await
    }

    /// `admit` learns how much memory the stored rows will take, and may refuse before the large ones are read.
    pub async fn snapshot_within(
        &self,
        projects: &Projects,
        id: SessionId,
        admit: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Snapshot> {
        with_pool!(self.reader, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_SNAPSHOT).await?;
            let sql = "SELECT project, key, record, metadata, CASE WHEN length(data) <= $2 THEN data END, \
                       CAST(coalesce(length(digest), 0) AS BIGINT) \
                       FROM sessions LEFT JOIN summaries ON session = key WHERE id = $1";
            let select = sqlx::query_as(sql).bind(id.to_string()).bind(EAGER_SUMMARY_BYTES);
            let row = select.fetch_optional(&mut *transaction).await?;
            let (project, key, record, metadata, mut summary, rollup_bytes): (String, _, _, _, Option<Vec<u8>>, i64) =
                row.ok_or_else(|| no_such_session(id))?;
            check_project(projects, &project, id)?;
            let session = from_row((key, record, metadata))?;

            // The driver holds a copy of each row.
            let storage = &session.storage;
            admit(2 * (storage.catalog_bytes + storage.summary_bytes + session.stream.tail.bytes) as usize)?;
            if summary.is_none() && storage.summary_bytes > 0 {
                let select = sqlx::query_scalar("SELECT data FROM summaries WHERE session = $1");
                summary = select.bind(key).fetch_optional(&mut *transaction).await?;
            }
            let catalog = sqlx::query_scalar("SELECT data FROM catalogs WHERE session = $1 ORDER BY revision");
            let catalog = catalog.bind(key).fetch_all(&mut *transaction).await?;
            let index: String = sqlx::query_scalar(SELECT_EVENT_BLOCKS).bind(key).fetch_one(&mut *transaction).await?;
            let mut rows: Vec<(i64, i64, i64, i64, Vec<u8>)> = Vec::new();
            if session.stream.tail.batches > 0 {
                let sql =
                    "SELECT arrival, number, weight, checksum, body FROM tail WHERE session = $1 ORDER BY arrival";
                rows = sqlx::query_as(sql).bind(key).fetch_all(&mut *transaction).await?;
            }
            transaction.commit().await?;

            let tail = rows.into_iter().map(|(arrival, number, weight, checksum, body)| TailBatch {
                arrival,
                number: number as u64,
                weight: weight as u64,
                checksum,
                body: body.into(),
            });
            let rollup_bytes = rollup_bytes as usize;
            Ok(Snapshot { session, blocks: parse_index(&index)?, tail: tail.collect(), summary, rollup_bytes, catalog })
        })
    }

    /// The lowest few batch numbers that have not arrived. `declared` is the sender's latest count, if it gave one.
    pub async fn missing_batches(&self, session: &Session, declared: Option<u64>) -> Result<Vec<u64>> {
        const WANTED: usize = 10;
        let expected = session.stream.expected().max(declared.unwrap_or(0));
        if expected == session.stream.received {
            return Ok(Vec::new());
        }
        // Each gap starts at 0 or just after a stored number, and ends at the next stored one.
        let sql = "SELECT gap, (SELECT min(number) FROM batches WHERE session = $1 AND number >= gap) \
                   FROM (SELECT CAST(0 AS BIGINT) AS gap UNION ALL SELECT number + 1 FROM batches WHERE session = $1) AS gaps \
                   WHERE NOT EXISTS (SELECT 1 FROM batches WHERE session = $1 AND number = gap) ORDER BY gap LIMIT $2";
        let gaps: Vec<(i64, Option<i64>)> = fetch_all!(self.reader, sql, session.key, WANTED as i64).await?;
        let numbers = gaps.into_iter().flat_map(|(start, end)| start as u64..end.map_or(expected, |end| end as u64));
        Ok(numbers.take(WANTED).collect())
    }
}
