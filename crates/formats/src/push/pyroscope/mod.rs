//! The two ways in which Pyroscope's SDKs send a profile: the `Push` call and `/ingest`.

mod folded;
mod hints;
mod jfr;
mod jfr_labels;
pub mod scrape;
mod span_labels;
mod time;
mod types;

use bytes::Bytes;
use folded::{read_folded, split_folded_name};
use hints::Hints;
use jiff::Timestamp;
use prost::Message;
use serde::Deserialize;
use span_labels::add_span_id;
pub use time::parse_time;
use tracedock_analysis::{Baseline, RunningTotal, record_growth};
use tracedock_model::limits::LimitExceeded;
use tracedock_model::{Batch, Catalog, InputError, Labels, MetricKind, SERVICE_NAME, Sample};
use types::pushed_metric;
pub use types::standard_id;
use utoipa::IntoParams;

use super::counts::Parts;
use super::{Push, Pushes, digest_of, invalid, messages};
use crate::jfr::Jfr;
use crate::pprof::{self, Summary, ValueType};
use crate::{Format, Head};

pub const FORMAT: &str = "pyroscope";
const MAX_LABELS: usize = 1024;
/// Each profile of a series gets a copy of its labels. This is more than a session may have.
const MAX_LABEL_BYTES: usize = 128 << 10;
/// A time before this comes from a clock that was never set.
const YEAR_1971_NS: i64 = 365 * 86_400 * 1_000_000_000;

#[derive(Clone, PartialEq, Message)]
pub struct LabelPair {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "bytes", tag = "1")]
    profile: Bytes,
    /// A UUID.
    #[prost(string, tag = "2")]
    id: String,
}

/// Reads a `push.v1.PushRequest`: series (1) of labels (1) and samples (2).
pub fn read_push(pushes: &mut Pushes, body: &Bytes) -> Result<(), InputError> {
    let request = pushes.inflate(body)?;
    let mut parts = Parts::new(&pushes.limits);
    for series in messages(&request, 1) {
        parts.add_group()?;
        let series = series.unwrap_or_default();
        messages(series, 1).try_for_each(|_| parts.add_item())?;
        messages(series, 2).try_for_each(|_| parts.add_group())?;
    }
    for series in messages(&request, 1) {
        let series = series?;
        let mut labels = Labels::new();
        for pair in messages(series, 1).take(MAX_LABELS) {
            let LabelPair { name, value } = LabelPair::decode(pair?).map_err(invalid)?;
            labels.insert(name, value);
        }
        let label_bytes = labels.iter().map(|pair| size_of::<LabelPair>() + pair.0.len() + pair.1.len()).sum();
        if label_bytes > MAX_LABEL_BYTES {
            let limit = LimitExceeded::fixed("the size of a series' labels", format!("{MAX_LABEL_BYTES} bytes"));
            pushes.add(Err(limit.into()));
            continue;
        }
        let hints = Hints::of_push(&labels);
        for sample in messages(series, 2) {
            let RawSample { profile, id } = RawSample::decode(request.slice_ref(sample?)).map_err(invalid)?;
            let profile = pushes.inflate(&profile);
            if profile.as_ref().is_ok_and(|profile| pprof::is_empty(profile)) {
                continue;
            }
            let push = profile.and_then(|profile| {
                pushes.keep(label_bytes)?;
                let (batch, running_totals) = read_pprof(pushes, &profile, None, &hints)?;
                let digest = digest_of([&*profile, id.as_bytes(), hints.family.as_bytes()]);
                Ok(new_push(labels.clone(), digest, batch, running_totals))
            });
            pushes.add(push);
        }
    }
    Ok(())
}

/// SDKs send further parameters, which say nothing that the profile does not.
#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct IngestParams {
    /// The service and its labels: `app{env=ci,region=eu}`.
    name: String,
    /// When the profile began: seconds, milliseconds, microseconds or nanoseconds since 1970, a date such as `20260131`,
    /// or a time such as `now-10s`.
    from: Option<String>,
    /// `pprof`, `jfr`, `folded` or `lines`. If not given, JFR is recognised, other multipart is pprof, and any other body is
    /// folded stacks.
    format: Option<String>,
    /// Samples a second, for folded stacks and for JFR that does not give its interval. 100 if not given.
    sample_rate: Option<u32>,
    /// What folded stacks count, where that is not `samples`.
    units: Option<String>,
    /// Becomes the label `pyroscope_spy`.
    spy_name: Option<String>,
}

