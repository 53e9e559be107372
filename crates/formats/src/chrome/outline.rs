//! A first pass over a trace, for facts that may follow its events and are needed before any file of its run is read.

use std::io;

use serde_json::Value;

use super::event::Event;
use crate::common::json::{self, Json, Kind};
use crate::common::numbers::decimal;
use crate::common::numbers::weights::Tally;
use crate::common::upload::dry_run::{self, Extent};
use crate::{Recorder, UploadedFile};

pub const MAX_METADATA_VALUE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Outline {
    pub clock_zero: Option<i64>,
    pub has_stack_frames: bool,
}

impl Outline {
    pub fn of(file: &UploadedFile, recorder: &Recorder) -> io::Result<Self> {
        let mut outline = Self::default();
        each_member(file, recorder, |key, json| {
            let value = json.small_value(MAX_METADATA_VALUE_BYTES)?;
            outline.clock_zero = outline.clock_zero.or_else(|| clock_zero(key, &value?));
            outline.has_stack_frames |= key == "stackFrames";
            Ok(())
        })?;
        Ok(outline)
    }
}

/// Returns the Unix time in nanoseconds at which `ts` was 0, if this top-level member states it.
pub fn clock_zero(key: &str, value: &Value) -> Option<i64> {
    let (value, scale) = match key {
        "baseTimeNanoseconds" => (value, decimal::NANOSECONDS),
        "viztracer_metadata" => (value.get("baseTimeNanoseconds")?, decimal::NANOSECONDS),
        "beginningOfTime" => (value, decimal::MICROSECONDS),
        _ => return None,
    };
    decimal::scaled(value.to_string().trim_matches('"'), scale)
}

pub fn tally_weights(file: &UploadedFile, recorder: &Recorder, tally: &mut Tally) -> io::Result<()> {
    let mut event = Event::default();
    each_member(file, recorder, |key, json| {
        if !matches!((key, json.peek()?), ("samples" | "traceEvents", Kind::Array)) {
            return json.skip();
        }
        json.each_element(|json| {
            if json.peek()? != Kind::Object {
                return json.skip();
            }
            event.parse(json)?;
            tally.extend(event.weight.filter(|_| !event.stack_frame.is_empty()));
            Ok(())
        })
    })
}

fn each_member(
    file: &UploadedFile,
    recorder: &Recorder,
    mut visit: impl FnMut(&str, &mut Json) -> json::Result<()>,
) -> io::Result<()> {
    let (mut input, _) = dry_run::open(file, recorder, Extent::Whole)?;
    let mut json = Json::new(&mut input);
    // Damage only ends the walk, since the real read reports it.
    let mut is_valid = json.begin_object().is_ok();
    while is_valid && let Ok(Some(key)) = json.next_key() {
        let key = key.to_owned();
        is_valid = visit(&key, &mut json).is_ok();
    }
    Ok(())
}
