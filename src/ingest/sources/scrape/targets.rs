//! Adding, listing and deleting scrape targets.

use std::collections::BTreeSet;
use std::net::IpAddr;

use futures_util::future::join_all;
use jiff::Timestamp;
use tracedock_formats::push::pyroscope::scrape::FORMAT;
use tracedock_model::{Labels, Projects, SERVICE_NAME, ScrapedProfile};
use uuid::Uuid;

use super::Scraper;
use super::endpoint::Endpoint;
use super::pace::{DEFAULT_INTERVAL_SECONDS, check_interval};
use super::watcher::{INSTANCE, series, session_labels};
use crate::error::{Code, Error, Result};
use crate::ingest::sources::leased_targets;
use crate::ingest::{NewSession, Sender};
use crate::store::{Actor, ScrapeStatus, ScrapeTarget};

/// A target as it was asked for. Nothing in it is checked yet.
pub struct NewTarget {
    pub sender: Sender,
    pub url: String,
    pub name: Option<String>,
    pub labels: Labels,
    pub interval_seconds: Option<f64>,
    pub profiles: Option<Vec<String>>,
}

pub fn lease(id: &str) -> String {
    format!("scrape-target:{id}")
}

impl Scraper {
    pub async fn add_target(&self, new: NewTarget, actor: &Actor) -> Result<ScrapeTarget> {
        let endpoint = Endpoint::parse(&new.url)?;
        let target = new.into_target(&endpoint)?;
        let addresses = match self.fetcher.resolve(&endpoint).await {
            Err(refusal) if refusal.code == Code::Forbidden => return Err(refusal),
            // A name that does not resolve yet may do so later, and is checked at every scrape.
            resolved => resolved.unwrap_or_default(),
        };
        let others = self.targets(&Projects::all()).await?;
        let limit = (self.max_targets.into(), "--scrape-max-targets");
        leased_targets::check_room(&self.ingest, &target.project, others.iter().map(|it| &it.project), limit)?;
        let store = &self.ingest.store;
        let identity = endpoint.identity();
        if let Some(twin) = self.find_twin(&target, &endpoint, &addresses, &others).await {
            return Err(Code::Conflict.with(format!(
                "{identity} leads to the same address as the target {twin}, so one process would count twice; if they \
                 are two behind a proxy, give them different names, or a label besides {INSTANCE} that differs"
            )));
        }
        if !store.add_scrape_target(&target, &identity, &series(&target), actor).await? {
            let detail = if store.has_scrape_endpoint(&identity).await? {
                format!("{identity} has a target; delete that one first")
            } else {
                format!("another target has the same labels; give each process an {INSTANCE} label of its own")
            };
            return Err(Code::Conflict.with(detail));
        }
        self.targets_changed.notify_one();
        Ok(target)
    }

    /// The identity of a target that reaches the same place by another name for the host, and that only `instance` would
    /// tell from this one.
    async fn find_twin(
        &self,
        target: &ScrapeTarget,
        endpoint: &Endpoint,
        addresses: &[IpAddr],
        others: &[ScrapeTarget],
    ) -> Option<String> {
        let labels = shared_labels(target);
        let alike = others.iter().filter(|other| other.project == target.project && shared_labels(other) == labels);
        let checks = alike
            .filter_map(|other| Endpoint::parse(&other.url).ok())
            .filter(|other| other.host() != endpoint.host() && other.port_and_folder() == endpoint.port_and_folder())
            .map(|other| async move {
                let theirs = self.fetcher.resolve(&other).await.ok()?;
                theirs.iter().any(|address| addresses.contains(address)).then(|| other.identity())
            });
        join_all(checks).await.into_iter().flatten().next()
    }

    pub async fn targets(&self, projects: &Projects) -> Result<Vec<ScrapeTarget>> {
        self.ingest.store.scrape_targets(projects).await
    }

    pub async fn delete_target(&self, projects: &Projects, id: &str, actor: &Actor) -> Result<()> {
        let store = &self.ingest.store;
        if id.parse::<Uuid>().is_err() || !store.delete_scrape_target(projects, id, actor).await? {
            return Err(Code::NotFound.with("there is no such target").hint("GET /api/v1/scrape/targets lists them"));
        }
        self.targets_changed.notify_one();
        store.drop_lease(&lease(id)).await
    }
}

impl NewTarget {
    fn into_target(self, endpoint: &Endpoint) -> Result<ScrapeTarget> {
        let Self { sender, name, mut labels, interval_seconds, profiles, .. } = self;
        // As in a selector, a label with no value is no label.
        labels.retain(|_, value| !value.is_empty());
        check_label_names(&labels)?;
        let name = name.filter(|name| !name.is_empty()).or_else(|| labels.get(SERVICE_NAME).cloned());
        let interval_seconds = interval_seconds.map_or(Ok(DEFAULT_INTERVAL_SECONDS), check_interval);
        let target = ScrapeTarget {
            id: Uuid::new_v4().to_string(),
            project: sender.project,
            owner: sender.name,
            url: endpoint.public_url().to_owned(),
            authorization: endpoint.authorization.clone(),
            name: name.unwrap_or_else(|| endpoint.identity()),
            instance: labels.get(INSTANCE).cloned().unwrap_or_else(|| endpoint.identity()),
            labels,
            interval_seconds: interval_seconds.map_err(|fault| invalid(format!("interval_seconds {fault}")))?,
            profiles: choose_profiles(profiles, endpoint)?,
            created_at: Timestamp::now(),
            status: ScrapeStatus::default(),
        };
        let name = target.name.clone();
        NewSession { name, labels: session_labels(&target), format: FORMAT.to_owned(), ..NewSession::default() }
            .check()?;
        Ok(target)
    }
}

pub fn check_label_names(labels: &Labels) -> Result<()> {
    match labels.keys().any(|label| label.starts_with("__")) {
        true => Err(invalid("labels whose names begin with __ are reserved".to_owned())),
        false => Ok(()),
    }
}

/// The labels that a target's sessions have in common with those of its service's other processes.
fn shared_labels(target: &ScrapeTarget) -> Labels {
    let mut labels = session_labels(target);
    labels.remove(INSTANCE);
    labels
}

fn choose_profiles(names: Option<Vec<String>>, endpoint: &Endpoint) -> Result<BTreeSet<ScrapedProfile>> {
    let Some(names) = names else {
        return Ok(endpoint.profile.map_or(ScrapedProfile::ALL.into(), |profile| [profile].into()));
    };
    if names.is_empty() {
        return Err(invalid("profiles is empty; leave it out to scrape them all".to_owned()));
    }
    names.iter().map(|name| name.parse().map_err(|fault| invalid(format!("in profiles, {fault}")))).collect()
}

fn invalid(detail: String) -> Error {
    Code::InvalidRequest.with(detail)
}
