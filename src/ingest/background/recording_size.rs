//! The limits that keep an endless program from filling the disk, or from pushing out the sessions of others.
//!
//! Each limit holds for a recording, and twice over for all recordings of one program, since every restart of a
//! program begins a new recording.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use tracedock_model::{DiagnosticCode, Project, Projects, Session};

use super::fair_share::Sizes;
use super::retention::LEASE;
use crate::error::Result;
use crate::ingest::Ingest;
use crate::ingest::disk_space::Disk;
use crate::ingest::quotas::{Leeway, recorder_mark};
use crate::session::keeping::standing::{self, Standing};
use crate::store::{Deleter, Grouping, ListedPart, PartGroup, Readers};

/// What a recording may hold where the size of the disk is not known.
const FIXED_ALLOWANCE_BYTES: u64 = 64 << 30;
/// Every part repeats the names that it uses, so no limit but `--max-part-size` makes parts smaller than this.
const MIN_PART_BYTES: u64 = 1 << 20;
const PARTS_PER_PAGE: usize = 64;

/// Why a group of parts must shrink.
#[derive(Clone, Copy)]
pub(super) enum Limit {
    Allowance(u64),
    /// A share of the limit that has this name.
    RetentionShare(u64, &'static str),
    LowDisk,
    Quota(u64),
}

impl Limit {
    fn cause(self) -> &'static str {
        match self {
            Self::Allowance(_) => "max_recording_size",
            Self::RetentionShare(..) => "retention_size",
            Self::LowDisk => "low_disk",
            Self::Quota(_) => "quota",
        }
    }

    /// The limits that a recording meets by itself, part after part, stay out of the audit list.
    fn deleter(self) -> Deleter<'static> {
        match self {
            Self::Allowance(_) | Self::Quota(_) => Deleter::Unlisted,
            Self::RetentionShare(_, rule) => Deleter::Rule(rule),
            Self::LowDisk => Deleter::Rule("--min-free-space"),
        }
    }

    /// The standings of the parts that it deletes, in order.
    pub(super) fn standings(self) -> &'static [Standing] {
        match self {
            Self::Quota(_) => &[Standing::Overdue, Standing::Ordinary],
            _ => &[Standing::Overdue, Standing::Ordinary, Standing::Kept],
        }
    }

    fn explain(self, grouping: Grouping) -> String {
        let holder = match grouping {
            Grouping::Recording => "the recording",
            Grouping::Program => "this program's recordings together",
        };
        match self {
            Self::Allowance(bytes) => format!("{holder} outgrew {} (--max-recording-size)", ByteSize(bytes)),
            Self::RetentionShare(bytes, rule) => {
                format!("{holder} outgrew a share of {} ({rule})", ByteSize(bytes))
            }
            Self::LowDisk => "the disk was running low (--min-free-space)".to_owned(),
            Self::Quota(bytes) => format!("the project was over its quota of {} (quota_bytes)", ByteSize(bytes)),
        }
    }
}

/// What one recording may hold, and what all those of one program may.
pub(super) fn for_each_grouping(recording_bytes: u64) -> [(Grouping, u64); 2] {
    [(Grouping::Recording, recording_bytes), (Grouping::Program, recording_bytes.saturating_mul(2))]
}

fn allowance(given: Option<u64>, disk: Option<&Disk>) -> u64 {
    given.or(disk.map(|disk| disk.total_bytes / 4)).unwrap_or(FIXED_ALLOWANCE_BYTES)
}

/// A recording's last two parts cannot be deleted yet, so each limit must have room for several.
fn part_size(max_bytes: u64, allowance_bytes: u64, retention_bytes: Option<u64>, disk: Option<&Disk>) -> u64 {
    let usable_bytes = disk.map(|disk| disk.free_bytes.saturating_sub(disk.floor_bytes));
    let eighths = retention_bytes.into_iter().chain(usable_bytes).map(|bytes| bytes / 8);
    eighths.fold(allowance_bytes / 4, u64::min).max(MIN_PART_BYTES).min(max_bytes)
}

impl Ingest {
    /// Whether a capture should go on in a new part, for the session's size or that of its names. It costs one system call.
    pub fn is_full(&self, session: &Session) -> bool {
        session.stored_bytes() >= self.part_bytes(session)
            || session.storage.name_bytes > self.limits.max_session_names / 4 * 3
    }

    fn part_bytes(&self, session: &Session) -> u64 {
        let options = &self.options.retention;
        let disk = self.disk_of_blocks();
        let allowance_bytes = allowance(options.max_recording_size, disk.as_ref());
        let mut limit_bytes = options.retention_size;
        if let Some(settings) = self.quotas.settings().get(&session.project) {
            // A flight recorder's last parts must fit in its leeway.
            let leeway = Leeway::of(session.part.as_ref());
            let leeway_bytes = settings.quota_bytes.map(|quota| leeway.bytes(quota)).filter(|bytes| *bytes > 0);
            limit_bytes = [limit_bytes, settings.retention.bytes, leeway_bytes].into_iter().flatten().min();
        }
        part_size(options.max_part_size, allowance_bytes, limit_bytes, disk.as_ref())
    }

