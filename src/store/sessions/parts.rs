//! The parts of recordings. Every query here reads one of the indexes that hold nothing else.

use jiff::Timestamp;
use sqlx::AssertSqlSafe;
use tracedock_model::{Project, Session, SessionId};
use uuid::fmt::Hyphenated;

use super::{Condition, Deleter, from_record};
use crate::error::Result;
use crate::session::keeping::standing::Standing;
use crate::store::Store;

/// Which parts share a limit on their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Recording,
    /// All recordings of one owner and service name.
    Program,
}

impl Grouping {
    /// The column that names a group, and the one that orders its parts.
    fn columns(self) -> (&'static str, &'static str) {
        match self {
            Self::Recording => ("chain", "part_number"),
            Self::Program => ("program", "key"),
        }
    }

    /// Where `PROJECT/` begins in a name that `standing::chain` or `standing::program` made, counted from 1 as in SQL.
    fn project_position(self) -> usize {
        match self {
            Self::Recording => Hyphenated::LENGTH + 2,
            Self::Program => 1,
        }
    }
}

pub struct PartGroup {
    pub grouping: Grouping,
    pub name: String,
    /// The stored size of the parts that are not pinned.
    pub bytes: u64,
    pub is_live: bool,
}

/// A part that may be deleted.
pub struct ListedPart {
    pub id: SessionId,
    pub chain: String,
    pub number: i64,
    pub end_ms: i64,
    pub stored_bytes: u64,
    pub standing: Standing,
}

/// Whether a deletion gives way to those who read the part.
#[derive(Clone, Copy)]
pub enum Readers {
    Spare,
    Ignore,
}

/// A part's id, chain, number, end and stored size.
type PartRow = (String, String, i64, i64, i64);

fn listed(rows: Vec<PartRow>, standing: Standing) -> Vec<ListedPart> {
    let part = |(id, chain, number, end_ms, bytes): PartRow| {
        Some(ListedPart { id: id.parse().ok()?, chain, number, end_ms, stored_bytes: bytes as u64, standing })
    };
    rows.into_iter().filter_map(part).collect()
}

/// Where a listing of the parts with one recording id goes on: a chain, a part's number and its key.
pub struct PartCursor(String, i64, i64);

impl PartCursor {
    pub fn start(recording: SessionId) -> Self {
        Self(format!("{recording}/"), -1, 0)
    }
}

/// A part whose record is damaged is left out, as if it had been deleted.
fn readable(rows: Vec<(i64, String)>) -> Vec<Session> {
    rows.into_iter().filter_map(|(key, record)| from_record(key, record).ok()).collect()
}

impl Store {
    /// The parts whose turn it is to be judged, since the part before each has been judged or does not exist.
    pub async fn parts_to_judge(&self, limit: usize) -> Result<Vec<Session>> {
        let sql = "SELECT key, record FROM sessions AS part WHERE standing = 'unjudged' AND NOT EXISTS ( \
                       SELECT 1 FROM sessions WHERE chain = part.chain AND standing IN ('live', 'unjudged') \
                       AND part_number = part.part_number - 1 \
                   ) ORDER BY key LIMIT $1";
        let rows: Vec<(i64, String)> = fetch_all!(self.reader, sql, limit as i64).await?;
        let mut parts = Vec::new();
        for (key, record) in rows {
            match from_record(key, record) {
                Ok(part) => parts.push(part),
                Err(error) => {
                    // Otherwise the parts after it would wait for ever.
                    tracing::error!(%error, "a part is kept without being judged");
                    execute!(self.writer, "UPDATE sessions SET standing = 'kept' WHERE key = $1", key).await?;
                }
            }
        }
        Ok(parts)
    }

    /// Up to `limit` parts with numbers below `number`, the highest first.
    pub async fn parts_below(&self, chain: &str, number: i64, limit: usize) -> Result<Vec<Session>> {
        let sql = "SELECT key, record FROM sessions WHERE chain = $1 AND part_number < $2 \
                   ORDER BY part_number DESC LIMIT $3";
        Ok(readable(fetch_all!(self.reader, sql, chain, number, limit as i64).await?))
    }

    pub async fn part(&self, chain: &str, number: i64) -> Result<Option<Session>> {
        let sql = "SELECT key, record FROM sessions WHERE chain = $1 AND part_number = $2 LIMIT 1";
        Ok(readable(fetch_all!(self.reader, sql, chain, number).await?).pop())
    }

    /// The newest part that comes before every live or unjudged one above `number`.
    pub async fn end_of_judged_parts(&self, chain: &str, number: i64) -> Result<Option<Session>> {
        let sql = "SELECT min(part_number) FROM sessions WHERE chain = $1 AND standing = $2 AND part_number > $3";
        let mut first_waiting = i64::MAX;
        for standing in [Standing::Live, Standing::Unjudged] {
            let first: Option<i64> = fetch_value!(self.reader, sql, chain, standing.as_str(), number).await?;
            first_waiting = first_waiting.min(first.unwrap_or(i64::MAX));
        }
        Ok(self.parts_below(chain, first_waiting, 1).await?.pop())
    }

