//! Each track's spans in order, without sorting them.
//!
//! Stored blocks are sorted and follow one another in time, so nearly every span is already in order on its track. The
//! stragglers are mostly parents that ended a block later than their children. One pass gathers those, and a second
//! puts them in their places. That is two reads of the blocks, where a sort writes every span to disk and reads it back.

use std::io;

use tracedock_model::{Kind, Span, TrackKind};

use crate::Recording;

/// With more stragglers or tracks than these, the spans are sorted on disk instead.
const MAX_STRAGGLERS: usize = 1 << 18;
const MAX_LANES: usize = 4096;

/// Shows `visit` every wanted span with its lane. Lanes are interleaved; each holds whole tracks, one after another, in
/// [`Span::order`]. The number of lanes is bounded, so the visitor can keep state for each. Details may be missing.
///
/// Linked tracks are left out, since order says nothing of their nesting.
pub fn scan_lanes(
    recording: &dyn Recording,
    is_wanted: impl Fn(&Span) -> bool,
    mut visit: impl FnMut(usize, &Span) -> io::Result<()>,
) -> io::Result<()> {
    let is_linked: Vec<_> = recording.catalog().tracks().map(|(_, track)| track.kind == TrackKind::Linked).collect();
    let is_wanted = |span: &Span| is_linked.get(span.track.0 as usize) != Some(&true) && is_wanted(span);
    let Some(mut stragglers) = find_stragglers(recording, is_wanted)? else {
        return recording.scan_spans_in_order(&mut |span| if is_wanted(&span) { visit(0, &span) } else { Ok(()) });
    };
    scan_classified(recording, is_wanted, |span, is_straggler| {
        if !is_straggler {
            let lane = span.track.0 as usize;
            while let Some(straggler) = stragglers[lane].pop_if(|straggler| straggler.order() < span.order()) {
                visit(lane, &straggler)?;
            }
            visit(lane, span)?;
        }
        Ok(())
    })
}

/// Each track's stragglers in reverse order, or `None` if there are too many.
fn find_stragglers(recording: &dyn Recording, is_wanted: impl Fn(&Span) -> bool) -> io::Result<Option<Vec<Vec<Span>>>> {
    let tracks = recording.catalog().tracks().len();
    if tracks > MAX_LANES {
        return Ok(None);
    }
    let mut stragglers = vec![Vec::new(); tracks];
    let mut count = 0;
    let scanned = scan_classified(recording, is_wanted, |span, is_straggler| {
        if is_straggler {
            stragglers[span.track.0 as usize].push(Span { detail: None, ..*span });
            count += 1;
        }
        if count > MAX_STRAGGLERS { Err(io::ErrorKind::Interrupted.into()) } else { Ok(()) }
    });
    if count > MAX_STRAGGLERS {
        return Ok(None);
    }
    for track in &mut stragglers {
        track.sort_by_key(Span::order);
        track.reverse();
    }
    scanned.map(|()| Some(stragglers))
}

/// Shows `visit` each span and whether it is a straggler: one that sorts before an earlier span of its track.
fn scan_classified(
    recording: &dyn Recording,
    is_wanted: impl Fn(&Span) -> bool,
    mut visit: impl FnMut(&Span, bool) -> io::Result<()>,
) -> io::Result<()> {
    let mut latest = vec![None; recording.catalog().tracks().len()];
    recording.scan(Kind::Span, &mut |batch| {
        batch.spans.iter().filter(|span| is_wanted(span)).try_for_each(|span| {
            let latest = &mut latest[span.track.0 as usize];
            let order = Some(span.order());
            let is_straggler = order < *latest;
            if !is_straggler {
                *latest = order;
            }
            visit(span, is_straggler)
        })
    })
}
