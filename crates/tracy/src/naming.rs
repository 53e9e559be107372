//! Names for what a Tracy program leaves unnamed. A live capture and a saved `.tracy` file must give the same ones.

use serde_json::{Map, Value};

pub const DEFAULT_FRAME_SET: &str = "Frame";
pub const CPU_COUNTER: &str = "CPU usage";
/// The counter of a memory pool is named by this prefix and the pool's name.
pub const POOL_PREFIX: &str = "memory.";
pub const DEFAULT_POOL: &str = "default";
/// The unit of each of Tracy's plot formats, by its number.
pub const PLOT_UNITS: [&str; 4] = ["", "bytes", "percent", "watt"];

const GPU_APIS: [&str; 11] =
    ["GPU", "OpenGL", "Vulkan", "OpenCL", "Direct3D 12", "Direct3D 11", "Metal", "GPU", "CUDA", "ROCm", "WebGPU"];

/// Parses the `Key: value` lines with which a client describes its machine.
pub fn host_facts(host_info: &str) -> Map<String, Value> {
    let facts = host_info.lines().filter_map(|line| line.split_once(": "));
    facts.map(|(key, value)| (key.to_owned(), value.into())).collect()
}

/// Names a GPU context that the program has not named.
pub fn gpu_context_name(api: u8, number: u64) -> String {
    format!("{} context {number}", GPU_APIS.get(usize::from(api)).unwrap_or(&GPU_APIS[0]))
}

/// Returns a frame's function, file or image, unless it is a placeholder for one that the client could not resolve.
pub fn known(text: &str) -> Option<&str> {
    (!["", "[unknown]", "[unresolved]", "[error]"].contains(&text)).then_some(text)
}

/// Without debug information a function is named like `main + 47`, which would split it into many.
pub fn frame_name(function: &str, address: u64) -> String {
    let offset = function.rsplit_once(" + ").filter(|(_, offset)| offset.parse::<i64>().is_ok());
    known(offset.map_or(function, |(function, _)| function)).map_or_else(|| format!("{address:#x}"), str::to_owned)
}