    /// `None` on Postgres, and with a blob store, where deleting old parts frees nothing on this disk.
    fn disk_of_blocks(&self) -> Option<Disk> {
        self.space.database_disk().filter(|_| !self.store.has_bucket())
    }

    pub(super) fn is_disk_low(&self) -> bool {
        self.disk_of_blocks().is_some_and(|disk| disk.shortfall_bytes() > 0)
    }

    /// Deletes the oldest parts of recordings that are over their allowance, or that grow while the disk runs low.
    /// Returns how long it took to add up their sizes.
    pub(super) async fn trim_recordings(&self, sizes_when_low: &mut Option<Sizes>) -> Result<Duration> {
        let allowance_bytes = allowance(self.options.retention.max_recording_size, self.disk_of_blocks().as_ref());
        let mut adding_up = Duration::ZERO;
        for (grouping, max_bytes) in for_each_grouping(allowance_bytes) {
            let started = Instant::now();
            let groups = self.store.groups_above(None, grouping, max_bytes).await?;
            adding_up += started.elapsed();
            for group in groups {
                self.trim(&group, group.bytes - max_bytes, Limit::Allowance(max_bytes)).await?;
            }
        }
        self.trim_for_low_disk(sizes_when_low).await?;
        Ok(adding_up)
    }

    /// A project gives up what it holds over its fair share, or else only what it has added since the disk ran low. So
    /// no project pays for another's flood, and yet no recording fills the disk.
    async fn trim_for_low_disk(&self, sizes_when_low: &mut Option<Sizes>) -> Result<()> {
        let Some(disk) = self.disk_of_blocks().filter(|disk| disk.shortfall_bytes() > 0) else {
            *sizes_when_low = None;
            return Ok(());
        };
        // Space that is on its way back to the file system must not be paid for with more parts. It is read between
        // two looks at the disk, so that what arrives there meanwhile is not missed.
        let returning_bytes = self.store.reclaimable_bytes().await?;
        let shortfall_bytes = self.disk_of_blocks().map_or(0, |now| now.shortfall_bytes().min(disk.shortfall_bytes()));
        let mut wanted_bytes = shortfall_bytes.saturating_sub(returning_bytes);
        if wanted_bytes == 0 || !self.store.has_live_part().await? {
            return Ok(());
        }
        let sizes = self.project_sizes().await?;
        let earlier = sizes_when_low.get_or_insert_with(|| sizes.clone());
        let share_bytes = sizes.fair_share(sizes.total().saturating_sub(wanted_bytes));
        for (project, bytes) in sizes.largest_first() {
            let owed_bytes = wanted_bytes.min(bytes.saturating_sub(share_bytes.min(earlier.of(&project))));
            // A recording this small is not what fills the disk, and deleting it would not help.
            let freed_bytes = self.trim_live_recordings(&project, owed_bytes, disk.floor_bytes / 4).await?;
            wanted_bytes = wanted_bytes.saturating_sub(freed_bytes);
        }
        Ok(())
    }

    /// Leaves each recording `spared_bytes`. Returns the bytes freed.
    async fn trim_live_recordings(&self, project: &Project, wanted_bytes: u64, spared_bytes: u64) -> Result<u64> {
        let mut freed_bytes = 0;
        for (grouping, spared_bytes) in for_each_grouping(spared_bytes) {
            if freed_bytes >= wanted_bytes {
                break;
            }
            let groups = self.store.groups_above(Some(project), grouping, spared_bytes).await?;
            for group in groups.iter().filter(|group| group.is_live) {
                let bytes = wanted_bytes.saturating_sub(freed_bytes).min(group.bytes - spared_bytes);
                freed_bytes += self.trim(group, bytes, Limit::LowDisk).await?;
            }
        }
        Ok(freed_bytes)
    }

    /// Shortens the windows of the running flight recorders of each project that is well over its quota, so that they
    /// can go on. Returns the bytes freed.
    pub(super) async fn trim_for_quotas(&self) -> Result<u64> {
        let mut freed_bytes = 0;
        for (project, settings) in self.quotas.settings().iter() {
            let is_over = |quota: &u64| self.quotas.used_bytes(project) > recorder_mark(*quota);
            let Some(quota) = settings.quota_bytes.filter(is_over) else { continue };
            let groups = self.store.groups_above(Some(project), Grouping::Recording, 0).await?;
            for group in groups.iter().filter(|group| group.is_live) {
                if self.store.parts_below(&group.name, i64::MAX, 1).await?.iter().any(standing::has_window) {
                    let wanted_bytes = self.store.stored_bytes_of(project).await?.saturating_sub(recorder_mark(quota));
                    freed_bytes += self.trim(group, wanted_bytes, Limit::Quota(quota)).await?;
                }
            }
        }
        Ok(freed_bytes)
    }

