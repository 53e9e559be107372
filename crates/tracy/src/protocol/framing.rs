//! Splits the client's stream into frames: a u32 length, then an LZ4 block whose dictionary is the output before it.

const MAX_FRAME_BYTES: usize = 256 * 1024;
/// `LZ4_COMPRESSBOUND` of the largest frame.
const MAX_BLOCK_BYTES: usize = MAX_FRAME_BYTES + MAX_FRAME_BYTES / 255 + 16;
const DICTIONARY_BYTES: usize = 64 * 1024;

pub struct Frames {
    input: Box<[u8]>,
    /// `input[start..end]` has arrived and is not yet decompressed.
    start: usize,
    end: usize,
    output: Box<[u8]>,
    output_end: usize,
    /// How many bytes of the stream have been decompressed.
    offset: u64,
}

impl Default for Frames {
    fn default() -> Self {
        Self {
            input: vec![0; 4 + MAX_BLOCK_BYTES].into(),
            start: 0,
            end: 0,
            output: vec![0; DICTIONARY_BYTES + MAX_FRAME_BYTES].into(),
            output_end: 0,
            offset: 0,
        }
    }
}

impl Frames {
    /// The buffer to read the next bytes into. It is never empty once [`Self::next_frame`] has returned `None`.
    pub fn space(&mut self) -> &mut [u8] {
        if self.start > 0 {
            self.input.copy_within(self.start..self.end, 0);
            self.end -= self.start;
            self.start = 0;
        }
        &mut self.input[self.end..]
    }

    pub fn filled(&mut self, count: usize) {
        self.end += count;
    }

    /// Where the next frame starts, counted from the end of the welcome.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The items of the next frame, if all of it has arrived.
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, String> {
        let Some((length, rest)) = self.input[self.start..self.end].split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*length) as usize;
        if length > MAX_BLOCK_BYTES {
            return Err(format!("it claims {length} bytes, and the protocol allows {MAX_BLOCK_BYTES}"));
        }
        let Some(block) = rest.get(..length) else { return Ok(None) };

        let kept = self.output_end.min(DICTIONARY_BYTES);
        self.output.copy_within(self.output_end - kept..self.output_end, 0);
        let (dictionary, frame) = self.output.split_at_mut(kept);
        let size = lz4_flex::block::decompress_into_with_dict(block, &mut frame[..MAX_FRAME_BYTES], dictionary)
            .map_err(|error| format!("it is not valid LZ4: {error}"))?;
        self.output_end = kept + size;
        self.start += 4 + length;
        self.offset += 4 + length as u64;
        Ok(Some(&frame[..size]))
    }
}
