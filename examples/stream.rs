//! Streams a program's own timings to the server that `TRACEDOCK_URL` names: `cargo run --example stream`.

use std::time::Instant;

use tracedock::client::{Batch, Client, Error, NewSession};

fn main() -> Result<(), Error> {
    let client = Client::from_env()?;
    let mut stream = client.stream(&NewSession::named("sorting").label("example", "rust"))?;
    let started = Instant::now();
    let now_ns = || started.elapsed().as_nanos() as i64;

    for round in 1..=10_u64 {
        let round_ns = now_ns();
        let mut numbers: Vec<_> =
            (0..round * 10_000).map(|number| number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect();
        let sort_ns = now_ns();
        numbers.sort_unstable();
        let end_ns = now_ns();

        let mut batch = Batch::new();
        batch.span("main", "round", round_ns, end_ns - round_ns).span("main", "sort", sort_ns, end_ns - sort_ns);
        batch.counter("numbers", numbers.len() as f64, end_ns);
        stream.send(&batch)?;
    }

    let session = stream.finish()?;
    println!("{} with {} spans: {}", session.state, session.counts["spans"], client.page_url(&session.id));
    Ok(())
}
