//! The symbol file that samply 0.13 writes beside a profile with `--unstable-presymbolicate`.
//!
//! Each symbol has the inlined calls and the line of one address, which samply reuses for all the others in that
//! function. So only the outermost function and its file are taken, which hold for all of them.

use std::rc::Rc;

use foldhash::HashMap;
use serde::Deserialize;

use super::meta::Library;
use crate::Recorder;
use crate::common::json::{self, Json, Retained};

/// The memory that a known address takes, including the spare capacity of a growing table.
const ADDRESS_BYTES: usize = 40;
/// A key is made for each frame, so it must be short. It is a file's name and some 40 digits.
const MAX_KEY_BYTES: usize = 1024;

pub struct Symbols {
    /// By [`key`]. Each profile's file has only the addresses that it needs, so those of one library are merged.
    libraries: HashMap<String, HashMap<usize, Function>>,
    retained: Retained,
}

#[derive(Clone)]
struct Function {
    name: Rc<str>,
    file: Option<Rc<str>>,
}

/// The numbers in these are indexes into the strings, which may come later.
#[derive(Deserialize)]
struct SymbolRecord {
    symbol: usize,
    /// Innermost first.
    frames: Option<Vec<FrameRecord>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct FrameRecord {
    function: Option<usize>,
    file: Option<usize>,
}

#[derive(Default)]
struct LibraryRecord {
    debug_name: String,
    debug_id: String,
    outermost_frames: Vec<FrameRecord>,
    /// An address, and the index of its symbol.
    addresses: Vec<(usize, usize)>,
}

impl Symbols {
    pub fn new(recorder: &Recorder) -> Self {
        Self { libraries: HashMap::default(), retained: Retained::new(recorder) }
    }

    /// Adds a file's symbols, and after an error those that came before it.
    pub fn read(&mut self, json: &mut Json, recorder: &Recorder) -> json::Result<()> {
        let mut strings = Vec::<Rc<str>>::new();
        let mut records = Vec::new();
        let mut retained = Retained::new(recorder);
        let parsed = json.each_member(|json, key| match key {
            "string_table" => json.each_element(|json| {
                json.scalar().map(|text| strings.push(self.retained.copy(text.unwrap_or_default()).into()))
            }),
            "data" => json.each_element(|json| {
                let mut record = LibraryRecord::default();
                let parsed = record.parse(json, &mut retained);
                records.push(record);
                parsed
            }),
            _ => json.skip(),
        });
        for record in records {
            let function = |symbol: usize| {
                let FrameRecord { function, file } = *record.outermost_frames.get(symbol)?;
                let file = file.and_then(|file| strings.get(file)).cloned();
                Some(Function { name: strings.get(function?)?.clone(), file })
            };
            let key = self.retained.copy(&key(&record.debug_name, &record.debug_id));
            if self.retained.add(ADDRESS_BYTES * (1 + record.addresses.len())) {
                let known = record.addresses.iter().filter_map(|&(address, symbol)| Some((address, function(symbol)?)));
                self.libraries.entry(key).or_default().extend(known);
            }
        }
        parsed
    }

    /// The name and the file of the function at an address within a library.
    pub fn find(&self, library: &Library, address: usize) -> Option<(&str, Option<&str>)> {
        let debug_name = library.debug_name.as_ref()?;
        let id = library.breakpad_id.as_ref()?;
        if self.libraries.is_empty() || debug_name.len() + id.len() > MAX_KEY_BYTES {
            return None;
        }
        let function = self.libraries.get(&key(debug_name, id))?.get(&address)?;
        Some((&function.name, function.file.as_deref()))
    }
}

impl LibraryRecord {
    fn parse(&mut self, json: &mut Json, retained: &mut Retained) -> json::Result<()> {
        retained.add(size_of::<Self>());
        json.each_member(|json, key| match key {
            "debug_name" => json.scalar().map(|text| self.debug_name = retained.copy(text.unwrap_or_default())),
            "debug_id" => json.scalar().map(|text| self.debug_id = retained.copy(text.unwrap_or_default())),
            "symbol_table" => json.each_element(|json| {
                let SymbolRecord { symbol, frames } = json.deserialize()?;
                let outermost = frames.and_then(|frames| frames.last().copied()).unwrap_or_default();
                retained.add(size_of::<FrameRecord>());
                self.outermost_frames.push(FrameRecord { function: outermost.function.or(Some(symbol)), ..outermost });
                Ok(())
            }),
            "known_addresses" => json.each_element(|json| {
                retained.add(size_of::<(usize, usize)>());
                json.deserialize().map(|address| self.addresses.push(address))
            }),
            _ => json.skip(),
        })
    }
}

/// Identifies a build of a library. A profile writes the id as 32 capital digits and an age. The symbol file writes it
/// as a UUID, and leaves out an age of 0.
fn key(debug_name: &str, id: &str) -> String {
    format!("{:0<33} {debug_name}", id.replace('-', "").to_ascii_uppercase())
}
