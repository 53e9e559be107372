//! Tests that cover several formats.

mod clocks;
mod damage;
mod stack_exports;
