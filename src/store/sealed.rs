//! How summaries, catalogs and digests are stored: a version byte, a CRC-32, then JSON or protobuf under zstd.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Error, Result};

const VERSION: u8 = 1;

pub fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    seal_bytes(&serde_json::to_vec(value).map_err(std::io::Error::from)?)
}

pub fn seal_bytes(plain: &[u8]) -> Result<Vec<u8>> {
    let packed = zstd::bulk::compress(plain, 1)?;
    Ok([&[VERSION][..], &crc32fast::hash(&packed).to_le_bytes(), &packed].concat())
}

/// `what` names the value in an error.
pub fn unseal<T: DeserializeOwned>(sealed: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(&unseal_bytes(sealed, what)?).map_err(|error| damaged(what, error))
}

pub fn unseal_bytes(sealed: &[u8], what: &str) -> Result<Vec<u8>> {
    let Some(([VERSION, checksum @ ..], packed)) = sealed.split_first_chunk::<5>() else {
        return Err(damaged(what, "its version is unknown"));
    };
    if crc32fast::hash(packed) != u32::from_le_bytes(*checksum) {
        return Err(damaged(what, "its checksum does not match"));
    }
    zstd::decode_all(packed).map_err(|error| damaged(what, error))
}

pub fn damaged(what: &str, how: impl std::fmt::Display) -> Error {
    Code::DamagedData.with(format!("the session's {what} is damaged: {how}"))
}
