//! Making, listing and removing grants, which the command and the API both do directly in the database.

use std::collections::BTreeSet;

use clap::ValueEnum;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;
use tracedock_model::{Project, Projects};
use utoipa::ToSchema;

use super::secret::digest_of;
use super::{Access, JobRule, Permit, Rights, Scope};
use crate::error::{Code, Result};
use crate::store::{Actor, GrantRow, Identity, Store, short_id};

const MAX_GRANTEE_BYTES: usize = 256;
const MAX_GRANTS_PER_PROJECT: i64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, ValueEnum, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// The read scope
    Viewer,
    /// The read, ingest and edit scopes
    Editor,
    /// The admin scope
    Admin,
}

/// Who gets what.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields)]
#[schema(as = GrantTerms)]
pub enum Terms {
    /// Everyone whom the issuer puts in this group. Its case matters.
    Group { group: String, role: Role },
    /// Whoever has this address, if the issuer has verified it. Its case does not matter.
    Email { email: String, role: Role },
    /// Every CI job whose ID token fits the rule.
    Job {
        job: JobRule,
        #[schema(value_type = Vec<Scope>)]
        scopes: BTreeSet<Scope>,
    },
}

#[derive(Clone, PartialEq, Serialize, ToSchema)]
pub struct Grant {
    pub id: String,
    /// Null for all, also those that are made later.
    pub project: Option<Project>,
    #[serde(flatten)]
    pub terms: Terms,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

impl Role {
    fn scopes(self) -> &'static [Scope] {
        match self {
            Self::Viewer => &[Scope::Read],
            Self::Editor => &[Scope::Read, Scope::Ingest, Scope::Edit],
            Self::Admin => &[Scope::Admin],
        }
    }
}

impl Terms {
    pub fn new(
        group: Option<String>,
        email: Option<String>,
        job: Option<JobRule>,
        role: Option<Role>,
        scopes: BTreeSet<Scope>,
    ) -> Result<Self> {
        match (group, email, job, role, scopes.is_empty()) {
            (Some(group), None, None, Some(role), true) => Ok(Self::Group { group, role }),
            (None, Some(email), None, Some(role), true) => Ok(Self::Email { email, role }),
            (None, None, Some(job), None, false) => Ok(Self::Job { job, scopes }),
            _ => Err(Code::InvalidRequest
                .with("a grant needs either a group or an email, and a role; or else a job and scopes")),
        }
    }

    /// The terms as they are stored, if they are valid.
    fn checked(self) -> Result<Self> {
        let is_address = |text: &str| {
            !text.contains([' ', '*', ','])
                && text.split_once('@').is_some_and(|(user, domain)| !user.is_empty() && !domain.is_empty())
        };
        let invalid = |what| {
            let detail = format!("{what}, of 1 to {MAX_GRANTEE_BYTES} bytes and with no control character");
            Err(Code::InvalidRequest.with(detail))
        };
        match self {
            Self::Group { group, .. } if !is_grantee(&group) => invalid("a group must be a name"),
            Self::Email { email, .. } if !is_grantee(&email) || !is_address(&email) => {
                invalid("an email must be one whole address")
            }
            // Unicode's lower case would make other letters, such as the Kelvin sign, equal to ASCII ones.
            Self::Email { email, role } => Ok(Self::Email { email: email.to_ascii_lowercase(), role }),
            terms @ Self::Group { .. } => Ok(terms),
            Self::Job { scopes, .. } if scopes.contains(&Scope::Admin) => Err(Code::InvalidRequest
                .with("a job cannot have the admin scope, with which it could make a lasting token")),
            Self::Job { job, scopes } => Ok(Self::Job { job: job.checked()?, scopes }),
        }
    }
}

