//! Messages between `tracedock run` and its helper processes, over a Unix socket. A message may carry open files.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::{FdFlags, fcntl_setfd, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Room for the three standard streams, which are the most that one message carries.
const FILES_BYTES: usize = rustix::cmsg_space!(ScmRights(3));

/// A message is one byte that carries the files, a length, and that many bytes of JSON.
pub struct Channel {
    socket: UnixStream,
    sending: Mutex<()>,
}

impl Channel {
    /// Prepares a hidden command of this same executable, with the channel's other end as its standard input.
    pub fn to_helper(name: &str) -> io::Result<(Self, Command)> {
        // This path still leads to our own code after an upgrade has replaced the file.
        let ours = PathBuf::from("/proc/self/exe");
        let mut command = Command::new(if ours.exists() { ours } else { std::env::current_exe()? });
        let (socket, other_end) = UnixStream::pair()?;
        command.arg0("tracedock").arg(name);
        command.stdin(OwnedFd::from(other_end)).stdout(Stdio::null()).stderr(Stdio::null());
        Ok((Self { socket, sending: Mutex::default() }, command))
    }

    /// Opens a helper's end of the channel, which is its standard input.
    pub fn to_parent() -> io::Result<Self> {
        Ok(Self { socket: io::stdin().as_fd().try_clone_to_owned()?.into(), sending: Mutex::default() })
    }

    pub fn send(&self, message: &impl Serialize, files: &[BorrowedFd]) -> io::Result<()> {
        let body = serde_json::to_vec(message)?;
        let mut space = [MaybeUninit::uninit(); FILES_BYTES];
        let mut control = SendAncillaryBuffer::new(&mut space);
        assert!(files.is_empty() || control.push(SendAncillaryMessage::ScmRights(files)), "too many files");

        let _sending = self.sending.lock();
        retry_on_intr(|| rustix::net::sendmsg(&self.socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty()))?;
        (&self.socket).write_all(&[&(body.len() as u32).to_ne_bytes(), &*body].concat())
    }

    /// Fails once the other end has closed.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        let mut space = [MaybeUninit::uninit(); FILES_BYTES];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let first = retry_on_intr(|| {
            rustix::net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::empty())
        })?;
        if first.bytes == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let mut files = Vec::new();
        for message in control.drain() {
            if let RecvAncillaryMessage::ScmRights(received) = message {
                files.extend(received);
            }
        }
        files.iter().try_for_each(|file| fcntl_setfd(file, FdFlags::CLOEXEC))?;

        let mut length = [0; 4];
        (&self.socket).read_exact(&mut length)?;
        let mut body = vec![0; u32::from_ne_bytes(length) as usize];
        (&self.socket).read_exact(&mut body)?;
        Ok((serde_json::from_slice(&body)?, files))
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket.set_read_timeout(Some(timeout))
    }

    /// Stops sending. The other end sees the same as if this process had died.
    pub fn hang_up(&self) {
        // It fails only if the other end has gone already.
        self.socket.shutdown(Shutdown::Write).ok();
    }
}
