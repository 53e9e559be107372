//! The blob store, which holds blocks in S3 in place of the database.

pub mod bucket;
mod names;
mod offload;
