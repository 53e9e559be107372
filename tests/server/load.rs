//! Concurrent senders that note what they were told, and the audit of a server against their notes.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use reqwest::blocking::RequestBuilder;
use serde_json::{Value, json};

use crate::harness::{Api, Random, Reply, assert_has, wait_for};
use crate::uploads::trace;

const BATCH_SPANS: usize = 50;

enum Note {
    Stream {
        batches: usize,
    },
    /// Without an idempotency key it is sent once, and may get no answer.
    Upload {
        spans: usize,
        is_acknowledged: bool,
    },
}

pub struct Load {
    api: Api,
    seed: u64,
    acknowledged: AtomicUsize,
    is_over: AtomicBool,
}

/// What was sent, by the name of its session.
pub struct Notes(BTreeMap<String, Note>);

/// Ends the senders also when the faults panic.
struct Over<'a>(&'a AtomicBool);

impl Drop for Over<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Load {
    /// Sends streams and uploads for as long as `faults` runs.
    pub fn during(api: &Api, seed: u64, faults: impl FnOnce(&Self)) -> Notes {
        let load = &Self { api: api.clone(), seed, acknowledged: 0.into(), is_over: false.into() };
        std::thread::scope(|scope| {
            let senders: Vec<_> = (0..6).map(|sender| scope.spawn(move || load.send(sender))).collect();
            let over = Over(&load.is_over);
            faults(load);
            load.wait_for_a_moment(&mut Random(seed));
            drop(over);
            Notes(senders.into_iter().flat_map(|sender| sender.join().unwrap()).collect())
        })
    }

    /// Returns at a random moment when requests are succeeding.
    pub fn wait_for_a_moment(&self, random: &mut Random) {
        let wanted = self.acknowledged.load(Ordering::Relaxed) + 6 + random.below(20);
        wait_for("acknowledgements", || (self.acknowledged.load(Ordering::Relaxed) >= wanted).then_some(()));
        std::thread::sleep(Duration::from_micros(random.below(20_000) as u64));
    }

    fn send(&self, sender: u64) -> Vec<(String, Note)> {
        let mut random = Random(self.seed * 100 + sender);
        let mut notes = Vec::new();
        while !self.is_over.load(Ordering::Relaxed) {
            let name = format!("{sender}-{}", notes.len());
            let note = match sender {
                0 | 1 => self.upload(&name, 1 + random.below(4000), sender == 0),
                _ => self.stream(&name, 1 + random.below(12), &mut random),
            };
            notes.push((name, note));
        }
        notes
    }

    fn upload(&self, name: &str, spans: usize, has_key: bool) -> Note {
        let request = self.api.request("POST", &format!("uploads?name={name}")).body(trace(spans));
        if has_key {
            self.insist(request.header("idempotency-key", name));
            return Note::Upload { spans, is_acknowledged: true };
        }
        let is_acknowledged = self.attempt(request).is_some();
        if !is_acknowledged {
            self.insist(self.api.request("GET", "/readyz"));
        }
        Note::Upload { spans, is_acknowledged }
    }

    fn stream(&self, name: &str, batches: usize, random: &mut Random) -> Note {
        let id = uuid::Uuid::new_v4();
        self.insist(self.api.request("POST", "sessions").json(&json!({"id": id, "name": name})));
        let mut numbers: Vec<_> = (0..batches).collect();
        random.shuffle(&mut numbers);
        for number in numbers {
            let span = |span| json!({"name": format!("{number:02}"), "start_ns": (number * BATCH_SPANS + span) * 10, "duration_ns": 3});
            let batch = json!({"spans": (0..BATCH_SPANS).map(span).collect::<Vec<_>>()});
            self.insist(self.api.request("PUT", &format!("sessions/{id}/batches/{number}")).json(&batch));
        }
        self.insist(self.api.request("POST", &format!("sessions/{id}/finish")).json(&json!({"batches": batches})));
        Note::Stream { batches }
    }

    /// What was acknowledged is never sent again, so a retry cannot hide its loss.
    fn insist(&self, request: RequestBuilder) {
        wait_for("a server to answer", || self.attempt(request.try_clone().unwrap()));
    }

    fn attempt(&self, request: RequestBuilder) -> Option<()> {
        // A connection each, so that a proxy spreads the requests.
        let reply = Reply::try_from(request.header("connection", "close")).ok()?;
        assert!([200, 201, 429, 503].contains(&reply.status), "{}", reply.text());
        (reply.status < 300).then(|| _ = self.acknowledged.fetch_add(1, Ordering::Relaxed))
    }
}

impl Notes {
    /// Asserts that all that was acknowledged is there exactly once, and that nothing short is called complete.
    pub fn audit(mut self, api: &Api) {
        wait_for("every session to end", || api.items("sessions?state=live").is_empty().then_some(()));
        for session in api.items("sessions") {
            let note = self.0.remove(session["name"].as_str().unwrap());
            let path = Api::path_of(&session);
            // From the summary, and from the blocks.
            let stats = ["", "&from_ns=0"].map(|query| json!(api.items(&format!("{path}/stats?sort=name{query}"))));
            match note.unwrap_or_else(|| panic!("a session is doubled: {session}")) {
                Note::Stream { batches } => {
                    assert_has(&session, json!({"state": "complete", "counts": {"spans": batches * BATCH_SPANS}}));
                    let row = |number| json!({"name": format!("{number:02}"), "count": BATCH_SPANS, "total_ns": 3 * BATCH_SPANS});
                    stats.iter().for_each(|stats| assert_has(stats, (0..batches).map(row).collect()));
                }
                Note::Upload { spans, is_acknowledged } => {
                    let count = |stats: &Value| -> u64 {
                        stats.as_array().unwrap().iter().map(|row| row["count"].as_u64().unwrap()).sum()
                    };
                    let stored = session["counts"]["spans"].as_u64().unwrap();
                    assert_eq!(stats.each_ref().map(count), [stored; 2], "{session}");
                    if is_acknowledged || session["state"] == "complete" {
                        assert_has(&session, json!({"state": "complete", "counts": {"spans": spans}}));
                        assert!(api.fetch(&format!("{path}/download")).text() == trace(spans), "{session}");
                    } else {
                        assert!(stored <= spans as u64, "{session}");
                        assert_has(&session["diagnostics"][0], json!({"data_lost": true}));
                    }
                }
            }
        }
        for (name, note) in self.0 {
            assert!(matches!(note, Note::Upload { is_acknowledged: false, .. }), "session {name} is lost");
        }
    }
}
