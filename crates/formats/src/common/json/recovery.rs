//! Finds the next record of a list after a damaged one, so that the damage costs only that record.

use super::{Json, Result, Source};

/// How many more bytes may be parsed again than were parsed once. It keeps a hostile file from taking quadratic time.
const SPARE_REWIND_BYTES: u64 = 1 << 20;

impl<S: Source> Json<'_, S> {
    /// Moves past white space and any number of commas, and shows the byte after them.
    #[inline]
    pub fn skip_separators(&mut self) -> Result<u8> {
        while self.peek_byte()? == b',' {
            self.position += 1;
        }
        self.peek_byte()
    }

    /// Runs `take` on the value that comes next. If it fails or gives `false`, the parser goes back to just inside the
    /// value, since an unbalanced quote or bracket swallows the start of the next record before it shows.
    #[inline]
    pub fn attempt(&mut self, take: impl FnOnce(&mut Self) -> Result<bool>) -> Result<bool> {
        self.peek_byte()?;
        self.rewind_to = Some(self.position);
        let result = take(self);
        if let Some(start) = self.rewind_to.take()
            && !matches!(result, Ok(true))
        {
            let rewound_bytes = self.rewound_bytes + (self.position - start) as u64;
            if self.position == start || rewound_bytes <= self.offset() + SPARE_REWIND_BYTES {
                self.position = start + 1;
                self.rewound_bytes = rewound_bytes;
            }
        }
        result
    }

    /// Moves to the next `{`, whatever comes before it.
    pub fn seek_object(&mut self) -> Result<()> {
        loop {
            let found = memchr::memchr(b'{', self.rest());
            self.position += found.unwrap_or(self.rest().len());
            if found.is_some() {
                return Ok(());
            }
            self.refill()?;
        }
    }

    /// Takes the `]` that [`Self::skip_separators`] showed.
    pub fn end_array(&mut self) -> Result<()> {
        self.is_after_value = true;
        self.take(b']', "']'")
    }
}
