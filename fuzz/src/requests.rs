//! What requests other than uploads carry.

use bytes::Bytes;

use crate::error::Result;
use crate::model::{Batch, Selector, Sink};
use crate::sink::Session;
use crate::{small_limits, wire};

/// Reads a batch of either encoding. What is accepted must come back from protobuf, which is how it is stored.
pub fn batch(body: &[u8]) {
    let Ok(mut batch) = decode(body) else { return };
    let stored = wire::decode(&wire::encode(&batch)).expect("an accepted batch can be read back");
    assert_eq!(stored.counts(), batch.counts());
    let mut session = Session::default();
    session.write(&mut batch).expect("the sink takes everything");
    session.summarise();
}

/// Now and then turns a JSON batch into protobuf, so that one seed serves both decoders.
pub fn mutate_batch(buffer: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    if seed.is_multiple_of(64)
        && let Ok(encoded) = decode(&buffer[..size]).map(|batch| wire::encode(&batch))
        && encoded.len() <= max_size
    {
        buffer[..encoded.len()].copy_from_slice(&encoded);
        return encoded.len();
    }
    libfuzzer_sys::fuzzer_mutate(buffer, size, max_size)
}

fn decode(body: &[u8]) -> Result<Batch> {
    let limits = small_limits();
    let plain = wire::inflate(&Bytes::copy_from_slice(body), limits.max_batch_size)?;
    wire::decoded_bytes(&plain)?;
    let mut batch = wire::decode(&plain)?;
    wire::check_limits(&mut batch, &limits)?;
    Ok(batch)
}

pub fn selector(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    if let Ok(selector) = text.parse::<Selector>() {
        selector.matches(|_| Some(&text));
        selector.matches(|_| None);
    }
}
