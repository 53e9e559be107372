//! Reads who someone is from the claims of their ID token and of the userinfo endpoint.

use std::collections::BTreeSet;
use std::iter;

use jiff::Timestamp;
use serde_json::Value;

use super::issuer::{Claims, strings_in};
use crate::access::grant::is_grantee;
use crate::error::{Code, Result};
use crate::store::Identity;

const MAX_GROUPS: usize = 1000;
const MAX_USERNAME_CHARS: usize = 64;

/// Whether the userinfo endpoint has nothing to add.
pub fn is_complete(id_token: &Claims, groups_claim: &str) -> bool {
    verified_email(id_token).is_some() && id_token.contains_key(groups_claim)
}

/// Where both have a claim, the ID token's counts.
pub fn identity_of(id_token: &Claims, userinfo: Option<&Claims>, groups_claim: &str) -> Result<Identity> {
    let refusal = |reason: &str| Code::Unauthorized.with(format!("the provider's answer is refused: {reason}"));
    let subject = text(id_token, "sub").filter(|subject| is_grantee(subject));
    let subject = subject.ok_or_else(|| refusal("its subject is empty, too long or has a control character"))?;
    if userinfo.is_some_and(|userinfo| text(userinfo, "sub") != Some(subject)) {
        return Err(refusal("its userinfo is about someone else"));
    }
    let sources = || iter::once(id_token).chain(userinfo);
    let groups = strings_in(sources().find_map(|claims| claims.get(groups_claim)));
    let groups: BTreeSet<_> = groups.filter(|group| is_grantee(group)).map(str::to_owned).collect();
    if groups.len() > MAX_GROUPS {
        return Err(refusal(&format!("it names {} groups, and the limit is {MAX_GROUPS}", groups.len())));
    }
    let mut names = ["preferred_username", "email", "name"].into_iter();
    let username = names.find_map(|name| sources().find_map(|claims| text(claims, name))).unwrap_or(subject);
    Ok(Identity {
        issuer: text(id_token, "iss").unwrap_or_default().to_owned(),
        subject: subject.to_owned(),
        email: sources().find_map(verified_email),
        username: username.chars().filter(|c| !c.is_control()).take(MAX_USERNAME_CHARS).collect(),
        groups,
        signed_in_at: Timestamp::now(),
    })
}

/// An address counts only if the same answer says that it is verified, since many providers let people type any. Entra
/// ID sends no `email_verified`, and has the optional claim `xms_edov` for this.
fn verified_email(claims: &Claims) -> Option<String> {
    let verdict = claims.get("email_verified").or_else(|| claims.get("xms_edov"))?;
    let is_verified = verdict.as_bool() == Some(true) || verdict.as_str() == Some("true");
    text(claims, "email").filter(|email| is_verified && is_grantee(email)).map(str::to_ascii_lowercase)
}

fn text<'a>(claims: &'a Claims, name: &str) -> Option<&'a str> {
    claims.get(name).and_then(Value::as_str).filter(|text| !text.is_empty())
}
