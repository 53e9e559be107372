//! Makes the sessions of a run, and hands them to the outbox with their secrets masked.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tracedock_client::{Client, Finish, LocalFile, NewSession, Outbox, Relay, Secrets, Upload};
use tracedock_model::limits::Limits;
use tracedock_model::{Diagnostic, Metadata, SessionId};
use tracedock_tracy::{Connection, Stop};

use super::context;
use crate::cli::print;
use crate::cli::send::Status;

#[derive(Clone)]
pub struct Destination {
    pub client: Client,
    pub outbox: Outbox,
    /// The labels of every session, and the name if the user gave one.
    pub session: NewSession,
    pub secrets: Arc<Secrets>,
}

/// A session of this run, before the server has had its say.
pub struct Capture {
    pub id: SessionId,
    pub finish: Finish,
    /// [`Status::Spooled`] unless it is known to be empty or partial.
    pub expected: Status,
}

impl Destination {
    /// Records a Tracy program until its capture ends.
    pub fn capture(&self, connection: Connection, stop: &Stop) -> Capture {
        let program = &connection.welcome.program;
        let id = self.create(program, Some("tracy"), Timestamp::now());
        print::note_later(format!("capturing {} at {}", print::plain(program), self.client.page_url(&id.to_string())));

        let mut relay = Relay::new(self.outbox.clone(), id, self.secrets.clone());
        // A program that is silent is stopped in a debugger. The finder says when one has died.
        let ending = connection.capture(&mut relay, &Limits::default(), Duration::MAX, stop).ending;
        let relayed = relay.close();
        let expected = match (relayed.has_content, relayed.has_loss) {
            (false, _) => Status::Empty,
            (true, true) => Status::Partial,
            (true, false) => Status::Spooled,
        };
        let finish = Finish { end_reason: Some(ending.reason()), ..Finish::default() };
        Capture { id, finish, expected }
    }

    /// Makes one session of the files that `program` wrote. With no files it is the empty session that says why.
    pub fn add_files(
        &self,
        program: &str,
        started_at: Timestamp,
        files: Vec<LocalFile>,
        diagnostics: Vec<Diagnostic>,
    ) -> Capture {
        // A whole command line that was given as one word has its secrets on both sides of the last slash.
        let program = self.secrets.mask_label(program);
        let id = self.create(&Path::new(&program).file_name().unwrap_or_default().to_string_lossy(), None, started_at);
        let mut finish = Finish { diagnostics, ..Finish::default() };
        finish.metadata.insert("host".to_owned(), context::host().into());
        if files.is_empty() {
            return Capture { id, finish, expected: Status::Empty };
        }
        self.outbox.files(id, Upload::new(files, None));
        Capture { id, finish, expected: Status::Spooled }
    }

    fn create(&self, program: &str, format: Option<&str>, started_at: Timestamp) -> SessionId {
        let name = self.session.name.clone().unwrap_or_else(|| self.secrets.mask_label(program));
        self.outbox.create(NewSession { name: Some(name), ..self.session.clone() }, format, started_at)
    }

    /// Ends a session with what holds for the whole run.
    pub fn finish(&self, capture: &mut Capture, status: ExitStatus, facts: &Metadata, notes: &[Diagnostic]) {
        let finish = &mut capture.finish;
        finish.exit_status = status.code();
        finish.exit_signal = status.signal();
        finish.metadata.extend(facts.clone());
        finish.diagnostics.extend_from_slice(notes);
        for diagnostic in &mut finish.diagnostics {
            diagnostic.message = self.secrets.mask_label(&diagnostic.message);
            diagnostic.file = diagnostic.file.as_deref().map(|file| self.secrets.mask_label(file));
        }
        if capture.expected == Status::Spooled && finish.diagnostics.iter().any(|note| note.data_lost) {
            capture.expected = Status::Partial;
        }
        self.outbox.finish(capture.id, finish.clone());
    }
}