impl IngestParams {
    fn start_ns(&self) -> Result<Option<i64>, InputError> {
        let Some(from) = self.from.as_deref().filter(|from| !from.is_empty()) else { return Ok(None) };
        let from_ns = parse_time(from, Timestamp::now()).ok_or_else(|| {
            let forms = "like 1769860800, 20260131 or now-10s";
            InputError::BadParameter(format!("from ({from:.200}) is not a time before the year 2262, {forms}"))
        })?;
        Ok(Some(from_ns).filter(|from_ns| *from_ns >= YEAR_1971_NS))
    }

    fn period_ns(&self) -> i64 {
        (1_000_000_000 / i64::from(self.sample_rate.filter(|rate| *rate > 0).unwrap_or(100))).max(1)
    }
}

/// The body of an `/ingest` request, or the parts of a multipart one.
#[derive(Default)]
pub struct IngestBody {
    pub profile: Bytes,
    pub is_multipart: bool,
    pub sample_type_config: Bytes,
    /// The running totals at the start of the window, or nothing.
    pub prev_profile: Bytes,
    /// The labels of the samples of a JFR file, or nothing.
    pub labels: Bytes,
}

pub fn read_ingest(pushes: &mut Pushes, params: &IngestParams, body: &IngestBody) -> Result<(), InputError> {
    let (mut service, mut labels) = parse_name(&params.name)?;
    let from_ns = params.start_ns()?;
    let profile = pushes.inflate(&body.profile)?;
    let profile = pushes.inflate(&profile)?;
    let format = match params.format.as_deref() {
        None | Some("") if Jfr.recognises(&Head { bytes: &profile, is_whole: true }) => "jfr",
        None if body.is_multipart => "pprof",
        format => format.unwrap_or_default(),
    };
    let (batch, running_totals, family) = match format {
        "pprof" if pprof::is_empty(&profile) => return Ok(()),
        "pprof" => {
            let hints = Hints::of_ingest(&labels, &body.sample_type_config, !body.prev_profile.is_empty())?;
            let (mut batch, mut running_totals) = read_pprof(pushes, &profile, from_ns, &hints)?;
            if !body.prev_profile.is_empty() && !running_totals.is_empty() {
                let baseline = read_baseline(pushes, &body.prev_profile, &hints, &running_totals)?;
                record_growth(&mut batch, &std::mem::take(&mut running_totals), Some(baseline));
            }
            (batch, running_totals, hints.family)
        }
        "jfr" => {
            let (batch, event) = read_jfr(pushes, &profile, &body.labels, from_ns, params.period_ns())?;
            labels.extend(event.map(|event| ("jfr_event".to_owned(), event)));
            (batch, Vec::new(), String::new())
        }
        "" | "folded" | "collapsed" | "groups" | "lines" => {
            let (application, suffix, metric) = split_folded_name(service, params);
            service = application;
            (read_folded(pushes, &profile, from_ns, metric, format == "lines")?, Vec::new(), suffix.to_owned())
        }
        format => {
            let detail = format!("/ingest does not read the format {format:?}; send pprof, jfr, folded or lines");
            return Err(InputError::Unreadable(detail));
        }
    };
    labels.entry(SERVICE_NAME.to_owned()).or_insert_with(|| service.to_owned());
    labels.extend(params.spy_name.clone().map(|spy| ("pyroscope_spy".to_owned(), spy)));
    // The time is hashed too, so that the same folded text with no `from` counts as a new profile and not a retry.
    let time_ns = batch.time_range().bounds().map(|(first_ns, _)| first_ns).or(from_ns).unwrap_or(0);
    let digest = digest_of([&*profile, &time_ns.to_le_bytes(), family.as_bytes()]);
    pushes.add(Ok(new_push(labels, digest, batch, running_totals)));
    Ok(())
}

