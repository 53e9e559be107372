//! The tables of a profile, borrowed from its bytes. Ids are keys, and a string is a position in the string table.

use std::borrow::Cow;

use foldhash::HashMap;
use tracedock_model::{Contention, DiagnosticCode};

use super::summary::{Summary, ValueType};
use crate::common::input::text::lossy;
use crate::common::protobuf::Value::{Bytes, Varint};
use crate::common::protobuf::{WireError, fields, varints};
use crate::{Input, ReadError, Recorder};

/// The most memory that indexing one field takes, including the spare capacity of a growing table.
const ENTRY_BYTES: usize = 64;
const MAX_COMMENTS: usize = 100;
const MAX_SAMPLE_TYPES: usize = 1024;
/// How the text formats that came before `profile.proto` start.
const LEGACY_HEADERS: [&str; 8] = [
    "heap profile:",
    "heap_v2/",
    "--- heapz",
    "--- contention",
    "--- mutex:",
    "--- threadz",
    "goroutine profile:",
    "threadcreate profile:",
];

pub fn is_legacy_text(bytes: &[u8]) -> bool {
    LEGACY_HEADERS.iter().any(|header| bytes.starts_with(header.as_bytes()))
}

/// Runs `read` once all of the input is buffered. Samples may precede the tables that give them meaning.
pub fn with_whole_message(
    input: &mut Input,
    recorder: &Recorder,
    read: impl FnOnce(&Input) -> Result<Summary, ReadError>,
) -> Result<Summary, ReadError> {
    if is_legacy_text(input.peek(32)) {
        return Err(ReadError::unreadable(
            "this is pprof's old text format; convert it with `go tool pprof -proto PROGRAM FILE`, or fetch the \
             profile without the debug parameter",
        ));
    }
    let mut retained_bytes = 0;
    loop {
        let arrived_bytes = input.peek(retained_bytes + 1).len() - retained_bytes;
        retained_bytes += arrived_bytes;
        if !recorder.retain(arrived_bytes) || arrived_bytes == 0 {
            break;
        }
    }
    let summary = read(input);
    recorder.release(retained_bytes);
    summary
}

pub struct Profile<'a> {
    pub recorder: &'a Recorder,
    pub tables: Tables<'a>,
    damage: Option<String>,
}

#[derive(Default)]
pub struct Tables<'a> {
    /// The fields that precede any damage.
    pub intact: &'a [u8],
    pub locations: HashMap<u64, &'a [u8]>,
    /// Each function's name, system name and file.
    pub functions: HashMap<u64, [u64; 3]>,
    /// The file of each mapping.
    pub mappings: HashMap<u64, u64>,
    retained_bytes: usize,
    /// The address, file and build id of the first mapping, which is the main binary's.
    program: Option<[u64; 3]>,
    default_sample_type: u64,
    strings: Vec<&'a [u8]>,
    sample_types: Vec<[u64; 2]>,
    period_type: Option<[u64; 2]>,
    comments: Vec<u64>,
    period: i64,
    time_unix_ns: i64,
    duration_ns: i64,
    /// The profile defines an id twice in different ways, or has two different times.
    has_contradiction: bool,
    has_samples: bool,
    has_types_after_samples: bool,
}

