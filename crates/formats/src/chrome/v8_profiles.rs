//! The CPU profiles that V8 writes into a trace: a `Profile` event on the sampled thread and then `ProfileChunk`s from
//! the sampler's own, or in old versions one `CpuProfile` event.

use std::mem::take;

use foldhash::HashMap;
use tracedock_model::{Attributes, DiagnosticCode, Track, TrackId, TrackKind};

use super::event::Event;
use super::threads::Threads;
use crate::common::json::Json;
use crate::cpuprofile::Profile;
use crate::{Input, Recorder};

/// The events wait for the end of the file, since each chunk's times count from those of the one before it.
#[derive(Default)]
pub struct V8Profiles(Vec<Chunk>);

struct Chunk {
    profile: u128,
    time_ns: i64,
    offset: u64,
    /// The sampled thread, if this chunk starts a profile.
    track: Option<TrackId>,
    /// The event is a `CpuProfile`, which holds a whole profile and has the time of its end.
    is_whole: bool,
    args: Attributes,
}

impl Chunk {
    fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.args.as_json().len()
    }
}

impl V8Profiles {
    pub fn accepts(event: &Event) -> bool {
        match (event.phase, event.name.as_slice()) {
            (Some(b'P'), b"Profile" | b"ProfileChunk") => true,
            (Some(b'I' | b'i'), b"CpuProfile") => event.args.as_json().contains("\"cpuProfile\":"),
            _ => false,
        }
    }

    pub fn push(&mut self, event: &mut Event, threads: &mut Threads, recorder: &Recorder) {
        let chunk = Chunk {
            profile: event.operation_key(),
            time_ns: event.time_ns.unwrap_or(0),
            offset: event.offset,
            track: (event.name != b"ProfileChunk").then(|| threads.track(event)),
            is_whole: event.name == b"CpuProfile",
            args: take(&mut event.args),
        };
        if recorder.retain(chunk.bytes()) {
            self.0.push(chunk);
        }
    }

    /// Records the profiles, and returns the earliest start among those that have samples.
    pub fn finish(mut self, input: &Input, recorder: &Recorder) -> Option<i64> {
        self.0.sort_by_key(|chunk| (chunk.profile, chunk.time_ns, chunk.track.is_none()));
        let profiles = self.0.chunk_by(|before, chunk| before.profile == chunk.profile && chunk.track.is_none());
        let mut profiles: Vec<_> = profiles.map(|chunks| Assembled::of(chunks, recorder)).collect();
        profiles.sort_by_key(|assembled| assembled.start_ns);
        let mut sampled_until = HashMap::default();
        let first_ns =
            profiles.into_iter().filter_map(|assembled| assembled.record(&mut sampled_until, input, recorder)).min();
        recorder.release(self.0.iter().map(Chunk::bytes).sum());
        first_ns
    }
}

struct Assembled<'a> {
    profile: Profile<'a>,
    track: Option<TrackId>,
    start_ns: i64,
    is_valid: bool,
}

impl<'a> Assembled<'a> {
    fn of(chunks: &[Chunk], recorder: &'a Recorder) -> Self {
        let mut profile = Profile::new(recorder);
        let mut is_valid = true;
        for chunk in chunks.iter().filter(|chunk| !chunk.args.is_empty()) {
            if profile.parse(&mut Json::new(&mut chunk.args.as_json().as_bytes())).is_err() {
                // Later samples would be matched with the wrong time deltas.
                let message = format!("the CPU profile is not valid from its event at byte {} on", chunk.offset);
                recorder.report(DiagnosticCode::InvalidEvent.loss(message));
                is_valid = false;
                break;
            }
        }
        let first = &chunks[0];
        // The `startTime` of a profile that comes in chunks can be on another clock than the trace's.
        let own_start_ns = profile.start_ns.filter(|_| first.is_whole);
        Self { profile, track: first.track, start_ns: own_start_ns.unwrap_or(first.time_ns), is_valid }
    }

    /// Returns the profile's start if it has samples. Time that an earlier profile of the thread covers is left out.
    fn record(self, sampled_until: &mut HashMap<TrackId, i64>, input: &Input, recorder: &Recorder) -> Option<i64> {
        let Self { mut profile, track, start_ns, is_valid } = self;
        if let Some((track, last_ns)) = track.zip(profile.times_ns(start_ns).last()) {
            let until_ns = sampled_until.entry(track).or_insert(i64::MIN);
            let skipped = profile.skip_through(start_ns, *until_ns);
            let message = "two CPU profiles cover the same time on one thread, so the later one's samples of that time \
                           were left out";
            recorder.report(DiagnosticCode::OverlappingProfiles.warning(message).times(skipped as u64));
            *until_ns = last_ns.max(*until_ns);
        }
        let track = track.unwrap_or_else(|| recorder.track(&Track::new("JavaScript", TrackKind::Thread)));
        (profile.record(input, track, start_ns, is_valid) > 0).then_some(start_ns)
    }
}
