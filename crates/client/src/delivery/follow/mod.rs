//! Sends a file while it grows.
//!
//! The file is its own spool. When the connection breaks, the half-sent session makes way for a new one that starts
//! from the first byte.

mod growing_file;
mod writers;

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

pub use growing_file::{EndConditions, GrowingFile};
use reqwest::Method;
use reqwest::blocking::Body;
use serde::de::IgnoredAny;
use tracedock_model::{DiagnosticCode, SessionId};

use super::Delivery;
use super::files::LONG_TIMEOUT;
use super::outbox::Outbox;
use super::push::{Push, Pushed};
use super::request::{Finish, Request, StoredSession};
use super::retry::{Backoff, retry};
use crate::Error;

/// How long the request that ends a session is retried, before the whole file is sent again.
const FINISH_RETRY_TIME: Duration = Duration::from_secs(10);

impl Push<'_> {
    /// Streams the file until it ends, and tells `on_pushed` what became of it. So does each file that replaces it.
    ///
    /// A file that could not be streamed is sent as a plain upload.
    pub fn follow<E: From<Error>>(
        mut self,
        file: &Arc<GrowingFile>,
        mut on_pushed: impl FnMut(Pushed) -> Result<(), E>,
    ) -> Result<(), E> {
        file.wait_to_appear(self.delivery.notify)?;
        self.session.name = self.session.name.or_else(|| file.name());
        loop {
            let mut cut_off = Vec::new();
            let streamed = self.stream_with_retries(file, &mut cut_off);
            cut_off.into_iter().try_for_each(|id| on_pushed(self.end_as_replaced(id)))?;
            match streamed {
                Ok(session) => on_pushed(Pushed::Stored(session))?,
                Err(error) if error.is_bad_upload() => return Err(error.into()),
                Err(_) => break,
            }
            if !file.is_replaced.swap(false, SeqCst) {
                return Ok(());
            }
            (self.delivery.notify)(format!("{} was started anew, so a new session follows it", file.path.display()));
        }
        let contents = file.contents_so_far()?;
        let pushed = match file.loss.get().cloned() {
            Some(loss) => self.upload_incomplete(vec![contents], loss),
            None => self.upload(vec![contents])?,
        };
        // This clears the progress bar, which would be in the way of what the caller prints.
        drop(self);
        on_pushed(pushed)
    }

    /// A failure that can be cured is returned only once the file has ended.
    ///
    /// Each time that the file is replaced before it could be sent, `cut_off` gets the session that holds the start of
    /// the old contents, if there is one.
    fn stream_with_retries(
        &self,
        file: &Arc<GrowingFile>,
        cut_off: &mut Vec<Option<SessionId>>,
    ) -> Result<StoredSession, Error> {
        let mut backoff = Backoff::default();
        let mut half_sent = Vec::new();
        let mut has_warned = false;
        loop {
            let before = file.bookmark();
            let error = match self.stream_once(file, &mut half_sent) {
                Ok(session) => return Ok(session),
                Err(error) => error,
            };
            // If the copy of a pipe has failed, the half-sent session is all that is left of it, and must stay.
            file.check_pipe()?;
            let after = file.bookmark();
            if file.is_replaced.swap(false, SeqCst) || before.is_some_and(|old| old.is_replaced()) {
                cut_off.push(half_sent.pop());
            }
            self.withdraw(&mut half_sent);
            // The writer of a pipe must not be cut off, whatever the server thinks of our token.
            if error.is_bad_upload() || (!error.is_curable() && !file.is_pipe()) {
                return Err(error);
            }
            if !std::mem::replace(&mut has_warned, true) {
                (self.delivery.notify)(format!("{error}; trying again"));
            }
            let has_ended = file.ends_within(backoff.pause(&error));
            if after.is_some_and(|old| old.is_replaced()) {
                cut_off.push(half_sent.pop());
            }
            if has_ended {
                return Err(error);
            }
        }
    }

    fn stream_once(&self, file: &Arc<GrowingFile>, half_sent: &mut Vec<SessionId>) -> Result<StoredSession, Error> {
        let Delivery { client, notify, .. } = self.delivery;
        let reader = file.reader()?;
        let id = SessionId::random();
        Request::create_now(id, &self.session).send::<IgnoredAny>(client, &[])?;
        self.withdraw(half_sent);
        half_sent.push(id);
        notify(format!("following at {}", client.page_url(&id.to_string())));

        // This request has no idempotency key, so it is never repeated for the same session.
        let request = client.request(Method::POST, &format!("sessions/{id}/files")).timeout(LONG_TIMEOUT);
        let request = request.query(&[("filename", &file.name()), ("format", &self.format)]);
        client.send(request.body(Body::new(reader)))?;
        let finish = Request::Finish { id, finish: file.loss.get().cloned().map(Finish::because).unwrap_or_default() };
        retry(FINISH_RETRY_TIME, || finish.send(client, &[]))
    }

    /// Records that a file's contents are lost, in the session that holds their start or else in an empty one.
    fn end_as_replaced(&self, half_sent: Option<SessionId>) -> Pushed {
        let loss = DiagnosticCode::UploadBrokeOff.loss("the file was replaced before the server had taken all of it");
        let outbox = Outbox::open(self.delivery);
        let id = half_sent.unwrap_or_else(|| outbox.create(self.session.clone(), jiff::Timestamp::now()));
        self.finish_incomplete(&outbox, id, loss)
    }

    /// Deletes the sessions, or ends them as partial if the token may not delete. Those worth another try stay listed.
    fn withdraw(&self, half_sent: &mut Vec<SessionId>) {
        let client = &self.delivery.client;
        let message = "the upload broke off; a later session may hold the whole file";
        half_sent.retain(|&id| {
            let finish = Finish::because(DiagnosticCode::UploadBrokeOff.loss(message));
            client.delete(&id.to_string()).is_err()
                && Request::Finish { id, finish }
                    .send::<IgnoredAny>(client, &[])
                    .is_err_and(|error| error.is_transient())
        });
    }
}
