//! Tells whether a file that nobody has named is a profile.
//!
//! An upload is taken at its word, so recognising a format is enough there. Among all that a program writes, it is not.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use tracedock_model::limits::Limits;

use super::archive::Archive;
use super::dry_run::{self, Extent};
use super::identify::identify;
use super::raw::RawFormat;
use super::unsupported::{self, Purpose};
use crate::{FORMATS, Format, Head, Input, Recorder, folded, perf_script, strace};

/// A larger file is taken for what its start looks like, since reading it through would be slow.
const MAX_TRIAL_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum FileKind {
    /// A profile in this format.
    Profile(&'static str),
    /// It starts like this format, but gives no events. It may be damaged, or go with another file as symbols do.
    Eventless(&'static str),
    /// A trace of this format, which has no header. A log that quotes a few of its lines looks the same.
    Trace(&'static str),
    /// Lines that end in a number and have semicolons, as folded stacks and some tables and logs do.
    MaybeFolded,
    Raw(RawFormat),
    /// What a profiler recorded, in a form that is not read. The text says what it is and what to do.
    UnreadRecording(String),
    /// The same, for a picture that is usually made from a recording.
    UnreadReport(String),
    Other,
}

impl FileKind {
    /// Judges a file by at most `head_bytes` of its start, after decompression.
    pub fn of(path: &Path, head_bytes: usize) -> io::Result<Self> {
        let mut file = File::open(path)?;
        let mut start = Vec::new();
        file.by_ref().take(RawFormat::HEAD_BYTES as u64).read_to_end(&mut start)?;
        if let Some(format) = RawFormat::of(&start) {
            return Ok(Self::Raw(format));
        }
        // Most of what a build writes ends here.
        if start.starts_with(b"\x7fELF") || start.starts_with(b"!<arch>\n") {
            return Ok(Self::Other);
        }
        file.rewind()?;
        let is_small = file.metadata()?.len() <= MAX_TRIAL_BYTES;
        let limits = Limits { max_inflated_size: 16 * MAX_TRIAL_BYTES, ..Limits::default() };
        let recorder = dry_run::within(limits, Extent::FirstEvents);
        let mut input = Input::open(None, Box::new(file), &recorder, Rc::default())?;
        let bytes = input.peek(head_bytes + 1);
        let head = Head { bytes: &bytes[..bytes.len().min(head_bytes)], is_whole: bytes.len() <= head_bytes };
        if Archive::of(head.bytes).is_some() {
            return Ok(Self::Other);
        }
        let Ok(format) = identify(&head, None) else { return Ok(Self::of_unread(&head)) };
        Ok(match format.name() {
            folded::NAME => Self::of_folded(path, &head),
            name @ (strace::NAME | perf_script::NAME) => Self::Trace(name),
            name if is_small && !has_events(format, &mut input, &recorder) => Self::Eventless(name),
            name => Self::Profile(name),
        })
    }

    fn of_unread(head: &Head) -> Self {
        let Some(known) = unsupported::lookalike(head).or_else(|| unsupported::known(head)) else { return Self::Other };
        match known.purpose {
            Purpose::Recording => Self::UnreadRecording(known.refusal()),
            Purpose::Report => Self::UnreadReport(known.refusal()),
            Purpose::Other => Self::Other,
        }
    }

    fn of_folded(path: &Path, head: &Head) -> Self {
        let is_named_so = path.extension().is_some_and(|ending| ending == "folded" || ending == "collapsed");
        if is_named_so || folded::is_from_py_spy(head) {
            Self::Profile(folded::NAME)
        } else if folded::has_callers(head) {
            Self::MaybeFolded
        } else {
            Self::Other
        }
    }

    /// Whether the file at `path`, which is of this kind, gives the time of day and ended before `time`.
    pub fn ended_before(&self, path: &Path, time: SystemTime) -> bool {
        let Some(format) = FORMATS.iter().find(|format| *self == Self::Profile(format.name())) else { return false };
        // Only a file whose first events are old is read through.
        let is_before = |extent| last_time(*format, path, extent).is_some_and(|last| last < time);
        is_before(Extent::FirstEvents) && is_before(Extent::Whole)
    }

    /// The name of the format, for a file that is read or converted.
    pub fn format(&self) -> Option<&'static str> {
        match self {
            Self::Profile(name) | Self::Eventless(name) | Self::Trace(name) => Some(name),
            Self::MaybeFolded => Some(folded::NAME),
            Self::Raw(format) => Some(format.name()),
            Self::UnreadRecording(_) | Self::UnreadReport(_) | Self::Other => None,
        }
    }
}

fn has_events(format: &dyn Format, input: &mut Input, recorder: &Recorder) -> bool {
    recorder.begin_clock(format.name(), None);
    // A file that is damaged after its first events is still a profile, and the server reports the damage.
    format.read(input, recorder).ok();
    recorder.has_content() || recorder.stopped().is_some()
}

/// The latest that the last event can have been.
fn last_time(format: &dyn Format, path: &Path, extent: Extent) -> Option<SystemTime> {
    /// A profiler relates its own clock to the time of day only roughly, and some give whole seconds.
    const TOLERANCE: Duration = Duration::from_millis(100);
    const COARSE_TOLERANCE: Duration = Duration::from_millis(1100);
    let recorder = dry_run::within(Limits::default(), extent);
    let mut input = Input::open(None, Box::new(File::open(path).ok()?), &recorder, Rc::default()).ok()?;
    recorder.begin_clock(format.name(), None);
    // A damaged file has the times of what can be read.
    format.read(&mut input, &recorder).ok();
    recorder.flush();
    let clock = recorder.file_clocks().pop().filter(|clock| clock.knows_date())?;
    let unix_ns = u64::try_from(clock.zero_unix_ns?.saturating_add(clock.last_ns)).ok()?;
    let tolerance = if clock.is_coarse { COARSE_TOLERANCE } else { TOLERANCE };
    Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(unix_ns) + tolerance)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::gzip;

    fn kind(name: &str, contents: impl AsRef<[u8]>) -> FileKind {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), contents).unwrap();
        FileKind::of(&folder.path().join(name), 4096).unwrap()
    }

    #[test]
    fn text_is_folded_stacks_only_by_its_name_or_by_the_frames_of_py_spy() {
        let folded = FileKind::Profile("folded");
        assert_eq!(kind("a.folded", "main;parse 3\n"), folded);
        assert_eq!(kind("a.txt", "<module> (app.py:9);parse (app.py:2) 3\n 1\n"), folded);
        assert_eq!(kind("a.txt", "<module> (<string>:1) 3\n"), folded);
        assert_eq!(kind("a.txt", "suite;sort;seconds 3\n"), FileKind::MaybeFolded);
        assert_eq!(
            kind("a.txt", "started; see main (app.py:9) 3\nloaded; rows 4\nsaved; rows 4\n"),
            FileKind::MaybeFolded
        );
        assert_eq!(kind("a.txt", "passed 12\nfailed 0\n"), FileKind::Other);
    }

    #[test]
    fn a_file_that_only_starts_like_a_format_is_no_profile() {
        let trace = r#"[{"ph": "X", "name": "a", "ts": 1, "dur": 2}]"#;
        assert_eq!(kind("a", gzip(trace.as_bytes())), FileKind::Profile("chrome-json"));
        assert_eq!(kind("a", "[]"), FileKind::Eventless("chrome-json"));
        assert_eq!(kind("a", r#"[{"lake": "Erie", "ph": 7.9}]"#), FileKind::Eventless("chrome-json"));
    }
}
