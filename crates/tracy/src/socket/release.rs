//! Lets a program exit that waits for a profiler (`TRACY_NO_EXIT`) and is not being captured.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use memchr::memmem;

use super::capture::is_timeout;
use crate::protocol::{Item, Protocol, handshake};

/// A connected client sends something at least every 5 s, until it has said goodbye.
const MAX_SILENT_SECONDS: u32 = 10;

/// Discards what an on-demand program sends, and closes the connection when the program exits.
///
/// Closing any sooner would make it wait at exit for a new connection, which
/// [can hang it](crate::Outcome::must_not_reconnect).
///
/// The stream may be taken over at any byte, so it cannot be decoded. But the goodbye has a frame to itself, which is
/// always the same six bytes. Should an earlier reader have taken them, the silence after them ends the wait. The
/// silence of a program that `is_stopped`, as at a breakpoint, does not count.
pub fn hold_until_exit(mut socket: TcpStream, protocol: Protocol, is_stopped: impl Fn() -> bool) -> io::Result<()> {
    let goodbye = goodbye_frame(protocol);
    let mut buffer = vec![0; 64 << 10];
    let mut kept = 0;
    let mut silent_seconds = 0;
    socket.set_read_timeout(Some(Duration::from_secs(1)))?;
    while silent_seconds < MAX_SILENT_SECONDS {
        let filled = match socket.read(&mut buffer[kept..]) {
            Err(error) if is_timeout(&error) => {
                silent_seconds = if is_stopped() { 0 } else { silent_seconds + 1 };
                continue;
            }
            Ok(0) | Err(_) => break,
            Ok(count) => kept + count,
        };
        if memmem::find(&buffer[..filled], &goodbye).is_some() {
            break;
        }
        silent_seconds = 0;
        kept = filled.min(goodbye.len() - 1);
        buffer.copy_within(filled - kept..filled, 0);
    }
    socket.shutdown(Shutdown::Both)
}

/// The frame's length, and an LZ4 block of one literal byte.
fn goodbye_frame(protocol: Protocol) -> [u8; 6] {
    let index = protocol.layout().iter().position(|shape| shape.is_some_and(|shape| shape.item == Item::Terminate));
    [2, 0, 0, 0, 0x10, index.expect("every protocol has a goodbye") as u8]
}

/// Lets a program of an unsupported Tracy release exit. It counts any matching handshake as its one capture.
pub fn release_unknown(connect: impl Fn() -> io::Result<TcpStream>) -> io::Result<()> {
    const MISMATCH: u8 = 2;
    const LAST_GUESS: u32 = 255;
    for protocol in 1..=LAST_GUESS {
        let mut socket = connect()?;
        let mut reply = [0];
        socket.set_read_timeout(Some(Duration::from_secs(5)))?;
        socket.write_all(&handshake(protocol))?;
        socket.read_exact(&mut reply)?;
        if reply != [MISMATCH] {
            break;
        }
    }
    Ok(())
}
