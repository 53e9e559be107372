//! Turns a chunk's threads into tracks.

use foldhash::HashMap;
use tracedock_model::{Track, TrackId, TrackKind};

use super::constants::{CACHED_BYTES, Constants};
use super::cursor::Result;
use super::record::Value;
use super::types::Key;

pub struct Threads {
    pid: Option<i64>,
    tracks: HashMap<Value, Option<TrackId>>,
}

impl Threads {
    pub fn new(pid: Option<i64>) -> Self {
        Self { pid, tracks: HashMap::default() }
    }

    /// `None` for a thread that the chunk does not define.
    pub fn track(&mut self, constants: &mut Constants, thread: Value) -> Result<Option<TrackId>> {
        if let Some(&track) = self.tracks.get(&thread) {
            return Ok(track);
        }
        let track = describe(constants, thread)?;
        let track = track.map(|track| constants.memory.recorder.track(&Track { pid: self.pid, ..track }));
        if constants.memory.retain(CACHED_BYTES) {
            self.tracks.insert(thread, track);
        }
        Ok(track)
    }
}

fn describe(constants: &mut Constants, thread: Value) -> Result<Option<Track>> {
    let Some(thread) = constants.record(thread)? else { return Ok(None) };
    // A server may start one for every request, which would be more tracks than a session can have.
    if thread.is_set(Key::Virtual) {
        return Ok(Some(Track::new("virtual threads", TrackKind::Fiber)));
    }
    let java_name = constants.text(thread.get(Key::JavaName))?.filter(|name| !name.is_empty());
    let name = java_name.or(constants.text(thread.get(Key::OsName))?).unwrap_or_default();
    let tid = thread.number(Key::OsThreadId).filter(|tid| *tid > 0);
    Ok(Some(Track { tid, ..Track::new(&*name, TrackKind::Thread) }))
}
