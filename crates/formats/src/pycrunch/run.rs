//! Replays the records of a file, and reports at its end what is missing.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use regex::bytes::Regex;
use tracedock_model::{DiagnosticCode, Source, Track, TrackKind};

use super::messages::Chunk;
use super::order::{Released, Window};
use super::records::{Metadata, Record, Records};
use super::replay::Replay;
use super::{order, records};
use crate::{Input, ReadError, Recorder};

/// How long a file that is still growing may keep chunks waiting for an earlier one.
const REORDER_TIMEOUT: Duration = Duration::from_secs(3);
/// What the writer stores for a file that it cannot open, such as `<string>`.
const NO_SOURCE: &[u8] = b"error! at store_file_contents: ";

/// The recordings of one upload. Their steps are numbered as one run.
pub struct Run<'a> {
    recorder: &'a Recorder,
    recordings: u32,
    next_step: i64,
    files_with_source: HashSet<String>,
    counts: EventCounts,
}

/// What one tracer wrote. A traced function that calls itself leaves several in one file.
struct Recording {
    window: Window,
    replay: Replay,
    /// The sources whose file id no file table has named yet.
    sources: Vec<(i32, Vec<u8>)>,
    events_since_snapshot: usize,
    has_metadata: bool,
    follows_another: bool,
}

/// How many events a file holds, and how many it should.
#[derive(Default)]
struct EventCounts {
    events: u64,
    /// The count from the file's metadata, which is cumulative over all its recordings.
    claimed_events: u64,
    widest_gap: Option<Gap>,
}

/// A jump in frame ids: where lost events most likely were.
struct Gap {
    ids: i64,
    step: i64,
    offset: u64,
}

impl<'a> Run<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        Self {
            recorder,
            recordings: 0,
            next_step: 0,
            files_with_source: HashSet::default(),
            counts: EventCounts::default(),
        }
    }

    pub fn read(&mut self, input: &mut Input) -> Result<(), ReadError> {
        let mut records = Records::new(input, self.recorder);
        let mut recording = self.begin();
        let mut waited = Duration::ZERO;
        let result = loop {
            let began = Instant::now();
            if !recording.window.is_empty()
                && !records.input.wait_for(records::LOOK_AHEAD_BYTES, REORDER_TIMEOUT.saturating_sub(waited))
            {
                self.drain(&mut recording);
            }
            // A snapshot costs as much as the stack is deep, so a deep one is taken less often while records queue.
            let is_idle = records.input.buffered().is_empty();
            if recording.events_since_snapshot > if is_idle { 0 } else { recording.replay.depth() } {
                recording.replay.show_calls_in_progress();
                recording.events_since_snapshot = 0;
            }
            let record = records.next();
            waited = if recording.window.is_empty() { Duration::ZERO } else { waited + began.elapsed() };
            match record {
                Ok(Some(Record::Events(chunk))) => self.add_chunk(&mut recording, chunk),
                Ok(Some(Record::Sources(sources))) => self.add_sources(&mut recording, sources),
                Ok(Some(Record::Metadata(metadata))) => self.add_metadata(&mut recording, metadata),
                Ok(None) => break Ok(()),
                Err(error) => break Err(error),
            }
        };
        self.end(&mut recording);
        std::mem::take(&mut self.counts).report(self.recorder, recording.has_metadata, records.input.offset());
        result
    }

    fn begin(&mut self) -> Recording {
        self.recorder.set_origin(0);
        self.recordings += 1;
        let name = if self.recordings == 1 { "main".to_owned() } else { format!("recording {}", self.recordings) };
        if self.recordings > 1 {
            let message = "the upload holds several recordings; each has a track";
            self.recorder.report(DiagnosticCode::SeveralRecordings.warning(message));
        }
        let track = self.recorder.track(&Track::new(name, TrackKind::Thread));
        Recording {
            window: Window::default(),
            replay: Replay::new(self.recorder, track, self.next_step),
            sources: Vec::new(),
            events_since_snapshot: 0,
            has_metadata: false,
            follows_another: false,
        }
    }

    fn add_chunk(&mut self, recording: &mut Recording, mut chunk: Chunk) {
        // A slow second writer thread also puts events after the metadata, but those do not repeat earlier ids.
        if recording.has_metadata && (recording.window.has_ids_of(&chunk) || recording.replay.contradicts(&chunk.files))
        {
            self.end(recording);
            *recording = Recording { follows_another: true, ..self.begin() };
        }
        if chunk.events.iter().any(|event| event.was_repaired) {
            let message = format!("the record at byte {} has text that is not UTF-8, which was replaced", chunk.offset);
            self.recorder.report(DiagnosticCode::InvalidText.warning(message));
        }
        self.counts.events += chunk.events.len() as u64;
        recording.replay.name_files(std::mem::take(&mut chunk.files));
        if chunk.events.is_empty() {
            return self.recorder.release(chunk.bytes);
        }
        recording.window.push(chunk);
        while let Some(released) = recording.window.pop_ready() {
            self.play(recording, released);
        }
    }

    fn drain(&mut self, recording: &mut Recording) {
        while let Some(released) = recording.window.pop() {
            self.play(recording, released);
        }
    }

    fn play(&mut self, recording: &mut Recording, Released { chunk, skipped_ids, is_late }: Released) {
        self.recorder.release(chunk.bytes);
        let step = recording.replay.next_step;
        let offset = chunk.offset;
        if is_late {
            let message = format!(
                "the record at byte {offset} came too late to be put in its place: its steps are numbered from {step}, \
                 and the calls that cross its ends have no span"
            );
            self.recorder.report(DiagnosticCode::LateRecord.loss(message));
            return recording.replay.play_out_of_order(chunk.events);
        }
        if skipped_ids > self.counts.widest_gap.as_ref().map_or(order::MAX_CONTIGUOUS_JUMP, |gap| gap.ids) {
            self.counts.widest_gap = Some(Gap { ids: skipped_ids, step, offset });
        }
        recording.events_since_snapshot += chunk.events.len();
        recording.replay.play(chunk.events);
    }

    fn add_metadata(&mut self, recording: &mut Recording, metadata: Metadata) {
        if std::mem::replace(&mut recording.has_metadata, true) {
            recording.follows_another = true;
            let message = "the file holds several recordings on one track; each has a clock that starts at 0";
            self.recorder.report(DiagnosticCode::SeveralRecordings.warning(message));
        }
        self.counts.claimed_events = self.counts.claimed_events.max(metadata.events_in_session);
        if recording.follows_another {
            return;
        }
        if let Some(name) = metadata.name.filter(|_| self.recordings == 1) {
            self.recorder.set_metadata("recording", name);
        }
        // A start that does not parse leaves the session with the time of its upload.
        let start = metadata.start_time.and_then(|time| time.parse::<jiff::Timestamp>().ok());
        if let Some(unix_ns) = start.and_then(|start| start.as_nanosecond().try_into().ok()) {
            self.recorder.set_clock_zero(unix_ns);
        }
    }

    fn add_sources(&mut self, recording: &mut Recording, sources: Vec<(i32, Vec<u8>)>) {
        for (id, content) in sources {
            let Some(file) = recording.replay.file(id) else {
                recording.sources.push((id, content));
                continue;
            };
            self.recorder.release(records::source_bytes(&content));
            if !content.starts_with(NO_SOURCE) && self.files_with_source.insert(file.to_owned()) {
                self.recorder.push(Source { file: file.to_owned(), text: decode_source(&content) });
            }
        }
    }

    fn end(&mut self, recording: &mut Recording) {
        self.drain(recording);
        let sources = std::mem::take(&mut recording.sources);
        self.add_sources(recording, sources);
        recording.replay.abandon_calls_above(0);
        self.recorder.set_open_spans(Vec::new());
        self.next_step = recording.replay.next_step;

        let unpaired = if recording.follows_another {
            let message = "a traced function called itself, and its new recording deleted the start of the outer one";
            DiagnosticCode::StartOverwritten.loss(message)
        } else {
            DiagnosticCode::UnpairedExits.info("calls whose start is not in the file have no span")
        };
        self.recorder.report(unpaired.times(recording.replay.exits_without_enter));
    }
}

