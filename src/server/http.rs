//! Speaks HTTP/1.1 or HTTP/2 on one connection, whichever its client starts with.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::response::Response;
use futures_util::FutureExt;
use hyper::body::Incoming;
use hyper::server::conn;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::timeout;
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::connections::ConnectionOptions;
use super::http2::{self, Executor, Streams};
use super::wrong_scheme::WrongScheme;
use crate::api::{self, App, Rejections};
use crate::error::Error;
use crate::metrics::Metrics;

const MAX_HEADER_BYTES: usize = 64 << 10;
/// How long an HTTP/2 client with no open stream has to confirm that it was told to go. An idle one may never look.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(1);
/// The start of the preface of HTTP/2. No method of HTTP/1.1 starts so.
const HTTP2_START: &[u8] = b"PRI";

/// What all HTTP connections share.
pub struct Service {
    options: ConnectionOptions,
    router: Router,
    /// Answers the requests that are past `--max-connections`.
    refusal: Router,
    rejections: Arc<Rejections>,
    metrics: Arc<Metrics>,
    stopping: CancellationToken,
}

impl Service {
    /// `full` is the answer when there is no room for another connection.
    pub fn new(app: App, options: ConnectionOptions, full: Error) -> Self {
        Self {
            options,
            refusal: api::refusal_router(app.clone(), full),
            rejections: app.rejections.clone(),
            metrics: app.ingest.metrics.clone(),
            stopping: app.ingest.stopping.clone(),
            router: api::router(app),
        }
    }
}

pub struct Connection<'a> {
    service: &'a Service,
    peer: SocketAddr,
    is_admitted: bool,
    /// What is left of `--max-connections`.
    places: Arc<Semaphore>,
    first_request: SetOnce<()>,
}

impl<'a> Connection<'a> {
    pub fn new(service: &'a Service, peer: SocketAddr, is_admitted: bool, places: Arc<Semaphore>) -> Self {
        Self { service, peer, is_admitted, places, first_request: SetOnce::new() }
    }

    pub async fn serve(&self, socket: TimeoutWriter<TcpStream>, tls: Option<TlsAcceptor>) -> io::Result<()> {
        let Service { options, stopping, .. } = self.service;
        let serve = async {
            let checked = self.note_wrong_scheme(socket.get_ref(), tls.is_some());
            let Some(()) = stopping.run_until_cancelled(checked).await.transpose()? else { return Ok(()) };
            let socket = pin!(socket);
            let Some(tls) = tls else { return self.serve_requests(socket).await };
            let Some(socket) = stopping.run_until_cancelled(tls.accept(socket)).await else { return Ok(()) };
            self.serve_requests(socket?).await
        };
        let mut serve = pin!(serve);
        match timeout(options.header_timeout, &mut serve).await {
            Ok(result) => result,
            Err(_) if self.is_admitted && self.first_request.initialized() => serve.await,
            Err(_) => Err(io::Error::other("no request was admitted in time (--header-timeout)")),
        }
    }

    /// Lists a client that is wrong about TLS among the rejections, since it never gets as far as a request.
    async fn note_wrong_scheme(&self, socket: &TcpStream, has_tls: bool) -> io::Result<()> {
        let Some(WrongScheme { error, is_sender }) = WrongScheme::of(socket, has_tls).await? else { return Ok(()) };
        self.service.rejections.add_connection(self.peer, &error);
        if is_sender {
            self.service.metrics.rejections.inc();
        }
        Ok(())
    }

    /// The version shows in the first bytes. hyper-util could tell it too, but has no limit on the size of headers.
    async fn serve_requests(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        // Later reads are larger than this buffer, and bypass it.
        let mut socket = BufReader::with_capacity(HTTP2_START.len(), socket);
        let Some(start) = self.service.stopping.run_until_cancelled(socket.fill_buf()).await else { return Ok(()) };
        let served =
            if start? == HTTP2_START { self.serve_http2(socket).await } else { self.serve_http1(socket).await };
        served.map_err(io::Error::other)
    }

    async fn serve_http1(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<()> {
        let Service { options, stopping, .. } = self.service;
        let service = service_fn(|request| self.answer(request, self.is_admitted).map(Ok::<_, Infallible>));
        let connection = conn::http1::Builder::new()
            .timer(TokioTimer::new())
            // This timeout starts when the previous answer has been sent, so it also limits the time spent idle.
            .header_read_timeout(options.idle_timeout)
            .max_header_size(MAX_HEADER_BYTES)
            .keep_alive(self.is_admitted)
            .serve_connection(TokioIo::new(socket), service);
        let mut connection = pin!(connection);
        if let Some(result) = stopping.run_until_cancelled(&mut connection).await {
            return result;
        }
        connection.as_mut().graceful_shutdown();
        connection.await
    }

    async fn serve_http2(&self, socket: impl AsyncRead + AsyncWrite + Unpin) -> hyper::Result<()> {
        let Service { options, stopping, .. } = self.service;
        let streams = Streams::new(self.places.clone());
        let service = service_fn(|mut request| {
            http2::copy_authority_to_host(&mut request);
            let stream = streams.open();
            let answer = self.answer(request, self.is_admitted && stream.is_admitted());
            answer.map(|response| Ok::<_, Infallible>(response.map(|body| stream.answer(body))))
        });
        let connection = conn::http2::Builder::new(Executor { write_timeout: options.write_timeout })
            .max_header_list_size(MAX_HEADER_BYTES as u32)
            .max_concurrent_streams(http2::MAX_STREAMS)
            .initial_stream_window_size(http2::STREAM_WINDOW_BYTES)
            .initial_connection_window_size(http2::CONNECTION_WINDOW_BYTES)
            .max_send_buf_size(http2::PIECE_BYTES)
            .serve_connection(TokioIo::new(socket), service);
        // On the heap, so that connections that speak HTTP/1.1 do not have room for it.
        let mut connection = Box::pin(connection);
        tokio::select! {
            result = &mut connection => return result,
            () = stopping.cancelled() => {}
            () = streams.until_idle_for(options.idle_timeout) => {}
            _ = self.first_request.wait(), if !self.is_admitted => {}
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            result = connection => result,
            () = streams.until_idle_for(GOAWAY_TIMEOUT) => Ok(()),
        }
    }

    fn answer(&self, mut request: Request<Incoming>, is_admitted: bool) -> impl Future<Output = Response> + use<> {
        let Service { options, router, refusal, .. } = self.service;
        // It fails for every request but the first.
        self.first_request.set(()).ok();
        request.extensions_mut().insert(ConnectInfo(self.peer));
        let router = if is_admitted { router } else { refusal };
        options.path_prefix.clone().route(router.clone(), request.map(Body::new))
    }
}
