//! OTLP's requests (<https://opentelemetry.io/docs/specs/otlp/>), as protobuf or JSON.

mod json;
mod json_scalars;
mod parts;
mod profiles;
mod raw;
mod traces;
mod values;

pub use profiles::{PROFILES_VERSION, read_profiles};
pub use traces::read;

const FORMAT: &str = "otlp";
const UNKNOWN_SERVICE: &str = "unknown_service";
