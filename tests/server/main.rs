//! Tests of the real `tracedock` binary, through HTTP. Each runs on SQLite and on Postgres unless it says otherwise.

mod access;
mod across;
mod client_commands;
mod client_outages;
mod client_run;
mod connections;
mod durability;
mod exports;
mod flamegraphs;
mod gate;
mod harness;
mod live;
mod profiles;
mod queries;
mod sessions;
mod streams;
mod timeline;
mod tracy_endings;
mod tracy_events;
mod tracy_finding;
mod uploads;
