//! Sign-ins, whose secrets browsers keep in a cookie, and the people behind them.

use std::sync::Arc;

use itertools::Itertools;
use jiff::SignedDuration;

use super::secret::{digest_of, new_secret};
use super::{Access, Caller, Permit};
use crate::error::{Code, Result};
use crate::store::{Identity, Person, short_id};

pub const SIGN_IN_LIFETIME: SignedDuration = SignedDuration::from_hours(12);
const SIGN_IN_PREFIX: &str = "tdc_";
const MAX_SIGN_INS_PER_PERSON: i64 = 100;
/// With a public provider anyone can sign in, and every server keeps all people in memory.
const MAX_PEOPLE_BEFORE_ROLE_IS_NEEDED: usize = 10_000;

pub fn is_sign_in(secret: &str) -> bool {
    secret.starts_with(SIGN_IN_PREFIX)
}

impl Access {
    /// Gives the secret of a new sign-in for someone whom the issuer has just vouched for.
    pub async fn sign_in(&self, identity: Identity) -> Result<String> {
        self.check_has_room_for(&identity)?;
        let secret = new_secret(SIGN_IN_PREFIX)?;
        let expires_at = identity.signed_in_at + SIGN_IN_LIFETIME;
        let mut person = Person { id: short_id(&new_secret("")?).to_owned(), identity };
        person.id = self.store.add_sign_in(&person, &digest_of(&secret), expires_at, MAX_SIGN_INS_PER_PERSON).await?;
        tracing::info!(person = person.id, name = ?person.actor().name, "signed in");
        Ok(secret)
    }

    /// Someone who is known always has room, since their sign-in may be the one that tells of a group that they have left.
    fn check_has_room_for(&self, new: &Identity) -> Result<()> {
        let cache = self.cache.get();
        let is_same = |known: &Person| known.identity.subject == new.subject && known.identity.issuer == new.issuer;
        let has_room = cache.people.all().len() < MAX_PEOPLE_BEFORE_ROLE_IS_NEEDED
            || cache.grants.iter().any(|grant| grant.is_for(new))
            || cache.people.all().any(is_same);
        if has_room {
            Ok(())
        } else {
            Err(Code::Forbidden.with("you have no role in any project; an admin can grant one"))
        }
    }

    pub async fn sign_out(&self, secret: &str) -> Result<()> {
        self.store.delete_sign_in(&digest_of(secret)).await
    }

    pub(super) async fn signed_in(&self, digest: &str) -> Result<Option<Caller>> {
        let Some(sign_in) = self.store.sign_in(digest).await? else { return Ok(None) };
        let mut cache = self.cache.get();
        if cache.people.version < sign_in.person_version {
            cache = self.cache.catch_up().await?;
        }
        Ok(cache
            .people
            .member(&Person::key_of(&sign_in.person), Some(sign_in.expires_at))
            .map(|member| Caller::Member(Arc::new(member))))
    }

    /// The latest to sign in comes first.
    pub async fn people(&self) -> Result<Vec<Person>> {
        let cache = self.cache.catch_up().await?;
        let order = |person: &&Person| std::cmp::Reverse((person.identity.signed_in_at, person.id.clone()));
        Ok(cache.people.all().sorted_by_cached_key(order).cloned().collect())
    }

    /// Ends their sign-ins, share links and personal tokens. If the issuer still vouches for them, they can come back.
    pub async fn remove_person(&self, permit: &Permit, id: &str) -> Result<()> {
        let person = self.people().await?.into_iter().find(|person| person.id == id);
        let person =
            person.ok_or_else(|| Code::NotFound.with("nobody has this id").hint("GET /api/v1/people lists them"))?;
        self.store.remove_person(&person, &permit.caller.actor()).await?;
        self.cache.catch_up().await.map(drop)
    }
}
