//! Makes the sessions of a run, and hands them to the outbox with their secrets masked.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use jiff::Timestamp;
use tracedock_client::delivery::{Finish, LocalFile, Outbox, Relay, Secrets, Upload};
use tracedock_client::{Client, NewSession};
use tracedock_model::limits::Limits;
use tracedock_model::{Diagnostic, Metadata, SessionId};
use tracedock_tracy::{Connection, Stop};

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
        let id = self.create(self.name(program), Some("tracy"), Timestamp::now());
        print::note_later(format!("capturing {} at {}", print::plain(program), self.client.page_url(&id.to_string())));

        let mut relay = Relay::new(self.outbox.clone(), id, self.secrets.clone());
        // There is no timeout, since a silent program may be stopped in a debugger. The finder says when one has died.
        let ending = connection.capture(&mut relay, &Limits::default(), Duration::MAX, stop).ending;
        let relayed = relay.close();
        let expected = match (relayed.has_content, relayed.has_loss) {
            (false, _) => Status::Empty,
            (true, true) => Status::Partial,
            (true, false) => Status::Spooled,
        };
        let finish = Finish { end_reason: Some(ending.reason()), ..Finish::default() };
        Capture { id, finish, expected, needs_files: false, is_discovered: false }
    }

    /// Makes one session of the files that `program` wrote. With no files it is the empty session that says why.
    pub fn add_files(&self, program: &str, started_at: Timestamp, group: Group) -> Capture {
        let Group { qualifier, is_discovered, files, diagnostics } = group;
        // Masking comes first: if a whole command line was given as one word, its last slash may be within a secret.
        let program = self.secrets.mask_label(program);
        let name = self.name(&Path::new(&program).file_name().unwrap_or_default().to_string_lossy());
        let name = qualifier.map(|format| format!("{name} ({format})")).unwrap_or(name);
        let id = self.create(name, None, started_at);
        let mut finish = Finish { diagnostics, ..Finish::default() };
        finish.metadata.insert("host".to_owned(), context::host().into());
        if files.is_empty() {
            return Capture { id, finish, expected: Status::Empty, needs_files: false, is_discovered };
        }
        print::note(print::plain(&format!("sending {}", list(&files))));
        let is_copied = self.outbox.files(id, Upload::new(files, None));
        Capture { id, finish, expected: Status::Spooled, needs_files: !is_copied, is_discovered }
    }

    fn name(&self, program: &str) -> String {
        self.template.name.clone().unwrap_or_else(|| self.secrets.mask_label(program))
    }

    fn create(&self, name: String, format: Option<&str>, started_at: Timestamp) -> SessionId {
        self.outbox.create(NewSession { name: Some(name), ..self.template.clone() }, format, started_at)
    }

    /// Ends a session with the status, metadata and diagnostics of the whole run.
    pub fn finish(&self, capture: &mut Capture, status: ExitStatus, metadata: &Metadata, shared: &[Diagnostic]) {
        let finish = &mut capture.finish;
        finish.exit_status = status.code();
        finish.exit_signal = status.signal();
        finish.metadata.extend(metadata.clone());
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
