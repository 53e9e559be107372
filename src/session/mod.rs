//! The rules of a session's life, as plain functions of its record. `ingest` applies them inside its commits.

pub mod keeping;
pub mod lifecycle;
pub mod naming;
pub mod retention;
pub mod schedule;
