//! Goes through a profile, and records each thread as soon as all that it refers to has come.

use super::counters::Series;
use super::frames::{Context, Stacks, Tables};
use super::meta::{Library, Meta};
use super::symbols::Symbols;
use super::thread::Thread;
use super::trouble::Trouble;
use crate::Recorder;
use crate::common::json::{self, Json, Retained};

/// Firefox puts each child process directly under the parent.
const MAX_PROCESS_DEPTH: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Json(#[from] json::Error),
    #[error("{0}")]
    Refused(String),
}

/// A processed profile, or one process of a Gecko profile.
struct Profile<'a> {
    recorder: Recorder,
    symbols: &'a Symbols,
    trouble: &'a Trouble,
    depth: usize,
    meta: Option<Meta>,
    libraries: Option<Vec<Library>>,
    /// The strings of all threads from version 56 on, and their other tables too from version 60 on.
    shared: Option<Tables>,
    shared_stacks: Option<Stacks>,
    waiting: Vec<Thread>,
    /// The process of the first thread. Gecko's counters do not name theirs.
    pid: Option<String>,
    counters: Vec<Series>,
    retained: Retained,
}

/// Records all that it can, even if it then fails. `depth` is the number of Gecko processes around this one.
pub fn read(json: &mut Json, symbols: &Symbols, trouble: &Trouble, depth: usize) -> Result<(), Error> {
    if depth > MAX_PROCESS_DEPTH {
        return Err(Error::Refused(format!("processes are nested more than {MAX_PROCESS_DEPTH} deep")));
    }
    let recorder = json.source().recorder().clone();
    let mut profile = Profile {
        retained: Retained::new(&recorder),
        recorder,
        symbols,
        trouble,
        depth,
        meta: None,
        libraries: None,
        shared: None,
        shared_stacks: None,
        waiting: Vec::new(),
        pid: None,
        counters: Vec::new(),
    };
    let parsed = profile.parse(json);
    profile.record_waiting(json);
    let Some(meta) = &profile.meta else {
        return parsed.and(Err(Error::Refused("the profile has no meta, which gives its version".to_owned())));
    };
    for series in &profile.counters {
        series.record(meta, profile.pid.as_deref(), trouble, &profile.recorder);
    }
    parsed
}

impl Profile<'_> {
    fn parse(&mut self, json: &mut Json) -> Result<(), Error> {
        json.begin_object()?;
        while let Some(key) = json.next_key()? {
            match key {
                "meta" => self.parse_meta(json)?,
                "libs" => self.parse_libraries(json)?,
                "shared" => {
                    let shared = self.shared.insert(Tables::new(&self.recorder));
                    json.each_member(|json, key| shared.parse_member(json, key))?;
                }
                "threads" => json.each_element(|json| self.parse_thread(json))?,
                "counters" => json.each_element(|json| {
                    let mut series = Series::new(&self.recorder);
                    let parsed = series.parse(json);
                    self.counters.push(series);
                    parsed
                })?,
                "processes" => {
                    json.begin_array()?;
                    while json.next_element()? {
                        read(json, self.symbols, self.trouble, self.depth + 1)?;
                    }
                }
                _ => json.skip()?,
            }
        }
        Ok(())
    }

    fn parse_meta(&mut self, json: &mut Json) -> Result<(), Error> {
        let mut meta = Meta::parse(json, &self.recorder)?;
        meta.check_version().map_err(Error::Refused)?;
        if let Some(product) = meta.product.take().filter(|product| self.depth == 0 && product != "") {
            self.recorder.set_metadata("program", product);
        }
        self.meta = Some(meta);
        Ok(())
    }

    fn parse_libraries(&mut self, json: &mut Json) -> json::Result<()> {
        let libraries = self.libraries.insert(Vec::new());
        let parsed = json.each_element(|json| {
            let start = json.offset();
            libraries.push(json.deserialize()?);
            self.retained.add(size_of::<Library>() + (json.offset() - start) as usize);
            Ok(())
        });
        // Gecko's frames find their library by address. Processed ones have none, and keep their order.
        if libraries.iter().all(|library| library.start.is_some()) {
            libraries.sort_by_key(|library| library.start);
        }
        parsed
    }

    fn parse_thread(&mut self, json: &mut Json) -> json::Result<()> {
        let mut thread = Thread::new(&self.recorder);
        let parsed = thread.parse(json);
        self.pid.get_or_insert_with(|| thread.pid.clone());
        let has_tables = thread.tables.has_strings() || self.shared.is_some();
        self.waiting.push(thread);
        if has_tables && self.libraries.is_some() {
            self.record_waiting(json);
        }
        parsed
    }

    /// Does nothing before the version is known.
    fn record_waiting(&mut self, json: &Json) {
        let Some(meta) = &self.meta else { return };
        let context = Context {
            input: json.source(),
            recorder: &self.recorder,
            meta,
            libraries: self.libraries.as_deref().unwrap_or_default(),
            shared: self.shared.as_ref(),
            symbols: self.symbols,
            trouble: self.trouble,
        };
        for thread in self.waiting.drain(..) {
            match context.shared.filter(|shared| shared.has_stacks()) {
                Some(shared) => {
                    let stacks = self.shared_stacks.get_or_insert_with(|| Stacks::new(shared, &context));
                    thread.record(stacks, &context);
                }
                None => thread.record(&Stacks::new(&thread.tables, &context), &context),
            }
        }
    }
}
