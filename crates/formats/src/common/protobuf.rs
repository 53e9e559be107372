//! Walks and writes the protobuf wire format without a schema (<https://protobuf.dev/programming-guides/encoding/>).
//!
//! Generated code needs a whole, valid message and copies it. The readers need to borrow from the input, to keep the
//! fields that precede damage, and to say at which byte the damage is.

/// A tag and a length take at most this many bytes.
pub const MAX_HEADER_BYTES: usize = 2 * MAX_VARINT_BYTES;
const MAX_VARINT_BYTES: usize = 10;
const MAX_FIELD_NUMBER: u64 = (1 << 29) - 1;

const VARINT: u8 = 0;
const FIXED64: u8 = 1;
const BYTES: u8 = 2;
const FIXED32: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WireError {
    #[error("the bytes stop inside a field")]
    Truncated,
    #[error("a varint is longer than {MAX_VARINT_BYTES} bytes")]
    LongVarint,
    /// The wire types of groups, 3 and 4, count as invalid, because no format that Tracedock reads has groups.
    #[error("wire type {0} is invalid")]
    WireType(u8),
    #[error("field number {0} is invalid")]
    FieldNumber(u64),
}

/// A field's value. `int32` and `int64` are varints in two's complement, so `as i64` gives their sign.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Varint(u64),
    Fixed64(u64),
    /// A string, a message or packed numbers.
    Bytes(&'a [u8]),
    Fixed32(u32),
}

impl Value<'_> {
    /// Visits what one occurrence of a repeated varint field holds, packed or not.
    pub fn each_varint(self, mut visit: impl FnMut(u64)) -> Result<(), WireError> {
        match self {
            Self::Varint(value) => visit(value),
            Self::Bytes(mut packed) => {
                while !packed.is_empty() {
                    visit(take_varint(&mut packed)?);
                }
            }
            Self::Fixed64(_) | Self::Fixed32(_) => {}
        }
        Ok(())
    }

    /// Visits what one occurrence of a repeated `fixed64` or `double` field holds, packed or not.
    pub fn each_fixed64(self, mut visit: impl FnMut(u64)) -> Result<(), WireError> {
        match self {
            Self::Fixed64(value) => visit(value),
            Self::Bytes(mut packed) => {
                while !packed.is_empty() {
                    visit(u64::from_le_bytes(take_array(&mut packed)?));
                }
            }
            Self::Varint(_) | Self::Fixed32(_) => {}
        }
        Ok(())
    }
}

/// The fields of a message, as numbers and values. The first error is the last item.
pub fn fields(message: &[u8]) -> Fields<'_> {
    Fields { rest: message, offset: 0 }
}

#[derive(Clone)]
pub struct Fields<'a> {
    rest: &'a [u8],
    offset: usize,
}

impl Fields<'_> {
    /// The offset of the next field or, after an error, of the field that failed.
    pub fn offset(&self) -> usize {
        self.offset
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<(u32, Value<'a>), WireError>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let bytes_before = self.rest.len();
        if bytes_before == 0 {
            return None;
        }
        let field = take_field(&mut self.rest);
        match field {
            Ok(_) => self.offset += bytes_before - self.rest.len(),
            Err(_) => self.rest = &[],
        }
        Some(field)
    }
}

/// Returns the varint fields of `message` that have these numbers. A field that is absent is 0.
pub fn varints<const N: usize>(message: &[u8], wanted: [u32; N]) -> Result<[u64; N], WireError> {
    let mut values = [0; N];
    for field in fields(message) {
        if let (number, Value::Varint(value)) = field?
            && let Some(index) = wanted.iter().position(|&wanted| wanted == number)
        {
            values[index] = value;
        }
    }
    Ok(values)
}

/// The whole size of the field that `bytes` starts with. Its first [`MAX_HEADER_BYTES`] are enough to tell.
pub fn field_size(bytes: &[u8]) -> Result<u64, WireError> {
    let mut rest = bytes;
    let payload_bytes = match take_tag(&mut rest)?.1 {
        VARINT => take_varint(&mut rest).map(|_| 0)?,
        FIXED64 => 8,
        BYTES => take_varint(&mut rest)?,
        FIXED32 => 4,
        other => return Err(WireError::WireType(other)),
    };
    Ok(payload_bytes.saturating_add((bytes.len() - rest.len()) as u64))
}

#[inline]
fn take_field<'a>(bytes: &mut &'a [u8]) -> Result<(u32, Value<'a>), WireError> {
    let (number, wire_type) = take_tag(bytes)?;
    let value = match wire_type {
        VARINT => Value::Varint(take_varint(bytes)?),
        FIXED64 => Value::Fixed64(u64::from_le_bytes(take_array(bytes)?)),
        BYTES => {
            let length = usize::try_from(take_varint(bytes)?).unwrap_or(usize::MAX);
            Value::Bytes(bytes.split_off(..length).ok_or(WireError::Truncated)?)
        }
        FIXED32 => Value::Fixed32(u32::from_le_bytes(take_array(bytes)?)),
        other => return Err(WireError::WireType(other)),
    };
    Ok((number, value))
}

