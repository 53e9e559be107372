//! Turns the client's pointers into names. Events use an id at once, and its definition follows the client's answer.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use tracedock_model::{Counter, CounterId, Site, SiteId, Track, TrackId};

use super::output::{ENTRY_BYTES, Limited, Output};
use super::queries::Query;
use crate::protocol::Fields;

/// A query that is answered with text, and its argument.
pub type Key = (Query, u64);

/// A definition that lacks only its name.
pub enum Unnamed {
    Track(TrackId, Track),
    Site(SiteId),
    /// The name is appended to the counter's.
    Counter(CounterId, Counter),
}

struct Location {
    site: SiteId,
    /// Pointers to the name, the function and the file.
    strings: [u64; 3],
    line: u32,
}

#[derive(Default)]
pub struct Names {
    /// The texts that have been asked for. Each is `None` until the client answers.
    texts: HashMap<Key, Option<String>>,
    locations: HashMap<u64, SiteId>,
    inline_locations: HashMap<Box<[u8]>, SiteId>,
    /// An answer does not say which location it is for, but answers come in order.
    asked_locations: VecDeque<SiteId>,
    unnamed_locations: Vec<Location>,
    unnamed: Vec<(Key, Unnamed)>,
}

impl Names {
    /// Asks for a text once. A null pointer stands for `""` and is never sent, since the client would dereference it.
    pub fn ask(&mut self, key: Key, out: &mut Output) {
        self.texts.entry(key).or_insert_with(|| {
            out.retain(ENTRY_BYTES);
            if key.1 == 0 {
                return Some(String::new());
            }
            out.queries.ask(key.0, key.1);
            None
        });
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        self.texts.get(&key)?.as_deref()
    }

    pub fn answer(&mut self, key: Key, text: String, out: &mut Output) {
        out.queries.count_name_answer();
        if let Some(unanswered @ None) = self.texts.get_mut(&key) {
            out.retain(text.len());
            *unanswered = Some(text);
        }
    }

    pub fn name_later(&mut self, key: Key, unnamed: Unnamed, out: &mut Output) {
        self.ask(key, out);
        out.retain(size_of::<(Key, Unnamed)>());
        self.unnamed.push((key, unnamed));
    }

    /// The site of a static source location.
    #[inline]
    pub fn location(&mut self, pointer: u64, out: &mut Output) -> Limited<SiteId> {
        match self.locations.get(&pointer) {
            Some(&site) => Ok(site),
            None => self.ask_location(pointer, out),
        }
    }

    #[cold]
    fn ask_location(&mut self, pointer: u64, out: &mut Output) -> Limited<SiteId> {
        let site = out.new_site()?;
        self.locations.insert(pointer, site);
        if pointer != 0 {
            out.queries.ask(Query::Location, pointer);
            self.asked_locations.push_back(site);
        }
        Ok(site)
    }

    pub fn answer_location(&mut self, mut fields: Fields, out: &mut Output) {
        let Some(site) = self.asked_locations.pop_front() else { return };
        out.queries.count_name_answer();
        let strings = [fields.u64(), fields.u64(), fields.u64()];
        strings.into_iter().for_each(|pointer| self.ask((Query::String, pointer), out));
        self.unnamed_locations.push(Location { site, strings, line: fields.u32() });
    }

    /// The site of a location that is sent whole with each zone: colour, line, function, file and name.
    pub fn inline_location(&mut self, payload: &[u8], out: &mut Output) -> Limited<SiteId> {
        if let Some(&site) = self.inline_locations.get(payload) {
            return Ok(site);
        }
        let mut fields = Fields(payload);
        let _color = fields.u32();
        let line = fields.u32();
        let function = fields.c_string();
        let file = fields.c_string();
        let name = fields.c_string();
        let site = out.new_site()?;
        out.define_site(site, location_site(&name, &function, &file, line));
        out.retain(payload.len());
        self.inline_locations.insert(payload.into(), site);
        Ok(site)
    }

    pub fn inline_count(&self) -> usize {
        self.inline_locations.len()
    }

    /// A program may make up such locations without end. One that comes again gets a new site.
    pub fn retire_inline_locations(&mut self, in_use: &HashSet<SiteId>, out: &mut Output) {
        for (payload, site) in self.inline_locations.extract_if(|_, site| !in_use.contains(site)) {
            out.release(payload.len());
            out.definitions.retired_sites.push(site);
        }
    }

    pub fn unanswered(&self) -> usize {
        self.asked_locations.len() + self.texts.values().filter(|text| text.is_none()).count()
    }

    /// Defines whatever has got its name since the last call.
    pub fn define(&mut self, out: &mut Output) {
        for location in std::mem::take(&mut self.unnamed_locations) {
            match location.strings.map(|pointer| self.text((Query::String, pointer))) {
                [Some(name), Some(function), Some(file)] => {
                    out.define_site(location.site, location_site(name, function, file, location.line));
                }
                _ => self.unnamed_locations.push(location),
            }
        }
        for (key, unnamed) in std::mem::take(&mut self.unnamed) {
            let Some(name) = self.text(key) else {
                self.unnamed.push((key, unnamed));
                continue;
            };
            out.release(size_of::<(Key, Unnamed)>());
            match unnamed {
                Unnamed::Track(id, track) => out.define_track(id, Track { name: name.to_owned(), ..track }),
                Unnamed::Site(id) => out.define_site(id, Site::named(name)),
                Unnamed::Counter(id, counter) => {
                    out.define_counter(id, Counter::new(counter.name + name, counter.unit))
                }
            }
        }
    }
}

fn location_site(name: &str, function: &str, file: &str, line: u32) -> Site {
    Site { function: function.to_owned(), ..Site::at(if name.is_empty() { function } else { name }, file, line) }
}
