//! Masks the environment, the properties and the command lines that a Java flight recording holds.
//!
//! It stores a name apart from its value, and may come from another machine, so searching for known secrets is not enough.
//! All such values are masked, since no figure rests on them and a secret can have any name.

mod cursor;
mod private;
#[cfg(test)]
mod tests;
mod types;

use std::fs::File;
use std::io::{self, Read, Write};

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use tempfile::{NamedTempFile, TempPath};
use tracedock_model::limits::Limits;

use super::{Secrets, merge};
use crate::delivery::LocalFile;

const MAGIC: &[u8] = b"FLR\0";

/// A flight recording as it is to be sent.
pub struct MaskedRecording {
    pub file: LocalFile,
    /// What `file` refers to if the recording is compressed. It is removed when it is dropped.
    pub copy: Option<TempPath>,
    /// Why a compressed recording could not be read to its end.
    pub damage: Option<String>,
}

#[derive(Clone, Copy)]
enum Compression {
    Gzip,
    Zstd,
}

impl Secrets {
    /// `None` if the file is no flight recording, or has nothing to mask. The file itself is not changed.
    pub fn mask_recording(&self, file: &LocalFile) -> io::Result<Option<MaskedRecording>> {
        let compression = match &*start_of(file.contents()) {
            MAGIC => return Ok(self.mask_plain(file)?.map(|file| MaskedRecording { file, copy: None, damage: None })),
            [0x1f, 0x8b, ..] => Compression::Gzip,
            b"\x28\xb5\x2f\xfd" => Compression::Zstd,
            _ => return Ok(None),
        };
        if start_of(compression.unpack(file)?) != MAGIC {
            return Ok(None);
        }
        let mut plain = NamedTempFile::new()?;
        let damage = copy_readable(compression.unpack(file)?, &mut plain)?;
        let unpacked = LocalFile::whole(None, plain.path().to_owned(), plain.as_file().metadata()?.len());
        let Some(masked) = self.mask_plain(&unpacked)? else { return Ok(None) };
        let copy = NamedTempFile::new()?;
        compression.pack(masked.contents(), copy.as_file())?;
        let file = LocalFile::temporary(file.name.clone(), copy.path().to_owned(), copy.as_file().metadata()?.len());
        Ok(Some(MaskedRecording { file, copy: Some(copy.into_temp_path()), damage }))
    }

    fn mask_plain(&self, file: &LocalFile) -> io::Result<Option<LocalFile>> {
        let mut file = file.clone();
        // Each of JFR's encodings writes ASCII as it is, so this finds a known secret in any string.
        self.mask_file(&mut file)?;
        let private = private::find(File::open(&file.path)?, file.offset..file.offset + file.bytes)?;
        let private = private.into_iter().map(|range| range.start - file.offset..range.end - file.offset);
        file.masked = merge(private.chain(file.masked).collect());
        Ok(Some(file).filter(|file| !file.masked.is_empty()))
    }
}

impl Compression {
    fn unpack(self, file: &LocalFile) -> io::Result<Box<dyn Read>> {
        Ok(match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(file.contents())),
            Self::Zstd => Box::new(zstd::Decoder::new(file.contents())?),
        })
    }

    fn pack(self, mut contents: impl Read, out: &File) -> io::Result<()> {
        match self {
            Self::Gzip => {
                let mut encoder = GzEncoder::new(out, flate2::Compression::default());
                io::copy(&mut contents, &mut encoder)?;
                encoder.finish().map(drop)
            }
            Self::Zstd => zstd::stream::copy_encode(contents, out, zstd::DEFAULT_COMPRESSION_LEVEL),
        }
    }
}

/// A file that cannot be read has no start. Sending it reports the error.
fn start_of(contents: impl Read) -> Vec<u8> {
    let mut start = Vec::new();
    contents.take(MAGIC.len() as u64).read_to_end(&mut start).ok();
    start
}

/// Copies as much as can be read, and gives the reason if that is not all.
fn copy_readable(mut contents: impl Read, out: &mut impl Write) -> io::Result<Option<String>> {
    let max_bytes = Limits::default().max_inflated_size;
    let mut buffer = vec![0; 64 << 10];
    let mut copied = 0;
    while copied <= max_bytes {
        let count = match contents.read(&mut buffer) {
            Ok(0) => return Ok(None),
            Ok(count) => count,
            Err(error) => return Ok(Some(error.to_string())),
        };
        out.write_all(&buffer[..count])?;
        copied += count as u64;
    }
    Err(io::Error::other(format!("it unpacks to more than {max_bytes} bytes; unpack it first")))
}
