//! What servers must remember or tell each other about Tracy clients: standing targets, stops, and programs to leave alone.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::QueryBuilder;
use tracedock_model::{Labels, Project, Projects, RECORDING_ID, RecordingOptions, Session, SessionId};

use super::{Action, Actor, Dialect, SessionFilter, Store, push_in};
use crate::error::{Code, Result};

/// An address at which every new run of a program is captured.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub id: String,
    #[serde(default)]
    pub project: Project,
    /// The name of whoever made it.
    pub owner: Option<String>,
    pub address: String,
    /// The name of the target's sessions. With `None` each takes its program's name.
    pub name: Option<String>,
    pub labels: Labels,
    #[serde(default)]
    pub recording: RecordingOptions,
    pub created_at: Timestamp,
    #[serde(skip)]
    pub status: TargetStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TargetStatus {
    pub is_capturing: bool,
    /// Why it is not capturing.
    pub detail: Option<String>,
    pub last_session: Option<SessionId>,
}

/// A note that a running program must not be captured again.
#[derive(Clone, Debug, PartialEq)]
pub struct LeftAlone {
    /// In milliseconds since 1970.
    pub since_ms: i64,
    /// The inodes of the sockets that listened on its port, with commas between, if it runs on the server's machine.
    pub listeners: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum NoteEdit {
    Add(LeftAlone),
    /// A note that is newer than `since_ms` is about a later run, and stays.
    Remove {
        since_ms: i64,
    },
}

impl Store {
    /// Adds the target unless its address has one, and says whether it did.
    pub async fn add_target(&self, target: &Target, actor: &Actor) -> Result<bool> {
        let sql = "INSERT INTO tracy_targets (id, address, record, status) VALUES ($1, $2, $3, '{}') \
                   ON CONFLICT (address) DO NOTHING";
        let record = serde_json::to_string(target).expect("a target is plain data");
        let Target { id, project, address, .. } = target;
        let entry = actor.did(Action::TargetCreated, project.clone().into(), id, json!({"address": address}));
        execute_audited!(self.writer, entry, sql, id, address, record).await
    }

    /// Oldest first.
    pub async fn targets(&self, projects: &Projects) -> Result<Vec<Target>> {
        let sql = "SELECT id, record, status FROM tracy_targets";
        let rows: Vec<(String, String, String)> = fetch_all!(self.reader, sql).await?;
        let mut targets = Vec::new();
        for (id, record, status) in rows {
            // The parser's own message may quote the record, which may be of another project.
            let damaged = |_| {
                Code::DamagedData.with(format!(
                    "a Tracy target is damaged; an admin of every project can DELETE /api/v1/tracy/targets/{id}"
                ))
            };
            let status = serde_json::from_str(&status).map_err(damaged)?;
            targets.push(Target { status, ..serde_json::from_str(&record).map_err(damaged)? });
        }
        targets.retain(|target| projects.contains(&target.project));
        targets.sort_by_key(|target| target.created_at);
        Ok(targets)
    }

    pub async fn set_target_status(&self, id: &str, status: &TargetStatus) -> Result<()> {
        self.write_target_status("tracy_targets", id, status).await
    }

    /// Says whether it did. A damaged record names no project, so only a caller with every project may delete one.
    pub async fn delete_target(&self, projects: &Projects, id: &str, actor: &Actor) -> Result<bool> {
        let sql = "SELECT address, record FROM tracy_targets WHERE id = $1";
        let row: Option<(String, String)> = fetch_optional!(self.reader, sql, id).await?;
        let Some((address, record)) = row else { return Ok(false) };
        let reach = serde_json::from_str(&record).map_or(Projects::all(), |target: Target| target.project.into());
        if !projects.covers(&reach) {
            return Ok(false);
        }
        let entry = actor.did(Action::TargetDeleted, reach, id, json!({"address": address}));
        execute_audited!(self.writer, entry, "DELETE FROM tracy_targets WHERE id = $1", id).await
    }

    /// The newest part of a recording that a server has captured itself.
    pub async fn latest_captured_part(
        &self,
        projects: &Projects,
        recording_id: SessionId,
    ) -> Result<Option<SessionId>> {
        let selector = format!("{{{RECORDING_ID}=\"{recording_id}\"}}").parse().expect("an id needs no escaping");
        let mut latest = None;
        let take_if_captured = |session: Session, _| {
            let is_part = !session.is_stream && session.part.is_some_and(|part| part.recording_id == recording_id);
            latest = is_part.then_some(session.id);
            Ok(if is_part { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        };
        let filter = SessionFilter { selector, ..SessionFilter::default() };
        self.each_session(projects, &filter, None, usize::MAX, take_if_captured).await?;
        Ok(latest)
    }

    /// Tells whichever server writes this session to stop.
    pub async fn request_stop(&self, session_key: i64) -> Result<()> {
        let sql = "INSERT INTO tracy_stops SELECT key FROM sessions WHERE key = $1 ON CONFLICT (session) DO NOTHING";
        execute!(self.writer, sql, session_key).await.map(drop)
    }

    /// Those of the sessions that exist and that nobody has stopped. `ids` must not be empty.
    pub async fn wanted_sessions(&self, ids: &[SessionId]) -> Result<Vec<String>> {
        let sql = "SELECT id FROM sessions WHERE NOT EXISTS (SELECT 1 FROM tracy_stops WHERE session = key) AND id";
        Ok(with_pool!(self.reader, |pool| {
            let mut select = QueryBuilder::<Db>::new(sql);
            push_in(&mut select, ids.iter().map(SessionId::to_string));
            select.build_query_scalar().fetch_all(pool).await?
        }))
    }

    /// Makes the edits, each to the note on its client. They share a transaction, since on SQLite each one would wait
    /// for a commit of events. The map's order keeps two servers from deadlocking.
    pub async fn edit_left_alone(&self, edits: &BTreeMap<String, NoteEdit>) -> Result<()> {
        let add = "INSERT INTO tracy_left_alone VALUES ($1, $2, $3) \
                   ON CONFLICT (client) DO UPDATE SET since_ms = excluded.since_ms, listeners = excluded.listeners";
        let remove = "DELETE FROM tracy_left_alone WHERE client = $1 AND since_ms <= $2";
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            for (client, edit) in edits {
                match edit {
                    NoteEdit::Add(note) => {
                        execute_in!(transaction, add, client, note.since_ms, &note.listeners).await?
                    }
                    NoteEdit::Remove { since_ms } => execute_in!(transaction, remove, client, since_ms).await?,
                };
            }
            Ok(transaction.commit().await?)
        })
    }

    pub async fn left_alone(&self) -> Result<HashMap<String, LeftAlone>> {
        let sql = "SELECT client, since_ms, listeners FROM tracy_left_alone";
        let rows: Vec<(String, i64, Option<String>)> = fetch_all!(self.reader, sql).await?;
        Ok(rows.into_iter().map(|(client, since_ms, listeners)| (client, LeftAlone { since_ms, listeners })).collect())
    }
}