/// Whether a grant could name this group or address.
pub(super) fn is_grantee(text: &str) -> bool {
    (1..=MAX_GRANTEE_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}

impl Grant {
    /// Terms that this release does not know grant nothing.
    pub(super) fn from_row(row: &GrantRow) -> Option<Self> {
        let project = if row.projects.is_all() { None } else { Some(row.projects.only()?.clone()) };
        let terms = serde_json::from_str(&row.terms).ok()?;
        Some(Self { id: row.id.clone(), project, terms, created_at: row.created_at })
    }

    pub fn projects(&self) -> Projects {
        self.project.clone().map_or_else(Projects::all, Projects::from)
    }

    /// What it gives to those who match it.
    pub fn rights(&self) -> Rights {
        let scopes = match &self.terms {
            Terms::Group { role, .. } | Terms::Email { role, .. } => &role.scopes().iter().copied().collect(),
            Terms::Job { scopes, .. } => scopes,
        };
        Rights::new(scopes, &self.projects())
    }

    pub(super) fn rights_of_all<'a>(grants: impl IntoIterator<Item = &'a Self>) -> Rights {
        grants.into_iter().fold(Rights::default(), |rights, grant| rights.union(&grant.rights()))
    }

    pub(super) fn is_for(&self, person: &Identity) -> bool {
        match &self.terms {
            Terms::Group { group, .. } => person.groups.contains(group),
            Terms::Email { email, .. } => person.email.as_ref() == Some(email),
            Terms::Job { .. } => false,
        }
    }

    /// Gives the grant, and whether it is new. `project` is made if need be, and `None` is all.
    pub async fn create(store: &Store, project: Option<Project>, terms: Terms, actor: &Actor) -> Result<(Self, bool)> {
        let projects = project.clone().map_or_else(Projects::all, Projects::from);
        let terms = terms.checked()?;
        let json = serde_json::to_string(&terms).expect("terms are plain data");
        // The id follows from the content, so one removal undoes a grant that was made twice.
        let id = short_id(&digest_of(&format!("{projects} {json}"))).to_owned();
        let row = GrantRow { id, projects, terms: json, created_at: Timestamp::now() };
        let is_new = store.add_grant(&row, MAX_GRANTS_PER_PROJECT, actor).await?;
        let mut grants = Self::list(store, &row.projects).await?.into_iter();
        let full = || format!("a project has at most {MAX_GRANTS_PER_PROJECT} grants; remove some, or grant to groups");
        let grant = grants.find(|grant| grant.project == project && grant.terms == terms);
        Ok((grant.ok_or_else(|| Code::Conflict.with(full()))?, is_new))
    }

    /// The grants that reach no project outside `projects`, oldest first.
    pub async fn list(store: &Store, projects: &Projects) -> Result<Vec<Self>> {
        let rows = store.grants().await?;
        Ok(rows.iter().filter(|row| projects.covers(&row.projects)).filter_map(Self::from_row).collect())
    }

    /// Removes the grant of [`Self::list`] with this id.
    pub async fn remove(store: &Store, projects: &Projects, id: &str, actor: &Actor) -> Result<()> {
        let row = store.grants().await?.into_iter().find(|row| row.id == id && projects.covers(&row.projects));
        let row = row.ok_or_else(|| Code::NotFound.with("no grant has this id; `tracedock grant list` shows them"))?;
        store.delete_grant(&row, actor).await
    }
}

impl Access {
    /// The project must exist. Only an admin of every project may name none, and so grant all.
    pub async fn create_grant(&self, permit: &Permit, project: Option<Project>, terms: Terms) -> Result<(Grant, bool)> {
        let project = project.or_else(|| permit.projects.only().cloned());
        if project.is_none() && !permit.projects.is_all() {
            let detail = format!("a grant needs a project, which is one of {}", permit.projects);
            return Err(Code::InvalidRequest.with(detail));
        }
        self.narrow(permit.clone(), project.clone()).await?;
        if let Terms::Job { job, .. } = &terms {
            self.job_issuers.find(&job.issuer, Code::InvalidRequest)?;
        }
        let created = Grant::create(&self.store, project, terms, &permit.caller.actor()).await?;
        self.cache.catch_up().await.map(|_| created)
    }

    pub async fn grants(&self, permit: &Permit) -> Result<Vec<Grant>> {
        Grant::list(&self.store, &permit.projects).await
    }

    pub async fn remove_grant(&self, permit: &Permit, id: &str) -> Result<()> {
        Grant::remove(&self.store, &permit.projects, id, &permit.caller.actor()).await?;
        self.cache.catch_up().await.map(drop)
    }
}
