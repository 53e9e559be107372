//! The networks that the server may dial. A name is resolved once and exactly the addresses that passed are dialled, so
//! DNS cannot get around the list.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnet::IpNet;

use crate::error::{Code, Result};

const MAX_ADDRESSES: usize = 8;
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(5);

pub fn parse_network(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "expected an IP address, or a network such as 10.0.0.0/8".to_owned())
}

pub struct AllowList<'a> {
    pub networks: &'a [IpNet],
    /// The flag that gave the networks.
    pub flag: &'static str,
}

impl AllowList<'_> {
    /// The allowed addresses that `address`, a `HOST:PORT`, stands for. There is at least one. Errors call it `name`.
    pub async fn resolve(&self, name: &str, address: &str) -> Result<Vec<SocketAddr>> {
        let unresolved = |cause: String| Code::InvalidRequest.with(format!("{name} could not be resolved: {cause}"));
        let found = tokio::time::timeout(RESOLVE_TIMEOUT, tokio::net::lookup_host(address)).await;
        let found =
            found.map_err(|_| unresolved("no answer".to_owned()))?.map_err(|error| unresolved(error.to_string()))?;
        self.allowed(name, found)
    }

    pub fn allowed(&self, name: &str, found: impl IntoIterator<Item = SocketAddr>) -> Result<Vec<SocketAddr>> {
        let canonical = found.into_iter().map(|mut address| {
            address.set_ip(address.ip().to_canonical());
            address
        });
        let is_allowed = |address: &SocketAddr| self.networks.iter().any(|network| network.contains(&address.ip()));
        let allowed: Vec<_> = canonical.filter(is_allowed).take(MAX_ADDRESSES).collect();
        if allowed.is_empty() {
            let detail = format!("{name} is outside the networks that this server may dial; add it to {}", self.flag);
            return Err(Code::Forbidden.with(detail));
        }
        Ok(allowed)
    }
}
