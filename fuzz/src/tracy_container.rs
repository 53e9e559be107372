//! Mutates a `.tracy` file beneath its compression, since damage to compressed bytes seldom gets past it.

use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer};

const BLOCK_BYTES: usize = 64 << 10;
/// The magic number of a file with one stream of LZ4.
const LZ4_MAGIC: &[u8] = b"tlZ\x04";
const MAX_PAYLOAD_BYTES: usize = 1 << 20;

pub fn mutate(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    // The container has a parser too, which gets one mutation in eight.
    if !seed.is_multiple_of(8)
        && let Some(mut payload) = inflate(&buffer[..size])
    {
        let length = payload.len();
        let room = length + 256;
        payload.resize(room, 0);
        let length = libfuzzer_sys::fuzzer_mutate(&mut payload, length, room);
        let file = deflate(&payload[..length]);
        if file.len() <= max_size {
            buffer[..file.len()].copy_from_slice(&file);
            return file.len();
        }
    }
    libfuzzer_sys::fuzzer_mutate(buffer, size, max_size)
}

fn inflate(file: &[u8]) -> Option<Vec<u8>> {
    let (is_zstd, streams, mut rest) = match file.split_first_chunk()? {
        (magic, rest) if magic == LZ4_MAGIC => (false, 1, rest),
        (b"tZst", rest) => (true, 1, rest),
        (b"tr\xfdP", [codec, streams @ 1..=16, rest @ ..]) => (*codec == 1, usize::from(*streams), rest),
        _ => return None,
    };
    let mut contexts: Vec<_> = (0..if is_zstd { streams } else { 0 }).map(|_| DCtx::create()).collect();
    let mut blocks: Vec<Vec<u8>> = Vec::new();
    while !rest.is_empty() && blocks.len() * BLOCK_BYTES < MAX_PAYLOAD_BYTES {
        let length = u32::from_le_bytes(*rest.split_off(..4)?.first_chunk()?);
        let compressed = rest.split_off(..length as usize)?;
        let mut block = vec![0; BLOCK_BYTES];
        let length = if is_zstd {
            let mut out = OutBuffer::around(&mut block[..]);
            contexts[blocks.len() % streams].decompress_stream(&mut out, &mut InBuffer::around(compressed)).ok()?;
            out.pos()
        } else {
            let previous = blocks.len().checked_sub(streams).map_or(&[][..], |index| &blocks[index]);
            lz4_flex::block::decompress_into_with_dict(compressed, &mut block, previous).ok()?
        };
        block.truncate(length);
        blocks.push(block);
    }
    Some(blocks.concat())
}

fn deflate(payload: &[u8]) -> Vec<u8> {
    let mut file = LZ4_MAGIC.to_vec();
    for block in payload.chunks(BLOCK_BYTES).map(lz4_flex::block::compress) {
        file.extend((block.len() as u32).to_le_bytes());
        file.extend(block);
    }
    file
}
