//! Makes the sessions of a run, and hands them to the outbox with their secrets masked.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use jiff::Timestamp;
use tracedock_client::delivery::{Finish, LocalFile, Outbox, RelayParts, RelayPlan, Secrets, Upload};
use tracedock_client::{Client, NewSession};
use tracedock_model::limits::Limits;
use tracedock_model::{Diagnostic, Metadata, RecordingOptions, RunClock, SessionId};
use tracedock_tracy::{Connection, Rules, Stop};

use super::context;
use super::groups::Group;
use super::supervisor::Supervisor;
use super::tracy::{Finder, Search};
use crate::cli::print;
use crate::cli::send::summary::Status;

#[derive(Clone)]
pub struct Sessions {
    pub client: Client,
    pub outbox: Arc<Outbox>,
    /// The labels of every session, and the name if the user gave one.
    pub template: NewSession,
    pub secrets: Arc<Secrets>,
    pub recording: RecordingOptions,
    /// What is known of the run from its start.
    pub metadata: Metadata,
}

/// A session of this run, as far as it is known without the server's answer.
pub struct Capture {
    pub id: SessionId,
    pub finish: Finish,
    /// [`Status::Spooled`] unless it is known to be empty or partial.
    pub expected: Status,
    /// Some of its files did not fit in the spool, and are sent from where they are.
    pub needs_files: bool,
    /// It is of files that no pattern asked for.
    pub is_discovered: bool,
}

impl Sessions {
    /// Captures each Tracy program below the supervisor into a session, which arrives on the channel when it has ended.
    pub fn capture_tracy(&self, supervisor: Arc<Supervisor>, search: Search) -> (Arc<Finder>, mpsc::Receiver<Capture>) {
        let sessions = self.clone();
        let (sender, receiver) = mpsc::channel();
        let finder = Finder::start(search, move |mut connection, stop| {
            let _lease = connection.welcome.on_demand.then(|| supervisor.keep_connected(&mut connection));
            sender.send(sessions.capture(connection, stop)).expect("the run waits for its captures");
        });
        (finder, receiver)
    }

    fn capture(&self, connection: Connection, stop: &Stop) -> Capture {
        let program = &connection.welcome.program;
        let session = self.session(self.name(program));
        let plan =
            RelayPlan { session, format: "tracy", options: self.recording.clone(), metadata: self.metadata.clone() };
        let mut parts = RelayParts::new(self.outbox.clone(), self.secrets.clone(), plan);
        let first = parts.first();
        let rotation = self.recording.rotation();
        let place = match rotation {
            Some(_) => format!("as recording {first}"),
            None => format!("at {}", self.client.page_url(&first.to_string())),
        };
        print::note_later(format!("capturing {} {place}", print::plain(program)));

        // There is no timeout, since a silent program may be stopped in a debugger. The finder says when one has died.
        let rules = Rules { limits: &Limits::default(), stall_timeout: Duration::MAX, rotation };
        let ending = connection.capture(&mut parts, rules, stop).ending;
        let (id, relayed) = parts.close();
        let expected = match (relayed.has_content, relayed.has_loss) {
            (false, _) => Status::Empty,
            (true, true) => Status::Partial,
            (true, false) => Status::Spooled,
        };
        let finish = Finish { end_reason: Some(ending.reason()), ..Finish::default() };
        Capture { id, finish, expected, needs_files: false, is_discovered: false }
    }

    /// Makes one session of the files that `program` wrote. With no files it is the empty session that says why.
    pub fn add_files(&self, program: &str, started_at: Timestamp, clock: Option<RunClock>, group: Group) -> Capture {
        let Group { qualifier, is_discovered, files, diagnostics } = group;
        // Masking comes first: if a whole command line was given as one word, its last slash may be within a secret.
        let program = self.secrets.mask_label(program);
        let name = self.name(&Path::new(&program).file_name().unwrap_or_default().to_string_lossy());
        let name = qualifier.map(|format| format!("{name} ({format})")).unwrap_or(name);
        let id = self.outbox.create(self.session(name), started_at);
        let mut finish = Finish { diagnostics, ..Finish::default() };
        finish.metadata.insert("host".to_owned(), context::host().into());
        if files.is_empty() {
            return Capture { id, finish, expected: Status::Empty, needs_files: false, is_discovered };
        }
        finish.metadata.extend(clock.map(|clock| (RunClock::KEY.to_owned(), clock.to_json())));
        print::note(print::plain(&format!("sending {}", list(&files))));
        let is_copied = self.outbox.files(id, Upload::new(files, None));
        Capture { id, finish, expected: Status::Spooled, needs_files: !is_copied, is_discovered }
    }

    fn name(&self, program: &str) -> String {
        self.template.name.clone().unwrap_or_else(|| self.secrets.mask_label(program))
    }

    fn session(&self, name: String) -> NewSession {
        NewSession { name: Some(name), ..self.template.clone() }
    }

    /// Ends a session with the status, metadata and diagnostics of the whole run.
    pub fn finish(&self, capture: &mut Capture, status: ExitStatus, metadata: &Metadata, shared: &[Diagnostic]) {
        let finish = &mut capture.finish;
        finish.exit_status = status.code();
        finish.exit_signal = status.signal();
        finish.metadata.extend(metadata.clone().into_iter().chain(self.metadata.clone()));
        finish.diagnostics.extend_from_slice(shared);
        for diagnostic in &mut finish.diagnostics {
            diagnostic.message = self.secrets.mask_label(&diagnostic.message);
            diagnostic.file = diagnostic.file.as_deref().map(|file| self.secrets.mask_label(file));
        }
        if capture.expected == Status::Spooled && finish.diagnostics.iter().any(|diagnostic| diagnostic.data_lost) {
            capture.expected = Status::Partial;
        }
        self.outbox.finish(capture.id, finish.clone());
    }
}

fn list(files: &[LocalFile]) -> String {
    const MAX_NAMES: usize = 200;
    let names: Vec<_> = files.iter().take(MAX_NAMES).filter_map(|file| file.name.as_deref()).collect();
    let more = if files.len() > MAX_NAMES { format!(" and {} more", files.len() - MAX_NAMES) } else { String::new() };
    names.join(", ") + &more
}
