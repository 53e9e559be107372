//! Accepts connections and speaks HTTP or the Postgres protocol on them, within limits that keep a slow or idle
//! client from tying up the server.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use rustix::net::sockopt::{set_socket_keepalive, set_tcp_keepidle};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::http;
use super::tls::Tls;
use crate::api::{App, PathPrefix, postgres};
use crate::error::Code;

/// Past `--max-connections`, this many connections at a time are told why they are refused. Any more are closed.
const MAX_REFUSALS: usize = 256;
/// Without TCP keepalive, a quiet upload or live tail would never learn that its peer's machine has gone.
const KEEPALIVE_IDLE_TIME: Duration = Duration::from_secs(60);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(250);

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Connections")]
pub struct ConnectionOptions {
    /// The path under which a proxy serves this server, such as /tracedock
    #[arg(long, env = "TRACEDOCK_PATH_PREFIX", default_value = "/", value_name = "PATH")]
    pub path_prefix: PathPrefix,

    /// The address at which browsers reach this server, for signing in [default: what each request's headers say]
    #[arg(long, env = "TRACEDOCK_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<reqwest::Url>,

    /// Most open connections to --listen, and as many again to --sql-listen; each further request at once over HTTP/2 counts as one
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
    /// Its names in a TLS handshake (ALPN), the preferred one first.
    pub fn tls_names(self) -> &'static [&'static str] {
        match self {
            Self::Http => &["h2", "http/1.1"],
            Self::Postgres => &["postgresql"],
        }
    }
}

pub struct Connections {
    options: ConnectionOptions,
    http: http::Service,
    postgres: postgres::Service,
    pub stopping: CancellationToken,
}

impl Connections {
    pub fn new(app: App, options: ConnectionOptions) -> Self {
        let full = format!("{} connections are open (--max-connections); try again shortly", options.max_connections);
        let http = http::Service::new(app.clone(), options.clone(), Code::Overloaded.with(&full));
        let timeouts = postgres::Timeouts {
            login: options.header_timeout,
            message: options.idle_timeout,
            rows: options.write_timeout,
        };
        let postgres = postgres::Service::new(app.clone(), timeouts, full);
        Self { options, http, postgres, stopping: app.ingest.stopping.clone() }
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
            let shared = self.clone();
            let permits = permits.clone();
            let tls = tls.as_mut().map(Tls::acceptor);
            tasks.spawn(async move {
                let serve = async {
                    let socket = shared.prepare(socket)?;
                    if protocol == Protocol::Postgres {
                        // On the heap, so that connections that speak HTTP do not have room for it.
                        return Box::pin(shared.postgres.serve(Box::pin(socket), tls, is_admitted)).await;
                    }
                    http::Connection::new(&shared.http, peer, is_admitted, permits).serve(socket, tls).await
                };
                match serve.await {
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

    fn prepare(&self, socket: TcpStream) -> io::Result<TimeoutWriter<TcpStream>> {
        // With Nagle's algorithm, an answer can wait 40 ms for a delayed acknowledgement.
        socket.set_nodelay(true)?;
        set_socket_keepalive(&socket, true).and_then(|()| set_tcp_keepidle(&socket, KEEPALIVE_IDLE_TIME))?;
        // A write that times out drops the answer's body, which frees the download or live tail behind it.
        let mut socket = TimeoutWriter::new(socket);
        socket.set_timeout(Some(self.options.write_timeout));
        Ok(socket)
    }
}

/// Whether a connection failed because of `--write-timeout`. A timeout that the kernel reports has an error number.
fn is_write_timeout(error: &io::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>()).unwrap_or(error);
    cause.kind() == io::ErrorKind::TimedOut && cause.raw_os_error().is_none()
}
