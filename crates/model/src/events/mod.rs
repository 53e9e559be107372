//! The events of a session, and the batches that they travel in.

pub mod attributes;
pub mod batch;
#[macro_use]
pub mod block_columns;
#[macro_use]
mod counts;
#[macro_use]
pub mod event;
pub mod kinds;
mod repair;
pub mod table_row;