impl<'a> Tables<'a> {
    fn fill(&mut self, bytes: &'a [u8], recorder: &Recorder) -> Result<(), WireError> {
        let mut walk = fields(bytes);
        while let Some(field) = walk.next() {
            let (number, value) = field?;
            match (number, value) {
                (1, Bytes(value_type)) => {
                    self.sample_types.push(varints(value_type, [1, 2])?);
                    self.has_types_after_samples |= self.has_samples;
                }
                (2, Bytes(_)) => self.has_samples = true,
                (3, Bytes(mapping)) => {
                    let [id, address, file, build_id] = varints(mapping, [1, 2, 5, 6])?;
                    self.program.get_or_insert([address, file, build_id]);
                    self.mappings.insert(id, file);
                }
                (4, Bytes(location)) => {
                    let [id] = varints(location, [1])?;
                    let earlier = self.locations.insert(id, location);
                    self.has_contradiction |= id != 0 && earlier.is_some_and(|earlier| earlier != location);
                }
                (5, Bytes(function)) => {
                    let [id, strings @ ..] = varints(function, [1, 2, 3, 4])?;
                    let earlier = self.functions.insert(id, strings);
                    self.has_contradiction |= id != 0 && earlier.is_some_and(|earlier| earlier != strings);
                }
                (6, Bytes(string)) => self.strings.push(string),
                (9, Varint(time_ns)) => {
                    let earlier_ns = std::mem::replace(&mut self.time_unix_ns, time_ns as i64);
                    self.has_contradiction |= earlier_ns != 0 && earlier_ns != self.time_unix_ns;
                }
                (10, Varint(duration_ns)) => self.duration_ns = duration_ns as i64,
                (11, Bytes(value_type)) => self.period_type = Some(varints(value_type, [1, 2])?),
                (12, Varint(period)) => self.period = period as i64,
                (13, comments) => comments.each_varint(|comment| {
                    if self.comments.len() < MAX_COMMENTS {
                        self.comments.push(comment);
                    }
                })?,
                (14, Varint(name)) => self.default_sample_type = name,
                _ => {}
            }
            self.intact = &bytes[..walk.offset()];
            if matches!(number, 1 | 3..=6) {
                self.retained_bytes += ENTRY_BYTES;
                if !recorder.retain(ENTRY_BYTES) {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Protobuf reads joined messages as one, in which the samples of each would go by the tables of another. A second
    /// string table starts with a second empty string, but some writers repeat that within one table.
    fn is_concatenated(&self) -> bool {
        let has_second_table = || self.strings.iter().skip(1).any(|string| string.is_empty());
        self.has_contradiction || (self.has_types_after_samples && has_second_table())
    }

    /// Damage is ignored here, since it is reported when the samples are read.
    fn has_negative_value(&self) -> bool {
        let mut is_found = false;
        for field in fields(self.intact).flatten() {
            let (2, Bytes(sample)) = field else { continue };
            for (_, values) in fields(sample).flatten().filter(|(number, _)| *number == 2) {
                values.each_varint(|value| is_found |= (value as i64) < 0).ok();
            }
        }
        is_found
    }
}

impl<'a> Profile<'a> {
    pub fn index(bytes: &'a [u8], recorder: &'a Recorder) -> Self {
        let mut tables = Tables::default();
        let damage = tables.fill(bytes, recorder).err().map(|error| {
            let damage =
                format!("the profile is unreadable from byte {} of {}: {error}", tables.intact.len(), bytes.len());
            let code =
                if error == WireError::Truncated { DiagnosticCode::Truncated } else { DiagnosticCode::UnreadableData };
            recorder.report(code.loss(&damage));
            damage
        });
        Self { recorder, tables, damage }
    }

    /// `None` if the table is too short. A string that is too long for a name is cut just past the limit, so that one
    /// huge string with many users costs little and is still refused as a name.
    pub fn string(&self, index: u64) -> Option<Cow<'a, str>> {
        let string = self.tables.strings.get(usize::try_from(index).ok()?)?;
        let max_bytes = self.recorder.limits().max_name_length.saturating_add(1);
        Some(lossy(&string[..(string.len() as u64).min(max_bytes) as usize], self.recorder))
    }

    /// Fails if the sample types are missing or unnamed, since the samples' values then mean nothing.
    pub fn summary(&self) -> Result<Summary, String> {
        let tables = &self.tables;
        let value_type = |&[name, unit]: &[u64; 2]| {
            Some(ValueType { name: self.string(name)?.into(), unit: self.string(unit)?.into() })
        };
        let fault = |what: &str| match (self.recorder.stopped(), &self.damage) {
            (Some(stopped), _) => stopped.to_string(),
            (None, Some(damage)) => format!("{damage}; {what}"),
            (None, None) => what.to_owned(),
        };
        if tables.is_concatenated() {
            return Err(fault(
                "this is several profiles appended to one another, or one whose ids repeat; send each profile as a file \
                 of its own",
            ));
        }
        if tables.sample_types.is_empty() {
            return Err(fault("the profile has no sample types"));
        }
        if tables.sample_types.len() > MAX_SAMPLE_TYPES {
            let types = tables.sample_types.len();
            return Err(format!("the profile has {types} sample types, and the limit is {MAX_SAMPLE_TYPES}"));
        }
        let sample_types: Option<Vec<_>> = tables.sample_types.iter().map(value_type).collect();
        let sample_types = sample_types.ok_or_else(|| fault("the string table lacks the names of the sample types"))?;
        let default_name = self.string(tables.default_sample_type).unwrap_or_default();
        let default_type = sample_types.iter().find(|known| known.name == default_name).or(sample_types.last());
        let is_of_waits = sample_types.iter().any(|known| Contention::is_shared_type(&known.name));
        let functions = tables.functions.values().filter_map(|&[name, ..]| self.string(name));
        let mut files =
            tables.functions.values().filter_map(|&[.., file]| tables.strings.get(usize::try_from(file).ok()?));
        let describe = |[address, file, build_id]: [u64; 3]| {
            Some(format!("{} {} {address:#x}", self.string(file)?, self.string(build_id)?))
        };
        Ok(Summary {
            program: tables.program.and_then(describe),
            default_type: default_type.cloned().unwrap_or_default(),
            sample_types,
            is_of_go: files.any(|file| file.ends_with(b".go")),
            is_difference: tables.has_negative_value(),
            contention: if is_of_waits { Contention::of_functions(functions) } else { None },
            period_type: tables.period_type.as_ref().and_then(value_type).filter(|period| !period.name.is_empty()),
            period: tables.period,
            time_unix_ns: Some(tables.time_unix_ns).filter(|&time_ns| time_ns > 0),
            duration_ns: Some(tables.duration_ns).filter(|&duration_ns| duration_ns > 0),
            comments: tables.comments.iter().filter_map(|&comment| self.string(comment)).map(String::from).collect(),
            samples: 0,
        })
    }
}

impl Drop for Profile<'_> {
    fn drop(&mut self) {
        self.recorder.release(self.tables.retained_bytes);
    }
}