impl EventCounts {
    fn report(self, recorder: &Recorder, has_metadata: bool, file_bytes: u64) {
        let Self { events, claimed_events, widest_gap } = self;
        if !has_metadata {
            let message = format!(
                "the file ends at byte {file_bytes}, after {events} events and before its metadata: the program was \
                 killed or is still running, and pycrunch-trace writes events 500 at a time and sources last"
            );
            recorder.report(DiagnosticCode::Truncated.loss(message));
        } else if claimed_events > events {
            let place = widest_gap.map_or_else(String::new, |Gap { step, offset, .. }| {
                format!(", most likely before step {step} and the record at byte {offset}")
            });
            let message = format!(
                "{} of the {claimed_events} events that were traced are not in the file{place}; pycrunch-trace drops \
                 up to 500 at once when a write fails, when a string holds a lone surrogate, and on Python 3.11 when \
                 traced code imports a module",
                claimed_events - events
            );
            recorder.report(DiagnosticCode::EventsLost.loss(message));
        } else if events == 0 {
            let message = "the recording ended before any line was traced";
            recorder.report(DiagnosticCode::NoEvents.warning(message));
        }
    }
}

/// Python source is UTF-8 unless one of its first two lines names an encoding (PEP 263).
pub fn decode_source(content: &[u8]) -> String {
    static CODING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\A(?:.*\n)??[ \t]*#.*?coding[:=][ \t]*([-\w.]+)").expect("the pattern is valid")
    });
    let declared = CODING.captures(content).and_then(|found| {
        let label = String::from_utf8_lossy(&found[1]).replace("latin-", "latin");
        [label.replace('_', "-"), label].iter().find_map(|label| encoding_rs::Encoding::for_label(label.as_bytes()))
    });
    declared.unwrap_or(encoding_rs::UTF_8).decode(content).0.into_owned()
}
