//! Making, listing and revoking tokens, which the command and the API both do directly in the database.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::ValueEnum;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use tracedock_model::{Project, Projects};
use utoipa::ToSchema;

use super::secret::{digest_of, new_secret};
use super::{Member, Rights, Scope};
use crate::error::{Code, Result};
use crate::store::{Actor, ActorKind, Store, TokenRow, short_id};

pub(super) const TOKEN_PREFIX: &str = "td_";
const MAX_NAME_BYTES: usize = 128;
const MAX_PROJECTS: usize = 1000;

pub struct NewToken {
    pub name: String,
    pub scopes: BTreeSet<Scope>,
    /// Those that do not exist are made.
    pub projects: Projects,
    pub expires_in: Option<Duration>,
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Token {
    /// The start of the secret's SHA-256.
    pub id: String,
    pub name: String,
    #[schema(value_type = Vec<Scope>)]
    pub scopes: BTreeSet<Scope>,
    /// Null for all, also those that are made later.
    #[schema(value_type = Option<Vec<Project>>)]
    pub projects: Projects,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
    /// It may be up to a minute behind.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub last_used_at: Option<Timestamp>,
}

impl From<&TokenRow> for Token {
    fn from(row: &TokenRow) -> Self {
        Self {
            id: short_id(&row.digest).to_owned(),
            name: row.name.clone(),
            scopes: scopes_of(row),
            projects: row.projects.clone(),
            created_at: row.created_at,
            expires_at: row.expires_at,
            last_used_at: row.last_used_at,
        }
    }
}

impl From<&TokenRow> for Member {
    fn from(row: &TokenRow) -> Self {
        Self {
            actor: Actor { kind: ActorKind::Token, name: row.name.clone(), id: Some(short_id(&row.digest).to_owned()) },
            key: row.digest.clone(),
            rights: Rights::new(&scopes_of(row), &row.projects),
            expires_at: row.expires_at,
        }
    }
}

/// A scope that this release does not know grants nothing.
fn scopes_of(row: &TokenRow) -> BTreeSet<Scope> {
    row.scopes.split(',').filter_map(|scope| Scope::from_str(scope, false).ok()).collect()
}

impl NewToken {
    pub(super) fn into_row(self, digest: String) -> Result<TokenRow> {
        let Self { name, scopes, projects, expires_in } = self;
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            let detail = format!("a token's name must have 1 to {MAX_NAME_BYTES} bytes and no control character");
            return Err(Code::InvalidRequest.with(detail));
        }
        if scopes.is_empty() {
            return Err(Code::InvalidRequest.with("a token needs a scope: ingest, read, edit or admin"));
        }
        if projects.names().is_some_and(|names| !(1..=MAX_PROJECTS).contains(&names.len())) {
            let detail = format!("a token has 1 to {MAX_PROJECTS} projects; name none to give it all of yours");
            return Err(Code::InvalidRequest.with(detail));
        }
        let created_at = Timestamp::now();
        let end_of = |lifetime: Duration| {
            let end = created_at.checked_add(lifetime).ok().filter(|_| !lifetime.is_zero());
            end.ok_or_else(|| Code::InvalidRequest.with("a token must expire after now and before the year 10000"))
        };
        let expires_at = expires_in.map(end_of).transpose()?;
        Ok(TokenRow {
            digest,
            name,
            scopes: scopes.iter().join(","),
            projects,
            created_at,
            expires_at,
            last_used_at: None,
        })
    }
}

impl Token {
    /// Returns the new token and its secret. The secret is stored nowhere.
    pub async fn create(store: &Store, new: NewToken, actor: &Actor) -> Result<(Self, String)> {
        let secret = new_secret(TOKEN_PREFIX)?;
        let row = new.into_row(digest_of(&secret))?;
        store.add_token(&row, actor).await?;
        Ok((Self::from(&row), secret))
    }

    /// The tokens that are not revoked and have no project outside `projects`, oldest first.
    pub async fn list(store: &Store, projects: &Projects) -> Result<Vec<Self>> {
        Ok(rows_within(store, projects).await?.iter().map(Self::from).collect())
    }

    /// Revokes the token of [`Self::list`] with this id, or the only one with this name.
    pub async fn revoke(store: &Store, projects: &Projects, which: &str, actor: &Actor) -> Result<Self> {
        let mut rows = rows_within(store, projects).await?;
        let is_id = rows.iter().any(|row| short_id(&row.digest) == which);
        rows.retain(|row| if is_id { short_id(&row.digest) == which } else { row.name == which });
        // The message does not quote `which`, since people paste the secret there by mistake.
        let missing = || Code::NotFound.with("no token has this id or name; `tracedock token list` shows them");
        let row = rows.pop().ok_or_else(missing)?;
        if !rows.is_empty() {
            return Err(Code::Conflict.with(format!("{} tokens have this name; give an id", rows.len() + 1)));
        }
        store.revoke_token(&row, actor).await.map(|()| Self::from(&row))
    }
}

async fn rows_within(store: &Store, projects: &Projects) -> Result<Vec<TokenRow>> {
    Ok(store.tokens().await?.into_iter().filter(|row| projects.covers(&row.projects)).collect())
}
