//! Making, listing and revoking tokens, which the command and the API both do directly in the database.

use std::collections::BTreeSet;
use std::time::Duration;

use clap::ValueEnum;
use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use tracedock_model::{Project, Projects};
use utoipa::ToSchema;

use super::people::People;
use super::secret::{digest_of, new_secret};
use super::{Member, Rights, Scope};
use crate::error::{Code, Result};
use crate::store::{Actor, ActorKind, Person, Store, TokenRow, short_id};

pub(super) const TOKEN_PREFIX: &str = "td_";
/// It starts as any token does. The rest of a secret is hexadecimal, so no other token has the `p`.
pub(super) const PERSONAL_PREFIX: &str = "td_p";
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
    /// The owner of a personal token, which may do only what they may too.
    pub person: Option<String>,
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
            person: row.person_name.clone(),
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
            rights: own_rights(row),
            expires_at: row.expires_at,
        }
    }
}

/// Whom the token stands for. `None` for a personal token whose owner was removed.
pub(super) fn member_of(row: &TokenRow, people: &People) -> Option<Member> {
    let Some(person) = &row.person else { return Some(Member::from(row)) };
    let owner = people.member(&Person::key_of(person), row.expires_at)?;
    Some(Member { key: row.digest.clone(), rights: own_rights(row).intersection(&owner.rights), ..owner })
}

/// For a personal token this is only an upper bound.
pub(super) fn own_rights(row: &TokenRow) -> Rights {
    Rights::new(&scopes_of(row), &row.projects)
}

/// The id of the token with this secret, as lists show it.
pub fn token_id(secret: &str) -> String {
    short_id(&digest_of(secret)).to_owned()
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
            person: None,
            person_name: None,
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

    /// The tokens that are not revoked and have no project outside `projects`, oldest first. Personal ones are among
    /// them only if that is all projects.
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
    let is_within =
        |row: &TokenRow| if row.person.is_some() { projects.is_all() } else { projects.covers(&row.projects) };
    Ok(store.tokens().await?.into_iter().filter(is_within).collect())
}
