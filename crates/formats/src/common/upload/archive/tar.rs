//! Tar archives.

use std::cell::Cell;
use std::io::{self, Read};

use tar::EntryType;
use tracedock_model::DiagnosticCode::{Truncated, UnknownFile, UnreadableData};

use super::{Unpacker, label, member_name};
use crate::Input;
use crate::common::input::read_with;

/// How much may be read between two members. The `tar` crate holds long names and extended headers in memory, whatever
/// size they claim.
const MAX_HEADER_BYTES: u64 = 1 << 20;

pub fn unpack(input: &mut Input, unpacker: &mut Unpacker) -> io::Result<()> {
    let label = label(input);
    let bytes_left = Cell::new(MAX_HEADER_BYTES);
    let mut has_ended = false;
    let mut archive = tar::Archive::new(read_with(|out| {
        let bytes = input.read(out)?;
        has_ended |= bytes == 0 && !out.is_empty();
        let left = bytes_left.get().checked_sub(bytes as u64);
        bytes_left.set(left.ok_or_else(|| io::Error::other("a header is larger than 1 MiB"))?);
        Ok(bytes)
    }));
    let mut fault = None;
    let mut place = "before its first file".to_owned();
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
                unpacker.recorder.report(UnknownFile.warning(message));
            }
            _ => {}
        }
        bytes_left.set(MAX_HEADER_BYTES);
        place = format!("in or after {name}");
    }
    drop(archive);

    // A whole archive ends with a block of zeros, so reading it never meets the end of the input.
    let offset = input.offset();
    if has_ended {
        unpacker.report_loss(Truncated, format!("{label} is cut short at byte {offset}, {place}"));
    } else if let Some(error) = fault {
        unpacker.report_loss(UnreadableData, format!("{label} is damaged at byte {offset}, {place}: {error}"));
    }
    Ok(())
}
