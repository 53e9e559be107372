//! The rules for asking that a capture be cut into parts.

use tracedock_model::RecordingOptions;

use crate::error::{Code, Result};

/// An error names the field.
pub fn check_options(options: &RecordingOptions) -> Result<()> {
    let allowed = RecordingOptions::ROTATE_SECONDS;
    if let Some(seconds) = options.rotate_seconds.filter(|seconds| !allowed.contains(seconds)) {
        let (least, most) = allowed.into_inner();
        return Err(
            Code::InvalidRequest.with(format!("rotate_seconds is {seconds}, and must be from {least} to {most}"))
        );
    }
    Ok(())
}
