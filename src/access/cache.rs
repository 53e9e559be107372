//! A server's copy of the tokens, the grants, the people and the projects. It is read again twice a second, so a
//! check costs no query, and what a command or another server changes takes effect without a restart.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::jobs::rights_of_job;
use super::people::People;
use super::token::member_of;
use super::{Grant, Member, Rights};
use crate::error::{Code, Result};
use crate::store::{AllSettings, Store};

pub const REREAD_INTERVAL: Duration = Duration::from_millis(500);
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Cache {
    latest: watch::Receiver<Arc<Contents>>,
    reread: Arc<Notify>,
}

pub struct Contents {
    /// By their digests.
    pub tokens: HashMap<String, Arc<Member>>,
    pub grants: Arc<[Grant]>,
    pub people: Arc<People>,
    /// Every project has an entry.
    pub settings: Arc<AllSettings>,
    /// Whether requests need no token: the server is on loopback, has no issuer, and has never had a token,
    /// and its database has no grant and no person.
    pub is_open: bool,
    /// Every change that was committed before this instant is included.
    as_of: Instant,
}

impl Contents {
    async fn read(
        store: &Store,
        admin: Option<&Arc<Member>>,
        may_be_open: bool,
        people: Arc<People>,
    ) -> Result<Arc<Self>> {
        let as_of = Instant::now();
        let rows = store.tokens().await?;
        let is_open = may_be_open && rows.is_empty() && admin.is_none() && !store.was_ever_closed().await?;
        let grants = store.grants().await?.iter().filter_map(Grant::from_row).collect();
        let people = people.reread(store, &grants).await?;
        let tokens = rows.iter().filter_map(|row| member_of(row, &people)).map(Arc::new).chain(admin.cloned());
        let tokens = tokens.map(|token| (token.key.clone(), token)).collect();
        let settings = Arc::new(store.all_settings().await?);
        Ok(Arc::new(Self { tokens, grants, people, settings, is_open, as_of }))
    }

    /// What the member with this key may do now.
    pub fn rights_of(&self, key: &str) -> Rights {
        let of_token = self.tokens.get(key).filter(|token| token.expired_at().is_none()).map(|it| it.rights.clone());
        let of_person = || Some(self.people.member(key, None)?.rights);
        of_token.or_else(of_person).or_else(|| rights_of_job(key, &self.grants)).unwrap_or_default()
    }
}

impl Cache {
    pub async fn start(store: Store, admin: Option<Arc<Member>>, may_be_open: bool) -> Result<Self> {
        let (sender, latest) =
            watch::channel(Contents::read(&store, admin.as_ref(), may_be_open, Arc::default()).await?);
        let reread = Arc::new(Notify::new());
        let cache = Self { latest, reread: reread.clone() };
        tokio::spawn(async move {
            while !sender.is_closed() {
                timeout(REREAD_INTERVAL, reread.notified()).await.ok();
                // While the database is unreachable the cached tokens stay in force. The error is dropped because
                // the requests that need the database report the outage.
                let people = sender.borrow().people.clone();
                let read = Contents::read(&store, admin.as_ref(), may_be_open, people);
                if let Ok(contents) = store.unless_link_is_lost(read).await {
                    sender.send_replace(contents);
                }
            }
        });
        Ok(cache)
    }

    pub fn get(&self) -> Arc<Contents> {
        self.latest.borrow().clone()
    }

    /// Waits until the cache has every change so far. Concurrent callers share one query.
    pub async fn catch_up(&self) -> Result<Arc<Contents>> {
        let now = Instant::now();
        let mut latest = self.latest.clone();
        self.reread.notify_one();
        let has_caught_up = async { latest.wait_for(|contents| contents.as_of >= now).await.is_ok() };
        match timeout(CATCH_UP_TIMEOUT, has_caught_up).await {
            Ok(true) => Ok(self.get()),
            _ => Err(Code::Unavailable.with("the tokens cannot be read from the database; try again shortly")),
        }
    }
}
