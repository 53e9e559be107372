//! Locks: a wait runs from `LockWait` to `LockObtain`, and a hold from there to `LockRelease`.

use foldhash::{HashMap, HashSet};
use tracedock_model::{Attributes, Interval, IntervalKind, Site, SiteId, TrackId};

use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Limited, Output};

/// A thread's use of a lock.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Access {
    pub track: TrackId,
    pub shared: bool,
}

impl Access {
    /// A wait or a hold that has not ended.
    fn open(self, kind: IntervalKind, site: SiteId, start_ns: i64) -> Interval {
        let attributes = if self.shared { Attributes::new().with("shared", true) } else { Attributes::new() };
        Interval { kind, site, track: Some(self.track), start_ns, duration_ns: None, attributes }
    }
}

#[derive(Default)]
struct Lock {
    /// The lock gets its site on first use, since programs declare far more locks than they take.
    site: Option<SiteId>,
    /// The function of this location holds the text of the declaration.
    declared_at: Option<SiteId>,
    name: Option<String>,
    is_destroyed: bool,
    waits: HashMap<Access, i64>,
    /// A recursive lock is held several times by one thread.
    holds: HashMap<Access, Vec<i64>>,
    /// The last thread to obtain the lock exclusively. An exclusive release does not name its thread.
    owner: Option<TrackId>,
    /// Releases that are due for holds that have been ended. The client reports a release after unlocking, so the next
    /// owner's obtain can overtake it.
    overtaken_releases: usize,
    /// The last release that was counted as overtaken while the owner held the lock. It may have been the owner's.
    doubtful_release_ns: Option<i64>,
    /// The owner has obtained the lock again while it certainly held it.
    is_recursive: bool,
}

impl Lock {
    fn record(&self, kind: IntervalKind, access: Access, start_ns: i64, end_ns: Option<i64>, out: &mut Output) {
        let Some(site) = self.site else { return };
        let duration_ns = end_ns.map(|end_ns| out.duration(start_ns, end_ns));
        out.release(ENTRY_BYTES);
        out.push(Interval { duration_ns, ..access.open(kind, site, start_ns) });
    }

    /// Ends the innermost hold, if there is one.
    fn end_hold(&mut self, access: Access, end_ns: i64, out: &mut Output) -> bool {
        let Some(holds) = self.holds.get_mut(&access) else { return false };
        let start_ns = holds.pop();
        if holds.is_empty() {
            self.holds.remove(&access);
        }
        start_ns.map(|start_ns| self.record(IntervalKind::LockHold, access, start_ns, Some(end_ns), out)).is_some()
    }

    /// Ends the holds that must be over for `track` to have obtained the lock. Their releases are still to come.
    fn end_overtaken_holds(&mut self, track: TrackId, time_ns: i64, out: &mut Output) {
        let doubtful_release_ns = self.doubtful_release_ns.take();
        let Some(owner) = self.owner else { return };
        let held = Access { track: owner, shared: false };
        if owner != track {
            while self.end_hold(held, time_ns, out) {
                self.overtaken_releases += 1;
            }
        } else if let Some(release_ns) = doubtful_release_ns.filter(|_| !self.is_recursive) {
            self.overtaken_releases += usize::from(self.end_hold(held, release_ns, out));
        } else {
            self.is_recursive |= self.holds.contains_key(&held);
        }
    }

    fn open_intervals(&self) -> impl Iterator<Item = Interval> {
        let waits = self.waits.iter().map(|(&access, &start_ns)| (IntervalKind::LockWait, access, start_ns));
        let holds = self.holds.iter().flat_map(|(&access, starts)| {
            starts.iter().map(move |&start_ns| (IntervalKind::LockHold, access, start_ns))
        });
        waits.chain(holds).filter_map(|(kind, access, start_ns)| Some(access.open(kind, self.site?, start_ns)))
    }

    fn record_open(&self, out: &mut Output) {
        for interval in self.open_intervals() {
            out.release(ENTRY_BYTES);
            out.push(interval);
        }
    }
}

#[derive(Default)]
pub struct Locks {
    locks: HashMap<u32, Lock>,
    /// The locks that [`Self::define`] has work to do for.
    changed: HashSet<u32>,
}

