//! The start of a connection: TLS, the client's settings and its password.

use std::io;

use bytes::{Buf, BytesMut};
use itertools::Itertools;
use pgwire::messages::startup::{
    Authentication, GssEncRequest, NegotiateProtocolVersion, ParameterStatus, Password, SslRequest,
};
use tokio_rustls::TlsAcceptor;
use tracedock_sql::postgres::settings;

use super::Service;
use super::cancel::Key;
use super::command::check_setting;
use super::failure::{self, Failure, Result, Stop, violation};
use super::wire::Wire;
use crate::access::{Caller, Scope};
use crate::error::Code;

/// The same as Postgres allows for the first message.
const MAX_LOGIN_MESSAGE_BYTES: usize = 10_000;
const CANCEL_CODE: i32 = 80_877_102;
const VERSION_3_0: i32 = 3 << 16;
/// A setting whose name starts with this asks for an extension of the protocol.
const EXTENSION_PREFIX: &str = "_pq_.";

/// The first message that is not about encryption.
pub struct Opening {
    /// The protocol's version, or the code of a cancel request.
    code: i32,
    body: BytesMut,
    /// The server has a certificate, and the client did not ask for TLS.
    lacks_tls: bool,
}

/// Starts TLS if both sides want it. The inner error is one that the client can still be told.
pub async fn negotiate(mut wire: Wire, mut tls: Option<TlsAcceptor>) -> io::Result<(Wire, Result<Opening>)> {
    loop {
        let mut body = match wire.read_untagged(MAX_LOGIN_MESSAGE_BYTES).await {
            Ok(body) => body,
            Err(stop) => return Ok((wire, Err(stop))),
        };
        let Ok(code) = body.try_get_i32() else { return Ok((wire, Err(violation("the first message is too short")))) };
        if ![SslRequest::BODY_MAGIC_NUMBER, GssEncRequest::BODY_MAGIC_NUMBER].contains(&code) {
            return Ok((wire, Ok(Opening { code, body, lacks_tls: tls.is_some() })));
        }
        let acceptor = tls.take_if(|_| code == SslRequest::BODY_MAGIC_NUMBER);
        wire.send_bytes(if acceptor.is_some() { b"S" } else { b"N" });
        wire.flush().await?;
        if let Some(acceptor) = acceptor {
            let socket = wire.into_socket().ok_or_else(|| io::Error::other("bytes came before the TLS handshake"))?;
            wire = Wire::new(Box::pin(acceptor.accept(socket).await?));
        }
    }
}

/// Gives the client's token, or `None` if the server needs none, and who it belongs to.
pub async fn log_in(
    service: &Service,
    wire: &mut Wire,
    opening: Result<Opening>,
    is_admitted: bool,
) -> Result<(Option<String>, Caller)> {
    let Opening { code, body, lacks_tls } = opening?;
    // Before version 17, libpq sends a cancel request in the clear even if its connection has TLS.
    if code == CANCEL_CODE {
        Key::from_bytes(&body).into_iter().for_each(|key| service.cancellers.cancel(key));
        return Err(Stop::Closed);
    }
    if code >> 16 != VERSION_3_0 >> 16 {
        return Err(Failure::new(failure::FEATURE_NOT_SUPPORTED, "the server speaks version 3 of the protocol").into());
    }
    if lacks_tls {
        let message = "the server needs TLS (--tls-cert); connect with sslmode=verify-full";
        return Err(Failure::new(failure::INVALID_AUTHORIZATION, message).into());
    }
    if !is_admitted {
        return Err(Failure::new(failure::TOO_MANY_CONNECTIONS, &service.refusal).into());
    }
    let text = String::from_utf8_lossy(&body);
    let pairs = text.split('\0').tuples().take_while(|(name, _)| !name.is_empty());
    let (extensions, wanted): (Vec<_>, Vec<_>) = pairs.partition(|(name, _)| name.starts_with(EXTENSION_PREFIX));
    if code != VERSION_3_0 || !extensions.is_empty() {
        let unknown = extensions.iter().map(|(name, _)| (*name).to_owned());
        wire.send(NegotiateProtocolVersion::new(VERSION_3_0, unknown.collect()))?;
    }

    let identity = authenticate(service, wire).await?;
    wire.send(Authentication::Ok)?;
    for (name, value) in wanted {
        match name {
            "user" | "database" => {}
            "options" => check_options(value)?,
            name => check_setting(name, value)?,
        }
    }
    for setting in settings::ALL.iter().filter(|setting| setting.is_reported) {
        wire.send(ParameterStatus::new(setting.name.to_owned(), setting.value.to_owned()))?;
    }
    Ok(identity)
}

/// Only a token's digest is stored, so the password must come as it is. TLS protects it, as it does for HTTP.
async fn authenticate(service: &Service, wire: &mut Wire) -> Result<(Option<String>, Caller)> {
    let access = &service.app.access;
    if matches!(access.identify(None).await.map_err(Failure::from)?, Caller::Local) {
        return Ok((None, Caller::Local));
    }
    wire.send(Authentication::CleartextPassword)?;
    wire.flush().await?;
    let frame = wire.read(MAX_LOGIN_MESSAGE_BYTES).await?;
    if frame.tag != b'p' {
        return Err(violation("expected a password"));
    }
    let secret = frame.decode::<Password>()?.password;
    let (state, message) = match access.identify(Some(&secret)).await {
        Ok(caller) if caller.has(Scope::Read) => return Ok((Some(secret), caller)),
        Ok(Caller::Guest(_)) => (failure::INVALID_AUTHORIZATION, "a share link cannot run SQL; use a token".to_owned()),
        Ok(caller) => (failure::INVALID_AUTHORIZATION, caller.refusal(Scope::Read, "").detail),
        Err(error) if error.code == Code::Unauthorized => {
            (failure::INVALID_PASSWORD, format!("the password must be a token, and {error}"))
        }
        Err(error) => return Err(Failure::from(error).into()),
    };
    Err(Failure::new(state, message).into())
}

/// `options` has settings as `-c NAME=VALUE` or `--NAME=VALUE`.
fn check_options(options: &str) -> Result<(), Failure> {
    options.split_whitespace().filter(|word| *word != "-c").try_for_each(|word| {
        let setting = word.strip_prefix("--").or(word.strip_prefix("-c")).unwrap_or(word);
        let (name, value) = setting.split_once('=').unwrap_or((setting, ""));
        check_setting(&name.replace('-', "_"), value)
    })
}
