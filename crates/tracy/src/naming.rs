//! What Tracy's clients call things. A saved `.tracy` file has the same words, and must give the same session.

const GPU_APIS: [&str; 11] =
    ["GPU", "OpenGL", "Vulkan", "OpenCL", "Direct3D 12", "Direct3D 11", "Metal", "GPU", "CUDA", "ROCm", "WebGPU"];

/// For a context that the program has not named.
pub fn gpu_context_name(api: u8, number: u64) -> String {
    format!("{} context {number}", GPU_APIS.get(usize::from(api)).unwrap_or(&GPU_APIS[0]))
}

/// A frame's file or image, unless the client could not resolve it.
pub fn known(text: &str) -> Option<&str> {
    (!["", "[unknown]", "[unresolved]", "[error]"].contains(&text)).then_some(text)
}

/// Without debug information a function is named like `main + 47`, which would split it into many.
pub fn frame_name(function: &str, address: u64) -> String {
    let offset = function.rsplit_once(" + ").filter(|(_, offset)| offset.parse::<i64>().is_ok());
    known(offset.map_or(function, |(function, _)| function)).map_or_else(|| format!("{address:#x}"), str::to_owned)
}
