//! Passes the program's output on, and records an excerpt of it.

mod excerpt;
mod known_errors;
pub mod perf_record;

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

pub use excerpt::Excerpt;
use parking_lot::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;
use tokio::runtime::{Handle, Runtime};
use tokio_util::sync::CancellationToken;

/// What the program's standard output is while its output is recorded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stdout {
    Pipe,
    Socket,
    /// It is our own, so only standard error is recorded.
    Inherited,
}

/// A thread for each of the program's output pipes, which copies it to our own stream.
#[derive(Default)]
pub struct OutputForwarder {
    threads: Vec<JoinHandle<io::Result<()>>>,
    exited: CancellationToken,
    excerpt: Arc<Mutex<Excerpt>>,
}

impl OutputForwarder {
    /// Also returns the standard output and error to give the program. Unless they are recorded, they are our own.
    pub fn start(records_output: bool, stdout: Stdout, runtime: &Runtime) -> io::Result<(Self, [OwnedFd; 2])> {
        let out = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let err = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|metadata| (metadata.dev(), metadata.ino()));
        let mut forwarder = Self::default();
        let streams = if !records_output {
            [out.into(), err.into()]
        } else if stdout == Stdout::Inherited {
            [out.into(), forwarder.add(err, runtime)?]
        } else if stdout == Stdout::Socket {
            let (source, writer) = UnixStream::pair()?;
            forwarder.forward(source.into(), out, runtime);
            [writer.into(), forwarder.add(err, runtime)?]
        } else if identity(&out)? == identity(&err)? {
            // Streams that go to one place share a pipe, which keeps their order.
            let both = forwarder.add(out, runtime)?;
            [both.try_clone()?, both]
        } else {
            [forwarder.add(out, runtime)?, forwarder.add(err, runtime)?]
        };
        Ok((forwarder, streams))
    }

    fn add(&mut self, target: File, runtime: &Runtime) -> io::Result<OwnedFd> {
        let (source, writer) = io::pipe()?;
        self.forward(source.into(), target, runtime);
        Ok(writer.into())
    }

    fn forward(&mut self, source: OwnedFd, target: File, runtime: &Runtime) {
        let mut tee = Tee { target, excerpt: self.excerpt.clone() };
        let runtime = runtime.handle().clone();
        let exited = self.exited.clone();
        // An error closes the pipe, and the program finds its output closed as it would have without us.
        self.threads.push(std::thread::spawn(move || tee.run(source, &runtime, &exited)));
    }

    /// Waits until what was written so far has been passed on. A reader that takes nothing can hold that up.
    pub fn finish(self, is_interrupted: impl Fn() -> bool) -> Excerpt {
        self.exited.cancel();
        while !self.threads.iter().all(JoinHandle::is_finished) && !is_interrupted() {
            std::thread::sleep(Duration::from_millis(1));
        }
        std::mem::take(&mut *self.excerpt.lock())
    }
}

struct Tee {
    target: File,
    excerpt: Arc<Mutex<Excerpt>>,
}

impl Tee {
    /// Copies all that the program wrote before it exited.
    ///
    /// A process that it left in the background may hold the pipe for ever, and closing it would kill that process at
    /// its next write. So a `cat` inherits the pipe.
    fn run(&mut self, source: OwnedFd, runtime: &Handle, exited: &CancellationToken) -> io::Result<()> {
        let _context = runtime.enter();
        rustix::io::ioctl_fionbio(&source, true)?;
        // A socket is read as a pipe is.
        let mut source = Receiver::from_owned_fd_unchecked(source)?;
        let mut buffer = vec![0; 64 << 10];
        while !exited.is_cancelled() {
            match runtime.block_on(exited.run_until_cancelled(source.read(&mut buffer))).transpose()? {
                Some(0) => return Ok(()),
                Some(count) => self.write_all(&buffer[..count])?,
                None => {}
            }
        }
        let mut source = File::from(source.into_nonblocking_fd()?);
        io::copy(&mut (&source).take(rustix::io::ioctl_fionread(&source)?), self)?;
        match source.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(count) => self.write_all(&buffer[..count])?,
            Err(_) => {}
        }
        rustix::io::ioctl_fionbio(&source, false)?;
        let mut cat = Command::new("cat");
        cat.stdin(OwnedFd::from(source)).stdout(self.target.try_clone()?).stderr(Stdio::null()).spawn().map(drop)
    }
}

impl Write for Tee {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = loop {
            match self.target.write(bytes) {
                Ok(count) => break count,
                Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    std::thread::sleep(Duration::from_millis(1));
                }
                // A full disk or a lost terminal would not have killed the program either.
                Err(_) => break bytes.len(),
            }
        };
        self.excerpt.lock().record(&bytes[..count]);
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
