//! Grants, which give rights to those whom an issuer vouches for.

use jiff::Timestamp;
use tracedock_model::Projects;

use super::audit::NewEntry;
use super::projects::add_project_in;
use super::{Action, Actor, Dialect, Store, from_ms};
use crate::error::Result;

#[derive(Clone, PartialEq)]
pub struct GrantRow {
    pub id: String,
    /// One project, or all.
    pub projects: Projects,
    /// Who gets what, as JSON.
    pub terms: String,
    pub created_at: Timestamp,
}

impl GrantRow {
    fn entry(&self, actor: &Actor, action: Action) -> NewEntry {
        actor.did(action, self.projects.clone(), &self.id, serde_json::from_str(&self.terms).unwrap_or_default())
    }
}

impl Store {
    /// Adds the grant, and its project if need be, unless its id exists or its project has `most` already. Says
    /// whether it did.
    pub async fn add_grant(&self, grant: &GrantRow, most: i64, actor: &Actor) -> Result<bool> {
        let sql = "INSERT INTO grants (id, project, terms, created_ms) SELECT $1, $2, $3, $4 \
                   WHERE (SELECT count(*) FROM grants WHERE project = $2) < $5 ON CONFLICT DO NOTHING";
        let project = grant.projects.to_string();
        let created_ms = grant.created_at.as_millisecond();
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            if let Some(project) = grant.projects.only() {
                add_project_in!(transaction, project, actor);
            }
            let added = execute_in!(transaction, sql, &grant.id, &project, &grant.terms, created_ms, most).await?;
            let is_added = added.rows_affected() > 0;
            if is_added {
                audit_in!(transaction, grant.entry(actor, Action::GrantCreated));
            }
            transaction.commit().await?;
            Ok(is_added)
        })
    }

    /// Oldest first.
    pub async fn grants(&self) -> Result<Vec<GrantRow>> {
        type Row = (String, String, String, i64);
        let sql = "SELECT id, project, terms, created_ms FROM grants ORDER BY created_ms, id";
        let rows: Vec<Row> = fetch_all!(self.reader, sql).await?;
        let grant = |(id, project, terms, created_ms): Row| {
            Some(GrantRow { id, projects: project.parse().ok()?, terms, created_at: from_ms(created_ms) })
        };
        Ok(rows.into_iter().filter_map(grant).collect())
    }

    pub async fn delete_grant(&self, grant: &GrantRow, actor: &Actor) -> Result<()> {
        let entry = grant.entry(actor, Action::GrantRemoved);
        execute_audited!(self.writer, entry, "DELETE FROM grants WHERE id = $1", &grant.id).await.map(drop)
    }
}
