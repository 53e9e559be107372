//! The rows of sessions. This file reads, counts and deletes them; creating or changing one is a [`commit`].

pub mod commit;
pub mod encoding;
pub mod holds;
pub mod idle;
pub mod live_quota;
mod new_sessions;
pub mod newer_fields;
pub mod parts;
pub mod rollups;
pub mod search;
pub mod snapshot;
mod usage;
mod words;

use idle::Expiry;
use jiff::Timestamp;
use serde_json::json;
use tracedock_model::{Project, Projects, Session, SessionId};

use super::projects::{SETTINGS_OF_ONE, SettingsRow};
use super::{Action, Actor, Dialect, ProjectSettings, Store, no_such_session};
use crate::error::{Code, Result};
use crate::session::keeping::standing::Standing;

const FIND_PUSH: &str = "SELECT session FROM pushes WHERE digest = $1";

/// `key`, `record` and `metadata`.
type SessionRow = (i64, String, String);

fn from_row((key, record, metadata): SessionRow) -> Result<Session> {
    let damaged = |error| Code::DamagedData.with(format!("the record of session number {key} is damaged: {error}"));
    let session = serde_json::from_str(&record).map_err(damaged)?;
    Ok(Session { key, metadata: serde_json::from_str(&metadata).map_err(damaged)?, ..session })
}

/// Fails as for a session that does not exist, unless the column `project` names one of `projects`.
fn check_project(projects: &Projects, project: &str, id: SessionId) -> Result<Project> {
    project.parse().ok().filter(|project| projects.contains(project)).ok_or_else(|| no_such_session(id))
}

/// For lists, which leave the metadata unread.
fn from_record(key: i64, record: String) -> Result<Session> {
    from_row((key, record, "{}".to_owned()))
}

/// The columns that [`bind_session`] fills, in its order.
const COLUMNS: &str = "id, state, created_ms, first_ms, last_ms, stored_bytes, writer, due_ms, idle_ms, record, \
                       metadata, series, chain, program, part_number, standing, project";

macro_rules! bind_session {
    ($row:expr, $session:expr, $record:expr) => {{
        use $crate::session::keeping::standing::{self, Standing};
        let session: &tracedock_model::Session = $session;
        let (first_ms, last_ms) = session.wall_clock_ms();
        $row.push_bind(session.id.to_string())
            .push_bind(session.state().as_str())
            .push_bind(session.created_at.as_millisecond())
            .push_bind(first_ms)
            .push_bind(last_ms)
            .push_bind(session.stored_bytes() as i64)
            .push_bind(session.storage.lease.map(|lease| lease.server))
            .push_bind(session.storage.due.map(|due| due.as_millisecond()))
            .push_bind(session.idle_since().map(|since| since.as_millisecond()))
            .push_bind($record)
            .push_bind(serde_json::to_string(&session.metadata).expect("metadata is JSON"))
            .push_bind(session.series.clone())
            .push_bind(standing::chain(session))
            .push_bind(standing::program(session))
            .push_bind(session.part.as_ref().map(|part| i64::from(part.number)))
            .push_bind(session.part.as_ref().map(|_| Standing::of(session).as_str()))
            .push_bind(session.project.to_string());
    }};
}
use bind_session;

/// What the audit list says of a deletion.
#[derive(Clone, Copy)]
pub enum Deleter<'a> {
    Actor(&'a Actor),
    /// The server, by this rule or limit.
    Rule(&'a str),
    /// It is routine, and is not listed.
    Unlisted,
}

/// What must still be true of a session when it is deleted. With any but `Within`, it must also have no writer.
#[derive(Clone, Copy)]
enum Condition<'a> {
    Within {
        projects: &'a Projects,
        even_if_pinned: bool,
    },
    Expired(&'a Expiry<'a>),
    Standing(Standing),
    /// As `Standing`, and nobody holds it or downloads it.
    UnreadIn(Standing),
}

