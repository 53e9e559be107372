//! Refusing a project's new data at its quotas.
//!
//! A check costs no query. Each server measures the projects that have a quota in the background, and adds what it has
//! itself committed and deleted since. So only what other servers took since the last measurement goes unseen.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tracedock_model::{Part, Project, Projects, Session, SessionId};

use super::Ingest;
use crate::error::{Code, Error, Result};
use crate::store::{AllSettings, ProjectSettings, Store, live_quota_refusal};

/// A repeated push is known only once it is decoded. So many of a full project's are, between two measurements.
const PUSHES_TO_LOOK_AT: u32 = 4;
const MAX_CACHED_STREAMS: usize = 1 << 16;
/// How long after an upload has crossed the quota its project gets one upload at a time.
const ONE_AT_A_TIME_FOR: Duration = Duration::from_secs(30);

/// Gives the server's latest copy of the settings.
pub type SettingsSource = Box<dyn Fn() -> Arc<AllSettings> + Send + Sync>;

pub struct Quotas {
    settings: SettingsSource,
    /// Only for the projects that have a quota.
    tallies: Mutex<HashMap<Project, Tally>>,
    /// What each project's uploads have yet to commit.
    reserved: Mutex<HashMap<Project, u64>>,
    /// Held during a measurement, so that an older one cannot overwrite a newer.
    measuring: tokio::sync::Mutex<()>,
    /// Held from the start of a commit until its bytes are counted.
    pub(super) committing: tokio::sync::Mutex<()>,
    /// The streams that got a batch while some project was full.
    streams: Mutex<HashMap<SessionId, (Project, Leeway)>>,
}

#[derive(Default)]
struct Tally {
    bytes: u64,
    /// What this server has added and freed since the latest measurement began.
    recently_added: u64,
    recently_freed: u64,
    /// As they were last measured.
    live_sessions: u64,
    /// Whether it was asked about since it was last measured.
    is_busy: bool,
    pushes_looked_at: u32,
    crossing: Option<Crossing>,
}

/// An upload has crossed the quota. If it stored nothing the project is not full, and every retry is read again.
struct Crossing {
    at: Instant,
    quota: u64,
    turn: Arc<Semaphore>,
}

impl Drop for Crossing {
    /// Lets the uploads that wait for the turn go on.
    fn drop(&mut self) {
        self.turn.close();
    }
}

/// What an upload has yet to commit. It counts against the project's other uploads until it is dropped.
pub(super) struct Reservation {
    quotas: Arc<Quotas>,
    project: Project,
    bytes: u64,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.quotas.reserved.lock().entry(self.project.clone()).and_modify(|bytes| *bytes -= self.bytes);
    }
}

/// How far some data may take its project past the quota of bytes.
#[derive(Clone, Copy)]
pub(super) enum Leeway {
    None,
    /// A flight recorder frees its space only while it goes on, so it gets a quarter more in which to do that.
    FlightRecorder,
}

impl Leeway {
    pub fn of(part: Option<&Part>) -> Self {
        if part.is_some_and(|part| part.window_seconds().is_some()) { Self::FlightRecorder } else { Self::None }
    }

    pub fn bytes(self, quota: u64) -> u64 {
        match self {
            Self::None => 0,
            Self::FlightRecorder => quota / 4,
        }
    }
}

/// Above this, a project's flight recorders give up the oldest parts of their windows.
pub(super) fn recorder_mark(quota: u64) -> u64 {
    quota + quota / 8
}

impl Quotas {
    pub(super) fn new(settings: SettingsSource) -> Self {
        Self {
            settings,
            tallies: Mutex::default(),
            reserved: Mutex::default(),
            measuring: Default::default(),
            committing: Default::default(),
            streams: Mutex::default(),
        }
    }

    pub(super) fn settings(&self) -> Arc<AllSettings> {
        (self.settings)()
    }

    pub(super) fn live_quota(&self, project: &Project) -> Option<u64> {
        self.settings().get(project)?.quota_live_sessions
    }

    fn with_tally<T>(&self, project: &Project, work: impl FnOnce(&mut Tally) -> T) -> T {
        let mut tallies = self.tallies.lock();
        let tally = tallies.entry(project.clone()).or_default();
        tally.is_busy = true;
        work(tally)
    }

    /// Counts what this server has just committed. A compaction's bytes are negative.
    pub(super) fn count_commit(&self, project: &Project, bytes: i64) {
        if let Some(tally) = self.tallies.lock().get_mut(project) {
            tally.add(bytes);
        }
    }

    /// Counts what this server has just deleted, which lets the project's uploads run side by side again.
    pub(super) fn count_deletion(&self, project: &Project, bytes: u64) {
        if let Some(tally) = self.tallies.lock().get_mut(project) {
            tally.add(-bytes.cast_signed());
            tally.crossing.take_if(|_| bytes > 0);
        }
    }

    /// 0 for a project with no quota.
    pub(super) fn used_bytes(&self, project: &Project) -> u64 {
        self.tallies.lock().get(project).map_or(0, |tally| tally.bytes)
    }

    pub(super) fn byte_quota(&self, project: &Project) -> Option<u64> {
        self.settings().get(project)?.quota_bytes
    }

