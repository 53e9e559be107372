//! Tokens. Only the hashes of their secrets are stored.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::json;
use tracedock_model::Projects;

use super::audit::NewEntry;
use super::projects::add_project_in;
use super::{Action, Actor, Dialect, Store, from_ms, short_id};
use crate::error::Result;

pub struct TokenRow {
    pub digest: String,
    pub name: String,
    /// Separated by commas.
    pub scopes: String,
    pub projects: Projects,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
    pub last_used_at: Option<Timestamp>,
    /// The id of a personal token's owner.
    pub person: Option<String>,
    pub person_name: Option<String>,
}

macro_rules! select_tokens {
    ($condition:literal) => {
        concat!(
            "SELECT digest, name, scopes, projects, created_ms, expires_ms, used_ms, person, person_name FROM tokens WHERE ",
            $condition
        )
    };
}

type Columns = (String, String, String, String, i64, Option<i64>, Option<i64>, Option<String>, Option<String>);

impl From<Columns> for TokenRow {
    fn from((digest, name, scopes, projects, created_ms, expires_ms, used_ms, person, person_name): Columns) -> Self {
        Self {
            digest,
            name,
            scopes,
            projects: projects.parse().unwrap_or_else(|_| Projects::none()),
            created_at: from_ms(created_ms),
            expires_at: expires_ms.map(from_ms),
            last_used_at: used_ms.map(from_ms),
            person,
            person_name,
        }
    }
}

impl TokenRow {
    pub(super) fn entry(&self, actor: &Actor, action: Action) -> NewEntry {
        let mut detail = json!({"name": self.name, "scopes": self.scopes, "expires_at": self.expires_at});
        if let Some(person) = &self.person_name {
            detail["person"] = json!(person);
        }
        actor.did(action, self.projects.clone(), short_id(&self.digest), detail)
    }
}

impl Store {
    /// Also adds those of its projects that do not exist.
    pub async fn add_token(&self, token: &TokenRow, actor: &Actor) -> Result<()> {
        let TokenRow { digest, name, scopes, projects, .. } = token;
        let sql = "INSERT INTO tokens (digest, name, scopes, projects, created_ms, expires_ms) \
                   VALUES ($1, $2, $3, $4, $5, $6)";
        let created_ms = token.created_at.as_millisecond();
        let expires_ms = token.expires_at.map(Timestamp::as_millisecond);
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            for project in projects.names().into_iter().flatten() {
                add_project_in!(transaction, project, actor);
            }
            execute_in!(transaction, sql, digest, name, scopes, projects.to_string(), created_ms, expires_ms).await?;
            audit_in!(transaction, token.entry(actor, Action::TokenCreated));
            Ok(transaction.commit().await?)
        })
    }

    /// Those that are not revoked, oldest first. A personal one is left out once it has expired or its owner is removed.
    pub async fn tokens(&self) -> Result<Vec<TokenRow>> {
        let sql = select_tokens!(
            "revoked_ms IS NULL AND (person IS NULL OR (expires_ms > $1 AND EXISTS \
             (SELECT 1 FROM people WHERE id = person AND record IS NOT NULL))) ORDER BY created_ms, digest"
        );
        let rows: Vec<Columns> = fetch_all!(self.reader, sql, Timestamp::now().as_millisecond()).await?;
        Ok(rows.into_iter().map(TokenRow::from).collect())
    }

    /// It may have been revoked or have expired.
    pub async fn token_with_id(&self, id: &str) -> Result<Option<TokenRow>> {
        if !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        let sql = select_tokens!("substr(digest, 1, length($1)) = $1 LIMIT 1");
        let row: Option<Columns> = fetch_optional!(self.reader, sql, id).await?;
        Ok(row.map(TokenRow::from).filter(|row| short_id(&row.digest) == id))
    }

    /// Whether there is a token, revoked or not, a grant or a person.
    pub async fn was_ever_closed(&self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM tokens UNION ALL SELECT 1 FROM grants UNION ALL SELECT 1 FROM people)";
        Ok(fetch_value!(self.reader, sql).await?)
    }

    pub async fn revoke_token(&self, token: &TokenRow, actor: &Actor) -> Result<()> {
        let sql = "UPDATE tokens SET revoked_ms = $1 WHERE digest = $2 AND revoked_ms IS NULL";
        let now_ms = Timestamp::now().as_millisecond();
        execute_audited!(self.writer, token.entry(actor, Action::TokenRevoked), sql, now_ms, &token.digest)
            .await
            .map(drop)
    }

    /// Records when the tokens with these digests were used. The map's order keeps two servers from deadlocking.
    pub async fn record_token_uses(&self, uses: &BTreeMap<String, Timestamp>) -> Result<()> {
        let sql = "UPDATE tokens SET used_ms = $1 WHERE digest = $2 AND coalesce(used_ms, 0) < $1";
        with_pool!(self.writer, |pool| {
            let mut transaction = pool.begin_with(Db::BEGIN_WRITE).await?;
            for (digest, time) in uses {
                execute_in!(transaction, sql, time.as_millisecond(), digest).await?;
            }
            Ok(transaction.commit().await?)
        })
    }
}
