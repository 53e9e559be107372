//! Input and queries that ask for more memory than there is. `benches/memory.py` measures the same at full size.

mod intake;
mod queries;
mod replies;
mod selectors;

use prost::Message;

use crate::harness::{Api, proto};

/// What `work` gives on each of so many threads that run at once.
fn at_once<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let running: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn site(id: u32, name: String) -> proto::Site {
    proto::Site { id, name, ..Default::default() }
}

/// Messages, a span, a sample and an allocation, each with a stack that repeats one long name.
fn long_stacks(messages: usize, frames: usize, name_bytes: usize) -> proto::Batch {
    let stack = vec![0; frames];
    // Three messages share each time, so that pages end between events that tie.
    let message = |number: usize| proto::Message {
        time_ns: Some(number as i64 / 3),
        text: number.to_string(),
        stack: stack.clone(),
        ..Default::default()
    };
    proto::Batch {
        sites: vec![site(0, "x".repeat(name_bytes))],
        messages: (0..messages).map(message).collect(),
        span_rows: vec![proto::Span { stack: stack.clone(), ..Default::default() }],
        samples: vec![proto::Sample { stack: stack.clone(), metrics: vec![0], values: vec![1], ..Default::default() }],
        allocations: vec![proto::Allocation { bytes: 8, stack: stack.clone(), ..Default::default() }],
        ..Default::default()
    }
}

/// A finished session of one batch, which is sent compressed.
fn record(server: &Api, batch: &proto::Batch) -> String {
    let session = server.create(serde_json::json!({"labels": {"suite": "memory"}}));
    server.put_batch(&session, 0, zstd::encode_all(&batch.encode_to_vec()[..], 3).unwrap());
    server.finish(&session, 1);
    session
}

fn id_of(session: &str) -> &str {
    session.strip_prefix("sessions/").unwrap()
}
