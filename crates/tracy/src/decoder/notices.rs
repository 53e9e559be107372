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
        let info = Code::info;
        let warning = Code::warning;
        let not_stored = |what| Code::NotStored.info(format!("{what} are not stored"));
        match self {
            Self::MisnestedZone => warning(
                Code::MisnestedZone,
                "a zone ended before one that began inside it; durations are right, self times there are not",
            ),
            Self::ZoneNotOpen => warning(Code::ZoneNotOpen, "a zone that was not open was ended or annotated"),
            Self::ZoneTooDeep => Code::ZoneTooDeep.loss("zones nested deeper than --max-depth allows were left out"),
            Self::Backwards => {
                warning(Code::NegativeDuration, "something ended before it began, and is stored as 0 ns")
            }
            Self::FiberNotEntered => warning(Code::FiberNotEntered, "a thread left a fiber without being in one"),
            Self::UnknownFree => warning(Code::UnknownFree, "a block was freed that is not allocated in that pool"),
            Self::FreeOfEarlierBlock => {
                info(Code::UnknownFree, "a block was freed that was allocated before the capture began")
            }
            Self::DoubleAllocation => {
                warning(Code::DoubleAllocation, "an address was allocated twice; the first block counts as freed")
            }
            Self::LockNotHeld => warning(Code::LockNotHeld, "a lock was released that was not held"),
            Self::UnpairedFrame => warning(Code::UnpairedFrame, "a frame started twice, or ended without a start"),
            Self::UnpairedSection => warning(Code::UnpairedSection, "a section was entered twice, or left unentered"),
            Self::UnknownGpuContext => {
                warning(Code::UnknownGpuContext, "GPU events of a context that was never declared were left out")
            }
            Self::UnknownGpuQuery => warning(Code::UnknownGpuQuery, "a GPU time came for no known zone"),
            Self::GpuQueryReused => warning(
                Code::GpuQueryReused,
                "a GPU query id was used again before its time came; that zone stays open",
            ),
            Self::PlotNotFinite => warning(Code::PlotNotFinite, "plot values that are NaN or infinite were left out"),
            Self::TextTooLong => warning(Code::TextShortened, "a name or a zone's text was cut to --max-name-length"),
            Self::StackTooDeep => {
                warning(Code::StackShortened, "the outermost frames of a very deep stack were left out")
            }
            Self::TooMuchAppInfo => not_stored("app info lines past the first 64 KiB"),
            Self::UnresolvedAddress => info(
                Code::NoSymbols,
                "the program was built with TRACY_NO_CALLSTACK, so stack frames are raw addresses",
            ),
            Self::Scheduling => not_stored("context switches and thread wake-ups"),
            Self::WaitSample => not_stored("the stacks of waiting threads"),
            Self::HardwareSample => not_stored("hardware counter samples"),
            Self::FrameImage => not_stored("frame images"),
            Self::GpuAnnotation => not_stored("annotations of GPU zones"),
            Self::Parameter => not_stored("trace parameters"),
        }
    }
}
