//! Adapts an upload's body to [`Read`], for a format reader on a blocking thread.
//!
//! The sender may be a program that writes to a pipe, which must not hang because its reader waits for memory or for
//! the database. So while the reader asks for nothing, the body goes on arriving, into a temporary file.

use std::io::{self, ErrorKind, Read, SeekFrom};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt};
use tokio::runtime::Handle;
use tokio::sync::Mutex;

use super::body::UploadStream;

/// A reader counts as paused after this long without a read. One that is merely slower than its sender reads far more
/// often.
const PAUSE_THRESHOLD: Duration = Duration::from_secs(1);
const CHUNK_BYTES: u64 = 256 << 10;

pub struct ReadAhead {
    body: Arc<Mutex<Body>>,
    chunk: Bytes,
    runtime: Handle,
}

struct Body {
    stream: UploadStream,
    last_read_at: Instant,
    file: Option<File>,
    /// The part of the file that the reader has yet to take.
    unread: std::ops::Range<u64>,
    /// How the body ended, if it ended while the reader was paused.
    end: Option<io::Result<()>>,
}

impl ReadAhead {
    pub fn new(stream: UploadStream) -> Self {
        let body =
            Arc::new(Mutex::new(Body { stream, last_read_at: Instant::now(), file: None, unread: 0..0, end: None }));
        tokio::spawn(receive_during_pauses(Arc::downgrade(&body)));
        Self { body, chunk: Bytes::new(), runtime: Handle::current() }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = async { self.body.lock().await.next().await };
            let Some(chunk) = self.runtime.block_on(next)? else { return Ok(0) };
            self.chunk = chunk;
        }
        (&mut self.chunk).reader().read(out)
    }
}

/// Receives the body into the temporary file whenever the reader is paused, until the reader is dropped.
async fn receive_during_pauses(body: Weak<Mutex<Body>>) {
    loop {
        let has_received = match body.upgrade() {
            Some(body) => body.lock().await.receive_if_paused().await,
            None => return,
        };
        if !has_received {
            tokio::time::sleep(PAUSE_THRESHOLD / 4).await;
        }
    }
}

impl Body {
    async fn next(&mut self) -> io::Result<Option<Bytes>> {
        self.last_read_at = Instant::now();
        if let Some(file) = self.file.as_mut().filter(|_| !self.unread.is_empty()) {
            let mut chunk = vec![0; CHUNK_BYTES.min(self.unread.end - self.unread.start) as usize];
            file.seek(SeekFrom::Start(self.unread.start)).await?;
            self.unread.start += file.read_exact(&mut chunk).await? as u64;
            return Ok(Some(chunk.into()));
        }
        self.file = None;
        self.unread = 0..0;
        match &mut self.end {
            Some(end) => std::mem::replace(end, Ok(())).map(|()| None),
            None => self.stream.poll().await,
        }
    }

    /// Returns whether it tried to receive. It does not try while the disk is full, so the sender then has to wait.
    async fn receive_if_paused(&mut self) -> bool {
        if self.end.is_some() || self.last_read_at.elapsed() < PAUSE_THRESHOLD || !self.stream.has_room_on_disk() {
            return false;
        }
        self.end = match self.stream.poll().await {
            Ok(Some(chunk)) => self.append_to_file(&chunk).await.err().map(Err),
            Ok(None) => Some(Ok(())),
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            Err(error) => Some(Err(error)),
        };
        true
    }

    async fn append_to_file(&mut self, chunk: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(File::from_std(tempfile::tempfile()?)),
        };
        file.seek(SeekFrom::Start(self.unread.end)).await?;
        file.write_all(chunk).await?;
        file.flush().await?;
        self.unread.end += chunk.len() as u64;
        Ok(())
    }
}
