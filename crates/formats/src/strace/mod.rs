//! Logs of `strace`, with any mix of options and with the program's output among the lines.

mod clock;
mod line;
mod log;
mod program_output;
mod summary_table;
mod tasks;
#[cfg(test)]
mod tests;

use line::Body;
use log::Log;
use tasks::task_of_file;

use crate::common::upload;
use crate::{Format, Head, Input, ReadError, Recorder, UploadedFile};

pub const NAME: &str = "strace";

pub struct Strace;

impl Format for Strace {
    fn name(&self) -> &'static str {
        NAME
    }

    /// A log has no header, and may follow a prompt or a page of other text.
    fn recognises(&self, head: &Head) -> bool {
        /// In a file of more lines than this, a single line that looks like strace's is taken for chance.
        const FEW_LINES: usize = 20;
        // An archive or a database may hold a log without being one.
        if head.bytes.iter().take(512).any(|&byte| byte == 0) {
            return false;
        }
        let text = String::from_utf8_lossy(head.bytes);
        let text = line::plain(&text);
        let lines = || text.split(['\n', '\r']).filter(|line| !line.is_empty());
        let needed = if lines().nth(FEW_LINES).is_some() { 2 } else { 1 };
        lines().filter(|line| is_from_strace(line)).take(needed).count() == needed
            || lines().any(|line| summary_table::Columns::from_header(line).is_some())
    }

    fn read(&self, input: &mut Input, recorder: &Recorder) -> Result<(), ReadError> {
        let mut log = Log::new(recorder);
        log.read(input);
        log.finish(1);
        Ok(())
    }

    /// `-ff` writes a file for each task. Parents have the lower ids, and name their children's processes.
    fn read_run(&self, files: &[UploadedFile], recorder: &Recorder) -> Result<(), ReadError> {
        let mut files = files.to_vec();
        files.sort_by_key(|file| task_of_file(file.name()));
        let mut log = Log::new(recorder);
        upload::read_each_on_one_clock(&files, recorder, |input| {
            log.read(input);
            Ok(())
        })?;
        log.finish(files.len());
        Ok(())
    }
}

fn is_from_strace(text: &str) -> bool {
    let Some(entry) = line::entry(text) else { return line::notice(text).is_some() };
    match entry.body {
        Body::Call { name, rest, .. } => {
            line::is_syscall(name) && (entry.style.is_marked || entry.task.is_some() || line::ending(rest).is_some())
        }
        Body::Signal(_) | Body::Exit(_) => true,
    }
}
