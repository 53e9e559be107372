//! Scrape targets: the Go services whose profiles the server fetches.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tracedock_client::api::Page;
use tracedock_model::Project;
use utoipa::ToSchema;
use utoipa_axum::routes;

use crate::access::Permit;
use crate::api::request::{JsonBody, Path, Query};
use crate::api::{App, List, Routes};
use crate::error::Result;
use crate::ingest::sources::scrape::NewTarget;
use crate::query::Paging;
use crate::store::ScrapeTarget;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_scrape_target, list_scrape_targets)).routes(routes!(delete_scrape_target))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewScrapeTarget {
    /// The service, such as `http://127.0.0.1:6060`, with or without `/debug/pprof`. It must be inside `--scrape-allow`.
    /// A user and a password in it are sent by Basic authentication, and never shown.
    url: String,
    /// For its sessions, and their `service_name`. The host and port if not given.
    name: Option<String>,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[schema(value_type = Option<u32>, default = 15, minimum = 1, maximum = 3600)]
    interval_seconds: Option<f64>,
    /// Any of `cpu`, `heap`, `goroutine`, `block` and `mutex`. If not given, the one that the URL names, or else all.
    profiles: Option<Vec<String>>,
    /// The same as the parameter.
    project: Option<Project>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ScrapeTarget)]
struct ScrapeTargetBody {
    id: String,
    project: Project,
    url: String,
    name: String,
    labels: BTreeMap<String, String>,
    /// The label `instance` of its sessions.
    instance: String,
    interval_seconds: u32,
    profiles: Vec<&'static str>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Timestamp,
    /// The latest scrape of at least one profile was stored.
    scraping: bool,
    /// Why the target, or some of its profiles, failed at the latest scrape.
    detail: Option<String>,
    /// When any profile was last stored.
    #[schema(value_type = Option<String>, format = DateTime)]
    last_success_at: Option<Timestamp>,
    /// The same for each profile, by its name.
    profile_status: BTreeMap<&'static str, ProfileBody>,
    /// The id of the latest session that it made.
    session: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = ScrapedProfileStatus)]
struct ProfileBody {
    /// Why its latest scrape failed.
    detail: Option<String>,
    #[schema(value_type = Option<String>, format = DateTime)]
    last_success_at: Option<Timestamp>,
}

impl From<ScrapeTarget> for ScrapeTargetBody {
    fn from(target: ScrapeTarget) -> Self {
        let mut profile_status = BTreeMap::new();
        for profile in &target.profiles {
            let status = target.status.profiles.get(profile).cloned().unwrap_or_default();
            let body = ProfileBody { detail: status.failure, last_success_at: status.last_success_at };
            profile_status.insert(profile.name(), body);
        }
        Self {
            id: target.id,
            project: target.project,
            url: target.url,
            name: target.name,
            labels: target.labels,
            instance: target.instance,
            interval_seconds: target.interval_seconds,
            profiles: target.profiles.iter().map(|profile| profile.name()).collect(),
            created_at: target.created_at,
            scraping: target.status.profiles.values().any(|status| status.failure.is_none()),
            detail: describe_failures(&profile_status),
            last_success_at: profile_status.values().filter_map(|status| status.last_success_at).max(),
            profile_status,
            session: target.status.last_session.map(|id| id.to_string()),
        }
    }
}

/// Gives each cause once, after the profiles that have it unless they all do.
fn describe_failures(statuses: &BTreeMap<&str, ProfileBody>) -> Option<String> {
    let mut by_cause = BTreeMap::<&str, Vec<&str>>::new();
    for (profile, status) in statuses {
        if let Some(cause) = &status.detail {
            by_cause.entry(cause).or_default().push(profile);
        }
    }
    let describe = |(cause, profiles): (&str, Vec<&str>)| {
        if profiles.len() == statuses.len() { cause.to_owned() } else { format!("{}: {cause}", profiles.join(", ")) }
    };
    Some(by_cause.into_iter().map(describe).join(". ")).filter(|text| !text.is_empty())
}

/// Fetch a Go service's profiles at an interval, also after a restart of the server.
#[utoipa::path(post, path = "/scrape/targets", tag = "scrape", request_body = NewScrapeTarget,
    responses((status = CREATED, body = ScrapeTargetBody)))]
async fn create_scrape_target(
    State(app): State<App>,
    permit: Permit,
    JsonBody(new): JsonBody<NewScrapeTarget>,
) -> Result<(StatusCode, Json<ScrapeTargetBody>)> {
    let NewScrapeTarget { url, name, labels, interval_seconds, profiles, project } = new;
    let actor = permit.caller.actor();
    let sender = app.access.narrow(permit, project).await?.sender()?;
    let target =
        app.scraper.add_target(NewTarget { sender, url, name, labels, interval_seconds, profiles }, &actor).await?;
    Ok((StatusCode::CREATED, Json(target.into())))
}

/// List the scrape targets, oldest first.
#[utoipa::path(get, path = "/scrape/targets", tag = "scrape", params(Paging), responses((status = OK, body = Page<ScrapeTargetBody>)))]
async fn list_scrape_targets(State(app): State<App>, permit: Permit, Query(paging): Query<Paging>) -> Result<List> {
    Ok(List::page(paging.slice(app.scraper.targets(&permit.projects).await?)?.map(ScrapeTargetBody::from)))
}

/// Delete a scrape target. Its sessions stay.
#[utoipa::path(delete, path = "/scrape/targets/{id}", tag = "scrape", params(("id" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn delete_scrape_target(State(app): State<App>, permit: Permit, Path(id): Path<String>) -> Result<StatusCode> {
    app.scraper.delete_target(&permit.projects, &id, &permit.caller.actor()).await.map(|()| StatusCode::NO_CONTENT)
}