    pub(super) fn check_session(&self, session: &Session) -> Result<()> {
        self.check(&session.project, Leeway::of(session.part.as_ref()))
    }

    pub(super) fn check_bytes(&self, project: &Project) -> Result<()> {
        self.check(project, Leeway::None)
    }

    fn check(&self, project: &Project, leeway: Leeway) -> Result<()> {
        let Some(quota) = self.byte_quota(project) else { return Ok(()) };
        let used = self.with_tally(project, |tally| tally.bytes);
        if used < quota + leeway.bytes(quota) { Ok(()) } else { Err(refusal(project, used, "", quota)) }
    }

    /// Makes an upload's reservation `bytes`, if they fit beside those of the others. If not, it is given up in the
    /// same step, so that uploads cannot all refuse each other.
    pub(super) fn reserve(
        self: &Arc<Self>,
        session: &Session,
        held: &mut Option<Reservation>,
        bytes: u64,
    ) -> Result<()> {
        let project = &session.project;
        let Some(quota) = self.byte_quota(project) else { return Ok(()) };
        let held = held.get_or_insert_with(|| Reservation { quotas: self.clone(), project: project.clone(), bytes: 0 });
        let mut reserved = self.reserved.lock();
        let all = reserved.entry(project.clone()).or_default();
        *all -= std::mem::take(&mut held.bytes);
        self.check_session(session)?;
        self.with_tally(project, |tally| {
            if tally.bytes + *all + bytes < quota + Leeway::of(session.part.as_ref()).bytes(quota) {
                *all += bytes;
                held.bytes = bytes;
                return Ok(());
            }
            let at = Instant::now();
            tally.crossing.get_or_insert_with(|| Crossing { at, quota, turn: Arc::new(Semaphore::new(1)) }).at = at;
            let mut pending = format!(" before this upload's {}", ByteSize(bytes));
            pending.extend((*all > 0).then(|| format!(" and {} of others that are under way", ByteSize(*all))));
            Err(refusal(project, tally.bytes, &pending, quota))
        })
    }

    /// The turn that the project's uploads must take, if one has lately crossed the quota. It is closed once they need not.
    pub(super) fn upload_turn(&self, project: &Project) -> Option<Arc<Semaphore>> {
        Some(self.tallies.lock().get(project)?.crossing.as_ref()?.turn.clone())
    }

    /// For a capture that must not wait for the database. It goes by the last measurement.
    pub(super) fn check_measured_live(&self, project: &Project) -> Result<()> {
        let Some(quota) = self.live_quota(project) else { return Ok(()) };
        let live = self.with_tally(project, |tally| tally.live_sessions);
        if live < quota { Ok(()) } else { Err(live_quota_refusal(project, live, quota)) }
    }

    /// Refuses nearly all pushes of a full project before their bodies are read.
    pub fn admit_push(&self, project: &Project) -> Result<()> {
        let Err(full) = self.check_bytes(project) else { return Ok(()) };
        let looked_at = self.with_tally(project, |tally| {
            tally.pushes_looked_at = tally.pushes_looked_at.saturating_add(1);
            tally.pushes_looked_at
        });
        if looked_at <= PUSHES_TO_LOOK_AT { Ok(()) } else { Err(full) }
    }

    fn is_any_full(&self, projects: &Projects) -> bool {
        let settings = self.settings();
        let is_full = |(project, tally): (&Project, &Tally)| {
            projects.contains(project) && settings.get(project).is_some_and(|settings| tally.is_at_quota(settings))
        };
        self.tallies.lock().iter().any(is_full)
    }

    /// The projects that are taking data or refusing it, and those that have not been measured yet.
    pub(super) fn urgent_projects(&self) -> Projects {
        let settings = self.settings();
        let tallies = self.tallies.lock();
        let urgent = settings.iter().filter(|(project, settings)| {
            tallies
                .get(project)
                .is_none_or(|tally| tally.is_busy || tally.crossing.is_some() || tally.is_at_quota(settings))
        });
        urgent.map(|(project, _)| project.clone()).collect()
    }

    /// Measures those of the projects that have a quota. If none has, it makes no query.
    pub(super) async fn measure(&self, store: &Store, projects: &Projects) -> Result<()> {
        let _turn = self.measuring.lock().await;
        let settings = self.settings();
        let has_quota = |project: &Project| {
            settings.get(project).is_some_and(|it| it.quota_bytes.is_some() || it.quota_live_sessions.is_some())
        };
        self.tallies.lock().retain(|project, _| has_quota(project));
        let chosen: Vec<_> =
            settings.keys().filter(|project| projects.contains(project) && has_quota(project)).collect();
        if chosen.is_empty() {
            return Ok(());
        }
        for project in &chosen {
            self.with_tally(project, |tally| (tally.recently_added, tally.recently_freed) = (0, 0));
        }
        let measured = store.usage(&chosen.iter().copied().cloned().collect()).await?;
        // A commit that the measurement has seen must not be counted after it.
        drop(self.committing.lock().await);
        for project in chosen {
            let usage = measured.get(project).copied().unwrap_or_default();
            self.with_tally(project, |tally| {
                let bytes = tally.corrected_by(usage.stored_bytes);
                let crossing = tally.crossing.take().filter(|crossing| {
                    let has_changed = bytes < tally.bytes || settings[project].quota_bytes != Some(crossing.quota);
                    !has_changed && crossing.at.elapsed() < ONE_AT_A_TIME_FOR
                });
                *tally = Tally { bytes, crossing, live_sessions: usage.live_sessions, ..Tally::default() };
            });
        }
        Ok(())
    }
}

