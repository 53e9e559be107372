//! Context switches. They are not stored, but they say which samples are waits and which fiber made an allocation.

use tracedock_model::TrackId;

use super::payload::Result;
use super::state::{FiberRun, Reader, SWITCHED_TO};
use crate::tracy_file::layout::CPU_LISTS;

impl Reader<'_> {
    /// The switches are listed by thread for the program, fibers included, and again by CPU for the whole machine.
    pub(super) fn read_context_switches(&mut self) -> Result {
        let listed = self.read_runs_by_thread();
        // The sort precedes the check for an error, because a truncated file's allocations need it too.
        self.switches.fiber_runs.values_mut().for_each(|runs| runs.sort_unstable_by_key(|run| run.start_ns));
        let by_thread = listed?;

        let _total = self.payload.u64()?;
        let mut by_cpu = 0;
        for _ in 0..CPU_LISTS {
            by_cpu += self.payload.skip_list(18)?;
        }
        self.report_not_stored("context switches", by_thread.max(by_cpu));
        // Each thread's process, and its running time.
        self.payload.skip_list(16)?;
        self.payload.skip_list(24).map(drop)
    }

    /// The track of the fiber that a thread was running at a time, or else the thread's own. Most releases of Tracy
    /// save a fiber's memory events under its thread. Thread number 0 stands for no thread.
    pub(super) fn running_track(&mut self, number: u16, time_ns: i64) -> Result<Option<TrackId>> {
        let Some(&tid) = self.names.tids.get(usize::from(number)).filter(|_| number != 0) else { return Ok(None) };
        let runs = self.switches.fiber_runs.get(&tid).map_or(&[][..], Vec::as_slice);
        let begun = &runs[..runs.partition_point(|run| run.start_ns <= time_ns)];
        let running = begun.last().filter(|run| run.end_ns < 0 || time_ns <= run.end_ns);
        self.track(running.map_or(tid, |run| run.fiber)).map(Some)
    }

    /// Returns the number of runs.
    fn read_runs_by_thread(&mut self) -> Result<u64> {
        let mut all_runs = 0;
        for _ in 0..self.payload.u64()? {
            let tid = self.payload.u64()?;
            let has_waits = self.switches.threads_with_waits.contains(&tid);
            let may_have_allocated = self.switches.has_allocations && self.names.fibers.contains(&tid);
            let mut time_ns = 0;
            for _ in 0..self.payload.u64()? {
                let _woken_ns = self.payload.time(&mut time_ns)?;
                let start_ns = self.payload.time(&mut time_ns)?;
                let end_ns = self.payload.time(&mut time_ns)?;
                let [_cpu, _reason, _state] = self.payload.array()?;
                let host_thread = self.payload.u64()?;
                if self.header.version >= [0, 11, 3] {
                    let _waking_cpu = self.payload.u8()?;
                }
                if has_waits {
                    self.pending.samples.push([tid as i64, start_ns, SWITCHED_TO, 0])?;
                }
                if may_have_allocated {
                    // A vector has room for up to twice its entries.
                    self.payload.retain(2 * size_of::<FiberRun>())?;
                    let run = FiberRun { start_ns, end_ns, fiber: tid };
                    self.switches.fiber_runs.entry(host_thread).or_default().push(run);
                }
                all_runs += 1;
            }
        }
        Ok(all_runs)
    }
}
