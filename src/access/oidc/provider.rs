//! The provider with which people sign in, by the authorization code flow with PKCE.

use std::sync::Arc;

use clap::Args;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreJsonWebKeySet};
use openidconnect::http::header::{ACCEPT, AUTHORIZATION};
use openidconnect::http::{Request, StatusCode};
use openidconnect::url::Url;
use openidconnect::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope, TokenResponse,
};

use super::identity::{identity_of, is_complete};
use super::issuer::{Claims, Discovery, Issuer, audiences_of, refusal};
use crate::access::secret::{digest_of, new_secret};
use crate::error::{Code, Error, Result};
use crate::store::Identity;

#[derive(Args)]
#[command(next_help_heading = "Signing in")]
pub struct ProviderOptions {
    /// Let people sign in with this OpenID Connect provider; `tracedock grant` gives them roles
    #[arg(long, env = "TRACEDOCK_OIDC_ISSUER", value_name = "URL")]
    #[arg(requires_all = ["oidc_client_id", "oidc_client_secret"])]
    oidc_issuer: Option<String>,

    /// The id under which the provider knows this server
    #[arg(long, env = "TRACEDOCK_OIDC_CLIENT_ID", requires = "oidc_issuer", value_name = "ID")]
    oidc_client_id: Option<String>,

    /// The secret that goes with that id. Prefer the variable: `ps` shows flags
    #[arg(long, env = "TRACEDOCK_OIDC_CLIENT_SECRET", value_name = "SECRET")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    oidc_client_secret: Option<String>,

    /// The claim that lists a person's groups
    #[arg(long, env = "TRACEDOCK_OIDC_GROUPS_CLAIM", default_value = "groups", value_name = "NAME")]
    oidc_groups_claim: String,

    /// The scopes to ask for besides openid [default: email,profile, and groups if the provider lists it]
    #[arg(long, env = "TRACEDOCK_OIDC_SCOPES", value_delimiter = ',', value_name = "SCOPES")]
    oidc_scopes: Vec<String>,
}

pub struct Provider {
    issuer: Arc<Issuer>,
    client_id: ClientId,
    client_secret: ClientSecret,
    groups_claim: String,
    /// Empty for the default.
    scopes: Vec<String>,
}

/// One attempt to sign in. Its state, nonce and PKCE verifier all follow from a secret that only the browser keeps, so
/// the server stores nothing and any other can finish it.
pub struct Attempt {
    pub secret: String,
    pub callback: Url,
}

impl Attempt {
    pub fn new(callback: Url) -> Result<Self> {
        Ok(Self { secret: new_secret("")?, callback })
    }

    pub fn state(&self) -> String {
        self.derive("state")
    }

    fn nonce(&self) -> String {
        self.derive("nonce")
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }

    fn derive(&self, purpose: &str) -> String {
        digest_of(&format!("{purpose} {}", self.secret))
    }
}

impl Provider {
    /// `None` if no issuer is configured. It dials nothing.
    pub fn new(options: ProviderOptions) -> Result<Option<Self>> {
        let Some(url) = options.oidc_issuer else { return Ok(None) };
        Ok(Some(Self {
            issuer: Issuer::new(&url)?,
            client_id: ClientId::new(options.oidc_client_id.unwrap_or_default()),
            client_secret: ClientSecret::new(options.oidc_client_secret.unwrap_or_default().trim().to_owned()),
            groups_claim: options.oidc_groups_claim,
            scopes: options.oidc_scopes,
        }))
    }

