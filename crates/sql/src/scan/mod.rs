//! Reading a table: which sessions and blocks a statement needs, and the threads that read them.

mod catalog;
mod filters;
mod plan;
mod queue;
mod tasks;
mod wanted_sessions;

pub use catalog::{CATALOG, SCHEMA, catalogs, name_the_tables};
