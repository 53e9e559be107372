//! Why a run gave no profile, and what to do about it.

use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;

use regex::bytes::RegexSet;
use tracedock_model::{Diagnostic, DiagnosticCode};

use super::program::Ended;

pub struct Known {
    /// A regular expression.
    message: &'static str,
    code: DiagnosticCode,
    explanation: &'static str,
}

/// The likelier cause comes first where two appear together.
pub const KNOWN: &[Known] = &[
    Known {
        message: "Failed to generate profile result",
        code: DiagnosticCode::RcprofNoResult,
        explanation: "rcprof printed \"Failed to generate profile result\": it saw no GPU work, and exits 0 regardless; \
            -p and -t see only OpenCL, so for HIP or PyTorch use -C (counters) or -A (trace), or rocprofv3; counter \
            modes write a .csv file whatever extension -o has",
    },
    Known {
        message: "rocm_agent_enumerator.{0,80}(?:No such file|not found)|(?:No such file|not found).{0,200}rocm_agent_enumerator",
        code: DiagnosticCode::RocmAgentEnumeratorMissing,
        explanation: "rocprof could not run rocm_agent_enumerator, so it finds no GPU and then blames the device; it \
            looks only in its own bin folder, so install rocminfo and link the program there, or use rocprofv3",
    },
    Known {
        message: "not supported on this device",
        code: DiagnosticCode::RocprofUnsupportedDevice,
        explanation: "rocprof printed \"not supported on this device\": rocm_agent_enumerator, which it runs from its \
            own bin folder, is missing or listed no GPU that it knows; run that program by hand, and for a newer GPU \
            use rocprofv3",
    },
    Known {
        message: "bad block name",
        code: DiagnosticCode::RocprofBadBlockName,
        explanation: "rocprof printed \"bad block name\": while it loaded its metric definitions, a hardware block \
            that they name was not found for this GPU; check that aqlprofile is installed and from the same ROCm \
            release and that the release supports the GPU, or use rocprofv3",
    },
    Known {
        message: "did not run for long enough",
        code: DiagnosticCode::ScaleneTooShort,
        explanation: "Scalene printed \"did not run for long enough\": it had too few samples of your own code; make \
            the program run for a second or more, or pass --profile-all if the time goes to libraries",
    },
    Known {
        message: "WinError 123",
        code: DiagnosticCode::ScaleneBadFileName,
        explanation: "Python printed \"WinError 123\": Scalene 1.5.21 takes a name such as <frozen importlib._bootstrap> \
            for a path, which Windows refuses; upgrade Scalene, or profile under Linux or WSL",
    },
];

impl Known {
    pub fn diagnostic(&self) -> Diagnostic {
        Diagnostic::warning(self.code.clone(), self.explanation)
    }
}

/// The indexes of the known messages in `output`.
pub fn find(output: &[u8]) -> impl Iterator<Item = usize> + use<> {
    static MESSAGES: LazyLock<RegexSet> = LazyLock::new(|| {
        RegexSet::new(KNOWN.iter().map(|known| format!("(?-u){}", known.message))).expect("the expressions are valid")
    });
    MESSAGES.matches(output).into_iter()
}

/// `files` says which files the run did not write.
pub fn of_empty_run(ended: &Ended, files: &str, remedy: &str) -> Option<Diagnostic> {
    let ending = match (ended.status.code(), ended.status.signal()) {
        _ if ended.trouble.is_some() => return None,
        (Some(127), _) => {
            "exited with status 127, which means that a command or a shared library is missing".to_owned()
        }
        (Some(126), _) => "exited with status 126, which means that a file is not executable".to_owned(),
        (Some(code), _) => format!("exited with status {code}"),
        (None, signal) => format!("was killed by signal {}", signal.unwrap_or_default()),
    };
    let message = format!(
        "nothing was captured: no Tracy client was reached and the run wrote {files}; the program {ending}; {remedy}"
    );
    Some(Diagnostic::error(DiagnosticCode::NothingCaptured, message))
}
