//! Personal tokens. A person who is signed in approves one and gets a code, which `tracedock login` exchanges for it.
//!
//! A token holds the scopes and the projects that were approved. What it may do is that, cut down to what its owner has
//! at the time.

use std::collections::BTreeSet;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use serde::{Deserialize, Serialize};
use tracedock_client::api::{CodeExchange, Login};
use tracedock_model::{Project, Projects};
use utoipa::ToSchema;

use super::secret::{digest_of, new_secret};
use super::token::{PERSONAL_PREFIX, own_rights};
use super::{Access, Caller, Member, NewToken, Rights, Scope, Token};
use crate::error::{Code, Error, Result};
use crate::store::{Exchange, LoginCode, Person, TokenRow, short_id};

const CODE_PREFIX: &str = "tdl_";
const CODE_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const DAY_SECONDS: u64 = 24 * 3600;
const DEFAULT_DAYS: u64 = 30;
const MAX_DAYS: u64 = 90;
const MAX_TOKENS_PER_PERSON: usize = 50;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LoginRequest {
    /// The PKCE challenge: the SHA-256 of the verifier, in base64url with no padding.
    challenge: String,
    name: String,
    /// If there are none, all of the person's but `admin`.
    #[serde(default)]
    #[schema(value_type = Vec<Scope>)]
    scopes: BTreeSet<Scope>,
    /// All of the person's if there are none.
    #[serde(default)]
    projects: Vec<Project>,
    /// 30 days if not given, and at most 90.
    #[schema(minimum = 1)]
    expires_in_seconds: Option<u64>,
}

/// The token that a code stands for.
#[derive(Serialize, Deserialize)]
struct Approved {
    name: String,
    scopes: BTreeSet<Scope>,
    projects: Projects,
    lifetime: Duration,
}

impl Approved {
    fn row(&self, digest: String) -> Result<TokenRow> {
        let Self { name, scopes, projects, lifetime } = self;
        NewToken { name: name.clone(), scopes: scopes.clone(), projects: projects.clone(), expires_in: Some(*lifetime) }
            .into_row(digest)
    }
}

pub fn personal_lifetime(seconds: Option<u64>) -> Result<Duration> {
    let seconds = seconds.unwrap_or(DEFAULT_DAYS * DAY_SECONDS);
    if !(1..=MAX_DAYS * DAY_SECONDS).contains(&seconds) {
        return Err(Code::InvalidRequest.with(format!("a personal token lasts from 1 second to {MAX_DAYS} days")));
    }
    Ok(Duration::from_secs(seconds))
}

fn too_many_tokens() -> Error {
    Code::Conflict.with(format!("you have {MAX_TOKENS_PER_PERSON} personal tokens; revoke some on the page /login"))
}

impl Access {
    /// Gives a code for the token, and the time at which the code ends.
    pub async fn approve_login(&self, caller: &Caller, request: LoginRequest) -> Result<(String, Timestamp)> {
        let Some(person) = caller.member().filter(|member| !member.is_personal_token()).and_then(Member::person) else {
            return Err(Code::Forbidden.with("only a person who is signed in on the page can approve a login"));
        };
        let LoginRequest { challenge, name, scopes, projects, expires_in_seconds } = request;
        if !BASE64_URL_SAFE_NO_PAD.decode(&challenge).is_ok_and(|bytes| bytes.len() == SHA256_OUTPUT_LEN) {
            return Err(Code::InvalidRequest.with("the challenge must be a SHA-256 in base64url with no padding"));
        }
        let (scopes, projects) = self.narrow_to_owner(caller, scopes, projects).await?;
        let approved = Approved { name, scopes, projects, lifetime: personal_lifetime(expires_in_seconds)? };
        // What the exchange would refuse is refused here, where the person is looking.
        approved.row(String::new())?;
        if self.personal_rows(caller).await?.len() >= MAX_TOKENS_PER_PERSON {
            return Err(too_many_tokens());
        }
        let code = new_secret(CODE_PREFIX)?;
        let terms = serde_json::to_string(&approved).expect("the terms are plain data");
        let row = LoginCode { digest: digest_of(&code), person: person.to_owned(), challenge, terms };
        let expires_at = Timestamp::now() + CODE_LIFETIME;
        self.store.add_login_code(&row, expires_at).await.map(|()| (code, expires_at))
    }

