//! What the readers and writers of several formats share.

pub mod call_graph;
pub mod csv;
pub mod events;
pub mod input;
pub mod json;
pub mod numbers;
pub mod protobuf;
pub mod recorder;
pub mod upload;
