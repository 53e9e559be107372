//! Gathers the bars of one session after another on the axis.

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use tracedock_analysis::{Bar, NEVER, Overview};
use tracedock_model::{SiteId, TrackId};

use crate::error::Result;
use crate::query::combined::alignment::Placement;
use crate::query::combined::continued::{Continued, Fate};
use crate::query::engine::View;
use crate::query::timeline::Viewport;
use crate::query::timeline::tile::{BarFilter, TileBar, shortened};

/// About what a name takes in a set, beside its text.
const NAME_BYTES: usize = 64;

/// The bars of the sessions so far, on the axis.
pub struct Canvas {
    pub viewport: Viewport,
    pub max_rows: u16,
    /// The tracks on the page.
    pub tracks: HashSet<TrackId>,
    pub bars: Overview,
    /// What the bars' sites are indexes into.
    pub names: IndexSet<String, RandomState>,
    /// The widest bucket that any session's bars were merged by.
    pub coarsest_ns: i64,
    /// The start and the end of each span that is drawn only up to the end of its part.
    pub cut_off: HashMap<TrackId, Vec<(i64, i64)>>,
}

impl Canvas {
    /// `ids` has the combined id of each of the session's tracks.
    pub fn add(
        &mut self,
        view: &View,
        placement: Placement,
        ids: &[Option<TrackId>],
        continued: &Continued,
    ) -> Result<()> {
        let from_ns = placement.offset_at(self.viewport.from_ns);
        let to_ns = placement.offset_at(self.viewport.to_ns);
        let viewport = Viewport { from_ns, to_ns, ..self.viewport };
        let tracks = ids.iter().map(|id| id.is_some_and(|id| self.tracks.contains(&id))).collect();
        let own_bars = BarFilter { viewport, tracks, last_row: self.max_rows - 1 }.gather(view)?;
        self.coarsest_ns = self.coarsest_ns.max(own_bars.bucket_ns());
        let Some(own_bars) = own_bars.bars() else {
            self.bars.give_up();
            return Ok(());
        };
        for bar in own_bars {
            let Some(track) = ids[bar.track.0 as usize] else { continue };
            let is_open = bar.end_ns == NEVER;
            let cut_at_ns = match continued {
                _ if !is_open => None,
                Continued::Nothing => None,
                // Open spans that were merged cannot be told apart, and are all known to last to the part's end.
                _ if bar.count > 1 => Some(view.end_ns().max(bar.start_ns)),
                _ => match continued.fate(view.catalog(), Some(bar.start_ns), bar.site) {
                    Fate::StaysOpen => None,
                    Fate::ShowsLater => continue,
                    Fate::CutOff(cut_off) => Some(cut_off.at_ns),
                },
            };
            if cut_at_ns.is_some_and(|end_ns| bar.start_ns < from_ns && end_ns <= from_ns) {
                continue;
            }
            let end_ns = cut_at_ns.unwrap_or(bar.end_ns);
            let mut bar = Bar {
                track,
                site: self.name_index(view, bar.site)?,
                start_ns: placement.on_axis(bar.start_ns),
                end_ns: if end_ns == NEVER { NEVER } else { placement.on_axis(end_ns).min(NEVER - 1) },
                busy_ns: placement.length_on_axis(bar.start_ns, bar.busy_ns),
                ..bar.clone()
            };
            if cut_at_ns.is_some() {
                bar.longest_ns = bar.end_ns.saturating_sub(bar.start_ns);
                self.cut_off.entry(track).or_default().push((bar.start_ns, bar.end_ns));
            }
            self.bars.add(bar);
        }
        Ok(())
    }

    fn name_index(&mut self, view: &View, site: SiteId) -> Result<SiteId> {
        let name = shortened(&view.catalog().site(site).name);
        if let Some(index) = self.names.get_index_of(name) {
            return Ok(SiteId(index as u32));
        }
        view.memory.keep(NAME_BYTES + name.len())?;
        Ok(SiteId(self.names.insert_full(name.to_owned()).0 as u32))
    }
}

/// Whether the bar is the span with this start and end, or has merged it.
pub fn holds(bar: &TileBar, (start_ns, end_ns): (i64, i64)) -> bool {
    let bar_end_ns = bar.duration_ns.map_or(NEVER, |duration_ns| bar.start_ns.saturating_add(duration_ns));
    match bar.count {
        1 => (bar.start_ns, bar_end_ns) == (start_ns, end_ns),
        _ => bar.start_ns <= start_ns && end_ns <= bar_end_ns,
    }
}