fn refusal(project: &Project, used: u64, pending: &str, quota: u64) -> Error {
    Code::QuotaOfBytes.with(format!(
        "the project {project} holds {}{pending}, and its quota is {} (quota_bytes); delete sessions, shorten its \
         retention, or have an admin of every project raise the quota",
        ByteSize(used),
        ByteSize(quota),
    ))
}

impl Tally {
    fn add(&mut self, bytes: i64) {
        self.bytes = self.bytes.saturating_add_signed(bytes);
        let recent = if bytes < 0 { &mut self.recently_freed } else { &mut self.recently_added };
        *recent += bytes.unsigned_abs();
    }

    /// A measurement may or may not include each change that this server made while it ran. So it gives a range, and
    /// the server's own count stands if it lies in that range.
    fn corrected_by(&self, measured_bytes: u64) -> u64 {
        self.bytes.clamp(measured_bytes.saturating_sub(self.recently_freed), measured_bytes + self.recently_added)
    }

    fn is_at_quota(&self, settings: &ProjectSettings) -> bool {
        settings.quota_bytes.is_some_and(|quota| self.bytes >= quota)
            || settings.quota_live_sessions.is_some_and(|quota| self.live_sessions >= quota)
    }
}

impl Ingest {
    /// Fails if the database's disk or the project's quota has no room for new data.
    pub(super) fn check_room(&self, project: &Project, part: Option<&Part>) -> Result<()> {
        self.space.check_database()?;
        self.quotas.check(project, Leeway::of(part))
    }

    /// Spares the group commit a new session that it would refuse.
    pub(super) async fn check_live_quota(
        &self,
        project: &Project,
        id: Option<SessionId>,
        series: Option<&str>,
    ) -> Result<()> {
        let Some(quota) = self.quotas.live_quota(project) else { return Ok(()) };
        match self.store.live_sessions_in(project, id, series).await? {
            Some(live) if live >= quota => Err(live_quota_refusal(project, live, quota)),
            _ => Ok(()),
        }
    }

    /// Refuses a full project's new batch before its body is read. The commit checks again.
    pub async fn admit_batch(&self, projects: &Projects, id: SessionId, number: u64) -> Result<()> {
        let quotas = &self.quotas;
        if !quotas.is_any_full(projects) {
            return Ok(());
        }
        let known = quotas.streams.lock().get(&id).cloned();
        if known.is_some_and(|(project, leeway)| quotas.check(&project, leeway).is_ok()) {
            return Ok(());
        }
        let session = self.store.session(projects, id).await?;
        {
            let mut streams = quotas.streams.lock();
            if streams.len() >= MAX_CACHED_STREAMS {
                streams.clear();
            }
            streams.insert(id, (session.project.clone(), Leeway::of(session.part.as_ref())));
        }
        match quotas.check_session(&session) {
            Err(full) if number >= session.stream.end || !self.store.has_batch(session.key, number).await? => Err(full),
            _ => Ok(()),
        }
    }

    /// Makes a quota that was just set hold at once on this server.
    pub async fn measure_for_quotas(&self, projects: &Projects) -> Result<()> {
        self.store.unless_link_is_lost(self.quotas.measure(&self.store, projects)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_during_a_measurement_counts_once_and_other_servers_changes_count_too() {
        let mut tally = Tally { bytes: 1000, ..Tally::default() };
        assert_eq!([700, 1300].map(|measured| tally.corrected_by(measured)), [700, 1300]);
        tally.add(150);
        tally.add(-40);
        assert_eq!([1000, 1150, 960, 1110].map(|measured| tally.corrected_by(measured)), [1110; 4]);
        assert_eq!([500, 2000].map(|measured| tally.corrected_by(measured)), [650, 1960]);
    }

    #[test]
    fn a_deletion_ends_the_turns_of_uploads_and_a_compaction_does_not() {
        let session = Session::default();
        let project = &session.project;
        let settings = ProjectSettings { quota_bytes: Some(1000), ..ProjectSettings::default() };
        let settings = Arc::new(AllSettings::from([(project.clone(), settings)]));
        let quotas = Arc::new(Quotas::new(Box::new(move || settings.clone())));
        assert!(quotas.reserve(&session, &mut None, 2000).is_err());

        quotas.count_commit(project, 500);
        quotas.count_commit(project, -100);
        assert_eq!(quotas.used_bytes(project), 400);
        assert!(quotas.upload_turn(project).is_some());
        quotas.count_deletion(project, 100);
        assert_eq!(quotas.used_bytes(project), 300);
        assert!(quotas.upload_turn(project).is_none());
    }
}
