//! Generates what the main package's `build.rs` does, for the modules that are included from there.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../proto");
    let files = protox::compile(["tracedock/v1/batch.proto"], ["../proto"])?;
    Ok(prost_build::Config::new().compile_fds(files)?)
}
