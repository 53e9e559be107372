//! Blocks of plain spans (finished, timed, nested and with no detail), moved between rows and columns in one pass.
//!
//! A block's rows do not fit the cache, so each further pass over them costs as much as compressing a column. The file
//! has the columns that the general path writes, and each path reads the other's files.

use parquet::data_type::{Int32Type, Int64Type};
use parquet::errors::Result;
use tracedock_model::Encoding::{Delta, Split};
use tracedock_model::{Event, PlainSpan, SiteId, Span, TrackId};

use crate::BlockInfo;
use crate::file::{Column, File};
use crate::integer_pages::Search::{Sparse, Thorough};
use crate::spans::Parents;

const NAMES: [&str; 6] = ["track", "start_ns", "duration_ns", "site", "depth", "self_correction_ns"];

/// The decoded columns of a block of plain spans. One that was not asked for may be empty.
pub struct PlainSpans {
    pub track: Vec<i32>,
    pub start_ns: Vec<i64>,
    pub duration_ns: Vec<i64>,
    pub site: Vec<i32>,
    pub depth: Vec<i32>,
    pub self_ns: Vec<i64>,
}

/// Which columns of [`PlainSpans`] to decode.
#[derive(Clone, Copy, Debug)]
pub struct SpanColumns {
    pub track: bool,
    pub start_ns: bool,
    pub duration_ns: bool,
    pub site: bool,
    pub depth: bool,
    pub self_ns: bool,
}

impl SpanColumns {
    pub const ALL: Self =
        Self { track: true, start_ns: true, duration_ns: true, site: true, depth: true, self_ns: true };
}

/// [`gather`] for full spans.
pub fn gather_spans(seq: i64, spans: &[Span]) -> Option<(Vec<Column>, BlockInfo)> {
    gather(seq, spans, |span| Some((span.track, span.as_plain()?)))
}

/// The columns and the bounds of a block, if the spans are all plain and already in order.
pub fn gather<T>(
    seq: i64,
    spans: &[T],
    as_plain: impl Fn(&T) -> Option<(TrackId, PlainSpan)>,
) -> Option<(Vec<Column>, BlockInfo)> {
    // The first span rules out most blocks that are not plain, before anything is allocated.
    let rows = spans.len();
    let _ = as_plain(spans.first()?)?;
    let mut tracks = vec![0; rows];
    let mut sites = vec![0; rows];
    let mut depths = vec![0; rows];
    let mut starts = vec![0; rows];
    let mut durations = vec![0; rows];
    let mut corrections = vec![0i64; rows];
    let mut parents = Parents::default();
    let mut previous = (TrackId(0), i64::MIN);
    let mut first_position = i64::MAX;
    let mut last_position = i64::MIN;
    let mut end_ns = i64::MIN;
    let mut max_duration_ns = -1;
    let order = |row: usize| as_plain(&spans[row]).map(|(track, span)| span.on(track).order());
    for (row, span) in spans.iter().enumerate() {
        let (track, PlainSpan { start_ns, duration_ns, self_ns, site, depth }) = as_plain(span)?;
        let is_later = track == previous.0 && start_ns > previous.1;
        if !is_later && row > 0 && order(row) < order(row - 1) {
            return None;
        }
        previous = (track, start_ns);
        tracks[row] = track.0 as i32;
        sites[row] = site.0 as i32;
        depths[row] = depth.into();
        starts[row] = start_ns;
        durations[row] = duration_ns;
        corrections[row] = self_ns.wrapping_sub(duration_ns);
        let ends_ns = start_ns.saturating_add(duration_ns);
        add_to_parent(&mut corrections, parents.add(row, track, depth, ends_ns), duration_ns);
        first_position = first_position.min(start_ns);
        last_position = last_position.max(start_ns);
        end_ns = end_ns.max(ends_ns);
        max_duration_ns = max_duration_ns.max(duration_ns);
    }
    let first_track = i64::from(*tracks.first()? as u32);
    let last_track = i64::from(*tracks.last()? as u32);
    let info = BlockInfo::new(seq, Span::NAME, rows);
    let info = BlockInfo { first_position, last_position, end_ns, max_duration_ns, first_track, last_track, ..info };
    let [track, start, duration, site, depth, correction] = NAMES;
    let columns = vec![
        Column::integers::<Int32Type>(track, Delta, Thorough, tracks),
        Column::integers::<Int64Type>(start, Delta, Sparse, starts),
        Column::integers::<Int64Type>(duration, Split, Sparse, durations),
        Column::integers::<Int32Type>(site, Split, Thorough, sites),
        Column::integers::<Int32Type>(depth, Split, Sparse, depths),
        Column::integers::<Int64Type>(correction, Delta, Thorough, corrections),
    ];
    Some((columns, info))
}

/// Adds to the parent's value. Which spans have one is unpredictable, so those with none add 0 instead of branching.
#[inline]
fn add_to_parent(values: &mut [i64], parent: Option<usize>, amount: i64) {
    let (row, amount) = std::hint::select_unpredictable(parent.is_some(), (parent.unwrap_or(0), amount), (0, 0));
    values[row] = values[row].wrapping_add(amount);
}

impl PlainSpans {
    /// `None` if the block has nulls or other columns.
    pub(crate) fn read(file: &File, wanted: SpanColumns) -> Result<Option<Self>> {
        if !file.has_only_required(&NAMES) {
            return Ok(None);
        }
        let [track, start, duration, site, depth, correction] = NAMES;
        // Self time is predicted from every other column but the site.
        let wanted = if wanted.self_ns { SpanColumns { site: wanted.site, ..SpanColumns::ALL } } else { wanted };
        let narrow = |name, is_wanted| if is_wanted { file.integers::<Int32Type>(name) } else { Ok(Vec::new()) };
        let wide = |name, is_wanted| if is_wanted { file.integers::<Int64Type>(name) } else { Ok(Vec::new()) };
        let mut spans = Self {
            track: narrow(track, wanted.track)?,
            start_ns: wide(start, wanted.start_ns)?,
            duration_ns: wide(duration, wanted.duration_ns)?,
            site: narrow(site, wanted.site)?,
            depth: narrow(depth, wanted.depth)?,
            self_ns: wide(correction, wanted.self_ns)?,
        };
        if wanted.self_ns {
            spans.add_predicted_self();
        }
        Ok(Some(spans))
    }

    /// Turns the stored corrections in `self_ns` into self times.
    fn add_predicted_self(&mut self) {
        let Self { track, start_ns, duration_ns, depth, self_ns, .. } = self;
        let mut parents = Parents::default();
        for (row, (((track, start_ns), &duration_ns), depth)) in
            track.iter().zip(&*start_ns).zip(&*duration_ns).zip(&*depth).enumerate()
        {
            self_ns[row] = self_ns[row].wrapping_add(duration_ns);
            let parent = parents.add(row, TrackId(*track as u32), *depth as u16, start_ns.saturating_add(duration_ns));
            add_to_parent(self_ns, parent, duration_ns.wrapping_neg());
        }
    }

    /// Inlining lets the compiler drop the fields that the caller does not read.
    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = Span> {
        let places = self.track.iter().zip(&self.site).zip(&self.depth);
        let times = self.start_ns.iter().zip(&self.duration_ns).zip(&self.self_ns);
        places.zip(times).map(
            #[inline(always)]
            |(((&track, &site), &depth), ((&start_ns, &duration_ns), &self_ns))| {
                Span::new(TrackId(track as u32), SiteId(site as u32), start_ns, duration_ns)
                    .nested(depth as u16, self_ns)
            },
        )
    }
}
