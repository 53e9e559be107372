//! The projects that exist, and their settings. `default` always exists, with or without a row.

use std::collections::BTreeMap;

use serde_json::json;
use tracedock_client::api::ProjectPatch;
use tracedock_model::Project;

use super::{Action, Actor, Dialect, Store};
use crate::error::{Code, Result};
use crate::session::retention::Retention;

/// The numbers are read as text, so that a damaged one cannot keep the other rows from being read.
macro_rules! select_settings {
    ($rest:literal) => {
        concat!(
            "SELECT name, retention_rules, CAST(retention_age_seconds AS TEXT), CAST(retention_bytes AS TEXT), ",
            "CAST(quota_bytes AS TEXT), CAST(quota_live_sessions AS TEXT) FROM projects",
            $rest
        )
    };
}
pub(super) const SETTINGS_OF_ONE: &str = select_settings!(" WHERE name = $1");

pub(super) type SettingsRow = (String, Option<String>, Option<String>, Option<String>, Option<String>, Option<String>);

/// Has an entry for every project.
pub type AllSettings = BTreeMap<Project, ProjectSettings>;

#[derive(Clone, Debug, Default)]
pub struct ProjectSettings {
    pub retention: Retention,
    pub quota_bytes: Option<u64>,
    pub quota_live_sessions: Option<u64>,
}

impl From<SettingsRow> for ProjectSettings {
    /// A damaged number becomes 0, which retention refuses to work with and which is no quota.
    fn from((_, rules, age_seconds, bytes, quota_bytes, quota_live_sessions): SettingsRow) -> Self {
        let number = |text: Option<String>| text.map(|text| text.parse().unwrap_or(0));
        Self {
            retention: Retention { rules, age_seconds: number(age_seconds), bytes: number(bytes) },
            quota_bytes: number(quota_bytes).filter(|quota| *quota > 0),
            quota_live_sessions: number(quota_live_sessions).filter(|quota| *quota > 0),
        }
    }
}

impl ProjectSettings {
    pub fn patched(self, patch: &ProjectPatch) -> Self {
        let rules = patch
            .retention_rules
            .as_ref()
            .map(|rules| rules.as_ref().filter(|rules| !rules.is_empty()).map(|rules| json!(rules).to_string()));
        Self {
            retention: Retention {
                rules: rules.unwrap_or(self.retention.rules),
                age_seconds: patch.retention_age_seconds.unwrap_or(self.retention.age_seconds),
                bytes: patch.retention_bytes.unwrap_or(self.retention.bytes),
            },
            quota_bytes: patch.quota_bytes.unwrap_or(self.quota_bytes),
            quota_live_sessions: patch.quota_live_sessions.unwrap_or(self.quota_live_sessions),
        }
    }
}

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
    pub async fn has_second_project(&self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM projects WHERE name <> 'default')";
        Ok(fetch_value!(self.reader, sql).await?)
    }

    pub async fn all_settings(&self) -> Result<AllSettings> {
        let rows: Vec<SettingsRow> = fetch_all!(self.reader, select_settings!("")).await?;
        let mut all: AllSettings = rows.into_iter().filter_map(|row| Some((row.0.parse().ok()?, row.into()))).collect();
        all.entry(Project::default()).or_default();
        Ok(all)
    }

    /// Changes only the settings that the patch names, and returns all. With `is_new` it makes the project first.
    pub async fn set_project(
        &self,
        project: &Project,
        is_new: bool,
        patch: &ProjectPatch,
        actor: &Actor,
    ) -> Result<ProjectSettings> {
        let name = project.as_str();
        let detail = json!(patch);
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            if is_new && !add_project_in!(transaction, project, actor) {
                return Err(Code::Conflict
                    .with(format!("the project {name} exists; `tracedock project set` changes it"))
                    .hint("PATCH /api/v1/projects/{name} changes it"));
            }
            // This locks the row, so that another change waits and then sees this one.
            let sql = "INSERT INTO projects (name, created_ms) VALUES ($1, $2) \
                       ON CONFLICT (name) DO UPDATE SET created_ms = projects.created_ms";
            execute_in!(transaction, sql, name, jiff::Timestamp::now().as_millisecond()).await?;
            let row: SettingsRow = sqlx::query_as(SETTINGS_OF_ONE).bind(name).fetch_one(&mut *transaction).await?;
            let settings = ProjectSettings::from(row).patched(patch);
            let ProjectSettings { retention, quota_bytes, quota_live_sessions } = &settings;
            let sql = "UPDATE projects SET retention_rules = $2, retention_age_seconds = $3, retention_bytes = $4, \
                       quota_bytes = $5, quota_live_sessions = $6 WHERE name = $1";
            let mut update = sqlx::query(sql).bind(name).bind(&retention.rules);
            for number in [retention.age_seconds, retention.bytes, *quota_bytes, *quota_live_sessions] {
                update = update.bind(number.map(u64::cast_signed));
            }
            update.execute(&mut *transaction).await?;
            if detail != json!({}) {
                audit_in!(transaction, actor.did(Action::ProjectChanged, project.clone().into(), project, detail));
            }
            transaction.commit().await?;
            Ok(settings)
        })
    }
}
