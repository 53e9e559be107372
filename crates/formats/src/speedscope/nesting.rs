//! Checks the events of an evented profile, and puts them in an order in which they nest.

use std::borrow::Cow;

use foldhash::HashMap;

use super::document::Event;
use crate::Recorder;

/// The memory that an event takes while a profile's events are reordered.
const EVENT_BYTES: usize = 48;

/// The time from an event that opens a frame to the one that closes it.
struct Call {
    frame: u32,
    start: i64,
    /// The time and the index of the event that closes it.
    end: Option<(i64, usize)>,
}

pub fn check_times(times: impl Iterator<Item = Option<i64>>) -> Result<(), String> {
    let mut last_at = i64::MIN;
    for (index, at) in times.enumerate() {
        match at {
            None => return Err(format!("event {index} has no readable `at`")),
            Some(at) if at < last_at => return Err(format!("event {index} is earlier than the one before it")),
            Some(at) => last_at = at,
        }
    }
    Ok(())
}

pub fn check_depth(events: &[Event], max_depth: u16) -> Result<(), String> {
    let mut depth = 0;
    let too_deep = events.iter().position(|event| {
        depth += if event.opens { 1 } else { -1 };
        depth > i32::from(max_depth)
    });
    too_deep.map_or(Ok(()), |index| {
        Err(format!("event {index} nests deeper than the limit of {max_depth}; raise it with --max-depth"))
    })
}

/// The events in an order in which each one closes the innermost open frame.
///
/// Writers that sort by time alone, as dotnet-trace has done, misplace a close among the events of the same instant. It
/// is moved only among those, so `times` also fits the result. Opens keep their order, which says who called whom. A
/// call that outlasts its caller is an error.
pub fn nested<'a>(
    events: &'a [Event],
    times: impl Iterator<Item = i64>,
    recorder: &Recorder,
) -> Result<Cow<'a, [Event]>, String> {
    if is_nested(events) {
        return Ok(events.into());
    }
    let bytes = events.len() * EVENT_BYTES;
    // Past the limit on memory the recording has stopped, and takes no events.
    let ordered = if recorder.retain(bytes) { pair(events, times).and_then(order) } else { Ok(Vec::new()) };
    recorder.release(bytes);
    ordered.map(Cow::Owned)
}

fn order(calls: Vec<Call>) -> Result<Vec<Event>, String> {
    let mut ordered = Vec::with_capacity(2 * calls.len());
    let mut open = Vec::<Call>::new();
    let closing = |call: Call| call.end.map(|_| Event { frame: call.frame, opens: false });
    for call in calls {
        while let Some(ended) = open.pop_if(|outer| outer.end.is_some_and(|(at, _)| at <= call.start)) {
            ordered.extend(closing(ended));
        }
        if let Some(&Call { frame, end: Some((at, index)), .. }) = open.last()
            && call.end.is_none_or(|(end, _)| at < end)
        {
            return Err(not_innermost(index, frame));
        }
        ordered.push(Event { frame: call.frame, opens: true });
        open.push(call);
    }
    ordered.extend(open.into_iter().rev().filter_map(closing));
    Ok(ordered)
}

fn is_nested(events: &[Event]) -> bool {
    let mut open = Vec::new();
    for event in events {
        if event.opens {
            open.push(event.frame);
        } else if open.pop() != Some(event.frame) {
            return false;
        }
    }
    true
}

/// Gives each close to the latest open call of its frame.
fn pair(events: &[Event], times: impl Iterator<Item = i64>) -> Result<Vec<Call>, String> {
    let mut calls = Vec::new();
    let mut open = HashMap::<u32, Vec<usize>>::default();
    for (index, (&Event { frame, opens }, at)) in events.iter().zip(times).enumerate() {
        let open = open.entry(frame).or_default();
        if opens {
            open.push(calls.len());
            calls.push(Call { frame, start: at, end: None });
        } else {
            calls[open.pop().ok_or_else(|| not_innermost(index, frame))?].end = Some((at, index));
        }
    }
    Ok(calls)
}

fn not_innermost(index: usize, frame: u32) -> String {
    format!("event {index} closes frame {frame}, which is not the innermost open one")
}
