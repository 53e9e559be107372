//! The facts about the run that a file starts with.

use serde_json::{Value, json};
use tracedock_model::{DiagnosticCode, Site};
use tracedock_tracy::naming::host_facts;

use super::payload::{Fault, Result};
use super::state::{Crash, Reader, Version};

const OLDEST: Version = [0, 9, 0];

pub fn dotted([major, minor, patch]: Version) -> String {
    format!("{major}.{minor}.{patch}")
}

impl Reader<'_> {
    pub(super) fn read_header(&mut self) -> Result {
        self.payload.open()?;
        if self.payload.array()? != *b"tracy" {
            return Err(Fault::Damaged("the inflated bytes do not start with \"tracy\"".to_owned()));
        }
        let version = self.payload.array()?;
        if version < OLDEST {
            let why =
                format!("version {} is older than {}; convert it with tracy-update", dotted(version), dotted(OLDEST));
            return Err(Fault::Damaged(why));
        }
        self.header.version = version;
        self.recorder.set_metadata("tracy_version", dotted(version));

        // Skips the queue's delay (before 0.12.3) and the timer's resolution and multiplier: times are already in ns.
        self.payload.skip(if version < [0, 12, 3] { 24 } else { 16 })?;
        let last_time_ns = self.payload.i64()?;
        let earlier_frames = self.payload.u64()?;
        self.header.pid = self.payload.u64()?;
        self.header.sampling_period_ns = self.payload.i64()?;
        // The CPU's architecture, id and maker.
        self.payload.skip(17)?;
        self.header.is_on_demand = if version < [0, 9, 2] { earlier_frames != 0 } else { self.payload.u8()? != 0 };
        let _capture_name = self.read_long_text()?;
        self.header.program = self.read_long_text()?;
        let captured_at_s = self.payload.i64()?;
        let _built_at_s = self.payload.u64()?;
        let host_info = self.read_long_text()?;

        self.recorder.set_duration(last_time_ns.max(0));
        if let Some(unix_ns) = captured_at_s.checked_mul(1_000_000_000).filter(|&unix_ns| unix_ns > 0) {
            self.recorder.set_coarse_clock_zero(unix_ns);
        }
        self.recorder.set_metadata("program", self.header.program.as_str());
        if self.header.pid != 0 {
            self.recorder.set_metadata("pid", self.header.pid);
        }
        let host = host_facts(&host_info);
        self.header.is_from_windows = host_info.starts_with("OS: Windows");
        if !host.is_empty() {
            self.recorder.set_metadata("host", host);
        }
        Ok(())
    }

    fn read_long_text(&mut self) -> Result<String> {
        self.payload.u64().and_then(|length| self.read_text(length))
    }

    pub(super) fn read_crash(&mut self) -> Result {
        let tid = self.payload.u64()?;
        let time_ns = self.payload.i64()?;
        let reason_key = self.payload.u64()?;
        let stack = self.payload.u32()?;
        // A client built with fibers writes the thread's id over half of the time (`QueueCrashReportThread`).
        let time_ns = (time_ns >= 0).then_some(time_ns);
        self.header.crash = (tid != 0).then_some(Crash { tid, time_ns, reason_key, stack });
        Ok(())
    }

    pub(super) fn record_crash(&mut self) -> Result {
        let Some(Crash { tid, time_ns, reason_key, stack }) = self.header.crash.take() else { return Ok(()) };
        let reason = self.text_by_key(reason_key)?;
        let thread = self.thread_name(tid)?;
        let reason = reason.trim_end();
        let message = format!("the program crashed on thread \"{thread}\": {}", reason.replace('\n', " "));
        self.recorder.report(DiagnosticCode::ClientCrashed.warning(message));
        let describe = |site: Site| json!({"name": site.name, "file": site.file, "line": site.line});
        let stack: Vec<Value> = self.crash_frames(stack)?.into_iter().map(describe).collect();
        let crash = json!({"reason": reason, "thread": tid, "time_ns": time_ns, "stack": stack});
        self.recorder.set_metadata("crash", crash);
        Ok(())
    }
}
