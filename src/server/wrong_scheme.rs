//! Tells from its first bytes that a client is wrong about TLS. gRPC exporters use TLS for an endpoint that has no scheme.

use std::io;

use rustls::server::Acceptor;
use tokio::net::TcpStream;

use crate::error::{Code, Error};

/// The first byte of a TLS connection: the type of a handshake record.
const TLS_HANDSHAKE: u8 = 22;
/// A client's hello with a post-quantum key has about half as much.
const HELLO_BYTES: usize = 4096;
/// How a request with a body starts, and how HTTP/2 does, which without TLS is nearly always gRPC.
const SENDERS_STARTS: [&[u8]; 3] = [b"POST ", b"PUT ", b"PRI "];

pub struct WrongScheme {
    pub error: Error,
    /// Whether the client seems to have data to send, as a health probe or a port scanner does not.
    pub is_sender: bool,
}

impl WrongScheme {
    pub async fn of(socket: &TcpStream, has_tls: bool) -> io::Result<Option<Self>> {
        let mut first = [0];
        if socket.peek(&mut first).await? == 0 || (first == [TLS_HANDSHAKE]) == has_tls {
            return Ok(None);
        }
        let mut start = vec![0; HELLO_BYTES];
        let length = socket.peek(&mut start).await?;
        let start = &start[..length];
        let (detail, is_sender) = if has_tls {
            let is_sender = SENDERS_STARTS.iter().any(|known| start.starts_with(known));
            ("this server speaks TLS and the client does not; give it an https:// address", is_sender)
        } else {
            (
                "the client speaks TLS and this server has no --tls-cert; give it an http:// address",
                is_grpc_hello(start),
            )
        };
        Ok(Some(Self { error: Code::InvalidRequest.with(detail), is_sender }))
    }
}

/// gRPC clients offer HTTP/2 and not HTTP/1.1. Browsers, curl and probes offer both, or only the older.
fn is_grpc_hello(mut bytes: &[u8]) -> bool {
    let mut acceptor = Acceptor::default();
    let Ok(Ok(Some(accepted))) = acceptor.read_tls(&mut bytes).map(|_| acceptor.accept()) else { return false };
    let hello = accepted.client_hello();
    let offers = |name: &[u8]| hello.alpn().is_some_and(|mut names| names.any(|offered| offered == name));
    offers(b"h2") && !offers(b"http/1.1")
}
