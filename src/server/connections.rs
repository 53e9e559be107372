//! Accepts connections and speaks HTTP/1.1 on them, within limits that keep a slow or idle client from holding on.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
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
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::tls::Tls;
use crate::api::PathPrefix;

/// Past the limit, this many connections at a time are told why they are refused. Any more are just closed.
const MAX_REFUSALS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// A quiet upload or live tail would otherwise never learn that its peer's machine has gone.
const PROBE_AFTER: Duration = Duration::from_secs(60);
const ACCEPT_RETRY: Duration = Duration::from_millis(250);

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Connections")]
pub struct ConnectionOptions {
    /// The path under which a proxy serves this server, such as /tracedock
    #[arg(long, env = "TRACEDOCK_PATH_PREFIX", default_value = "/", value_name = "PATH")]
    pub path_prefix: PathPrefix,

    /// Most open connections
    #[arg(long, env = "TRACEDOCK_MAX_CONNECTIONS", default_value_t = 10_000, value_parser = clap::value_parser!(u32).range(1..1 << 24), value_name = "N")]
    pub max_connections: u32,

    /// How long a new connection has for its TLS handshake and the headers of its first request
    #[arg(long, env = "TRACEDOCK_HEADER_TIMEOUT", default_value = "10s", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub header_timeout: Duration,

    /// How long a connection is kept for its next request; keep it above a proxy's own setting
    #[arg(long, env = "TRACEDOCK_IDLE_TIMEOUT", default_value = "2m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub idle_timeout: Duration,

    /// A client that takes nothing of an answer for this long is cut off
    #[arg(long, env = "TRACEDOCK_WRITE_TIMEOUT", default_value = "1m", value_parser = humantime::parse_duration, value_name = "TIME")]
    pub write_timeout: Duration,
}

pub struct Connections {
    pub options: ConnectionOptions,
    pub router: Router,
    /// Answers the connections that are past the limit.
    pub refusal: Router,
    pub stopping: CancellationToken,
}

impl Connections {
    /// Returns when the server is stopping and the requests that were under way have their answers.
    pub async fn serve(self, listener: TcpListener, mut tls: Option<Tls>) {
        let places = Arc::new(Semaphore::new(self.options.max_connections as usize));
        let refusals = Arc::new(Semaphore::new(MAX_REFUSALS));
        let connections = Arc::new(self);
        let tasks = TaskTracker::new();
        while let Some(accepted) = connections.stopping.run_until_cancelled(listener.accept()).await {
            let (socket, peer) = match accepted {
                Ok(accepted) => accepted,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    tracing::error!(%error, "cannot accept a connection");
                    sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };
            let place = places.clone().try_acquire_owned();
            let is_admitted = place.is_ok();
            let Ok(place) = place.or_else(|_| refusals.clone().try_acquire_owned()) else { continue };
            let connection = Connection { shared: connections.clone(), peer, is_admitted, has_asked: false.into() };
            let tls = tls.as_mut().map(Tls::acceptor);
            tasks.spawn(async move {
                if let Err(error) = connection.serve(socket, tls).await {
                    tracing::debug!(%peer, %error, "a connection broke off");
                }
                drop(place);
            });
        }
        drop(listener);
        tasks.close();
        tasks.wait().await;
    }
}

struct Connection {
    shared: Arc<Connections>,
    peer: SocketAddr,
    is_admitted: bool,
    has_asked: AtomicBool,
}

impl Connection {
    async fn serve(&self, socket: TcpStream, tls: Option<TlsAcceptor>) -> io::Result<()> {
        let Connections { options, stopping, .. } = &*self.shared;
        // Without it, an answer can wait 40 ms for an acknowledgement.
        socket.set_nodelay(true)?;
        set_socket_keepalive(&socket, true).and_then(|()| set_tcp_keepidle(&socket, PROBE_AFTER))?;
        let socket = Impatient { socket, max_wait: options.write_timeout, stall: None };
        let serve = async {
            let Some(tls) = tls else { return self.speak_http(socket).await };
            let Some(socket) = stopping.run_until_cancelled(tls.accept(socket)).await else { return Ok(()) };
            self.speak_http(socket?).await
        };
        let mut serve = pin!(serve);
        match tokio::time::timeout(options.header_timeout, &mut serve).await {
            Ok(result) => result,
            Err(_) if self.has_asked.load(Ordering::Relaxed) => serve.await,
            Err(_) => Err(io::Error::other("no request came in time (--header-timeout)")),
        }
    }

    async fn speak_http(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let Connections { options, router, refusal, stopping } = &*self.shared;
        let service = service_fn(|mut request: hyper::Request<Incoming>| {
            self.has_asked.store(true, Ordering::Relaxed);
            request.extensions_mut().insert(ConnectInfo(self.peer));
            let router = if self.is_admitted { router } else { refusal };
            let answer = options.path_prefix.clone().route(router.clone(), request.map(Body::new));
            async { Ok::<_, Infallible>(answer.await) }
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            // Its clock starts when the previous answer is out, so it covers the wait for the next request too.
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

/// A socket whose writes fail once the peer has taken nothing for a while. That drops the answer's body, and so frees
/// the download or live tail behind it.
struct Impatient {
    socket: TcpStream,
    max_wait: Duration,
    stall: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for Impatient {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, out)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, max_wait, stall } = &mut *self;
        if let Poll::Ready(written) = Pin::new(socket).poll_write_vectored(context, slices) {
            *stall = None;
            return Poll::Ready(written);
        }
        ready!(stall.get_or_insert_with(|| Box::pin(sleep(*max_wait))).as_mut().poll(context));
        tracing::info!("cut off a client that stopped reading (--write-timeout)");
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
