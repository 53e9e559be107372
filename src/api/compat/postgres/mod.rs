//! SQL over the Postgres wire protocol, version 3.0.
//!
//! A connection passes through `login`, and then `connection` answers its messages: `simple` and `extended` have the
//! two kinds of query, `command` the statements that never reach the engine, and `run` those that do. `pgwire` encodes
//! and decodes the messages. Its own server loop is not used, because that does not watch the client while a statement
//! runs.

mod cancel;
mod command;
mod connection;
mod extended;
mod failure;
mod login;
mod named;
mod run;
mod simple;
mod wire;
mod words;

use std::io;
use std::time::Duration;

use cancel::Cancellers;
use connection::Connection;
use failure::{Failure, Stop};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;
use wire::{Socket, Wire};

use crate::access::Scope;
use crate::api::App;

/// How long a client has to take the reason why its connection ends.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

/// A connection that has logged in may be idle for any time, since pools keep theirs and would fail a query on a closed
/// one. TCP keepalive finds those whose machine has gone.
pub struct Timeouts {
    /// For the TLS handshake and the password.
    pub login: Duration,
    /// For the rest of a message that has begun.
    pub message: Duration,
    /// For the client to ask for more of an answer that it takes in parts.
    pub rows: Duration,
}

pub struct Service {
    app: App,
    timeouts: Timeouts,
    /// What a client is told when there is no room for its connection.
    refusal: String,
    cancellers: Cancellers,
}

impl Service {
    pub fn new(app: App, timeouts: Timeouts, refusal: String) -> Self {
        Self { app, timeouts, refusal, cancellers: Cancellers::default() }
    }

    /// A connection that is not admitted can still cancel a statement.
    pub async fn serve(&self, socket: Socket, tls: Option<TlsAcceptor>, is_admitted: bool) -> io::Result<()> {
        let stopping = &self.app.ingest.stopping;
        let started = Instant::now();
        let too_slow = |_| io::Error::other("no login came in time (--header-timeout)");
        let negotiated = timeout(self.timeouts.login, login::negotiate(Wire::new(socket), tls));
        let Some(negotiated) = stopping.run_until_cancelled(negotiated).await else { return Ok(()) };
        let (mut wire, opening) = negotiated.map_err(too_slow)??;
        let converse = async {
            let log_in = login::log_in(self, &mut wire, opening, is_admitted);
            let time_left = self.timeouts.login.saturating_sub(started.elapsed());
            let (secret, caller) = timeout(time_left, log_in).await.map_err(too_slow)??;
            let queries = self.app.engine.within(caller.rights().projects(Scope::Read));
            tokio::select! {
                biased;
                () = self.app.access.clone().until_invalid(secret, caller) => {
                    let reason = "the token is revoked, has expired or has lost a role, or the server now needs one";
                    Err(Failure::new(failure::INVALID_AUTHORIZATION, reason).into())
                }
                stop = Connection::serve(self, queries, &mut wire) => stop,
            }
        };
        let shutdown = || Failure::new(failure::ADMIN_SHUTDOWN, "the server is stopping").into();
        let Err(stop) = stopping.run_until_cancelled(converse).await.unwrap_or_else(|| Err(shutdown()));
        match stop {
            Stop::Closed => {}
            Stop::Broken(error) => return Err(error),
            Stop::Failed(failure) | Stop::Fatal(failure) => wire.send(failure.response("FATAL"))?,
        }
        timeout(FAREWELL_TIMEOUT, wire.close()).await.unwrap_or(Ok(()))
    }
}
