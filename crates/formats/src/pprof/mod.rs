//! pprof's `profile.proto` (<https://github.com/google/pprof/blob/main/proto/profile.proto>).

mod export;
mod processes;
mod profile;
mod run;
mod samples;
mod summary;
#[cfg(test)]
mod tests;

pub use export::EXPORT;
use profile::{is_legacy_text, with_whole_message};
use run::Adjustments;
pub use samples::read_samples;
use summary::uploaded_metric;
pub use summary::{Summary, ValueType, metric};

use crate::common::protobuf::{Value, WireError, fields};
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub struct Pprof;

impl Format for Pprof {
    fn name(&self) -> &'static str {
        "pprof"
    }

    /// The format has no magic number and no order of fields, and the string table may lie beyond the head.
    fn recognises(&self, head: &Head) -> bool {
        let mut numbers_only = true;
        let mut has_strings = false;
        for field in fields(head.bytes) {
            match field {
                Ok((number @ (1..=5 | 11), Value::Bytes(message))) if has_shape(number, message) => {
                    numbers_only &= message.is_empty();
                }
                Ok((6, Value::Bytes(string))) if has_strings || string.is_empty() => has_strings = true,
                Ok((7..=10 | 12..=15, Value::Varint(_)) | (13, Value::Bytes(_))) => {}
                Err(WireError::Truncated) => break,
                // Only a profile starts like this, so the unexpected field is damage or from a later version.
                _ if has_strings => break,
                _ => return is_legacy_text(head.bytes),
            }
        }
        !numbers_only || is_legacy_text(head.bytes)
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, &Adjustments::default())
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut by_file = run::adjustments(files, recorder)?.into_iter();
        upload::read_each(files, recorder, |input| read_file(input, recorder, &by_file.next().unwrap_or_default()))
    }
}

fn read_file(input: &mut Input, recorder: &Recorder, adjustments: &Adjustments) -> Result<(), ReadError> {
    let summary = with_whole_message(input, recorder, |input| {
        let metric = |profile: &Summary, sample_type: &ValueType| {
            adjustments.name_metric(uploaded_metric(input.name(), profile, sample_type))
        };
        let take = |sample| recorder.push(adjustments.place_sample(sample));
        read_samples(input.buffered(), recorder, metric, |bytes| input.count_inflated(bytes), take)
    })?;
    adjustments.notes.iter().for_each(|note| recorder.report(note.clone()));
    summary.describe_session(recorder);
    Ok(())
}

/// Whether this is a profile with neither sample types nor samples, as an agent sends when it has nothing to say.
pub fn is_empty(bytes: &[u8]) -> bool {
    // Every string table starts with an empty string, which tells such a profile from other bytes.
    let has_string_table = || fields(bytes).any(|field| matches!(field, Ok((6, Value::Bytes([])))));
    bytes.is_empty() || (fields(bytes).all(|field| matches!(field, Ok((3.., _)))) && has_string_table())
}

/// Whether `message` looks like the message type that field `number` of a profile holds.
fn has_shape(number: u32, message: &[u8]) -> bool {
    fields(message).all(|field| {
        matches!(
            (number, field),
            (1 | 11, Ok((1 | 2, Value::Varint(_))))
                | (2, Ok((1 | 2, Value::Varint(_)) | (1..=3, Value::Bytes(_))))
                | (3 | 5, Ok((1..=15, Value::Varint(_))))
                | (4, Ok((1..=3 | 5, Value::Varint(_)) | (4, Value::Bytes(_))))
        )
    })
}
