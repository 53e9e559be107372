//! Decompresses zstd from a source that may send nothing for a long time, such as a pipe.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use crate::Recorder;

/// The longest header of a frame, with its magic number.
pub const HEADER_BYTES: usize = 18;
const MAX_WINDOW_LOG: u32 = 27;

pub struct ZstdStream {
    decoder: zstd::Decoder<'static, BufReader<Box<dyn Read>>>,
    /// The last read found no input. libzstd fails after 16 calls without progress, so it is not called again until
    /// input has arrived.
    is_starved: bool,
    recorder: Recorder,
    window_bytes: usize,
    /// The part of the window that has been written to, which is what counts among the readers' shared memory.
    occupied_bytes: usize,
}

impl ZstdStream {
    pub fn new(source: Box<dyn Read>, window_bytes: usize, recorder: Recorder) -> io::Result<Self> {
        let mut decoder = zstd::Decoder::new(source)?;
        decoder.window_log_max(MAX_WINDOW_LOG)?;
        Ok(Self { decoder, is_starved: false, recorder, window_bytes, occupied_bytes: 0 })
    }
}

impl Read for ZstdStream {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.is_starved {
            self.decoder.get_mut().fill_buf()?;
        }
        let read = self.decoder.read(out);
        self.is_starved = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let bytes = read?;
        let growth = bytes.min(self.window_bytes - self.occupied_bytes);
        self.occupied_bytes += growth;
        // The result is not needed: if there is no room the recording stops, which ends the input.
        self.recorder.occupy(growth);
        Ok(bytes)
    }
}

impl Drop for ZstdStream {
    fn drop(&mut self) {
        self.recorder.vacate(self.occupied_bytes);
    }
}

/// The size of the window that a decoder of this frame keeps (RFC 8878, 3.1.1.1). It is 0 for a skippable frame, which
/// says nothing of the next one.
pub fn window_bytes(frame: &[u8]) -> usize {
    const SINGLE_SEGMENT: u8 = 1 << 5;
    let [0x28, 0xb5, 0x2f, 0xfd, flags, window, ..] = *frame else { return 0 };
    let bytes = if flags & SINGLE_SEGMENT == 0 {
        let base = 1u64 << (10 + (window >> 3));
        base + base / 8 * u64::from(window & 7)
    } else {
        // A header that cannot be read fails in the decoder, which says why.
        zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or(0)
    };
    bytes.min(1 << MAX_WINDOW_LOG) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::common::input::read_with;
    use crate::testing::{gzip, read_from};

    #[test]
    fn a_compressed_pipe_that_goes_quiet_loses_nothing() {
        let text: String = (0..3000).map(|number| format!("main;f{number} 1\n")).collect();
        for bytes in [zstd::encode_all(text.as_bytes(), 3).unwrap(), gzip(text.as_bytes())] {
            let mut unsent = std::collections::VecDeque::from(bytes);
            let mut waits = (0..100).cycle();
            let pipe = read_with(move |out| match waits.next() {
                Some(1..) if !unsent.is_empty() => Err(ErrorKind::WouldBlock.into()),
                _ => unsent.by_ref().take(100).read(out),
            });
            let (loaded, _) = read_from(pipe, None, Default::default()).unwrap();
            assert_eq!((loaded.state(), loaded.folded("samples").len()), ("complete", 3000));
        }
    }
}
