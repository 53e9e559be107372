//! The file's table of strings.

use std::collections::BTreeSet;
use std::io;

use foldhash::HashMap;
use serde_json::Value;
use tracedock_tracy::naming::DEFAULT_FRAME_SET;

use super::out::{Out, refusal};
use crate::tracy_file::scratch::ScratchBuffer;

/// The highest number in 24 bits.
pub const MAX_INDEX: u32 = (1 << 24) - 1;
/// A cache that finds repeated strings or stacks is emptied at this size. A missed repeat only makes the file larger.
pub const CACHE_BYTES: usize = 16 << 20;

/// A string's handle, and its key where it has one, is its position plus 1.
#[derive(Default)]
pub struct Strings {
    entries: ScratchBuffer,
    pub count: u64,
    recent: HashMap<Box<str>, u64>,
    recent_bytes: usize,
    keys: BTreeSet<u64>,
}

impl Strings {
    pub fn position(&mut self, text: &str) -> io::Result<u64> {
        if let Some(&position) = self.recent.get(text) {
            return Ok(position);
        }
        if self.recent_bytes > CACHE_BYTES {
            self.recent.clear();
            self.recent_bytes = 0;
        }
        self.recent.insert(text.into(), self.count);
        self.recent_bytes += text.len() + 64;
        self.count += 1;
        self.entries.append([self.count, text.len() as u64].map(u64::to_le_bytes).as_flattened())?;
        self.entries.append(text.as_bytes())?;
        Ok(self.count - 1)
    }

    /// Returns a string's index, for the file's fields of 24 bits.
    pub fn index(&mut self, text: &str) -> io::Result<u32> {
        let index = u32::try_from(self.position(text)? + 1).ok().filter(|&index| index <= MAX_INDEX);
        index.ok_or_else(|| refusal(format!("a Tracy file holds at most {MAX_INDEX} names")))
    }

    /// Returns a made-up address, for the fields that hold a string's address in the program.
    pub fn key(&mut self, text: &str) -> io::Result<u64> {
        let key = self.position(text)? + 1;
        self.keys.insert(key);
        Ok(key)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        let default_set = self.position(DEFAULT_FRAME_SET)? + 1;
        out.u64(self.count).copy_from(&mut self.entries)?;
        out.count(self.keys.len() + 1).u64(0).u64(default_set);
        self.keys.iter().try_for_each(|&key| out.u64(key).u64(key).send())
    }
}

/// A JSON string without its quotes, or any other value as JSON.
pub fn plain_text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
