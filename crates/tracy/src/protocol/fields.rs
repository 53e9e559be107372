//! Reads the fields of an item.

use super::items::{Delta, Tail};

/// Reads packed little-endian fields in order. The caller has checked the length; a read past it gives 0.
pub struct Fields<'a>(pub &'a [u8]);

macro_rules! readers {
    ($($type:ident)*) => {$(
        #[inline]
        pub fn $type(&mut self) -> $type {
            $type::from_le_bytes(self.array())
        }
    )*};
}

impl<'a> Fields<'a> {
    readers!(u8 u16 u32 i32 u64 i64 f32 f64);

    #[inline]
    fn array<const N: usize>(&mut self) -> [u8; N] {
        self.bytes(N).and_then(|bytes| bytes.try_into().ok()).unwrap_or([0; N])
    }

    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    /// Reads a length and that many bytes. Returns `None` if the input ends first.
    pub fn tail(&mut self, tail: Tail) -> Option<&'a [u8]> {
        let length = match tail {
            Tail::None => 0,
            Tail::U8 => Fields(self.bytes(1)?).u8().into(),
            Tail::U16 => Fields(self.bytes(2)?).u16().into(),
            Tail::U16Plus256 => usize::from(Fields(self.bytes(2)?).u16()) + 256,
            Tail::U32 => Fields(self.bytes(4)?).u32() as usize,
        };
        self.bytes(length)
    }

    #[inline]
    pub fn delta(&mut self, delta: Delta) -> i64 {
        let written = match delta {
            Delta::U16 => self.u16().into(),
            Delta::U32 => self.u32().into(),
            Delta::Plain | Delta::Wide => self.i64(),
        };
        if written < 0 { written } else { written.wrapping_add(delta.bias()) }
    }

    /// Reads the bytes blue, green and red as `#rrggbb`.
    pub fn color(&mut self) -> String {
        let [blue, green, red] = self.array();
        format!("#{red:02x}{green:02x}{blue:02x}")
    }

    /// Text up to a NUL, which is passed over, or to the end.
    pub fn c_string(&mut self) -> String {
        let end = memchr::memchr(0, self.0).unwrap_or(self.0.len());
        let string = text(&self.0[..end]);
        self.0 = self.0.get(end + 1..).unwrap_or_default();
        string
    }
}

/// A client's text need not be UTF-8.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
