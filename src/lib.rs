//! Tracedock, a profiling capture server. `docs/architecture.md` describes how the modules fit together.

mod access;
mod api;
pub mod cli;
pub mod client;
mod crypto;
mod error;
mod formats;
mod ingest;
mod limits;
mod metrics;
mod model;
mod query;
mod server;
mod spill;
mod store;
mod tracy;
mod wire;

/// Property tests run the same cases every time, so that a failure repeats.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(8470), failure_persistence: None, ..Config::default() }
}
