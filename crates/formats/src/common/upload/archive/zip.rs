//! Zip archives, read front to back by their local headers (PKWARE's APPNOTE, section 4.3).
//!
//! Zip libraries start from the directory at the end, which a cut archive lacks and which they hold in memory whole.

use std::io::{self, Read};

use bytes::Buf;
use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use tracedock_model::DiagnosticCode::{Truncated, UnreadableData};

use super::{Member, Unpacker, label, member_name};
use crate::Input;
use crate::common::input::read_with;

pub const MEMBER: &[u8] = b"PK\x03\x04";
pub const END: &[u8] = b"PK\x05\x06";
const DIRECTORY: &[u8] = b"PK\x01\x02";
const DESCRIPTOR: &[u8] = b"PK\x07\x08";

const FIXED_HEADER_BYTES: usize = 30;
const LONGEST_DESCRIPTOR_BYTES: usize = 24;
const ENCRYPTED: u16 = 1;
/// The checksum and sizes follow the data, since the writer could not seek.
const HAS_DESCRIPTOR: u16 = 1 << 3;
const STORED: u16 = 0;
const DEFLATED: u16 = 8;
const ZIP64_FIELD: u16 = 1;

struct Header {
    name: String,
    flags: u16,
    method: u16,
    crc: u32,
    packed_bytes: u64,
}

pub fn unpack(input: &mut Input, unpacker: &mut Unpacker) -> io::Result<()> {
    let label = label(input);
    let mut place = "before its first file".to_owned();
    while !unpacker.has_stopped() {
        let next = input.peek(4).get(..4).map(<[u8]>::to_vec);
        let offset = input.offset();
        let is_intact = match next.as_deref() {
            Some(DIRECTORY | END) => return Ok(()),
            Some(MEMBER) => {
                let Some(header) = take_header(input) else { break };
                place = format!("in or after {}", header.name);
                take_member(input, header, unpacker)?
            }
            Some(_) => {
                unpacker.report_loss(UnreadableData, format!("{label} is damaged at byte {offset}, {place}"));
                false
            }
            None => break,
        };
        if !is_intact {
            skip_to_header(input);
        }
    }
    let offset = input.offset() + input.buffered().len() as u64;
    unpacker.report_loss(Truncated, format!("{label} is cut short at byte {offset}, {place}"));
    Ok(())
}

fn take_header(input: &mut Input) -> Option<Header> {
    let mut fixed = input.peek(FIXED_HEADER_BYTES).get(6..FIXED_HEADER_BYTES)?;
    let flags = fixed.get_u16_le();
    let method = fixed.get_u16_le();
    let _modified = fixed.get_u32_le();
    let crc = fixed.get_u32_le();
    let packed_bytes = fixed.get_u32_le();
    let _bytes = fixed.get_u32_le();
    let name_bytes = usize::from(fixed.get_u16_le());
    let extra_bytes = usize::from(fixed.get_u16_le());
    let length = FIXED_HEADER_BYTES + name_bytes + extra_bytes;
    let (name, extra) = input.peek(length).get(FIXED_HEADER_BYTES..length)?.split_at(name_bytes);
    let packed_bytes = zip64_packed_bytes(extra).filter(|_| packed_bytes == u32::MAX).unwrap_or(packed_bytes.into());
    let header = Header { name: member_name(name), flags, method, crc, packed_bytes };
    input.consume(length);
    Some(header)
}

fn zip64_packed_bytes(mut extra: &[u8]) -> Option<u64> {
    loop {
        let id = extra.try_get_u16_le().ok()?;
        let length = extra.try_get_u16_le().ok()?;
        let (field, rest) = extra.split_at_checked(length.into())?;
        if id == ZIP64_FIELD {
            return field.get(8..)?.try_get_u64_le().ok();
        }
        extra = rest;
    }
}

