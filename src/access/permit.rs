//! The projects that one request may touch.

use tracedock_model::{Project, Projects};

use super::{Access, Caller, Scope};
use crate::error::{Code, Result};
use crate::session::naming::Sender;
use crate::store::ActorKind;

/// What a request was let in with. Handlers have no other source of [`Projects`].
#[derive(Clone)]
pub struct Permit {
    pub caller: Caller,
    /// The projects in which the caller has the scope that the route needs, or those of them that the request chose.
    pub projects: Projects,
    /// The scope that the route needs.
    pub scope: Scope,
    is_chosen: bool,
}

impl Permit {
    pub fn new(caller: Caller, scope: Scope) -> Self {
        let projects = match &caller {
            Caller::Guest(share) => share.project.clone().into(),
            caller => caller.rights().projects(scope),
        };
        Self { caller, projects, scope, is_chosen: false }
    }

    /// The project to which the request adds something.
    pub fn destination(&self) -> Result<Project> {
        let project = self.projects.only().cloned().or_else(|| self.projects.is_all().then(Project::default));
        // The admin of any project can write a grant that fits a job, and must not get its captures that way.
        let is_job = self.caller.member().is_some_and(|member| member.actor.kind == ActorKind::Job);
        project.filter(|_| self.is_chosen || !is_job).ok_or_else(|| {
            let projects = &self.projects;
            Code::InvalidRequest.with(format!(
                "this could go to any of the projects {projects}; choose one with project=, TRACEDOCK_PROJECT or the \
                 header X-Scope-OrgID"
            )).curable()
        })
    }

    pub fn sender(&self) -> Result<Sender> {
        Ok(Sender { project: self.destination()?, name: self.caller.name() })
    }
}

impl Access {
    pub fn has_project(&self, name: &str) -> bool {
        self.cache.get().settings.keys().any(|project| project.as_str() == name)
    }

    /// A project that was made a moment ago counts, or else what is meant for it could go to `default`.
    pub async fn has_only_default_project(&self) -> Result<bool> {
        Ok(self.cache.get().settings.len() == 1 && !self.store.has_second_project().await?)
    }

    /// Whether no project exists outside these. What describes the whole server is only for those who may see that much.
    pub fn are_all(&self, projects: &Projects) -> bool {
        self.cache.get().settings.keys().all(|project| projects.contains(project))
    }

    /// Those of the projects that exist.
    pub fn existing(&self, projects: &Projects) -> Vec<Project> {
        self.cache.get().settings.keys().filter(|project| projects.contains(project)).cloned().collect()
    }

    /// Narrows the permit to the chosen projects, if there are any. Another's project is refused in the same words as one
    /// that does not exist.
    pub async fn narrow(&self, permit: Permit, chosen: impl IntoIterator<Item = Project>) -> Result<Permit> {
        let chosen: Vec<_> = chosen.into_iter().collect();
        for project in &chosen {
            if !permit.projects.contains(project) || (permit.projects.is_all() && !self.exists(project).await?) {
                let Permit { caller, projects, scope, .. } = permit;
                if caller.rights().member_of().contains(project) && !caller.rights().projects(scope).contains(project) {
                    return Err(caller.refusal(scope, &format!(" in {project}")).curable());
                }
                let remedy = match projects.is_all() {
                    true => "an admin can make it with `tracedock project create`".to_owned(),
                    false => format!("it has {projects}"),
                };
                // A sender keeps what gets a 403, and can send it once the project or the token is put right.
                let code = if scope == Scope::Ingest { Code::Forbidden } else { Code::NotFound };
                return Err(code.with(format!("there is no project {project} for this request; {remedy}")).curable());
            }
        }
        Ok(if chosen.is_empty() {
            permit
        } else {
            Permit { projects: chosen.into_iter().collect(), is_chosen: true, ..permit }
        })
    }

    pub(super) async fn exists(&self, project: &Project) -> Result<bool> {
        Ok(self.cache.get().settings.contains_key(project)
            || self.cache.catch_up().await?.settings.contains_key(project))
    }
}
