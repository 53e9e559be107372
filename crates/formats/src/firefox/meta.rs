//! What a profile says about itself: its version, clock, categories, kinds of marker and libraries.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::Deserialize;

use crate::Recorder;
use crate::common::json::{self, Json, Retained};
use crate::common::numbers::decimal::MILLISECONDS;

/// A later version is refused, since versions have changed the meaning of a column without renaming it.
const PROCESSED_VERSIONS: RangeInclusive<i64> = 41..=75;
const GECKO_VERSIONS: RangeInclusive<i64> = 20..=36;
/// The formats of the marker fields whose value is an index into the strings.
const STRING_FORMATS: [&str; 3] = ["unique-string", "flow-id", "terminating-flow-id"];
/// The longest value that is kept as metadata.
const MAX_METADATA_BYTES: usize = 1024;

pub struct Meta {
    processed_version: Option<i64>,
    gecko_version: Option<i64>,
    /// The time that all others count from. In the Gecko format each process has its own.
    start_unix_ns: i64,
    units: SampleUnits,
    pub is_symbolicated: bool,
    categories: Vec<String>,
    /// For each type of marker, the fields whose value is an index into the strings.
    pub string_fields: HashMap<String, Vec<String>>,
    pub product: Option<serde_json::Value>,
    retained: Retained,
}

#[derive(Default, Deserialize)]
struct SampleUnits {
    time: Option<String>,
    #[serde(rename = "threadCPUDelta")]
    cpu: Option<String>,
}

#[derive(Deserialize)]
struct Category {
    name: Option<String>,
}

#[derive(Deserialize)]
struct MarkerSchema {
    name: String,
    /// Processed profiles before version 55, and all Gecko profiles, have these under `data`.
    fields: Option<Vec<Field>>,
    data: Option<Vec<Field>>,
}

#[derive(Deserialize)]
struct Field {
    key: Option<String>,
    /// A table's format is an object.
    format: Option<serde_json::Value>,
}

impl Meta {
    pub fn parse(json: &mut Json, recorder: &Recorder) -> json::Result<Self> {
        let mut meta = Self {
            processed_version: None,
            gecko_version: None,
            start_unix_ns: 0,
            units: SampleUnits::default(),
            is_symbolicated: false,
            categories: Vec::new(),
            string_fields: HashMap::default(),
            product: None,
            retained: Retained::new(recorder),
        };
        json.each_member(|json, key| {
            match key {
                "preprocessedProfileVersion" => meta.processed_version = json.integer()?,
                "version" => meta.gecko_version = json.integer()?,
                "startTime" => meta.start_unix_ns = json.scaled(MILLISECONDS)?.unwrap_or(0),
                "sampleUnits" => meta.units = json.deserialize::<Option<_>>()?.unwrap_or_default(),
                "symbolicated" => meta.is_symbolicated = json.scalar()? == Some("true"),
                "product" => meta.product = json.small_value(MAX_METADATA_BYTES)?,
                "categories" => json.each_element(|json| {
                    let Category { name } = json.deserialize()?;
                    meta.categories.push(meta.retained.copy(&name.unwrap_or_default()));
                    Ok(())
                })?,
                "markerSchema" => json.each_element(|json| json.deserialize().map(|schema| meta.add_schema(schema)))?,
                _ => json.skip()?,
            }
            Ok(())
        })?;
        Ok(meta)
    }

    fn add_schema(&mut self, schema: MarkerSchema) {
        let is_string =
            |field: &Field| STRING_FORMATS.iter().any(|known| field.format.as_ref().is_some_and(|it| it == known));
        let fields = schema.fields.or(schema.data).unwrap_or_default().into_iter().filter(is_string);
        let mut keys: Vec<_> = fields.filter_map(|field| Some(self.retained.copy(&field.key?))).collect();
        keys.sort();
        self.string_fields.insert(self.retained.copy(&schema.name), keys);
    }

    /// Fails, with the way out, for a version that could be misread.
    pub fn check_version(&self) -> Result<(), String> {
        let (format, version, known) = match (self.processed_version, self.gecko_version) {
            (Some(version), _) => ("processed", version, PROCESSED_VERSIONS),
            (None, Some(version)) => ("Gecko", version, GECKO_VERSIONS),
            (None, None) => return Err("the profile's meta has no version".to_owned()),
        };
        let advice = match version {
            _ if known.contains(&version) => return Ok(()),
            _ if version < *known.start() => "open it at profiler.firefox.com and send what that downloads",
            _ => "upgrade Tracedock, or send the file as the profiler first wrote it",
        };
        let (oldest, newest) = known.into_inner();
        Err(format!(
            "the file has version {version} of the Firefox Profiler's {format} format, and versions {oldest} to {newest} \
             are read; {advice}"
        ))
    }

    pub fn is_gecko(&self) -> bool {
        self.processed_version.is_none()
    }

    /// `None` in a profile of a file's size, whose times are offsets in that file.
    pub fn unix_ns(&self, time_ns: i64) -> Option<i64> {
        matches!(self.units.time.as_deref(), None | Some("ms")).then(|| self.start_unix_ns.saturating_add(time_ns))
    }

    /// How many nanoseconds one unit of CPU use is. `None` on Windows, which may count cycles.
    pub fn cpu_unit_ns(&self) -> Option<i64> {
        match self.units.cpu.as_deref()? {
            "ns" => Some(1),
            "µs" => Some(1000),
            _ => None,
        }
    }

    pub fn category(&self, index: Option<usize>) -> String {
        index.and_then(|index| self.categories.get(index)).cloned().unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Library {
    pub name: Option<String>,
    pub debug_name: Option<String>,
    pub breakpad_id: Option<String>,
    /// Where it is mapped, which only the Gecko format says.
    pub start: Option<u64>,
    pub end: Option<u64>,
}
