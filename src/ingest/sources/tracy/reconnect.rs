//! Prevents a second connection to a program that it could hang, for requests, targets and discovery alike.
//!
//! Such a run gets a note under its address as soon as it has answered the handshake. The note is removed when the
//! capture shows that the program is safe, or when the run is over: its port was seen closed, or another socket listens
//! there.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};
use tracedock_tracy::{Connection, DialError, Protocol, Stop};

use super::Tracy;
use crate::store::LeftAlone;

/// How often the port of a noted run is checked. The next run on another machine is noticed only if the port is seen
/// closed in between.
pub const WATCH_PAUSE: Duration = Duration::from_millis(100);
/// Watching a port has a time limit, since a machine that has gone never refuses a connection.
const WATCH_FOR: Duration = Duration::from_secs(24 * 3600);

/// The note on a run that this server has connected to.
pub struct NotedRun {
    address: SocketAddr,
    note: LeftAlone,
}

/// A program that has accepted the handshake.
pub struct Connected {
    pub connection: Connection,
    /// `None` unless a second connection could hang it.
    pub run: Option<NotedRun>,
}

/// The addresses at which one of this server's attempts may be about to connect to such a program.
#[derive(Default)]
pub struct Handshakes(Mutex<HashSet<String>>);

struct Handshake<'a> {
    all: &'a Handshakes,
    keys: Vec<String>,
}

impl Handshakes {
    /// `None` while another handshake is under way at one of the addresses, since the program would serve the two in
    /// turn.
    fn begin(&self, addresses: &[SocketAddr]) -> Option<Handshake<'_>> {
        let keys: Vec<_> = addresses.iter().copied().map(key).collect();
        let mut under_way = self.0.lock();
        if keys.iter().any(|key| under_way.contains(key)) {
            return None;
        }
        under_way.extend(keys.clone());
        Some(Handshake { all: self, keys })
    }
}

impl Drop for Handshake<'_> {
    fn drop(&mut self) {
        self.all.0.lock().retain(|key| !self.keys.contains(key));
    }
}

impl Tracy {
    /// Tries once to connect, and unless it is forced refuses where that could hang the program. It blocks.
    pub(super) fn probe(
        &self,
        addresses: &[SocketAddr],
        likely: Option<Protocol>,
        wait: Duration,
        is_forced: bool,
        stop: &Stop,
    ) -> Result<Connected, DialError> {
        let runtime = Handle::current();
        let handshake = OnceCell::new();
        // The check is repeated for each protocol, since another capture may have come and gone while earlier protocols
        // waited for their answers.
        let connect = |protocol: Protocol| {
            if protocol.may_hang_on_reconnect() && !is_forced {
                runtime.block_on(self.try_sync_notes());
                let is_alone = handshake.get_or_init(|| self.handshakes.begin(addresses)).is_some();
                if !is_alone || self.has_noted_run(addresses) {
                    return Err(DialError::MayHang);
                }
            }
            tracedock_tracy::connect_any(addresses, stop)
        };
        let connection = tracedock_tracy::probe(connect, likely, wait, stop)?;
        // If the connection has no peer address, the program has exited already.
        let address = connection.address().ok().filter(|_| connection.welcome.may_hang_on_reconnect());
        let run = address.map(|address| NotedRun { address, note: self.notes.add(&key(address), listeners(address)) });
        if run.is_some() {
            // The note is stored before the capture, so that it is there even if this server is killed.
            runtime.block_on(self.try_sync_notes());
        }
        Ok(Connected { connection, run })
    }

    /// Whether a noted run is still at one of the addresses. Notes on runs that are over are removed. It blocks.
    pub(super) fn has_noted_run(&self, addresses: &[SocketAddr]) -> bool {
        addresses.iter().any(|&address| {
            let Some(note) = self.notes.get(&key(address)) else { return false };
            let is_over = has_other_listeners(address, &note) || tracedock_tracy::is_closed(addresses);
            if is_over {
                self.notes.remove(&key(address), &note);
            }
            !is_over
        })
    }

    /// An announcement tells a program's age, which shows when a note is about an earlier run.
    pub(super) fn forget_run_before(&self, address: SocketAddr, started_ms: i64) {
        if let Some(note) = self.notes.get(&key(address)).filter(|note| note.since_ms < started_ms) {
            self.notes.remove(&key(address), &note);
        }
    }

    /// Removes the note if the capture showed the program to be safe, and otherwise once the run is over.
    pub(super) async fn clear_note_when_safe(self: &Arc<Self>, run: NotedRun, must_not_reconnect: bool) {
        let NotedRun { address, note } = run;
        if !must_not_reconnect {
            self.notes.remove(&key(address), &note);
            return self.try_sync_notes().await;
        }
        let tracy = self.clone();
        self.ingest.tasks.spawn(async move {
            let watch = timeout(WATCH_FOR, tracy.watch_port(address, &note));
            tracy.ingest.stopping.run_until_cancelled(watch).await;
        });
    }

    async fn watch_port(&self, address: SocketAddr, note: &LeftAlone) {
        while self.notes.get(&key(address)).as_ref() == Some(note) {
            if tokio::task::spawn_blocking(move || tracedock_tracy::is_closed(&[address])).await.unwrap_or(false) {
                self.notes.remove(&key(address), note);
                return self.try_sync_notes().await;
            }
            sleep(WATCH_PAUSE).await;
        }
    }
}

/// The key of the note on an address. A loopback address means a different program on each machine, and its IPv4 and
/// IPv6 forms mean the same one.
fn key(mut address: SocketAddr) -> String {
    if address.ip() == Ipv6Addr::LOCALHOST {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    if address.ip().is_loopback() {
        format!("tracy-run:{address}@{}", rustix::system::uname().nodename().to_string_lossy())
    } else {
        format!("tracy-run:{address}")
    }
}

/// Whether the port now belongs to another run. A client keeps one listening socket for its whole run.
fn has_other_listeners(address: SocketAddr, note: &LeftAlone) -> bool {
    let Some((noted, present)) = note.listeners.as_ref().zip(listeners(address)) else { return false };
    present.split(',').all(|inode| noted.split(',').all(|known| known != inode))
}

/// The inodes of the sockets that listen on a loopback address's port, where Linux tells them. See proc_net(5).
fn listeners(address: SocketAddr) -> Option<String> {
    const LISTEN: &str = "0A";
    if !address.ip().is_loopback() {
        return None;
    }
    let port = format!(":{:04X}", address.port());
    let inode = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, _, _, _, _, _, inode, ..] if local.ends_with(&port) => Some(inode.to_owned()),
        _ => None,
    };
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].map(|table| std::fs::read_to_string(table).unwrap_or_default());
    let inodes: Vec<_> = tables.iter().flat_map(|table| table.lines()).filter_map(inode).collect();
    (!inodes.is_empty()).then(|| inodes.join(","))
}
