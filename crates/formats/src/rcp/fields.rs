//! The settings, names and sizes that RCP's traces and tables write alike.

use crate::Recorder;

/// Keeps one `key=value` line of a file's header. Only known keys are taken: `EnvVar` lines may hold secrets.
pub fn record_setting(line: &str, recorder: &Recorder) {
    let Some((key, value)) = line.split_once('=') else { return };
    let key = match key.trim_start_matches('#').trim() {
        "ProfilerVersion" => "profiler_version",
        "Application" => "program",
        "ApplicationArgs" => "arguments",
        "WorkingDirectory" => "working_directory",
        "OS Version" => "os",
        "DisplayName" => "display_name",
        "API" => "api",
        "UserTimer" => "user_timer",
        "CLExcludedAPIs" | "HSAExcludedAPIs" => "excluded_calls",
        _ => return,
    };
    if !value.trim().is_empty() {
        recorder.set_metadata(key, value.trim());
    }
}

pub fn unescape(name: &str) -> String {
    name.replace("&nbsp;", " ").replace("&comma;", ",")
}

/// The dimensions in `{4096,1}`, `{ 4096 1 1}` or `{128; 1; 1}`, and none for `NULL`.
pub fn dimensions(text: &str) -> Vec<i64> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).take(3).collect()
}
