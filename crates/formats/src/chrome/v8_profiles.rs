//! The CPU profiles that V8 writes into a trace: a `Profile` event on the sampled thread and then `ProfileChunk`s from
//! the sampler's own, or in old versions one `CpuProfile` event.

use std::mem::take;

use foldhash::HashMap;
use tracedock_model::{Attributes, Diagnostic, DiagnosticCode, Track, TrackId, TrackKind};

use super::event::Event;
use super::threads::Threads;
use crate::common::json::Json;
use crate::cpuprofile::Profile;
use crate::{Input, Recorder};

/// The events wait for the end of the file, since each chunk's times count from those of the one before it.
#[derive(Default)]
pub struct V8Profiles(Vec<Piece>);

struct Piece {
    profile: u128,
    time_ns: i64,
    offset: u64,
    /// The sampled thread, if this piece starts a profile.
    track: Option<TrackId>,
    /// It is a whole profile, written when that ended.
    is_whole: bool,
    args: Attributes,
}

impl Piece {
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.args.as_json().len()
    }
}

impl V8Profiles {
    pub fn takes(event: &Event) -> bool {
        match (event.phase, event.name.as_slice()) {
            (Some(b'P'), b"Profile" | b"ProfileChunk") => true,
            (Some(b'I' | b'i'), b"CpuProfile") => event.args.as_json().contains("\"cpuProfile\":"),
            _ => false,
        }
    }

    pub fn push(&mut self, event: &mut Event, threads: &mut Threads, recorder: &Recorder) {
        let piece = Piece {
            profile: event.operation_key(),
            time_ns: event.time_ns.unwrap_or(0),
            offset: event.offset,
            track: (event.name != b"ProfileChunk").then(|| threads.track(event)),
            is_whole: event.name == b"CpuProfile",
            args: take(&mut event.args),
        };
        if recorder.retain(piece.bytes()) {
            self.0.push(piece);
        }
    }

    /// Gives the time of the earliest profile's start, if there were samples.
    pub fn finish(mut self, input: &Input, recorder: &Recorder) -> Option<i64> {
        self.0.sort_by_key(|piece| (piece.profile, piece.time_ns, piece.track.is_none()));
        let profiles = self.0.chunk_by(|before, piece| before.profile == piece.profile && piece.track.is_none());
        let mut profiles: Vec<_> = profiles.map(|pieces| Assembled::of(pieces, recorder)).collect();
        profiles.sort_by_key(|assembled| assembled.start_ns);
        let mut sampled_until = HashMap::default();
        let first_ns =
            profiles.into_iter().filter_map(|assembled| assembled.record(&mut sampled_until, input, recorder)).min();
        recorder.release(self.0.iter().map(Piece::bytes).sum());
        first_ns
    }
}

struct Assembled<'a> {
    profile: Profile<'a>,
    track: Option<TrackId>,
    start_ns: i64,
    is_sound: bool,
}

impl<'a> Assembled<'a> {
    fn of(pieces: &[Piece], recorder: &'a Recorder) -> Self {
        let mut profile = Profile::new(recorder);
        let mut is_sound = true;
        for piece in pieces.iter().filter(|piece| !piece.args.is_empty()) {
            if profile.parse(&mut Json::new(&mut piece.args.as_json().as_bytes())).is_err() {
                // Later samples would be matched with the wrong time deltas.
                let message = format!("the CPU profile is not valid from its event at byte {} on", piece.offset);
                recorder.report(Diagnostic::loss(DiagnosticCode::InvalidEvent, message));
                is_sound = false;
                break;
            }
        }
        let first = &pieces[0];
        // The `startTime` of a profile that comes in chunks can be on another clock than the trace's.
        let own_start_ns = profile.start_ns.filter(|_| first.is_whole);
        Self { profile, track: first.track, start_ns: own_start_ns.unwrap_or(first.time_ns), is_sound }
    }

    /// Gives its start, if it had samples. Two profilers may sample one thread at once, and that time must count once.
    fn record(self, sampled_until: &mut HashMap<TrackId, i64>, input: &Input, recorder: &Recorder) -> Option<i64> {
        let Self { mut profile, track, start_ns, is_sound } = self;
        if let Some((track, last_ns)) = track.zip(profile.times_ns(start_ns).last()) {
            let until_ns = sampled_until.entry(track).or_insert(i64::MIN);
            if let skipped @ 1.. = profile.skip_through(start_ns, *until_ns) {
                let message = "two CPU profiles cover the same time on one thread, so the later one's samples of that time \
                           were left out";
                recorder
                    .report(Diagnostic::warning(DiagnosticCode::OverlappingProfiles, message).times(skipped as u64));
            }
            *until_ns = last_ns.max(*until_ns);
        }
        let track = track.unwrap_or_else(|| recorder.track(&Track::new("JavaScript", TrackKind::Thread)));
        (profile.record(input, track, start_ns, is_sound) > 0).then_some(start_ns)
    }
}
