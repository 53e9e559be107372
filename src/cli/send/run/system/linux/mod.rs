//! The system calls that only Linux has.

mod namespace;

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::fd::OwnedFd;
use std::time::Duration;

pub use namespace::OpenSocket;
use namespace::SocketKind;
use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6, IPPROTO_TCP};
use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
use rustix::io::retry_on_intr;

use super::network::{Listener, Network};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// The kernel puts at most 32 KiB of a dump in one datagram.
const DATAGRAM_BYTES: usize = 32 << 10;

/// Makes this process the parent of every descendant whose own parent dies.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?)
}

pub fn connect(network: Network, address: &SocketAddr) -> io::Result<TcpStream> {
    if network == Network::Ours {
        return tracedock_tracy::connect(address);
    }
    let kind = if address.is_ipv4() { SocketKind::Tcp4 } else { SocketKind::Tcp6 };
    let socket = TcpStream::from(kind.open_in(network)?);
    socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
    rustix::net::connect(&socket, address)?;
    Ok(socket)
}

/// Asks through sock_diag(7). `/proc/net/tcp` lacks the backlog, and takes milliseconds to walk every connection.
pub fn listeners(network: Network) -> io::Result<Vec<Listener>> {
    let socket = SocketKind::Diagnostics.open_in(network)?;
    let mut listeners = list(&socket, AF_INET, SocketId::new_v4())?;
    // A kernel without IPv6 has no such sockets to list.
    listeners.extend(list(&socket, AF_INET6, SocketId::new_v6()).unwrap_or_default());
    Ok(listeners)
}

fn list(socket: &OwnedFd, family: u8, socket_id: SocketId) -> io::Result<Vec<Listener>> {
    let protocol = IPPROTO_TCP;
    let states = StateFlags::LISTEN;
    let request = InetRequest { family, protocol, extensions: ExtensionFlags::empty(), states, socket_id };
    let mut header = NetlinkHeader::default();
    header.flags = NLM_F_REQUEST | NLM_F_DUMP;
    let mut request = NetlinkMessage::new(header, SockDiagMessage::InetRequest(request).into());
    request.finalize();
    let mut buffer = vec![0; DATAGRAM_BYTES];
    request.serialize(&mut buffer);
    rustix::io::write(socket, &buffer[..request.buffer_len()])?;

    let mut listeners = Vec::new();
    loop {
        let count = retry_on_intr(|| rustix::io::read(socket, &mut *buffer))?;
        let mut rest = &buffer[..count];
        while !rest.is_empty() {
            let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).map_err(io::Error::other)?;
            rest = rest.get(message.header.length.next_multiple_of(4) as usize..).unwrap_or_default();
            match message.payload {
                NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                    let found = response.header;
                    let address = SocketAddr::new(found.socket_id.source_address, found.socket_id.source_port);
                    // For a socket that listens, the send queue's field holds the backlog.
                    listeners.push(Listener { address, inode: found.inode, backlog: found.send_queue, uid: found.uid });
                }
                NetlinkPayload::Done(done) if done.code < 0 => return Err(io::Error::from_raw_os_error(-done.code)),
                NetlinkPayload::Done(_) => return Ok(listeners),
                NetlinkPayload::Error(error) => return Err(error.to_io()),
                _ => {}
            }
        }
    }
}
