//! Reads and writes messages. Dropping a future of this module never leaves half a message behind.

use std::io;
use std::pin::Pin;

use bytes::{Buf, BytesMut};
use pgwire::messages::{DecodeContext, Message};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::failure::{self, Failure, Result, Stop, violation};

const LENGTH_BYTES: usize = size_of::<u32>();
const READ_BYTES: usize = 8 << 10;
/// Output is sent once it takes this much.
const BUFFER_BYTES: usize = 64 << 10;

pub trait Stream: AsyncRead + AsyncWrite + Send + Sync {}
impl<T: AsyncRead + AsyncWrite + Send + Sync> Stream for T {}

pub type Socket = Pin<Box<dyn Stream>>;

pub struct Wire {
    socket: Socket,
    input: BytesMut,
    output: BytesMut,
}

/// A message that is not yet decoded.
pub struct Frame {
    pub tag: u8,
    pub body: BytesMut,
}

impl Frame {
    pub fn decode<M: Message>(mut self) -> Result<M> {
        let length = self.body.len() + LENGTH_BYTES;
        let message = M::decode_body(&mut self.body, length, &DecodeContext::default()).ok();
        let malformed = || violation(format!("a message of type {:?} is malformed", char::from(self.tag)));
        message.filter(|_| self.body.is_empty()).ok_or_else(malformed)
    }

    /// Checks the strings at the start of the body. Decoding would replace what is not UTF-8, and change the statement.
    pub fn check_strings(&self, count: usize) -> Result<(), Failure> {
        let is_valid = self.body[..].split(|byte| *byte == 0).take(count).all(|text| str::from_utf8(text).is_ok());
        is_valid
            .then_some(())
            .ok_or_else(|| Failure::new(failure::CHARACTER_NOT_IN_REPERTOIRE, "the text is not UTF-8"))
    }
}

impl Wire {
    pub fn new(socket: Socket) -> Self {
        Self { socket, input: BytesMut::new(), output: BytesMut::new() }
    }

    /// `None` if bytes have been read ahead. They came in the clear, and must not pass for ones that came through TLS.
    pub fn into_socket(self) -> Option<Socket> {
        self.input.is_empty().then_some(self.socket)
    }

    async fn fill(&mut self, bytes: usize) -> Result<()> {
        while self.input.len() < bytes {
            self.input.reserve(READ_BYTES);
            if self.socket.read_buf(&mut self.input).await? == 0 {
                return Err(Stop::Closed);
            }
        }
        Ok(())
    }

    pub async fn wait_for_input(&mut self) -> Result<()> {
        self.fill(1).await
    }

    /// Resolves when the client leaves. It reads at most `max_bytes` ahead, and sees no end that lies beyond them.
    pub async fn until_closed(&mut self, max_bytes: usize) -> Stop {
        match self.fill(max_bytes).await {
            Ok(()) => std::future::pending().await,
            Err(stop) => stop,
        }
    }

    /// The body of one of a connection's first messages, which have no tag.
    pub async fn read_untagged(&mut self, max_bytes: usize) -> Result<BytesMut> {
        self.read_body(0, max_bytes).await
    }

    pub async fn read(&mut self, max_bytes: usize) -> Result<Frame> {
        self.fill(1).await?;
        let tag = self.input[0];
        Ok(Frame { tag, body: self.read_body(1, max_bytes).await? })
    }

    async fn read_body(&mut self, tag_bytes: usize, max_bytes: usize) -> Result<BytesMut> {
        self.fill(tag_bytes + LENGTH_BYTES).await?;
        let length = (&self.input[tag_bytes..]).get_u32() as usize;
        if length < LENGTH_BYTES {
            return Err(violation(format!("a message cannot have a length of {length}")));
        }
        if length > max_bytes {
            let message = format!("a message of {length} bytes is longer than the limit of {max_bytes}");
            return Err(Stop::Fatal(Failure::new(failure::PROGRAM_LIMIT_EXCEEDED, message)));
        }
        let end = tag_bytes + length;
        self.fill(end).await?;
        // A copy, so that a parameter that is kept holds only its own message in memory.
        let body = BytesMut::from(&self.input[tag_bytes + LENGTH_BYTES..end]);
        self.input.advance(end);
        if self.input.is_empty() {
            self.input = BytesMut::new();
        }
        Ok(body)
    }

    /// The message waits for the next flush.
    pub fn send(&mut self, message: impl Message) -> io::Result<()> {
        message.encode(&mut self.output).map_err(io::Error::other)
    }

    /// For whole messages that are already encoded.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.output.extend_from_slice(bytes);
    }

    pub async fn flush_if_full(&mut self) -> io::Result<()> {
        if self.output.len() < BUFFER_BYTES { Ok(()) } else { self.flush().await }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.socket.write_all_buf(&mut self.output).await?;
        self.output = BytesMut::new();
        self.socket.flush().await
    }

    pub async fn close(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.socket.shutdown().await?;
        // Closing a socket with input unread resets it, and the client could lose the last message.
        tokio::io::copy(&mut self.socket, &mut tokio::io::sink()).await.map(drop)
    }
}
