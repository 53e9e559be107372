//! A made-up frame loop with exact times, so that every figure has one right value.

use prost::Message;
use serde_json::{Value, json};

use crate::harness::Api;

pub const US: i64 = 1000;

/// A frame is `update` (`physics`, `ai` and `poll`), 20 calls of `draw` within `render`, and a sleep.
#[derive(Clone, Copy)]
pub struct Game {
    pub frames: i64,
    pub physics_us: i64,
    pub poll_us: i64,
    pub sleep_us: i64,
    pub stray_draws: i64,
    /// A zone's name and time, taken out of the sleep.
    pub extra: Option<(&'static str, i64)>,
    /// In every nth frame `ai` takes 20 ms.
    pub hitch_every: i64,
    pub physics_name: &'static str,
    /// In each frame.
    pub leaked_bytes: i64,
    pub scratch_bytes: i64,
    /// The last frame's `physics` and its wait for the lock never end.
    pub hangs: bool,
}

pub const GAME: Game = Game {
    frames: 100,
    physics_us: 200,
    poll_us: 2,
    sleep_us: 1558,
    stray_draws: 0,
    extra: None,
    hitch_every: i64::MAX,
    physics_name: "physics",
    leaked_bytes: 100,
    scratch_bytes: 1 << 20,
    hangs: false,
};

#[derive(Message)]
struct Batch {
    #[prost(bool, tag = 1)]
    self_contained: bool,
    #[prost(message, repeated, tag = 3)]
    sites: Vec<Named>,
    #[prost(message, repeated, tag = 4)]
    counters: Vec<Named>,
    #[prost(message, repeated, tag = 11)]
    intervals: Vec<Interval>,
    #[prost(message, repeated, tag = 12)]
    allocations: Vec<Allocation>,
}

#[derive(Message)]
struct Named {
    #[prost(uint32, tag = 1)]
    id: u32,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(string, tag = 3)]
    unit: String,
}

#[derive(Message)]
struct Interval {
    /// 0 for a frame and 1 for a lock's wait. The site has the same number.
    #[prost(uint32, tag = 1)]
    kind: u32,
    #[prost(uint32, tag = 2)]
    site: u32,
    #[prost(sint64, tag = 4)]
    start_ns: i64,
    #[prost(int64, optional, tag = 5)]
    duration_ns: Option<i64>,
}

#[derive(Message)]
struct Allocation {
    #[prost(uint64, tag = 4)]
    address: u64,
    #[prost(int64, tag = 5)]
    bytes: i64,
    #[prost(bool, tag = 6)]
    is_free: bool,
}

#[derive(Default)]
struct Thread {
    now_ns: i64,
    spans: Vec<Value>,
}

impl Thread {
    fn zone(&mut self, name: &str, body: impl FnOnce(&mut Self)) {
        let start_ns = self.now_ns;
        body(self);
        self.spans.push(json!({"name": name, "start_ns": start_ns, "duration_ns": self.now_ns - start_ns}));
    }

    fn work(&mut self, name: &str, time_us: i64) {
        self.zone(name, |thread| thread.now_ns += time_us * US);
    }
}

impl Game {
    pub fn record(self, server: &Api, branch: &str) -> String {
        let named = |id, name: &str, unit: &str| Named { id, name: name.to_owned(), unit: unit.to_owned() };
        let sites = vec![named(0, "Frame", ""), named(1, "assets", "")];
        let mut batch = Batch {
            self_contained: true,
            sites,
            counters: vec![named(0, "memory.default", "bytes")],
            ..Batch::default()
        };
        let mut thread = Thread::default();
        for frame in 1..=self.frames {
            let start_ns = thread.now_ns;
            self.play(&mut thread, frame);
            batch.intervals.push(Interval { kind: 0, site: 0, start_ns, duration_ns: Some(thread.now_ns - start_ns) });
            batch.intervals.push(Interval { kind: 1, site: 1, start_ns, duration_ns: Some(10) });
            batch.allocations.push(Allocation { address: frame as u64, bytes: self.leaked_bytes, is_free: false });
        }
        batch.allocations.extend([false, true].map(|is_free| Allocation {
            address: 0,
            bytes: self.scratch_bytes,
            is_free,
        }));
        if self.hangs {
            thread.spans.extend(["update", "physics"].map(|name| {
                thread.now_ns += 1;
                json!({"name": name, "start_ns": thread.now_ns, "open": true})
            }));
            batch.intervals.push(Interval { kind: 1, site: 1, start_ns: thread.now_ns, duration_ns: None });
            thread.now_ns += 100_000 * US;
        }
        let peak = self.frames * self.leaked_bytes + self.scratch_bytes;
        let size = json!({"name": "memory.default", "unit": "bytes", "time_ns": thread.now_ns, "value": peak});

        let session = server.create(json!({"labels": {"branch": branch}}));
        server.put_batch(&session, 0, batch.encode_to_vec());
        server.put_batch(&session, 1, json!({"spans": thread.spans, "counters": [size]}).to_string());
        assert_eq!(server.finish(&session, 2)["state"], "complete");
        session
    }

    fn play(self, thread: &mut Thread, frame: i64) {
        thread.zone("update", |thread| {
            thread.work(self.physics_name, self.physics_us);
            thread.work("ai", if frame % self.hitch_every == 0 { 20_000 } else { 40 });
            thread.work("poll", self.poll_us);
        });
        thread.zone("render", |thread| (0..20).for_each(|_| thread.work("draw", 10)));
        (0..self.stray_draws).for_each(|_| thread.work("draw", 10));
        if let Some((name, time_us)) = self.extra {
            thread.work(name, time_us);
            thread.now_ns -= time_us * US;
        }
        thread.now_ns += self.sleep_us * US;
    }
}
