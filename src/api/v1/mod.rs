//! Tracedock's own routes, under `/api/v1`.

pub mod access;
pub mod audit;
pub mod download;
pub mod grants;
pub mod ingest;
pub mod live;
pub mod login;
pub mod people;
pub mod projects;
pub mod query;
pub mod recordings;
pub mod sessions;
pub mod shares;
pub mod sql;
pub mod tokens;
