//! perf.data, as the text of `perf script`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;

use super::{Conversion, tool};

pub fn convert(path: &Path, programs: &[PathBuf], runner: tool::Runner) -> io::Result<Conversion> {
    let perf = programs.iter().find(|program| program.ends_with("perf")).map_or(Path::new("perf"), PathBuf::as_path);
    let mut command = Command::new(perf);
    // The path is absolute, so it cannot be taken for an option or for the `-` of standard input.
    command.args(["script", "--header", "--ns", "--show-lost-events", "-F", "+pid", "-i"]);
    command.arg(folder_of(path).unwrap_or(path));
    let finished = tool::run(&mut command, runner, copy_samples).map_err(|error| match error.kind() {
        ErrorKind::NotFound => io::Error::other(format!("{error}; install perf, and put it on the PATH")),
        _ => error,
    })?;
    if !finished.status.success() {
        return Err(finished.failure("`perf script`"));
    }
    if finished.copied.is_empty() {
        let cause = if finished.errors.is_empty() { "let the program run longer" } else { &finished.errors };
        return Err(io::Error::other(format!("`perf script` found no samples in it: {cause}")));
    }
    let loss = is_cut_stream(path)?.then(|| "ends within a record, so its last samples are missing".to_owned());
    Ok(Conversion { mark: time_in(&finished.copied), path: finished.output, has_secrets: finished.has_secrets, loss })
}

/// Whether the file is in the form that perf writes to a pipe, and is cut. That form states no size, and `perf script`
/// exits with 0 regardless.
fn is_cut_stream(path: &Path) -> io::Result<bool> {
    const HEADER: &[u8] = b"PERFILE2\x10\0\0\0\0\0\0\0";
    /// These records are followed by data, whose size is their first field.
    const TRACING_DATA: u32 = 66;
    const AUXTRACE: u32 = 71;
    if super::head(path, HEADER.len()) != HEADER {
        return Ok(false);
    }
    let mut file = BufReader::with_capacity(1 << 20, File::open(path)?);
    let mut left = file.get_ref().metadata()?.len();
    let mut skipped = HEADER.len() as u64;
    while skipped < left {
        file.seek_relative(skipped as i64)?;
        left -= skipped;
        // A record begins with its type, two bytes of flags and its size.
        let mut start = [0; 16];
        let count = left.min(16) as usize;
        file.read_exact(&mut start[..count])?;
        file.seek_relative(-(count as i64))?;
        let [a, b, c, d, _, _, size_low, size_high, field @ ..] = start;
        let field = u64::from_le_bytes(field);
        let data_bytes = match u32::from_le_bytes([a, b, c, d]) {
            TRACING_DATA => field & u64::from(u32::MAX),
            AUXTRACE => field,
            _ => 0,
        };
        skipped = u64::from(u16::from_le_bytes([size_low, size_high])).max(8).saturating_add(data_bytes);
    }
    Ok(skipped > left)
}

/// Copies the samples, and returns the first line of them.
///
/// The header has the command line, which may hold secrets. Only its line that gives the time of day is kept.
fn copy_samples(text: &mut dyn BufRead, out: &mut dyn Write) -> io::Result<String> {
    const HEADER_RULE: &[u8] = b"# ========\n";
    let mut line = Vec::new();
    let mut is_in_header = false;
    while text.read_until(b'\n', &mut line)? > 0 {
        // An argument with a line break goes on in a line that has no `#`.
        is_in_header ^= line == HEADER_RULE;
        if line.starts_with(b"# reference time: ") {
            out.write_all(&line)?;
        } else if !is_in_header && !line.starts_with(b"#") {
            out.write_all(&line)?;
            io::copy(text, out)?;
            break;
        }
        line.clear();
    }
    Ok(String::from_utf8_lossy(&line).into_owned())
}

/// A sample's time to the microsecond, as `perf script` prints it with any options.
fn time_in(line: &str) -> Option<String> {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"( \d+\.\d{6})\d{3}:").expect("the expression is valid"));
    Some(TIME.captures(line)?[1].to_owned())
}

/// `perf record --threads` writes a folder, with the header in `data` and the samples in `data.0`, `data.1` and so on.
fn folder_of(path: &Path) -> Option<&Path> {
    path.parent().filter(|folder| path.ends_with("data") && folder.join("data.0").is_file())
}

/// Whether the file holds the samples of such a folder, which are converted with its header.
pub fn is_part_of_folder(path: &Path) -> bool {
    let is_numbered = path.extension().and_then(|ending| ending.to_str()?.parse::<u32>().ok()).is_some();
    let header = path.with_extension("");
    is_numbered && folder_of(&header).is_some() && super::head(&header, 8) == b"PERFILE2"
}
