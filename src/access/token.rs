//! Making, listing and revoking tokens, which the command and the API both do directly in the database.

use std::collections::BTreeSet;

use clap::ValueEnum;
use jiff::Timestamp;
use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Code, Result};
use crate::store::{Store, TokenRow};

pub(super) const TOKEN_PREFIX: &str = "td_";
const ID_DIGITS: usize = 12;
const MAX_NAME_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, ValueEnum)]
#[serde(rename_all = "snake_case")]
#[schema(as = TokenScope)]
pub enum Scope {
    /// Send sessions
    Ingest,
    /// Query, download and share sessions
    Read,
    /// Everything, also change and delete sessions, manage tokens and dial Tracy programs
    Admin,
}

impl Scope {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ingest => "ingest",
            Self::Read => "read",
            Self::Admin => "admin",
        }
    }
}

#[derive(Clone, Serialize, ToSchema)]
pub struct Token {
    /// The start of the secret's SHA-256.
    pub id: String,
    pub name: String,
    #[schema(value_type = Vec<Scope>)]
    pub scopes: BTreeSet<Scope>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(skip)]
    pub(super) digest: String,
}

impl Token {
    pub(super) fn new(digest: String, name: String, scopes: BTreeSet<Scope>, created_at: Timestamp) -> Self {
        Self { id: digest.chars().take(ID_DIGITS).collect(), name, scopes, created_at, digest }
    }

    /// Returns `None` for a revoked token.
    pub(super) fn from_row(row: TokenRow) -> Option<Self> {
        // A scope that this release does not know grants nothing.
        let scopes = row.scopes.split(',').filter_map(|scope| Scope::from_str(scope, false).ok()).collect();
        (!row.is_revoked).then(|| Self::new(row.digest, row.name, scopes, row.created_at))
    }

    /// Why a request that needs `scope` is refused.
    pub fn refusal(&self, scope: Scope) -> String {
        format!("this needs the {} scope, and the token {:?} has {}", scope.as_str(), self.name, self.scope_names())
    }

    pub fn scope_names(&self) -> String {
        self.scopes.iter().map(|scope| scope.as_str()).collect::<Vec<_>>().join(",")
    }

    /// Returns the new token and its secret. The secret is stored nowhere.
    pub async fn create(store: &Store, name: String, scopes: BTreeSet<Scope>) -> Result<(Self, String)> {
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            let detail = format!("a token's name must have 1 to {MAX_NAME_BYTES} bytes and no control character");
            return Err(Code::InvalidRequest.with(detail));
        }
        if scopes.is_empty() {
            return Err(Code::InvalidRequest.with("a token needs a scope: ingest, read or admin"));
        }
        let secret = new_secret(TOKEN_PREFIX)?;
        let token = Self::new(digest_of(&secret), name, scopes, Timestamp::now());
        let Self { digest, name, created_at, .. } = token.clone();
        store.add_token(&TokenRow { digest, name, scopes: token.scope_names(), created_at, is_revoked: false }).await?;
        Ok((token, secret))
    }

    /// The tokens that are not revoked, oldest first.
    pub async fn list(store: &Store) -> Result<Vec<Self>> {
        Ok(store.tokens().await?.into_iter().filter_map(Self::from_row).collect())
    }

    /// Revokes the token with this id, or the only one with this name.
    pub async fn revoke(store: &Store, which: &str) -> Result<Self> {
        let mut tokens = Self::list(store).await?;
        let is_id = tokens.iter().any(|token| token.id == which);
        tokens.retain(|token| if is_id { token.id == which } else { token.name == which });
        // The message does not quote `which`, since people paste the secret there by mistake.
        let missing = || Code::NotFound.with("no token has this id or name; `tracedock token list` shows them");
        let token = tokens.pop().ok_or_else(missing)?;
        if !tokens.is_empty() {
            return Err(Code::Conflict.with(format!("{} tokens have this name; give an id", tokens.len() + 1)));
        }
        store.revoke_token(&token.digest).await.map(|()| token)
    }
}

/// The prefix lets people and secret scanners recognise the kind of secret.
pub(super) fn new_secret(prefix: &str) -> Result<String> {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Code::Internal.with("the system gives no random numbers"))?;
    Ok(format!("{prefix}{}", hex::encode(bytes)))
}

/// Secrets are long and random, so a slow hash would add nothing. Comparing digests leaks nothing through timing.
pub(super) fn digest_of(secret: &str) -> String {
    hex::encode(digest(&SHA256, secret.as_bytes()))
}
