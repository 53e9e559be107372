//! The second tier: the real server against heavy outside programs, which `scripts/tool` installs on first use.

mod agents;
mod blob_store;
mod call_graphs;
mod deployment;
mod drilldown;
mod exports;
mod go;
mod grafana;
#[allow(dead_code, unused_imports, reason = "the first tier uses the rest of it")]
#[path = "../server/harness/mod.rs"]
mod harness;
mod java;
mod json_profilers;
mod oidc_provider;
mod otlp;
mod profilers;
mod programs;
mod run_finds;
mod scrape;
mod seaweed;
mod spark;
mod sql;
mod sql_wire;
mod web;
