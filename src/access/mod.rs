//! Tokens and share links: tells who a secret belongs to. `api::middleware::policy` says what each route needs.
//!
//! A server keeps every token in memory and rereads them twice a second, so checking one costs no query, and what a
//! command or another server changes takes effect without a restart.

mod caller;
mod token;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use caller::Caller;
use clap::Args;
use jiff::Timestamp;
use parking_lot::Mutex;
pub use token::{Scope, Token};
use token::{TOKEN_PREFIX, digest_of, new_secret};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tracedock_model::SessionId;

use crate::error::{Code, Result};
use crate::store::{Share, Store};

const SHARE_PREFIX: &str = "tds_";
const REREAD_INTERVAL: Duration = Duration::from_millis(500);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_ADMIN_TOKEN_BYTES: usize = 16;
const MAX_SHARES_PER_TOKEN: i64 = 10_000;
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
}

impl AccessOptions {
    fn admin_token(self) -> Result<Option<Token>> {
        let unreadable = |error| Code::InvalidRequest.with(format!("cannot read --admin-token-file: {error}"));
        let from_file = self.admin_token_file.map(std::fs::read_to_string).transpose().map_err(unreadable)?;
        let Some(text) = from_file.or(self.admin_token) else { return Ok(None) };
        let secret = text.trim();
        if secret.len() < MIN_ADMIN_TOKEN_BYTES || !secret.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Code::InvalidRequest.with(format!(
                "the admin token must be at least {MIN_ADMIN_TOKEN_BYTES} ASCII characters with no space; \
                 `openssl rand -hex 24` makes one"
            )));
        }
        Ok(Some(Token::new(digest_of(secret), "admin".to_owned(), [Scope::Admin].into(), Timestamp::now())))
    }
}

pub struct Access {
    store: Store,
    cache: watch::Receiver<TokenCache>,
    reread: Arc<Notify>,
    /// The pairs of a session and its owner's name that have been checked, so that a batch costs no query.
    senders: Mutex<HashSet<(SessionId, Option<String>)>>,
}

struct TokenCache {
    by_digest: HashMap<String, Arc<Token>>,
    /// Whether requests need no token: the server is on loopback, has no token, and never had one revoked.
    is_open: bool,
    /// Every change that was committed before this instant is included.
    as_of: Instant,
}

impl TokenCache {
    async fn read(store: &Store, admin: Option<&Token>, may_be_open: bool) -> Result<Self> {
        let as_of = Instant::now();
        let rows = store.tokens().await?;
        let is_open = may_be_open && rows.is_empty() && admin.is_none();
        let tokens = rows.into_iter().filter_map(Token::from_row).chain(admin.cloned());
        Ok(Self { by_digest: tokens.map(|token| (token.digest.clone(), Arc::new(token))).collect(), is_open, as_of })
    }
}

impl Access {
    /// Only a server that listens on loopback ever answers without a token.
    pub async fn start(store: Store, options: AccessOptions, is_loopback: bool) -> Result<Arc<Self>> {
        let admin = options.admin_token()?;
        let (sender, cache) = watch::channel(TokenCache::read(&store, admin.as_ref(), is_loopback).await?);
        let reread = Arc::new(Notify::new());
        let access = Self { store: store.clone(), cache, reread: reread.clone(), senders: Mutex::default() };
        tokio::spawn(async move {
            while !sender.is_closed() {
                timeout(REREAD_INTERVAL, reread.notified()).await.ok();
                // While the database is unreachable the cached tokens stay in force. The error is dropped because
                // the requests that need the database report the outage.
                if let Ok(cache) =
                    store.unless_link_is_lost(TokenCache::read(&store, admin.as_ref(), is_loopback)).await
                {
                    sender.send_replace(cache);
                }
            }
        });
        Ok(Arc::new(access))
    }

    pub fn has_token(&self) -> bool {
        !self.cache.borrow().by_digest.is_empty()
    }

    /// Waits until the cache has every change to the tokens so far. Concurrent callers share one query.
    pub async fn catch_up(&self) -> Result<()> {
        let now = Instant::now();
        let mut cache = self.cache.clone();
        self.reread.notify_one();
        let has_caught_up = async { cache.wait_for(|cache| cache.as_of >= now).await.is_ok() };
        match timeout(CATCH_UP_TIMEOUT, has_caught_up).await {
            Ok(true) => Ok(()),
            _ => Err(Code::Unavailable.with("the tokens cannot be read from the database; try again shortly")),
        }
    }

    pub async fn identify(&self, secret: Option<&str>) -> Result<Caller> {
        if let Some(secret) = secret {
            let digest = digest_of(secret);
            if secret.starts_with(TOKEN_PREFIX) && self.token(&digest).is_none() {
                // The token may have been created since the cache was last read.
                self.catch_up().await?;
            }
            if let Some(token) = self.token(&digest) {
                return Ok(Caller::Token(token));
            }
            if is_share(secret)
                && let Some(share) = self.store.share(&digest).await?
                && self.token(&share.maker).is_some()
            {
                return Ok(Caller::Guest(share));
            }
        }
        Ok(if self.cache.borrow().is_open { Caller::Local } else { Caller::Unauthenticated })
    }

    fn token(&self, digest: &str) -> Option<Arc<Token>> {
        self.cache.borrow().by_digest.get(digest).cloned()
    }

    /// Resolves once a request with this secret, or with none if it is `None`, would no longer be accepted.
    pub async fn until_invalid(self: Arc<Self>, secret: Option<String>) {
        while !matches!(self.identify(secret.as_deref()).await, Ok(Caller::Unauthenticated)) {
            tokio::time::sleep(REREAD_INTERVAL).await;
        }
    }

    /// Creates a share link and returns its secret. The link stops working if the token that made it is revoked.
    pub async fn share(
        &self,
        maker: &Caller,
        session: SessionId,
        expires_at: Timestamp,
        include_private: bool,
    ) -> Result<String> {
        let Caller::Token(maker) = maker else {
            return Err(Code::Conflict.with("the server has no token, so the session's own URL needs no share link"));
        };
        self.store.session(session).await?;
        let secret = new_secret(SHARE_PREFIX)?;
        let share = Share { session, maker: maker.digest.clone(), expires_at, include_private };
        if !self.store.add_share(&digest_of(&secret), &share, MAX_SHARES_PER_TOKEN).await? {
            let detail = format!("this token has {MAX_SHARES_PER_TOKEN} share links; wait for some to expire");
            return Err(Code::Overloaded.with(detail));
        }
        tracing::info!(%session, token = maker.id, %expires_at, include_private, "share link created");
        Ok(secret)
    }

    /// Applies [`Caller::check_may_send_to`] to the session with this id. An id can be used again after a deletion, so
    /// `may_use_cache` is only for requests whose answer says nothing about the session.
    pub async fn check_sender(&self, caller: &Caller, id: SessionId, may_use_cache: bool) -> Result<()> {
        let sender = (id, caller.name());
        if caller.has(Scope::Read) || (may_use_cache && self.senders.lock().contains(&sender)) {
            return Ok(());
        }
        caller.check_may_send_to(&self.store.session(id).await?)?;
        let mut senders = self.senders.lock();
        if senders.len() >= MAX_CACHED_SENDERS {
            senders.clear();
        }
        senders.insert(sender);
        Ok(())
    }
}

pub fn is_share(secret: &str) -> bool {
    secret.starts_with(SHARE_PREFIX)
}
