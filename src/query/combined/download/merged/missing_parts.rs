//! The spans that show a viewer where parts of a recording are missing, which it would otherwise draw as idle time.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tracedock_model::{Span, Track, TrackId, TrackKind};

use super::Merged;
use crate::error::Result;
use crate::query::combined::alignment::Placement;
use crate::query::engine::View;

/// The name of those spans, and of their own track.
const PARTS_MISSING: &str = "(parts missing)";

/// A stretch of one track.
struct Stretch {
    track: TrackId,
    from_ns: i64,
    to_ns: i64,
}

/// What a part knows of one thread before its own start.
#[derive(Default)]
struct Earlier {
    /// Where the spans begin that reach into the part.
    starts: Vec<i64>,
    /// The offset from which the part has the thread's events. It is 0, or a little less if some came after the cut.
    known_from_ns: i64,
}

impl Merged {
    /// Marks the time that a part's spans spent in parts which are not in the file.
    pub(super) fn fill_missing_children(&mut self, position: usize, view: &View, placement: Placement) -> Result<()> {
        let member = &self.members.sessions[position];
        let is_first = self.members.processes[member.process].sessions.start == position;
        let from_ns = match self.members.gap_before(position).and_then(|gap| gap.from_ns) {
            Some(axis_ns) => placement.offset_at(axis_ns),
            None if is_first && view.session.follows_cut() => i64::MIN,
            None => return Ok(()),
        };
        let ids = self.tracks.ids(member, view);
        for Stretch { track, from_ns, to_ns } in stretches_without_children(view, from_ns)? {
            let Some(track) = ids[track.0 as usize] else { continue };
            self.add_missing(position, track, placement.on_axis(from_ns), placement.on_axis(to_ns));
        }
        Ok(())
    }

    /// Gives each process that has gaps a track with a span for each.
    pub(super) fn mark_gaps(&mut self, tracks: &mut Vec<Track>) {
        let mut gap_tracks = HashMap::<usize, TrackId>::default();
        for position in 0..self.members.sessions.len() {
            let gap = self.members.gap_before(position);
            let Some((from_ns, to_ns)) = gap.and_then(|gap| gap.from_ns.zip(gap.to_ns)) else { continue };
            let index = self.members.sessions[position].process;
            let track = *gap_tracks.entry(index).or_insert_with(|| {
                let first = self.first_tracks[index].map(|id| &tracks[id.0 as usize]);
                let pid = first.and_then(|first| first.pid);
                let process = first.map_or(&self.members.processes[index].name, |first| &first.process).clone();
                tracks.push(Track { process, pid, ..Track::new(PARTS_MISSING, TrackKind::Thread) });
                TrackId(tracks.len() as u32 - 1)
            });
            self.add_missing(position, track, from_ns, to_ns);
        }
    }

    /// The times are on the axis. A span that lies outside the download's range is left out.
    fn add_missing(&mut self, position: usize, track: TrackId, from_ns: i64, to_ns: i64) {
        if self.scope.from_ns.is_some_and(|ns| to_ns <= ns) || self.scope.to_ns.is_some_and(|ns| from_ns >= ns) {
            return;
        }
        let site = self.names.get_mut().own_site(PARTS_MISSING);
        self.about.range.cover(from_ns, to_ns);
        self.about.counts.spans += 1;
        self.missing.entry(position).or_default().push(Span::new(track, site, from_ns, to_ns.saturating_sub(from_ns)));
    }
}

/// The stretches before a part in which its spans lack their children, back to the offset `from_ns`. Left empty, they
/// would count as self time. Each lies wholly inside the spans that it meets.
fn stretches_without_children(view: &View, from_ns: i64) -> Result<Vec<Stretch>> {
    let mut threads = BTreeMap::<TrackId, Earlier>::new();
    let mut add = |span: &Span| {
        let is_on_thread = matches!(view.catalog().track(span.track).kind, TrackKind::Thread | TrackKind::Fiber);
        let Some(start_ns) = span.start_ns.filter(|start_ns| *start_ns < 0 && is_on_thread) else { return Ok(()) };
        let end_ns = if span.open { 0 } else { start_ns.saturating_add(span.duration_ns.unwrap_or(0)) };
        let thread = threads.entry(span.track).or_default();
        if end_ns < 0 && start_ns > from_ns {
            thread.known_from_ns = thread.known_from_ns.min(start_ns);
            return Ok(());
        }
        thread.known_from_ns = thread.known_from_ns.min(end_ns);
        thread.starts.push(start_ns.max(from_ns));
        view.memory.keep(2 * size_of::<Span>())
    };
    view.scan::<Span>(|block| block.first_position < 0, |spans| spans.iter().try_for_each(&mut add))?;

    let mut stretches = Vec::new();
    for (track, Earlier { starts: mut edges, known_from_ns }) in threads {
        edges.retain(|edge_ns| *edge_ns < known_from_ns);
        edges.push(known_from_ns);
        edges.sort_unstable();
        edges.dedup();
        stretches.extend(edges.windows(2).map(|pair| Stretch { track, from_ns: pair[0], to_ns: pair[1] }));
    }
    Ok(stretches)
}
