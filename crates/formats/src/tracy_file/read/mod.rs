//! Reads a file from front to back, once.
//!
//! Most events are recorded as they are read. The rest wait on disk for something that comes later in the file: their
//! names, their threads or their call stacks. They are recorded at the end, even if the file breaks off.

mod header;
mod locks;
mod names;
mod payload;
mod pending;
mod skipped;
mod stacks;
mod state;
mod switches;
mod zones;

use header::dotted;
use payload::{Fault, Payload, Result};
use state::{Header, Names, Pending, Reader, Stacks, Switches, Version, Warnings};
use tracedock_model::{Counter, DiagnosticCode, Point, Source};
use tracedock_sort::Sorter;
use tracedock_tracy::naming::{CPU_COUNTER, PLOT_UNITS};

use super::layout::{CPU_PLOT, USER_PLOT};
use super::scratch::{SORT_BYTES, ScratchBuffer};
use crate::common::events::loss_note;
use crate::{Input, ReadError, Recorder};

/// A newer file is read as this version, and must then end on its last byte.
const NEWEST: Version = [0, 14, 0];

type Section<'a> = (&'static str, fn(&mut Reader<'a>) -> Result);

pub fn read(input: &mut Input, recorder: &Recorder) -> std::result::Result<(), ReadError> {
    let mut reader = Reader {
        payload: Payload::new(input, recorder),
        recorder,
        header: Header::default(),
        names: Names::default(),
        extras: ScratchBuffer::default(),
        zones_with_stacks: Sorter::new(SORT_BYTES),
        stacks: Stacks::default(),
        switches: Switches::default(),
        pending: Pending::default(),
        warnings: Warnings::default(),
    };
    recorder.set_origin(0);
    let walked = reader.walk();
    let recorded = reader.record_pending();
    reader.report_warnings();
    match walked.and(recorded.map_err(|fault| ("end", fault))) {
        Ok(()) if recorder.has_content() => Ok(()),
        Ok(()) => {
            let message = "the Tracy file holds no zones, messages, plots or other events of the program";
            recorder.report(DiagnosticCode::NoEvents.warning(message));
            Ok(())
        }
        Err((section, fault)) => reader.report_fault(section, fault),
    }
}

impl<'a> Reader<'a> {
    fn walk(&mut self) -> std::result::Result<(), (&'static str, Fault)> {
        let sections: [Section<'a>; 22] = [
            ("header", Self::read_header),
            ("CPU topology", Self::skip_topology),
            ("crash record", Self::read_crash),
            ("frames", Self::read_frames),
            ("sections", Self::read_sections),
            ("strings", Self::read_strings),
            ("thread tables", Self::read_thread_tables),
            ("source locations", Self::read_locations),
            ("locks", Self::read_locks),
            ("messages", Self::read_messages),
            ("zone details", Self::read_extras),
            ("zones", Self::read_threads),
            ("GPU zones", Self::read_gpu_contexts),
            ("plots", Self::read_plots),
            ("memory events", Self::read_memory),
            ("call stacks", Self::read_stacks),
            ("app info", Self::read_app_info),
            ("frame images", Self::skip_frame_images),
            ("context switches", Self::read_context_switches),
            ("symbols", Self::skip_symbols),
            ("source files", Self::read_sources),
            ("end", Self::read_end),
        ];
        sections.into_iter().try_for_each(|(section, read)| read(self).map_err(|fault| (section, fault)))
    }

    fn report_fault(&self, section: &str, fault: Fault) -> std::result::Result<(), ReadError> {
        let offset = self.payload.file_offset();
        let mut message = match &fault {
            Fault::Truncated => format!("the Tracy file is cut short in its {section}, after byte {offset}"),
            Fault::Damaged(why) => format!("the Tracy file cannot be read in its {section}, near byte {offset}: {why}"),
            Fault::Stopped | Fault::Scratch(_) => String::new(),
        };
        if self.header.unread_zones > 0 {
            message += &format!("; {} of its {} zones are missing", self.header.unread_zones, self.header.zones);
        }
        if self.header.version > NEWEST {
            let [version, newest] = [self.header.version, NEWEST].map(dotted);
            message += &format!("; it is of version {version}, and the newest known layout is that of {newest}");
        }
        match fault {
            Fault::Stopped => Ok(()),
            Fault::Scratch(error) => Err(error.into()),
            // Reaching a limit ends the input, which looks like a truncated file.
            Fault::Truncated if self.recorder.stopped().is_some() => Ok(()),
            Fault::Truncated if self.recorder.has_content() => {
                self.recorder.report(DiagnosticCode::Truncated.loss(message));
                Ok(())
            }
            Fault::Truncated | Fault::Damaged(_) => Err(ReadError::Unreadable(message)),
        }
    }

    fn report_warnings(&self) {
        let warn = |count, code: DiagnosticCode, text: &str| self.recorder.report(code.warning(text).times(count));
        let message = "text that is not UTF-8 was kept with replacement characters";
        warn(self.warnings.invalid_text, DiagnosticCode::InvalidUtf8, message);
        let message = "the capture ended before the program sent some names; they read ???";
        warn(self.warnings.unknown_names, DiagnosticCode::UnresolvedNames, message);
        let message = "zones that end before they start were kept with no length";
        warn(self.warnings.reversed_zones, DiagnosticCode::NegativeDuration, message);
        warn(self.warnings.unmatched_releases, DiagnosticCode::LockNotHeld, "a lock was released that was not held");
    }

    fn read_plots(&mut self) -> Result {
        for _ in 0..self.payload.u64()? {
            let [kind, format, _steps, _fill] = self.payload.array()?;
            let _color = self.payload.u32()?;
            let name = self.payload.u64()?;
            // The least value, the greatest and the sum.
            self.payload.skip(24)?;
            let name = if kind == CPU_PLOT { CPU_COUNTER.to_owned() } else { self.text_by_key(name)? };
            let unit = PLOT_UNITS.get(usize::from(format)).copied().unwrap_or_default();
            let counter = self.recorder.counter(&Counter::new(name, unit));
            let mut time_ns = 0;
            for _ in 0..self.payload.u64()? {
                let point = Point::new(counter, self.payload.time(&mut time_ns)?, self.payload.f64()?);
                self.recorder.push(Point { builtin: kind != USER_PLOT, ..point });
            }
        }
        Ok(())
    }

    fn read_app_info(&mut self) -> Result {
        let mut lines = Vec::new();
        for _ in 0..self.payload.u64()? {
            let reference = self.read_reference()?;
            let line = self.text_by_reference(reference)?;
            if !loss_note::read(&line, self.recorder) {
                self.payload.retain(size_of::<serde_json::Value>() + line.len())?;
                lines.push(line);
            }
        }
        if !lines.is_empty() {
            self.recorder.set_metadata("app_info", lines);
        }
        Ok(())
    }

    fn read_sources(&mut self) -> Result {
        for _ in 0..self.payload.u64()? {
            let length = self.payload.u32()?;
            let file = self.read_text(length.into())?;
            let length = self.payload.u32()?;
            let text = self.read_text(length.into())?;
            self.recorder.push(Source { file, text });
        }
        Ok(())
    }

    fn read_end(&mut self) -> Result {
        if self.payload.is_at_end() {
            return Ok(());
        }
        let message = "more bytes follow the last section";
        if self.header.version > NEWEST {
            return Err(Fault::Damaged(message.to_owned()));
        }
        self.recorder.report(DiagnosticCode::TrailingData.warning(format!("{message} of the Tracy file")));
        Ok(())
    }
}
