//! The text by which the Gecko format names a frame.

use std::sync::LazyLock;

use foldhash::HashMap;
use regex::Regex;
use tracedock_model::Site;

use crate::Recorder;
use crate::common::json::Retained;

/// The locations that have been parsed, by their index in the strings. Many frames share one.
pub struct Locations {
    parsed: HashMap<usize, Site>,
    retained: Retained,
}

impl Locations {
    pub fn new(recorder: &Recorder) -> Self {
        Self { parsed: HashMap::default(), retained: Retained::new(recorder) }
    }

    pub fn site(&mut self, index: usize, location: &str) -> Site {
        let parse = || {
            self.retained.add(2 * (size_of::<Site>() + location.len()));
            parse(location)
        };
        self.parsed.entry(index).or_insert_with(parse).clone()
    }
}

/// Gecko writes a native frame as `NAME (in LIBRARY) + OFFSET`, one of JavaScript as `NAME (URL:LINE:COLUMN)[SOURCE]`,
/// and the code outside a script's functions as its place alone. Any other text is a label.
fn parse(location: &str) -> Site {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let patterns = [
            r"^(?<name>.*) \(in (?<file>[^)]*)\)(?: \+ [0-9]+| \(.*:.*\))?$",
            r"^(?<name>.*) \((?<file>.+?):(?<line>[0-9]+)(?::[0-9]+)?\)(?:\[[0-9]+\])?$",
            r"^(?<file>.+?):(?<line>[0-9]+)(?::[0-9]+)?(?:\[[0-9]+\])?$",
        ];
        patterns.map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let Some(found) = PATTERNS.iter().find_map(|pattern| pattern.captures(location)) else {
        return Site::named(location);
    };
    let part = |name| found.name(name).map_or("", |part| part.as_str());
    // A script that another one loaded is written as `LOADER -> SCRIPT`.
    let file = part("file").rsplit(" -> ").next().unwrap_or_default();
    let name = if part("name").is_empty() { format!("(root scope) {file}") } else { part("name").to_owned() };
    Site::at(name, file, part("line").parse().unwrap_or(0))
}
