//! Hides the private parts of a session from an ordinary share link: the command, the output and the original.
//!
//! Metadata and diagnostics come from any sender and any file, so only those that are known to be harmless are shown.

use tracedock_model::{Attributes, Batch, Catalog, Diagnostic, DiagnosticCode, Event, Session, Span};

use super::View;

const PUBLIC_METADATA: &[&str] = &[
    "alloc_samples",
    "crash",
    "devices",
    "exporter",
    "gpu",
    "gpu_device",
    "growth_rate",
    "host",
    "leaks",
    "max_footprint_fname",
    "max_footprint_lineno",
    "max_footprint_mb",
    "memory",
    "native_allocations_mb",
    "os",
    "period",
    "pid",
    "profiler_version",
    "program",
    "tracy_protocol",
    "tracy_version",
];

/// The codes whose messages quote nothing that a program printed or was given.
const PUBLIC_DIAGNOSTICS: &[DiagnosticCode] = &[
    DiagnosticCode::ClientAlreadyCaptured,
    DiagnosticCode::ClientBusy,
    DiagnosticCode::ClientCrashed,
    DiagnosticCode::ClientNotFound,
    DiagnosticCode::ClientStalled,
    DiagnosticCode::ClientVanished,
    DiagnosticCode::NoSymbols,
    DiagnosticCode::NotStored,
    DiagnosticCode::ServerStopped,
    DiagnosticCode::StoppedByRequest,
    DiagnosticCode::Truncated,
    DiagnosticCode::UnresolvedNames,
];
const WITHHELD_MESSAGE: &str = "this link leaves out the message, which may quote the command or its output";

/// OpenTelemetry's resource attributes become labels, and those that start like this hold the command.
const COMMAND_LABELS: &str = "process.command";

/// Prefixes of the system calls whose arguments, in an strace log, hold a command or data in transit.
const REVEALING_CALLS: &[&str] =
    &["exec", "pread", "process_vm_", "pwrite", "read", "recv", "send", "vmsplice", "write"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// Sees all of a session.
    Private,
    /// Holds an ordinary share link.
    Public,
}

impl Audience {
    /// The session's record as this audience may see it.
    pub fn filter_session(self, mut session: Session) -> Session {
        if self == Self::Private {
            return session;
        }
        session.metadata.retain(|key, _| PUBLIC_METADATA.contains(&key.as_str()));
        session.labels.retain(|name, _| !name.starts_with(COMMAND_LABELS));
        session.owner = None;
        session.storage.has_original = false;
        let diagnostics = std::mem::take(&mut session.totals.diagnostics);
        session.totals.diagnostics.extend(diagnostics.iter().map(public_diagnostic));
        session
    }

    pub fn filter_events<E: Event>(self, catalog: &Catalog, events: &mut Vec<E>) {
        if self == Self::Private {
            return;
        }
        let mut batch = Batch::default();
        std::mem::swap(E::of_mut(&mut batch), events);
        batch.messages.retain(|message| !message.is_output);
        batch.spans.iter_mut().for_each(|span| self.filter_span(catalog, span));
        std::mem::swap(E::of_mut(&mut batch), events);
    }

    #[inline]
    pub fn filter_span(self, catalog: &Catalog, span: &mut Span) {
        if self == Self::Public
            && let Some(detail) = &mut span.detail
            && let site = catalog.site(span.site)
            && site.category == "syscall"
            && REVEALING_CALLS.iter().any(|start| site.name.starts_with(start))
        {
            let others = detail.attributes.to_map().into_iter().filter(|(key, _)| key != "args");
            detail.attributes = others.fold(Attributes::new(), |kept, (key, value)| kept.with(&key, value));
        }
    }
}

/// py-spy names the root frame of each process after its command: `process 41:"python app.py --verbose"`.
fn without_command(name: &str) -> Option<String> {
    let (pid, _) = name.strip_prefix("process ")?.split_once(":\"")?;
    pid.parse::<u32>().is_ok().then(|| format!("process {pid}"))
}

fn public_diagnostic(diagnostic: &Diagnostic) -> Diagnostic {
    let mut public = diagnostic.clone();
    if !PUBLIC_DIAGNOSTICS.contains(&public.code) {
        public.message = format!("{} ({WITHHELD_MESSAGE})", public.code.as_str().replace('_', " "));
        public.file = None;
    }
    public
}

impl View {
    /// Events are filtered as they are read, so that no search or order can reveal what was left out.
    pub fn without_private_parts(mut self) -> Self {
        self.session = self.reader.audience.filter_session(self.session);
        if self.reader.audience == Audience::Public {
            self.contents.originals.clear();
            self.contents.catalog.rename_sites(without_command);
        }
        self
    }
}
