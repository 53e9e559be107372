//! A file's bytes as readers see them: decompressed, and decoded to UTF-8 if they start with a byte order mark.

pub mod text;
mod zstd_stream;

use std::cell::{Cell, RefCell, RefMut};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::rc::Rc;
use std::time::{Duration, Instant};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use tempfile::NamedTempFile;
use tracedock_model::DiagnosticCode;
use tracedock_model::limits::LimitExceeded;
use zstd_stream::ZstdStream;

use super::events::seen_profiles::SeenProfiles;
use crate::{Original, Recorder};

/// How much of a file is looked at to tell its format.
pub const HEAD_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 256 << 10;
const COMMIT_INTERVAL: Duration = Duration::from_millis(750);
/// How many layers of compression, one inside the other, are undone.
const MAX_COMPRESSION_LAYERS: usize = 3;
/// How often a record is in memory at once: in the buffer, as the reader's copy, as an event and in its block.
const RECORD_COPIES: usize = 4;
/// No text holds so many zeros in a row. A file system leaves them where a crash lost blocks of a file.
const ZERO_RUN: [u8; 32] = [0; 32];

/// The start of a file.
pub struct Head<'a> {
    /// Up to `HEAD_BYTES`, and fewer from a slow pipe. It may end in the middle of anything.
    pub bytes: &'a [u8],
    /// The file ends where `bytes` does.
    pub is_whole: bool,
}

/// Reading never fails. A dropped connection, damaged compression or a limit ends the input early and is reported as
/// a loss, so a reader has one case to handle: the bytes stop.
///
/// A source that has nothing yet returns [`ErrorKind::WouldBlock`] now and then. The input uses those moments to
/// commit what the reader has recorded, which keeps a slow pipe visible while it runs.
pub struct Input {
    name: Option<String>,
    source: Box<dyn Read>,
    recorder: Recorder,
    buffer: Vec<u8>,
    /// How much of the readers' shared memory has been charged for the buffer.
    occupied_bytes: usize,
    start: usize,
    end: usize,
    offset: u64,
    has_ended: bool,
    fault: Option<String>,
    last_commit: Instant,
    progress: Rc<FileProgress>,
    pub original: Original,
}

/// How far one file has been read. It outlives an [`Input`], since a file may be opened several times.
#[derive(Default)]
pub struct FileProgress {
    /// The bytes that already count towards the upload's inflated size, so that none counts twice.
    counted_bytes: Cell<u64>,
    upload: Rc<UploadState>,
}

/// What the files of one upload share.
#[derive(Default)]
pub struct UploadState {
    inflated_bytes: Cell<u64>,
    pub may_hold_secrets: Cell<bool>,
    seen_profiles: RefCell<SeenProfiles>,
}

impl FileProgress {
    pub fn within(upload: &Rc<UploadState>) -> Rc<Self> {
        Rc::new(Self { counted_bytes: Cell::new(0), upload: upload.clone() })
    }
}