impl Locks {
    fn lock(&mut self, id: u32, out: &mut Output) -> &mut Lock {
        self.locks.entry(id).or_insert_with(|| {
            out.retain(size_of::<Lock>());
            Lock::default()
        })
    }

    fn used_lock(&mut self, id: u32, out: &mut Output) -> Limited<&mut Lock> {
        if self.lock(id, out).site.is_none() {
            let site = out.new_site()?;
            out.define_site(site, Site::named(format!("lock {id}")));
            self.lock(id, out).site = Some(site);
            self.changed.insert(id);
        }
        Ok(self.lock(id, out))
    }

    pub fn declare(&mut self, id: u32, declared_at: SiteId, out: &mut Output) {
        self.lock(id, out).declared_at = Some(declared_at);
        self.changed.insert(id);
    }

    pub fn name(&mut self, id: u32, name: String, out: &mut Output) {
        out.retain(name.len());
        let old = self.lock(id, out).name.replace(name);
        out.release(old.map_or(0, |old| old.len()));
        self.changed.insert(id);
    }

    pub fn destroy(&mut self, id: u32, out: &mut Output) {
        self.lock(id, out).is_destroyed = true;
        self.changed.insert(id);
    }

    pub fn wait(&mut self, id: u32, access: Access, time_ns: i64, out: &mut Output) -> Limited {
        let lock = self.used_lock(id, out)?;
        out.retain(ENTRY_BYTES);
        if let Some(start_ns) = lock.waits.insert(access, time_ns) {
            lock.record(IntervalKind::LockWait, access, start_ns, None, out);
        }
        Ok(())
    }

    pub fn obtain(&mut self, id: u32, access: Access, time_ns: i64, out: &mut Output) -> Limited {
        let lock = self.used_lock(id, out)?;
        // A successful `try_lock` has no wait.
        if let Some(start_ns) = lock.waits.remove(&access) {
            lock.record(IntervalKind::LockWait, access, start_ns, Some(time_ns), out);
        }
        lock.end_overtaken_holds(access.track, time_ns, out);
        if !access.shared {
            lock.owner = Some(access.track);
        }
        out.retain(ENTRY_BYTES);
        lock.holds.entry(access).or_default().push(time_ns);
        Ok(())
    }

    /// `sharer` is `None` for an exclusive hold.
    pub fn release(&mut self, id: u32, sharer: Option<TrackId>, time_ns: i64, out: &mut Output) {
        let was_held = self.locks.get_mut(&id).is_some_and(|lock| {
            if sharer.is_none() && lock.overtaken_releases > 0 {
                lock.overtaken_releases -= 1;
                lock.doubtful_release_ns = Some(time_ns);
                return true;
            }
            let access = sharer.or(lock.owner).map(|track| Access { track, shared: sharer.is_some() });
            access.is_some_and(|access| lock.end_hold(access, time_ns, out))
        });
        if !was_held {
            out.count(Notice::LockNotHeld);
        }
    }

    /// Names the locks whose declarations have been resolved, and forgets those that were destroyed.
    pub fn define(&mut self, out: &mut Output) {
        self.changed.retain(|id| {
            let Some(lock) = self.locks.get(id) else { return false };
            if let Some(site) = lock.site {
                let mut declaration = match lock.declared_at.map(|location| out.site(location)) {
                    Some(Some(declaration)) => declaration.clone(),
                    Some(None) => return true,
                    None => Site::named(format!("lock {id}")),
                };
                declaration.name = lock.name.clone().unwrap_or(declaration.name);
                out.define_site(site, declaration);
            }
            if lock.is_destroyed {
                lock.record_open(out);
                out.definitions.retired_sites.extend(lock.site);
                out.release(size_of::<Lock>() + lock.name.as_ref().map_or(0, String::len));
                self.locks.remove(id);
            }
            false
        });
    }

    /// The waits and holds that have not ended, which are what shows a deadlock.
    pub fn open_intervals(&self) -> impl Iterator<Item = Interval> {
        self.locks.values().flat_map(Lock::open_intervals)
    }

    /// Records the open waits and holds as never ending.
    pub fn finish(&mut self, out: &mut Output) {
        for lock in self.locks.values_mut() {
            lock.record_open(out);
            lock.waits.clear();
            lock.holds.clear();
        }
    }
}
