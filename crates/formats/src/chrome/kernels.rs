//! The GPU kernels in a trace of PyTorch's profiler, Kineto.

use serde_json::Value;
use tracedock_model::{Dispatch, SiteId, TrackId};

use super::event::Event;

/// The dispatch that a complete event (`X`) stands for, if it is a kernel's.
pub fn dispatch(event: &Event, track: TrackId, site: SiteId) -> Option<Dispatch> {
    // Older releases write `Kernel`.
    if !event.category.eq_ignore_ascii_case(b"kernel") {
        return None;
    }
    let args = event.args.to_map();
    // Other tools use the category for what an operating system does.
    if !args.contains_key("correlation") {
        return None;
    }
    let sizes = |key: &str| args.get(key)?.as_array()?.iter().map(Value::as_i64).collect::<Option<Vec<_>>>();
    let workgroup = sizes("block").unwrap_or_default();
    // CUDA's grid counts blocks. On ROCm, whose kernels have a `kind`, it is the launch's argument, and that counts
    // blocks or work items according to the call.
    let blocks = sizes("grid").filter(|grid| !args.contains_key("kind") && grid.len() == workgroup.len());
    let grid = blocks.iter().flatten().zip(&workgroup).map(|(blocks, items)| blocks.saturating_mul(*items)).collect();
    Some(Dispatch {
        site,
        track: Some(track),
        start_ns: event.time_ns,
        duration_ns: event.duration_ns.filter(|&duration_ns| duration_ns >= 0),
        grid,
        workgroup,
        counters: Vec::new(),
        attributes: event.args.clone(),
    })
}
