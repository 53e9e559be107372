//! HTTP/2 has the limits that HTTP/1.1 has. None of it depends on the database.

use std::convert::Infallible;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response, request};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustix::process::Signal;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use crate::connections::{make_certificate, start};
use crate::harness::{Api, Database, Reply, Server, assert_has, tool, wait_for};
use crate::otlp::rejections_counted;
use crate::uploads::{events, trace, wait_for_spans};

/// The client's preface and its settings.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
/// `GET /` as the first stream, from HPACK's static table.
const FIRST_REQUEST: &[u8] = b"\0\0\x03\x01\x05\0\0\0\x01\x82\x86\x84";
const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\0pingping";

/// One connection without TLS.
pub struct Http2 {
    runtime: Runtime,
    sender: SendRequest<Body>,
    url: String,
}

impl Http2 {
    pub fn connect(server: &Api) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let sender = runtime.block_on(async {
            let socket = tokio::net::TcpStream::connect(server.url.trim_start_matches("http://")).await.unwrap();
            let mut builder = Builder::new(TokioExecutor::new());
            let handshake = builder.initial_stream_window_size(100_000).handshake(TokioIo::new(socket));
            let (sender, connection) = handshake.await.unwrap();
            tokio::spawn(connection);
            sender
        });
        Self { runtime, sender, url: server.url.clone() }
    }

    pub fn request(&self, method: &str, path: &str) -> request::Builder {
        Request::builder().method(method).uri(format!("{}{path}", self.url))
    }

    fn begin(&self, request: request::Builder, body: Body) -> JoinHandle<hyper::Result<Response<Incoming>>> {
        self.runtime.spawn(self.sender.clone().send_request(request.body(body).unwrap()))
    }

    /// The head of an answer, whose body is left unread.
    fn open(&self, path: &str) -> Response<Incoming> {
        self.runtime.block_on(self.begin(self.request("GET", path), Body::empty())).unwrap().unwrap()
    }

    /// Trailers come among the headers.
    fn read(&self, response: Response<Incoming>) -> hyper::Result<Reply> {
        let (mut parts, body) = response.into_parts();
        let body = self.runtime.block_on(body.collect())?;
        parts.headers.extend(body.trailers().cloned().unwrap_or_default());
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, body: body.to_bytes().into() })
    }

    pub fn send(&self, request: request::Builder, body: impl Into<Body>) -> Reply {
        self.read(self.runtime.block_on(self.begin(request, body.into())).unwrap().unwrap()).unwrap()
    }

    fn fetch(&self, path: &str) -> Reply {
        self.read(self.open(path)).unwrap()
    }
}

/// A body that the test feeds by hand. It ends when the sender is dropped.
fn pipe() -> (mpsc::UnboundedSender<String>, Body) {
    let (sender, mut receiver) = mpsc::unbounded_channel::<String>();
    let chunks = futures_util::stream::poll_fn(move |context| {
        receiver.poll_recv(context).map(|text| text.map(|text| Ok::<_, Infallible>(Bytes::from(text))))
    });
    (sender, Body::from_stream(chunks))
}

/// A connection whose client sends these frames and answers none.
fn connect_raw(server: &Api, frames: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    socket.write_all(&[PREFACE, frames].concat()).unwrap();
    socket
}

#[test]
fn a_file_goes_up_and_comes_down_whole() {
    let (server, _database) = start(&[]);
    let client = Http2::connect(&server);
    let file = trace(3) + &" ".repeat(5 << 20);
    let session = client.send(client.request("POST", "/api/v1/uploads"), file.clone()).expect(201);
    let download = format!("/api/v1/{}/download", Api::path_of(&session));
    assert!(client.fetch(&download).body == file.as_bytes());
    let head = client.send(client.request("HEAD", &download), "");
    assert_eq!((head.body.len(), &head.headers["content-length"]), (0, &file.len().into()));
}

