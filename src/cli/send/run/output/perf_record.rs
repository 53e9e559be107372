//! Keeps `perf record` writing perf.data. With no `-o`, it writes its recording to standard output if that is a pipe,
//! and the output that a run records is one.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::cli::send::run::command_line;

const MAX_SCRIPT_BYTES: u64 = 256 << 10;
const MAX_SCRIPTS: usize = 16;

/// Gives `perf record` its default as an option, where the command's own words have it. A later `-o` overrides that.
pub fn name_output(command: &[OsString]) -> Vec<OsString> {
    let mut command = command.to_vec();
    if let Some(at) = command.windows(2).position(|pair| Path::new(&pair[0]).ends_with("perf") && pair[1] == "record") {
        command.splice(at + 2..at + 2, ["-o".into(), "perf.data".into()]);
    }
    command
}

/// Whether a script of the command has a `perf record` with no `-o`. It must then get a socket in place of the pipe.
///
/// Other commands keep the pipe, since a socket cannot be opened again as `/dev/stdout`.
pub fn is_in_script(command: &[String]) -> bool {
    let words = command_line::flatten(command);
    let files = words.iter().filter(|word| Path::new(word).is_file()).take(MAX_SCRIPTS);
    command.iter().any(|word| lacks_output(word))
        || files.filter_map(|path| script(path)).any(|text| lacks_output(&text))
}

fn script(path: &str) -> Option<String> {
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(MAX_SCRIPT_BYTES).read_to_end(&mut bytes).ok()?;
    (bytes.starts_with(b"#!") || path.ends_with(".sh")).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

fn lacks_output(script: &str) -> bool {
    // The options end at `--`, or at what ends the command.
    static RECORD: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)(?i:\bperf)[}"]* +record\b(.*?)(?: -- |[;&|]|$)"#).expect("the expression is valid")
    });
    let is_output = |word: &str| word.starts_with("-o") || word.starts_with("--output");
    RECORD.captures_iter(script).any(|found| !found[1].split(' ').any(is_output))
}
