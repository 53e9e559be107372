//! Cancel requests. One comes on a connection of its own, with the key that the statement's connection was given.

use std::collections::HashMap;
use std::io;

use parking_lot::Mutex;
use pgwire::messages::startup::{BackendKeyData, SecretKey};
use ring::rand::{SecureRandom, SystemRandom};
use tokio_util::sync::CancellationToken;

/// The protocol calls its halves a process id and a secret. Here both are random.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(i64);

impl Key {
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(i64::from_be_bytes).map(Self)
    }
}

/// For each connection, what stops the work that it has under way.
#[derive(Default)]
pub struct Cancellers(Mutex<HashMap<Key, CancellationToken>>);

/// A connection's key, which works until this is dropped.
pub struct Canceller<'a> {
    all: &'a Cancellers,
    key: Key,
    pub token: CancellationToken,
}

impl Cancellers {
    pub fn add(&self) -> io::Result<Canceller<'_>> {
        let mut bytes = [0; size_of::<Key>()];
        SystemRandom::new().fill(&mut bytes).map_err(|_| io::Error::other("the system gives no random numbers"))?;
        // Clients expect a process id to be positive.
        let key = Key(i64::from_be_bytes(bytes) & i64::MAX);
        let mut canceller = Canceller { all: self, key, token: CancellationToken::new() };
        canceller.renew();
        Ok(canceller)
    }

    pub fn cancel(&self, key: Key) {
        if let Some(token) = self.0.lock().get(&key) {
            token.cancel();
        }
    }
}

impl Canceller<'_> {
    pub fn key_data(&self) -> BackendKeyData {
        BackendKeyData::new((self.key.0 >> 32) as i32, SecretKey::I32(self.key.0 as i32))
    }

    /// Forgets any request so far, since one that comes between queries must not stop the next.
    pub fn renew(&mut self) {
        self.token = CancellationToken::new();
        self.all.0.lock().insert(self.key, self.token.clone());
    }
}

impl Drop for Canceller<'_> {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.key);
    }
}
