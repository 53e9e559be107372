//! How summaries and catalogs are stored: a version byte, a CRC-32, then JSON under zstd.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Code, Result};

const VERSION: u8 = 1;

pub fn seal(value: &impl Serialize) -> Result<Vec<u8>> {
    let packed = zstd::bulk::compress(&serde_json::to_vec(value).map_err(std::io::Error::from)?, 1)?;
    Ok([&[VERSION][..], &crc32fast::hash(&packed).to_le_bytes(), &packed].concat())
}

/// `what` names the value in an error.
pub fn unseal<T: DeserializeOwned>(sealed: &[u8], what: &str) -> Result<T> {
    let damaged =
        |how: &dyn std::fmt::Display| Code::DamagedData.with(format!("the session's {what} is damaged: {how}"));
    let Some(([VERSION, checksum @ ..], packed)) = sealed.split_first_chunk::<5>() else {
        return Err(damaged(&"its version is unknown"));
    };
    if crc32fast::hash(packed) != u32::from_le_bytes(*checksum) {
        return Err(damaged(&"its checksum does not match"));
    }
    let json = zstd::decode_all(packed).map_err(|error| damaged(&error))?;
    serde_json::from_slice(&json).map_err(|error| damaged(&error))
}
