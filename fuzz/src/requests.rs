//! Fuzzes the bodies and parameters of requests other than uploads.

use bytes::Bytes;
use tracedock_analysis::Budget;
use tracedock_formats::push::pyroscope::{self, IngestBody};
use tracedock_formats::push::{Pushes, otlp};
use tracedock_model::{Batch, InputError, Selector, Sink, wire};

use crate::sink::Session;
use crate::{parts, small_limits};

/// Reads a batch of either encoding.
pub fn batch(body: &[u8]) {
    decode(body).into_iter().for_each(store);
}

/// Reads a body as each route for pushes does. A second part holds the parameters of `/ingest`, as JSON, and a third
/// the labels of a JFR file.
pub fn push(input: &[u8]) {
    let mut parts = parts(input);
    let body = Bytes::copy_from_slice(parts.next().unwrap_or_default());
    let params = serde_json::from_slice(parts.next().unwrap_or(br#"{"name": "app", "format": "pprof"}"#));
    let labels = Bytes::copy_from_slice(parts.next().unwrap_or_default());
    let mut pushes = Pushes::new(small_limits());
    // A refusal is no finding, and what was read before it is still stored.
    drop(otlp::read(&mut pushes, &body, false));
    drop(otlp::read(&mut pushes, &body, true));
    drop(otlp::read_profiles(&mut pushes, &body, false));
    drop(otlp::read_profiles(&mut pushes, &body, true));
    drop(pyroscope::read_push(&mut pushes, &body));
    if let Ok(params) = params {
        let body = IngestBody { profile: body, labels, ..IngestBody::default() };
        drop(pyroscope::read_ingest(&mut pushes, &params, &body));
    }
    pushes.read.into_iter().for_each(|push| store(push.batch));
}

/// Checks that an accepted batch survives a round trip through protobuf, which is how it is stored.
fn store(mut batch: Batch) {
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

fn decode(body: &[u8]) -> Result<Batch, InputError> {
    let limits = small_limits();
    let plain = wire::inflate(&Bytes::copy_from_slice(body), limits.max_batch_size)?;
    wire::decoded_bytes(&plain)?;
    let mut batch = wire::decode(&plain)?;
    wire::check_limits(&mut batch, &limits)?;
    Ok(batch)
}

/// The client sends each budget's text, which the server must read alike.
pub fn budgets(file: &[u8]) {
    for budget in Budget::read_all(file).into_iter().flatten() {
        assert_eq!(Budget::parse(&budget.text).expect("its own text is a budget"), budget);
    }
}

pub fn selector(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    if let Ok(selector) = text.parse::<Selector>() {
        selector.matches(|_| Some(&text));
        selector.matches(|_| None);
    }
}
