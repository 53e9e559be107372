//! Tells who a secret belongs to, and in which projects they may do what. `api::middleware::policy` says what each route
//! needs.

mod cache;
mod caller;
mod destination;
mod grant;
mod job_rule;
mod jobs;
mod last_use;
mod login;
pub mod oidc;
mod people;
mod permit;
mod projects;
mod rights;
mod secret;
mod shares;
mod sign_ins;
mod token;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use cache::{Cache, REREAD_INTERVAL};
pub use caller::{Caller, Member};
use clap::Args;
pub use grant::{Grant, Role, Terms};
use jiff::SignedDuration;
pub use job_rule::JobRule;
use jobs::{JobIssuers, JobOptions};
use last_use::LastUses;
pub use login::{LoginRequest, personal_lifetime};
use oidc::{Provider, ProviderOptions};
use parking_lot::Mutex;
pub use permit::Permit;
pub use projects::UsageKey;
pub use rights::{Rights, Scope};
use secret::digest_of;
pub use shares::is_share;
pub use sign_ins::{SIGN_IN_LIFETIME, is_sign_in};
pub use token::{NewToken, Token, token_id};
use token::{PERSONAL_PREFIX, TOKEN_PREFIX};
use tracedock_model::{Projects, SessionId};

use crate::error::{Code, Result};
use crate::store::{AuditEntry, AuditFilter, Store};

const MIN_ADMIN_TOKEN_BYTES: usize = 16;
const MAX_CACHED_SENDERS: usize = 1 << 16;

#[derive(Args)]
#[command(next_help_heading = "Access")]
pub struct AccessOptions {
    /// A token with the admin scope that holds while this is set. Prefer the variable: `ps` shows flags
    #[arg(long, env = "TRACEDOCK_ADMIN_TOKEN", value_name = "TOKEN")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    admin_token: Option<String>,

    /// A file that holds such a token
    #[arg(long, env = "TRACEDOCK_ADMIN_TOKEN_FILE", conflicts_with = "admin_token", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,

    #[command(flatten)]
    provider: ProviderOptions,

    #[command(flatten)]
    jobs: JobOptions,
}

impl AccessOptions {
    fn admin_token(&self) -> Result<Option<Arc<Member>>> {
        let unreadable = |error| Code::InvalidRequest.with(format!("cannot read --admin-token-file: {error}"));
        let from_file = self.admin_token_file.as_ref().map(std::fs::read_to_string).transpose().map_err(unreadable)?;
        let Some(text) = from_file.as_ref().or(self.admin_token.as_ref()) else { return Ok(None) };
        let secret = text.trim();
        if secret.len() < MIN_ADMIN_TOKEN_BYTES || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Code::InvalidRequest.with(format!(
                "the admin token must be at least {MIN_ADMIN_TOKEN_BYTES} ASCII characters with no space; \
                 `openssl rand -hex 24` makes one"
            )));
        }
        let new = NewToken {
            name: "admin".to_owned(),
            scopes: [Scope::Admin].into(),
            projects: Projects::all(),
            expires_in: None,
        };
        Ok(Some(Arc::new(Member::from(&new.into_row(digest_of(secret))?))))
    }
}

pub struct Access {
    /// With whom people sign in, if they can.
    pub provider: Option<Provider>,
    job_issuers: JobIssuers,
    store: Store,
    cache: Cache,
    last_uses: LastUses,
    /// The pairs of a session and its owner's name that have been checked, so that a batch costs no query.
    senders: Mutex<HashSet<(SessionId, Option<String>)>>,
}

impl Access {
    /// Only a server that listens on loopback, and has no issuer, ever answers without a token.
    pub async fn start(store: Store, options: AccessOptions, is_loopback: bool) -> Result<Arc<Self>> {
        let admin = options.admin_token()?;
        let provider = Provider::new(options.provider)?;
        let job_issuers = JobIssuers::new(&options.jobs)?;
        let may_be_open = is_loopback && provider.is_none() && job_issuers.is_empty();
        let cache = Cache::start(store.clone(), admin, may_be_open).await?;
        let access = Arc::new(Self {
            provider,
            job_issuers,
            store,
            cache,
            last_uses: LastUses::default(),
            senders: Mutex::default(),
        });
        tokio::spawn(last_use::keep_writing(Arc::downgrade(&access)));
        Ok(access)
    }

    /// Whether there is a token or an issuer.
    pub fn knows_anyone(&self) -> bool {
        !self.cache.get().tokens.is_empty() || self.provider.is_some() || !self.job_issuers.is_empty()
    }

    /// A secret that is not valid gives [`Code::Unauthorized`], unless the server needs none.
    pub async fn identify(&self, secret: Option<&str>) -> Result<Caller> {
        let caller = match secret {
            Some(secret) => self.holder_of(secret).await?,
            None => None,
        };
        match caller {
            Some(caller) => Ok(caller),
            None if self.cache.get().is_open => Ok(Caller::Local),
            None if secret.is_none() => Ok(Caller::Unauthenticated),
            None if secret.is_some_and(is_sign_in) => {
                Err(Code::Unauthorized.with("the sign-in has ended; sign in again"))
            }
            None => Err(Code::Unauthorized.with("the token or share link is unknown, revoked or expired")),
        }
    }