#[inline]
fn take_tag(bytes: &mut &[u8]) -> Result<(u32, u8), WireError> {
    let tag = take_varint(bytes)?;
    match tag >> 3 {
        number @ 1..=MAX_FIELD_NUMBER => Ok((number as u32, tag as u8 & 7)),
        number => Err(WireError::FieldNumber(number)),
    }
}

/// Takes a varint off the front of `bytes`. Padded ones are valid: Perfetto writes every length in four bytes.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Result<u64, WireError> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(MAX_VARINT_BYTES).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Ok(value);
        }
    }
    Err(if bytes.len() < MAX_VARINT_BYTES { WireError::Truncated } else { WireError::LongVarint })
}

fn take_array<const N: usize>(bytes: &mut &[u8]) -> Result<[u8; N], WireError> {
    let (array, rest) = bytes.split_first_chunk().ok_or(WireError::Truncated)?;
    *bytes = rest;
    Ok(*array)
}

/// A message that is being written. Every field is written, also one with its default value.
#[derive(Clone, Debug, Default)]
pub struct Encoder(Vec<u8>);

impl Encoder {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn uint(&mut self, number: u32, value: u64) -> &mut Self {
        self.tag(number, VARINT).varint(value)
    }

    pub fn int(&mut self, number: u32, value: i64) -> &mut Self {
        self.uint(number, value as u64)
    }

    pub fn fixed64(&mut self, number: u32, value: u64) -> &mut Self {
        self.tag(number, FIXED64).0.extend(value.to_le_bytes());
        self
    }

    pub fn double(&mut self, number: u32, value: f64) -> &mut Self {
        self.fixed64(number, value.to_bits())
    }

    pub fn bytes(&mut self, number: u32, value: impl AsRef<[u8]>) -> &mut Self {
        let value = value.as_ref();
        self.tag(number, BYTES).varint(value.len() as u64).0.extend_from_slice(value);
        self
    }

    pub fn packed(&mut self, number: u32, values: impl IntoIterator<Item = u64>) -> &mut Self {
        self.message(number, |packed| values.into_iter().fold(packed, Self::varint))
    }

    pub fn message(&mut self, number: u32, fill: impl FnOnce(&mut Self) -> &mut Self) -> &mut Self {
        let start = self.tag(number, BYTES).0.len();
        let length = fill(self).0.len() - start;
        // The length is known only now, so it is appended and then moved ahead of the fields.
        self.varint(length as u64).0[start..].rotate_left(length);
        self
    }

    fn tag(&mut self, number: u32, wire_type: u8) -> &mut Self {
        self.varint(u64::from(number) << 3 | u64::from(wire_type))
    }

    fn varint(&mut self, mut value: u64) -> &mut Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_encoding_guides_examples_are_written_byte_for_byte() {
        let mut message = Encoder::default();
        message.message(3, |inner| inner.uint(1, 150)).bytes(2, "hi").packed(6, [3, 270, 86942]);
        assert_eq!(message.as_bytes(), b"\x1a\x03\x08\x96\x01\x12\x02hi\x32\x06\x03\x8e\x02\x9e\xa7\x05");
    }

    #[test]
    fn repeated_numbers_are_read_packed_or_not() {
        let mut message = Encoder::default();
        message.int(1, -2).packed(1, [7, u64::MAX]).fixed64(2, 5).bytes(2, 6u64.to_le_bytes());
        let mut numbers = Vec::new();
        for field in fields(message.as_bytes()) {
            match field.unwrap() {
                (1, value) => value.each_varint(|number| numbers.push(number as i64)).unwrap(),
                (_, value) => value.each_fixed64(|number| numbers.push(number as i64)).unwrap(),
            }
        }
        assert_eq!(numbers, [-2, 7, -1, 5, 6]);
    }

    #[test]
    fn damage_ends_the_walk_and_is_located() {
        for (damage, error) in [
            (&b"\x12\x05abc"[..], WireError::Truncated),
            (b"\x0e\x08\x01", WireError::WireType(6)),
            (b"\x00\x08\x01", WireError::FieldNumber(0)),
            (b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", WireError::LongVarint),
        ] {
            let message = [b"\x0d\x01\0\0\0", damage].concat();
            let mut walk = fields(&message);
            assert_eq!(walk.by_ref().collect::<Vec<_>>(), [Ok((1, Value::Fixed32(1))), Err(error)]);
            assert_eq!(walk.offset(), 5);
        }
    }

    proptest! {
        #![proptest_config(tracedock_model::testing::seeded(512))]

        #[test]
        fn a_header_foretells_how_far_the_walk_moves(bytes: Vec<u8>) {
            let mut walk = fields(&bytes);
            let size = field_size(&bytes[..bytes.len().min(MAX_HEADER_BYTES)]);
            match walk.next() {
                Some(Ok(_)) => prop_assert_eq!(size, Ok(walk.offset() as u64)),
                _ => prop_assert!(!size.is_ok_and(|size| size <= bytes.len() as u64)),
            }
        }
    }
}
