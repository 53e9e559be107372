//! Random secrets, and the digests that are stored in their place.

use ring::digest::{SHA256, digest};
use ring::rand::{SecureRandom, SystemRandom};

use crate::error::{Code, Result};

/// The prefix lets people and secret scanners recognise the kind of secret.
pub fn new_secret(prefix: &str) -> Result<String> {
    let mut bytes = [0; 24];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Code::Internal.with("the system gives no random numbers"))?;
    Ok(format!("{prefix}{}", hex::encode(bytes)))
}

/// Secrets are long and random, so a slow hash would add nothing. Comparing digests leaks nothing through timing.
pub fn digest_of(secret: &str) -> String {
    hex::encode(digest(&SHA256, secret.as_bytes()))
}
