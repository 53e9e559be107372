//! One issuer's discovery document and signing keys, and the check of its tokens. Nothing is fetched until it is needed,
//! and the last good copy stays in use while the issuer is down.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::Timestamp;
use openidconnect::core::{CoreIdToken, CoreIdTokenVerifier, CoreJsonWebKeySet, CoreJwsSigningAlgorithm as Algorithm};
use openidconnect::http::header::{ACCEPT, CACHE_CONTROL};
use openidconnect::http::{HeaderMap, Request, StatusCode};
use openidconnect::url::Url;
use openidconnect::{
    AuthUrl, ClaimsVerificationError, ClientId, IssuerUrl, Nonce, SignatureVerificationError, TokenUrl,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::time::{Instant, sleep_until};

use super::http::Http;
use crate::error::{Code, Error, Result, root_cause};

/// Anyone can send a token that names an unknown key, so this bounds how often strangers can make the server ask.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(2);
/// A key that the issuer has withdrawn works for this long at most.
const MAX_KEY_AGE: Duration = Duration::from_mins(5);
/// How far the issuer's clock may be ahead of the server's.
const CLOCK_LEEWAY_SECONDS: i64 = 60;
const MAX_TOKEN_BYTES: usize = 256 << 10;
const ALGORITHMS: [Algorithm; 9] = [
    Algorithm::RsaSsaPkcs1V15Sha256,
    Algorithm::RsaSsaPkcs1V15Sha384,
    Algorithm::RsaSsaPkcs1V15Sha512,
    Algorithm::RsaSsaPssSha256,
    Algorithm::RsaSsaPssSha384,
    Algorithm::RsaSsaPssSha512,
    Algorithm::EcdsaP256Sha256,
    Algorithm::EcdsaP384Sha384,
    Algorithm::EdDsa,
];

pub type Claims = Map<String, Value>;

/// The issuers of CI jobs publish only the first two fields.
#[derive(Deserialize)]
pub struct Discovery {
    pub issuer: IssuerUrl,
    jwks_uri: String,
    pub authorization_endpoint: Option<AuthUrl>,
    pub token_endpoint: Option<TokenUrl>,
    pub userinfo_endpoint: Option<String>,
    #[serde(default)]
    pub scopes_supported: Vec<String>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
}

pub struct Published {
    pub discovery: Discovery,
    keys: CoreJsonWebKeySet,
    asked_at: Instant,
    fresh_for: Duration,
}

pub struct Issuer {
    /// Without a slash at its end.
    url: String,
    pub(super) http: Http,
    published: parking_lot::Mutex<Option<Arc<Published>>>,
    /// Why the last fetch failed, and when.
    failure: parking_lot::Mutex<Option<(Error, Instant)>>,
    /// The earliest time of the next fetch. Whoever holds the lock does the fetching.
    turn: Arc<Mutex<Instant>>,
}

impl Issuer {
    /// Checks the URL, and dials nothing.
    pub fn new(url: &str) -> Result<Arc<Self>> {
        let invalid = |fault: &str| Code::InvalidRequest.with(format!("bad issuer: {fault}"));
        let parsed = Url::parse(url).map_err(|error| invalid(&error.to_string()))?;
        let http = Http::new(parsed.clone());
        if !http.allows(&parsed) {
            return Err(invalid("its URL must begin with https, unless it is on loopback"));
        }
        if url.contains(['?', '#']) || parsed.authority().contains('@') {
            return Err(invalid("its URL must have no user, query or fragment"));
        }
        Ok(Arc::new(Self {
            url: url.trim_end_matches('/').to_owned(),
            http,
            published: parking_lot::Mutex::default(),
            failure: parking_lot::Mutex::default(),
            turn: Arc::new(Mutex::new(Instant::now())),
        }))
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The claims of a token that this issuer signed for one of the audiences, and that is valid now. The error is
    /// [`Code::Unauthorized`] for a bad token, and [`Code::Unavailable`] if the keys to judge it cannot be had.
    pub async fn verify(self: &Arc<Self>, jwt: &str, audiences: &[&str]) -> Result<Claims> {
        let arrived_at = Instant::now();
        let claims = unverified_claims(jwt).ok_or_else(|| refusal("it is not a JWT"))?;
        let token: CoreIdToken = jwt.parse().map_err(|error| refusal(&format!("it is malformed: {error}")))?;
        if !audiences_of(&claims).any(|audience| audiences.contains(&audience)) {
            return Err(refusal("it is for another audience"));
        }
        let latest_start = Timestamp::now().as_second() + CLOCK_LEEWAY_SECONDS;
        if claims.get("nbf").is_some_and(|start| start.as_f64().is_none_or(|start| start > latest_start as f64)) {
            return Err(refusal("it is not valid yet"));
        }
        let mut verdict = self.published().await?.check(&token);
        // A key that has no id is replaced without notice, so a wrong signature may also mean a new key.
        if let Err(ClaimsVerificationError::SignatureVerification(
            SignatureVerificationError::NoMatchingKey | SignatureVerificationError::CryptoError(_),
        )) = verdict
        {
            verdict = self.published_since(arrived_at).await?.check(&token);
        }
        verdict.map(|()| claims).map_err(|error| match error {
            ClaimsVerificationError::Expired(_) => refusal("it has expired").curable(),
            ClaimsVerificationError::InvalidIssuer(_) => refusal("it is from another issuer"),
            ClaimsVerificationError::SignatureVerification(_) => refusal("its signature is not by a key of the issuer"),
            other => refusal(&other.to_string()),
        })
    }

    pub(super) async fn published(self: &Arc<Self>) -> Result<Arc<Published>> {
        let now = Instant::now();
        let cached = self.published.lock().clone();
        let Some(cached) = cached else { return self.published_since(now).await };
        if now < cached.asked_at + cached.fresh_for {
            return Ok(cached);
        }
        if self.failure.lock().is_none() {
            // The fetch logs its own failure.
            return Ok(self.published_since(now).await.unwrap_or(cached));
        }
        // During an outage nobody waits for the next try.
        if let Ok(turn) = self.turn.clone().try_lock_owned() {
            tokio::spawn(self.clone().fetch_in_turn(turn));
        }
        Ok(cached)
    }

    /// What the issuer published at `time` or later. Concurrent callers share one fetch.
    async fn published_since(self: &Arc<Self>, time: Instant) -> Result<Arc<Published>> {
        let turn = self.turn.clone().lock_owned().await;
        if let Some(published) = self.published.lock().clone().filter(|published| published.asked_at >= time) {
            return Ok(published);
        }
        if let Some((error, _)) = self.failure.lock().clone().filter(|(_, failed_at)| *failed_at >= time) {
            return Err(error);
        }
        // A task of its own, so that a caller who hangs up cannot cut the fetch short and escape the interval.
        tokio::spawn(self.clone().fetch_in_turn(turn)).await?
    }

    async fn fetch_in_turn(self: Arc<Self>, mut turn: OwnedMutexGuard<Instant>) -> Result<Arc<Published>> {
        sleep_until(*turn).await;
        let fetched = self.fetch().await.map(Arc::new);
        *turn = Instant::now() + MIN_FETCH_INTERVAL;
        let failure = fetched.as_ref().err().map(|error| (error.clone(), Instant::now()));
        let was_failing = std::mem::replace(&mut *self.failure.lock(), failure).is_some();
        match &fetched {
            Ok(published) => *self.published.lock() = Some(published.clone()),
            Err(error) if !was_failing => tracing::warn!(issuer = self.url, %error, "cannot read the issuer's keys"),
            Err(_) => {}
        }
        fetched
    }

    async fn fetch(&self) -> Result<Published> {
        let asked_at = Instant::now();
        let (discovery, _) = self.get::<Discovery>(&format!("{}/.well-known/openid-configuration", self.url)).await?;
        if discovery.issuer.trim_end_matches('/') != self.url {
            let detail = format!("the issuer {} calls itself {:.200}; use that URL", self.url, *discovery.issuer);
            return Err(Code::Unavailable.with(detail));
        }
        let (keys, headers) = self.get(&discovery.jwks_uri).await?;
        let fresh_for = max_age(&headers).unwrap_or(MAX_KEY_AGE).clamp(MIN_FETCH_INTERVAL, MAX_KEY_AGE);
        Ok(Published { discovery, keys, asked_at, fresh_for })
    }

    /// The errors repeat nothing of the answer but its status, since strangers read them.
    async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<(T, HeaderMap)> {
        let failed = |fault: String| Code::Unavailable.with(format!("the issuer's {url:.200} {fault}"));
        let request = Request::get(url).header(ACCEPT, "application/json, application/jwk-set+json").body(Vec::new());
        let request = request.map_err(|error| failed(format!("is no URL: {}", root_cause(&error))))?;
        let (head, body) = self.http.send(request).await?.into_parts();
        if head.status != StatusCode::OK {
            return Err(failed(format!("answers {}", head.status)));
        }
        let value = serde_json::from_slice(&body).map_err(|_| failed("is not what OpenID Connect defines".into()))?;
        Ok((value, head.headers))
    }
}

impl Published {
    /// Checks the issuer, the signature and the expiry.
    fn check(&self, token: &CoreIdToken) -> Result<(), ClaimsVerificationError> {
        let issuer = self.discovery.issuer.clone();
        let verifier = CoreIdTokenVerifier::new_public_client(ClientId::new(String::new()), issuer, self.keys.clone())
            .require_audience_match(false)
            .set_allowed_algs(ALGORITHMS);
        token.claims(&verifier, |_: Option<&Nonce>| Ok(())).map(drop)
    }
}

/// What a JWT says, which anyone may have written. It serves to choose the issuer that must verify it.
pub fn unverified_claims(jwt: &str) -> Option<Claims> {
    let payload = jwt.split('.').nth(1).filter(|_| jwt.len() <= MAX_TOKEN_BYTES)?;
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(payload.trim_end_matches('=')).ok()?).ok()
}

pub fn audiences_of(claims: &Claims) -> impl Iterator<Item = &str> {
    strings_in(claims.get("aud"))
}

/// The strings of a claim that is one string or a list.
pub fn strings_in(claim: Option<&Value>) -> impl Iterator<Item = &str> {
    let values = claim.map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
    values.into_iter().flatten().filter_map(Value::as_str)
}

fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let mut directives = headers.get(CACHE_CONTROL)?.to_str().ok()?.split(',');
    directives.find_map(|directive| directive.trim().strip_prefix("max-age=")?.parse().ok()).map(Duration::from_secs)
}

pub fn refusal(reason: &str) -> Error {
    Code::Unauthorized.with(format!("the ID token is refused: {reason:.200}"))
}
