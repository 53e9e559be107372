//! Pushes from agents. The pushes with one label set are a series, and go to that series' one live session.
//!
//! A push is stored like a numbered batch, except that the commit numbers it and recognises a repeat by its digest.

mod previous_totals;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use jiff::Timestamp;
use tracedock_analysis::{MixedPush, RunningTotal, record_growth, record_recent_growth};
use tracedock_formats::push::{Push, Pushes, digest_of};
use tracedock_model::{Batch, Diagnostic, DiagnosticCode, Labels, Project, Session, Visitor, wire};

use crate::error::{Code, Error, Result};
use crate::ingest::{Ingest, NewSession, Sender};

const PUSHES_AT_ONCE: usize = 16;
/// A push is tried again if its session is ended, deleted or created by another server meanwhile. A push of running
/// totals is also tried again if another push is stored while it reads its baseline.
const ATTEMPTS: usize = 32;

/// The parts of a request that were not stored, and that sending again would not help.
pub struct LeftOut {
    /// How many spans or profiles they are.
    pub count: u64,
    /// Why the first of them was.
    pub cause: Error,
}

/// What became of a request that could be read to its end.
struct Outcome {
    has_stored: bool,
    /// The errors of the parts that were refused. One is enough for all that the reader refused.
    refusals: Vec<Error>,
    /// The spans or profiles in those parts.
    refused: u64,
    /// What is lost within the stored parts.
    losses: Vec<Diagnostic>,
}

impl Ingest {
    /// Stores all that `read` finds in a request, and then fails if any part was refused.
    pub async fn push(
        self: &Arc<Self>,
        sender: Sender,
        read: impl FnOnce(&mut Pushes) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        self.store_pushes(sender, read).await?.refusals.into_iter().next().map_or(Ok(()), Err)
    }

    /// Like [`Self::push`], for a protocol that can report a partial success. It fails if nothing could be stored, or if
    /// sending again could store more.
    pub async fn push_what_is_valid(
        self: &Arc<Self>,
        sender: Sender,
        read: impl FnOnce(&mut Pushes) -> Result<()> + Send + 'static,
    ) -> Result<Option<LeftOut>> {
        let Outcome { has_stored, refusals, refused, losses } = self.store_pushes(sender, read).await?;
        let lost_spans = losses.iter().filter(|loss| loss.code == DiagnosticCode::BadSpan).map(|loss| loss.count);
        let count = refused + lost_spans.sum::<u64>();
        let cause = match refusals.into_iter().next() {
            Some(refusal) if !has_stored => return Err(refusal),
            Some(refusal) => Some(refusal),
            None => losses.first().map(|loss| Code::Unreadable.with(&loss.message)),
        };
        Ok(cause.map(|cause| LeftOut { count, cause }))
    }

    async fn store_pushes(
        self: &Arc<Self>,
        sender: Sender,
        read: impl FnOnce(&mut Pushes) -> Result<()> + Send + 'static,
    ) -> Result<Outcome> {
        let inflating = self.budget.inflating.clone().acquire_owned().await;
        let mut pushes = Pushes::new(self.limits.clone());
        let (pushes, reading, inflating) = tokio::task::spawn_blocking(move || {
            let reading = read(&mut pushes);
            (pushes, reading, inflating)
        })
        .await?;
        let room = self.budget.decoding.reserve(pushes.weight() * 3).await;
        drop(inflating);

        let ingest = self.clone();
        // The pushes are stored in a task that outlives the request, since agents hang up after a short wait and never
        // send again.
        let stored = self.tasks.spawn(async move {
            let _room = room;
            let stores = futures_util::stream::iter(pushes.read).map(|push| {
                let items = push.items;
                let losses: Vec<_> = push.batch.diagnostics.iter().filter(|note| note.data_lost).cloned().collect();
                ingest.clone().store_push(sender.clone(), push).map(move |result| (result, items, losses))
            });
            stores.buffer_unordered(PUSHES_AT_ONCE).collect::<Vec<_>>().await
        });
        let refusals = pushes.refusal.into_iter().map(Error::from).collect();
        let mut outcome = Outcome { has_stored: false, refusals, refused: pushes.refused, losses: Vec::new() };
        for (result, items, losses) in stored.await? {
            match result {
                Ok(()) => {
                    outcome.has_stored = true;
                    outcome.losses.extend(losses);
                }
                Err(error) if matches!(error.code, Code::InvalidRequest | Code::Unreadable | Code::LimitExceeded) => {
                    outcome.refused += items;
                    outcome.refusals.push(error);
                }
                Err(error) => return Err(error),
            }
        }
        reading.map(|()| outcome)
    }

