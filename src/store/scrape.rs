//! The Go services whose profiles are scraped, and how their latest scrapes went.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sqlx::QueryBuilder;
use tracedock_model::{Labels, Project, Projects, ScrapedProfile, SessionId};

use super::{Action, Actor, Store, push_projects};
use crate::error::{Code, Result};

/// It has no `Debug`, since it may hold a password.
#[derive(Clone, Serialize, Deserialize)]
pub struct ScrapeTarget {
    pub id: String,
    pub project: Project,
    /// The name of whoever made it.
    pub owner: Option<String>,
    /// As it was given, but without a user and a password.
    pub url: String,
    /// The value of the `Authorization` header, if the URL had those.
    pub authorization: Option<String>,
    pub name: String,
    /// As they were given.
    pub labels: Labels,
    /// The label that tells this process from others of its service.
    pub instance: String,
    pub interval_seconds: u32,
    pub profiles: BTreeSet<ScrapedProfile>,
    pub created_at: Timestamp,
    #[serde(skip)]
    pub status: ScrapeStatus,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScrapeStatus {
    /// A profile is absent until its first scrape has ended.
    pub profiles: BTreeMap<ScrapedProfile, ProfileStatus>,
    pub last_session: Option<SessionId>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProfileStatus {
    pub last_success_at: Option<Timestamp>,
    /// The address that gave the last profile that was stored.
    pub last_address: Option<IpAddr>,
    /// Why the latest scrape failed, if it did.
    pub failure: Option<String>,
    /// Set for the CPU profile, once one is stored.
    pub coverage: Option<CpuCoverage>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CpuCoverage {
    /// When the last stored profile ended.
    pub until: Timestamp,
    /// Time that no profile covers, and that no diagnostic has counted yet.
    pub unreported_ms: u64,
}

impl Store {
    /// Adds the target unless another has its endpoint or its series, and says whether it did.
    pub async fn add_scrape_target(
        &self,
        target: &ScrapeTarget,
        endpoint: &str,
        series: &str,
        actor: &Actor,
    ) -> Result<bool> {
        let sql = "INSERT INTO scrape_targets (id, project, endpoint, series, record, status) \
                   VALUES ($1, $2, $3, $4, $5, '{}') ON CONFLICT DO NOTHING";
        let record = serde_json::to_string(target).expect("a target is plain data");
        let ScrapeTarget { id, project, url, .. } = target;
        let entry = actor.did(Action::TargetCreated, project.clone().into(), id, json!({"url": url}));
        execute_audited!(self.writer, entry, sql, id, project.as_str(), endpoint, series, record).await
    }

    pub async fn has_scrape_endpoint(&self, endpoint: &str) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM scrape_targets WHERE endpoint = $1)";
        Ok(fetch_value!(self.reader, sql, endpoint).await?)
    }

    /// Oldest first.
    pub async fn scrape_targets(&self, projects: &Projects) -> Result<Vec<ScrapeTarget>> {
        let rows: Vec<(String, String, String)> = with_pool!(self.reader, |pool| {
            let mut sql = QueryBuilder::<Db>::new("SELECT id, record, status FROM scrape_targets WHERE TRUE");
            push_projects(&mut sql, "project", projects);
            sql.build_query_as().fetch_all(pool).await?
        });
        let mut targets = Vec::new();
        for (id, record, status) in rows {
            // The parser's own message may quote the record, and so a password.
            let damaged =
                |_| Code::DamagedData.with(format!("a scrape target is damaged; DELETE /api/v1/scrape/targets/{id}"));
            let status = serde_json::from_str(&status).map_err(damaged)?;
            targets.push(ScrapeTarget { status, ..serde_json::from_str(&record).map_err(damaged)? });
        }
        targets.sort_by_key(|target| target.created_at);
        Ok(targets)
    }

    pub async fn set_scrape_status(&self, id: &str, status: &ScrapeStatus) -> Result<()> {
        self.write_target_status("scrape_targets", id, status).await
    }

    /// Says whether it existed. Its record is not read, so a damaged one can be deleted.
    pub async fn delete_scrape_target(&self, projects: &Projects, id: &str, actor: &Actor) -> Result<bool> {
        let sql = "SELECT project, endpoint FROM scrape_targets WHERE id = $1";
        let row: Option<(String, String)> = fetch_optional!(self.reader, sql, id).await?;
        let Some((Ok(project), endpoint)) = row.map(|(project, endpoint)| (project.parse(), endpoint)) else {
            return Ok(false);
        };
        if !projects.contains(&project) {
            return Ok(false);
        }
        let entry = actor.did(Action::TargetDeleted, project.into(), id, json!({"endpoint": endpoint}));
        execute_audited!(self.writer, entry, "DELETE FROM scrape_targets WHERE id = $1", id).await
    }
}
