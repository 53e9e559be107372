//! The projects that exist. `default` always does, with or without a row.

use std::collections::BTreeSet;

use tracedock_model::Project;

use super::Store;
use crate::error::Result;

/// Adds a project within a transaction, and says whether it is new.
macro_rules! add_project_in {
    ($transaction:ident, $project:expr, $actor:expr) => {{
        let project: &tracedock_model::Project = $project;
        let sql = "INSERT INTO projects (name, created_ms) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let is_new = !project.is_default()
            && execute_in!($transaction, sql, project.as_str(), now_ms).await?.rows_affected() > 0;
        if is_new {
            let action = $crate::store::Action::ProjectCreated;
            audit_in!($transaction, $actor.did(action, project.clone().into(), project, serde_json::json!({})));
        }
        is_new
    }};
}
pub(super) use add_project_in;

impl Store {
    pub async fn project_names(&self) -> Result<BTreeSet<Project>> {
        let rows: Vec<(String,)> = fetch_all!(self.reader, "SELECT name FROM projects").await?;
        Ok(rows.iter().filter_map(|(name,)| name.parse().ok()).chain([Project::default()]).collect())
    }
}
