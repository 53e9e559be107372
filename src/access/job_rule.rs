//! Which CI jobs a grant is for, by the claims of the ID tokens that their platform gives them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::oidc::{Claims, Issuer, audiences_of};
use crate::error::{Code, Result};

const MAX_CLAIMS: usize = 16;
const MAX_TEXT_BYTES: usize = 512;
/// The claims that say whose job it is, on GitHub and on GitLab. Anyone can run a job there with any audience and branch.
const OWNER_CLAIMS: [&str; 9] = [
    "sub",
    "repository",
    "repository_id",
    "repository_owner",
    "repository_owner_id",
    "project_path",
    "project_id",
    "namespace_path",
    "namespace_id",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRule {
    /// One of the server's `--job-issuer`.
    pub issuer: String,
    pub audience: String,
    /// Each must have this value. One that ends in `*` needs only to begin like it.
    pub claims: BTreeMap<String, String>,
}

impl JobRule {
    /// The rule as it is stored, if it is valid.
    pub(super) fn checked(self) -> Result<Self> {
        let Self { issuer, audience, claims } = self;
        let invalid = |detail: String| Err(Code::InvalidRequest.with(detail));
        let is_plain = |text: &String| (1..=MAX_TEXT_BYTES).contains(&text.len()) && !text.contains(char::is_control);
        let are_plain = [&issuer, &audience].into_iter().chain(claims.keys()).chain(claims.values()).all(is_plain);
        if claims.len() > MAX_CLAIMS || !are_plain {
            return invalid(format!(
                "a job's rule has at most {MAX_CLAIMS} claims, and each of its texts 1 to {MAX_TEXT_BYTES} bytes with \
                 no control character"
            ));
        }
        if let Some((name, _)) = claims.iter().find(|(_, wanted)| prefix_of(wanted).unwrap_or(wanted).contains('*')) {
            return invalid(format!("the claim {name} has a * before its end"));
        }
        if !claims.iter().any(|(name, wanted)| OWNER_CLAIMS.contains(&&**name) && has_one_owner(wanted)) {
            return invalid(format!(
                "this rule would let in strangers' jobs; give one of the claims {} a whole value, or one like acme/*",
                OWNER_CLAIMS.join(", ")
            ));
        }
        Ok(Self { issuer: Issuer::new(&issuer)?.url().to_owned(), audience, claims })
    }

    /// `claims` must have been verified by `issuer`.
    pub(super) fn admits(&self, issuer: &Issuer, claims: &Claims) -> bool {
        self.issuer == issuer.url()
            && audiences_of(claims).any(|audience| audience == self.audience)
            && self.claims.iter().all(|(name, wanted)| claims.get(name).is_some_and(|claim| matches(wanted, claim)))
    }
}

impl fmt::Display for JobRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job of {} for {} with", self.issuer, self.audience)?;
        self.claims.iter().try_for_each(|(name, wanted)| write!(f, " {name}={wanted}"))
    }
}

fn prefix_of(wanted: &str) -> Option<&str> {
    wanted.strip_suffix('*')
}

/// A slash ends the owner's name. `acme*` would also match `acme-lookalike`.
fn has_one_owner(wanted: &str) -> bool {
    prefix_of(wanted).is_none_or(|prefix| prefix.contains('/'))
}

fn matches(wanted: &str, claim: &Value) -> bool {
    match claim {
        Value::String(text) => prefix_of(wanted).map_or(text == wanted, |prefix| text.starts_with(prefix)),
        Value::Number(_) | Value::Bool(_) => matches(wanted, &claim.to_string().into()),
        Value::Array(items) => items.iter().any(|item| matches(wanted, item)),
        Value::Null | Value::Object(_) => false,
    }
}
