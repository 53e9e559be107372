//! Streaming events from a program's own code.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};
use tracedock_model::SessionId;

use crate::delivery::retry::{PATIENCE, retry};
use crate::{Client, Error, Finish, NewSession, Request, Session};

/// Some events, in any order. Times are nanoseconds since the stream began.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Batch {
    spans: Vec<Value>,
    messages: Vec<Value>,
    counters: Vec<Value>,
}

impl Batch {
    /// With no events.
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
/// After two minutes without one the server calls it partial, until it is [finished](Self::finish) after all.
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
        let create = Request::Create { id, session: session.clone(), format: None, started_at: Timestamp::now() };
        retry(PATIENCE, || create.send(self, &[]))?;
        Ok(Stream { client: self.clone(), id, batches: 0 })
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
        retry(PATIENCE, || request.send(&self.client, &body)).map(drop)
    }

    /// Ends the session.
    pub fn finish(self) -> Result<Session, Error> {
        let request =
            Request::Finish { id: self.id, finish: Finish { batches: Some(self.batches), ..Finish::default() } };
        Session::from_answer(&retry(PATIENCE, || request.send(&self.client, &[]))?)
    }
}