fn new_push(mut labels: Labels, digest: [u8; 16], batch: Batch, running_totals: Vec<RunningTotal>) -> Push {
    // The session id is what tells two processes with the same tags apart.
    labels.retain(|name, value| !value.is_empty() && (!name.starts_with("__") || name == "__session_id__"));
    let name = labels.entry(SERVICE_NAME.to_owned()).or_insert_with(|| "unspecified".to_owned()).clone();
    Push { format: FORMAT, name, labels, digest, batch, running_totals, timing: None, items: 1 }
}

fn parse_name(text: &str) -> Result<(&str, Labels), InputError> {
    let bad = || InputError::BadParameter(format!("the name {text:.200} is not like app or app{{env=ci,region=eu}}"));
    let (service, pairs) = text.trim().split_once('{').unwrap_or((text, "}"));
    let pairs = pairs.strip_suffix('}').filter(|_| !service.trim().is_empty()).ok_or_else(bad)?;
    let pair = |pair: &str| pair.split_once('=').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    let labels: Option<Labels> = pairs.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect();
    Ok((service.trim(), labels.ok_or_else(bad)?))
}

/// `from_ns` wins over the profile's own time, since Node's SDK puts the end of the window there.
fn read_pprof(
    pushes: &mut Pushes,
    profile: &[u8],
    from_ns: Option<i64>,
    hints: &Hints,
) -> Result<(Batch, Vec<RunningTotal>), InputError> {
    let metric = |profile: &Summary, sample_type: &ValueType| {
        pushed_metric(hints.family_of(profile), sample_type, profile.period_type.as_ref())
    };
    let mut summary = Summary::default();
    let mut batch = pushes.record(|recorder| {
        // The limit on the request's batch already bounds what the samples expand to.
        summary = pprof::read_samples(profile, recorder, metric, |_| true, |sample| recorder.push(sample))?;
        Ok(())
    })?;
    batch.samples.iter_mut().for_each(|sample| add_span_id(&mut sample.labels));
    let running_totals = RunningTotal::set_apart(&mut batch, |metric| hints.is_running_total(metric, &summary));
    stamp_samples(&mut batch, from_ns.or(summary.time_unix_ns.filter(|own_ns| *own_ns >= YEAR_1971_NS)));
    Ok((batch, running_totals))
}

/// Also gives the name of the event that the recording sampled. Without `from_ns` its time is that of its start.
fn read_jfr(
    pushes: &mut Pushes,
    recording: &[u8],
    labels: &Bytes,
    from_ns: Option<i64>,
    period_ns: i64,
) -> Result<(Batch, Option<String>), InputError> {
    let labels = pushes.inflate(labels).map_err(|error| error.in_part("labels"))?;
    let mut about = jfr::About::default();
    let mut batch = pushes.record(|recorder| {
        about = jfr::record_profiles(recording, &labels, period_ns, recorder)?;
        Ok(())
    })?;
    stamp_samples(&mut batch, from_ns.or(about.start_unix_ns.filter(|own_ns| *own_ns >= YEAR_1971_NS)));
    Ok((batch, about.event))
}

fn read_baseline(
    pushes: &mut Pushes,
    profile: &Bytes,
    hints: &Hints,
    totals: &[RunningTotal],
) -> Result<Baseline, InputError> {
    // Time 0 makes the previous profile the earlier one, whatever its own clock says.
    let read = pushes.inflate(profile).and_then(|profile| read_pprof(pushes, &profile, Some(0), hints));
    let (batch, _) = read.map_err(|error| error.in_part("prev_profile"))?;
    let mut baseline = Baseline::new(Catalog::default(), totals);
    baseline.add_batch(batch);
    Ok(baseline)
}

fn stamp_samples(batch: &mut Batch, time_ns: Option<i64>) {
    // An empty snapshot needs a sample of 0, or else queries would show the previous snapshot as the latest.
    let snapshots = batch.metrics.iter().filter(|(_, metric)| metric.kind == MetricKind::Snapshot);
    let values: Vec<_> = snapshots.map(|(id, _)| (*id, 0)).collect();
    if batch.samples.is_empty() && !values.is_empty() {
        batch.samples.push(Sample { values, ..Sample::default() });
    }
    let time_ns = time_ns.unwrap_or_else(|| Timestamp::now().as_nanosecond() as i64);
    batch.samples.iter_mut().for_each(|sample| sample.time_ns = Some(time_ns));
}