    async fn holder_of(&self, secret: &str) -> Result<Option<Caller>> {
        let digest = digest_of(secret);
        let mut cache = self.cache.get();
        if secret.starts_with(TOKEN_PREFIX) && !cache.tokens.contains_key(&digest) {
            // The token may have been created since the cache was last read.
            cache = self.cache.catch_up().await?;
        }
        let has_ended = |token: &Arc<Member>| token.expired_at().is_some();
        if secret.starts_with(PERSONAL_PREFIX) && !cache.is_open && cache.tokens.get(&digest).is_none_or(has_ended) {
            return Err(Code::Unauthorized
                .with("the personal token has expired or was revoked; run `tracedock login` again")
                .curable());
        }
        if let Some(token) = cache.tokens.get(&digest) {
            if let Some(end) = token.expired_at() {
                return Err(Code::Unauthorized
                    .with(format!("the token {:?} expired at {end:.0}", token.actor.name))
                    .curable());
            }
            self.last_uses.note(digest);
            return Ok(Some(Caller::Member(token.clone())));
        }
        if is_sign_in(secret) {
            return self.signed_in(&digest).await;
        }
        if is_share(secret) { self.guest(&digest).await } else { self.job(secret).await }
    }

    /// Resolves once this secret, or none if it is `None`, is no longer accepted or may do less than `caller` could.
    pub async fn until_invalid(self: Arc<Self>, secret: Option<String>, caller: Caller) {
        loop {
            match self.identify(secret.as_deref()).await {
                Ok(now) if !now.rights().covers(caller.rights()) => return,
                Err(error) if error.code == Code::Unauthorized => return,
                _ => tokio::time::sleep(REREAD_INTERVAL).await,
            }
        }
    }

    /// Only an admin of every project makes new ones this way.
    pub async fn create_token(&self, permit: &Permit, new: NewToken) -> Result<(Token, String)> {
        if let Some(names) = new.projects.names().filter(|_| !permit.projects.is_all()) {
            self.narrow(permit.clone(), names.iter().cloned()).await?;
        }
        let new = NewToken { projects: new.projects.intersection(&permit.projects), ..new };
        let (token, secret) = Token::create(&self.store, new, &permit.caller.actor()).await?;
        tracing::info!(token = token.id, name = ?token.name, scopes = ?token.scopes, %token.projects, "token created");
        // The secret must reach the caller even if this fails. The server then finds the token when it next reads them.
        self.cache.catch_up().await.ok();
        Ok((token, secret))
    }

    pub async fn tokens(&self, permit: &Permit) -> Result<Vec<Token>> {
        // A database that takes no writes can still give the list.
        self.last_uses.write(&self.store, SignedDuration::ZERO).await.ok();
        Token::list(&self.store, &permit.projects).await
    }

    pub async fn revoke_token(&self, permit: &Permit, which: &str) -> Result<()> {
        let token = Token::revoke(&self.store, &permit.projects, which, &permit.caller.actor()).await?;
        tracing::info!(token = token.id, name = ?token.name, "token revoked");
        self.cache.catch_up().await.map(drop)
    }

    pub async fn audit_entries(&self, permit: &Permit, filter: &AuditFilter, limit: usize) -> Result<Vec<AuditEntry>> {
        self.store.audit_entries(&permit.projects, filter, limit).await
    }

    /// Applies [`Caller::check_may_send_to`] to the session with this id. An id can be used again after a deletion, so
    /// `may_use_cache` is only for requests whose answer says nothing about the session.
    pub async fn check_sender(&self, permit: &Permit, id: SessionId, may_use_cache: bool) -> Result<()> {
        let Permit { caller, projects, .. } = permit;
        let sender = (id, caller.name());
        let reads_all = caller.rights().projects(Scope::Read).covers(projects);
        if reads_all || (may_use_cache && self.senders.lock().contains(&sender)) {
            return Ok(());
        }
        caller.check_may_send_to(&self.store.session(projects, id).await?)?;
        let mut senders = self.senders.lock();
        if senders.len() >= MAX_CACHED_SENDERS {
            senders.clear();
        }
        senders.insert(sender);
        Ok(())
    }

    /// Refuses a session that the caller can see but has too small a role for, which would otherwise seem not to exist.
    pub async fn check_role(&self, permit: &Permit, id: SessionId) -> Result<()> {
        let rights = permit.caller.rights();
        let readable = rights.projects(Scope::Read);
        let allowed = rights.projects(permit.scope);
        if !allowed.covers(&readable)
            && let Ok(session) = self.store.session(&readable, id).await
            && !allowed.contains(&session.project)
        {
            return Err(permit.caller.refusal(permit.scope, &format!(" in {}", session.project)).curable());
        }
        Ok(())
    }
}
