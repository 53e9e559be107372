//! Streams events and uploads files from a program's own code. These calls retry, and have no spool.

use std::io;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tracedock_model::SessionId;

use crate::delivery::files::{LocalFile, Upload};
use crate::delivery::request::{Finish, Request};
use crate::delivery::retry::retry;
use crate::{Client, Error, NewSession, Session};

const RETRY_TIME: Duration = Duration::from_secs(30);

/// Some events, in any order. Times are nanoseconds since the stream began.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Batch {
    spans: Vec<Value>,
    messages: Vec<Value>,
    counters: Vec<Value>,
}

impl Batch {
    /// A batch with no events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a completed span. A track is a thread or a queue, and spans on one nest by their times.
    pub fn span(&mut self, track: &str, name: &str, start_ns: i64, duration_ns: i64) -> &mut Self {
        self.spans.push(json!({"track": track, "name": name, "start_ns": start_ns, "duration_ns": duration_ns}));
        self
    }

    /// Adds a message.
    pub fn message(&mut self, track: &str, text: &str, time_ns: i64) -> &mut Self {
        self.messages.push(json!({"track": track, "text": text, "time_ns": time_ns}));
        self
    }

    /// Adds a point to a counter. The value must be finite.
    pub fn counter(&mut self, name: &str, value: f64, time_ns: i64) -> &mut Self {
        self.counters.push(json!({"name": name, "value": value, "time_ns": time_ns}));
        self
    }
}

/// A live session that takes batches.
///
/// After two minutes without a batch the server marks it partial. [Finishing](Self::finish) it later undoes that.
#[derive(Debug)]
pub struct Stream {
    client: Client,
    id: SessionId,
    batches: u64,
}

impl Client {
    /// Creates a live session that begins now.
    pub fn stream(&self, session: &NewSession) -> Result<Stream, Error> {
        let id = SessionId::random();
        self.send_with_retries::<IgnoredAny>(&Request::create_now(id, session), &[])?;
        Ok(Stream { client: self.clone(), id, batches: 0 })
    }

    /// Uploads the files of one run as one session. A folder stands for the files below it.
    ///
    /// A damaged file gives a session that is [partial](crate::State::Partial), and only one with nothing readable
    /// gives an error.
    pub fn upload(&self, session: &NewSession, paths: &[impl AsRef<Path>]) -> Result<Session, Error> {
        let files = paths.iter().flat_map(|path| LocalFile::walk(path.as_ref())).collect::<io::Result<_>>()?;
        self.send_with_retries(&Request::Upload { session: session.clone(), upload: Upload::new(files, None) }, &[])
    }

    fn send_with_retries<T: DeserializeOwned>(&self, request: &Request, body: &[u8]) -> Result<T, Error> {
        retry(RETRY_TIME, || request.send(self, body))
    }
}

impl Stream {
    /// The session's id. It can be queried already.
    pub fn id(&self) -> String {
        self.id.to_string()
    }

    /// Sends a [`Batch`], or anything else that serializes as a JSON batch, and returns once it is durable.
    ///
    /// After an error the stream can go on. Unless the batch did arrive, the session will be partial.
    pub fn send(&mut self, batch: &impl Serialize) -> Result<(), Error> {
        let request = Request::Batch { id: self.id, number: self.batches };
        self.batches += 1;
        let body =
            serde_json::to_vec(batch).map_err(|error| Error::Invalid(format!("the batch is not JSON: {error}")))?;
        self.client.send_with_retries::<IgnoredAny>(&request, &body).map(drop)
    }

    /// Ends the session.
    pub fn finish(self) -> Result<Session, Error> {
        let finish = Finish { batches: Some(self.batches), ..Finish::default() };
        self.client.send_with_retries(&Request::Finish { id: self.id, finish }, &[])
    }
}
