//! A small OpenID provider on loopback. It checks what a real one checks, and signs whatever a test tells it to.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use reqwest::Url;
use reqwest::header::HeaderMap;
use ring::digest::{SHA256, digest};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub const CLIENT_ID: &str = "tracedock";
pub const CLIENT_SECRET: &str = "the-secret-of-the-client";

/// It stops when dropped.
pub struct Provider {
    /// The issuer.
    pub url: String,
    settings: Shared,
    _runtime: Runtime,
}

type Shared = Arc<Mutex<Settings>>;

pub struct Settings {
    /// The discovery document.
    pub discovery: Value,
    /// Those that it publishes. The last one signs.
    pub keys: Vec<Key>,
    /// The `Cache-Control` of the keys.
    pub cache_control: &'static str,
    /// Whether it answers everything with 503.
    pub is_down: bool,
    /// The path of each request so far.
    pub requests: Vec<String>,
    /// By their codes, which also serve as access tokens.
    approvals: HashMap<String, Approval>,
}

struct Approval {
    /// The parameters of the authorization request. They are taken when the code is used.
    asked: Option<HashMap<String, String>>,
    id_token: String,
    userinfo: Value,
}

pub struct Key {
    pub id: String,
    pair: EcdsaKeyPair,
}

impl Key {
    pub fn new(id: &str) -> Self {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &random).unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, document.as_ref(), &random).unwrap();
        Self { id: id.to_owned(), pair }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let header = json!({"alg": "ES256", "typ": "JWT", "kid": self.id});
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        format!("{message}.{}", encode(self.pair.sign(&SystemRandom::new(), message.as_bytes()).unwrap()))
    }

    fn public(&self) -> Value {
        let (x, y) = self.pair.public_key().as_ref()[1..].split_at(32);
        json!({"kty": "EC", "crv": "P-256", "use": "sig", "kid": self.id, "x": encode(x), "y": encode(y)})
    }
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Provider {
    pub fn start() -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let settings = Arc::new(Mutex::new(Settings {
            discovery: json!({
                "issuer": url,
                "jwks_uri": format!("{url}/keys"),
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "userinfo_endpoint": format!("{url}/userinfo"),
            }),
            keys: vec![Key::new("first")],
            cache_control: "public",
            is_down: false,
            requests: Vec::new(),
            approvals: HashMap::new(),
        }));
        let discovery = async |State(settings): State<Shared>| Json(settings.lock().unwrap().discovery.clone());
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(discovery))
            .route("/keys", get(keys))
            .route("/token", post(token))
            .route("/userinfo", get(userinfo))
            .layer(from_fn_with_state(settings.clone(), record))
            .with_state(settings.clone());
        runtime.spawn(async { axum::serve(listener, router).await });
        Self { url, settings, _runtime: runtime }
    }

    pub fn settings(&self) -> MutexGuard<'_, Settings> {
        self.settings.lock().unwrap()
    }

    /// How often its keys have been asked for.
    pub fn key_fetches(&self) -> usize {
        self.settings().requests.iter().filter(|path| *path == "/keys").count()
    }

    /// The claims of a valid token for [`CLIENT_ID`], with `changes` put over them.
    pub fn claims(&self, changes: &Value) -> Value {
        let now = jiff::Timestamp::now().as_second();
        let mut claims = json!({"iss": self.url, "sub": "subject", "aud": CLIENT_ID, "iat": now, "exp": now + 600});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        claims
    }

    /// Signs exactly these claims with the newest key.
    pub fn sign(&self, claims: &Value) -> String {
        self.settings().keys.last().unwrap().sign(claims)
    }

    /// A token for the attempt to sign in that has this nonce, unless `changes` name another.
    pub fn id_token(&self, changes: &Value, nonce: &str) -> String {
        let mut claims = self.claims(changes);
        claims.as_object_mut().unwrap().entry("nonce").or_insert(nonce.into());
        self.sign(&claims)
    }

    /// Plays the person who approves the authorization request at `url`, and gives the URL to which their browser
    /// returns. `id_token` makes the token from the request's nonce.
    pub fn approve(&self, url: &str, id_token: impl FnOnce(&str) -> String, userinfo: Value) -> Url {
        assert!(url.starts_with(&format!("{}/authorize?", self.url)), "{url}");
        let asked: HashMap<_, _> = Url::parse(url).unwrap().query_pairs().into_owned().collect();
        let fixed = ["response_type", "client_id", "code_challenge_method"].map(|name| asked[name].as_str());
        assert_eq!(fixed, ["code", CLIENT_ID, "S256"]);
        let code = uuid::Uuid::new_v4().to_string();
        let back = Url::parse_with_params(&asked["redirect_uri"], [("code", &code), ("state", &asked["state"])]);
        let id_token = id_token(&asked["nonce"]);
        self.settings().approvals.insert(code, Approval { asked: Some(asked), id_token, userinfo });
        back.unwrap()
    }
}

async fn record(State(settings): State<Shared>, request: Request, next: Next) -> Response {
    settings.lock().unwrap().requests.push(request.uri().path().to_owned());
    let is_down = settings.lock().unwrap().is_down;
    if is_down { StatusCode::SERVICE_UNAVAILABLE.into_response() } else { next.run(request).await }
}

async fn keys(State(settings): State<Shared>) -> Response {
    let settings = settings.lock().unwrap();
    let keys = Vec::from_iter(settings.keys.iter().map(Key::public));
    ([("cache-control", settings.cache_control)], Json(json!({"keys": keys}))).into_response()
}

async fn token(State(settings): State<Shared>, headers: HeaderMap, body: String) -> Response {
    let refusal = |error| (StatusCode::BAD_REQUEST, Json(json!({"error": error}))).into_response();
    let form: HashMap<String, String> = serde_html_form::from_str(&body).unwrap();
    let mut settings = settings.lock().unwrap();
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
    let is_client = match settings.discovery["token_endpoint_auth_methods_supported"] == json!(["client_secret_post"]) {
        true => form.get("client_secret").is_some_and(|secret| secret == CLIENT_SECRET),
        false => headers.get("authorization").is_some_and(|given| *given == basic),
    };
    if !is_client {
        return refusal("invalid_client");
    }
    let challenge = encode(digest(&SHA256, form["code_verifier"].as_bytes()));
    let Some(approval) = settings.approvals.get_mut(&form["code"]) else { return refusal("invalid_grant") };
    let asked = approval.asked.take();
    if !asked.is_some_and(|it| it["code_challenge"] == challenge && it["redirect_uri"] == form["redirect_uri"]) {
        return refusal("invalid_grant");
    }
    Json(json!({"token_type": "Bearer", "access_token": form["code"], "id_token": approval.id_token})).into_response()
}

async fn userinfo(State(settings): State<Shared>, headers: HeaderMap) -> Json<Value> {
    let code = headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap();
    Json(settings.lock().unwrap().approvals[code].userinfo.clone())
}
