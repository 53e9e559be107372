//! The `frame_records` of a session file. Each is a stack, root first, and the seconds since the one before.

use foldhash::HashMap;
use tracedock_model::{DiagnosticCode, MetricId, Sample, Site, SiteId, Track, TrackId, TrackKind};

use super::frames::{Frame, THREAD_FILE};
use crate::Recorder;
use crate::common::json::{self, Json, Retained};
use crate::common::numbers::decimal::SECONDS;

/// The memory that an entry of [`Stacks::known`] takes beside its text.
const ENTRY_BYTES: usize = 48;

#[derive(Clone, Copy)]
enum Entry {
    Thread(TrackId),
    Function(SiteId),
}

struct Stacks<'a> {
    recorder: &'a Recorder,
    known: HashMap<String, Entry>,
    retained: Retained,
}

/// Records the samples as they come, and returns their number.
pub fn read(json: &mut Json, metric: MetricId, recorder: &Recorder) -> json::Result<usize> {
    let mut stacks = Stacks { recorder, known: HashMap::default(), retained: Retained::new(recorder) };
    let mut elapsed_ns = 0i64;
    let mut samples = 0;
    let mut skipped = 0;
    let parsed = json.each_element(|json| {
        let mut sample = Sample { time_ns: Some(elapsed_ns), ..Sample::default() };
        let mut lasted_ns = None;
        let mut position = 0;
        json.each_element(|json| {
            position += 1;
            match position {
                1 => stacks.read(json, &mut sample),
                2 => json.scaled(SECONDS).map(|ns| lasted_ns = ns),
                _ => json.skip(),
            }
        })?;
        match lasted_ns.filter(|&ns| ns >= 0) {
            Some(lasted_ns) => {
                recorder.push(Sample { values: vec![(metric, lasted_ns)], ..sample });
                elapsed_ns = elapsed_ns.saturating_add(lasted_ns);
                samples += 1;
            }
            None => skipped += 1,
        }
        Ok(())
    });
    let message = "samples have a time that is missing, negative or no number, and were skipped";
    recorder.report(DiagnosticCode::BadSample.loss(message).times(skipped));
    parsed.map(|()| samples)
}

impl Stacks<'_> {
    fn read(&mut self, json: &mut Json, sample: &mut Sample) -> json::Result<()> {
        json.each_element(|json| {
            let offset = json.offset();
            let no_text = || json::Error::Invalid { offset, reason: "a frame is not a string".into() };
            match self.entry(json.scalar()?.ok_or_else(no_text)?) {
                Entry::Thread(track) => sample.track = Some(track),
                Entry::Function(site) => match self.recorder.limits().check_stack(sample.stack.len() + 1) {
                    Ok(()) => sample.stack.push(site),
                    Err(limit) => self.recorder.stop(limit),
                },
            }
            Ok(())
        })?;
        sample.stack.reverse();
        Ok(())
    }

    fn entry(&mut self, text: &str) -> Entry {
        if let Some(&entry) = self.known.get(text) {
            return entry;
        }
        let Frame { name, file, line } = Frame::parse(text);
        let entry = match file {
            THREAD_FILE => Entry::Thread(self.recorder.track(&Track::new(name, TrackKind::Thread))),
            _ => Entry::Function(self.recorder.site(&Site::at(name, file, line))),
        };
        self.retained.add(ENTRY_BYTES);
        self.known.insert(self.retained.copy(text), entry);
        entry
    }
}