    async fn store_push(self: Arc<Self>, sender: Sender, push: Push) -> Result<()> {
        let Push { format, name, labels, digest, mut batch, running_totals, timing, .. } = push;
        let max_gap = timing.map(|timing| timing.max_gap);
        let interval_seconds = timing.map(|timing| timing.interval_seconds);
        let series = series_of(&sender.project, format, &labels);
        let digest = digest_of([&series[..], &digest]);
        if let Err(full) = self.quotas.check_bytes(&sender.project) {
            return if self.store.has_push(&digest).await? { Ok(()) } else { Err(full) };
        }
        let lock = &self.series_locks[usize::from(series[0]) % self.series_locks.len()];
        let _turn = if running_totals.is_empty() { None } else { Some(lock.lock().await) };
        let series = hex::encode(series);
        let first_ns = batch.time_range().bounds().map(|(first_ns, _)| first_ns);
        let started_at = first_ns.and_then(|first_ns| Timestamp::from_nanosecond(first_ns.into()).ok());
        let new = NewSession { name, labels, format: format.to_owned(), started_at, sender, ..NewSession::default() };

        let mut origin_ns = 0;
        for _ in 0..ATTEMPTS {
            let session = match self.store.live_session_of(&series).await? {
                Some(session) => session,
                // Without this check, a repeat that came after its session had ended would create an empty session.
                None if self.store.has_push(&digest).await? => return Ok(()),
                None => match self.create_rolling(&new, &series, interval_seconds).await {
                    Err(error) if error.code == Code::NotFound => continue,
                    created => created?,
                },
            };
            // A target may have been added again with another interval.
            if session.scrape_interval_seconds < interval_seconds {
                match self.lengthen_interval(&session, interval_seconds).await {
                    Err(error) if error.code == Code::NotFound => continue,
                    result => result?,
                }
            }
            let started_ns = session.started_at().as_nanosecond() as i64;
            let shift = Shift(started_ns - std::mem::replace(&mut origin_ns, started_ns));
            match self.append_push(&session, digest, &mut batch, shift, &running_totals, max_gap).await {
                Err(error) if matches!(error.code, Code::Conflict | Code::NotFound) => {}
                result => return result,
            }
        }
        let detail = "this label set changes faster than a push can be stored; raise --push-session-age, or give each \
                      process a label of its own";
        Err(Code::Overloaded.with(detail))
    }

    async fn create_rolling(
        &self,
        new: &NewSession,
        series: &str,
        scrape_interval_seconds: Option<u32>,
    ) -> Result<Session> {
        let project = &new.sender.project;
        self.check_room(project, None)?;
        self.check_live_quota(project, None, Some(series)).await?;
        let session =
            Session { series: Some(series.to_owned()), scrape_interval_seconds, ..new.clone().into_session()? };
        Ok(self.insert(session, self.quotas.live_quota(project)).await?.0)
    }

    async fn lengthen_interval(&self, session: &Session, seconds: Option<u32>) -> Result<()> {
        let lengthen = move |session: &mut Session| {
            session.scrape_interval_seconds = session.scrape_interval_seconds.max(seconds);
            Ok(true)
        };
        self.edit(&session.project.clone().into(), session.id, lengthen).await.map(drop)
    }

    async fn append_push(
        self: &Arc<Self>,
        session: &Session,
        digest: [u8; 16],
        batch: &mut Batch,
        mut shift: Shift,
        running_totals: &[RunningTotal],
        max_gap: Option<Duration>,
    ) -> Result<()> {
        // The shift comes before anything that can fail, since the caller counts it as done.
        batch.visit_events(&mut shift);
        let has_totals = !running_totals.is_empty();
        let baseline = if has_totals { self.baseline(session, running_totals).await? } else { None };
        let ingest = self.clone();
        let running_totals = running_totals.to_vec();
        let mixed = MixedPush::of(batch, &session.totals.samples.metrics);
        let moved = std::mem::take(batch);
        let (moved, body, inspected) = tokio::task::spawn_blocking(move || {
            // The next attempt may have another session or baseline, so the changes go into a copy.
            let mut changed = Cow::Borrowed(&moved);
            if has_totals {
                match max_gap {
                    Some(max_gap) => record_recent_growth(changed.to_mut(), &running_totals, baseline, max_gap),
                    None => record_growth(changed.to_mut(), &running_totals, baseline),
                }
            }
            if let Some(mixed) = mixed {
                mixed.rename(changed.to_mut());
            }
            let body = Bytes::from(wire::encode(&changed));
            // Reading it back proves that what is acknowledged can be compacted.
            let inspected = super::stream::Inspected::new(&body, &ingest.limits);
            (moved, body, inspected)
        })
        .await?;
        *batch = moved;
        let mut inspected = inspected?;
        inspected.digest = digest.to_vec();
        inspected.follows_batches = has_totals.then_some(session.stream.received);
        self.append(&session.project.clone().into(), session.id, None, body, inspected).await.map(drop)
    }
}

/// The hash that names a series. A session has it in hexadecimal.
pub fn series_of(project: &Project, format: &str, labels: &Labels) -> [u8; 16] {
    let pairs = labels.iter().flat_map(|(name, value)| [name.as_bytes(), value.as_bytes()]);
    // The series of `default` have an odd number of parts and all others an even one, so the two never meet.
    let project = (!project.is_default()).then_some(project.as_str().as_bytes());
    digest_of(project.into_iter().chain([format.as_bytes()]).chain(pairs))
}

struct Shift(i64);

impl Visitor for Shift {
    fn time(&mut self, time_ns: &mut i64) {
        *time_ns = time_ns.saturating_sub(self.0);
    }
}