    /// A program's older recordings make way for its newest, which has a limit of its own.
    pub(super) async fn spared_chain(&self, group: &PartGroup) -> Result<Option<String>> {
        Ok(match group.grouping {
            Grouping::Recording => None,
            Grouping::Program => {
                self.store.newest_part_of_program(&group.name).await?.as_ref().and_then(standing::chain)
            }
        })
    }

    /// Deletes a group's oldest parts until `wanted_bytes` are freed, the kept ones last. Returns the bytes freed.
    pub(super) async fn trim(&self, group: &PartGroup, wanted_bytes: u64, limit: Limit) -> Result<u64> {
        if wanted_bytes == 0 || !self.store.hold_lease(LEASE, self.server).await? {
            return Ok(0);
        }
        let spared = self.spared_chain(group).await?;
        let name = (group.grouping, &*group.name);
        let mut freed_bytes = 0;
        for &standing in limit.standings() {
            while freed_bytes < wanted_bytes && !self.stopping.is_cancelled() {
                let parts = self.store.oldest_parts(name, standing, spared.as_deref(), PARTS_PER_PAGE).await?;
                if parts.is_empty() {
                    break;
                }
                let deleted = self.delete_parts(parts, wanted_bytes - freed_bytes, limit).await?;
                if deleted.is_empty() {
                    // They are busy just now, which is no reason to go on to the kept ones.
                    return Ok(freed_bytes);
                }
                freed_bytes += deleted.iter().map(|part| part.stored_bytes).sum::<u64>();
                self.report(&deleted, &limit.explain(group.grouping), spared.as_deref()).await?;
            }
        }
        Ok(freed_bytes)
    }

    async fn delete_parts(
        &self,
        parts: Vec<ListedPart>,
        mut wanted_bytes: u64,
        limit: Limit,
    ) -> Result<Vec<ListedPart>> {
        let mut deleted = Vec::new();
        for part in parts {
            if wanted_bytes > 0 && self.delete_part(&part, limit.cause(), Readers::Ignore, limit.deleter()).await? {
                let ListedPart { id, number, stored_bytes, .. } = part;
                tracing::warn!(session = %id, part = number, bytes = stored_bytes, cause = limit.cause(), "part deleted");
                wanted_bytes = wanted_bytes.saturating_sub(stored_bytes);
                deleted.push(part);
            }
        }
        Ok(deleted)
    }

    /// Says what was deleted on the newest part of each recording, or of the chain `heir` for one that is gone.
    async fn report(&self, deleted: &[ListedPart], why: &str, heir: Option<&str>) -> Result<()> {
        let mut by_chain = BTreeMap::<&str, Vec<&ListedPart>>::new();
        for part in deleted {
            by_chain.entry(&part.chain).or_default().push(part);
        }
        for (chain, parts) in by_chain {
            let mut survivor = self.store.parts_below(chain, i64::MAX, 1).await?.pop();
            if let (None, Some(heir)) = (&survivor, heir) {
                survivor = self.store.parts_below(heir, i64::MAX, 1).await?.pop();
            }
            let Some(survivor) = survivor else { continue };
            let message = format!("{} because {why}", describe(&parts));
            let warning = DiagnosticCode::PartsDeleted.warning(message).times(parts.len() as u64);
            self.edit_if_present(&Projects::all(), survivor.id, move |session| {
                session.totals.diagnostics.push(warning.clone());
                Ok(true)
            })
            .await?;
        }
        Ok(())
    }
}

/// `parts` are of one recording and one standing, in order, and there is at least one.
fn describe(parts: &[&ListedPart]) -> String {
    let first = parts[0];
    let recording = first.chain.split('/').next().unwrap_or_default();
    let size = ByteSize(parts.iter().map(|part| part.stored_bytes).sum());
    let kind = if first.standing == Standing::Kept { "kept part" } else { "part" };
    match parts {
        [_, .., last] => {
            format!("{kind}s from {} to {} of recording {recording} ({size}) were deleted", first.number, last.number)
        }
        _ => format!("{kind} {} of recording {recording} ({size}) was deleted", first.number),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    #[test]
    fn a_part_is_small_beside_every_limit() {
        let disk = |free_bytes| Disk { free_bytes, total_bytes: 1000 * GIB, floor_bytes: GIB };
        let size = |retention_bytes, disk: Option<Disk>| {
            part_size(4 * GIB, allowance(None, disk.as_ref()), retention_bytes, disk.as_ref())
        };
        assert_eq!(size(None, None), 4 * GIB);
        assert_eq!(size(None, Some(disk(500 * GIB))), 4 * GIB);
        assert_eq!(size(Some(8 * GIB), Some(disk(500 * GIB))), GIB);
        assert_eq!(size(None, Some(disk(17 * GIB))), 2 * GIB);
        assert_eq!(size(None, Some(disk(0))), MIN_PART_BYTES);
        assert_eq!(part_size(4 * GIB, allowance(Some(4 * GIB), None), None, None), GIB);
        assert_eq!(part_size(4096, GIB, None, None), 4096);
    }
}
