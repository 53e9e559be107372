//! Unpacks the archives of a run into temporary files. A member's name is a label and never becomes a path.

mod tar;
#[cfg(test)]
mod tests;
mod zip;

use std::fs::File;
use std::io::{self, Read, Write};
use std::rc::Rc;

use tempfile::{NamedTempFile, TempPath};
use tracedock_model::DiagnosticCode;
use tracedock_model::limits::LimitExceeded;

use crate::common::input::{FileProgress, UploadState};
use crate::{Input, Recorder};

/// How many archives may be inside each other. CI services wrap an artifact in a zip even if it is an archive already.
const MAX_NESTING: usize = 2;
const MAX_NAME_BYTES: usize = 1024;
const TAR_MAGIC: std::ops::Range<usize> = 257..262;

#[derive(Clone, Copy)]
pub enum Archive {
    Tar,
    Zip,
}

impl Archive {
    pub fn of(head: &[u8]) -> Option<Self> {
        if head.starts_with(zip::MEMBER) || head.starts_with(zip::END) {
            return Some(Self::Zip);
        }
        // A tar header has a NUL before its magic. Text that happens to say "mustard" at that offset has none.
        (head.get(TAR_MAGIC) == Some(b"ustar") && head[..TAR_MAGIC.start].contains(&0)).then_some(Self::Tar)
    }
}

/// Gathers the files of a run. Past a limit it stops the recorder.
///
/// The archives, what is unpacked from them and what readers inflate from that are each held to the limit on the
/// inflated size. They are the same bytes three times over, so they are not added up.
pub struct Unpacker<'a> {
    recorder: &'a Recorder,
    pub files: Vec<(Option<String>, TempPath)>,
    /// What could not be unpacked. Each has been reported as a loss.
    pub faults: Vec<String>,
    archive_state: Rc<UploadState>,
    unpacked_bytes: u64,
    members: usize,
    nesting: usize,
}

/// A member that has been copied out.
struct Member {
    file: NamedTempFile,
    bytes: u64,
    /// Why the copy stopped early.
    error: Option<io::Error>,
}

impl<'a> Unpacker<'a> {
    pub fn new(recorder: &'a Recorder) -> Self {
        let archive_state = Rc::default();
        Self { recorder, files: vec![], faults: vec![], archive_state, unpacked_bytes: 0, members: 0, nesting: 0 }
    }

    /// Adds a file, or its members if it is an archive.
    pub fn add_file(&mut self, name: Option<String>, path: TempPath) -> io::Result<()> {
        if name.as_deref().is_some_and(is_file_manager_data) {
            return Ok(());
        }
        let file = File::open(&path)?;
        let bytes = file.metadata()?.len();
        let mut input =
            Input::open(name.clone(), Box::new(file), self.recorder, FileProgress::within(&self.archive_state))?;
        match Archive::of(input.peek(TAR_MAGIC.end)) {
            Some(_) if self.nesting == MAX_NESTING => {
                let message = format!("{} is an archive inside {MAX_NESTING} others", label(&input));
                self.report_loss(DiagnosticCode::UnreadableData, message);
            }
            Some(archive) => {
                // The members of an inner archive count in place of the archive itself.
                if self.nesting > 0 {
                    self.unpacked_bytes = self.unpacked_bytes.saturating_sub(bytes);
                }
                self.add_archive(archive, &mut input)?;
            }
            None => self.files.push((name, path)),
        }
        Ok(())
    }

    pub fn add_archive(&mut self, archive: Archive, input: &mut Input) -> io::Result<()> {
        self.nesting += 1;
        match archive {
            Archive::Tar => tar::unpack(input, self)?,
            Archive::Zip => zip::unpack(input, self)?,
        }
        self.nesting -= 1;
        // Reading on to the end verifies the checksum of any compression around the archive.
        io::copy(input, &mut io::sink()).map(drop)
    }

    /// Copies a member's bytes to a temporary file. Only a failure of that file is an error.
    fn copy(&mut self, content: &mut dyn Read) -> io::Result<Member> {
        let mut member = Member { file: NamedTempFile::new()?, bytes: 0, error: None };
        let limit = self.recorder.limits().max_inflated_size;
        let mut buffer = vec![0; 64 << 10];
        while !self.has_stopped() {
            match content.read(&mut buffer) {
                Ok(0) => break,
                Ok(bytes) => {
                    member.file.write_all(&buffer[..bytes])?;
                    member.bytes += bytes as u64;
                    self.unpacked_bytes += bytes as u64;
                }
                Err(error) => {
                    member.error = Some(error);
                    break;
                }
            }
            if self.unpacked_bytes > limit {
                self.recorder.stop(LimitExceeded::bytes("the upload's inflated size", limit, "max-inflated-size"));
            }
        }
        Ok(member)
    }

    fn add_member(&mut self, name: String, member: Member) -> io::Result<()> {
        let limit = self.recorder.limits().max_archive_members;
        self.members += 1;
        if self.members > limit {
            let what = "the number of files in the archive";
            self.recorder.stop(LimitExceeded::count(what, limit as u64, "max-archive-members"));
        }
        self.add_file(Some(name), member.file.into_temp_path())
    }

    fn report_loss(&mut self, code: DiagnosticCode, message: String) {
        self.recorder.report(code.loss(&message));
        if self.faults.len() < 5 {
            self.faults.push(message);
        }
    }

    fn has_stopped(&self) -> bool {
        self.recorder.stopped().is_some()
    }
}

fn label(archive: &Input) -> String {
    archive.name().unwrap_or("the archive").to_owned()
}

fn member_name(bytes: &[u8]) -> String {
    let bytes = bytes.strip_prefix(b"./").unwrap_or(bytes);
    // A name that is too long keeps its end, which says the most.
    String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MAX_NAME_BYTES)..]).replace('\0', "")
}

/// Whether the file is one that file managers leave in folders and archives.
fn is_file_manager_data(name: &str) -> bool {
    let mut parts = name.rsplit(['/', '\\']);
    let file = parts.next().unwrap_or_default();
    file.starts_with("._")
        || [".DS_Store", "Thumbs.db", "desktop.ini"].contains(&file)
        || parts.any(|folder| folder == "__MACOSX")
}
