//! What may be done, and in which projects.

use std::collections::{BTreeMap, BTreeSet};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};
use tracedock_model::Projects;
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    ValueEnum,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = TokenScope)]
pub enum Scope {
    /// Send sessions
    Ingest,
    /// Query, download and share sessions
    Read,
    /// Read, and also rename, label, pin and delete sessions
    Edit,
    /// Everything, also manage tokens, grants and retention, and make the server dial programs
    Admin,
}

impl Scope {
    fn implies(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self, other) == (Self::Edit, Self::Read)
    }
}

/// The projects in which each scope holds, by itself or through one that implies it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rights(BTreeMap<Scope, Projects>);

impl Rights {
    pub fn new(scopes: &BTreeSet<Scope>, projects: &Projects) -> Self {
        let holds = |scope| scopes.iter().any(|given| given.implies(scope));
        Self::from_fn(|scope| if holds(scope) { projects.clone() } else { Projects::none() })
    }

    pub fn everything() -> Self {
        Self::from_fn(|_| Projects::all())
    }

    fn from_fn(projects: impl Fn(Scope) -> Projects) -> Self {
        let each = Scope::value_variants().iter().map(|&scope| (scope, projects(scope)));
        Self(each.filter(|(_, projects)| !projects.is_empty()).collect())
    }

    pub fn projects(&self, scope: Scope) -> Projects {
        self.0.get(&scope).cloned().unwrap_or_else(Projects::none)
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self::from_fn(|scope| self.projects(scope).intersection(&other.projects(scope)))
    }

    /// The projects in which any scope holds.
    pub fn member_of(&self) -> Projects {
        self.projects(Scope::Read).union(&self.projects(Scope::Ingest))
    }

    /// The scopes that hold in some project.
    pub fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.0.keys().copied()
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::from_fn(|scope| self.projects(scope).union(&other.projects(scope)))
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.0.iter().all(|(&scope, projects)| self.projects(scope).covers(projects))
    }
}
