//! The audit list: who deleted, shared or granted what. `audit_in!` writes an entry in the transaction of the change
//! that it describes, so neither is stored without the other.

use std::fmt::Display;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::QueryBuilder;
use strum::IntoStaticStr;
use tracedock_model::{Project, Projects};
use utoipa::ToSchema;

use super::{Store, push_projects};
use crate::error::{Code, Result};

/// Who made a change.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Actor {
    pub kind: ActorKind,
    /// A token's name, a person's e-mail address, or what a CI job's platform calls it.
    pub name: String,
    /// Tells apart those of one name.
    pub id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ActorKind {
    Token,
    Person,
    Job,
    /// A command on the database, or a request to a server that has no token.
    Local,
    /// The server itself.
    Server,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = AuditAction)]
pub enum Action {
    SessionDeleted,
    ShareCreated,
    ShareWithdrawn,
    TokenCreated,
    TokenRevoked,
    GrantCreated,
    GrantRemoved,
    PersonRemoved,
    ProjectCreated,
    ProjectChanged,
    TargetCreated,
    TargetDeleted,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AuditRecord {
    #[schema(value_type = String, format = DateTime)]
    pub time: Timestamp,
    pub actor: Actor,
    pub action: Action,
    /// The id or name of what was changed.
    pub subject: String,
    #[schema(value_type = Object)]
    pub detail: Value,
}

/// A change that touches several projects is listed in each, and must name none of them in its `detail`.
pub struct NewEntry {
    pub(super) projects: Projects,
    pub(super) record: AuditRecord,
}

#[derive(Serialize, ToSchema)]
pub struct AuditEntry {
    #[serde(skip)]
    pub key: i64,
    /// Null for a change that touches every project.
    pub project: Option<Project>,
    #[serde(flatten)]
    pub record: AuditRecord,
}

#[derive(Default)]
pub struct AuditFilter {
    pub action: Option<Action>,
    pub actor: Option<String>,
    pub subject: Option<String>,
    /// Only the entries with lower keys.
    pub before: Option<i64>,
}

impl Actor {
    pub fn local(name: &str) -> Self {
        Self { kind: ActorKind::Local, name: name.to_owned(), id: None }
    }

    pub fn retention() -> Self {
        Self { kind: ActorKind::Server, name: "retention".to_owned(), id: None }
    }

    pub fn did(&self, action: Action, projects: Projects, subject: impl Display, detail: Value) -> NewEntry {
        let subject = subject.to_string();
        NewEntry {
            projects,
            record: AuditRecord { time: Timestamp::now(), actor: self.clone(), action, subject, detail },
        }
    }
}

impl NewEntry {
    /// The value of the column `project` in each of its rows.
    pub(super) fn row_projects(&self) -> Vec<Option<&str>> {
        self.projects.names().map_or(vec![None], |names| names.iter().map(|name| Some(name.as_str())).collect())
    }
}

impl Store {
    /// Drops some of the entries from before this time, and says whether there were any.
    pub async fn drop_audit_entries(&self, before: Timestamp) -> Result<bool> {
        // The keys follow the times closely enough that the oldest entries have the lowest.
        let sql = "DELETE FROM audit WHERE time_ms < $1 AND key IN (SELECT key FROM audit ORDER BY key LIMIT 1000)";
        Ok(execute!(self.writer, sql, before.as_millisecond()).await? > 0)
    }

    /// Newest first.
    pub async fn audit_entries(
        &self,
        projects: &Projects,
        filter: &AuditFilter,
        limit: usize,
    ) -> Result<Vec<AuditEntry>> {
        let action = filter.action.map(<&str>::from);
        let tests = [("action", action), ("actor", filter.actor.as_deref()), ("subject", filter.subject.as_deref())];
        let rows: Vec<(i64, Option<String>, String)> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT key, project, record FROM audit WHERE key < ");
            sql.push_bind(filter.before.unwrap_or(i64::MAX));
            push_projects(&mut sql, "project", projects);
            for (column, value) in tests.into_iter().filter(|(_, value)| value.is_some()) {
                sql.push(format_args!(" AND {column} = ")).push_bind(value);
            }
            sql.push(" ORDER BY key DESC LIMIT ").push_bind(limit as i64).build_query_as().fetch_all(pool).await?
        });
        let entry = |(key, project, record): (i64, Option<String>, String)| {
            let damaged = |error| Code::DamagedData.with(format!("entry {key} of the audit list is damaged: {error}"));
            let project = project.and_then(|project| project.parse().ok());
            Ok(AuditEntry { key, project, record: serde_json::from_str(&record).map_err(damaged)? })
        };
        rows.into_iter().map(entry).collect()
    }
}
