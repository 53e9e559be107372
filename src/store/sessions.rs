//! Creating, finding and deleting sessions. Changing one is a [commit](super::commit).

use jiff::Timestamp;
use sqlx::QueryBuilder;

use super::{Dialect, Store, no_such_session};
use crate::error::{Code, Result};
use crate::model::{Selector, Session, SessionId, State};

/// `key`, `record` and `metadata`.
pub(super) type SessionRow = (i64, String, String);

pub(super) fn from_row((key, record, metadata): SessionRow) -> Result<Session> {
    let damaged = |error| Code::DamagedData.with(format!("the record of session number {key} is damaged: {error}"));
    let session = serde_json::from_str(&record).map_err(damaged)?;
    Ok(Session { key, metadata: serde_json::from_str(&metadata).map_err(damaged)?, ..session })
}

/// The columns that [`bind_session`] fills, in its order.
pub(super) const COLUMNS: &str =
    "id, state, created_ms, first_ms, last_ms, stored_bytes, writer, due_ms, record, metadata";

macro_rules! bind_session {
    ($row:expr, $session:expr) => {{
        let session: &$crate::model::Session = $session;
        let (first_ms, last_ms) = session.wall_clock_ms();
        $row.push_bind(session.id.to_string())
            .push_bind(session.state().as_str())
            .push_bind(session.created_at.as_millisecond())
            .push_bind(first_ms)
            .push_bind(last_ms)
            .push_bind(session.stored_bytes() as i64)
            .push_bind(session.storage.lease.map(|lease| lease.server))
            .push_bind(session.storage.due.map(|due| due.as_millisecond()))
            .push_bind(serde_json::to_string(session).expect("a session is plain data"))
            .push_bind(serde_json::to_string(&session.metadata).expect("metadata is JSON"));
    }};
}
pub(super) use bind_session;

macro_rules! insert_labels {
    ($connection:expr, $key:expr, $session:expr) => {
        sqlx::QueryBuilder::<Db>::new("INSERT INTO labels (session, name, value) ")
            .push_values($session.effective_labels(), |mut row, (name, value)| {
                row.push_bind($key).push_bind(name).push_bind(value);
            })
            .build()
            .execute($connection)
    };
}
pub(super) use insert_labels;

#[derive(Clone, Debug, Default)]
pub struct SessionFilter {
    pub selector: Selector,
    pub state: Option<State>,
    pub format: Option<String>,
    /// Text that the name or a label's value contains, in any case.
    pub search: Option<String>,
    pub id_prefix: Option<String>,
    /// Created at or after this.
    pub created_from: Option<Timestamp>,
    /// Created before this.
    pub created_to: Option<Timestamp>,
    /// Has events between these wall-clock times, in milliseconds since 1970 with both included.
    pub active_between_ms: Option<(i64, i64)>,
}

impl SessionFilter {
    /// The part of the filter that SQL does not see to.
    fn admits(&self, session: &Session) -> bool {
        let mentions = |text: &String| {
            let text = text.to_lowercase();
            session.labels.values().chain([&session.name]).any(|value| value.to_lowercase().contains(&text))
        };
        self.format.as_ref().is_none_or(|format| *format == session.format)
            && self.selector.matches(|name| session.label(name))
            && self.search.as_ref().is_none_or(mentions)
    }
}

