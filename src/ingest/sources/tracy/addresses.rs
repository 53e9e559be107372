//! The allow-list. A name is resolved once and exactly the addresses that passed are dialled, so DNS cannot get around
//! it.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use super::Tracy;
use crate::error::{Code, Result};

const DEFAULT_PORT: u16 = 8086;
const MAX_ADDRESS_BYTES: usize = 260;
const MAX_ADDRESSES: usize = 8;
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an IP address, or a network such as 10.0.0.0/8".to_owned())
}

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
        let unresolved = |cause: String| Code::InvalidRequest.with(format!("{address} could not be resolved: {cause}"));
        let found = tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host(address)).await;
        let found =
            found.map_err(|_| unresolved("no answer".to_owned()))?.map_err(|error| unresolved(error.to_string()))?;
        self.allowed(address, found)
    }

    pub(super) fn allowed(&self, name: &str, found: impl IntoIterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>> {
        let canonical = found.into_iter().map(|mut address| {
            address.set_ip(address.ip().to_canonical());
            address
        });
        let is_allowed = |address: &SocketAddr| self.options.tracy_allow.iter().any(|net| net.contains(&address.ip()));
        let allowed: Vec<_> = canonical.filter(is_allowed).take(MAX_ADDRESSES).collect();
        if allowed.is_empty() {
            let detail = format!("{name} is outside the networks that this server may dial; add it to --tracy-allow");
            return Err(Code::Forbidden.with(detail));
        }
        Ok(allowed)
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
