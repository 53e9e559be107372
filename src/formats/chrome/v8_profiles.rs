//! The CPU profiles that V8 writes into a trace: a `Profile` event on the sampled thread and then `ProfileChunk`s from
//! the sampler's own, or in old versions one `CpuProfile` event.

use std::mem::take;

use super::event::Event;
use super::threads::Threads;
use crate::formats::Input;
use crate::formats::cpuprofile::Profile;
use crate::formats::json::Json;
use crate::model::{Attributes, Diagnostic, Recorder, Track, TrackId, TrackKind};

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
        let first_ns = profiles.filter_map(|pieces| record(pieces, input, recorder)).min();
        recorder.release(self.0.iter().map(Piece::bytes).sum());
        first_ns
    }
}

fn record(pieces: &[Piece], input: &Input, recorder: &Recorder) -> Option<i64> {
    let mut profile = Profile::new(recorder);
    let mut is_sound = true;
    for piece in pieces.iter().filter(|piece| !piece.args.is_empty()) {
        if profile.parse(&mut Json::new(&mut piece.args.as_json().as_bytes())).is_err() {
            // Later samples would be matched with the wrong time deltas.
            let message = format!("the CPU profile is not valid from its event at byte {} on", piece.offset);
            recorder.report(Diagnostic::loss("invalid_event", message));
            is_sound = false;
            break;
        }
    }
    let first = &pieces[0];
    // The `startTime` of a profile that comes in chunks can be on another clock than the trace's.
    let own_start_ns = profile.start_ns.filter(|_| first.is_whole);
    let start_ns = own_start_ns.unwrap_or(first.time_ns);
    let track = first.track.unwrap_or_else(|| recorder.track(&Track::new("JavaScript", TrackKind::Thread)));
    (profile.record(input, track, start_ns, is_sound) > 0).then_some(start_ns)
}
