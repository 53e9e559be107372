//! Tests that cover several formats.

mod clocks;
mod damage;
mod encodings;
mod stack_exports;
