//! Sends a recording part by part, as `tracedock run` does.

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::harness::{Api, Database, proto, wait_for};
use crate::retention::noise;

pub const MS: i64 = 1_000_000;

/// A part in which nothing ends.
pub fn quiet() -> proto::Batch {
    let site = |(name, id): (&str, u32)| proto::Site { id, name: name.to_owned(), ..Default::default() };
    proto::Batch {
        self_contained: true,
        tracks: vec![proto::Track::default()],
        sites: ["Frame", "update", "lock"].into_iter().zip(0..).map(site).collect(),
        messages: vec![proto::Message { time_ns: Some(0), text: "alive".to_owned(), ..Default::default() }],
        duration_ns: Some(1000 * MS),
        ..Default::default()
    }
}

/// A part with one frame and one span, both of this length.
pub fn frame(milliseconds: i64) -> proto::Batch {
    let duration_ns = Some(milliseconds * MS);
    proto::Batch {
        intervals: vec![proto::Interval { start_ns: 1, duration_ns, ..Default::default() }],
        span_rows: vec![proto::Span { site: 1, start_ns: Some(1), duration_ns, ..Default::default() }],
        ..quiet()
    }
}

/// A part that takes about three quarters of `bytes` to store.
pub fn heavy(milliseconds: i64, bytes: usize) -> proto::Batch {
    let mut batch = frame(milliseconds);
    batch.messages[0].text = noise(1, bytes);
    batch
}

/// Waits until every part that has ended is judged, which is also after all that follows from it.
pub fn wait_until_judged(database: &Database) {
    let unjudged = || database.sql("SELECT count(*) FROM sessions WHERE standing = 'unjudged'");
    wait_for("the parts to be judged", || (unjudged() == 0).then_some(()));
}

pub struct Recording {
    pub api: Api,
    pub id: Uuid,
    pub name: String,
    /// `keep_seconds` and `keep_if`.
    rules: Value,
    paths: BTreeMap<u32, String>,
    /// The number of the part that is being sent.
    pub live: u32,
}

impl Recording {
    pub fn new(api: &Api, rules: Value) -> Self {
        let id = Uuid::new_v4();
        Self { api: api.clone(), id, name: id.to_string(), rules, paths: BTreeMap::new(), live: 0 }
    }

    /// The part's `sessions/ID`. It creates the part the first time.
    pub fn path(&mut self, number: u32) -> String {
        let create = || {
            let mut part = self.rules.clone();
            part["recording_id"] = json!(self.id);
            part["number"] = json!(number);
            let started_at = jiff::Timestamp::from_second(1_700_000_000 + i64::from(number)).unwrap();
            let id = (number == 0).then_some(self.id);
            self.api.create(json!({"id": id, "name": self.name, "started_at": started_at, "part": part}))
        };
        self.paths.entry(number).or_insert_with(create).clone()
    }

    pub fn fill(&mut self, number: u32, batch: &proto::Batch) {
        let path = self.path(number);
        self.api.put_batch(&path, 0, batch.encode_to_vec());
    }

    pub fn finish(&mut self, number: u32, body: Value) {
        let path = self.path(number);
        self.api.send("POST", &format!("{path}/finish"), body.to_string()).expect(200);
    }

    /// Sends a part for each batch, and leaves an empty live one.
    pub fn add(&mut self, batches: impl IntoIterator<Item = proto::Batch>) {
        for batch in batches {
            self.fill(self.live, &batch);
            self.path(self.live + 1);
            self.finish(self.live, json!({"cut": true}));
            self.live += 1;
        }
    }

    pub fn add_frames(&mut self, milliseconds: &[i64]) {
        self.add(milliseconds.iter().copied().map(frame));
    }

    /// Fills the live part, and finishes it as the last.
    pub fn end(&mut self, body: Value) {
        self.fill(self.live, &frame(10));
        self.finish(self.live, body);
    }

    /// The parts that exist, in order.
    pub fn parts(&self) -> Vec<Value> {
        let mut parts = self.api.items(&format!("sessions?selector={{recording_id=\"{}\"}}", self.id));
        parts.retain(|part| self.paths.values().any(|path| *path == Api::path_of(part)));
        parts.sort_by_key(|part| part["part"]["number"].as_u64());
        parts
    }

    /// Each part's number, with its label `kept` if it has one, as in `1:before_keep_if 2:keep_if 7 8`.
    pub fn outline(&self) -> String {
        let describe = |part: &Value| match part["labels"]["kept"].as_str() {
            Some(reason) => format!("{}:{reason}", part["part"]["number"]),
            None => part["part"]["number"].to_string(),
        };
        self.parts().iter().map(describe).collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn assert_outline(&self, database: &Database, expected: &str) {
        wait_until_judged(database);
        assert_eq!(self.outline(), expected);
    }

    #[track_caller]
    pub fn wait_for_outline(&self, expected: &str) {
        wait_for(expected, || (self.outline() == expected).then_some(()));
    }

    /// The messages of the diagnostics with this code, on all the parts.
    pub fn messages(&self, code: &str) -> Vec<String> {
        let parts = self.parts();
        let diagnostics = parts.iter().flat_map(|part| part["diagnostics"].as_array().unwrap());
        diagnostics.filter(|one| one["code"] == code).map(|one| one["message"].as_str().unwrap().to_owned()).collect()
    }
}