impl Store {
    pub async fn session(&self, projects: &Projects, id: SessionId) -> Result<Session> {
        let sql = "SELECT project, key, record, metadata FROM sessions WHERE id = $1";
        let row = fetch_optional!(self.reader, sql, id.to_string()).await?;
        let (project, key, record, metadata): (String, _, _, _) = row.ok_or_else(|| no_such_session(id))?;
        check_project(projects, &project, id)?;
        from_row((key, record, metadata))
    }

    /// The session disappears at once. Its blocks follow, a few at a time, through [`Self::purge_blocks`]. Gives its
    /// project and its stored size.
    pub async fn delete_session(
        &self,
        projects: &Projects,
        id: SessionId,
        even_if_pinned: bool,
        actor: Option<&Actor>,
    ) -> Result<(Project, u64)> {
        let deleter = actor.map_or(Deleter::Unlisted, Deleter::Actor);
        self.delete(id, Condition::Within { projects, even_if_pinned }, deleter)
            .await?
            .ok_or_else(|| no_such_session(id))
    }

    /// Gives the project and the stored size of the session, if it was deleted.
    async fn delete(
        &self,
        id: SessionId,
        condition: Condition<'_>,
        deleter: Deleter<'_>,
    ) -> Result<Option<(Project, u64)>> {
        let (idle_ms, standing) = match condition {
            Condition::Within { .. } => (None, None),
            Condition::Expired(expiry) => (Some(expiry.session.since_ms), None),
            Condition::Standing(standing) | Condition::UnreadIn(standing) => (None, Some(standing.as_str())),
        };
        let sql = "DELETE FROM sessions WHERE id = $1 AND ($2 IS NULL OR idle_ms = $2 AND writer IS NULL) \
                   AND ($3 IS NULL OR standing = $3 AND writer IS NULL) RETURNING key, project, stored_bytes, record";
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            if let (Condition::Expired(_), Some(hold)) = (condition, Db::HOLD_SETTINGS) {
                execute_in!(transaction, hold).await?;
            }
            let delete = sqlx::query_as(sql).bind(id.to_string()).bind(idle_ms).bind(standing);
            let row: Option<(i64, String, i64, String)> = delete.fetch_optional(&mut *transaction).await?;
            let Some((key, project, bytes, record)) = row else { return Ok(None) };
            // A damaged record counts as not pinned, since deleting is its remedy.
            let session: Session = serde_json::from_str(&record).unwrap_or_default();
            // Returning from here on undoes the deletion.
            if let Condition::Within { projects, even_if_pinned } = condition {
                check_project(projects, &project, id)?;
                if session.pinned && !even_if_pinned {
                    let remedy = "unpin it, or delete it with ?force=true or `rm --force`";
                    return Err(Code::Conflict.with(format!("session {id} is pinned; {remedy}")));
                }
            }
            if let Condition::Expired(Expiry { retention, still_applies, .. }) = condition {
                let row: Option<SettingsRow> =
                    sqlx::query_as(SETTINGS_OF_ONE).bind(&project).fetch_optional(&mut *transaction).await?;
                if row.map(ProjectSettings::from).unwrap_or_default().retention != **retention
                    || !still_applies(&session)
                {
                    return Ok(None);
                }
            }
            if matches!(condition, Condition::UnreadIn(_)) {
                // As a statement of its own, this also sees a hold that the deletion had to wait for.
                let sql = "SELECT id FROM readers WHERE session = $1 AND expires_ms > $2 LIMIT 1";
                let reader = sqlx::query(sql).bind(key).bind(Timestamp::now().as_millisecond());
                if reader.fetch_optional(&mut *transaction).await?.is_some() {
                    return Ok(None);
                }
            }
            execute_in!(transaction, "UPDATE blocks SET expires_ms = 0 WHERE session = $1", key).await?;
            let project: Project = project.parse().unwrap_or_default();
            let mut detail = json!({"name": session.name, "labels": session.labels, "pinned": session.pinned});
            let actor = match deleter {
                Deleter::Actor(actor) => Some(actor.clone()),
                Deleter::Rule(rule) => {
                    detail["rule"] = rule.into();
                    Some(Actor::retention())
                }
                Deleter::Unlisted => None,
            };
            if let Some(actor) = actor {
                audit_in!(transaction, actor.did(Action::SessionDeleted, project.clone().into(), id, detail));
            }
            transaction.commit().await?;
            Ok(Some((project, bytes as u64)))
        })
    }

    pub async fn has_batch(&self, key: i64, number: u64) -> Result<bool> {
        let sql = "SELECT 1 FROM batches WHERE session = $1 AND number = $2";
        let row: Option<()> = fetch_optional!(self.reader, sql, key, number as i64).await?;
        Ok(row.is_some())
    }

    pub(super) async fn has_session(&self, key: i64) -> Result<bool> {
        let row: Option<()> = fetch_optional!(self.reader, "SELECT 1 FROM sessions WHERE key = $1", key).await?;
        Ok(row.is_some())
    }

    /// Sessions that no writer holds and that background work should look at now, most overdue first.
    pub async fn due_sessions(&self, limit: usize) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE due_ms <= $1 AND writer IS NULL ORDER BY due_ms LIMIT $2";
        let now_ms = Timestamp::now().as_millisecond();
        let ids: Vec<(String,)> = fetch_all!(self.reader, sql, now_ms, limit as i64).await?;
        // An id that does not parse was not written by Tracedock, and no request can name it.
        Ok(ids.iter().filter_map(|(id,)| id.parse().ok()).collect())
    }

    /// Sessions that are leased to `server` or to a server that is gone, each with its holder.
    pub async fn leased_sessions(&self, server: i64) -> Result<Vec<(SessionId, i64)>> {
        let sql = "SELECT id, writer FROM sessions \
                   WHERE writer IS NOT NULL AND (writer = $1 OR writer NOT IN (SELECT id FROM servers))";
        let rows: Vec<(String, i64)> = fetch_all!(self.reader, sql, server).await?;
        Ok(rows.into_iter().filter_map(|(id, holder)| Some((id.parse().ok()?, holder))).collect())
    }

    /// The series' live session, without its metadata. A unique index ensures that there is at most one.
    pub async fn live_session_of(&self, series: &str) -> Result<Option<Session>> {
        let sql = "SELECT key, record FROM sessions WHERE series = $1 AND state = 'live'";
        let row: Option<(i64, String)> = fetch_optional!(self.reader, sql, series).await?;
        row.map(|(key, record)| from_record(key, record)).transpose()
    }

    pub async fn has_push(&self, digest: &[u8]) -> Result<bool> {
        let session: Option<()> = fetch_optional!(self.reader, FIND_PUSH, digest).await?;
        Ok(session.is_some())
    }

    pub async fn count_sessions(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT count(*) FROM sessions").await?)
    }

    pub async fn count_live_sessions(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT count(*) FROM sessions WHERE state = 'live'").await?)
    }

    /// How many sessions are live, or `None` if the session `id` exists already.
    pub async fn live_sessions_besides(&self, id: Option<SessionId>) -> Result<Option<i64>> {
        let sql = "SELECT (SELECT count(*) FROM sessions WHERE state = 'live') \
                   WHERE NOT EXISTS (SELECT 1 FROM sessions WHERE id = $1)";
        Ok(fetch_optional!(self.reader, sql, id.map(|id| id.to_string())).await?.map(|(live,)| live))
    }

    /// This is slow on a large database, since it reads every session's row.
    pub async fn total_stored_bytes(&self) -> Result<i64> {
        Ok(fetch_value!(self.reader, "SELECT CAST(coalesce(sum(stored_bytes), 0) AS BIGINT) FROM sessions").await?)
    }
}
