//! Reading and purging stored blocks.

use std::ops::Range;

use jiff::Timestamp;

use super::block::{Block, BlockInfo};
use super::{Dialect, Pool, Store};
use crate::error::{Code, Result};

macro_rules! select_blocks {
    ($condition:literal) => {
        concat!(
            "SELECT seq, kind, version, checksum, bytes, row_count, first_position, last_position, end_ns, ",
            "max_duration_ns, first_track, last_track FROM blocks WHERE session = $1 AND expires_ms IS NULL AND ",
            $condition,
            " ORDER BY seq"
        )
    };
}

pub(super) const SELECT_EVENT_BLOCKS: &str = select_blocks!("kind <> 'original'");

pub(super) type BlockRow = (i64, String, i64, i64, i64, i64, i64, i64, i64, i64, i64, i64);

impl From<BlockRow> for BlockInfo {
    fn from(row: BlockRow) -> Self {
        Self {
            seq: row.0,
            kind: row.1,
            version: row.2,
            checksum: row.3,
            bytes: row.4,
            rows: row.5,
            first_position: row.6,
            last_position: row.7,
            end_ns: row.8,
            max_duration_ns: row.9,
            first_track: row.10,
            last_track: row.11,
        }
    }
}

impl Store {
    pub async fn blocks_in(&self, session: i64, seqs: Range<i64>) -> Result<Vec<BlockInfo>> {
        let sql = select_blocks!("seq >= $2 AND seq < $3");
        let rows: Vec<BlockRow> = with_pool!(self.reader, |pool| {
            sqlx::query_as(sql).bind(session).bind(seqs.start).bind(seqs.end).fetch_all(pool).await?
        });
        Ok(rows.into_iter().map(BlockInfo::from).collect())
    }

    pub async fn read_block(&self, session: i64, info: &BlockInfo) -> Result<Block> {
        let sql = "SELECT data FROM blobs WHERE session = $1 AND seq = $2";
        let data: Option<Vec<u8>> = with_pool!(self.reader, |pool| sqlx::query_scalar(sql)
            .bind(session)
            .bind(info.seq)
            .fetch_optional(pool)
            .await?);
        let gone = || format!("block {} is gone: the session is damaged, or was deleted during the query", info.seq);
        Ok(Block { info: info.clone(), data: data.ok_or_else(|| Code::DamagedData.with(gone()))?.into() })
    }

    /// Deletes a few expired blocks in one short transaction, and says whether there were any.
    pub async fn purge_blocks(&self) -> Result<bool> {
        let sql = "SELECT session, seq FROM blocks WHERE expires_ms <= $1 ORDER BY expires_ms LIMIT 16";
        let now_ms = Timestamp::now().as_millisecond();
        let expired: Vec<(i64, i64)> =
            with_pool!(self.reader, |pool| sqlx::query_as(sql).bind(now_ms).fetch_all(pool).await?);
        if expired.is_empty() {
            return Ok(false);
        }
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            for (session, seq) in expired {
                // A staged block may have been published since it was listed.
                let delete = sqlx::query("DELETE FROM blocks WHERE session = $1 AND seq = $2 AND expires_ms <= $3");
                if delete.bind(session).bind(seq).bind(now_ms).execute(&mut *transaction).await?.rows_affected() > 0 {
                    let delete = sqlx::query("DELETE FROM blobs WHERE session = $1 AND seq = $2");
                    delete.bind(session).bind(seq).execute(&mut *transaction).await?;
                }
            }
            transaction.commit().await?;
        });
        if let Pool::Sqlite(pool) = &self.writer {
            // It frees one page for each row that is fetched. The count covers what was just deleted.
            sqlx::query("PRAGMA incremental_vacuum(4096)").fetch_all(pool).await?;
        }
        Ok(true)
    }
}
