//! The garbage collector's pauses, as spans.

use foldhash::HashMap;
use tracedock_model::{Attributes, Site, Span, Track, TrackKind};

use super::chunk::Chunk;
use super::constants::CACHED_BYTES;
use super::cursor::Result;
use super::kinds::Kind;
use super::record::Record;
use super::types::Key;
use crate::Recorder;

/// The name that most collectors give their pauses.
const PAUSE: &str = "GC Pause";

#[derive(Default)]
pub struct Pauses {
    /// The recording has an event for each pause. Without those, each collection gives the sum of its pauses.
    are_listed: bool,
}

impl Pauses {
    pub fn record(&mut self, chunk: &mut Chunk, recorder: &Recorder, pid: Option<i64>) -> Result<()> {
        self.are_listed |= chunk.has(Kind::GcPause);
        let push = |chunk: &Chunk, event: &Record, name: &str, length: Key, attributes: Attributes| {
            let (Some(start), Some(ticks)) = (event.number(Key::StartTime), event.number(length)) else { return };
            (chunk.constants.admits)((name.len() + attributes.as_json().len()) as u64);
            let track = recorder.track(&Track { pid, ..Track::new("GC pauses", TrackKind::Async) });
            let site = recorder.site(&Site { category: "gc".to_owned(), ..Site::named(name) });
            let span = Span::new(track, site, chunk.clock.unix_ns(start), chunk.clock.span_ns(ticks).max(0));
            recorder.push(span.flat().with_attributes(attributes));
        };
        let mut collections = HashMap::default();
        chunk.each_event(
            |kind| kind == Kind::GarbageCollection,
            |chunk, _, event| {
                let attributes = describe(chunk, event)?;
                if !self.are_listed {
                    push(chunk, event, PAUSE, Key::SumOfPauses, attributes);
                } else if chunk.constants.memory.retain(CACHED_BYTES + attributes.as_json().len()) {
                    collections.insert(event.number(Key::GcId), attributes);
                }
                Ok(())
            },
        )?;
        chunk.each_event(
            |kind| kind == Kind::GcPause,
            |chunk, _, event| {
                let name = chunk.text(event.get(Key::Name))?;
                let id = event.number(Key::GcId);
                let attributes = collections.get(&id).cloned().unwrap_or_else(|| Attributes::new().with("gc_id", id));
                push(chunk, event, name.as_deref().unwrap_or(PAUSE), Key::Duration, attributes);
                Ok(())
            },
        )
    }
}

fn describe(chunk: &mut Chunk, collection: &Record) -> Result<Attributes> {
    Ok(Attributes::new()
        .with("gc_id", collection.number(Key::GcId))
        .with("collector", chunk.text(collection.get(Key::Name))?.as_deref())
        .with("cause", chunk.text(collection.get(Key::Cause))?.as_deref()))
}