    /// Fills in what was not asked for, and refuses what the person lacks.
    async fn narrow_to_owner(
        &self,
        owner: &Caller,
        mut scopes: BTreeSet<Scope>,
        asked: Vec<Project>,
    ) -> Result<(BTreeSet<Scope>, Projects)> {
        let rights = owner.rights();
        let own = rights.member_of();
        if own.is_empty() {
            return Err(owner.refusal(Scope::Read, ""));
        }
        let existing = &self.cache.catch_up().await?.settings;
        if let Some(project) = asked.iter().find(|project| !own.contains(project) || !existing.contains_key(*project)) {
            return Err(Code::Forbidden.with(format!("you have no project {project}; yours are {own}")));
        }
        let projects = if asked.is_empty() { own } else { asked.into_iter().collect() };
        let holds = |scope: &Scope| !rights.projects(*scope).intersection(&projects).is_empty();
        if let Some(scope) = scopes.iter().find(|scope| !holds(scope)) {
            return Err(owner.refusal(*scope, &format!(" in {projects}")));
        }
        if scopes.is_empty() {
            // An admin can make tokens and grants that outlast this one, so that scope has to be asked for.
            scopes = rights.scopes().filter(|scope| *scope != Scope::Admin && holds(scope)).collect();
        }
        let projects = Rights::new(&scopes, &projects).intersection(rights).member_of();
        Ok((scopes, projects))
    }

    /// Anyone may ask, so nothing is written until both the code and the verifier have proved right.
    pub async fn finish_login(&self, CodeExchange { code, verifier }: CodeExchange) -> Result<Login> {
        let unknown = || {
            let detail =
                "the code is unknown, used or expired, or was made for another login; run `tracedock login` again";
            Code::InvalidRequest.with(detail)
        };
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()));
        let code = self.store.login_code(&digest_of(&code)).await?;
        let code = code.filter(|code| code.challenge == challenge).ok_or_else(unknown)?;
        let approved: Approved = serde_json::from_str(&code.terms).map_err(|_| unknown())?;
        let owner = self.cache.catch_up().await?.people.member(&Person::key_of(&code.person), None);
        let owner = owner.ok_or_else(unknown)?.actor;

        let secret = new_secret(PERSONAL_PREFIX)?;
        let mut row = approved.row(digest_of(&secret))?;
        row.person = Some(code.person.clone());
        row.person_name = Some(owner.name.clone());
        match self.store.exchange_login_code(&code, &row, MAX_TOKENS_PER_PERSON as i64, &owner).await? {
            Exchange::Made => {}
            Exchange::CodeIsUsed => return Err(unknown()),
            Exchange::TooManyTokens => return Err(too_many_tokens()),
        }
        tracing::info!(token = short_id(&row.digest), person = ?owner.name, "personal token created");
        Ok(Login { secret, person: owner.name, expires_at: row.created_at + approved.lifetime })
    }

    /// The caller's own working tokens, oldest first.
    pub async fn personal_tokens(&self, caller: &Caller) -> Result<Vec<Token>> {
        // A database that takes no writes can still give the list.
        self.last_uses.write(&self.store, SignedDuration::ZERO).await.ok();
        Ok(self.personal_rows(caller).await?.iter().map(Token::from).collect())
    }

    pub async fn revoke_personal_token(&self, caller: &Caller, id: &str) -> Result<()> {
        let row = self.personal_rows(caller).await?.into_iter().find(|row| short_id(&row.digest) == id);
        let missing = || {
            Code::NotFound
                .with("you have no personal token with this id")
                .hint("GET /api/v1/personal-tokens lists them")
        };
        self.store.revoke_token(&row.ok_or_else(missing)?, &caller.actor()).await?;
        tracing::info!(token = id, "personal token revoked");
        self.cache.catch_up().await.map(drop)
    }

    /// A token that was narrowed reaches none that is wider, since those would name its owner's other projects.
    async fn personal_rows(&self, caller: &Caller) -> Result<Vec<TokenRow>> {
        let Some(member) = caller.member().filter(|member| member.person().is_some()) else { return Ok(Vec::new()) };
        let mut rows = self.store.tokens().await?;
        rows.retain(|row| row.person.as_deref() == member.person());
        if member.is_personal_token() {
            let reach = rows.iter().find(|row| row.digest == member.key).map(own_rights).unwrap_or_default();
            rows.retain(|row| reach.covers(&own_rights(row)));
        }
        Ok(rows)
    }
}