/// Unpacks one member, and returns whether the input now stands at the next header.
fn take_member(input: &mut Input, header: Header, unpacker: &mut Unpacker) -> io::Result<bool> {
    let Header { name, flags, method, packed_bytes, .. } = header;
    let has_descriptor = flags & HAS_DESCRIPTOR != 0;
    if flags & ENCRYPTED != 0 || !matches!(method, STORED | DEFLATED) {
        let cause =
            if flags & ENCRYPTED != 0 { "encrypted".into() } else { format!("packed with zip method {method}") };
        unpacker.report_loss(UnreadableData, format!("{name} is {cause}; only plain and deflated files are read"));
        io::copy(&mut input.take(packed_bytes), &mut io::sink())?;
        return Ok(false);
    }

    let start = input.offset();
    let (member, crc) = match (method, has_descriptor) {
        (STORED, true) => copy(read_with(|out| read_until_descriptor(input, start, out)), unpacker)?,
        (_, true) => copy(DeflateDecoder::new(&mut *input), unpacker)?,
        // Some writers call an empty file deflated and write no stream for it.
        (DEFLATED, false) if packed_bytes > 0 => copy(DeflateDecoder::new(input.take(packed_bytes)), unpacker)?,
        (_, false) => copy(input.take(packed_bytes), unpacker)?,
    };
    let stated_crc = if has_descriptor { take_descriptor(input, start, member.bytes) } else { Some(header.crc) };
    let is_intact = member.error.is_none() && stated_crc == Some(crc);
    // Damage at the very end of the input is a cut, which the caller reports.
    if !is_intact && input.peek(LONGEST_DESCRIPTOR_BYTES).len() >= LONGEST_DESCRIPTOR_BYTES {
        let cause = member.error.as_ref().map_or_else(|| "its checksum is wrong".to_owned(), io::Error::to_string);
        unpacker.report_loss(UnreadableData, format!("{name} is damaged, so what it says may be wrong: {cause}"));
    }
    if !name.ends_with(['/', '\\']) {
        unpacker.add_member(name, member)?;
    }
    Ok(is_intact)
}

fn copy(content: impl Read, unpacker: &mut Unpacker) -> io::Result<(Member, u32)> {
    let mut content = CrcReader::new(content);
    Ok((unpacker.copy(&mut content)?, content.crc().sum()))
}

/// Consumes the descriptor after a member and returns its checksum. Its signature is optional and its sizes have 4 or 8
/// bytes, so the layout is the one that matches the sizes just read.
fn take_descriptor(input: &mut Input, start: u64, bytes: u64) -> Option<u32> {
    let packed_bytes = input.offset() - start;
    let all = input.peek(LONGEST_DESCRIPTOR_BYTES);
    let mut rest = all.strip_prefix(DESCRIPTOR).unwrap_or(all);
    let crc = rest.try_get_u32_le().ok()?;
    let rest = [8, 4].into_iter().find_map(|width| {
        rest.strip_prefix(&packed_bytes.to_le_bytes()[..width])?.strip_prefix(&bytes.to_le_bytes()[..width])
    })?;
    let length = all.len() - rest.len();
    input.consume(length);
    Some(crc)
}

fn skip_to_header(input: &mut Input) {
    loop {
        let bytes = input.peek(4);
        let found = bytes.windows(4).position(|signature| matches!(signature, MEMBER | DIRECTORY));
        let skipped = found.unwrap_or(bytes.len().saturating_sub(3));
        input.consume(skipped);
        if found.is_some() || skipped == 0 {
            return;
        }
    }
}

/// Reads from a stored member of unknown length. It ends at a descriptor that states the length read since `start`.
fn read_until_descriptor(input: &mut Input, start: u64, out: &mut [u8]) -> io::Result<usize> {
    let length = (input.offset() - start).to_le_bytes();
    let bytes = input.peek(LONGEST_DESCRIPTOR_BYTES);
    if bytes.starts_with(DESCRIPTOR) && bytes.get(8..12) == Some(&length[..4]) {
        return Ok(0);
    }
    // A signature that starts in the last three bytes cannot be seen yet.
    let window = &bytes[..bytes.len().min(out.len())];
    let next = memchr::memmem::find(window.get(1..).unwrap_or_default(), DESCRIPTOR);
    let safe = next.map_or(window.len().saturating_sub(3), |index| index + 1).max(1).min(out.len());
    input.read(&mut out[..safe])
}
