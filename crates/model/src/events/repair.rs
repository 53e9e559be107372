//! The rules that events must keep before they are summed or stored.

use crate::{Batch, Diagnostic, DiagnosticCode, Span};

/// The most spans, and the most intervals, in a snapshot of those that are running. It is rewritten with every commit.
const MAX_OPEN: usize = 100_000;

impl Batch {
    /// Finds what only a faulty sender would say, so that it can be told.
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
        let intervals = self.intervals.iter().map(|interval| interval.duration_ns);
        let dispatches = self.dispatches.iter().map(|dispatch| dispatch.duration_ns);
        match intervals.chain(dispatches).flatten().chain(self.duration_ns).find(|duration_ns| *duration_ns < 0) {
            Some(duration_ns) => Err(format!("there is a duration_ns of {duration_ns}")),
            None => Ok(()),
        }
    }

    /// Makes impossible values unknown, with a warning, and fills in what follows from the rest.
    pub fn repair(&mut self) {
        let mut negative = 0;
        let mut drop_if_negative = |duration_ns: &mut Option<i64>| {
            negative += u64::from(duration_ns.take_if(|duration_ns| *duration_ns < 0).is_some());
        };
        for span in &mut self.spans {
            // Writing to a span that needs nothing would cost more than all the looking.
            if !span.is_nested_soundly() {
                drop_if_negative(&mut span.duration_ns);
                span.complete_nesting();
            }
        }
        self.intervals.iter_mut().for_each(|interval| drop_if_negative(&mut interval.duration_ns));
        self.dispatches.iter_mut().for_each(|dispatch| drop_if_negative(&mut dispatch.duration_ns));
        self.warn(
            negative,
            DiagnosticCode::NegativeDuration,
            "events that end before they start are kept without a duration",
        );

        let mut not_finite = self.points.extract_if(.., |point| !point.value.is_finite()).count();
        for dispatch in &mut self.dispatches {
            not_finite += dispatch.counters.extract_if(.., |(_, value)| !value.is_finite()).count();
        }
        self.warn(
            not_finite as u64,
            DiagnosticCode::NonFiniteValue,
            "counter values that are NaN or infinite are left out",
        );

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
            self.diagnostics.push(Diagnostic::warning(code, message).times(count));
        }
    }
}

impl Span {
    #[inline]
    fn is_nested_soundly(&self) -> bool {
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
            // With no start, nothing can be inside it.
            (Some(duration_ns), None) if self.start_ns.is_none() => {
                (self.self_ns, self.depth) = (Some(duration_ns), Some(0))
            }
            (Some(_), None) => {}
        }
    }
}
