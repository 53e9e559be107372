//! What a connection keeps by name, within a count and a size.

use std::collections::HashMap;

use super::failure::{self, Failure};

const MAX_BYTES: usize = 4 << 20;

/// The empty name is the protocol's unnamed one.
pub struct Named<T> {
    /// What one is called in an error.
    noun: &'static str,
    max_count: usize,
    /// Each with its size.
    items: HashMap<String, (T, usize)>,
    bytes: usize,
}

impl<T> Named<T> {
    pub fn new(noun: &'static str, max_count: usize) -> Self {
        Self { noun, max_count, items: HashMap::new(), bytes: 0 }
    }

    /// Makes way for a new item of this name. Only the unnamed one may be replaced, and `state` is for any other.
    pub fn vacate(&mut self, name: &str, state: &'static str) -> Result<(), Failure> {
        if !name.is_empty() && self.items.contains_key(name) {
            return Err(Failure::new(state, format!("there is already a {} {name:?}", self.noun)));
        }
        self.remove(name);
        Ok(())
    }

    pub fn insert(&mut self, name: String, item: T, bytes: usize) -> Result<(), Failure> {
        self.remove(&name);
        if self.items.len() >= self.max_count || self.bytes + bytes > MAX_BYTES {
            let limit = format!("{} {}s, of {MAX_BYTES} bytes together", self.max_count, self.noun);
            return Err(Failure::new(
                failure::PROGRAM_LIMIT_EXCEEDED,
                format!("a connection may keep {limit}; close some"),
            ));
        }
        self.bytes += bytes;
        self.items.insert(name, (item, bytes));
        Ok(())
    }

    /// `state` is for the error if there is none.
    pub fn get(&mut self, name: &str, state: &'static str) -> Result<&mut T, Failure> {
        let missing = || Failure::new(state, format!("there is no {} {name:?}", self.noun));
        self.items.get_mut(name).map(|(item, _)| item).ok_or_else(missing)
    }

    pub fn values(&mut self) -> impl Iterator<Item = &mut T> {
        self.items.values_mut().map(|(item, _)| item)
    }

    pub fn remove(&mut self, name: &str) {
        self.bytes -= self.items.remove(name).map_or(0, |(_, bytes)| bytes);
    }

    pub fn clear(&mut self) {
        self.items.clear();
        self.bytes = 0;
    }
}
