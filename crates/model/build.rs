//! Generates the Rust types of the batch schema. protox does the parsing, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(["tracedock/v1/batch.proto"], ["proto"])?;
    Ok(prost_build::Config::new().compile_fds(files)?)
}
