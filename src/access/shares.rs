//! Share links. One reads a single session, for as long as its maker could.

use std::sync::Arc;

use jiff::Timestamp;
use tracedock_model::{Projects, SessionId};

use super::jobs::JobKey;
use super::secret::{digest_of, new_secret};
use super::{Access, Caller, Member, Permit, Scope};
use crate::error::{Code, Result};
use crate::store::{ActorKind, Share, ShareFilter};

const SHARE_PREFIX: &str = "tds_";
const MAX_SHARES_PER_MAKER: i64 = 10_000;

pub fn is_share(secret: &str) -> bool {
    secret.starts_with(SHARE_PREFIX)
}

impl Access {
    /// Returns a new link and its secret. The link of a token expires no later than the token.
    pub async fn share(
        &self,
        permit: &Permit,
        session: SessionId,
        expires_at: Timestamp,
        include_private: bool,
    ) -> Result<(Share, String)> {
        let Some(maker) = permit.caller.member() else {
            return Err(Code::Conflict.with("the server has no token, so the session's own URL needs no share link"));
        };
        let secret = new_secret(SHARE_PREFIX)?;
        let token_expires_at =
            maker.expires_at.filter(|_| maker.actor.kind == ActorKind::Token || maker.is_personal_token());
        let share = Share {
            digest: digest_of(&secret),
            session,
            project: self.store.session(&permit.projects, session).await?.project,
            maker: maker.key.clone(),
            maker_name: Some(maker.actor.name.clone()),
            created_at: Some(Timestamp::now()),
            expires_at: token_expires_at.map_or(expires_at, |end| end.min(expires_at)),
            include_private,
        };
        if !self.store.add_share(&share, MAX_SHARES_PER_MAKER, &maker.actor).await? {
            let detail =
                format!("you have {MAX_SHARES_PER_MAKER} share links; withdraw some, or wait for them to expire");
            return Err(Code::Overloaded.with(detail));
        }
        tracing::info!(%session, share = share.id(), %share.expires_at, include_private, "share link created");
        Ok((share, secret))
    }

    pub(super) async fn guest(&self, digest: &str) -> Result<Option<Caller>> {
        let filter = ShareFilter { digest_prefix: Some(digest), ..ShareFilter::default() };
        let share = self.store.shares(&Projects::all(), filter).await?.pop();
        Ok(share.filter(|share| self.is_backed(share)).map(|share| Caller::Guest(Arc::new(share))))
    }

    /// Whether the link's maker may still read its session.
    pub fn is_backed(&self, share: &Share) -> bool {
        self.cache.get().rights_of(&share.maker).projects(Scope::Read).contains(&share.project)
    }

    /// The links that the caller made, and all of those in the projects of which it is an admin.
    pub async fn shares(&self, permit: &Permit, session: Option<SessionId>) -> Result<Vec<Share>> {
        if let Some(session) = session {
            self.store.session(&permit.projects, session).await?;
        }
        self.managed_shares(permit, ShareFilter { session, ..ShareFilter::default() }).await
    }

    /// Ends the link with this id, if [`Self::shares`] would list it.
    pub async fn withdraw_share(&self, permit: &Permit, id: &str) -> Result<()> {
        let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let filter = ShareFilter { digest_prefix: Some(id), ..ShareFilter::default() };
        let mut shares = if is_id { self.managed_shares(permit, filter).await? } else { Vec::new() };
        shares.retain(|share| share.id() == id);
        if shares.is_empty() {
            return Err(Code::NotFound
                .with("you have no share link with this id")
                .hint("GET /api/v1/shares lists them"));
        }
        self.store.delete_shares(&shares, &permit.caller.actor()).await
    }

    /// Ends every link to the session, whoever made it.
    pub async fn withdraw_all_shares(&self, permit: &Permit, session: SessionId) -> Result<()> {
        self.store.session(&permit.projects, session).await?;
        let filter = ShareFilter { session: Some(session), ..ShareFilter::default() };
        self.store.delete_shares(&self.store.shares(&permit.projects, filter).await?, &permit.caller.actor()).await
    }

    async fn managed_shares(&self, permit: &Permit, filter: ShareFilter<'_>) -> Result<Vec<Share>> {
        let administered = permit.caller.rights().projects(Scope::Admin);
        let keys = permit.caller.member().map(|member| self.maker_keys(member)).unwrap_or_default();
        let job = keys.first().and_then(|key| JobKey::parse(key));
        let has_one_key = keys.len() == 1 && job.is_none();
        let maker = keys.first().map(String::as_str).filter(|_| has_one_key && administered.is_empty());
        let mut shares = self.store.shares(&permit.projects, ShareFilter { maker, ..filter }).await?;
        let grants = &self.cache.get().grants;
        let is_own =
            |maker: &String| keys.contains(maker) || job.as_ref().is_some_and(|job| job.succeeds(maker, grants));
        shares.retain(|share| is_own(&share.maker) || administered.contains(&share.project));
        Ok(shares)
    }

    /// A person on the page also manages the links of their personal tokens.
    fn maker_keys(&self, member: &Member) -> Vec<String> {
        let mut keys = vec![member.key.clone()];
        if member.person().is_some() && !member.is_personal_token() {
            let cache = self.cache.get();
            let own = cache.tokens.values().filter(|token| token.person() == member.person());
            keys.extend(own.map(|token| token.key.clone()));
        }
        keys
    }
}
