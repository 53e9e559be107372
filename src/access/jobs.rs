//! CI jobs, which present their platform's ID token in place of a stored secret. Nothing is stored about a job.

use std::sync::Arc;

use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::oidc::{Claims, Issuer, audiences_of, unverified_claims};
use super::secret::digest_of;
use super::{Access, Caller, Grant, Member, Rights, Terms};
use crate::error::{Code, Result};
use crate::store::{Actor, ActorKind, short_id};

const KEY_PREFIX: &str = "job:";
const MAX_NAME_CHARS: usize = 256;
/// The claims by which GitHub and GitLab number a run.
const RUN_CLAIMS: [&str; 2] = ["run_id", "job_id"];

#[derive(Args)]
pub struct JobOptions {
    /// A CI platform whose ID tokens grants may accept, such as https://token.actions.githubusercontent.com; several may
    /// be given
    #[arg(long, env = "TRACEDOCK_JOB_ISSUER", value_delimiter = ',', value_name = "URL")]
    job_issuer: Vec<String>,
}

/// The server dials only these for keys, whatever a token or a grant names.
pub struct JobIssuers(Vec<Arc<Issuer>>);

impl JobIssuers {
    pub fn new(options: &JobOptions) -> Result<Self> {
        let urls = options.job_issuer.iter().map(|url| url.trim()).filter(|url| !url.is_empty());
        urls.map(Issuer::new).try_collect().map(Self)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The error has this `code`.
    pub fn find(&self, url: &str, code: Code) -> Result<&Arc<Issuer>> {
        let issuer = self.0.iter().find(|issuer| issuer.url() == url.trim_end_matches('/'));
        issuer
            .ok_or_else(|| code.with(format!("the issuer {:?} is not one of the server's --job-issuer", shorten(url))))
    }
}

impl Access {
    /// `None` if the secret is no ID token, or the server needs no secret.
    pub(super) async fn job(&self, secret: &str) -> Result<Option<Caller>> {
        let Some(said) = unverified_claims(secret).filter(|_| !self.cache.get().is_open) else { return Ok(None) };
        let issuer = self.job_issuers.find(text_of(&said, "iss").unwrap_or_default(), Code::Unauthorized)?;
        // Each rule has an audience of its own, and checks it.
        let claims = issuer.verify(secret, &audiences_of(&said).collect_vec()).await?;
        let is_for_job = |grant: &&Grant| matches!(&grant.terms, Terms::Job { job, .. } if job.admits(issuer, &claims));
        let mut cache = self.cache.get();
        if !cache.grants.iter().any(|grant| is_for_job(&grant)) {
            cache = self.cache.catch_up().await?;
        }
        let grants = cache.grants.iter().filter(is_for_job).collect_vec();
        let subject = text_of(&claims, "sub").unwrap_or_default();
        let name = shorten(subject);
        if grants.is_empty() {
            let audience = shorten(&audiences_of(&claims).join(" "));
            return Err(Code::Unauthorized.with(format!(
                "no grant is for the job {name:?} with the audience {audience:?}; `tracedock grant add` makes one"
            )));
        }
        let run = RUN_CLAIMS.iter().find_map(|claim| text_of(&claims, claim)).map(shorten);
        let identity = digest_of(&format!("{} {subject}", issuer.url()));
        let grant_ids = grants.iter().map(|grant| &grant.id).join(",");
        let expires_at = claims.get("exp").and_then(Value::as_i64);
        Ok(Some(Caller::Member(Arc::new(Member {
            key: format!("{KEY_PREFIX}{}:{grant_ids}", short_id(&identity)),
            actor: Actor { kind: ActorKind::Job, name, id: run },
            rights: Grant::rights_of_all(grants),
            expires_at: expires_at.and_then(|seconds| Timestamp::from_second(seconds).ok()),
        }))))
    }
}

/// What the job with this key may do now. The key lists the grants that let it in, so its share links outlast its token and
/// end with those.
pub(super) fn rights_of_job(key: &str, grants: &[Grant]) -> Option<Rights> {
    let key = JobKey::parse(key)?;
    Some(Grant::rights_of_all(grants.iter().filter(|grant| key.has(grant))))
}

pub(super) struct JobKey<'a> {
    /// A digest of the issuer and the subject.
    identity: &'a str,
    grant_ids: &'a str,
}

impl<'a> JobKey<'a> {
    /// `None` for the key of a token or a person.
    pub fn parse(key: &'a str) -> Option<Self> {
        let (identity, grant_ids) = key.strip_prefix(KEY_PREFIX)?.split_once(':')?;
        Some(Self { identity, grant_ids })
    }

    fn has(&self, grant: &Grant) -> bool {
        self.grant_ids.split(',').contains(&&*grant.id)
    }

    /// Whether this job manages the share links that were made with the key `maker`. Jobs that differ in trust may share a
    /// subject, so it needs each of the maker's grants that still exists.
    pub fn succeeds(&self, maker: &str, grants: &[Grant]) -> bool {
        JobKey::parse(maker).is_some_and(|maker| {
            maker.identity == self.identity && grants.iter().all(|grant| !maker.has(grant) || self.has(grant))
        })
    }
}

fn text_of<'a>(claims: &'a Claims, name: &str) -> Option<&'a str> {
    claims.get(name)?.as_str()
}

fn shorten(text: &str) -> String {
    text.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect()
}
