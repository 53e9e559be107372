//! Starts real servers on fresh databases and talks to them.

pub mod browser;
pub mod commands;
mod database;
mod http;
pub mod pprof;
pub mod provider;
mod proxy;
pub mod pyroscope;
mod server;
pub mod sql_wire;
pub mod tracy;

use std::time::{Duration, Instant};

pub use database::{Database, Postgres, on_both_databases};
pub use http::{Api, Reply};
pub use proxy::Proxy;
pub use server::Server;
pub use tracedock_model::wire::proto;

/// A path within the repository.
pub fn path(relative: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// Runs `scripts/tool`, which installs an outside program if it must, and gives the path that it printed.
pub fn tool(arguments: &[&str]) -> std::path::PathBuf {
    let output = std::process::Command::new(path("scripts/tool")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Runs `test` against a fresh server on each database.
pub fn on_both(test: impl Fn(&Server)) {
    on_both_databases(|database| test(&Server::start(database, &[])));
}

/// Polls until `probe` gives something. The deadline is only there so that a broken test ends.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// One field of each item, as a JSON array.
pub fn column(items: &[serde_json::Value], field: &str) -> serde_json::Value {
    items.iter().map(|item| item[field].clone()).collect()
}

/// Asserts that `actual` has every field that `expected` has, with the same value, at any depth.
#[track_caller]
pub fn assert_has(actual: &serde_json::Value, expected: serde_json::Value) {
    fn has(actual: &serde_json::Value, expected: &serde_json::Value) -> bool {
        use serde_json::Value::{Array, Object};
        match (actual, expected) {
            (Object(actual), Object(expected)) => {
                expected.iter().all(|(key, value)| actual.get(key).is_some_and(|got| has(got, value)))
            }
            (Array(actual), Array(expected)) => {
                actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| has(a, e))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected:#}\nwithin {actual:#}");
}

/// A small seeded generator (splitmix64), so that a failure repeats.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        (1..items.len()).rev().for_each(|index| items.swap(index, self.below(index + 1)));
    }
}
