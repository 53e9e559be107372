//! Stands in for `linux` on other systems.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};

use super::network::{Listener, Network};

pub fn adopt_orphans() -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn listeners(_: Network) -> io::Result<Vec<Listener>> {
    Err(ErrorKind::Unsupported.into())
}

pub fn connect(_: Network, address: &SocketAddr) -> io::Result<TcpStream> {
    tracedock_tracy::connect(address)
}

#[derive(clap::Args)]
pub struct OpenSocket {}

impl OpenSocket {
    pub fn run(self) -> anyhow::Result<()> {
        anyhow::bail!("only Linux has network namespaces")
    }
}
