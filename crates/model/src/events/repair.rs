//! The rules that events must keep before they are summed or stored.

use crate::{Batch, DiagnosticCode, Event, Kind, Span, Visitor, for_each_kind};

/// The most spans, and the most intervals, in the snapshot of open work, which every commit rewrites.
const MAX_OPEN: usize = 100_000;

impl Batch {
    /// Refuses values that only a faulty sender would send, so that its author learns of the fault.
    pub fn check(&self) -> Result<(), String> {
        for span in &self.spans {
            match (span.duration_ns, span.self_ns) {
                (Some(_), _) if span.open => return Err("an open span has a duration_ns".to_owned()),
                (Some(duration_ns @ ..0), _) => return Err(format!("a span has a duration_ns of {duration_ns}")),
                (Some(duration_ns), Some(self_ns)) if !(0..=duration_ns).contains(&self_ns) => {
                    return Err(format!("a span of {duration_ns} ns has a self_ns of {self_ns}"));
                }
                _ => {}
            }
        }
        let mut negative = None;
        for_each_kind!(E => if E::KIND != Kind::Span {
            negative = negative.or_else(|| E::of(self).iter().filter_map(E::length_ns).find(|ns| *ns < 0));
        });
        match negative.or(self.duration_ns.filter(|ns| *ns < 0)) {
            Some(duration_ns) => Err(format!("there is a duration_ns of {duration_ns}")),
            None => Ok(()),
        }
    }

    /// Makes impossible values unknown, with a warning, and fills in what follows from the rest.
    pub fn repair(&mut self) {
        let mut negative = NegativeDurations(0);
        // Writing to every span would cost more than looking for the few that need it.
        for span in self.spans.iter_mut().filter(|span| !span.has_valid_nesting()) {
            negative.duration(&mut span.duration_ns);
            span.complete_nesting();
        }
        for_each_kind!(E => if E::KIND != Kind::Span {
            E::of_mut(self).iter_mut().for_each(|event| event.visit(&mut negative));
        });
        let message = "events that end before they start are kept without a duration";
        self.warn(negative.0, DiagnosticCode::NegativeDuration, message);

        let mut not_finite = self.points.extract_if(.., |point| !point.value.is_finite()).count();
        for dispatch in &mut self.dispatches {
            not_finite += dispatch.counters.extract_if(.., |(_, value)| !value.is_finite()).count();
        }
        let message = "counter values that are NaN or infinite are left out";
        self.warn(not_finite as u64, DiagnosticCode::NonFiniteValue, message);

        if let Some(running) = &mut self.open_spans {
            let excess = running.len().saturating_sub(MAX_OPEN);
            running.truncate(MAX_OPEN);
            for span in running {
                span.open = true;
                span.duration_ns = None;
                span.self_ns = None;
            }
            self.warn(excess as u64, DiagnosticCode::TooManyOpenSpans, "only the first 100000 running spans are shown");
        }
        let excess = self.open_intervals.len().saturating_sub(MAX_OPEN);
        self.open_intervals.truncate(MAX_OPEN);
        self.open_intervals.iter_mut().for_each(|interval| interval.duration_ns = None);
        let message = "only the first 100000 waits, holds, frames and sections that are under way are shown";
        self.warn(excess as u64, DiagnosticCode::TooManyOpenIntervals, message);
    }

    fn warn(&mut self, count: u64, code: DiagnosticCode, message: &str) {
        if count > 0 {
            self.diagnostics.push(code.warning(message).times(count));
        }
    }
}

/// Makes negative durations unknown, and counts them.
struct NegativeDurations(u64);

impl Visitor for NegativeDurations {
    fn duration(&mut self, duration_ns: &mut Option<i64>) {
        self.0 += u64::from(duration_ns.take_if(|duration_ns| *duration_ns < 0).is_some());
    }
}

impl Span {
    #[inline]
    fn has_valid_nesting(&self) -> bool {
        matches!((self.duration_ns, self.self_ns, self.depth), (Some(ns), Some(self_ns), Some(_)) if (0..=ns).contains(&self_ns))
    }

    #[inline]
    fn complete_nesting(&mut self) {
        match (self.duration_ns, self.self_ns) {
            (None, _) => self.self_ns = None,
            (Some(duration_ns), Some(self_ns)) => {
                self.self_ns = Some(self_ns.clamp(0, duration_ns));
                self.depth.get_or_insert(0);
            }
            // A span with no start can have no children.
            (Some(duration_ns), None) if self.start_ns.is_none() => {
                self.self_ns = Some(duration_ns);
                self.depth = Some(0);
            }
            (Some(_), None) => {}
        }
    }
}