    /// Where to send the browser.
    pub async fn authorization_url(&self, attempt: &Attempt) -> Result<Url> {
        let published = self.issuer.published().await?;
        let discovery = &published.discovery;
        let endpoint = discovery.authorization_endpoint.clone().filter(|url| self.issuer.http.allows(url.url()));
        let client = self.client(discovery, attempt).set_auth_uri(endpoint.ok_or_else(|| lacks("authorization"))?);
        let state = CsrfToken::new(attempt.state());
        let nonce = Nonce::new(attempt.nonce());
        let (url, ..) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, move || state, move || nonce)
            .add_scopes(self.scopes(discovery).into_iter().map(Scope::new))
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&attempt.verifier()))
            .url();
        Ok(url)
    }

    /// Whom the provider vouches for, given the code that the browser came back with.
    pub async fn identity(&self, attempt: &Attempt, code: String) -> Result<Identity> {
        let published = self.issuer.published().await?;
        let discovery = &published.discovery;
        let (id_token, access_token) = self.exchange(discovery, attempt, code).await?;
        let claims = self.issuer.verify(&id_token, &[&self.client_id]).await?;
        let text = |name| claims.get(name).and_then(|value| value.as_str());
        if text("nonce") != Some(&attempt.nonce()) {
            return Err(refusal("it is from another attempt to sign in"));
        }
        if text("azp").map_or(audiences_of(&claims).count() > 1, |party| party != *self.client_id) {
            return Err(refusal("it was issued to another client"));
        }
        let userinfo = match &discovery.userinfo_endpoint {
            Some(url) if !is_complete(&claims, &self.groups_claim) => Some(self.userinfo(url, &access_token).await?),
            _ => None,
        };
        identity_of(&claims, userinfo.as_ref(), &self.groups_claim)
    }

    /// Gives the ID token, which is not yet verified, and the access token.
    async fn exchange(&self, discovery: &Discovery, attempt: &Attempt, code: String) -> Result<(String, AccessToken)> {
        let endpoint = discovery.token_endpoint.clone().ok_or_else(|| lacks("token"))?;
        let client = self.client(discovery, attempt).set_token_uri(endpoint);
        let request = client.exchange_code(AuthorizationCode::new(code)).set_pkce_verifier(attempt.verifier());
        let tokens = request.request_async(&self.issuer.http).await.map_err(|error| match error {
            RequestTokenError::Request(error) => error,
            RequestTokenError::ServerResponse(answer) => {
                Code::Unauthorized.with(format!("the provider refuses the code: {:.200}", answer.to_string()))
            }
            // A parser's message may quote a token.
            _ => Code::Unavailable.with("the provider's token endpoint gave no answer that can be read"),
        })?;
        let id_token = tokens.id_token().ok_or_else(|| Code::Unavailable.with("the provider sent no ID token"))?;
        Ok((id_token.to_string(), tokens.access_token().clone()))
    }

    /// A failure fails the sign-in, since going on without the groups would silently take away the person's roles.
    async fn userinfo(&self, url: &str, token: &AccessToken) -> Result<Claims> {
        let failed = |fault: &str| Code::Unavailable.with(format!("the provider's userinfo endpoint {fault}"));
        let bearer = format!("Bearer {}", token.secret());
        let request = Request::get(url).header(ACCEPT, "application/json").header(AUTHORIZATION, bearer);
        let answer = self.issuer.http.send(request.body(Vec::new()).map_err(|_| failed("cannot be asked"))?).await?;
        if answer.status() != StatusCode::OK {
            return Err(failed(&format!("answers {}", answer.status())));
        }
        serde_json::from_slice(answer.body()).map_err(|_| failed("must answer with plain JSON"))
    }

    fn client(&self, discovery: &Discovery, attempt: &Attempt) -> CoreClient {
        let takes = |method: &str| discovery.token_endpoint_auth_methods_supported.iter().any(|it| it == method);
        let is_in_body = takes("client_secret_post") && !takes("client_secret_basic");
        // It needs no keys, since `Issuer` verifies the tokens.
        CoreClient::new(self.client_id.clone(), discovery.issuer.clone(), CoreJsonWebKeySet::default())
            .set_client_secret(self.client_secret.clone())
            .set_auth_type(if is_in_body { AuthType::RequestBody } else { AuthType::BasicAuth })
            .set_redirect_uri(RedirectUrl::from_url(attempt.callback.clone()))
    }

    fn scopes(&self, discovery: &Discovery) -> Vec<String> {
        if !self.scopes.is_empty() {
            return self.scopes.iter().filter(|scope| *scope != "openid").cloned().collect();
        }
        // Some providers send groups only for this scope, and others refuse a scope that they do not know.
        let groups = discovery.scopes_supported.iter().map(String::as_str).find(|scope| *scope == "groups");
        ["email", "profile"].into_iter().chain(groups).map(str::to_owned).collect()
    }
}

fn lacks(endpoint: &str) -> Error {
    Code::Unavailable.with(format!("the issuer names no {endpoint} endpoint with https, so nobody can sign in with it"))
}
