//! The error messages of profilers that are recognised in a run's output, each with its cause and remedy.

use std::sync::LazyLock;

use regex::bytes::RegexSet;
use tracedock_model::{Diagnostic, DiagnosticCode};

struct KnownError {
    regex: &'static str,
    code: DiagnosticCode,
    explanation: &'static str,
}

/// The likelier cause comes first where two appear together.
const KNOWN: &[KnownError] = &[
    KnownError {
        regex: "Failed to generate profile result",
        code: DiagnosticCode::RcprofNoResult,
        explanation: "rcprof printed \"Failed to generate profile result\": it saw no GPU work, and exits 0 regardless; \
            -p and -t see only OpenCL, so for HIP or PyTorch use -C (counters) or -A (trace), or rocprofv3; counter \
            modes write a .csv file whatever extension -o has",
    },
    KnownError {
        regex: "rocm_agent_enumerator.{0,80}(?:No such file|not found)|(?:No such file|not found).{0,200}rocm_agent_enumerator",
        code: DiagnosticCode::RocmAgentEnumeratorMissing,
        explanation: "rocprof could not run rocm_agent_enumerator, so it finds no GPU and then blames the device; it \
            looks only in its own bin folder, so install rocminfo and link the program there, or use rocprofv3",
    },
    KnownError {
        regex: "not supported on this device",
        code: DiagnosticCode::RocprofUnsupportedDevice,
        explanation: "rocprof printed \"not supported on this device\": rocm_agent_enumerator, which it runs from its \
            own bin folder, is missing or listed no GPU that it knows; run that program by hand, and for a newer GPU \
            use rocprofv3",
    },
    KnownError {
        regex: "bad block name",
        code: DiagnosticCode::RocprofBadBlockName,
        explanation: "rocprof printed \"bad block name\": while it loaded its metric definitions, a hardware block \
            that they name was not found for this GPU; check that aqlprofile is installed and from the same ROCm \
            release and that the release supports the GPU, or use rocprofv3",
    },
    KnownError {
        regex: "did not run for long enough",
        code: DiagnosticCode::ScaleneTooShort,
        explanation: "Scalene printed \"did not run for long enough\": it had too few samples of your own code; make \
            the program run for a second or more, or pass --profile-all if the time goes to libraries",
    },
    KnownError {
        regex: "WinError 123",
        code: DiagnosticCode::ScaleneBadFileName,
        explanation: "Python printed \"WinError 123\": Scalene 1.5.21 takes a name such as <frozen importlib._bootstrap> \
            for a path, which Windows refuses; upgrade Scalene, or profile under Linux or WSL",
    },
    KnownError {
        // The header of perf's format for pipes.
        regex: r"PERFILE2\x10\x00{7}",
        code: DiagnosticCode::NothingCollected,
        explanation: "perf wrote its recording to standard output, as it does when that is a pipe; give perf record \
            -o perf.data",
    },
];

/// `index` comes from [`find`].
pub fn diagnostic(index: usize) -> Diagnostic {
    KNOWN[index].code.clone().warning(KNOWN[index].explanation)
}

/// The indexes of the known messages in `output`.
pub fn find(output: &[u8]) -> impl Iterator<Item = usize> + use<> {
    static MESSAGES: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(KNOWN.iter().map(|known| format!("(?-u){}", known.regex))).expect("the expressions are valid")
    });
    MESSAGES.matches(output).into_iter()
}
