//! Reading and purging stored blocks.

pub mod readers;

use std::collections::BTreeSet;
use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use readers::has_no_reader;
use tracedock_blocks::{Block, BlockInfo};

use super::sessions::commit::RETIRED_FOR;
use super::sessions::encoding::damaged;
use super::{Dialect, Store};
use crate::error::{Code, Error, Result};

/// Selects the index as one text with a line for each block. Every query reads the index, and a row for each block
/// takes far longer.
macro_rules! select_blocks {
    ($condition:literal) => {
        concat!(
            "SELECT coalesce(string_agg(concat_ws(' ', kind, seq, version, checksum, bytes, row_count, first_position, ",
            "last_position, end_ns, max_duration_ns, first_track, last_track), '\n'), '') ",
            "FROM blocks WHERE session = $1 AND expires_ms IS NULL AND ",
            $condition
        )
    };
}

pub(super) const SELECT_EVENT_BLOCKS: &str = select_blocks!("kind <> 'original'");

/// Oldest first.
pub(super) fn parse_index(text: &str) -> Result<Vec<BlockInfo>> {
    let parse = |line: &str| {
        let mut fields = line.split(' ');
        let kind = fields.next()?.to_owned();
        let mut number = || fields.next()?.parse().ok();
        Some(BlockInfo {
            kind,
            seq: number()?,
            version: number()?,
            checksum: number()?,
            bytes: number()?,
            rows: number()?,
            first_position: number()?,
            last_position: number()?,
            end_ns: number()?,
            max_duration_ns: number()?,
            first_track: number()?,
            last_track: number()?,
        })
    };
    let entry = |line| parse(line).ok_or_else(|| damaged("index of blocks", format!("it has the entry {line:?}")));
    let mut blocks = text.lines().map(entry).collect::<Result<Vec<_>>>()?;
    blocks.sort_by_key(|info| info.seq);
    Ok(blocks)
}

impl Store {
    pub async fn blocks_in(&self, session: i64, seqs: Range<i64>) -> Result<Vec<BlockInfo>> {
        let sql = select_blocks!("seq >= $2 AND seq < $3");
        let index: String = fetch_value!(self.reader, sql, session, seqs.start, seqs.end).await?;
        // Deleting a session takes all its blocks out of the index at once.
        if index.is_empty() {
            self.check_not_deleted(session).await?;
        }
        parse_index(&index)
    }

    pub async fn read_block(&self, session: i64, info: &BlockInfo) -> Result<Block> {
        Ok(Block { info: info.clone(), data: self.read_blob(session, info.seq).await? })
    }

    pub(super) async fn read_blob(&self, session: i64, seq: i64) -> Result<Bytes> {
        let sql = "SELECT object, data FROM blobs WHERE session = $1 AND seq = $2";
        // An object is renamed when its block is replaced, which may happen between reading the row and the object.
        for _ in 0..2 {
            let row: Option<(Option<String>, Option<Vec<u8>>)> =
                fetch_optional!(self.reader, sql, session, seq).await?;
            match row {
                Some((_, Some(data))) => return Ok(data.into()),
                Some((Some(object), None)) => {
                    if let Some(data) = self.bucket()?.get(&object).await? {
                        return Ok(data);
                    }
                }
                _ => break,
            }
        }
        Err(self.why_block_is_missing(session, seq).await?)
    }

    /// A missing block is damage only if the index still lists it. Otherwise it was deleted or replaced during the
    /// read.
    async fn why_block_is_missing(&self, session: i64, seq: i64) -> Result<Error> {
        let sql = "SELECT 1 FROM blocks WHERE session = $1 AND seq = $2 AND expires_ms IS NULL";
        if let Some(()) = fetch_optional!(self.reader, sql, session, seq).await? {
            return Ok(Code::DamagedData.with(format!("block {seq} is missing; restore the session from a backup")));
        }
        self.check_not_deleted(session).await?;
        Ok(Code::Timeout.with(format!("the read took so long that block {seq} was replaced and purged; try again")))
    }

    async fn check_not_deleted(&self, session: i64) -> Result<()> {
        if self.has_session(session).await? {
            return Ok(());
        }
        Err(Code::NotFound.with("the session was deleted while it was being read"))
    }

    /// Expires the staged blocks of writers that are gone, since nobody else can publish them.
    pub async fn expire_abandoned_blocks(&self) -> Result<()> {
        macro_rules! abandoned {
            () => {
                "expires_ms > $1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE key = session AND writer IS NOT NULL)"
            };
        }
        // Only staged blocks expire this late. The margin over replaced blocks allows for clocks that differ.
        let staged_ms = (Timestamp::now() + 2 * RETIRED_FOR).as_millisecond();
        let find = concat!("SELECT 1 FROM blocks WHERE ", abandoned!(), " LIMIT 1");
        if let Some(()) = fetch_optional!(self.reader, find, staged_ms).await? {
            let expire = concat!("UPDATE blocks SET expires_ms = 0 WHERE ", abandoned!());
            execute!(self.writer, expire, staged_ms).await?;
        }
        Ok(())
    }

    /// Deletes a few expired blocks in one short transaction, and says whether there were any.
    ///
    /// Blocks in the blob store are left to [`Self::offload`].
    pub async fn purge_blocks(&self) -> Result<bool> {
        let sql = concat!(
            "SELECT session, seq FROM blocks LEFT JOIN blobs USING (session, seq) ",
            "WHERE expires_ms <= $1 AND object IS NULL AND ",
            has_no_reader!(),
            " ORDER BY expires_ms LIMIT 16"
        );
        let now_ms = Timestamp::now().as_millisecond();
        let expired: Vec<(i64, i64)> = fetch_all!(self.reader, sql, now_ms).await?;
        if !expired.is_empty() {
            self.delete_expired(&expired, now_ms).await?;
        }
        Ok(!expired.is_empty())
    }

    /// Each block is a session's key and a `seq`.
    pub(super) async fn delete_expired(&self, blocks: &[(i64, i64)], now_ms: i64) -> Result<()> {
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            // Rows are deleted in sorted order, so that two servers cannot deadlock.
            for (session, seq) in BTreeSet::from_iter(blocks) {
                // A staged block may have been published since it was listed.
                let delete = "DELETE FROM blocks WHERE session = $1 AND seq = $2 AND expires_ms <= $3";
                if execute_in!(transaction, delete, session, seq, now_ms).await?.rows_affected() > 0 {
                    execute_in!(transaction, "DELETE FROM blobs WHERE session = $1 AND seq = $2", session, seq).await?;
                }
            }
            Ok(transaction.commit().await?)
        })
    }
}