    /// The next parts that have this recording id, whoever owns them, oldest first. It moves the cursor past them.
    pub async fn next_parts(
        &self,
        recording: SessionId,
        cursor: &mut PartCursor,
        limit: usize,
    ) -> Result<Vec<SessionId>> {
        let sql = "SELECT id, chain, part_number, key FROM sessions \
                   WHERE chain IS NOT NULL AND (chain, part_number, key) > ($1, $2, $3) AND chain < $4 \
                   ORDER BY chain, part_number, key LIMIT $5";
        // In a chain's name a slash follows the id, and '0' is the next character after that.
        let end = format!("{recording}0");
        let rows: Vec<(String, String, i64, i64)> =
            fetch_all!(self.reader, sql, &cursor.0, cursor.1, cursor.2, &end, limit as i64).await?;
        if let Some((_, chain, number, key)) = rows.last() {
            *cursor = PartCursor(chain.clone(), *number, *key);
        }
        Ok(rows.iter().filter_map(|(id, ..)| id.parse().ok()).collect())
    }

    /// A group's oldest parts of one standing, apart from those of the chain `spared`.
    pub async fn oldest_parts(
        &self,
        (grouping, name): (Grouping, &str),
        standing: Standing,
        spared: Option<&str>,
        limit: usize,
    ) -> Result<Vec<ListedPart>> {
        let (group, order) = grouping.columns();
        let sql = format!(
            "SELECT id, chain, part_number, last_ms, stored_bytes FROM sessions \
             WHERE {group} = $1 AND standing = $2 AND chain <> $3 ORDER BY {order} LIMIT $4"
        );
        let spared = spared.unwrap_or_default();
        let rows: Vec<PartRow> =
            fetch_all!(self.reader, AssertSqlSafe(&*sql), name, standing.as_str(), spared, limit as i64).await?;
        Ok(listed(rows, standing))
    }

    /// Overdue parts that nobody reads. It reads an index entry for every part.
    pub async fn unread_overdue_parts(&self, limit: usize) -> Result<Vec<ListedPart>> {
        let sql = "SELECT id, chain, part_number, last_ms, stored_bytes FROM sessions \
                   WHERE chain IS NOT NULL AND standing = 'overdue' AND NOT EXISTS ( \
                       SELECT 1 FROM readers WHERE readers.session = sessions.key AND readers.expires_ms > $1 \
                   ) ORDER BY chain LIMIT $2";
        let rows: Vec<PartRow> = fetch_all!(self.reader, sql, Timestamp::now().as_millisecond(), limit as i64).await?;
        Ok(listed(rows, Standing::Overdue))
    }

    pub async fn has_overdue_part(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM sessions WHERE chain IS NOT NULL AND standing = 'overdue' ORDER BY chain LIMIT 1";
        let row: Option<()> = fetch_optional!(self.reader, sql).await?;
        Ok(row.is_some())
    }

    /// The part of a program that was created last.
    pub async fn newest_part_of_program(&self, program: &str) -> Result<Option<Session>> {
        // The `+ 0` keeps the planner from walking back through all sessions by their key.
        let sql = "SELECT key, record FROM sessions WHERE key = (SELECT max(key + 0) FROM sessions WHERE program = $1)";
        Ok(readable(fetch_all!(self.reader, sql, program).await?).pop())
    }

    /// The largest groups above `bytes`, of one project or of all, largest first. It reads an index entry for every part.
    pub async fn groups_above(
        &self,
        project: Option<&Project>,
        grouping: Grouping,
        bytes: u64,
    ) -> Result<Vec<PartGroup>> {
        let (group, _) = grouping.columns();
        // The indexes of parts lack the project's column, so it is read from the group's name.
        let position = grouping.project_position();
        let prefix = project.map(|project| format!("{project}/")).unwrap_or_default();
        let sql = format!(
            "SELECT {group}, CAST(sum(stored_bytes) AS BIGINT), count(CASE WHEN standing = 'live' THEN 1 END) \
             FROM sessions WHERE {group} IS NOT NULL AND standing <> 'pinned' \
             AND substr({group}, {position}, length($2)) = $2 \
             GROUP BY {group} HAVING sum(stored_bytes) > $1 ORDER BY 2 DESC LIMIT 1024"
        );
        let bytes = i64::try_from(bytes).unwrap_or(i64::MAX);
        let rows: Vec<(String, i64, i64)> = fetch_all!(self.reader, AssertSqlSafe(&*sql), bytes, &prefix).await?;
        let group = |(name, bytes, live): (String, i64, i64)| PartGroup {
            grouping,
            name,
            bytes: bytes as u64,
            is_live: live > 0,
        };
        Ok(rows.into_iter().map(group).collect())
    }

    pub async fn has_live_part(&self) -> Result<bool> {
        let sql = "SELECT 1 FROM sessions WHERE state = 'live' AND part_number IS NOT NULL LIMIT 1";
        let row: Option<()> = fetch_optional!(self.reader, sql).await?;
        Ok(row.is_some())
    }

    /// Deletes the part unless it was pinned, kept, added to or leased since it was listed. Gives its project and
    /// its stored size if it did.
    pub async fn delete_part(
        &self,
        part: &ListedPart,
        readers: Readers,
        deleter: Deleter<'_>,
    ) -> Result<Option<(Project, u64)>> {
        let condition = match readers {
            Readers::Spare => Condition::UnreadIn(part.standing),
            Readers::Ignore => Condition::Standing(part.standing),
        };
        self.delete(part.id, condition, deleter).await
    }
}
