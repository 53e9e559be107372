//! TLS from PEM files. A renewed certificate is picked up without a restart, which would end every Tracy capture.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use clap::Args;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::Protocol;
use crate::error::{Code, Result};

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Connections")]
pub struct TlsOptions {
    /// Serve HTTPS, and TLS on --sql-listen, with the certificate chain in this PEM file; it is read again when it changes
    #[arg(long, env = "TRACEDOCK_TLS_CERT", requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The PEM file with the certificate's private key
    #[arg(long, env = "TRACEDOCK_TLS_KEY", requires = "tls_cert", value_name = "FILE")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    tls_key: Option<PathBuf>,
}

pub struct Tls {
    /// The certificate chain's file and the key's file.
    files: [PathBuf; 2],
    modified: [Option<SystemTime>; 2],
    protocol: Protocol,
    acceptor: TlsAcceptor,
}

impl Tls {
    pub fn open(options: TlsOptions, protocol: Protocol) -> Result<Option<Self>> {
        let Some(files) = options.tls_cert.zip(options.tls_key).map(<[_; 2]>::from) else { return Ok(None) };
        Ok(Some(Self { modified: modified(&files), acceptor: load(&files, protocol)?, files, protocol }))
    }

    /// The acceptor for a new connection. The files are loaded again first if either has changed.
    pub fn acceptor(&mut self) -> TlsAcceptor {
        let modified = modified(&self.files);
        if std::mem::replace(&mut self.modified, modified) != modified {
            match load(&self.files, self.protocol) {
                Ok(acceptor) => {
                    tracing::info!("the TLS certificate is reloaded");
                    self.acceptor = acceptor;
                }
                // A renewal replaces the two files one after the other, so for a moment they may not match.
                Err(error) => tracing::warn!(%error, "the previous TLS certificate stays in use"),
            }
        }
        self.acceptor.clone()
    }
}

fn modified(files: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
    files.each_ref().map(|file| file.metadata().and_then(|metadata| metadata.modified()).ok())
}

fn load([certificates, key]: &[PathBuf; 2], protocol: Protocol) -> Result<TlsAcceptor> {
    // The message quotes neither the path, which may be a pasted key, nor the parser's error, which quotes the file.
    let unreadable = |flag: &str, what: &str, error| {
        Code::InvalidRequest.with(match error {
            pem::Error::Io(error) => format!("cannot read {flag}: {error}"),
            _ => format!("{flag} holds no {what} in PEM"),
        })
    };
    let chain = CertificateDer::pem_file_iter(certificates)
        .and_then(Iterator::collect::<Result<Vec<_>, _>>)
        .and_then(|chain| if chain.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(chain) })
        .map_err(|error| unreadable("--tls-cert", "certificate", error))?;
    let key =
        PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable("--tls-key", "unencrypted private key", error))?;
    let mut config = ServerConfig::builder_with_provider(tracedock_client::crypto::provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
        .map_err(|error| Code::InvalidRequest.with(format!("cannot use --tls-key with --tls-cert: {error}")))?;
    config.alpn_protocols = protocol.tls_names().iter().map(|&name| name.into()).collect();
    Ok(Arc::new(config).into())
}
