//! Values in Postgres's text and binary forms.

mod numeric;
mod read;
mod time;
mod write;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::DataType;
pub use read::read;
pub use write::{Values, with_length};

use crate::error::Result;

/// Fails where Arrow's own `cast` would give a null.
fn strict_cast(values: &dyn Array, kind: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(values, kind, &CastOptions { safe: false, ..Default::default() })?)
}
