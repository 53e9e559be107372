//! What the decoder counts and reports while the capture goes on: a program's mistakes, and data that is not stored.

use tracedock_model::{Diagnostic, DiagnosticCode as Code};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Notice {
    MisnestedZone,
    ZoneNotOpen,
    ZoneTooDeep,
    Backwards,
    FiberNotEntered,
    UnknownFree,
    FreeOfEarlierBlock,
    DoubleAllocation,
    LockNotHeld,
    UnpairedFrame,
    UnpairedSection,
    UnknownGpuContext,
    UnknownGpuQuery,
    GpuQueryReused,
    PlotNotFinite,
    TextTooLong,
    StackTooDeep,
    TooManyLiveStacks,
    TooMuchAppInfo,
    UnresolvedAddress,
    Scheduling,
    WaitSample,
    HardwareSample,
    FrameImage,
    GpuAnnotation,
    Parameter,
}

impl Notice {
    pub fn diagnostic(self) -> Diagnostic {
        let not_stored = |what| Code::NotStored.info(format!("{what} are not stored"));
        match self {
            Self::MisnestedZone => Code::MisnestedZone
                .warning("a zone ended before one that began inside it; durations are right, self times there are not"),
            Self::ZoneNotOpen => Code::ZoneNotOpen.warning("a zone that was not open was ended or annotated"),
            Self::ZoneTooDeep => Code::ZoneTooDeep.loss("zones nested deeper than --max-depth allows were left out"),
            Self::Backwards => Code::NegativeDuration.warning("something ended before it began, and is stored as 0 ns"),
            Self::FiberNotEntered => Code::FiberNotEntered.warning("a thread left a fiber without being in one"),
            Self::UnknownFree => Code::UnknownFree.warning("a block was freed that is not allocated in that pool"),
            Self::FreeOfEarlierBlock => {
                Code::UnknownFree.info("a block was freed that was allocated before the capture began")
            }
            Self::DoubleAllocation => {
                Code::DoubleAllocation.warning("an address was allocated twice; the first block counts as freed")
            }
            Self::LockNotHeld => Code::LockNotHeld.warning("a lock was released that was not held"),
            Self::UnpairedFrame => Code::UnpairedFrame.warning("a frame started twice, or ended without a start"),
            Self::UnpairedSection => Code::UnpairedSection.warning("a section was entered twice, or left unentered"),
            Self::UnknownGpuContext => {
                Code::UnknownGpuContext.warning("GPU events of a context that was never declared were left out")
            }
            Self::UnknownGpuQuery => Code::UnknownGpuQuery.warning("a GPU time came for no known zone"),
            Self::GpuQueryReused => {
                Code::GpuQueryReused.warning("a GPU query id was used again before its time came; that zone stays open")
            }
            Self::PlotNotFinite => Code::PlotNotFinite.warning("plot values that are NaN or infinite were left out"),
            Self::TextTooLong => Code::TextShortened.warning("a name or a zone's text was cut to --max-name-length"),
            Self::StackTooDeep => {
                Code::StackShortened.warning("the outermost frames of a very deep stack were left out")
            }
            Self::TooManyLiveStacks => Code::StackShortened.warning(
                "the memory that was live when this part began has over 10000 stacks; the smallest are listed as one",
            ),
            Self::TooMuchAppInfo => not_stored("app info lines past the first 64 KiB"),
            Self::UnresolvedAddress => {
                Code::NoSymbols.info("the program was built with TRACY_NO_CALLSTACK, so stack frames are raw addresses")
            }
            Self::Scheduling => not_stored("context switches and thread wake-ups"),
            Self::WaitSample => not_stored("the stacks of waiting threads"),
            Self::HardwareSample => not_stored("hardware counter samples"),
            Self::FrameImage => not_stored("frame images"),
            Self::GpuAnnotation => not_stored("annotations of GPU zones"),
            Self::Parameter => not_stored("trace parameters"),
        }
    }
}
