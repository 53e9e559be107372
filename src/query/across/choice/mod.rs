//! What every answer across sessions must decide: which sessions, which metric, and which names match.

pub mod baseline;
pub mod cut_short;
pub mod gather;
pub mod measure;
pub mod span_names;
