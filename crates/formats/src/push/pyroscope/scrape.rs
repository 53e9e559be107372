//! A profile that the server has fetched from a Go service. It gets the metrics that Pyroscope's agents would give it.

use bytes::Bytes;
use tracedock_model::{Batch, DiagnosticCode, InputError, Labels, ScrapedProfile};

use super::hints::Hints;
use super::read_pprof;
use crate::push::{Push, Pushes, ScrapeTiming, digest_of};

pub const FORMAT: &str = "scrape";
pub const MAX_INTERVAL_SECONDS: u32 = 3600;

#[derive(Clone)]
pub struct Scrape {
    pub name: String,
    pub labels: Labels,
    pub profile: ScrapedProfile,
    pub body: Bytes,
    /// When it was asked for, in nanoseconds since 1970. The service's own clock is not trusted.
    pub time_ns: i64,
    pub timing: ScrapeTiming,
    /// Scrapes were missed between the last that was stored and this one.
    pub follows_missed: bool,
    /// The time before a CPU profile that no other covers.
    pub uncovered_seconds: u64,
}

/// No error repeats anything of the body, since the URL may lead to a service that its author may not read.
pub fn read_scrape(pushes: &mut Pushes, scrape: Scrape) -> Result<(), InputError> {
    let Scrape { name, labels, profile, body, time_ns, timing, follows_missed, uncovered_seconds } = scrape;
    let hints = Hints::of_scrape(profile);
    let read = pushes.inflate(&body).and_then(|plain| read_pprof(pushes, &plain, Some(time_ns), &hints));
    let (mut batch, running_totals) = read.map_err(|error| match error {
        InputError::TooLarge(_) => error,
        _ => unreadable("is not a pprof profile"),
    })?;
    check(&batch, profile)?;
    if follows_missed {
        let message = format!("some scrapes of the {} profile failed or were not made", profile.name());
        batch.diagnostics.push(DiagnosticCode::ScrapeMissed.warning(message));
    }
    if uncovered_seconds > 0 {
        let message = "no CPU profile covers some of the time, so the CPU totals are too low; the count is that time in \
                       seconds";
        batch.diagnostics.push(DiagnosticCode::ScrapeMissed.warning(message).times(uncovered_seconds));
    }
    let digest = digest_of([&*body, &time_ns.to_le_bytes(), profile.name().as_bytes()]);
    let timing = Some(timing);
    pushes.add(Ok(Push { format: FORMAT, name, labels, digest, batch, running_totals, timing, items: 1 }));
    Ok(())
}

fn check(batch: &Batch, profile: ScrapedProfile) -> Result<(), InputError> {
    if !batch.metrics.iter().any(|(_, metric)| profile.sample_types().contains(&metric.sample_type())) {
        return Err(unreadable("is a profile of another kind"));
    }
    // A stack that damage has removed or changed would look like a restart of the service.
    if batch.diagnostics.iter().any(|note| note.data_lost || note.code == DiagnosticCode::UnknownFrame) {
        return Err(unreadable("is a damaged profile"));
    }
    if batch.samples.iter().flat_map(|sample| &sample.values).any(|(_, value)| *value < 0) {
        return Err(unreadable("is a profile with negative values"));
    }
    Ok(())
}

fn unreadable(fault: &str) -> InputError {
    InputError::Unreadable(format!("the answer {fault}"))
}
