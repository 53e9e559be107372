//! What can be wrong with a profile. Each kind is counted over the whole file and reported once.

use std::cell::RefCell;
use std::collections::BTreeMap;

use tracedock_model::{Diagnostic, DiagnosticCode};

use crate::Recorder;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    MissingFrame,
    BadSample,
    BadMarker,
    BadPoint,
    UnmatchedEnd,
    NegativeDuration,
    RoundedWeight,
    RepeatedSample,
    Address,
}

impl Fault {
    fn diagnostic(self) -> Diagnostic {
        match self {
            Self::MissingFrame => DiagnosticCode::MissingFrames
                .loss("stacks, frames or names are missing from their tables, so stacks are cut short or unknown"),
            Self::BadSample => DiagnosticCode::BadSample
                .loss("samples lack their stack, their weight or a known weightType, and were skipped"),
            Self::BadMarker => {
                DiagnosticCode::InvalidEvent.loss("markers lack a time or a known phase, and were skipped")
            }
            Self::BadPoint => DiagnosticCode::BadValue.loss("counters have values that are missing or no numbers"),
            Self::UnmatchedEnd => DiagnosticCode::UnmatchedEnd
                .info("markers end that began before the profile did, and are kept as messages"),
            Self::NegativeDuration => {
                DiagnosticCode::NegativeDuration.warning("markers end before they start, and are kept with no length")
            }
            Self::RoundedWeight => DiagnosticCode::RoundedCounts.warning("weights with a fraction were rounded"),
            Self::RepeatedSample => DiagnosticCode::RepeatedProfile
                .info("the tracks of samply's --per-cpu-threads repeat the samples of the threads, which count once"),
            Self::Address => DiagnosticCode::NoSymbols.warning(
                "frames have an address for a name; to get symbols, record with `samply record \
                 --unstable-presymbolicate` and send the .syms.json file in the same upload, or open the profile with \
                 `samply load` or at profiler.firefox.com and send what that downloads",
            ),
        }
    }
}

#[derive(Default)]
pub struct Trouble(RefCell<BTreeMap<Fault, u64>>);

impl Trouble {
    pub fn note(&self, fault: Fault) {
        *self.0.borrow_mut().entry(fault).or_default() += 1;
    }

    /// Passes a value on, and notes the fault if there is none.
    pub fn need<T>(&self, value: Option<T>, fault: Fault) -> Option<T> {
        if value.is_none() {
            self.note(fault);
        }
        value
    }

    pub fn report(self, recorder: &Recorder) {
        for (fault, count) in self.0.into_inner() {
            recorder.report(fault.diagnostic().times(count));
        }
    }
}
