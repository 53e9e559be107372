//! The bodies of the fuzz targets. A panic, a hang or too much memory is a finding. Refusing an input is not.

pub mod requests;
mod sink;
pub mod tracy_container;
pub mod tracy_stream;
pub mod uploads;

use std::sync::LazyLock;

use tracedock_model::limits::Limits;

/// These limits are far below the fuzzer's own limit on memory, so reaching that means that one was not applied.
fn small_limits() -> Limits {
    static LIMITS: LazyLock<Limits> = LazyLock::new(|| Limits {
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

/// Splits an input that stands for several files or frames. `scripts/fuzz` joins seeds with the same separator.
fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    const SEPARATOR: &[u8] = b"\n~~\n";
    let mut start = 0;
    memchr::memmem::find_iter(input, SEPARATOR).chain([input.len()]).map(move |end| {
        let part = &input[start..end];
        start = end + SEPARATOR.len();
        part
    })
}
