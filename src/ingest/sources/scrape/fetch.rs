//! One HTTP request for one profile, to an allowed address and within bounds of size and time.
//!
//! Whoever may list the targets reads the errors, so they repeat nothing that the service sent but its status.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use humantime::format_duration;
use ipnet::IpNet;
use jiff::Timestamp;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::AUTHORIZATION;
use reqwest::{Body, Client, Response, StatusCode, redirect};
use tokio::sync::{OnceCell, OwnedSemaphorePermit};
use tracedock_model::ScrapedProfile;
use tracedock_model::limits::LimitExceeded;

use super::endpoint::Endpoint;
use crate::error::{Code, Error, Result, root_cause};
use crate::ingest::Ingest;
use crate::ingest::sources::allow_list::AllowList;
use crate::ingest::sources::whole_body::read_batch;
use crate::store::ScrapeTarget;

/// This much of an error's body is searched for the messages of Go's `net/http/pprof`.
const ERROR_BODY_BYTES: usize = 256;

pub struct Fetcher {
    ingest: Arc<Ingest>,
    resolver: Resolver,
    pub timeout: Duration,
    http: OnceCell<Client>,
    /// It is apart from the other because it needs the system's certificates, which a container may lack.
    https: OnceCell<Client>,
}

pub struct Fetched {
    pub body: Bytes,
    pub asked_at: Timestamp,
    /// The time that a CPU profile covers, and zero for any other.
    pub window: Duration,
    pub address: Option<IpAddr>,
    /// The body's place in the shared buffer.
    _reservation: OwnedSemaphorePermit,
}

#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    /// Older releases of Go refuse a CPU profile that would outlast the `WriteTimeout` of their HTTP server.
    #[error("the service's WriteTimeout is too short for a CPU profile")]
    WindowTooLong,
    #[error(transparent)]
    Other(#[from] Error),
}

impl Fetcher {
    pub fn new(ingest: Arc<Ingest>, networks: Vec<IpNet>, timeout: Duration) -> Self {
        Self { ingest, resolver: Resolver(networks.into()), timeout, http: OnceCell::new(), https: OnceCell::new() }
    }

    /// The host's allowed addresses. It fails if there is none.
    pub async fn resolve(&self, endpoint: &Endpoint) -> Result<Vec<IpAddr>> {
        Ok(self.resolver.addresses(endpoint.host()).await?.iter().map(SocketAddr::ip).collect())
    }

    /// `window` is the time that a CPU profile is to cover, and zero for any other.
    pub async fn fetch(
        &self,
        target: &ScrapeTarget,
        profile: ScrapedProfile,
        window: Duration,
    ) -> Result<Fetched, FetchError> {
        let fetched = tokio::time::timeout(window.saturating_add(self.timeout), self.request(target, profile, window));
        fetched.await.unwrap_or_else(|_| {
            let detail = format!("the answer took more than {} (--scrape-timeout)", format_duration(self.timeout));
            Err(Code::Timeout.with(detail).into())
        })
    }

    async fn request(
        &self,
        target: &ScrapeTarget,
        profile: ScrapedProfile,
        window: Duration,
    ) -> Result<Fetched, FetchError> {
        let endpoint = Endpoint::parse(&target.url)?;
        // The client asks its resolver only about names.
        if endpoint.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok() {
            self.resolve(&endpoint).await?;
        }
        let mut request = self.client(endpoint.is_https()).await?.get(endpoint.url_of(profile));
        if !window.is_zero() {
            request = request.query(&[("seconds", window.as_secs())]);
        }
        if let Some(authorization) = &target.authorization {
            request = request.header(AUTHORIZATION, authorization);
        }
        let asked_at = Timestamp::now();
        let response = request.send().await.map_err(|error| no_answer(&error))?;
        if response.status() != StatusCode::OK {
            return Err(refusal(response).await);
        }
        let address = response.remote_addr().map(|address| address.ip());
        let limit = self.ingest.limits.max_batch_size;
        let too_large = LimitExceeded::bytes("the answer", limit, "max-batch-size");
        let (body, reservation) = read_batch(&self.ingest, Body::from(response), limit, too_large).await?;
        self.ingest.metrics.received_bytes.inc_by(body.len() as u64);
        Ok(Fetched { body, asked_at, window, address, _reservation: reservation })
    }

