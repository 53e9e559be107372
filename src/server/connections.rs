//! Accepts connections and speaks HTTP/1.1 or the Postgres protocol on them, within limits that keep a slow or idle
//! client from tying up the server.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::ConnectInfo;
use clap::Args;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::tls::Tls;
use crate::api::{self, App, PathPrefix, postgres};
use crate::error::Code;

/// Past `--max-connections`, this many connections at a time are told why they are refused. Any more are closed.
const MAX_REFUSALS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// Without TCP keepalive, a quiet upload or live tail would never learn that its peer's machine has gone.
const KEEPALIVE_IDLE_TIME: Duration = Duration::from_secs(60);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Connections")]
pub struct ConnectionOptions {
    /// The path under which a proxy serves this server, such as /tracedock
    #[arg(long, env = "TRACEDOCK_PATH_PREFIX", default_value = "/", value_name = "PATH")]
    pub path_prefix: PathPrefix,

    /// Most open connections to --listen, and as many again to --sql-listen
    #[arg(long, env = "TRACEDOCK_MAX_CONNECTIONS", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..1 << 24), value_name = "N")]
    pub max_connections: u32,

    /// How long a new connection has for its TLS handshake and the headers of its first request, or to log in
    #[arg(long, env = "TRACEDOCK_HEADER_TIMEOUT", default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub header_timeout: Duration,

    /// How long a connection is kept for its next request; keep it above a proxy's own setting
    #[arg(long, env = "TRACEDOCK_IDLE_TIMEOUT", default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub idle_timeout: Duration,

    /// A client that takes nothing of an answer for this long is cut off
    #[arg(long, env = "TRACEDOCK_WRITE_TIMEOUT", default_value = "1m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub write_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Http,
    Postgres,
}

pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
    pub protocol: Protocol,
}

impl Protocol {
    /// Its name in a TLS handshake (ALPN).
    pub fn tls_name(self) -> &'static str {
        match self {
            Self::Http => "http/1.1",
            Self::Postgres => "postgresql",
        }
    }
}

pub struct Connections {
    options: ConnectionOptions,
    router: Router,
    /// Answers the connections that are past `--max-connections`.
    refusal: Router,
    postgres: postgres::Service,
    pub stopping: CancellationToken,
}

impl Connections {
    pub fn new(app: App, options: ConnectionOptions) -> Self {
        let full = format!("{} connections are open (--max-connections); try again shortly", options.max_connections);
        let refusal = api::refusal_router(app.clone(), Code::Overloaded.with(&full));
        let timeouts = postgres::Timeouts {
            login: options.header_timeout,
            message: options.idle_timeout,
            rows: options.write_timeout,
        };
        let postgres = postgres::Service::new(app.clone(), timeouts, full);
        Self { options, refusal, postgres, stopping: app.ingest.stopping.clone(), router: api::router(app) }
    }

    /// Returns when the server is stopping and the requests that were under way have their answers.
    ///
    /// Each listener counts its own connections, so that idle SQL clients never keep a capture out.
    pub async fn serve(self: Arc<Self>, Listener { socket: listener, mut tls, protocol }: Listener) {
        let permits = Arc::new(Semaphore::new(self.options.max_connections as usize));
        let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
        let tasks = TaskTracker::new();
        while let Some(accepted) = self.stopping.run_until_cancelled(listener.accept()).await {
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY_DELAY).await;
                    continue;
                }
            };
            let permit = permits.clone().try_acquire_owned();
            let is_admitted = permit.is_ok();
            let Ok(permit) = permit.or_else(|_| refusals.clone().try_acquire_owned()) else { continue };
            let connection =
                Connection { shared: self.clone(), protocol, peer, is_admitted, has_sent_request: false.into() };
            let tls = tls.as_mut().map(Tls::acceptor);
            tasks.spawn(async move {
                match connection.serve(socket, tls).await {
                    Ok(()) => {}
                    Err(error) if is_write_timeout(&error) => {
                        tracing::info!("cut off a client that stopped reading (--write-timeout)");
                    }
                    Err(error) => tracing::debug!(%peer, %error, "a connection broke off"),
                }
                drop(permit);
            });
        }
        drop(listener);
        tasks.close();
        tasks.wait().await;
    }
}

struct Connection {
    shared: Arc<Connections>,
    protocol: Protocol,
    peer: SocketAddr,
    is_admitted: bool,
    has_sent_request: AtomicBool,
}

impl Connection {
    async fn serve(&self, socket: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<()> {
        let Connections { options, stopping, .. } = &*self.shared;
        // With Nagle's algorithm, an answer can wait 40 ms for a delayed acknowledgement.
        socket.set_nodelay(true)?;
        set_socket_keepalive(&socket, true).and_then(|()| set_tcp_keepidle(&socket, KEEPALIVE_IDLE_TIME))?;
        // A write that times out drops the answer's body, which frees the download or live tail behind it.
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(options.write_timeout));
        if self.protocol == Protocol::Postgres {
            // On the heap, so that connections that speak HTTP do not have room for it.
            return Box::pin(self.shared.postgres.serve(Box::pin(socket), tls, self.is_admitted)).await;
        }
        let socket = pin!(socket);
        let serve = async {
            let Some(tls) = tls else { return self.serve_http(socket).await };
            let Some(socket) = stopping.run_until_cancelled(tls.accept(socket)).await else { return Ok(()) };
            self.serve_http(socket?).await
        };
        let mut serve = pin!(serve);
        match timeout(options.header_timeout, &mut serve).await {
            Ok(result) => result,
            Err(_) if self.has_sent_request.load(Ordering::Relaxed) => serve.await,
            Err(_) => Err(io::Error::other("no request came in time (--header-timeout)")),
        }
    }

    async fn serve_http(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let Connections { options, router, refusal, stopping, .. } = &*self.shared;
        let service = service_fn(|mut request: hyper::Request<Incoming>| {
            self.has_sent_request.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(ConnectInfo(self.peer));
            let router = if self.is_admitted { router } else { refusal };
            let answer = options.path_prefix.clone().route(router.clone(), request.map(Body::new));
            async { Ok::<_, Infallible>(answer.await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            // This timeout starts when the previous answer has been sent, so it also limits the time spent idle.
            .header_read_timeout(options.idle_timeout)
            .max_header_size(MAX_HEADER_BYTES)
            .keep_alive(self.is_admitted)
            .serve_connection(TokioIo::new(socket), service);
        let mut connection = pin!(connection);
        if let Some(result) = stopping.run_until_cancelled(&mut connection).await {
            return result.map_err(io::Error::other);
        }
        connection.as_mut().graceful_shutdown();
        connection.await.map_err(io::Error::other)
    }
}

/// Whether a connection failed because of `--write-timeout`. A timeout that the kernel reports has an error number.
fn is_write_timeout(error: &io::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()).unwrap_or(error);
    cause.kind() == io::ErrorKind::TimedOut && cause.raw_os_error().is_none()
}
