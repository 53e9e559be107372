//! Requests to an issuer: over https, without redirects, and within bounds of size and time.

use std::time::Duration;

use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Limited};
use openidconnect::url::{Host, Url};
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{Body, Client, Request, redirect};
use tokio::sync::OnceCell;

use crate::error::{Code, Error, Result, root_cause};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct Http {
    issuer: Url,
    /// It is built at the first request, since reading the system's certificates takes time and may fail.
    client: OnceCell<Client>,
}

impl Http {
    pub fn new(issuer: Url) -> Self {
        Self { issuer, client: OnceCell::new() }
    }

    /// An issuer uses https throughout. Only one that is itself plain http on loopback may name such addresses.
    pub fn allows(&self, url: &Url) -> bool {
        url.scheme() == self.issuer.scheme() && (url.scheme() == "https" || url.scheme() == "http" && is_loopback(url))
    }

    pub async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let url = request.uri().to_string();
        let failed = |error: &(dyn std::error::Error + 'static)| {
            Code::Unavailable.with(format!("no answer from {url}: {}", root_cause(error)))
        };
        let request = Request::try_from(request).map_err(|error| failed(&error))?;
        if !self.allows(request.url()) {
            return Err(Code::Unavailable.with(format!("{url} is refused, since an issuer must use https")));
        }
        let response = self.client().await?.execute(request).await.map_err(|error| failed(&error))?;
        let (head, body) = openidconnect::http::Response::<Body>::from(response).into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|error| failed(&*error))?;
        Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
    }

    async fn client(&self) -> Result<&Client> {
        let issuer = self.issuer.clone();
        let build = || async move { tokio::task::spawn_blocking(move || build_client(&issuer)).await? };
        self.client.get_or_try_init(build).await
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = Error;
    type Future = BoxFuture<'c, Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}

fn build_client(issuer: &Url) -> Result<Client> {
    tracedock_client::crypto::install_provider();
    let mut builder = Client::builder()
        .user_agent(concat!("tracedock/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(TIMEOUT)
        // Requests are rare, and a code cannot be sent again if it meets a connection that was closed meanwhile.
        .pool_max_idle_per_host(0);
    if is_loopback(issuer) {
        builder = builder.no_proxy();
    }
    if issuer.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| Code::Internal.with(format!("cannot set up HTTP: {}", root_cause(&error))))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
