//! How summaries, catalogs and rollups are stored: a version byte, a CRC-32, then JSON or protobuf under zstd.

use std::io::{self, BufReader, BufWriter, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};

const VERSION: u8 = 1;
const LEVEL: i32 = 1;
/// JSON that is longer than this is streamed into zstd. That is slower, but a writer never holds the text of a million
/// names at once.
const MAX_HELD_BYTES: usize = 16 << 20;
/// JSON that is longer than this is parsed as it inflates. That takes several times as long, so only the very largest
/// values do it.
const MAX_INFLATED_BYTES: usize = 192 << 20;
const BUFFER_BYTES: usize = 128 << 10;

pub fn encode_json(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut text = ShortText::default();
    serde_json::to_writer(&mut text, value).map_err(io::Error::from)?;
    if text.length <= MAX_HELD_BYTES {
        return encode_bytes(&text.bytes);
    }
    let mut encoder = zstd::Encoder::new(Vec::new(), LEVEL)?;
    // This puts the length into the frame's header, where `plain_bytes` finds it.
    encoder.set_pledged_src_size(Some(text.length as u64))?;
    drop(text);
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, encoder);
    serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
    Ok(with_header(out.into_inner().map_err(io::IntoInnerError::into_error)?.finish()?))
}

pub fn encode_bytes(plain: &[u8]) -> Result<Vec<u8>> {
    Ok(with_header(zstd::bulk::compress(plain, LEVEL)?))
}

fn with_header(mut packed: Vec<u8>) -> Vec<u8> {
    let checksum = crc32fast::hash(&packed).to_le_bytes();
    packed.splice(..0, [VERSION].into_iter().chain(checksum));
    packed.shrink_to_fit();
    packed
}

/// Counts all that is written, and keeps it only while it is short.
#[derive(Default)]
struct ShortText {
    bytes: Vec<u8>,
    length: usize,
}

impl Write for ShortText {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        if self.length <= MAX_HELD_BYTES {
            self.bytes.extend_from_slice(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The length of the value before compression. It is 0 for a damaged value, which fails when it is decoded.
pub fn plain_bytes(encoded: &[u8]) -> usize {
    checked_frame(encoded, "value").map_or(0, frame_content_bytes)
}

/// The memory that the text takes while JSON of this length is parsed.
pub fn parsing_bytes(plain_bytes: usize) -> usize {
    if plain_bytes <= MAX_INFLATED_BYTES { plain_bytes } else { BUFFER_BYTES }
}

fn frame_content_bytes(packed: &[u8]) -> usize {
    zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().unwrap_or(0) as usize
}

/// `what` names the value in an error.
pub fn decode_json<T: DeserializeOwned>(encoded: &[u8], what: &str) -> Result<T> {
    let packed = checked_frame(encoded, what)?;
    let parsed = if frame_content_bytes(packed) <= MAX_INFLATED_BYTES {
        serde_json::from_slice(&inflate(packed, what)?)
    } else {
        serde_json::from_reader(BufReader::with_capacity(BUFFER_BYTES, zstd::Decoder::with_buffer(packed)?))
    };
    parsed.map_err(|error| damaged(what, error))
}

pub fn decode_bytes(encoded: &[u8], what: &str) -> Result<Vec<u8>> {
    inflate(checked_frame(encoded, what)?, what)
}

fn inflate(packed: &[u8], what: &str) -> Result<Vec<u8>> {
    let mut plain = Vec::with_capacity(frame_content_bytes(packed).min(MAX_INFLATED_BYTES));
    zstd::stream::copy_decode(packed, &mut plain).map_err(|error| damaged(what, error))?;
    Ok(plain)
}

/// Checks the version and the checksum, and gives the zstd frame that follows them.
fn checked_frame<'a>(encoded: &'a [u8], what: &str) -> Result<&'a [u8]> {
    let Some(([VERSION, checksum @ ..], packed)) = encoded.split_first_chunk::<5>() else {
        return Err(damaged(what, "its version is unknown"));
    };
    if crc32fast::hash(packed) != u32::from_le_bytes(*checksum) {
        return Err(damaged(what, "its checksum does not match"));
    }
    Ok(packed)
}

pub fn damaged(what: &str, how: impl std::fmt::Display) -> Error {
    Code::DamagedData.with(format!("the session's {what} is damaged: {how}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_and_long_values_come_back_and_tell_their_length() {
        for length in [0, MAX_HELD_BYTES - 2, MAX_HELD_BYTES - 1, MAX_INFLATED_BYTES] {
            let text = "x".repeat(length);
            let encoded = encode_json(&text).unwrap();
            assert_eq!(plain_bytes(&encoded), length + 2);
            assert!(decode_json::<String>(&encoded, "text").unwrap() == text);
        }
    }
}
