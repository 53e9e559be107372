//! Decodes a run of plain zone begins and ends without branching on which is which.
//!
//! Begins and ends follow no pattern that a CPU can predict, and the misses cost more than all the other work. So each
//! item is handled as if it were both, with the half that does not apply writing where it does no harm. Anything
//! unusual ends the run, and is left to the decoder's general path.

use tracedock_model::{PlainSpan, SiteId};

use crate::protocol::greeting::Clock;
use crate::protocol::{Delta, Item, Shape};

/// More than the longest zone item, so that its fields are read with no further checks.
const WINDOW_BYTES: usize = 24;
const CACHED_SITES: usize = 4096;

/// How to read an item. A size of 0 means that it is no plain begin or end.
#[derive(Clone, Copy, Default)]
struct ItemLayout {
    delta_mask: i64,
    delta_bias: i64,
    /// All ones for a begin, and 0 for an end.
    begin_mask: i64,
    size: u8,
    delta_bytes: u8,
}

impl ItemLayout {
    fn of(shape: Option<Shape>) -> Self {
        let Some(Shape { item: item @ (Item::ZoneBegin(delta) | Item::ZoneEnd(delta)), field_bytes, .. }) = shape
        else {
            return Self::default();
        };
        let (delta_bytes, delta_mask) = match delta {
            Delta::U16 => (2, 0xffff),
            Delta::U32 => (4, 0xffff_ffff),
            Delta::Plain | Delta::Wide => (8, -1),
        };
        let begin_mask = -i64::from(item == Item::ZoneBegin(delta));
        Self { delta_mask, delta_bias: delta.bias(), begin_mask, size: field_bytes + 1, delta_bytes }
    }
}

/// A zone that began in the run and has not ended.
#[derive(Clone, Copy, Default)]
pub struct OpenRow {
    pub row: u8,
    pub children_ns: i64,
    start_ns: i64,
}

pub struct Run<'a> {
    /// How many bytes of the input the run covers.
    pub bytes: usize,
    pub rows: &'a [PlainSpan],
    /// The zones that are still open, outermost first.
    pub open: &'a [OpenRow],
    /// The total duration of the run's outermost zones that ended.
    pub outermost_ns: i64,
}

pub struct RunDecoder {
    layouts: [ItemLayout; 256],
    /// Source locations seen lately, in the slot that their pointer picks.
    sites: [(u64, SiteId); CACHED_SITES],
    rows: [PlainSpan; 256],
    /// Entry 0 stands for whatever encloses the run.
    stack: [OpenRow; 256],
}

/// A source location takes 32 bytes, and a program's are mostly side by side.
fn slot(pointer: u64) -> usize {
    (pointer >> 5) as usize % CACHED_SITES
}

impl RunDecoder {
    pub fn new(shapes: &[Option<Shape>; 256]) -> Self {
        Self {
            layouts: shapes.map(ItemLayout::of),
            // An empty slot holds a pointer that belongs in another slot, and so matches nothing.
            sites: std::array::from_fn(|slot| ((slot as u64 + 1) << 5, SiteId(0))),
            rows: [PlainSpan::default(); 256],
            stack: [OpenRow::default(); 256],
        }
    }

    pub fn remember(&mut self, pointer: u64, site: SiteId) {
        self.sites[slot(pointer)] = (pointer, site);
    }

    /// Takes items from the front of `input`. `outer_depth` zones are open already, and at most `max_rows` may begin.
    pub fn decode(&mut self, input: &[u8], clock: Clock, ticks: &mut i64, outer_depth: u16, max_rows: u8) -> Run<'_> {
        let mut rest = input;
        let mut last_ticks = *ticks;
        let mut last_ns = 0;
        // The depth never exceeds the number of rows, which stays under 256.
        let mut rows = 0u8;
        let mut depth = 0u8;
        self.stack[0] = OpenRow { row: u8::MAX, ..OpenRow::default() };

        while let Some(window) = rest.first_chunk::<WINDOW_BYTES>() {
            let layout = self.layouts[usize::from(window[0])];
            let word = |at: usize| i64::from_le_bytes(*window[at..].first_chunk().expect("it is inside the window"));
            let delta = word(1) & layout.delta_mask;
            let now_ticks = last_ticks.wrapping_add(delta).wrapping_add(layout.delta_bias);
            let now_ns = clock.ns(now_ticks);
            let pointer = word(1 + usize::from(layout.delta_bytes & 15)) & layout.begin_mask;
            let (cached_pointer, site) = self.sites[slot(pointer as u64)];
            let is_begin = layout.begin_mask as u8 & 1;

            let is_new_site = (cached_pointer as i64 ^ pointer) & layout.begin_mask != 0;
            let ends_outer_zone = depth | is_begin == 0;
            let goes_backwards = delta < 0 || now_ns < last_ns;
            if layout.size == 0 || rows >= max_rows || is_new_site || ends_outer_zone || goes_backwards {
                break;
            }

            // Treats the item as an end. If it is a begin, the zone's real end overwrites the row later.
            let innermost = self.stack[usize::from(depth)];
            let duration_ns = now_ns - innermost.start_ns;
            let row = &mut self.rows[usize::from(innermost.row)];
            row.duration_ns = duration_ns;
            row.self_ns = duration_ns - innermost.children_ns;
            self.stack[usize::from(depth.wrapping_sub(1))].children_ns += duration_ns & !layout.begin_mask;

            // Treats the item as a begin. If it is an end, the row and the stack entry stay unclaimed.
            let row = &mut self.rows[usize::from(rows)];
            row.start_ns = now_ns;
            row.site = site;
            row.depth = outer_depth + u16::from(depth);
            self.stack[usize::from(depth + 1)] = OpenRow { row: rows, children_ns: 0, start_ns: now_ns };

            rows += is_begin;
            depth = depth.wrapping_add(2 * is_begin).wrapping_sub(1);
            last_ticks = now_ticks;
            last_ns = now_ns;
            rest = &rest[usize::from(layout.size)..];
        }

        *ticks = last_ticks;
        Run {
            bytes: input.len() - rest.len(),
            rows: &self.rows[..usize::from(rows)],
            open: &self.stack[1..=usize::from(depth)],
            outermost_ns: self.stack[0].children_ns,
        }
    }
}
