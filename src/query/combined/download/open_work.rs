//! How a download writes the work that is open at the end of a part.

use tracedock_model::{Batch, Catalog, Interval, IntervalKind, Span};

use crate::query::combined::continued::{Continued, CutOff, Fate};

/// The attribute of work whose end is in none of the selected parts.
const CUT_OFF: &str = "cut_off";

/// A viewer draws what has no end up to the end of the file, so there work that is cut off ends with its part. A table
/// gives it no duration.
pub struct OpenWork<'a> {
    pub continued: &'a Continued,
    pub catalog: &'a Catalog,
    pub is_for_viewer: bool,
    /// The session's offset at which the download's range begins.
    pub from_ns: Option<i64>,
}

impl OpenWork<'_> {
    pub fn settle(&self, batch: &mut Batch) {
        batch.spans.retain_mut(|span| !span.open || self.settle_span(span));
        batch.intervals.retain_mut(|interval| interval.duration_ns.is_some() || self.settle_interval(interval));
    }

    /// Says whether the span stays in the download.
    fn settle_span(&self, span: &mut Span) -> bool {
        let cut_off = match self.continued.fate(self.catalog, span.start_ns, span.site) {
            Fate::StaysOpen => return true,
            Fate::ShowsLater => return false,
            Fate::CutOff(cut_off) => cut_off,
        };
        let start_ns = span.start_ns.unwrap_or(cut_off.at_ns);
        span.open = !self.is_for_viewer && !cut_off.has_ended;
        span.duration_ns = self.is_for_viewer.then(|| cut_off.at_ns.saturating_sub(start_ns));
        span.self_ns = None;
        span.detail.get_or_insert_default().attributes.push(CUT_OFF, true);
        self.reaches_range(start_ns, cut_off)
    }

    fn settle_interval(&self, interval: &mut Interval) -> bool {
        let cut_off = match self.continued.fate(self.catalog, Some(interval.start_ns), interval.site) {
            Fate::StaysOpen => return true,
            Fate::ShowsLater => return false,
            Fate::CutOff(cut_off) => cut_off,
        };
        interval.duration_ns = self.is_for_viewer.then(|| cut_off.at_ns.saturating_sub(interval.start_ns));
        interval.attributes.push(CUT_OFF, true);
        // A Tracy file cannot mark a frame, and ends a wait only with a hold. It needs the hold to end the wait before.
        let can_be_written = !self.is_for_viewer || interval.kind == IntervalKind::LockHold;
        can_be_written && self.reaches_range(interval.start_ns, cut_off)
    }

    fn reaches_range(&self, start_ns: i64, cut_off: CutOff) -> bool {
        self.from_ns.is_none_or(|from_ns| start_ns >= from_ns || cut_off.at_ns > from_ns)
    }
}
