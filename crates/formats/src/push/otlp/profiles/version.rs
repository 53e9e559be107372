//! Recognises the profiles of earlier releases of OTLP. A request does not state its release, and all those since 1.4.0
//! have the package `v1development`, with other numbers for the same fields.
//!
//! | Field | Of `Profile` in 1.7 | Since 1.8 | Of `Sample` in 1.8 and 1.9 | Since 1.10 |
//! |---|---|---|---|---|
//! | 2 | samples | samples | values | attributes |
//! | 3 | locations | time, as `fixed64` | attributes | link |
//! | 4 | time | duration | link | values |
//! | 5 | duration | period type | times | times |

use tracedock_model::InputError;

use super::dictionary::Dictionary;
use super::{PROFILES, RESOURCE_PROFILES, SAMPLES, SCOPE_PROFILES};
use crate::common::protobuf::{Value, fields};
use crate::push::otlp::json;
use crate::push::otlp::raw::{Field, MAX_MESSAGE_BYTES, Raw};

/// The release of opentelemetry-proto whose profiles are read.
pub const PROFILES_VERSION: &str = "1.10.0";

/// Damage is passed over here, and reported by the reader.
pub fn check(request: Raw, dictionary: &Dictionary) -> Result<(), InputError> {
    let resources = members(request, RESOURCE_PROFILES);
    let scopes = resources.flat_map(|resource| members(resource, SCOPE_PROFILES));
    let mut signs = Signs::default();
    for profile in scopes.flat_map(|scope| members(scope, PROFILES)) {
        match profile {
            // JSON goes by names, which 1.9 was the last to change.
            Raw::Json(object) if matches!(json::find(object, "sample"), Ok(Some(_))) => {
                return Err(refusal("1.8 or earlier"));
            }
            Raw::Json(_) => {}
            Raw::Protobuf(message) if is_before_1_8(message, dictionary) => return Err(refusal("1.7 or earlier")),
            Raw::Protobuf(_) => members(profile, SAMPLES).for_each(|sample| signs.add(sample.bytes(), dictionary)),
        }
    }
    if signs.of_1_9 && !signs.of_1_10 { Err(refusal("1.8 or 1.9")) } else { Ok(()) }
}

fn members(message: Raw<'_>, field: Field) -> impl Iterator<Item = Raw<'_>> {
    message.list(field).into_iter().flatten().flatten()
}

fn refusal(releases: &str) -> InputError {
    InputError::Unreadable(format!(
        "these profiles have the fields of opentelemetry-proto {releases}, and Tracedock reads those of \
         {PROFILES_VERSION}; upgrade the sender"
    ))
}

/// Before 1.7 a request has no dictionary.
fn is_before_1_8(profile: &[u8], dictionary: &Dictionary) -> bool {
    fields(profile).flatten().any(|field| match field {
        (2, _) => dictionary.strings.entries.is_empty(),
        (3, Value::Bytes(_) | Value::Varint(_)) | (5, Value::Varint(_)) | (6, Value::Bytes(_)) => true,
        _ => false,
    })
}

/// What the samples of a request show. One that only 1.10 can have written makes the others damaged and not old.
#[derive(Default)]
struct Signs {
    of_1_9: bool,
    of_1_10: bool,
}

impl Signs {
    fn add(&mut self, sample: &[u8], dictionary: &Dictionary) {
        if sample.len() > MAX_MESSAGE_BYTES {
            return;
        }
        let is_link = |index: u64| (1..dictionary.links.entries.len() as u64).contains(&index);
        let mut has_observations = false;
        let mut attributes = Vec::new();
        for field in fields(sample).flatten().take_while(|_| !self.of_1_10) {
            has_observations |= matches!(field, (4 | 5, _));
            match field {
                (2, indices) => drop(indices.each_varint(|index| attributes.push(index))),
                (3, Value::Varint(index)) => self.of_1_9 |= index != 0 && !is_link(index),
                (3, Value::Bytes(_)) => self.of_1_9 = true,
                // A value that is not packed looks like a link, unless there is no such link.
                (4, Value::Varint(index)) if index == 0 || is_link(index) => self.of_1_9 = true,
                (4, Value::Varint(_) | Value::Bytes(_)) => return self.of_1_10 = true,
                _ => {}
            }
        }
        if !attributes.is_empty() && !self.of_1_9 {
            self.of_1_9 = !has_observations || !are_sample_attributes(&attributes, dictionary);
        }
    }
}

/// Whether numbers that may be values make sense as indices of attributes: each is another attribute, and none is one
/// that describes a frame or a binary.
fn are_sample_attributes(indices: &[u64], dictionary: &Dictionary) -> bool {
    let Ok(indices) = indices.iter().map(|&index| index.try_into()).collect::<Result<Vec<i32>, _>>() else {
        return false;
    };
    let is_of_code =
        |key: &String| ["profile.frame.", "process.executable.build_id."].iter().any(|it| key.starts_with(it));
    match dictionary.attributes(&indices) {
        Ok(attributes) => attributes.len() == indices.len() && !attributes.keys().any(is_of_code),
        // A limit is no sign of a release, and the reader meets it too.
        Err(error) => matches!(error, InputError::TooLarge(_)),
    }
}
