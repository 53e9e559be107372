//! Signal handlers for the blocking commands, which start a small async runtime for them.

use std::io;

use rustix::process::Signal;
use tokio::runtime::{Builder, Runtime};
use tokio::signal::unix::{SignalKind, signal};

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().worker_threads(1).enable_io().build()
}

/// From now on these signals call `handle`, and no longer end the process.
pub fn catch(
    runtime: &Runtime,
    signals: &[Signal],
    handle: impl Fn(Signal) + Clone + Send + 'static,
) -> io::Result<()> {
    let _context = runtime.enter();
    for &caught in signals {
        let mut arrivals = signal(SignalKind::from_raw(caught.as_raw()))?;
        let handle = handle.clone();
        runtime.spawn(async move {
            while arrivals.recv().await.is_some() {
                handle(caught);
            }
        });
    }
    Ok(())
}