    async fn client(&self, is_https: bool) -> Result<&Client> {
        let resolver = self.resolver.clone();
        let build = || async move { tokio::task::spawn_blocking(move || build_client(resolver, is_https)).await? };
        let client = if is_https { &self.https } else { &self.http };
        client.get_or_try_init(build).await
    }
}

fn build_client(resolver: Resolver, is_https: bool) -> Result<Client> {
    tracedock_client::crypto::install_provider();
    let mut builder = Client::builder()
        .user_agent(concat!("tracedock/", env!("CARGO_PKG_VERSION")))
        .dns_resolver(resolver)
        // A proxy or a redirect would lead to an address that the allow-list has not seen.
        .no_proxy()
        .redirect(redirect::Policy::none())
        // Each scrape resolves the name again, and none meets a connection that the service has closed meanwhile.
        .pool_max_idle_per_host(0)
        .http1_only();
    if !is_https {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| Code::Internal.with(format!("cannot set up HTTP: {}", root_cause(&error))))
}

/// Gives the client only the allowed addresses of a name, so that it can dial no other.
#[derive(Clone)]
struct Resolver(Arc<[IpNet]>);

impl Resolver {
    /// The addresses have the port 0, for which the client puts the URL's.
    async fn addresses(&self, host: &str) -> Result<Vec<SocketAddr>> {
        let allow_list = AllowList { networks: &self.0, flag: "--scrape-allow" };
        let mut addresses = allow_list.resolve(host, &format!("{host}:0")).await?;
        // DNS may shuffle them, and running totals must come from the same process each time.
        addresses.sort_unstable();
        Ok(addresses)
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let resolver = self.clone();
        Box::pin(async move {
            let addresses: Addrs = Box::new(resolver.addresses(name.as_str()).await?.into_iter());
            Ok(addresses)
        })
    }
}

fn no_answer(error: &reqwest::Error) -> Error {
    let cause = root_cause(error);
    if let Some(of_resolver) = cause.downcast_ref::<Error>() {
        return of_resolver.clone();
    }
    let cause = cause.to_string();
    // The text is matched because rustls's error is wrapped in ways that hide its type. It may quote the certificate.
    let detail = if cause.contains("certificate") {
        "the service's certificate is not trusted, has expired or is for another name; SSL_CERT_FILE names a private CA"
            .to_owned()
    } else if error.is_connect() {
        format!("cannot connect: {cause}")
    } else {
        format!("the service gave no HTTP answer: {cause}")
    };
    Code::Unavailable.with(detail)
}

async fn refusal(mut response: Response) -> FetchError {
    let status = response.status();
    let mut start = Vec::new();
    while matches!(status.as_u16(), 400 | 500)
        && start.len() < ERROR_BODY_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        start.extend(chunk.iter().take(ERROR_BODY_BYTES));
    }
    let start = String::from_utf8_lossy(&start);
    let advice = match status.as_u16() {
        300..400 => ", and redirects are not followed",
        400 if start.contains("WriteTimeout") => return FetchError::WindowTooLong,
        400 if start.contains("HTTPS") => "; its URL must begin with https",
        401 | 403 => "; the URL can hold a user and a password",
        404 => "; check the URL, and that the program serves net/http/pprof",
        500 if start.contains("already in use") => ", since another CPU profile is running",
        _ => "",
    };
    let reason = status.canonical_reason().map(|reason| format!(" {reason}")).unwrap_or_default();
    Code::Unavailable.with(format!("the service answers {}{reason}{advice}", status.as_u16())).into()
}
