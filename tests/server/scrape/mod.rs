//! Scraping Go's `/debug/pprof`, from services whose answers the tests dictate.

mod commands;
mod failures;
mod figures;
mod fleets;
mod guards;
mod pace;
mod service;
mod targets;

use serde_json::{Value, json};
use service::Answer;

use crate::harness::pprof::{ALLOCATIONS, Profile};
use crate::harness::pyroscope::Select;
use crate::harness::{Api, Reply, wait_for};

const ALLOCATED: &str = "memory:alloc_space:bytes:space:bytes";

fn post(api: &Api, target: Value) -> Reply {
    api.send("POST", "scrape/targets", target.to_string())
}

/// Adds a target named `shop` that is scraped every second, and gives its path.
#[track_caller]
fn add(api: &Api, url: &str, profiles: &[&str]) -> String {
    let target = post(api, json!({"url": url, "name": "shop", "interval_seconds": 1, "profiles": profiles}));
    format!("scrape/targets/{}", target.expect(201)["id"].as_str().unwrap())
}

#[track_caller]
fn wait_for_target(api: &Api, what: &str, condition: impl Fn(&Value) -> bool) -> Value {
    wait_for(what, || api.items("scrape/targets").into_iter().find(&condition))
}

#[track_caller]
fn wait_for_failure(api: &Api, profile: &str, cause: &str) -> Value {
    let detail = |target: &Value| target["profile_status"][profile]["detail"].clone();
    wait_for_target(api, cause, |target| detail(target).as_str().is_some_and(|detail| detail.contains(cause)))
}

/// A heap profile in which `load` and `parse` have allocated so much. Its own time is in 1970.
fn heap(load: i64, parse: i64) -> Answer {
    Answer::profile(&Profile::new(ALLOCATIONS, 1, &[("main;load", load), ("main;parse", parse)]))
}

fn last_hour(profile_type: &str) -> Select {
    let now_ms = jiff::Timestamp::now().as_millisecond();
    Select::new(profile_type, r#"{service_name="shop"}"#, now_ms - 3_600_000, now_ms + 1000)
}

/// What Grafana's flame graph adds up to.
#[track_caller]
fn total(api: &Api, profile_type: &str) -> i64 {
    api.merged_stacks(&last_hour(profile_type)).values().sum()
}

/// Waits until the newest session's latest snapshot of a metric has this total, and gives the session.
#[track_caller]
fn wait_for_snapshot(api: &Api, metric: &str, expected: i64) -> Value {
    wait_for(&format!("{metric} to be {expected}"), || {
        let session = Api::path_of(api.items("sessions").first()?);
        let top = api.fetch(&format!("{session}/top?metric={metric}"));
        (top.status == 200 && top.expect(200)["total"] == expected).then(|| api.get(&session))
    })
}

fn has_diagnostic(session: &Value, code: &str) -> bool {
    session["diagnostics"].as_array().unwrap().iter().any(|diagnostic| diagnostic["code"] == code)
}
