//! Runs a converting tool, and masks and compresses what it prints.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::{NamedTempFile, TempPath};
use tracedock_client::delivery::{MaskingWriter, Secrets};

#[derive(Clone, Copy)]
pub struct Runner<'a> {
    pub secrets: &'a Secrets,
    pub is_interrupted: &'a dyn Fn() -> bool,
}

pub struct Finished<T> {
    pub status: ExitStatus,
    /// The last lines of its standard error, as one.
    pub errors: String,
    pub output: TempPath,
    pub has_secrets: bool,
    /// What the function that copied the output returned.
    pub copied: T,
}

impl<T> Finished<T> {
    pub fn failure(&self, tool: &str) -> io::Error {
        io::Error::other(format!("{tool} failed ({}): {}", self.status, self.errors))
    }
}

/// `copy` moves the tool's output to the file.
pub fn run<T: Send>(
    command: &mut Command,
    Runner { secrets, is_interrupted }: Runner,
    copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<T> + Send,
) -> io::Result<Finished<T>> {
    let mut errors = tempfile::tempfile()?;
    let output = NamedTempFile::new()?;
    // At Ctrl-C `perf script` stops early and still exits with 0, so the terminal's signals must not reach it.
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(errors.try_clone()?);
    let mut child = command.spawn().map_err(|error| {
        io::Error::new(error.kind(), format!("cannot run {}: {error}", command.get_program().display()))
    })?;
    let printed = child.stdout.take().expect("the output is piped");
    let (status, copied) = std::thread::scope(|scope| {
        let copier = scope.spawn(|| compress(printed, output.as_file(), secrets, copy));
        (wait(&mut child, is_interrupted), copier.join().expect("copying does not panic"))
    });
    let status = status?;
    let (copied, has_secrets) =
        copied.map_err(|error| io::Error::other(format!("cannot write a temporary file (TMPDIR): {error}")))?;
    Ok(Finished { status, errors: last_lines(&mut errors)?, output: output.into_temp_path(), has_secrets, copied })
}

/// Also says whether a secret was masked.
fn compress<T>(
    printed: ChildStdout,
    file: &File,
    secrets: &Secrets,
    copy: impl FnOnce(&mut dyn BufRead, &mut dyn Write) -> io::Result<T>,
) -> io::Result<(T, bool)> {
    let mut encoder = zstd::Encoder::new(file, zstd::DEFAULT_COMPRESSION_LEVEL)?;
    let mut masking = MaskingWriter::new(secrets, &mut encoder);
    let copied = copy(&mut BufReader::with_capacity(64 << 10, printed), &mut masking)?;
    let has_secrets = masking.finish()?;
    encoder.finish()?;
    Ok((copied, has_secrets))
}

fn wait(child: &mut Child, is_interrupted: &dyn Fn() -> bool) -> io::Result<ExitStatus> {
    while !is_interrupted() {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    kill_process_group(Pid::from_child(child), Signal::KILL)?;
    child.wait()?;
    Err(io::Error::other("the conversion was interrupted"))
}

fn last_lines(file: &mut File) -> io::Result<String> {
    const MAX_BYTES: u64 = 2048;
    const MAX_LINES: usize = 4;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_BYTES)))?;
    let mut tail = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut tail)?;
    let tail = String::from_utf8_lossy(&tail);
    let lines: Vec<_> = tail.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    Ok(lines[lines.len().saturating_sub(MAX_LINES)..].join(" "))
}
