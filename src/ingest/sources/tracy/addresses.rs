//! The addresses of Tracy programs: how they are written, and which may be dialled.

use std::net::SocketAddr;

use futures_util::future::join_all;
use tracedock_model::{Project, Projects};

use super::Tracy;
use crate::error::{Code, Result};
use crate::ingest::sources::allow_list::AllowList;
use crate::store::Target;

const DEFAULT_PORT: u16 = 8086;
const MAX_ADDRESS_BYTES: usize = 260;

/// Gives `host:port`, with Tracy's port where there is none.
pub fn normalize(address: &str) -> Result<String> {
    if let Ok(ip) = address.trim_start_matches('[').trim_end_matches(']').parse() {
        return Ok(SocketAddr::new(ip, DEFAULT_PORT).to_string());
    }
    let (host, port) =
        address.rsplit_once(':').map_or((address, Ok(DEFAULT_PORT)), |(host, port)| (host, port.parse()));
    let is_name = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    match port {
        Ok(port @ 1..) if address.len() <= MAX_ADDRESS_BYTES && (is_name || address.parse::<SocketAddr>().is_ok()) => {
            Ok(format!("{}:{port}", host.to_ascii_lowercase()))
        }
        _ => Err(Code::InvalidRequest.with("the address must be HOST or HOST:PORT, such as 127.0.0.1:8086")),
    }
}

impl Tracy {
    /// The allowed addresses that `address` stands for. There is at least one.
    pub(super) async fn resolve(&self, address: &str) -> Result<Vec<SocketAddr>> {
        self.allow_list().resolve(address, address).await
    }

    /// A program takes one connection, so whoever dials another project's target takes a run away from it.
    pub(super) async fn refuse_foreign_target(&self, project: &Project, addresses: &[SocketAddr]) -> Result<()> {
        let mut foreign = self.ingest.store.targets(&Projects::all()).await?;
        let has_port =
            |target: &Target| addresses.iter().any(|it| target.address.ends_with(&format!(":{}", it.port())));
        foreign.retain(|target| target.project != *project && has_port(target));
        let theirs = join_all(foreign.iter().map(|target| self.resolve(&target.address))).await;
        match theirs.iter().flatten().flatten().find(|address| addresses.contains(address)) {
            Some(address) => Err(Code::Conflict.with(format!("{address} is a target of another project"))),
            None => Ok(()),
        }
    }

    pub(super) fn allowed(&self, name: &str, found: impl IntoIterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>> {
        self.allow_list().allowed(name, found)
    }

    fn allow_list(&self) -> AllowList<'_> {
        AllowList { networks: &self.options.tracy_allow, flag: "--tracy-allow" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_gets_the_default_port_and_nothing_but_a_host_passes() {
        for (given, normal) in [("Box", "box:8086"), ("::1", "[::1]:8086"), ("[::1]:9", "[::1]:9"), ("a.b:09", "a.b:9")]
        {
            assert_eq!(normalize(given).unwrap(), normal);
        }
        for bad in ["", ":1", "box:", "box:0", "box:70000", "http://box:1", "a\0b:1"] {
            assert!(normalize(bad).is_err(), "{bad:?}");
        }
    }
}
