//! The regression gate, budgets and the figures that they share with trends.

mod budgets;
mod commands;
mod frames;
pub mod game;
mod medians;
mod memory;
mod samples;
mod spread;
mod trends;

use serde_json::Value;

use crate::across::id;
use crate::harness::Api;

const MAIN: &str = r#"{branch="main"}"#;

fn check(server: &Api, session: &str, query: &str) -> Value {
    server.get(&format!("check?session={}&baseline={MAIN}&{query}", id(session)))
}

/// The first item of that name.
#[track_caller]
fn item<'a>(gate: &'a Value, name: &str) -> &'a Value {
    gate["items"].as_array().unwrap().iter().find(|item| item["name"] == name).unwrap_or_else(|| panic!("{gate}"))
}