impl Store {
    /// Gives the stored session, and whether this call created it.
    pub async fn create_session(&self, mut session: Session) -> Result<(Session, bool)> {
        let key: Option<i64> = with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            if let Some(sql) = Db::MARK_CREATING {
                sqlx::query(sql).execute(&mut *transaction).await?;
            }
            let mut insert = QueryBuilder::<Db>::new(format!("INSERT INTO sessions ({COLUMNS}) "));
            insert.push_values([&session], |mut row, session| bind_session!(row, session));
            insert.push(" ON CONFLICT (id) DO NOTHING RETURNING key");
            let key = insert.build_query_scalar().fetch_optional(&mut *transaction).await?;
            if let Some(key) = key {
                insert_labels!(&mut *transaction, key, session).await?;
            }
            transaction.commit().await?;
            key
        });
        let Some(key) = key else { return Ok((self.session(session.id).await?, false)) };
        session.key = key;
        Ok((session, true))
    }

    pub async fn session(&self, id: SessionId) -> Result<Session> {
        let sql = "SELECT key, record, metadata FROM sessions WHERE id = $1";
        let row = with_pool!(self.reader, |pool| sqlx::query_as(sql).bind(id.to_string()).fetch_optional(pool).await?);
        from_row(row.ok_or_else(|| no_such_session(id))?)
    }

    /// How many sessions are live, or `None` if the session `id` exists already.
    pub async fn live_sessions_besides(&self, id: Option<SessionId>) -> Result<Option<i64>> {
        let sql = "SELECT (SELECT count(*) FROM sessions WHERE state = 'live') \
                   WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = $1)";
        let id = id.map(|id| id.to_string());
        Ok(with_pool!(self.reader, |pool| sqlx::query_scalar(sql).bind(id).fetch_optional(pool).await?))
    }

    /// Up to `limit` sessions with keys below `before`, newest first and without their metadata.
    pub async fn sessions(&self, filter: &SessionFilter, before: Option<i64>, limit: usize) -> Result<Vec<Session>> {
        let mut found = Vec::new();
        let mut before = before.unwrap_or(i64::MAX);
        let mut page = limit.clamp(1, 1000);
        loop {
            let rows = self.candidates(filter, before, page).await?;
            let is_last = rows.len() < page;
            for (key, record) in rows {
                before = key;
                let session = from_row((key, record, "{}".to_owned()))?;
                if filter.admits(&session) {
                    found.push(session);
                }
                if found.len() >= limit {
                    return Ok(found);
                }
            }
            if is_last {
                return Ok(found);
            }
            page = 1000;
        }
    }

    /// SQL narrows by the labels that must equal something. The first of them drives the scan, in key order.
    async fn candidates(&self, filter: &SessionFilter, before: i64, limit: usize) -> Result<Vec<(i64, String)>> {
        let mut equalities = Vec::new();
        for matcher in &filter.selector.matchers {
            // No label holds a NUL, and Postgres refuses to be asked for one.
            let is_storable = |value: &&str| !value.is_empty() && !value.contains('\0') && !matcher.name.contains('\0');
            equalities.extend(matcher.only_value().filter(is_storable).map(|value| (&*matcher.name, value)));
        }
        with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT s.key, s.record FROM ");
            let key = if let Some(&(name, value)) = equalities.first() {
                sql.push("labels l JOIN sessions s ON s.key = l.session WHERE l.name = ").push_bind(name);
                sql.push(" AND l.value = ").push_bind(value).push(" AND ");
                "l.session"
            } else {
                sql.push("sessions s WHERE ");
                "s.key"
            };
            sql.push(key).push(" < ").push_bind(before);
            for &(name, value) in equalities.iter().skip(1) {
                sql.push(" AND EXISTS (SELECT 1 FROM labels m WHERE m.session = ").push(key);
                sql.push(" AND m.name = ").push_bind(name).push(" AND m.value = ").push_bind(value).push(")");
            }
            if let Some(state) = filter.state {
                sql.push(" AND s.state = ").push_bind(state.as_str());
            }
            if let Some(prefix) = &filter.id_prefix {
                sql.push(" AND s.id >= ").push_bind(prefix).push(" AND s.id < ").push_bind(format!("{prefix}~"));
            }
            if let Some(from) = filter.created_from {
                sql.push(" AND s.created_ms >= ").push_bind(from.as_millisecond());
            }
            if let Some(to) = filter.created_to {
                sql.push(" AND s.created_ms < ").push_bind(to.as_millisecond());
            }
            if let Some((from_ms, to_ms)) = filter.active_between_ms {
                sql.push(" AND s.last_ms >= ").push_bind(from_ms).push(" AND s.first_ms <= ").push_bind(to_ms);
            }
            sql.push(" ORDER BY ").push(key).push(" DESC LIMIT ").push_bind(limit as i64);
            Ok(sql.build_query_as().fetch_all(pool).await?)
        })
    }

    /// The session goes at once. Its blocks follow, a few at a time, through [`Self::purge_blocks`].
    pub async fn delete_session(&self, id: SessionId) -> Result<()> {
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            let delete = sqlx::query_scalar("DELETE FROM sessions WHERE id = $1 RETURNING key").bind(id.to_string());
            let key: i64 = delete.fetch_optional(&mut *transaction).await?.ok_or_else(|| no_such_session(id))?;
            sqlx::query("UPDATE blocks SET expires_ms = 0 WHERE session = $1")
                .bind(key)
                .execute(&mut *transaction)
                .await?;
            Ok(transaction.commit().await?)
        })
    }

    /// Sessions that no writer holds and that background work should look at now, most overdue first.
    pub async fn due_sessions(&self, limit: usize) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE due_ms <= $1 AND writer IS NULL ORDER BY due_ms LIMIT $2";
        let now_ms = Timestamp::now().as_millisecond();
        let ids = with_pool!(self.reader, |pool| sqlx::query_scalar(sql)
            .bind(now_ms)
            .bind(limit as i64)
            .fetch_all(pool)
            .await?);
        Ok(parse_ids(ids))
    }

    /// Sessions that are leased to `server` or to a server that is gone, each with its holder.
    pub async fn leased_sessions(&self, server: i64) -> Result<Vec<(SessionId, i64)>> {
        let sql = "SELECT id, writer FROM sessions \
                   WHERE writer IS NOT NULL AND (writer = $1 OR writer NOT IN (SELECT id FROM servers))";
        let rows: Vec<(String, i64)> =
            with_pool!(self.reader, |pool| sqlx::query_as(sql).bind(server).fetch_all(pool).await?);
        Ok(rows.into_iter().filter_map(|(id, holder)| Some((id.parse().ok()?, holder))).collect())
    }
}

fn parse_ids(ids: Vec<String>) -> Vec<SessionId> {
    // An id that does not parse was not written by Tracedock, and no request can name it.
    ids.iter().filter_map(|id| id.parse().ok()).collect()
}
