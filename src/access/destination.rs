//! Tells a flush which project a capture was meant for, from the token that it was spooled with.

use tracedock_model::Project;

use super::token::member_of;
use super::{Access, Permit, Scope};
use crate::error::{Code, Result};

impl Access {
    /// The project to which the token with this id sends when none is chosen, even if the token has ended. `None` if
    /// that cannot be told. Only the caller's own projects are ever named.
    pub async fn destination_of(&self, permit: &Permit, id: &str) -> Result<Option<Project>> {
        if self.has_only_default_project().await? {
            return Ok(Some(Project::default()));
        }
        let Some(row) = self.store.token_with_id(id).await? else { return Ok(None) };
        let Some(member) = member_of(&row, &self.cache.get().people) else { return Ok(None) };
        let projects = member.rights.projects(Scope::Ingest);
        let projects = if projects.is_all() { Project::default().into() } else { projects };
        if !projects.is_empty() && projects.intersection(&permit.projects).is_empty() {
            return Err(
                Code::Forbidden.with("it was captured with a token of another project; use one of that project")
            );
        }
        Ok(projects.only().cloned())
    }
}
