//! The bodies of the fuzz targets. A finding is a panic, a hang or too much memory; refusing an input is none.
//!
//! The parsers are private to the main package, so their source is included here, under the same module names.

#![allow(dead_code, unused_imports, reason = "the included modules also hold what only the server uses")]

#[path = "../../src"]
mod product {
    pub mod error;
    pub mod formats;
    pub mod limits;
    pub mod model;
    pub mod spill;
    #[path = "formats/testing.rs"]
    pub mod testing;
    pub mod wire;

    /// Without the two modules that use a socket.
    pub mod tracy {
        mod decoder;
        mod ending;
        mod framing;
        mod gpu;
        mod greeting;
        mod intervals;
        mod locks;
        mod memory;
        mod messages;
        mod names;
        mod output;
        mod plots;
        mod protocol;
        mod queries;
        mod runs;
        mod stacks;
        #[path = "../../fuzz/src/tracy_stream.rs"]
        pub mod stream;
        pub mod vocabulary;
        mod waits;
        mod zones;
    }

    // `testing` looks for these in its parent.
    use formats::{Export, ExportOptions, Format, Outcome, ReadError, read_files, read_stream};
}

pub mod requests;
mod sink;
pub mod tracy_container;
pub mod uploads;

use std::sync::LazyLock;

pub use product::tracy::stream as tracy_stream;
use product::{error, formats, limits, model, spill, testing, tracy, wire};

/// So far below the fuzzer's own limit on memory that passing that one means a limit was not applied.
fn small_limits() -> limits::Limits {
    static LIMITS: LazyLock<limits::Limits> = LazyLock::new(|| limits::Limits {
        max_inflated_size: 2 << 20,
        max_batch_size: 256 << 10,
        max_record_size: 256 << 10,
        max_reader_memory: 4 << 20,
        max_name_length: 4 << 10,
        max_depth: 200,
        max_sites: 2000,
        max_archive_members: 20,
        ..Default::default()
    });
    LIMITS.clone()
}

/// Cuts an input that stands for several things. `scripts/fuzz` joins seeds with the same separator.
fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    const SEPARATOR: &[u8] = b"\n~~\n";
    let mut start = 0;
    memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]).map(move |end| {
        let part = &input[start..end];
        start = end + SEPARATOR.len();
        part
    })
}