impl Input {
    pub fn open(
        name: Option<String>,
        source: Box<dyn Read>,
        recorder: &Recorder,
        progress: Rc<FileProgress>,
    ) -> io::Result<Self> {
        let mut input = Self {
            name,
            source,
            recorder: recorder.clone(),
            buffer: vec![0; READ_BYTES],
            occupied_bytes: 0,
            start: 0,
            end: 0,
            offset: 0,
            has_ended: false,
            fault: None,
            last_commit: Instant::now(),
            progress,
            original: Original::AsSent,
        };
        for _ in 0..MAX_COMPRESSION_LAYERS {
            match input.peek(4) {
                [0x1f, 0x8b, 0x08, ..] => input.add_decoder(|raw| Ok(Box::new(MultiGzDecoder::new(raw))))?,
                // The second pattern is a skippable frame, which the output of pzstd starts with.
                [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                    let window_bytes = zstd_stream::window_bytes(input.peek(zstd_stream::HEADER_BYTES));
                    input.add_decoder(|raw| Ok(Box::new(ZstdStream::new(raw, window_bytes, recorder.clone())?)))?;
                }
                _ => break,
            }
        }
        // The decoder cannot resume its look for a byte order mark after `WouldBlock`, so those bytes must have arrived.
        input.peek(3);
        input.add_decoder(|raw| {
            Ok(Box::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(raw)))
        })?;
        // The decoder's first read gives three bytes and its second all that had arrived, which readers expect to see.
        input.peek(4);
        Ok(input)
    }

    fn add_decoder(&mut self, decoder: impl FnOnce(Box<dyn Read>) -> io::Result<Box<dyn Read>>) -> io::Result<()> {
        let seen = io::Cursor::new(self.buffer[self.start..self.end].to_vec());
        let rest = std::mem::replace(&mut self.source, Box::new(io::empty()));
        self.source = decoder(if self.has_ended { Box::new(seen) } else { Box::new(seen.chain(rest)) })?;
        self.start = 0;
        self.end = 0;
        self.has_ended = false;
        Ok(())
    }

    /// The name that the file came with. It may say which process wrote the file, but never decides its format.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    /// The V8 profiles that were read from any file of this upload.
    pub fn seen_profiles(&self) -> RefMut<'_, SeenProfiles> {
        self.progress.upload.seen_profiles.borrow_mut()
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The unconsumed bytes: at least `bytes` of them unless the input ends first, and often more.
    ///
    /// The buffer grows only as bytes arrive, so a false length in a file allocates nothing. The caller bounds `bytes`.
    #[inline]
    pub fn peek(&mut self, bytes: usize) -> &[u8] {
        while self.end - self.start < bytes && !self.has_ended {
            self.read_more();
        }
        self.buffered()
    }

    /// Waits like [`Self::peek`], but returns `false` if the bytes have not arrived within `max_wait`.
    pub fn wait_for(&mut self, bytes: usize, max_wait: Duration) -> bool {
        let began = Instant::now();
        while self.end - self.start < bytes && !self.has_ended {
            if began.elapsed() >= max_wait {
                return false;
            }
            self.read_more();
        }
        true
    }

    /// The unconsumed bytes that have arrived, without waiting for more.
    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Whether no more bytes will arrive beyond those that are buffered.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Reads until the head is full, or until a slow source has sent enough to satisfy `is_enough`.
    pub fn head(&mut self, is_enough: impl Fn(&Head) -> bool) -> Head<'_> {
        let mut last_look = Instant::now();
        while self.end - self.start < HEAD_BYTES && !self.has_ended {
            self.read_more();
            if last_look.elapsed() >= COMMIT_INTERVAL {
                if is_enough(&Head { bytes: self.buffered(), is_whole: false }) {
                    break;
                }
                last_look = Instant::now();
            }
        }
        let bytes = self.buffered();
        Head { bytes: &bytes[..bytes.len().min(HEAD_BYTES)], is_whole: self.has_ended && bytes.len() <= HEAD_BYTES }
    }

    /// Reads the head until `classify` knows what kind of file this is, and returns its answer.
    pub fn classify<K>(&mut self, classify: impl Fn(&Head) -> Option<K>) -> Option<K> {
        classify(&self.head(|head| classify(head).is_some()))
    }

    /// Whether a record of this size is within the limit. If it is not, the recording stops.
    pub fn admits_record(&self, bytes: u64) -> bool {
        let limit = self.recorder.limits().max_record_size;
        if bytes > limit {
            let what = format!("the record at byte {}", self.offset);
            self.recorder.stop(LimitExceeded::bytes(what, limit, "max-record-size"));
        }
        bytes <= limit
    }

    /// Reads the next line without its LF, CRLF or lone CR. Returns whether it had one, or `None` at the input's end.
    pub fn next_line(&mut self, line: &mut Vec<u8>) -> Option<bool> {
        let offset = self.offset;
        let has_line_break = self.take_line(line)?;
        let zeroed = memchr::memchr(0, line).and_then(|_| memchr::memmem::find(line, &ZERO_RUN));
        if let Some(index) = zeroed {
            let message = format!("the text from byte {} has been overwritten with zeros", offset + index as u64);
            self.recorder.report(DiagnosticCode::ZeroedData.loss(message));
        }
        Some(has_line_break)
    }

    fn take_line(&mut self, line: &mut Vec<u8>) -> Option<bool> {
        line.clear();
        let mut searched = 0;
        loop {
            let bytes = self.peek(searched + 1);
            if let Some(length) = memchr::memchr2(b'\n', b'\r', &bytes[searched..]).map(|index| searched + index) {
                line.extend_from_slice(&bytes[..length]);
                self.consume(length);
                self.consume_line_break();
                return Some(true);
            }
            if bytes.len() == searched {
                line.extend_from_slice(bytes);
                self.consume(searched);
                return (searched > 0).then_some(false);
            }
            searched = bytes.len();
            if !self.admits_record(searched as u64) {
                self.start = self.end;
                self.has_ended = true;
                return None;
            }
        }
    }

    /// Consumes one line break. That includes CR CR LF, which Windows makes of a CRLF that is written in text mode.
    fn consume_line_break(&mut self) {
        let mut returns = 0;
        while returns < 2 && self.peek(returns + 1).get(returns) == Some(&b'\r') {
            returns += 1;
        }
        let has_line_feed = self.peek(returns + 1).get(returns) == Some(&b'\n');
        self.consume(if has_line_feed { returns + 1 } else { 1 });
    }

    /// Copies the rest into a temporary file, for a format that cannot be read from front to back.
    pub fn spool(&mut self) -> io::Result<NamedTempFile> {
        let mut file = NamedTempFile::new()?;
        while !self.peek(1).is_empty() {
            file.write_all(self.buffered())?;
            self.consume(self.buffered().len());
        }
        io::Seek::rewind(&mut file)?;
        Ok(file)
    }

    /// Keeps the upload's own bytes out of the store, for a file that may hold secrets beside its profile. `instead` is
    /// the name and the content of what may be stored in their place.
    pub fn withhold_original(&mut self, instead: Option<(String, NamedTempFile)>) {
        self.progress.upload.may_hold_secrets.set(true);
        self.original = instead.map_or(Original::Withheld, |(name, file)| Original::Replaced { name, file });
    }

    /// Why the bytes stopped early, if they did.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref()
    }

    #[cold]
    fn read_more(&mut self) {
        if self.last_commit.elapsed() >= COMMIT_INTERVAL {
            if self.recorder.has_content() {
                self.recorder.commit();
            }
            self.last_commit = Instant::now();
        }
        if self.recorder.stopped().is_some() {
            self.has_ended = true;
            return;
        }
        if self.buffer.len() - self.end < READ_BYTES / 2 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
            let growth = (self.end + READ_BYTES).saturating_sub(self.buffer.len());
            self.occupied_bytes += RECORD_COPIES * growth;
            if !self.recorder.occupy(RECORD_COPIES * growth) {
                self.has_ended = true;
                return;
            }
            self.buffer.resize(self.buffer.len() + growth, 0);
        }
        match self.source.read(&mut self.buffer[self.end..]) {
            Ok(0) => self.has_ended = true,
            Ok(bytes) => {
                self.end += bytes;
                let reached = self.offset + self.buffered().len() as u64;
                let counted = self.progress.counted_bytes.get();
                self.progress.counted_bytes.set(counted.max(reached));
                self.count_inflated(reached.saturating_sub(counted));
            }
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(error) => {
                let file = self.name().unwrap_or("the input");
                let fault =
                    format!("{file} broke off after {} bytes: {error}", self.offset + self.buffered().len() as u64);
                self.recorder.report(DiagnosticCode::Truncated.loss(&fault));
                self.fault = Some(fault);
                self.has_ended = true;
            }
        }
    }

    /// Counts bytes against the limit on the inflated size, and returns whether they fit. A reader calls this for data
    /// that it expands itself.
    pub fn count_inflated(&self, bytes: u64) -> bool {
        let total = &self.progress.upload.inflated_bytes;
        let limit = self.recorder.limits().max_inflated_size;
        total.set(total.get().saturating_add(bytes));
        if total.get() > limit {
            self.recorder.stop(LimitExceeded::bytes("the upload's inflated size", limit, "max-inflated-size"));
        }
        total.get() <= limit
    }

    /// Moves past bytes that [`Self::peek`] showed.
    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        assert!(bytes <= self.end - self.start, "only buffered bytes can be consumed");
        self.start += bytes;
        self.offset += bytes as u64;
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        self.recorder.vacate(self.occupied_bytes);
    }
}

impl Read for Input {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.peek(1).read(out)?;
        self.consume(bytes);
        Ok(bytes)
    }
}

impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.peek(1))
    }

    fn consume(&mut self, bytes: usize) {
        Input::consume(self, bytes);
    }
}

/// A reader that calls `read` for its bytes.
pub fn read_with(read: impl FnMut(&mut [u8]) -> io::Result<usize>) -> impl Read {
    struct ReadWith<F>(F);
    impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ReadWith<F> {
        fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
            self.0(out)
        }
    }
    ReadWith(read)
}
