//! Frames and sections.

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashSet};
use tracedock_model::{Interval, IntervalKind, Site, SiteId};

use crate::decoder::definitions::size;
use crate::decoder::names::{Names, Unnamed};
use crate::decoder::notices::Notice;
use crate::decoder::output::{ENTRY_BYTES, Limited, Output};
use crate::decoder::queries::Query;
use crate::naming::DEFAULT_FRAME_SET;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SetId {
    /// The pointer to the set's name, or 0 for the default set.
    Named(u64),
    /// A display's vertical syncs.
    Vsync(u32),
}

#[derive(Clone, Copy)]
pub enum FrameEdge {
    /// One frame ends and the next begins.
    Boundary,
    Start,
    End,
}

struct FrameSet {
    site: SiteId,
    last_boundary_ns: Option<i64>,
    started_ns: Option<i64>,
}

pub struct FrameSets {
    sets: HashMap<SetId, FrameSet>,
    first_frame_ns: i64,
    on_demand: bool,
}

impl FrameSets {
    pub fn new(first_frame_ns: i64, on_demand: bool) -> Self {
        Self { sets: HashMap::default(), first_frame_ns, on_demand }
    }

    pub fn mark(&mut self, id: SetId, edge: FrameEdge, time_ns: i64, names: &mut Names, out: &mut Output) -> Limited {
        // An on-demand capture may begin in the middle of a frame.
        let may_lack_start = self.on_demand && !self.sets.contains_key(&id);
        let set = match self.sets.entry(id) {
            Entry::Occupied(set) => set.into_mut(),
            Entry::Vacant(place) => {
                let site = out.new_site()?;
                match id {
                    SetId::Named(0) => out.define_site(site, Site::named(DEFAULT_FRAME_SET)),
                    SetId::Named(pointer) => names.name_later((Query::FrameName, pointer), Unnamed::Site(site), out),
                    SetId::Vsync(display) => out.define_site(site, Site::named(format!("Vsync {display}"))),
                }
                let last_boundary_ns = (id == SetId::Named(0)).then_some(self.first_frame_ns);
                place.insert(FrameSet { site, last_boundary_ns, started_ns: None })
            }
        };
        let (start_ns, end_ns) = match edge {
            FrameEdge::Boundary => (set.last_boundary_ns.replace(time_ns), Some(time_ns)),
            FrameEdge::Start => (set.started_ns.replace(time_ns), None),
            FrameEdge::End => (set.started_ns.take(), Some(time_ns)),
        };
        match (edge, start_ns) {
            (FrameEdge::Start, Some(_)) => out.count(Notice::UnpairedFrame),
            (FrameEdge::End, None) if !may_lack_start => out.count(Notice::UnpairedFrame),
            _ => {}
        }
        if let Some(start_ns) = start_ns {
            record(IntervalKind::Frame, set.site, start_ns, end_ns, out);
        }
        Ok(())
    }

    /// The frames that have a start of their own and have not ended.
    pub fn open_intervals(&self) -> impl Iterator<Item = Interval> {
        self.sets.values().filter_map(|set| Some(open(IntervalKind::Frame, set.site, set.started_ns?)))
    }

    /// The frames that began at a boundary. They are not open work, since a program's last boundary begins no frame.
    pub fn current_frames(&self) -> impl Iterator<Item = Interval> {
        self.sets.values().filter_map(|set| Some(open(IntervalKind::Frame, set.site, set.last_boundary_ns?)))
    }

    pub fn finish(&mut self, out: &mut Output) {
        self.open_intervals().for_each(|frame| out.push(frame));
        self.sets.clear();
    }
}

/// One thread may leave a section that another entered, and then either half can come first.
enum Half {
    Entered(SiteId, i64),
    Left(i64),
}

#[derive(Default)]
pub struct Sections {
    halves: HashMap<u32, Half>,
    categories: HashMap<u16, String>,
    sites: HashMap<Site, SiteId>,
}

impl Sections {
    pub fn name_category(&mut self, category: u16, name: String, out: &mut Output) {
        out.retain(name.len());
        let old = self.categories.insert(category, name);
        out.release(old.map_or(0, |old| old.len()));
    }

    pub fn enter(&mut self, id: u32, category: u16, name: String, time_ns: i64, out: &mut Output) -> Limited {
        let category = self.categories.get(&category).cloned().unwrap_or_default();
        let site = match self.sites.entry(Site { category, ..Site::named(name) }) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(place) => {
                let site = out.new_site()?;
                out.retain(size(place.key()));
                out.define_site(site, place.key().clone());
                *place.insert(site)
            }
        };
        self.pair(id, Half::Entered(site, time_ns), out);
        Ok(())
    }

    pub fn site_count(&self) -> usize {
        self.sites.len()
    }

    /// A program may make up names without end. One that comes again gets a new site.
    pub fn retire_sites(&mut self, out: &mut Output) {
        let in_use: HashSet<_> = self.open_intervals().map(|section| section.site).collect();
        for (site, id) in self.sites.extract_if(|_, id| !in_use.contains(id)) {
            out.release(size(&site));
            out.definitions.retired_sites.push(id);
        }
    }

    pub fn leave(&mut self, id: u32, time_ns: i64, out: &mut Output) {
        self.pair(id, Half::Left(time_ns), out);
    }

    fn pair(&mut self, id: u32, new: Half, out: &mut Output) {
        match (self.halves.remove(&id), new) {
            (Some(Half::Entered(site, start_ns)), Half::Left(end_ns))
            | (Some(Half::Left(end_ns)), Half::Entered(site, start_ns)) => {
                out.release(ENTRY_BYTES);
                record(IntervalKind::Section, site, start_ns, Some(end_ns), out);
            }
            (old, new) => {
                match old {
                    Some(_) => out.count(Notice::UnpairedSection),
                    None => out.retain(ENTRY_BYTES),
                }
                self.halves.insert(id, new);
            }
        }
    }

    pub fn open_intervals(&self) -> impl Iterator<Item = Interval> {
        self.halves.values().filter_map(|half| match *half {
            Half::Entered(site, start_ns) => Some(open(IntervalKind::Section, site, start_ns)),
            Half::Left(_) => None,
        })
    }

    pub fn finish(&mut self, out: &mut Output) {
        for (_, half) in self.halves.drain() {
            match half {
                Half::Entered(site, start_ns) => record(IntervalKind::Section, site, start_ns, None, out),
                Half::Left(_) => out.count(Notice::UnpairedSection),
            }
        }
    }
}

fn open(kind: IntervalKind, site: SiteId, start_ns: i64) -> Interval {
    Interval { kind, site, start_ns, ..Interval::default() }
}

fn record(kind: IntervalKind, site: SiteId, start_ns: i64, end_ns: Option<i64>, out: &mut Output) {
    let duration_ns = end_ns.map(|end_ns| out.duration(start_ns, end_ns));
    out.push(Interval { duration_ns, ..open(kind, site, start_ns) });
}
