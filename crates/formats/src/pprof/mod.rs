//! pprof's `profile.proto` (<https://github.com/google/pprof/blob/main/proto/profile.proto>).

mod export;
mod processes;
mod profile;
mod run;
mod samples;
#[cfg(test)]
mod tests;

pub use export::EXPORT;
use profile::Profile;
use run::Role;
pub use samples::metric;
use tracedock_model::{Contention, Diagnostic, DiagnosticCode, Metric, Sample};

use crate::common::events::loss_note;
use crate::common::protobuf::{Value, WireError, fields};
use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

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

pub struct Pprof;

impl Format for Pprof {
    fn name(&self) -> &'static str {
        "pprof"
    }

    /// There is no magic number and no order of fields, and the string table may lie beyond the head.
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
                // Damage, or a field from a later version, after what can only be a profile.
                _ if has_strings => break,
                _ => return is_legacy_text(head.bytes),
            }
        }
        !numbers_only || is_legacy_text(head.bytes)
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        read_file(input, recorder, &Role::default())
    }

    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut roles = run::roles(files, recorder)?.into_iter();
        upload::read_each(files, recorder, |input| read_file(input, recorder, &roles.next().unwrap_or_default()))
    }
}

fn read_file(input: &mut Input, recorder: &Recorder, role: &Role) -> Result<(), ReadError> {
    let summary = with_whole_message(input, recorder, |input| {
        let metric = |profile: &Summary, sample_type: &ValueType| {
            role.name_metric(uploaded_metric(input.name(), profile, sample_type))
        };
        let take = |sample| recorder.push(role.place_sample(sample));
        resolve(input.buffered(), recorder, metric, |bytes| input.count_inflated(bytes), take)
    })?;
    role.notes.iter().for_each(|note| recorder.report(note.clone()));
    summary.describe_session(recorder);
    Ok(())
}

/// Runs `read` once all of the input is buffered. Samples may precede the tables that give them meaning.
fn with_whole_message(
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

fn uploaded_metric(file: Option<&str>, profile: &Summary, sample_type: &ValueType) -> Metric {
    let mut metric = Metric { is_default: *sample_type == profile.default_type, ..metric(sample_type) };
    let file = file.unwrap_or_default().rsplit('/').next().unwrap_or_default();
    let named_in_file = || Contention::ALL.into_iter().find(|kind| file.contains(kind.name()));
    if let Some(contention) = profile.contention.or_else(named_in_file) {
        contention.qualify(&mut metric);
    }
    if profile.duration_ns.is_none() && !profile.is_difference {
        metric.count_from_process_start();
    }
    metric
}

fn is_legacy_text(bytes: &[u8]) -> bool {
    LEGACY_HEADERS.iter().any(|header| bytes.starts_with(header.as_bytes()))
}

/// Whether `message` has the fields of what a profile keeps in field `number`.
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

/// A measure and its unit, both as the profile spells them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ValueType {
    pub name: String,
    pub unit: String,
}

/// What a profile says about itself.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub sample_types: Vec<ValueType>,
    pub default_type: ValueType,
    pub period_type: Option<ValueType>,
    pub period: i64,
    pub time_unix_ns: Option<i64>,
    pub duration_ns: Option<i64>,
    pub comments: Vec<String>,
    /// Its main binary and where that was loaded, which is the same for all the profiles of a process.
    pub program: Option<String>,
    /// Some of its functions are in Go files.
    pub is_of_go: bool,
    /// It has a negative value, so it is one profile less another.
    pub is_difference: bool,
    /// Which of the two it is, if it is a block or mutex profile whose functions tell.
    pub contention: Option<Contention>,
    /// How many samples were recorded.
    pub samples: u64,
}

impl Summary {
    fn describe_session(mut self, recorder: &Recorder) {
        if self.time_unix_ns.is_some() {
            recorder.set_clock_zero(0);
        }
        if let Some(duration_ns) = self.duration_ns {
            recorder.set_duration(duration_ns);
        }
        if self.is_difference {
            let message = "the profile has negative values, so it is read as one profile less another";
            recorder.report(Diagnostic::info(DiagnosticCode::DifferenceProfile, message));
        }
        if let Some(ValueType { name, unit }) = self.period_type {
            recorder.set_metadata("period", serde_json::json!({"type": name, "unit": unit, "value": self.period}));
        }
        self.comments.retain(|comment| !loss_note::read(comment, recorder));
        if !self.comments.is_empty() {
            recorder.set_metadata("comments", self.comments);
        }
        if self.samples == 0 {
            let types: Vec<_> = self.sample_types.into_iter().map(|sample_type| sample_type.name).collect();
            let message = format!("the profile of {} holds no samples", types.join(", "));
            recorder.report(Diagnostic::warning(DiagnosticCode::NoSamples, message));
        }
    }
}

/// Records the samples of one uncompressed profile, with the metric that `metric` gives for each sample type.
///
/// A sample of a few bytes can name deep stacks and long labels, so `admits` is asked about the size of each.
pub fn record(
    bytes: &[u8],
    recorder: &Recorder,
    metric: impl Fn(&Summary, &ValueType) -> Metric,
    admits: impl Fn(u64) -> bool,
) -> Result<Summary, ReadError> {
    resolve(bytes, recorder, metric, admits, |sample| recorder.push(sample))
}

/// The same, but that the samples go to `take`.
fn resolve(
    bytes: &[u8],
    recorder: &Recorder,
    metric: impl Fn(&Summary, &ValueType) -> Metric,
    admits: impl Fn(u64) -> bool,
    take: impl FnMut(Sample),
) -> Result<Summary, ReadError> {
    let profile = Profile::index(bytes, recorder);
    let summary = profile.summary().map_err(ReadError::Unreadable).map(|summary| {
        let metrics = summary.sample_types.iter().map(|sample_type| recorder.metric(&metric(&summary, sample_type)));
        Summary {
            samples: samples::resolve(&profile, metrics.collect(), summary.time_unix_ns, admits, take),
            ..summary
        }
    });
    recorder.release(profile.retained_bytes);
    summary
}
