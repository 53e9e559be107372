//! Turns waits and holds back into each lock's list of steps.

use std::io;

use foldhash::HashMap;
use tracedock_model::{Interval, IntervalKind, SiteId};

use super::out::{NEVER, Out};
use super::tables::Tables;
use crate::tracy_file::layout::{LOCK_OBTAIN, LOCK_RELEASE, LOCK_SHARED, LOCK_WAIT};
use crate::tracy_file::scratch::Rows;

/// Tracy keeps a lock's waiting threads in 64 bits. Further threads get another lock of the same name.
const MAX_THREADS: usize = 64;

#[derive(Default)]
pub struct Locks {
    list: Vec<Lock>,
    latest: HashMap<SiteId, usize>,
    /// A site's lock for a thread, and the thread's position in that lock.
    places: HashMap<(SiteId, usize), (usize, usize)>,
    /// A row is the lock, time, rank among the steps at that time, the thread's position and the step.
    rows: Rows<5>,
}

struct Lock {
    name: u32,
    location: i16,
    is_shareable: bool,
    tids: Vec<u64>,
    first_ns: i64,
    steps: u64,
}

impl Locks {
    pub fn add(&mut self, tables: &mut Tables, interval: &Interval) -> io::Result<()> {
        let (index, position) = self.place(tables, interval)?;
        let (start_ns, end_ns) = tables.include_interval(interval.start_ns, interval.duration_ns);
        let is_shared = interval.attributes.to_map().get("shared").is_some_and(|shared| *shared == true);
        let lock = &mut self.list[index];
        lock.is_shareable |= is_shared;
        lock.first_ns = lock.first_ns.min(start_ns);
        let mut push = |time_ns, rank, step: u8| {
            lock.steps += 1;
            let step = step + if is_shared { LOCK_SHARED } else { 0 };
            self.rows.push([index as i64, time_ns, rank, position as i64, step.into()])
        };
        // A wait ends with the obtain that starts its hold.
        if interval.kind == IntervalKind::LockWait {
            return push(start_ns, 1, LOCK_WAIT);
        }
        push(start_ns, 2, LOCK_OBTAIN)?;
        if end_ns == NEVER { Ok(()) } else { push(end_ns, if end_ns == start_ns { 3 } else { 0 }, LOCK_RELEASE) }
    }

    fn place(&mut self, tables: &mut Tables, &Interval { site, track, .. }: &Interval) -> io::Result<(usize, usize)> {
        let thread = tables.thread(track)?;
        if let Some(&place) = self.places.get(&(site, thread)) {
            return Ok(place);
        }
        if self.latest.get(&site).is_none_or(|&index| self.list[index].tids.len() == MAX_THREADS) {
            let name = tables.strings.index(&tables.catalog.site(site).name)?;
            let location = tables.location(site)?.map_or_else(|| tables.overflow_location(), Ok)?;
            self.latest.insert(site, self.list.len());
            self.list.push(Lock { name, location, is_shareable: false, tids: Vec::new(), first_ns: NEVER, steps: 0 });
        }
        let index = self.latest[&site];
        let place = (index, self.list[index].tids.len());
        self.list[index].tids.push(tables.threads.list[thread].tid);
        self.places.insert((site, thread), place);
        Ok(place)
    }

    pub fn write(&mut self, out: &mut Out) -> io::Result<()> {
        let mut rows = self.rows.drain()?;
        out.count(self.list.len());
        for (id, lock) in (0..).zip(&self.list) {
            let mut running_ns = 0;
            out.u32(id).u24(lock.name).i16(lock.location).u8(lock.is_shareable.into());
            // It is valid, was announced at its first step, from which the time runs on, and was never destroyed.
            out.u8(1).time(&mut running_ns, lock.first_ns).i64(0).count(lock.tids.len());
            lock.tids.iter().fold(&mut *out, |out, &tid| out.u64(tid)).u64(lock.steps);
            while let Some([_, time_ns, _, position, step]) = rows.pop_of(id.into())? {
                out.time(&mut running_ns, time_ns).i16(0).u8(position as u8).u8(step as u8).send()?;
            }
        }
        Ok(())
    }
}
