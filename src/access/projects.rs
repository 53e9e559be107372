//! Making projects, changing their settings, and reporting what they hold.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use serde::Deserialize;
use tracedock_client::api::{ProjectBody, ProjectPatch, Usage, UsageItem};
use tracedock_model::{Project, Projects, SERVICE_NAME, Session};
use utoipa::ToSchema;

use super::{Access, Permit, Scope};
use crate::error::{Code, Result};
use crate::session::retention::{Policy, check_setting, parse_rules};
use crate::store::{AllSettings, ProjectSettings, SessionFilter};

/// A usage report tells apart this many names, those of the newest sessions.
const MAX_NAMES: usize = 10_000;

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageKey {
    #[default]
    Service,
    Sender,
}

impl Access {
    /// They are at most about half a second old.
    pub fn project_settings(&self) -> Arc<AllSettings> {
        self.cache.get().settings.clone()
    }

    /// Narrows the permit to the project that a path names. Another's project is refused in the same words as one that
    /// does not exist.
    pub async fn find_project(&self, permit: Permit, name: &str) -> Result<Permit> {
        let project: Project = name.parse().map_err(|fault: String| Code::NotFound.with(fault))?;
        let permit = self.narrow(permit, [project.clone()]).await?;
        if !self.exists(&project).await? {
            return Err(Code::NotFound
                .with(format!("there is no project {project}"))
                .hint("POST /api/v1/projects makes one"));
        }
        Ok(permit)
    }

    /// In the order of their names.
    pub async fn projects(&self, permit: &Permit) -> Result<Vec<ProjectBody>> {
        let usage = self.store.whole_usage(&permit.projects).await?;
        let all = self.store.all_settings().await?.into_iter();
        let visible = all.filter(|(project, _)| permit.projects.contains(project));
        Ok(visible.map(|(project, settings)| describe(&project, settings, usage.get(&project))).collect())
    }

    /// The permit's one project, with these settings.
    pub async fn describe_project(&self, permit: &Permit, settings: ProjectSettings) -> Result<ProjectBody> {
        let project = permit.destination()?;
        Ok(describe(&project, settings, self.store.whole_usage(&permit.projects).await?.get(&project)))
    }

    /// The settings of the permit's one project, as they would be after the patch. Nothing is stored.
    pub async fn settings_after(&self, permit: &Permit, patch: &ProjectPatch) -> Result<ProjectSettings> {
        check_patch(permit, patch)?;
        Ok(self.store.all_settings().await?.remove(&permit.destination()?).unwrap_or_default().patched(patch))
    }

    pub async fn create_project(&self, permit: &Permit, project: Project, patch: &ProjectPatch) -> Result<ProjectBody> {
        check_admin_of_all(permit, "making a project")?;
        Ok(describe(&project, self.set_project(permit, &project, true, patch).await?, None))
    }

    /// Changes the permit's one project.
    pub async fn change_project(&self, permit: &Permit, patch: &ProjectPatch) -> Result<ProjectSettings> {
        self.set_project(permit, &permit.destination()?, false, patch).await
    }

    async fn set_project(
        &self,
        permit: &Permit,
        project: &Project,
        is_new: bool,
        patch: &ProjectPatch,
    ) -> Result<ProjectSettings> {
        check_patch(permit, patch)?;
        let settings = self.store.set_project(project, is_new, patch, &permit.caller.actor()).await?;
        tracing::info!(%project, ?settings, "project {}", if is_new { "created" } else { "changed" });
        // The change is made even if this fails, and the server finds it when it next reads the projects.
        self.cache.catch_up().await.ok();
        Ok(settings)
    }

    /// Largest first. It reads the record of every session of these projects.
    pub async fn usage_by(&self, projects: &Projects, key: UsageKey) -> Result<Vec<UsageItem>> {
        let mut by_name = BTreeMap::<Option<String>, Usage>::new();
        let count = |session: Session, _| {
            let name = match key {
                UsageKey::Service => session.label(SERVICE_NAME),
                UsageKey::Sender => session.owner.as_deref(),
            };
            let name = Some(name.unwrap_or_default().to_owned());
            let is_listed = by_name.len() < MAX_NAMES || by_name.contains_key(&name);
            let usage = by_name.entry(name.filter(|_| is_listed)).or_default();
            usage.sessions += 1;
            usage.live_sessions += u64::from(session.ending.is_none());
            usage.stored_bytes += session.stored_bytes();
            usage.pinned_bytes += if session.pinned { session.stored_bytes() } else { 0 };
            Ok(ControlFlow::Continue(()))
        };
        self.store.each_session(projects, &SessionFilter::default(), None, usize::MAX, count).await?;
        let mut items: Vec<_> = by_name.into_iter().map(|(name, usage)| UsageItem { name, usage }).collect();
        items.sort_by_key(|item| Reverse(item.usage.stored_bytes));
        Ok(items)
    }
}

fn check_admin_of_all(permit: &Permit, what: &str) -> Result<()> {
    if permit.caller.rights().projects(Scope::Admin).is_all() {
        return Ok(());
    }
    Err(Code::Forbidden.with(format!("{what} needs the admin scope in every project, also in those yet to be made")))
}

fn check_patch(permit: &Permit, patch: &ProjectPatch) -> Result<()> {
    if patch.quota_bytes.is_some() || patch.quota_live_sessions.is_some() {
        check_admin_of_all(permit, "setting a quota")?;
    }
    check_setting("retention_age_seconds", patch.retention_age_seconds.flatten())?;
    check_setting("retention_bytes", patch.retention_bytes.flatten())?;
    check_setting("quota_bytes", patch.quota_bytes.flatten())?;
    check_setting("quota_live_sessions", patch.quota_live_sessions.flatten())?;
    patch.retention_rules.iter().flatten().try_for_each(|rules| parse_rules(rules).map(drop))
}

fn describe(project: &Project, settings: ProjectSettings, usage: Option<&Usage>) -> ProjectBody {
    let ProjectSettings { retention, quota_bytes, quota_live_sessions } = settings;
    ProjectBody {
        name: project.clone(),
        usage: usage.copied().unwrap_or_default(),
        quota_bytes,
        quota_live_sessions,
        retention_rules: retention.listed_rules().unwrap_or_default(),
        retention_age_seconds: retention.age_seconds,
        retention_bytes: retention.bytes,
        retention_fault: Policy::new(retention, None).err().map(|fault| fault.detail),
        would_delete: None,
    }
}
