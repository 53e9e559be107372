//! Tar archives.

use std::cell::Cell;
use std::io::{self, Read};

use tar::EntryType;
use tracedock_model::DiagnosticCode;

use super::{Unpacker, label, member_name};
use crate::Input;

/// How much may be read between two members. The `tar` crate holds long names and extended headers in memory, whatever
/// size they claim.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn unpack(input: &mut Input, unpacker: &mut Unpacker) -> io::Result<()> {
    let label = label(input);
    let bytes_left = Cell::new(MAX_HEADER_BYTES);
    let has_ended = Cell::new(false);
    let mut archive = tar::Archive::new(BoundedReader { input, bytes_left: &bytes_left, has_ended: &has_ended });
    let mut fault = None;
    let mut last_name = None;
    for entry in archive.entries()? {
        let mut entry = match entry {
            Ok(entry) if !unpacker.has_stopped() => entry,
            result => {
                fault = result.err();
                break;
            }
        };
        bytes_left.set(u64::MAX);
        let name = member_name(&entry.path_bytes());
        match entry.header().entry_type() {
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse if !name.ends_with('/') => {
                let member = unpacker.copy(&mut entry)?;
                unpacker.add_member(name.clone(), member)?;
            }
            EntryType::Symlink => {
                let message = format!("{name}: it is a link, and links are not followed");
                unpacker.recorder.report(DiagnosticCode::UnknownFile.warning(message));
            }
            _ => {}
        }
        bytes_left.set(MAX_HEADER_BYTES);
        last_name = Some(name);
    }

    // A whole archive ends with a block of zeros, so reading it never meets the end of the input.
    let place = last_name.map_or_else(|| "before its first file".to_owned(), |name| format!("in or after {name}"));
    let offset = input.offset();
    if has_ended.get() {
        unpacker.report_loss(DiagnosticCode::Truncated, format!("{label} is cut short at byte {offset}, {place}"));
    } else if let Some(error) = fault {
        unpacker.report_loss(
            DiagnosticCode::UnreadableData,
            format!("{label} is damaged at byte {offset}, {place}: {error}"),
        );
    }
    Ok(())
}

/// Fails once `bytes_left` is spent, and notes the input's end. The cells stay usable while the archive owns it.
struct BoundedReader<'a> {
    input: &'a mut Input,
    bytes_left: &'a Cell<u64>,
    has_ended: &'a Cell<bool>,
}

impl Read for BoundedReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.input.read(out)?;
        self.has_ended.set(self.has_ended.get() || bytes == 0 && !out.is_empty());
        let left = self.bytes_left.get().checked_sub(bytes as u64);
        self.bytes_left.set(left.ok_or_else(|| io::Error::other("a header is larger than 1 MiB"))?);
        Ok(bytes)
    }
}
