//! Merged stacks as the message of a pprof profile.

use indexmap::IndexSet;

use super::parts_of;
use crate::api::compat::schema::{Function, Line, Location, Mapping, Profile, Sample, ValueType};
use crate::error::Result;
use crate::query::Reader;
use crate::query::pyroscope::{self, LineProfile, StackQuery, Target};

const MAPPING_ID: u64 = 1;

pub fn profile(reader: &Reader, query: &StackQuery) -> Result<Profile> {
    let LineProfile { functions, places, stacks } = pyroscope::line_profile(reader, query)?;
    let mut strings = IndexSet::from([String::new()]);
    let mut string = |text: String| strings.insert_full(text).0 as i64;
    let mut value_type =
        |name: &str, unit: &str| ValueType { r#type: string(name.to_owned()), unit: string(unit.to_owned()) };
    let [_, sample_type, _, period_type, period_unit] = parts_of(&query.profile_type);
    let sample_type = vec![value_type(sample_type, pyroscope::stored_unit(&query.profile_type))];
    let period_type = (!period_type.is_empty()).then(|| value_type(period_type, period_unit));

    // An id is an index plus one, since 0 means none.
    let id_of = |index: usize| index as u64 + 1;
    let function = |(id, (name, file))| Function { id, name: string(name), filename: string(file) };
    let function = (1..).zip(functions).map(function).collect();
    let location = |(id, (function, line)): (u64, (usize, u32))| {
        let line = vec![Line { function_id: id_of(function), line: line.into() }];
        Location { id, mapping_id: MAPPING_ID, line }
    };
    let sample = |(places, value): (Vec<usize>, i64)| Sample {
        location_id: places.into_iter().map(id_of).collect(),
        value: vec![value],
    };
    // The flags say that functions, files, lines and inlining are known, so pprof looks for no binary.
    let mapping = Mapping {
        id: MAPPING_ID,
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
    };
    let (time_nanos, duration_nanos) = start_and_duration_ns(&query.target).unwrap_or_default();
    Ok(Profile {
        sample_type,
        sample: stacks.into_iter().map(sample).collect(),
        mapping: vec![mapping],
        location: (1..).zip(places).map(location).collect(),
        function,
        string_table: strings.into_iter().collect(),
        time_nanos,
        duration_nanos,
        period_type,
    })
}

/// `None` for a range with no end.
fn start_and_duration_ns(target: &Target) -> Option<(i64, i64)> {
    let from_ns = target.from_ms.checked_mul(1_000_000)?;
    Some((from_ns, target.to_ms.checked_mul(1_000_000)?.checked_sub(from_ns)?))
}