#[test]
fn a_pipe_may_write_a_line_at_a_time_and_one_that_is_cut_off_is_partial() {
    let (server, _database) = start(&[]);
    let client = Http2::connect(&server);
    let (lines, body) = pipe();
    (0..50_000).for_each(|n| lines.send(format!("main;f{} 1\n", n % 7)).unwrap());
    drop(lines);
    let session = client.send(client.request("PUT", "/api/v1/uploads"), body).expect(201);
    assert_eq!(server.get(&format!("{}/top", Api::path_of(&session)))["total"], 50_000);

    let (chunks, body) = pipe();
    let upload = client.begin(client.request("PUT", "/api/v1/uploads"), body);
    chunks.send(format!("[{}", events(0..3))).unwrap();
    let session = wait_for_spans(&server, 3);
    upload.abort();
    assert_has(&server.wait_until_ended(&session), json!({"state": "partial", "counts": {"spans": 3}}));
}

#[test]
fn a_connection_with_no_request_is_closed_and_a_working_one_is_not() {
    let (server, _database) = start(&["--header-timeout", "2s", "--idle-timeout", "1h"]);
    let client = Http2::connect(&server);
    assert_eq!(client.fetch("/healthz").status, 200);
    for mut socket in [&[][..], &FIRST_REQUEST[..10]].map(|frames| connect_raw(&server, frames)) {
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
    assert_eq!(client.fetch("/healthz").status, 200);
}

#[test]
fn an_idle_connection_is_closed_though_it_pings_and_one_with_a_quiet_live_tail_is_not() {
    let (server, _database) = start(&["--header-timeout", "1h", "--idle-timeout", "2s", "--write-timeout", "1s"]);
    let session = server.create(json!({}));
    let client = Http2::connect(&server);
    let tail = client.open(&format!("/api/v1/{session}/events"));
    let mut idle = connect_raw(&server, FIRST_REQUEST);
    wait_for("the close", || idle.write_all(PING).err());
    server.finish(&session, 0);
    assert!(client.read(tail).unwrap().text().contains("event: end"));
    wait_for("the close", || client.sender.is_closed().then_some(()));
}

#[test]
fn a_stream_that_is_not_read_is_reset_alone_and_frees_its_slot() {
    let (server, _database) = start(&["--write-timeout", "2s", "--max-scans", "1"]);
    let session = server.upload(trace(10_000));
    let client = Http2::connect(&server);
    // The first is sent as it is read from the database, and the second is one chunk.
    let stalled = ["download", "spans?limit=10000"].map(|what| client.open(&format!("/api/v1/{session}/{what}")));
    assert_eq!(client.fetch("/healthz").status, 200);
    wait_for("the resets", || (server.log().matches("--write-timeout").count() == 2).then_some(()));
    assert_eq!(client.fetch(&format!("/api/v1/{session}/download?format=chrome-json")).status, 200);
    for response in stalled {
        assert!(client.read(response).is_err());
    }
}

#[test]
fn connections_and_further_streams_past_the_limit_are_told_so_until_there_is_room() {
    let (server, _database) = start(&["--max-connections", "2"]);
    let client = Http2::connect(&server);
    let tails = [(); 2].map(|()| client.open("/api/v1/events"));
    assert_eq!(tails.each_ref().map(|tail| tail.status().as_u16()), [200, 200]);
    client.fetch("/healthz").expect_problem(429, "overloaded", "--max-connections");

    let refused = Http2::connect(&server);
    let call = refused.request("POST", crate::otlp::TRACES).header("content-type", "application/grpc");
    assert_eq!(refused.send(call, vec![0; 5]).headers["grpc-status"], "14");
    wait_for("the close", || refused.sender.is_closed().then_some(()));
    drop(tails);
    wait_for("room", || (Http2::connect(&server).fetch("/healthz").status == 200).then_some(()));
}

#[test]
fn large_headers_and_large_bodies_are_refused_before_the_body_has_come() {
    let (server, _database) = start(&["--max-upload-size", "1MiB"]);
    let client = Http2::connect(&server);
    let with_header = |bytes| client.request("GET", "/healthz").header("x-padding", "a".repeat(bytes));
    assert_eq!([60_000, 70_000].map(|bytes| client.send(with_header(bytes), "").status), [200, 431]);
    let (_silent, body) = pipe();
    let upload = client.request("POST", "/api/v1/uploads").header("content-length", 2 << 20);
    client.send(upload, body).expect_problem(413, "limit_exceeded", "--max-upload-size");
}

#[test]
fn the_authority_is_checked_as_the_host_is_and_a_prefix_is_taken_off() {
    let (server, _database) = start(&["--path-prefix", "/tools"]);
    let client = Http2::connect(&server);
    let foreign = || Request::get("http://rebound.test/api/v1/sessions");
    client.send(foreign(), "").expect_problem(403, "forbidden", "rebound.test");
    client.send(foreign().header("host", "localhost"), "").expect_problem(403, "forbidden", "rebound.test");
    let from_page = |origin| client.send(client.request("GET", "/tools/api/v1/sessions").header("origin", origin), "");
    assert_eq!([&*server.url, "http://other.test"].map(|origin| from_page(origin).status), [200, 403]);
    assert_eq!(client.fetch("/tools?a=b").headers["location"], "/tools/?a=b");
}

#[test]
fn a_stop_ends_live_tails_and_does_not_wait_for_a_client_that_is_not_looking() {
    let (mut server, _database) = start(&[]);
    let mut idle = connect_raw(&server, FIRST_REQUEST);
    idle.read_exact(&mut [0; 200]).unwrap();
    let client = Http2::connect(&server);
    let tail = client.open("/api/v1/events");
    assert!(server.stop(Signal::TERM).success());
    assert_eq!(client.read(tail).unwrap().status, 200);
    assert!(!server.log().contains("cut off"), "{}", server.log());
}

#[test]
fn over_tls_a_client_chooses_its_version_and_one_without_tls_is_listed() {
    tool(&["apt", "openssl", "curl"]);
    let database = Database::sqlite();
    let folder = database.folder.path();
    let root = make_certificate(folder, "root.pem");
    let key = folder.join("key.pem");
    let server = Server::start(&database, &["--tls-cert", root.to_str().unwrap(), "--tls-key", key.to_str().unwrap()]);
    let curl = |flag: &str, url: String| {
        let mut curl = Command::new("curl");
        curl.args(["--disable", "--silent", "--noproxy", "*", "--write-out", "%{http_version}", flag, &url]);
        String::from_utf8(curl.arg("--cacert").arg(&root).output().unwrap().stdout).unwrap()
    };
    let health = format!("{}/healthz", server.url);
    assert_eq!(["--http2", "--http1.1"].map(|flag| curl(flag, health.clone())), ["ok\n2", "ok\n1.1"]);
    curl("--http2-prior-knowledge", health.replace("https", "http"));
    assert!(curl("--http2", format!("{}/api/v1/rejections", server.url)).contains("give it an https:// address"));

    // HTTP/2 and a POST count as refused data. A plain GET could be a health probe.
    for flag in ["--http1.1", "-dmain"] {
        curl(flag, health.replace("https", "http"));
    }
    assert!(curl("--http2", format!("{}/metrics", server.url)).contains("tracedock_rejections_total 2\n"));
}

#[test]
fn a_client_with_tls_counts_as_refused_data_only_if_it_offers_what_grpc_does() {
    tool(&["apt", "openssl"]);
    let (server, _database) = start(&[]);
    for (offer, counted) in [("http/1.1", 0), ("h2,http/1.1", 0), ("h2", 1)] {
        let address = server.url.trim_start_matches("http://");
        Command::new("openssl").args(["s_client", "-connect", address, "-alpn", offer]).output().unwrap();
        assert_eq!(rejections_counted(&server), counted, "{offer}");
    }
    assert_has(&server.items("rejections").into(), json!([{"count": 3}]));
}

#[test]
fn a_stream_may_have_no_more_unread_than_an_http1_connection_buffers() {
    let (server, _database) = start(&[]);
    let mut socket = connect_raw(&server, &[]);
    let mut header = [0; 9];
    socket.read_exact(&mut header).unwrap();
    let mut settings = vec![0; header[2].into()];
    socket.read_exact(&mut settings).unwrap();
    // A setting is two bytes of id and four of value. The id of a stream's window is 4.
    let window = settings.chunks(6).find_map(|setting| setting.strip_prefix(&[0, 4])).unwrap();
    assert!(u32::from_be_bytes(window.try_into().unwrap()) <= 408 << 10);
}
