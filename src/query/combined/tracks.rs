//! The tracks of all the sessions, in which a thread goes on from one part of a recording to the next.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::Itertools;
use tracedock_model::{Definition, TimeRange, Track, TrackId};

use super::members::{Member, Members};
use crate::error::{Code, Result};
use crate::query::engine::View;

/// About what a track takes beside its names, of which it has this many copies.
const TRACK_BYTES: usize = 512;
const NAME_COPIES: usize = 5;

/// Their ids here count from 0, process by process.
#[derive(Default)]
pub struct Tracks {
    all: IndexMap<Identity, CombinedTrack, RandomState>,
    /// The request names some tracks, and so leaves out the others.
    is_narrowed: bool,
}

/// What makes a track the same one in two parts, which number their tracks independently.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    process: usize,
    description: Track,
    /// How many earlier tracks of the session have that description.
    occurrence: usize,
}

pub struct CombinedTrack {
    /// Its position in [`Members::processes`].
    pub process: usize,
    /// The name of its process tells it from the tracks of other sessions.
    pub track: Track,
    /// The process's id, a slash, and its id within the process.
    pub id: String,
    pub is_wanted: bool,
    pub spans: u64,
    pub max_depth: u16,
    /// On the axis.
    pub range: TimeRange,
}

impl Tracks {
    /// Sessions must be added in their order.
    pub fn add(&mut self, members: &Members, member: &Member, view: &View) -> Result<()> {
        let process = &members.processes[member.process];
        for ((id, track), identity) in view.catalog().tracks().zip(identities(member, view)) {
            if !self.all.contains_key(&identity) {
                view.memory.keep(TRACK_BYTES + NAME_COPIES * (track.name_bytes() + process.name.len()))?;
            }
            let combined = self.all.entry(identity).or_insert_with(|| CombinedTrack {
                process: member.process,
                track: Track::default(),
                id: String::new(),
                is_wanted: true,
                spans: 0,
                max_depth: 0,
                range: TimeRange::default(),
            });
            let is_named_by_session = track.process.is_empty() || track.process == member.name;
            let process_name = if is_named_by_session {
                process.name.clone()
            } else {
                format!("{} ({})", track.process, process.name)
            };
            // A thread may have been given its name during a later part.
            combined.track = Track { process: process_name, ..track.clone() };
            let stats = view.summary().tracks.get(id.0 as usize).copied().unwrap_or_default();
            combined.spans += stats.spans;
            combined.max_depth = combined.max_depth.max(stats.max_depth);
            combined.range.merge(member.placement.map(|it| it.range_on_axis(stats.range)).unwrap_or_default());
        }
        Ok(())
    }

    /// Gives the tracks their ids once all are added, and chooses those with one of the `wanted` ids or names.
    pub fn choose(&mut self, members: &Members, wanted: &[String]) -> Result<()> {
        let uses = self.all.values().counts_by(|it| (it.process, it.track.name.clone()));
        let mut numbers = vec![0; members.processes.len()];
        let mut unmatched: Vec<_> = wanted.iter().collect();
        for CombinedTrack { process, track, id, is_wanted, .. } in self.all.values_mut() {
            let is_unique = uses[&(*process, track.name.clone())] == 1 && !track.name.contains('#');
            let own_id = if is_unique { track.name.clone() } else { format!("{}#{}", track.name, numbers[*process]) };
            numbers[*process] += 1;
            *id = format!("{}/{own_id}", members.processes[*process].id);
            let matches = |wanted: &String| [&track.name, &own_id, &*id].contains(&wanted);
            *is_wanted = wanted.is_empty() || wanted.iter().any(matches);
            unmatched.retain(|wanted| !matches(wanted));
        }
        self.is_narrowed = !wanted.is_empty();
        match unmatched.first() {
            Some(name) => Err(Code::NotFound
                .with(format!("no session has the track {name:?}"))
                .hint("GET /api/v1/timeline lists them")),
            None => Ok(()),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (TrackId, &CombinedTrack)> {
        (0..).map(TrackId).zip(self.all.values())
    }

    /// The id here of each of the session's tracks. One that it has gained since it was added has none.
    pub fn ids(&self, member: &Member, view: &View) -> Vec<Option<TrackId>> {
        let id = |identity| self.all.get_index_of(&identity).map(|index| TrackId(index as u32));
        identities(member, view).map(id).collect()
    }

    /// The `track` of a scope within the session, or `None` if none of its tracks is wanted.
    pub fn wanted_in(&self, member: &Member, view: &View) -> Option<Vec<String>> {
        if !self.is_narrowed {
            return Some(Vec::new());
        }
        let is_wanted = |id: &Option<TrackId>| id.is_some_and(|id| self.all[id.0 as usize].is_wanted);
        let wanted = (0..).map(TrackId).zip(self.ids(member, view)).filter(|(_, id)| is_wanted(id));
        let own_ids: Vec<_> = wanted.map(|(own_id, _)| view.track_id(own_id).to_owned()).collect();
        (!own_ids.is_empty()).then_some(own_ids)
    }
}

/// The identities of a session's tracks, in the order of their ids.
fn identities(member: &Member, view: &View) -> impl Iterator<Item = Identity> {
    let mut seen = HashMap::<Track, usize>::default();
    view.catalog().tracks().map(move |(_, track)| {
        let description = match (member.part, track.tid) {
            // The position is enough, and it stays the same if a live session renames the track.
            (None, _) => Track::default(),
            (Some(_), Some(_)) => Track { name: String::new(), ..track.clone() },
            (Some(_), None) => track.clone(),
        };
        let count = seen.entry(description.clone()).or_default();
        *count += 1;
        Identity { process: member.process, description, occurrence: *count - 1 }
    })
}
