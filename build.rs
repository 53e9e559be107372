//! Generates the Rust types of Pyroscope's API. protox does the parsing, so no `protoc` is needed.

use std::path::PathBuf;

use protox::prost_reflect::{FieldDescriptor, Kind};

const SCHEMA_FOLDER: &str = "src/api/compat/schema";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // `src/api/web.rs` builds the folder `web/` into the binary. The compiler notices a change to a file that it has
    // already included, but not a new file, so Cargo is told to watch the whole folder.
    println!("cargo::rerun-if-changed=web");
    println!("cargo::rerun-if-changed={SCHEMA_FOLDER}");

    let mut compiler = protox::Compiler::new([SCHEMA_FOLDER])?;
    compiler.include_source_info(true).open_files(["requests.proto", "responses.proto"])?;
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out.join("descriptors.bin"), compiler.encode_file_descriptor_set())?;

    // A response writes itself as JSON, since by reflection a large one would take dozens of times its size in memory.
    let mut config = prost_build::Config::new();
    let responses = compiler.descriptor_pool().get_file_by_name("responses.proto").ok_or("no responses.proto")?;
    for message in responses.messages() {
        config.message_attribute(format!(".{}", message.full_name()), "#[derive(serde::Serialize)]");
        for field in message.fields() {
            config.field_attribute(format!(".{}", field.full_name()), json_attribute(&field));
        }
    }
    Ok(config.enable_type_names().compile_fds(compiler.file_descriptor_set())?)
}

/// Protobuf's JSON mapping for the kinds of field that responses have: <https://protobuf.dev/programming-guides/json/>.
fn json_attribute(field: &FieldDescriptor) -> String {
    let writer = match field.kind() {
        Kind::Int64 | Kind::Uint64 if field.is_list() => r#", serialize_with = "as_strings""#,
        Kind::Int64 | Kind::Uint64 => r#", serialize_with = "as_string""#,
        Kind::Bool | Kind::Double | Kind::String | Kind::Message(_) => "",
        other => panic!("{} is a {other:?}, which has no JSON form here", field.full_name()),
    };
    format!(r#"#[serde(rename = "{}", skip_serializing_if = "is_default"{writer})]"#, field.json_name())
}
